func.func @main(%x: tensor<90xf32>) -> tensor<90xf32> {
  %0 = stablehlo.while(%y = %x) : tensor<90xf32>
  cond {
    %go = stablehlo.constant dense<true> : tensor<i1>
    stablehlo.return %go : tensor<i1>
  } do {
    %z = stablehlo.negate %y : tensor<90xf32>
    stablehlo.return %z : tensor<90xf32>
  }
  return %0 : tensor<90xf32>
}
