"""A loop that changes constant slices of its state carries only those."""

import re

import jax
import numpy as np
import pytest
from jax import lax
from support import COMMAND, run

STATE = np.random.default_rng(0).integers(-9, 9, (8, 40), np.int32)


def assign(x, where, value):
    if isinstance(x, jax.Array):
        return x.at[where].set(value)
    x = x.copy()
    x[where] = value
    return x


def last_stage(x):
    return assign(x, 7, sum(k * x[k] for k in range(8)))


def two_parts_in_turn(x):
    x = assign(x, np.s_[1:3, 5:25], x[1:3, 5:25][::-1] + x[4:6, :20])
    x = assign(x, 6, x[6, ::-1] + x[2, 7] - x[0])
    return assign(x, np.s_[1:3, 5:25], x[6, :20] + x[1:3, 5:25])


def read_across_the_edge(x):
    return assign(x, 3, x[2:5].sum(0, np.int32) + x[0])


def overlapping_parts(x):
    x = assign(x, np.s_[1:3], x[1:3] + x[7])
    return assign(x, 2, x[2] + x[6])


def read_whole(x):
    return assign(x, 3, x[0] + x.max())


@pytest.mark.parametrize(
    "step, is_split",
    [
        (last_stage, True),
        (two_parts_in_turn, True),
        (read_across_the_edge, False),
        (overlapping_parts, False),
        (read_whole, False),
    ],
)
def test_only_what_changes_is_carried(tmp_path, step, is_split):
    f = jax.jit(lambda x, n: lax.fori_loop(0, n, lambda _, x: step(x), x))
    expected = STATE
    for steps in range(4):
        np.testing.assert_array_equal(f(STATE, steps), expected)
        expected = step(expected)

    path = tmp_path / "loop.mlir"
    path.write_text(f.lower(STATE, 0).as_text())
    (loop,) = re.findall(r"stablehlo.while.*", run(COMMAND, "dump", path, "--stage", "opt"))
    assert ("8x40" not in loop) == is_split
