// A tiled region stores nothing into an empty result of the control flow that it holds.
func.func @main(%empty: tensor<145x0xi32>, %x: tensor<58x10xi32>, %choice: tensor<i32>)
    -> (tensor<145x0xi32>, tensor<58x10xi32>) {
  %results:2 = "stablehlo.case"(%choice) ({
    %none = stablehlo.constant dense<> : tensor<145x0xi32>
    %sum = stablehlo.add %x, %x : tensor<58x10xi32>
    stablehlo.return %none, %sum : tensor<145x0xi32>, tensor<58x10xi32>
  }, {
    %product = stablehlo.multiply %x, %x : tensor<58x10xi32>
    stablehlo.return %empty, %product : tensor<145x0xi32>, tensor<58x10xi32>
  }) : (tensor<i32>) -> (tensor<145x0xi32>, tensor<58x10xi32>)
  return %results#0, %results#1 : tensor<145x0xi32>, tensor<58x10xi32>
}
