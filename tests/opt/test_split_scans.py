"""What a scan computes apart from its recurrence leaves it, and keeps its values."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support import COMMAND, run

XS = np.random.default_rng(0).uniform(1, 2, (77, 2)).astype(np.float32)


def early(s, x):
    return 0.5 * s + jnp.log(x[0]) / x[1], s


def late(s, x):
    s = 0.5 * s + x[0]
    return s, (jnp.log(s) + x[1], s, (jnp.log(s) > 1) & (x[0] > 1.5))


def both(s, x):
    scale = jnp.log(x)
    return 0.5 * s + scale[0], jnp.log(2 + s) * scale


def in_the_recurrence(s, x):
    s = jnp.log(s + x[0])
    return s, s


def also_read_by_a_branch(s, x):
    y = jnp.log(s + x[0])
    return lax.cond(x[1] > 1.5, lambda: jnp.sin(y) + 1, lambda: s), y


def around_an_inner_loop(s, x):
    inner = lax.scan(late, s + jnp.log(x[0]), XS * x[1])
    return inner[0] / 8, inner[1][0].sum()


def logs_in_loop(tmp_path, function, *arguments):
    (tmp_path / "f.mlir").write_text(jax.jit(function).lower(*arguments).as_text())
    lines = run(COMMAND, "dump", tmp_path / "f.mlir", "--stage", "opt").splitlines()
    assert any("while" in line for line in lines)
    return sum(line.startswith(" " * 6) and "stablehlo.log " in line for line in lines)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(
    "step, logs",
    [(early, 0), (late, 0), (both, 0), (in_the_recurrence, 1), (also_read_by_a_branch, 1)],
)
def test_only_the_recurrence_stays(tmp_path, step, logs, reverse):
    assert logs_in_loop(tmp_path, lambda xs: lax.scan(step, 1.0, xs, reverse=reverse), XS) == logs
    exact = ["--reference", "eval", "--abs-error", 1e-6, "--rel-error", 1e-5]
    run(COMMAND, "run", tmp_path / "f.mlir", "--input", saved(tmp_path), *exact, REDPOLL_VERIFY=1)


def saved(tmp_path):
    np.save(tmp_path / "xs.npy", XS)
    return tmp_path / "xs.npy"


def test_nested_scans_split_apart(tmp_path):
    logs_in_loop(tmp_path, lambda xs: lax.scan(around_an_inner_loop, 1.0, xs), XS)
    arguments = ["--input", saved(tmp_path), "--reference", "eval", "--rel-error", 1e-5]
    run(COMMAND, "run", tmp_path / "f.mlir", *arguments, REDPOLL_VERIFY=1)


def test_random_numbers_are_the_same():
    keys = jax.random.split(jax.random.key(1), 100)
    total = lax.scan(lambda s, key: (3 * s + jax.random.bits(key), None), np.uint32(0), keys)[0]
    expected = 0
    for bits in jax.vmap(jax.random.bits)(keys).tolist():
        expected = (3 * expected + bits) % 2**32
    assert int(total) == expected


def test_a_long_loop_that_stacks_nothing_gets_no_stack(tmp_path):
    def total(s):
        return lax.fori_loop(0, 10**8, lambda i, s: s + jnp.log(i + 1.0), s)

    assert logs_in_loop(tmp_path, total, 0.0) == 1
