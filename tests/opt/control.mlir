// Unrolled, the table rotates at compile time, and the shifts are by constants.
// COUNT: while 0, shift_left 3, concatenate 0
// PRINTS: dense<5> : tensor<ui32>
func.func @main(%x: tensor<40xui32>) -> tensor<40xui32> {
  %start = stablehlo.constant dense<0> : tensor<i32>
  %amounts = stablehlo.constant dense<[3, 5]> : tensor<2xui32>
  %0:3 = stablehlo.while(%i = %start, %v = %x, %table = %amounts) : tensor<i32>, tensor<40xui32>, tensor<2xui32>
  cond {
    %limit = stablehlo.constant dense<5> : tensor<i32>
    %more = stablehlo.compare LT, %i, %limit : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %two = stablehlo.constant dense<2> : tensor<i32>
    %next = stablehlo.add %two, %i : tensor<i32>
    %first = stablehlo.slice %table [0:1] : (tensor<2xui32>) -> tensor<1xui32>
    %second = stablehlo.slice %table [1:2] : (tensor<2xui32>) -> tensor<1xui32>
    %amount = stablehlo.broadcast_in_dim %first, dims = [0] : (tensor<1xui32>) -> tensor<40xui32>
    %shifted = stablehlo.shift_left %v, %amount : tensor<40xui32>
    %mixed = stablehlo.xor %v, %shifted : tensor<40xui32>
    %rotated = stablehlo.concatenate %second, %first, dim = 0 : (tensor<1xui32>, tensor<1xui32>) -> tensor<2xui32>
    stablehlo.return %next, %mixed, %rotated : tensor<i32>, tensor<40xui32>, tensor<2xui32>
  }
  return %0#1 : tensor<40xui32>
}
// -----
// %w never changes and %unread only feeds itself. The square of %w leaves the loop, but the sum of
// its broadcasts, which is far larger, stays.
// COUNT: while 1, xor 0
// IN LOOPS: multiply 0, subtract 1
// CARRIES: 2
func.func @main(%x: tensor<50x50xi32>, %y: tensor<50xi32>) -> tensor<50x50xi32> {
  %start = stablehlo.constant dense<0> : tensor<i32>
  %0:4 = stablehlo.while(%i = %start, %v = %x, %w = %y, %unread = %x) : tensor<i32>, tensor<50x50xi32>, tensor<50xi32>, tensor<50x50xi32>
  cond {
    %limit = stablehlo.constant dense<20> : tensor<i32>
    %more = stablehlo.compare LT, %i, %limit : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %one = stablehlo.constant dense<1> : tensor<i32>
    %next = stablehlo.add %i, %one : tensor<i32>
    %square = stablehlo.multiply %w, %w : tensor<50xi32>
    %rows = stablehlo.broadcast_in_dim %square, dims = [0] : (tensor<50xi32>) -> tensor<50x50xi32>
    %columns = stablehlo.broadcast_in_dim %w, dims = [1] : (tensor<50xi32>) -> tensor<50x50xi32>
    %table = stablehlo.subtract %rows, %columns : tensor<50x50xi32>
    %sum = stablehlo.add %v, %table : tensor<50x50xi32>
    %mixed = stablehlo.xor %unread, %v : tensor<50x50xi32>
    stablehlo.return %next, %sum, %w, %mixed : tensor<i32>, tensor<50x50xi32>, tensor<50xi32>, tensor<50x50xi32>
  }
  return %0#1 : tensor<50x50xi32>
}
// -----
// An index out of range takes the last branch.
// ONLY: negate 1
func.func @main(%x: tensor<4xi32>) -> tensor<4xi32> {
  %index = stablehlo.constant dense<-1> : tensor<i32>
  %0 = "stablehlo.case"(%index) ({
    stablehlo.return %x : tensor<4xi32>
  }, {
    %minus = stablehlo.negate %x : tensor<4xi32>
    stablehlo.return %minus : tensor<4xi32>
  }) : (tensor<i32>) -> tensor<4xi32>
  return %0 : tensor<4xi32>
}
// -----
// One result is unused, and another is the same in both branches.
// COUNT: case 1, not 0, negate 1
func.func @main(%p: tensor<i1>, %x: tensor<4xi32>) -> (tensor<4xi32>, tensor<4xi32>) {
  %0:3 = "stablehlo.if"(%p) ({
    %flipped = stablehlo.not %x : tensor<4xi32>
    stablehlo.return %x, %flipped, %x : tensor<4xi32>, tensor<4xi32>, tensor<4xi32>
  }, {
    %minus = stablehlo.negate %x : tensor<4xi32>
    stablehlo.return %x, %x, %minus : tensor<4xi32>, tensor<4xi32>, tensor<4xi32>
  }) : (tensor<i1>) -> (tensor<4xi32>, tensor<4xi32>, tensor<4xi32>)
  return %0#0, %0#2 : tensor<4xi32>, tensor<4xi32>
}
// -----
// A region that calls a function, and one that captures.
// COUNT: call 0, map 0, while 0, reduce 1
func.func private @larger(%a: tensor<i32>, %b: tensor<i32>) -> tensor<i32> {
  %0 = stablehlo.maximum %a, %b : tensor<i32>
  return %0 : tensor<i32>
}
func.func @main(%x: tensor<9xi32>, %s: tensor<i32>) -> tensor<i32> {
  %0 = "stablehlo.map"(%x) <{dimensions = array<i64: 0>}> ({
  ^bb0(%a: tensor<i32>):
    %c = stablehlo.clamp %s, %a, %a : tensor<i32>
    %d = stablehlo.subtract %c, %s : tensor<i32>
    stablehlo.return %d : tensor<i32>
  }) : (tensor<9xi32>) -> tensor<9xi32>
  %1 = "stablehlo.reduce"(%0, %s) <{dimensions = array<i64: 0>}> ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %c = func.call @larger(%a, %b) : (tensor<i32>, tensor<i32>) -> tensor<i32>
    stablehlo.return %c : tensor<i32>
  }) : (tensor<9xi32>, tensor<i32>) -> tensor<i32>
  return %1 : tensor<i32>
}
// -----
// A map that is more than element-wise becomes a loop, and this one then a gather.
// COUNT: map 0, while 0, gather 1
func.func @main(%x: tensor<3x4xi32>, %table: tensor<5xi32>) -> tensor<3x4xi32> {
  %0 = "stablehlo.map"(%x) <{dimensions = array<i64: 0, 1>}> ({
  ^bb0(%a: tensor<i32>):
    %entry = stablehlo.dynamic_slice %table, %a, sizes = [1] : (tensor<5xi32>, tensor<i32>) -> tensor<1xi32>
    %c = stablehlo.reshape %entry : (tensor<1xi32>) -> tensor<i32>
    stablehlo.return %c : tensor<i32>
  }) : (tensor<3x4xi32>) -> tensor<3x4xi32>
  return %0 : tensor<3x4xi32>
}
// -----
// ONLY:
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = stablehlo.custom_call @Sharding(%x) : (tensor<4xf32>) -> tensor<4xf32>
  %1 = stablehlo.optimization_barrier %0 : tensor<4xf32>
  return %1 : tensor<4xf32>
}
