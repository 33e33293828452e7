"""Batches of short rows: the batch moves last in loops, and rows lie end to end in vectors."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support import COMMAND, run

RANDOM = np.random.default_rng(0)
ORDER = np.array([2, 0, 1])


def updated(xp, x, place, value):
    if xp is jnp:
        return x.at[place].add(value)
    x = x.copy()
    np.add.at(x, place, value)
    return x


# Each is one step of a member, whose state is 3 x 3, with a constant of its own.
STEPS = {
    "stack": lambda xp, x, c, i: xp.stack([x[1] * c, x[0] - x[2], x[0] * x[1]]),
    "sum": lambda xp, x, c, i: x * x.sum(0) - x.max(1, keepdims=True),
    "product": lambda xp, x, c, i: x @ x.T + c,
    "pad": lambda xp, x, c, i: x + xp.pad(x, ((1, 0), (0, 1)))[:-1, 1:],
    "scan": lambda xp, x, c, i: xp.cumsum(x, 1) + c,
    "reshape": lambda xp, x, c, i: xp.roll(x.reshape(9), 1).reshape(3, 3),
    "slice": lambda xp, x, c, i: updated(xp, x, i % 3, x[(i + 1) % 3]),
    "gather": lambda xp, x, c, i: updated(xp, x, ORDER // 2, x[:, ORDER]),
    "own index": lambda xp, x, c, i: updated(xp, x, c[0] % 3, x[c[1] % 3]),
}


@pytest.mark.parametrize("name", STEPS)
def test_the_batch_of_a_loop_moves_last(name, tmp_path):
    def evolve(xp, x, c, i):
        x = STEPS[name](xp, x, c, i)
        return x + x.sum(0) * c[0] + x.sum(1, keepdims=True) * x[0, 0]

    def member(x, c):
        return lax.fori_loop(0, 20, lambda i, x: evolve(jnp, x, c, i), x)

    xs, cs = RANDOM.integers(0, 9, (37, 3, 3), np.uint32), RANDOM.integers(0, 9, (37, 3), np.uint32)
    expected = xs
    for i in range(20):
        expected = [
            evolve(np, x, c, i).astype(np.uint32) for x, c in zip(expected, cs, strict=True)
        ]
    lowered = jax.jit(jax.vmap(member)).lower(xs, cs)
    np.testing.assert_array_equal(lowered.compile()(xs, cs), expected)
    (tmp_path / "f.mlir").write_text(lowered.as_text())
    program = run(COMMAND, "dump", tmp_path / "f.mlir", "--stage", "opt")
    assert "3x3x37xui32" in next(line for line in program.splitlines() if "while" in line)


ROW_PROGRAMS = {
    "scale": lambda xp, x: x * x[:, :1] + x[0],
    "repeat": lambda xp, x: xp.repeat(x[:, 0], x.shape[1]).reshape(x.shape) + x,
    "transpose": lambda xp, x: x.reshape(x.shape[::-1]).T + x[::-1, ::-1],
    "pad": lambda xp, x: xp.pad(x, ((2, 1), (1, 1))),
    "roll": lambda xp, x: xp.roll(x, 1, 1) + xp.arange(x.shape[1], dtype=x.dtype),
    "take": lambda xp, x: xp.take_along_axis(x, x.astype(np.int32) % x.shape[1], 1),
}


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
@pytest.mark.parametrize("name", ROW_PROGRAMS)
def test_short_rows_end_to_end(name, dtype):
    for shape in [(33, 2), (131, 3), (129, 5), (70, 6), (97, 10), (41, 20)]:
        x = RANDOM.integers(0, 12, shape).astype(dtype)
        with jax.enable_x64():
            result = jax.jit(lambda x: ROW_PROGRAMS[name](jnp, x))(x)
        np.testing.assert_array_equal(result, ROW_PROGRAMS[name](np, x))


@pytest.mark.parametrize("length", [2, 3, 16, 17])
def test_many_short_rows_sort_stably(length):
    x = RANDOM.choice(np.float32([-1, -0.0, 0, 2, np.inf, np.nan]), (300, length))
    order = np.argsort(x, axis=1, kind="stable")
    np.testing.assert_array_equal(jax.jit(jnp.argsort)(x), order)
    assert jax.jit(jnp.sort)(x).tobytes() == np.take_along_axis(x, order, 1).tobytes()
    x = RANDOM.integers(-3, 3, (2, 150, length), np.int32)
    largest = np.argsort(-x, axis=2, kind="stable")[..., :2]
    np.testing.assert_array_equal(jax.jit(lambda x: lax.top_k(x, 2)[1])(x), largest)


def test_a_small_table_in_a_loop():
    places = RANDOM.integers(0, 16, 100, np.int32)
    expected = np.ones(16, np.int32)
    for i, place in enumerate(places):
        expected[place] += expected[places[i - 1]] % 3

    def count(table, places):
        def step(i, table):
            return table.at[places[i]].add(table[places[i - 1]] % 3)

        return lax.fori_loop(0, len(places), step, table)

    np.testing.assert_array_equal(jax.jit(count)(np.ones(16, np.int32), places), expected)


@pytest.mark.parametrize("kept", [(0, 0), (5, 5), (13, 13), (3, 9)])
def test_a_long_contraction_over_many_short_dimensions(kept):
    a, b = RANDOM.integers(-3, 4, (2, *[2] * 14)).astype(np.float32)
    summed = [[d for d in range(14) if d != place] for place in kept]
    result = jax.jit(lambda a, b: jnp.tensordot(a, b, summed))(a, b)
    np.testing.assert_array_equal(result, np.tensordot(a, b, summed))
