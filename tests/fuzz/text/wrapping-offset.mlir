// The terms of this index are far beyond 17 bits, and cancel.
func.func @main(%x: tensor<17x2147483647xf32>) -> tensor<17x2147483647xf32> {
  %0 = stablehlo.transpose %x, dims = [1, 0] : (tensor<17x2147483647xf32>) -> tensor<2147483647x17xf32>
  %1 = stablehlo.reshape %0 : (tensor<2147483647x17xf32>) -> tensor<17x2147483647xf32>
  return %1 : tensor<17x2147483647xf32>
}
