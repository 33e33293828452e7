// A row of a transposed tile lies wholly outside the array, so its load is a constant, not a vector.
func.func @main(%x: tensor<5x8xf32>) -> tensor<8x6xf32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %0 = stablehlo.transpose %x, dims = [1, 0] : (tensor<5x8xf32>) -> tensor<8x5xf32>
  %1 = stablehlo.pad %0, %zero, low = [0, 0], high = [0, 1], interior = [0, 0] : (tensor<8x5xf32>, tensor<f32>) -> tensor<8x6xf32>
  return %1 : tensor<8x6xf32>
}
