"""Loops over tiny tensors: products run in vectors, and counters need no clamps."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support import COMMAND, run

ISAS = ["avx2", "avx512", "neon"]


def export(tmp_path, function, *arguments):
    path = tmp_path / "loop.mlir"
    with jax.enable_x64():
        path.write_text(jax.jit(function).lower(*arguments).as_text())
    return path


def products(a, bs):
    def step(p, b):
        q = (p @ b) @ b.T + a
        sums = q[:, :, None] + b
        return q, (q.T @ q, q @ b[:, 0], sums.max(axis=1), sums.argmax(axis=1), (sums > 0).any(0))

    return lax.scan(step, a, bs)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8, np.int64])
@pytest.mark.parametrize("m, k, n", [(2, 2, 2), (3, 3, 3), (4, 4, 4), (2, 5, 3), (2, 7, 2)])
def test_tiny_reductions_agree_with_the_evaluator(tmp_path, dtype, m, k, n):
    path = export(tmp_path, products, np.ones((m, k), dtype), np.ones((3, k, n), dtype))
    run(COMMAND, "run", path, "--reference", "eval", "--abs-error", 1e-5, "--rel-error", 1e-5)
    for isa in ISAS:
        run(COMMAND, "dump", path, "--stage", "asm", "--isa", isa, REDPOLL_VERIFY=1)


@pytest.mark.parametrize("side", [3, 4])
def test_a_tiny_product_is_one_multiply_add_for_each_row_and_term(tmp_path, side):
    def chain(a, bs):
        return lax.scan(lambda p, b: (p @ b, None), a, bs)[0]

    path = export(tmp_path, chain, np.ones((side, side)), np.ones((100, side, side)))
    text = run(COMMAND, "dump", path, "--stage", "loop", "--isa", "avx2")
    assert text.count("fma.") == text.count("fma.f64x4") == side * side


@pytest.mark.parametrize("offset, clamps", [(0, 0), (1, 1), (-1, 1)])
@pytest.mark.parametrize("is_reversed", [False, True])
def test_only_an_index_that_can_leave_its_array_is_clamped(tmp_path, is_reversed, offset, clamps):
    def walk(x):
        def step(i, total):
            at = (19 - i if is_reversed else i) + offset
            return total * 0.5 + lax.dynamic_slice(x, [at], [1], allow_negative_indices=False)

        return lax.fori_loop(0, 20, step, jnp.zeros(1))

    path = export(tmp_path, walk, np.ones(20))
    run(COMMAND, "run", path, "--reference", "eval", "--max-ulp", 0)
    text = run(COMMAND, "dump", path, "--stage", "loop")
    assert text.count("min.") + text.count("max.") == clamps
