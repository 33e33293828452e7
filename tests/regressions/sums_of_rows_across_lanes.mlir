// In a hot loop each lane takes a row's sum, and those lanes must not be added to each other.
func.func @main(%matrix: tensor<16x32xi32>, %start: tensor<32xi32>) -> tensor<32xi32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %last:2 = stablehlo.while(%step = %zero, %x = %start) : tensor<i32>, tensor<32xi32>
  cond {
    %steps = stablehlo.constant dense<64> : tensor<i32>
    %goes_on = stablehlo.compare LT, %step, %steps : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %goes_on : tensor<i1>
  } do {
    %rows = stablehlo.broadcast_in_dim %x, dims = [1] : (tensor<32xi32>) -> tensor<16x32xi32>
    %terms = stablehlo.xor %matrix, %rows : tensor<16x32xi32>
    %sums = stablehlo.reduce(%terms init: %zero) applies stablehlo.add across dimensions = [1] : (tensor<16x32xi32>, tensor<i32>) -> tensor<16xi32>
    %twice = stablehlo.concatenate %sums, %sums, dim = 0 : (tensor<16xi32>, tensor<16xi32>) -> tensor<32xi32>
    %next = stablehlo.add %x, %twice : tensor<32xi32>
    %one = stablehlo.constant dense<1> : tensor<i32>
    %after = stablehlo.add %step, %one : tensor<i32>
    stablehlo.return %after, %next : tensor<i32>, tensor<32xi32>
  }
  return %last#1 : tensor<32xi32>
}
