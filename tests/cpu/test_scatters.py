"""Scatters that are large enough to be staged, and shared between threads.

NumPy's `ufunc.at` applies updates one by one in order, which is what must come out, to the bit.
"""

import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from numpy.testing import assert_array_equal

COUNT, PLACES = 150_001, 9001


def orders(rng, count, places):
    """Indices from a little below the result to a little above it."""
    wild = rng.integers(-9, places + 9, count, np.int32)
    ascending = np.sort(wild)
    yield wild
    yield ascending
    yield ascending[::-1].copy()
    yield ascending + rng.integers(-40, 40, count, np.int32)
    yield np.where(rng.random(count) < 1e-4, wild, ascending)
    yield np.where(rng.random(count) < 0.5, -1, ascending)
    yield np.roll(ascending, count // 3)
    yield (ascending.astype(np.float64) ** 6 / places**5).astype(np.int32)
    yield np.arange(count, dtype=np.int32) // 27 - 2
    yield np.full(count, 7, np.int32)
    yield np.full(count, places, np.int32)


def scatter(how, x, indices, updates, **claims):
    at = getattr(x.at[indices], how)
    return at(updates, mode="drop", wrap_negative_indices=False, **claims)


def in_order(how, x, indices, updates):
    x, kept = x.copy(), (indices >= 0) & (indices < len(x))
    if how == "set":
        x[indices[kept]] = updates[kept]
    else:
        {"add": np.add, "min": np.minimum, "max": np.maximum}[how].at(
            x, indices[kept], updates[kept]
        )
    return x


def check_orders():
    rng = np.random.default_rng(0)
    for how, dtype, count, places, window in [
        ("add", np.float32, COUNT, PLACES, ()),
        ("set", np.int8, COUNT, 1_000_003, ()),
        ("set", np.float32, COUNT, 1_000_003, ()),
        ("max", np.bool_, COUNT, PLACES, ()),
        ("add", np.int32, COUNT, 100, ()),
        ("min", np.float32, COUNT, 100, ()),
        ("add", np.float32, 60_001, PLACES, (3,)),
        ("max", np.float32, 5001, 300, (8,)),
        ("set", np.int8, 5001, 3000, (5,)),
        ("add", np.float32, 3001, 500, (101,)),
    ]:
        x, updates = (
            (30 * rng.standard_normal((n, *window)) + 1).astype(dtype) for n in (places, count)
        )
        if dtype is np.bool_:
            x, updates = np.zeros_like(x), rng.random(count) < 0.05
        for is_sorted in (False, True):
            f = jax.jit(lambda *a, how=how, s=is_sorted: scatter(how, *a, indices_are_sorted=s))
            for indices in orders(rng, count, places):
                assert_array_equal(f(x, indices, updates), in_order(how, x, indices, updates))


@pytest.mark.parametrize("threads", [1, 2, 7, 64])
def test_any_order_of_indices_gives_the_bits_of_one_thread(threads):
    environment = os.environ | {"REDPOLL_THREADS": str(threads)}
    subprocess.run([sys.executable, __file__], env=environment, check=True)


@pytest.mark.parametrize("window", [(), (2,), (70,)])
def test_unique_indices_true_or_false(window):
    rng = np.random.default_rng(1)
    count = 100_003 if len(window) == 0 else 5003
    x, updates = np.zeros((count, *window), np.float32), np.ones((count, *window), np.float32)
    f = jax.jit(lambda *a: scatter("set", *a, unique_indices=True))
    # Threads race where the claim is false, but they all store the same.
    for indices in [rng.permutation(count).astype(np.int32) * 2 - 9, *orders(rng, count, count)]:
        assert_array_equal(f(x, indices, updates), in_order("set", x, indices, updates))


@pytest.mark.parametrize("shape", [(1, 40_000), (3, 20_001), (700, 17), (2, 3, 9000)])
def test_rows_that_share_their_indices_or_have_their_own(shape):
    rng = np.random.default_rng(2)
    *batch, count = shape
    x, updates = rng.standard_normal((*batch, count // 2)), rng.standard_normal(shape)
    own = np.sort(rng.integers(0, count // 2, shape))
    rows = tuple(np.indices(shape)[:-1])
    with jax.enable_x64():
        mapped = lambda x, i, u: x.at[i].add(u)  # noqa: E731
        for _ in batch:
            mapped = jax.vmap(mapped)
        expected = x.copy()
        np.add.at(expected, (*rows, own), updates)
        assert_array_equal(jax.jit(mapped)(x, own, updates), expected)

        shared = own.reshape(-1, count)[0]
        expected = x.copy()
        np.add.at(expected, (*rows, shared), updates)
        assert_array_equal(jax.jit(lambda x, u: x.at[..., shared].add(u))(x, updates), expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("how", ["min", "max"])
def test_extremes_heed_nans_and_the_signs_of_zeros(how, dtype):
    values = np.array([np.nan, -np.nan, -np.inf, -2, -1, -0.0, 0.0, 1, 2, np.inf], dtype)
    # Each place gets a pair of updates, to each start. The last ones get none.
    start, first, second = (x.ravel() for x in np.meshgrid(values, values, values))
    indices = np.tile(np.arange(len(start), dtype=np.int32), 4)
    x, updates = np.r_[start, values], np.r_[first, second, second, first]
    with jax.enable_x64():
        found = np.asarray(jax.jit(lambda *a: scatter(how, *a))(x, indices, updates))
        combine = getattr(lax, how)
        expected = np.r_[combine(combine(start, first), second), values]
    assert_array_equal(found, expected)
    assert_array_equal(np.signbit(found[found == 0]), np.signbit(expected[found == 0]))


def test_overlapping_windows_keep_their_order():
    rng = np.random.default_rng(3)
    starts, updates = np.sort(rng.integers(0, 9000, 20_000)), rng.random((20_000, 33), np.float32)
    expected = np.zeros(9033, np.float32)
    numbers = lax.ScatterDimensionNumbers((1,), (), (0,))
    found = lax.scatter(jnp.zeros(9033), starts[:, None], updates, numbers)
    expected[starts[:, None] + np.arange(33)] = updates
    assert_array_equal(found, expected)


if __name__ == "__main__":
    check_orders()


@pytest.mark.parametrize("start", [0, 1, 2 + 2j])
@pytest.mark.parametrize("window", [(), (3,)])
def test_complex_updates_of_a_large_constant(start, window):
    rng = np.random.default_rng(0)
    places = rng.integers(0, 70_000, 5000)
    updates = (rng.integers(-9, 9, (5000, *window, 2)) @ [1, 1j]).astype(np.complex64)
    expected = np.full((70_000, *window), start, np.complex64)
    scatter = jax.jit(lambda i, z: jnp.full(expected.shape, start, z.dtype).at[i].add(z))
    np.add.at(expected, places, updates)
    assert_array_equal(scatter(places, updates), expected)
