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


def count_products(text, kind):
    """The first term of a chain needs no addition."""
    return text.count(f"fma.{kind}") + text.count(f"mul.{kind}")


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
    assert count_products(text, "f") == count_products(text, "f64x4") == side * side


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


def small_kernels(matrix, start, inputs):
    """Tensors just too large for registers, some of which the loop only reads."""
    scaled = jnp.cumsum(matrix, axis=0)

    def step(state, x):
        sums = scaled @ state + x
        rows = jnp.tanh(sums)
        options = state + matrix
        state = (rows @ matrix + options.max(axis=0)) / 8 + jnp.roll(state, 1) / 4
        # Not of the rows: where tanh saturates, its last bit would decide.
        picked = matrix[sums.argmax()][state.argmin()]
        return state, (options.argmax(axis=0), options.min(axis=1), rows.sum(), picked)

    return lax.scan(step, start, inputs)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("m, n", [(5, 3), (12, 12), (32, 6), (9, 17), (3, 40)])
def test_unrolled_kernels_keep_the_bits_of_their_loops(tmp_path, dtype, m, n):
    path = export(tmp_path, small_kernels, *(np.ones(s, dtype) for s in [(m, n), n, (40, m)]))
    run(COMMAND, "run", path, "--reference", "eval", "--abs-error", 1e-4, "--rel-error", 1e-4)
    if "avx512" in run(COMMAND, "info"):  # Whose allowance ends at other kernels.
        assert run(COMMAND, "run", path) == run(COMMAND, "run", path, REDPOLL_ISA="avx2")
    for isa in ISAS:
        run(COMMAND, "dump", path, "--stage", "asm", "--isa", isa, REDPOLL_VERIFY=1)


def test_a_small_matrix_is_gathered_before_its_loop(tmp_path):
    def iterate(a, x):
        a = jnp.exp(a)
        return lax.fori_loop(0, 100, lambda _, x: a @ x, x)

    path = export(tmp_path, iterate, np.ones((12, 12)), np.ones(12))
    text = run(COMMAND, "dump", path, "--stage", "loop", "--isa", "avx2")
    last_loop = text.rpartition("  loop\n")[2].partition("end_loop")[0]
    assert count_products(last_loop, "f64x4") == 12 * 3
    assert "load" not in last_loop


def test_a_loop_sees_what_the_loop_around_it_wrote(tmp_path):
    def nested(a, x):
        def outer(i, state):
            a, x = state
            x = lax.fori_loop(0, 9, lambda _, x: a @ x / 4, x)
            return a.at[i % 10].set(jnp.sin(x)), x + 1

        return lax.fori_loop(0, 12, outer, (a, x))

    path = export(tmp_path, nested, np.ones((10, 10)), np.ones(10))
    run(COMMAND, "run", path, "--reference", "eval", "--abs-error", 1e-12, "--rel-error", 1e-12)


def test_threefry_rotates(tmp_path):
    path = export(tmp_path, lambda key: jax.random.bits(key, 64), jax.random.PRNGKey(0))
    assert "rotate_left" in run(COMMAND, "dump", path, "--stage", "loop")


@pytest.mark.parametrize("terms, parts", [(3, 1), (4, 2), (7, 2), (21, 4)])
def test_a_sum_that_the_next_step_waits_for_is_split(tmp_path, terms, parts):
    def iterate(a, x):
        def step(x, _):
            return jnp.sum(jnp.sin(a[:, :1] + x / 32) * a, axis=0), jnp.sum(a * a, axis=0)

        return lax.scan(step, x, length=50)

    path = export(tmp_path, iterate, np.ones((terms, 4)), np.ones(4))
    run(COMMAND, "run", path, "--reference", "eval", "--abs-error", 1e-6, "--rel-error", 1e-6)
    assert run(COMMAND, "dump", path, "--stage", "opt").count("stablehlo.reduce") == parts + 1


@pytest.mark.parametrize("first, second", [(3, 3), (2, 4), (4, 2), (5, 7)])
def test_joined_vectors_are_worked_on_apart(tmp_path, first, second):
    def integrate(y):
        def slope(y):
            return jnp.concatenate([y[-first:] / 3, jnp.cos(y[:second])])

        return lax.fori_loop(0, 40, lambda _, y: y + 0.1 * slope(y + 0.05 * slope(y)), y)

    path = export(tmp_path, integrate, np.ones(first + second))
    run(COMMAND, "run", path, "--reference", "eval", "--abs-error", 1e-12, "--rel-error", 1e-12)


@pytest.mark.parametrize("trips, polls", [(100, 0), (20_000, 0), (10**9, 1)])
def test_a_counted_loop_tests_last_and_polls_only_if_long(tmp_path, trips, polls):
    path = export(tmp_path, lambda x: lax.fori_loop(0, trips, lambda _, x: x * x + 1, x), 1.0)
    text = run(COMMAND, "dump", path, "--stage", "loop")
    last = text.partition("end_loop")[0].strip().splitlines()[-1].split()
    assert last[0] == "exit_unless"
    assert last.count("+") == polls  # The flag's address.
    assert "load.i32" not in text


def test_a_sum_stays_with_its_products_when_their_batch_moves(tmp_path):
    def descend(x, w):
        return lax.fori_loop(0, 2000, lambda _, w: w - jnp.tanh(x @ w) @ x / 64, w)

    path = export(tmp_path, descend, np.ones((32, 6)), np.ones(6))
    run(COMMAND, "run", path, "--reference", "eval", "--abs-error", 1e-12, "--rel-error", 1e-12)
    plan = run(COMMAND, "dump", path, "--stage", "plan").partition("while")[2]
    assert "tensor<6x32xf64>" not in plan and "tensor<32x6xf64>" not in plan


@pytest.mark.parametrize("steps, is_shared", [(20, True), (5000, False)])
def test_one_thread_copies_what_it_will_update_all_over(tmp_path, steps, is_shared):
    def count(counts, at):
        return lax.fori_loop(0, steps, lambda i, c: c.at[at[i]].add(c[at[i - 1]]), counts)

    path = export(tmp_path, count, np.ones(100_000, np.int32), np.zeros(steps, np.int32))
    text = run(COMMAND, "dump", path, "--stage", "loop", "--isa", "avx2", REDPOLL_THREADS=4)
    assert ("function 1" in text) == is_shared
