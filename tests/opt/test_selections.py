"""A sort of which few places are read selects, and gives just what the whole sort would."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from numpy.testing import assert_allclose, assert_array_equal
from support import COMMAND, run


def rows_of(shape, dtype):
    rng = np.random.default_rng(sum(shape))
    normal = rng.standard_normal(shape)
    yield (100 * normal).astype(dtype)
    yield np.sort(100 * normal, axis=None).reshape(shape).astype(dtype)
    yield rng.integers(0, 3, shape).astype(dtype)
    yield np.ones(shape, dtype)
    yield np.where(rng.random(shape) < 0.01, 100 * normal, 0).astype(dtype)
    if np.issubdtype(dtype, np.floating):
        yield rng.choice(np.array([0.0, -0.0, np.nan, -np.inf, 1], dtype), shape)


@pytest.fixture
def optimised(tmp_path):
    def dump(f, *args):
        (tmp_path / "f.mlir").write_text(f.lower(*args).as_text())
        return run(COMMAND, "dump", tmp_path / "f.mlir", "--stage", "opt")

    return dump


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8])
@pytest.mark.parametrize(
    "shape, axis", [((200_003,), 0), ((1100,), 0), ((7, 1500), 1), ((1300, 2, 3), 0)]
)
def test_places_that_are_fixed_or_computed(shape, axis, dtype, optimised):
    def read(x, places):
        order = jnp.argsort(x, axis)
        middle = lax.index_in_dim(jnp.sort(x, axis), shape[axis] // 2, axis)
        return (
            middle,
            jnp.take(order, places * 2 - 1, axis, mode="clip"),
            lax.dynamic_slice_in_dim(order, places[0] + 1, 2, axis),
        )

    places = np.array([shape[axis] // 3, 0, shape[axis]], np.int32)
    with jax.enable_x64():
        f = jax.jit(read)
        for x in rows_of(shape, dtype):
            order = np.argsort(x, axis, kind="stable")
            middle = np.take_along_axis(x, order.take([shape[axis] // 2], axis), axis)
            found = f(x, places)
            assert np.asarray(found[0]).tobytes() == middle.tobytes()
            assert_array_equal(found[1], order.take(places * 2 - 1, axis, mode="clip"))
            assert_array_equal(found[2], order.take(places[0] + np.array([1, 2]), axis))
        assert "argpartition" in optimised(f, x, places)


@pytest.mark.parametrize("shape, axis", [((5000,), None), ((5001, 3), 0), ((4, 3000), 1)])
def test_median_and_quantiles(shape, axis, optimised):
    x, shares = next(rows_of(shape, np.float32)), np.float32([0, 0.25, 0.9, 1])
    median, quantile = (
        jax.jit(jnp.median, static_argnums=1),
        jax.jit(jnp.quantile, static_argnums=2),
    )
    assert_array_equal(median(x, axis), np.median(x, axis))
    assert_allclose(quantile(x, shares, axis), np.quantile(x, shares, axis), rtol=1e-4)
    assert "argpartition" in optimised(median, x, axis)
    assert "argpartition" in optimised(quantile, x, shares, axis)


@pytest.mark.parametrize(
    "read",
    [
        lambda s: (s[500], s.sum()),
        lambda s: s[s[3].astype(int) + 700],
        lambda s: lax.fori_loop(0, 900, lambda i, total: total + s[i], s[5]),
    ],
)
def test_other_readers_still_get_the_whole_sort(read):
    x = next(rows_of((1000,), np.float32)).round()
    found = jax.jit(lambda x: read(jnp.sort(x)))(x)
    assert_array_equal(found, read(jnp.asarray(np.sort(x))))


@pytest.mark.parametrize(
    "dtype", [np.float16, np.float32, np.float64, np.int8, np.uint32, np.int64]
)
@pytest.mark.parametrize("shape, axis", [((40_003,), 0), ((300, 17), 0)])
def test_a_sort_of_values_alone_keeps_their_bits(shape, axis, dtype, optimised):
    """Zeros of both signs are tied, and so are all NaNs. Each must stay in its turn."""
    cases = [
        x.astype(dtype)
        for x in rows_of(shape, np.float32 if np.dtype(dtype).kind == "f" else np.int32)
    ]
    bits = f"u{cases[0].itemsize}"
    noise = np.random.default_rng(0).integers(0, 256, cases[0].nbytes, np.uint8)
    with jax.enable_x64():
        f = jax.jit(lambda x: jnp.sort(x, axis))
        for x in [*cases, noise.view(dtype).reshape(shape)]:
            expected = np.take_along_axis(x, np.asarray(jnp.argsort(x, axis)), axis)
            assert_array_equal(np.asarray(f(x)).view(bits), expected.view(bits))
        assert "sort_keys" in optimised(f, x)


@pytest.mark.parametrize("dtype", [np.int32, np.uint64])
@pytest.mark.parametrize("span", [2, 255, 1024, 1025])
@pytest.mark.parametrize("shape", [(9, 256), (3, 2049), (100_003,)])
def test_values_that_lie_close_together_are_counted(shape, span, dtype):
    most = np.iinfo(dtype).max
    x = most - np.random.default_rng(span).integers(0, span, shape).astype(dtype)
    with jax.enable_x64():
        np.testing.assert_array_equal(jnp.sort(x), np.sort(x))
        x[..., -1] = 0  # Then only a bucket of them does.
        np.testing.assert_array_equal(jnp.sort(x), np.sort(x))
