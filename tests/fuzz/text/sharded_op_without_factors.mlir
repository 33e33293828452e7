module attributes {mhlo.num_partitions = 2 : i32} {
  func.func @main(%x: tensor<i32>) -> tensor<f32> {
    %0 = stablehlo.convert %x : (tensor<i32>) -> tensor<f32>
    return %0 : tensor<f32>
  }
}
