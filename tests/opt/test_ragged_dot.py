"""`lax.ragged_dot` multiplies each group once. Small integers make every sum exact."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support import COMMAND, run

SIZES = {
    "even": [8] * 5,
    "empty_groups": [0, 33, 0, 0, 7],
    "one_group_has_all": [0, 0, 40, 0, 0],
    "rows_left_over": [3, 1, 9, 2, 5],
    "too_many": [13, 13, 13, 13, 13],
}


def integers(*shape, dtype=np.float32):
    return np.random.default_rng(len(shape)).integers(-3, 4, shape).astype(dtype)


def on_xla(f, *args):
    return jax.jit(f)(*jax.device_put(args, jax.devices("xla_cpu")[0]))


def with_gradients(x, w, sizes, cotangent):
    y, pull_back = jax.vjp(lambda x, w: lax.ragged_dot(x, w, sizes), x, w)
    return y, *pull_back(cotangent)


@pytest.mark.parametrize("dtype", [np.float32, jnp.bfloat16])
@pytest.mark.parametrize("name", SIZES)
def test_product_and_gradients(name, dtype):
    x, w, g = (integers(*shape, dtype=dtype) for shape in [(40, 9), (5, 9, 20), (40, 20)])
    wanted = [np.zeros_like(a) for a in (g, x, w)]
    ends = np.cumsum(SIZES[name])
    for i, rows in enumerate(map(slice, ends - SIZES[name], ends)):
        wanted[0][rows], wanted[1][rows] = x[rows] @ w[i], g[rows] @ w[i].T
        wanted[2][i] = x[rows].T @ g[rows]
    results = jax.jit(with_gradients)(x, w, np.int32(SIZES[name]), g)
    for result, expected in zip(results, wanted, strict=True):
        np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize("sizes", [[2, 0, 9], [[2, 0, 9], [4, 4, 1]]])
@pytest.mark.parametrize(
    ("right", "dot", "group"),
    [
        ((2, 5, 3, 7), (([2], [1]), ([0], [0])), [2]),
        ((5, 7, 3), (([2], [0]), ([], [])), [2]),
        ((11, 2, 7), (([1], [0]), ([0], [1])), []),
        ((2, 7, 11), (([0, 1], [0, 2]), ([], [])), []),
    ],
)
def test_any_dimension_numbers(right, dot, group, sizes):
    numbers = lax.RaggedDotDimensionNumbers(dot, [1], group)

    def product(x, w, sizes):
        return lax.ragged_dot_general(x, w, sizes, numbers)

    args = integers(2, 11, 5), integers(*right), np.int32(sizes)
    np.testing.assert_array_equal(jax.jit(product)(*args), on_xla(product, *args))


def test_a_nan_stays_in_its_group():
    x, w, g = integers(40, 9), integers(5, 9, 20), integers(40, 20)
    x[8] = w[1] = g[15] = np.nan
    y, dx, dw = jax.jit(with_gradients)(x, w, np.int32(SIZES["even"]), g)
    for result in y, dx, dw:
        assert list(np.isnan(result).reshape(5, -1).any(1)) == [False, True, False, False, False]


def test_no_row_meets_every_group(tmp_path):
    args = integers(64, 32), integers(7, 32, 48), np.full(7, 9, np.int32), integers(64, 48)
    (tmp_path / "f.mlir").write_text(jax.jit(with_gradients).lower(*args).as_text())
    optimized = run(COMMAND, "dump", tmp_path / "f.mlir", "--stage", "opt")
    assert "dot_general" in optimized
    assert "7x64x" not in optimized
