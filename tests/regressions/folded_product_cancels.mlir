// A product that constant folding has rounded still cancels an equal one that is computed.
func.func @main(%any: tensor<8xui32>) -> tensor<8xf32> {
  %factor = stablehlo.constant dense<1.7635715e11> : tensor<8xf32>
  %known = stablehlo.constant dense<29.0> : tensor<8xf32>
  %limit = stablehlo.constant dense<33> : tensor<8xui32>
  %count = stablehlo.popcnt %any : tensor<8xui32>
  %always = stablehlo.compare LT, %count, %limit : (tensor<8xui32>, tensor<8xui32>) -> tensor<8xi1>
  %hidden = stablehlo.select %always, %known, %factor : tensor<8xi1>, tensor<8xf32>
  %first = stablehlo.multiply %known, %factor : tensor<8xf32>
  %second = stablehlo.multiply %factor, %hidden : tensor<8xf32>
  %result = stablehlo.subtract %first, %second : tensor<8xf32>
  return %result : tensor<8xf32>
}
