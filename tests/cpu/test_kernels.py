"""Kernels whose special paths need larger shapes than the random programs have."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_array_equal


def integers(*shape, dtype=np.float32, limit=5):
    return np.random.default_rng(sum(shape)).integers(-limit, limit, shape).astype(dtype)


@pytest.mark.parametrize("transposes", ["NN", "NT", "TN", "TT"])
@pytest.mark.parametrize(
    "shape", [(3, 700, 333), (203, 1111, 151), (301, 70, 1030), (700, 9001, 20)]
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_products_across_blocks_groups_and_tails(shape, transposes, dtype):
    m, k, n = shape
    a, b, bias = integers(m, k, dtype=dtype), integers(k, n, dtype=dtype), integers(n, dtype=dtype)

    def turned(x, side):
        return x.T.copy() if transposes[side] == "T" else x

    with jax.enable_x64():
        product = jax.jit(lambda a, b: turned(a, 0) @ turned(b, 1) + bias)
        assert_array_equal(product(turned(a, 0), turned(b, 1)), a @ b + bias)


@pytest.mark.parametrize("shape", [(601, 17, 77), (1203, 64, 200), (45, 300, 515)])
def test_a_product_between_other_kernels(shape):
    m, k, n = shape
    a, b, skipped = integers(m, k), integers(k, n), integers(m, n)

    def layer(xp, a, b, skipped):
        y = (a * a) @ b + skipped + b[0] - a[:, :1]
        return xp.maximum(y, 0), y > 3

    ours = jax.jit(lambda *args: layer(jnp, *args), donate_argnums=2)(a, b, jnp.array(skipped))
    jax.tree.map(assert_array_equal, ours, layer(np, a, b, skipped))


@pytest.mark.parametrize("depth", [100, 1024, 1025, 5000, 20_000])
@pytest.mark.parametrize("dtype, extreme", [(np.int8, -128), (np.int8, 127), (np.uint8, 255)])
def test_products_of_bytes_are_exact(depth, dtype, extreme):
    a, b = np.full((9, depth), extreme, dtype), np.full((depth, 17), extreme, dtype)
    a[1:], b[:, 1:] = integers(8, depth, dtype=dtype, limit=128), integers(depth, 16, dtype=dtype)
    product = jnp.matmul(a, b, preferred_element_type=jnp.int32)
    assert_array_equal(product, a.astype(np.int32) @ b.astype(np.int32))


@pytest.mark.parametrize("shape", [(1, 700, 1), (5, 67, 3), (9, 4, 150), (40, 33, 1)])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_stencils_inside_and_at_the_edges(shape, dtype):
    def stencil(library, x):
        padded = library.pad(x, [(1, 2), (9, 1), (0, 0)], constant_values=3)
        rolled = sum(library.roll(x, shift, axis) for axis in range(3) for shift in (-2, 1))
        return (
            padded,
            rolled + padded[:-3, :-10] + padded[3:, 10:],
            library.pad(x, 2)[..., ::-1] * 2,
        )

    x = integers(*shape, dtype=np.int8).astype(dtype)
    for found, expected in zip(jax.jit(lambda x: stencil(jnp, x))(x), stencil(np, x), strict=True):
        assert_array_equal(found, expected)


@pytest.mark.parametrize("width", [1, 64, 200, 257])
def test_scatter_drops_rows_out_of_range_and_keeps_the_order(width):
    rows, updates = integers(5000, dtype=np.int32, limit=60), integers(5000, width)
    expected = np.zeros((50, width), np.float32)
    for row, update in zip(rows, updates, strict=True):
        if -50 <= row < 50:
            expected[row] = update
    assert_array_equal(jnp.zeros((50, width)).at[rows].set(updates, mode="drop"), expected)


@pytest.mark.parametrize("length", [31, 32, 77, 70_001])
@pytest.mark.parametrize("dtype", ["f4", "f8", "f2", "bfloat16", "i1", "u4", "i8", "?"])
@pytest.mark.parametrize("name", ["argmax", "argmin"])
def test_the_first_extreme_is_found(name, dtype, length):
    x = integers(9, length, dtype=np.int64).astype(dtype)
    x[0], x[1, :-1] = 0, 1
    if jnp.issubdtype(dtype, jnp.floating):
        x[0, 1::2], x[2], x[3], x[4, [9, 20]], x[5, -1] = -0.0, np.inf, -np.inf, np.nan, np.nan
        x[6], x[4, 3], x[4, 4] = np.nan, np.inf, -np.inf
        x[7], x[8] = jnp.finfo(dtype).smallest_subnormal, -jnp.finfo(dtype).smallest_subnormal
    with jax.enable_x64():
        assert_array_equal(getattr(jnp, name)(x, 1), getattr(np, name)(x, 1))
        assert_array_equal(getattr(jnp, name)(x.T.copy(), 0), getattr(np, name)(x, 1))
        assert getattr(jnp, name)(x[4]) == getattr(np, name)(x[4])


@pytest.mark.parametrize("channels", [2, 3, 4])
@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "f8", "?", "c8"])
def test_a_short_last_dimension_is_interleaved_from_vectors(dtype, channels):
    def forms(library, x):
        turned = x.transpose(1, 2, 0)
        return (
            turned,
            library.where(turned == x[:, 0, 0], x[0, 0, 1], turned),
            x.transpose(2, 1, 0),
            library.repeat(x[0], channels, 1),
            library.stack([plane.T for plane in x], -1),
            library.stack([x[0], library.broadcast_to(x[0, 0, 0], x[0].shape)], -1),
        )

    x = integers(channels, 37, 203, dtype=np.int32).astype(dtype)
    with jax.enable_x64():
        for ours, right in zip(jax.jit(lambda x: forms(jnp, x))(x), forms(np, x), strict=True):
            assert_array_equal(ours, right)
