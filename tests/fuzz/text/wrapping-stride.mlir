// The terms of this index are far beyond 32 bits, and cancel.
func.func @main(%x: tensor<5x4294967296xf32>) -> tensor<5x4294967296xf32> {
  %0 = stablehlo.transpose %x, dims = [1, 0] : (tensor<5x4294967296xf32>) -> tensor<4294967296x5xf32>
  %1 = stablehlo.reshape %0 : (tensor<4294967296x5xf32>) -> tensor<5x4294967296xf32>
  return %1 : tensor<5x4294967296xf32>
}
