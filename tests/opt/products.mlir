// A matrix and a vector, with unit dimensions.
// COUNT: dot_general 0, multiply 1, reduce 1
func.func @main(%x: tensor<1x9x1xi32>, %y: tensor<9x1x12xi32>) -> tensor<1x1x12xi32> {
  %0 = stablehlo.dot_general %x, %y, batching_dims = [0] x [1], contracting_dims = [1] x [0] : (tensor<1x9x1xi32>, tensor<9x1x12xi32>) -> tensor<1x1x12xi32>
  return %0 : tensor<1x1x12xi32>
}
// -----
// The batch is not where the result has it.
// COUNT: dot_general 0, reduce 1
func.func @main(%x: tensor<7x9x3xi32>, %y: tensor<3x9xi32>) -> tensor<3x7xi32> {
  %0 = stablehlo.dot_general %x, %y, batching_dims = [2] x [0], contracting_dims = [1] x [1] : (tensor<7x9x3xi32>, tensor<3x9xi32>) -> tensor<3x7xi32>
  return %0 : tensor<3x7xi32>
}
// -----
// Many small matrices.
// COUNT: dot_general 0, reduce 1
func.func @main(%x: tensor<5x3x4xi32>, %y: tensor<5x2x4xi32>) -> tensor<5x3x2xi32> {
  %0 = stablehlo.dot_general %x, %y, batching_dims = [0] x [0], contracting_dims = [2] x [2] : (tensor<5x3x4xi32>, tensor<5x2x4xi32>) -> tensor<5x3x2xi32>
  return %0 : tensor<5x3x2xi32>
}
// -----
// An outer product.
// COUNT: dot_general 0, reduce 0, multiply 1
func.func @main(%x: tensor<20xi32>, %y: tensor<30xi32>) -> tensor<20x30xi32> {
  %0 = stablehlo.dot_general %x, %y, contracting_dims = [] x [] : (tensor<20xi32>, tensor<30xi32>) -> tensor<20x30xi32>
  return %0 : tensor<20x30xi32>
}
// -----
// Few columns: the operands change places.
// COUNT: dot_general 1, view 1
func.func @main(%x: tensor<40x9xi32>, %y: tensor<9x3xi32>) -> tensor<40x3xi32> {
  %0 = stablehlo.dot_general %x, %y, contracting_dims = [1] x [0] : (tensor<40x9xi32>, tensor<9x3xi32>) -> tensor<40x3xi32>
  return %0 : tensor<40x3xi32>
}
// -----
// Products of bytes add up exactly in f32, and then wrap as integers.
// COUNT: dot_general 1, convert 4
func.func @main(%x: tensor<9x9xi8>, %y: tensor<9x9xi8>) -> tensor<9x9xi8> {
  %0 = stablehlo.dot_general %x, %y, contracting_dims = [1] x [0] : (tensor<9x9xi8>, tensor<9x9xi8>) -> tensor<9x9xi8>
  return %0 : tensor<9x9xi8>
}
// -----
// Wider integers add up in 32 bits.
// COUNT: dot_general 1, convert 3
func.func @main(%x: tensor<9x9xi16>, %y: tensor<9x9xi16>) -> tensor<9x9xi16> {
  %0 = stablehlo.dot_general %x, %y, contracting_dims = [1] x [0] : (tensor<9x9xi16>, tensor<9x9xi16>) -> tensor<9x9xi16>
  return %0 : tensor<9x9xi16>
}
// -----
// Narrow floats add up in f32.
// COUNT: dot_general 1, convert 3
func.func @main(%x: tensor<9x9xbf16>, %y: tensor<9x9xbf16>) -> tensor<9x9xbf16> {
  %0 = stablehlo.dot_general %x, %y, contracting_dims = [1] x [0] : (tensor<9x9xbf16>, tensor<9x9xbf16>) -> tensor<9x9xbf16>
  return %0 : tensor<9x9xbf16>
}
// -----
// Bools.
// COUNT: dot_general 1
func.func @main(%x: tensor<9x3xi1>, %y: tensor<3x9xi1>) -> tensor<9x9xi1> {
  %0 = stablehlo.dot_general %x, %y, contracting_dims = [1] x [0] : (tensor<9x3xi1>, tensor<3x9xi1>) -> tensor<9x9xi1>
  return %0 : tensor<9x9xi1>
}
// -----
// Channels last.
// COUNT: pad 1, dot_general 1, view 1
func.func @main(%x: tensor<2x6x7x3xi32>, %k: tensor<3x2x3x8xi32>) -> tensor<2x3x7x8xi32> {
  %0 = stablehlo.convolution(%x, %k) dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f], window = {stride = [2, 1], pad = [[1, 1], [0, 1]]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<2x6x7x3xi32>, tensor<3x2x3x8xi32>) -> tensor<2x3x7x8xi32>
  return %0 : tensor<2x3x7x8xi32>
}
// -----
// Both dilations, a reversed window and negative padding.
// COUNT: dot_general 1
func.func @main(%x: tensor<2x3x6x5xi32>, %k: tensor<8x3x2x3xi32>) -> tensor<8x2x8x6xi32> {
  %0 = stablehlo.convolution(%x, %k) dim_numbers = [b, f, 0, 1]x[o, i, 0, 1]->[f, b, 0, 1], window = {stride = [1, 1], pad = [[-1, 0], [2, 1]], lhs_dilate = [2, 1], rhs_dilate = [2, 1], reverse = [true, false]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<2x3x6x5xi32>, tensor<8x3x2x3xi32>) -> tensor<8x2x8x6xi32>
  return %0 : tensor<8x2x8x6xi32>
}
// -----
// Feature groups.
// COUNT: dot_general 1
func.func @main(%x: tensor<2x9x6xi32>, %k: tensor<3x3x16xi32>) -> tensor<2x7x16xi32> {
  %0 = stablehlo.convolution(%x, %k) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {stride = [1]} {batch_group_count = 1 : i64, feature_group_count = 2 : i64} : (tensor<2x9x6xi32>, tensor<3x3x16xi32>) -> tensor<2x7x16xi32>
  return %0 : tensor<2x7x16xi32>
}
// -----
// Batch groups.
// COUNT: dot_general 1
func.func @main(%x: tensor<6x9x2xi32>, %k: tensor<3x2x18xi32>) -> tensor<18x7x3xi32> {
  %0 = stablehlo.convolution(%x, %k) dim_numbers = [b, 0, f]x[0, i, o]->[f, 0, b], window = {stride = [1]} {batch_group_count = 2 : i64, feature_group_count = 1 : i64} : (tensor<6x9x2xi32>, tensor<3x2x18xi32>) -> tensor<18x7x3xi32>
  return %0 : tensor<18x7x3xi32>
}
// -----
// Depthwise.
// COUNT: dot_general 0, reduce 1
func.func @main(%x: tensor<2x9x6xi32>, %k: tensor<3x1x6xi32>) -> tensor<2x7x6xi32> {
  %0 = stablehlo.convolution(%x, %k) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {stride = [1]} {batch_group_count = 1 : i64, feature_group_count = 6 : i64} : (tensor<2x9x6xi32>, tensor<3x1x6xi32>) -> tensor<2x7x6xi32>
  return %0 : tensor<2x7x6xi32>
}
// -----
// A product that is only transposed swaps its operands.
// ONLY: dot_general 1, convert 3
func.func @main(%x: tensor<2x3x9x10xbf16>, %y: tensor<2x10x11xbf16>) -> tensor<2x11x3x9xbf16> {
  %0 = stablehlo.dot_general %x, %y, batching_dims = [0] x [0], contracting_dims = [3] x [1] : (tensor<2x3x9x10xbf16>, tensor<2x10x11xbf16>) -> tensor<2x3x9x11xbf16>
  %1 = stablehlo.transpose %0, dims = [0, 3, 1, 2] : (tensor<2x3x9x11xbf16>) -> tensor<2x11x3x9xbf16>
  return %1 : tensor<2x11x3x9xbf16>
}
// -----
// One with another use is not computed twice.
// ONLY: dot_general 1, view 1
func.func @main(%x: tensor<9x10xi32>, %y: tensor<10x11xi32>) -> (tensor<9x11xi32>, tensor<11x9xi32>) {
  %0 = stablehlo.dot %x, %y : (tensor<9x10xi32>, tensor<10x11xi32>) -> tensor<9x11xi32>
  %1 = stablehlo.transpose %0, dims = [1, 0] : (tensor<9x11xi32>) -> tensor<11x9xi32>
  return %0, %1 : tensor<9x11xi32>, tensor<11x9xi32>
}
// -----
// A large dilated input is split into runs of phases. An infinite tap over a zero still gives NaN.
// COUNT: dot_general 2
func.func @main(%x: tensor<1x24x24x3xf32>, %k: tensor<3x2x16x3xf32>) -> tensor<1x48x45x16xf32> {
  %0 = stablehlo.convolution(%x, %k) dim_numbers = [b, 0, 1, f]x[0, 1, o, i]->[b, 0, 1, f], window = {pad = [[2, 1], [-1, 0]], lhs_dilate = [2, 2], reverse = [true, false]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<1x24x24x3xf32>, tensor<3x2x16x3xf32>) -> tensor<1x48x45x16xf32>
  return %0 : tensor<1x48x45x16xf32>
}
// -----
// Some phases meet no tap at all.
// COUNT: dot_general 1
func.func @main(%x: tensor<8x8x150xi32>, %k: tensor<16x4x2xi32>) -> tensor<8x16x452xi32> {
  %0 = stablehlo.convolution(%x, %k) dim_numbers = [b, f, 0]x[o, i, 0]->[b, f, 0], window = {pad = [[4, 1]], lhs_dilate = [3]} {batch_group_count = 1 : i64, feature_group_count = 2 : i64} : (tensor<8x8x150xi32>, tensor<16x4x2xi32>) -> tensor<8x16x452xi32>
  return %0 : tensor<8x16x452xi32>
}
