module @jit__lambda attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<1x5x19779xi16>, %arg1: tensor<3x5x2xi16>) -> (tensor<1x19779x2xi32> {jax.result_info = "result"}) {
    %c = stablehlo.constant dense<1> : tensor<i16>
    %0 = stablehlo.broadcast_in_dim %c, dims = [] : (tensor<i16>) -> tensor<1x5x19779xi16>
    %1 = stablehlo.add %arg0, %0 : tensor<1x5x19779xi16>
    %c_0 = stablehlo.constant dense<0> : tensor<i16>
    %2 = stablehlo.broadcast_in_dim %c_0, dims = [] : (tensor<i16>) -> tensor<1x5x19779xi16>
    %3 = stablehlo.maximum %1, %2 : tensor<1x5x19779xi16>
    %4 = stablehlo.convolution(%3, %arg1) dim_numbers = [b, f, 0]x[0, i, o]->[b, 0, f], window = {stride = [2], pad = [[3, 0]], lhs_dilate = [2], rhs_dilate = [1], reverse = [false]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64, precision_config = [#stablehlo<precision DEFAULT>, #stablehlo<precision DEFAULT>]} : (tensor<1x5x19779xi16>, tensor<3x5x2xi16>) -> tensor<1x19779x2xi32>
    %c_1 = stablehlo.constant dense<2> : tensor<i32>
    %5 = stablehlo.broadcast_in_dim %c_1, dims = [] : (tensor<i32>) -> tensor<1x19779x2xi32>
    %6 = stablehlo.add %4, %5 : tensor<1x19779x2xi32>
    %c_2 = stablehlo.constant dense<0> : tensor<i32>
    %7 = stablehlo.broadcast_in_dim %c_2, dims = [] : (tensor<i32>) -> tensor<1x19779x2xi32>
    %8 = stablehlo.maximum %6, %7 : tensor<1x19779x2xi32>
    return %8 : tensor<1x19779x2xi32>
  }
}
