// No range holds a ui64 from 2^63 up, so a converted bool was compared as if the constant were 1.
func.func @main(%x: tensor<8xi1>) -> (tensor<8xi1>, tensor<8xi1>) {
  %wide = stablehlo.convert %x : (tensor<8xi1>) -> tensor<8xui64>
  %huge = stablehlo.constant dense<18446744073709551609> : tensor<8xui64>
  %differs = stablehlo.compare NE, %wide, %huge : (tensor<8xui64>, tensor<8xui64>) -> tensor<8xi1>
  %is_less = stablehlo.compare LT, %wide, %huge : (tensor<8xui64>, tensor<8xui64>) -> tensor<8xi1>
  return %differs, %is_less : tensor<8xi1>, tensor<8xi1>
}
