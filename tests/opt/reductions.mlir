// Only the initial value is left to add.
// COUNT: reduce 0, add 1
func.func @main(%x: tensor<4x1xf32>, %i: tensor<f32>) -> tensor<4xf32> {
  %0 = stablehlo.reduce(%x init: %i) applies stablehlo.add across dimensions = [1] : (tensor<4x1xf32>, tensor<f32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
// -----
// Narrow floats add up in f32.
// COUNT: reduce 1, convert 3
func.func @main(%x: tensor<4x9xbf16>, %i: tensor<bf16>) -> tensor<4xbf16> {
  %0 = stablehlo.reduce(%x init: %i) applies stablehlo.add across dimensions = [1] : (tensor<4x9xbf16>, tensor<bf16>) -> tensor<4xbf16>
  return %0 : tensor<4xbf16>
}
// -----
// Whole blocks, a remainder, and their totals. The initial value counts once.
// COUNT: reduce 3, concatenate 1
func.func @main(%x: tensor<70001xi32>, %i: tensor<i32>) -> tensor<i32> {
  %0 = stablehlo.reduce(%x init: %i) applies stablehlo.add across dimensions = [0] : (tensor<70001xi32>, tensor<i32>) -> tensor<i32>
  return %0 : tensor<i32>
}
// -----
// Blocks of rows.
// COUNT: reduce 2, concatenate 0
func.func @main(%x: tensor<2000x40xi32>, %i: tensor<i32>) -> tensor<40xi32> {
  %0 = stablehlo.reduce(%x init: %i) applies stablehlo.add across dimensions = [0] : (tensor<2000x40xi32>, tensor<i32>) -> tensor<40xi32>
  return %0 : tensor<40xi32>
}
// -----
// A block spans several dimensions, around one that is kept.
// COUNT: reduce 2
func.func @main(%x: tensor<600x3x50xi32>, %i: tensor<i32>) -> tensor<3xi32> {
  %0 = stablehlo.reduce(%x init: %i) applies stablehlo.xor across dimensions = [0, 2] : (tensor<600x3x50xi32>, tensor<i32>) -> tensor<3xi32>
  return %0 : tensor<3xi32>
}
// -----
// Enough results to share.
// COUNT: reduce 1
func.func @main(%x: tensor<70x1000xi32>, %i: tensor<i32>) -> tensor<70xi32> {
  %0 = stablehlo.reduce(%x init: %i) applies stablehlo.add across dimensions = [1] : (tensor<70x1000xi32>, tensor<i32>) -> tensor<70xi32>
  return %0 : tensor<70xi32>
}
// -----
// A cumulative sum from the end, with an initial value.
// COUNT: scan 1, reduce 0
func.func @main(%x: tensor<3x9xi32>, %i: tensor<i32>) -> tensor<3x9xi32> {
  %0 = "stablehlo.reduce_window"(%x, %i) <{window_dimensions = array<i64: 1, 9>, padding = dense<[[0, 0], [0, 8]]> : tensor<2x2xi64>}> ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %c = stablehlo.add %a, %b : tensor<i32>
    stablehlo.return %c : tensor<i32>
  }) : (tensor<3x9xi32>, tensor<i32>) -> tensor<3x9xi32>
  return %0 : tensor<3x9xi32>
}
// -----
// The last positive element: associative, but the order matters.
// COUNT: scan 1, reduce 0
func.func @main(%x: tensor<40xi32>, %i: tensor<i32>) -> tensor<40xi32> {
  %0 = "stablehlo.reduce_window"(%x, %i) <{window_dimensions = array<i64: 40>, padding = dense<[[0, 39]]> : tensor<1x2xi64>}> ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %zero = stablehlo.constant dense<0> : tensor<i32>
    %is_set = stablehlo.compare GT, %b, %zero : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %c = stablehlo.select %is_set, %b, %a : tensor<i1>, tensor<i32>
    stablehlo.return %c : tensor<i32>
  }) : (tensor<40xi32>, tensor<i32>) -> tensor<40xi32>
  return %0 : tensor<40xi32>
}
// -----
// Running compositions of affine maps: a cumulative window of two inputs is not quadratic.
// COUNT: reduce 0
func.func @main(%x: tensor<2x37xi32>, %y: tensor<2x37xi32>, %i: tensor<i32>) -> (tensor<2x37xi32>, tensor<2x37xi32>) {
  %0:2 = "stablehlo.reduce_window"(%x, %y, %i, %i) <{window_dimensions = array<i64: 1, 37>, padding = dense<[[0, 0], [36, 0]]> : tensor<2x2xi64>}> ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>, %c: tensor<i32>, %d: tensor<i32>):
    %slope = stablehlo.multiply %a, %c : tensor<i32>
    %scaled = stablehlo.multiply %b, %c : tensor<i32>
    %offset = stablehlo.add %scaled, %d : tensor<i32>
    stablehlo.return %slope, %offset : tensor<i32>, tensor<i32>
  }) : (tensor<2x37xi32>, tensor<2x37xi32>, tensor<i32>, tensor<i32>) -> (tensor<2x37xi32>, tensor<2x37xi32>)
  return %0#0, %0#1 : tensor<2x37xi32>, tensor<2x37xi32>
}
// -----
// The same from the end.
// COUNT: reduce 0
func.func @main(%x: tensor<2x37xi32>, %y: tensor<2x37xi32>, %i: tensor<i32>) -> (tensor<2x37xi32>, tensor<2x37xi32>) {
  %0:2 = "stablehlo.reduce_window"(%x, %y, %i, %i) <{window_dimensions = array<i64: 1, 37>, padding = dense<[[0, 0], [0, 36]]> : tensor<2x2xi64>}> ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>, %c: tensor<i32>, %d: tensor<i32>):
    %slope = stablehlo.multiply %a, %c : tensor<i32>
    %scaled = stablehlo.multiply %b, %c : tensor<i32>
    %offset = stablehlo.add %scaled, %d : tensor<i32>
    stablehlo.return %slope, %offset : tensor<i32>, tensor<i32>
  }) : (tensor<2x37xi32>, tensor<2x37xi32>, tensor<i32>, tensor<i32>) -> (tensor<2x37xi32>, tensor<2x37xi32>)
  return %0#0, %0#1 : tensor<2x37xi32>, tensor<2x37xi32>
}
// -----
// A window that stops short of the start is not cumulative.
// COUNT: scan 0, reduce 1
func.func @main(%x: tensor<9xi32>, %i: tensor<i32>) -> tensor<9xi32> {
  %0 = "stablehlo.reduce_window"(%x, %i) <{window_dimensions = array<i64: 8>, padding = dense<[[7, 0]]> : tensor<1x2xi64>}> ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %c = stablehlo.add %a, %b : tensor<i32>
    stablehlo.return %c : tensor<i32>
  }) : (tensor<9xi32>, tensor<i32>) -> tensor<9xi32>
  return %0 : tensor<9xi32>
}
// -----
// Padding and dilation do not repeat the initial value.
// COUNT: reduce 1
func.func @main(%x: tensor<5x6xi32>, %i: tensor<i32>) -> tensor<4x4xi32> {
  %0 = "stablehlo.reduce_window"(%x, %i) <{window_dimensions = array<i64: 3, 2>, window_strides = array<i64: 2, 1>, base_dilations = array<i64: 2, 1>, window_dilations = array<i64: 1, 2>, padding = dense<[[1, 0], [-1, 1]]> : tensor<2x2xi64>}> ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %c = stablehlo.add %a, %b : tensor<i32>
    stablehlo.return %c : tensor<i32>
  }) : (tensor<5x6xi32>, tensor<i32>) -> tensor<4x4xi32>
  return %0 : tensor<4x4xi32>
}
// -----
// Nor do they under any other region.
// COUNT: reduce 1
func.func @main(%x: tensor<5xi32>, %i: tensor<i32>) -> tensor<9xi32> {
  %0 = "stablehlo.reduce_window"(%x, %i) <{window_dimensions = array<i64: 3>, base_dilations = array<i64: 2>, padding = dense<[[1, 1]]> : tensor<1x2xi64>}> ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %zero = stablehlo.constant dense<0> : tensor<i32>
    %is_set = stablehlo.compare GT, %b, %zero : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %c = stablehlo.select %is_set, %b, %a : tensor<i1>, tensor<i32>
    stablehlo.return %c : tensor<i32>
  }) : (tensor<5xi32>, tensor<i32>) -> tensor<9xi32>
  return %0 : tensor<9xi32>
}
// -----
// A long scan with a remainder, whose order matters.
// COUNT: scan 2
func.func @main(%x: tensor<70001xi32>) -> tensor<70001xi32> {
  %0 = "redpoll.scan"(%x) <{dimension = 0 : i64, reverse = false}> ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %zero = stablehlo.constant dense<0> : tensor<i32>
    %is_set = stablehlo.compare GT, %b, %zero : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %c = stablehlo.select %is_set, %b, %a : tensor<i1>, tensor<i32>
    stablehlo.return %c : tensor<i32>
  }) : (tensor<70001xi32>) -> tensor<70001xi32>
  return %0 : tensor<70001xi32>
}
// -----
// A long scan with a remainder, whose order matters.
// COUNT: scan 2
func.func @main(%x: tensor<70001xi32>) -> tensor<70001xi32> {
  %0 = "redpoll.scan"(%x) <{dimension = 0 : i64, reverse = true}> ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %zero = stablehlo.constant dense<0> : tensor<i32>
    %is_set = stablehlo.compare GT, %b, %zero : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %c = stablehlo.select %is_set, %b, %a : tensor<i1>, tensor<i32>
    stablehlo.return %c : tensor<i32>
  }) : (tensor<70001xi32>) -> tensor<70001xi32>
  return %0 : tensor<70001xi32>
}
// -----
// Repeats do not change a maximum, and multiply an integer sum.
// COUNT: reduce 0, maximum 1, multiply 1
func.func @main(%x: tensor<4xi32>, %i: tensor<i32>) -> (tensor<4xi32>, tensor<4xi32>) {
  %b = stablehlo.broadcast %x, sizes = [7] : (tensor<4xi32>) -> tensor<7x4xi32>
  %0 = stablehlo.reduce(%b init: %i) applies stablehlo.maximum across dimensions = [0] : (tensor<7x4xi32>, tensor<i32>) -> tensor<4xi32>
  %1 = stablehlo.reduce(%b init: %i) applies stablehlo.add across dimensions = [0] : (tensor<7x4xi32>, tensor<i32>) -> tensor<4xi32>
  return %0, %1 : tensor<4xi32>, tensor<4xi32>
}
// -----
// Each stretch of a long sum gets its own product.
// COUNT: multiply 2, reduce 3
func.func @main(%x: tensor<70001xi32>, %y: tensor<70001xi32>) -> tensor<i32> {
  %0 = stablehlo.dot %x, %y : (tensor<70001xi32>, tensor<70001xi32>) -> tensor<i32>
  return %0 : tensor<i32>
}
// -----
// Windows overlap, and some hold nothing but padding.
// COUNT: reduce 1, scatter 1
func.func @main(%x: tensor<5x6xf32>, %s: tensor<4x3xf32>, %i: tensor<f32>) -> tensor<5x6xf32> {
  %0 = "stablehlo.select_and_scatter"(%x, %s, %i) <{window_dimensions = array<i64: 2, 3>, window_strides = array<i64: 2, 2>, padding = dense<[[2, 1], [0, 1]]> : tensor<2x2xi64>}> ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %c = stablehlo.compare GE, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %c : tensor<i1>
  }, {
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %c = stablehlo.add %a, %b : tensor<f32>
    stablehlo.return %c : tensor<f32>
  }) : (tensor<5x6xf32>, tensor<4x3xf32>, tensor<f32>) -> tensor<5x6xf32>
  return %0 : tensor<5x6xf32>
}
