// A gather's index is one scalar for all lanes where its load lies wholly in the padding.
func.func @main(%x: tensor<4001xf64>, %places: tensor<4001xi32>) -> tensor<4002xf64> {
  %zero = stablehlo.constant dense<0.0> : tensor<f64>
  %taken = "stablehlo.gather"(%x, %places) <{dimension_numbers = #stablehlo.gather<
      collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>,
      slice_sizes = array<i64: 1>}> : (tensor<4001xf64>, tensor<4001xi32>) -> tensor<4001xf64>
  %padded = stablehlo.pad %taken, %zero, low = [0], high = [17], interior = [0]
      : (tensor<4001xf64>, tensor<f64>) -> tensor<4018xf64>
  %late = stablehlo.slice %padded [16:4018] : (tensor<4018xf64>) -> tensor<4002xf64>
  %early = stablehlo.slice %padded [0:4002] : (tensor<4018xf64>) -> tensor<4002xf64>
  %result = stablehlo.add %early, %late : tensor<4002xf64>
  return %result : tensor<4002xf64>
}
