func.func @main(%x: tensor<64x8xf32>, %b: tensor<8xf32>) -> tensor<64x8xf32> {
  %0 = stablehlo.broadcast_in_dim %b, dims = [1] : (tensor<8xf32>) -> tensor<1x8xf32>
  %1 = stablehlo.broadcast_in_dim %0, dims = [0, 1] : (tensor<1x8xf32>) -> tensor<64x8xf32>
  %2 = stablehlo.multiply %x, %x : tensor<64x8xf32>
  %3 = stablehlo.add %2, %1 : tensor<64x8xf32>
  return %3 : tensor<64x8xf32>
}
