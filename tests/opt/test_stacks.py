"""Loops that stack their results: `lax.map` along vectors, and scans of which little is kept."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support import COMMAND, run

COUNT = 203
XS = np.random.default_rng(0).integers(-50, 50, (COUNT, 3), np.int32)
TABLE = np.arange(40, dtype=np.int32).reshape(10, 4) ** 2


def optimised(tmp_path, function, *arguments):
    (tmp_path / "f.mlir").write_text(jax.jit(function).lower(*arguments).as_text())
    return run(COMMAND, "dump", tmp_path / "f.mlir", "--stage", "opt")


BODIES = {
    "scalar": lambda xp, x, table: x[0] * x[1] - xp.maximum(x[2], 7),
    "sum": lambda xp, x, table: x * (x * x).sum() + table[3, 1:],
    "stack": lambda xp, x, table: xp.stack([x[::-1], x + 1], axis=1).reshape(6),
    "lookup": lambda xp, x, table: table[x[0] % 10] + x[1],
    "constant": lambda xp, x, table: table[0],
}


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("name", BODIES)
def test_a_map_of_tiny_values_has_no_loop(name, reverse, tmp_path):
    def mapped(xs, table):
        return lax.scan(lambda _, x: (None, BODIES[name](jnp, x, table)), None, xs, reverse=reverse)

    expected = [BODIES[name](np, x, TABLE) for x in XS]
    np.testing.assert_array_equal(jax.jit(mapped)(XS, TABLE)[1], expected)
    assert "while" not in optimised(tmp_path, mapped, XS, TABLE)


def test_a_slice_past_the_end_is_clamped(tmp_path):
    def windows(x):
        return lax.fori_loop(
            0, COUNT, lambda i, out: out.at[i].set(lax.dynamic_slice(x, (i,), (3,))), XS
        )

    expected = [XS[min(i, COUNT - 3) :][:3, 0] for i in range(COUNT)]
    np.testing.assert_array_equal(jax.jit(windows)(XS[:, 0]), expected)


@pytest.mark.parametrize(
    "kept",
    [np.s_[::10], np.s_[7::9], np.s_[150:], np.s_[:20], np.s_[-1], np.s_[5:60:4, 1]],
    ids=str,
)
def test_a_scan_stores_only_what_is_kept(kept, tmp_path):
    def sums(start):
        def step(total, _):
            return total * 3 + 1, total

        return lax.scan(step, start, length=COUNT)[1][kept]

    totals = [XS[0]]
    while len(totals) < COUNT:
        totals.append(totals[-1] * 3 + 1)
    np.testing.assert_array_equal(jax.jit(sums)(XS[0]), np.array(totals)[kept])
    assert f"<{COUNT}x" not in optimised(tmp_path, sums, XS[0])
