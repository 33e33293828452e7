"""Seeded chains of data movement, large enough for tiles and interiors, against NumPy."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import IS_FULL

TYPES = [np.bool_, np.int8, np.uint8, np.int16, np.uint16, np.int64, np.float32, np.float64]
GROUPS = 30 if IS_FULL else 3
MOST_ELEMENTS = 100_000


def along(axis, part):
    return (slice(None),) * axis + (part,)


def set_column(x, column):
    if not isinstance(x, np.ndarray):
        return x.at[..., column].set(x[..., 0])
    x = x.copy()
    x[..., column] = x[..., 0]
    return x


def apply_step(xp, rng, x, shift, indices):
    axis = rng.choice([*range(x.ndim), x.ndim - 1])
    length = x.shape[axis]
    steps = [
        lambda: xp.roll(x, shift, axis),
        lambda: x.T,
        lambda: x.transpose(rng.permutation(x.ndim).tolist()),
        lambda: xp.flip(x, axis),
        lambda: x[along(axis, slice(None, None, 2))],
        lambda: xp.where(x > 3, x * x, xp.maximum(x, xp.roll(x, 1, axis))),
    ]
    if x.ndim > 1:
        steps += [lambda: x.max(axis), lambda: set_column(x, rng.integers(x.shape[-1]))]
        steps += [lambda: (x > 0).sum(axis, np.int32).astype(x.dtype)]
    if x.size < MOST_ELEMENTS:
        widths = [tuple(rng.integers(min(n, 3), size=2).tolist()) for n in x.shape]
        steps += [
            lambda: xp.pad(x, widths, str(rng.choice(["constant", "edge", "reflect", "wrap"]))),
            lambda: xp.concatenate([x, xp.flip(x, 0), x[along(axis, slice(1))]], axis),
            lambda: xp.take(x, indices[:length] % length, axis),
            lambda: xp.take_along_axis(x, indices[: x.size].reshape(x.shape) % length, axis),
        ]
    return steps[rng.integers(len(steps))]()


def apply_chain(xp, seed, x, *rest):
    rng = np.random.default_rng([seed, 1])
    for _ in range(rng.integers(1, 5)):
        x = apply_step(xp, rng, x, *rest)
    return x


def random_array(rng, count):
    rank = rng.choice([2, 2, 3, 3, 4])
    even = int(count ** (1 / rank))
    shape = [rng.choice([2, 3, 4, 6, 10, rng.integers(2, 2 * even + 1)]) for _ in range(rank - 1)]
    shape.append(count // math.prod(shape) + rng.integers(2, 7))
    values = rng.integers(-100, 100, rng.permutation(shape))
    dtype = TYPES[rng.integers(len(TYPES))]
    return values > 90 if dtype is np.bool_ else values.astype(dtype)


def check(program, seed, counts):
    rng = np.random.default_rng(seed)
    indices = rng.integers(1 << 20, size=MOST_ELEMENTS, dtype=np.int32)
    arguments = random_array(rng, rng.choice(counts)), np.int32(rng.integers(-300, 300)), indices
    with jax.enable_x64():
        result = jax.jit(lambda *x: program(jnp, seed, *x))(*arguments)
    np.testing.assert_array_equal(result, program(np, seed, *arguments), f"seed {seed}")


@pytest.mark.parametrize("group", range(GROUPS))
def test_chains_of_movement(group):
    for seed in range(20 * group, 20 * group + 20):
        check(apply_chain, seed, [300, 5000, 20_000, 40_000])


@pytest.mark.parametrize("group", range(GROUPS))
def test_chains_in_a_hot_loop(group):
    """There small kernels are unrolled whole, and choose their vectors anew."""

    def iterate(xp, seed, x, shift, indices):
        if np.issubdtype(x.dtype, np.floating):
            x = x.astype(np.int32)

        rows, columns = np.random.default_rng(seed).choice([3, 8, 16, 20, 32], 2)
        matrix = indices[: rows * columns].reshape(rows, columns)

        def step(i, x):
            y = apply_chain(xp, seed, x, shift + i, indices)
            z = (matrix ^ xp.resize(x, matrix.shape[1])).sum(1, np.int32).astype(x.dtype)
            return x ^ xp.resize(y, x.shape) ^ xp.resize(z, x.shape)

        if xp is jnp:
            return jax.lax.fori_loop(0, 40, step, x)
        for i in range(40):
            x = step(i, x)
        return x

    for seed in range(20 * group, 20 * group + 20):
        check(iterate, seed, [16, 60, 200, 500])
