"""A reduction runs along the dimension that is adjacent in memory."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import COMMAND, run


@pytest.mark.parametrize(
    ("function", "dimension"),
    [
        (lambda w: (w.T * 3).max(1), 0),
        (lambda w: (w * 3).T.max(1), 0),
        (lambda w: w.T.astype(jnp.float32).T.max(1), 1),
    ],
)
def test_transposes_do_not_change_the_order(tmp_path, function, dimension):
    path = tmp_path / "reduce.mlir"
    path.write_text(jax.jit(function).lower(np.ones((96, 80), np.int16)).as_text())
    text = run(COMMAND, "dump", path, "--stage", "opt")
    found = re.findall(r"across dimensions = \[(\d)\] : \(tensor<(\d+x\d+)x", text)
    assert found == [(str(dimension), "96x80")]
