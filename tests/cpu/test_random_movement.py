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
    if x.size < MOST_ELEMENTS:
        widths = [tuple(rng.integers(min(n, 3), size=2).tolist()) for n in x.shape]
        steps += [
            lambda: xp.pad(x, widths, str(rng.choice(["constant", "edge", "reflect", "wrap"]))),
            lambda: xp.concatenate([x, xp.flip(x, 0), x[along(axis, slice(1))]], axis),
            lambda: xp.take(x, indices[:length] % length, axis),
            lambda: xp.take_along_axis(x, indices[: x.size].reshape(x.shape) % length, axis),
        ]
    return steps[rng.integers(len(steps))]()


def random_array(rng):
    rank, count = rng.choice([2, 2, 3, 3, 4]), rng.choice([300, 5000, 20_000, 40_000])
    even = int(count ** (1 / rank))
    shape = [rng.choice([2, 3, 4, 6, 10, rng.integers(2, 2 * even)]) for _ in range(rank - 1)]
    shape.append(count // math.prod(shape) + rng.integers(2, 7))
    values = rng.integers(-100, 100, rng.permutation(shape))
    dtype = TYPES[rng.integers(len(TYPES))]
    return values > 90 if dtype is np.bool_ else values.astype(dtype)


@pytest.mark.parametrize("group", range(GROUPS))
def test_chains_of_movement(group):
    for seed in range(20 * group, 20 * group + 20):

        def chain(xp, x, *rest, seed=seed):
            choices = np.random.default_rng([seed, 1])
            for _ in range(choices.integers(1, 5)):
                x = apply_step(xp, choices, x, *rest)
            return x

        rng = np.random.default_rng(seed)
        indices = rng.integers(1 << 20, size=MOST_ELEMENTS, dtype=np.int32)
        arguments = random_array(rng), np.int32(rng.integers(-300, 300)), indices
        with jax.enable_x64():
            result = jax.jit(chain, static_argnums=0)(jnp, *arguments)
        np.testing.assert_array_equal(result, chain(np, *arguments), f"seed {seed}")
