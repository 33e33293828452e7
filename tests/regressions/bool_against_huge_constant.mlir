// A converted bool decides a comparison only with 0 or 1. A ui64 this large has no known range.
func.func @main(%test: tensor<32xi1>) -> tensor<32xi1> {
  %number = stablehlo.convert %test : (tensor<32xi1>) -> tensor<32xui64>
  %huge = stablehlo.constant dense<18446744073709551609> : tensor<32xui64>
  %result = stablehlo.compare NE, %number, %huge : (tensor<32xui64>, tensor<32xui64>) -> tensor<32xi1>
  return %result : tensor<32xi1>
}
