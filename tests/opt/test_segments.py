"""A scatter whose indices come from the starts of segments reduces each segment, for any starts."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import sparse
from numpy.testing import assert_array_equal
from support import COMMAND, run

LENGTH, ROWS = 70_001, 3000


def starts_of_all_kinds(rng):
    ascending = np.sort(rng.integers(0, LENGTH, ROWS + 1, np.int32))
    yield np.linspace(0, LENGTH, ROWS + 1).astype(np.int32)
    yield ascending
    yield ascending // 700 * 700
    yield rng.permutation(ascending)
    yield rng.integers(-2 * LENGTH, 2 * LENGTH, ROWS + 1, np.int32)
    yield np.arange(LENGTH - ROWS, LENGTH + 1, dtype=np.int32)
    yield np.zeros_like(ascending)
    yield np.full_like(ascending, LENGTH)


def rows_of(starts):
    return jnp.cumsum(jnp.zeros(LENGTH, starts.dtype).at[starts].add(1)) - 1


def is_segmented(tmp_path, f, *arguments):
    (tmp_path / "f.mlir").write_text(f.lower(*arguments).as_text())
    text = run(COMMAND, "dump", tmp_path / "f.mlir", "--stage", "opt")
    return "reduce_segments" in text and "redpoll.scan" not in text


@pytest.mark.parametrize(
    "how, dtype", [("add", np.float32), ("add", np.float64), ("max", np.float32), ("min", np.int64)]
)
def test_any_starts(tmp_path, how, dtype):
    """The terms are integers, whose sums are exact in any order."""
    rng = np.random.default_rng(0)
    x, updates = (rng.integers(-99, 99, n).astype(dtype) for n in (ROWS, LENGTH))
    with jax.enable_x64():
        combine = jax.jit(lambda x, rows, updates: getattr(x.at[rows], how)(updates))
        f = jax.jit(lambda x, starts, updates: combine(x, rows_of(starts), updates))
        for starts in starts_of_all_kinds(rng):
            assert_array_equal(f(x, starts, updates), combine(x, rows_of(starts), updates))
        assert is_segmented(tmp_path, f, x, starts, updates)


def test_segments_by_repeat(tmp_path):
    rng = np.random.default_rng(1)
    counts, owners = rng.integers(0, 30, 500, np.int32), rng.integers(0, 200, 500, np.int32)
    x = rng.integers(-99, 99, counts.sum(), np.int32)

    @jax.jit
    def f(x, owners, counts):
        return jax.ops.segment_sum(x, jnp.repeat(owners, counts, total_repeat_length=len(x)), 200)

    assert_array_equal(f(x, owners, counts), np.bincount(np.repeat(owners, counts), x, 200))
    (tmp_path / "f.mlir").write_text(f.lower(x, owners, counts).as_text())
    assert "reduce_segments" in run(COMMAND, "dump", tmp_path / "f.mlir", "--stage", "opt")


@jax.jit
def powers(values, columns, starts, x):
    matrix = sparse.CSR((values, columns, starts), shape=(ROWS, ROWS))
    return jax.lax.fori_loop(0, 3, lambda _, x: matrix @ x, x)


def sparse_problem(dtype):
    rng = np.random.default_rng(2)
    starts = np.sort(np.r_[0, rng.integers(0, LENGTH, ROWS - 1), LENGTH]).astype(np.int32)
    values, x = (rng.standard_normal(n).astype(dtype) for n in (LENGTH, ROWS))
    return values, rng.integers(0, ROWS, LENGTH, np.int32), starts, x


def test_sparse_products_in_a_loop(tmp_path):
    values, columns, starts, x = arguments = sparse_problem(np.float64)
    for _ in range(3):
        x = np.bincount(np.repeat(np.arange(ROWS), np.diff(starts)), values * x[columns], ROWS)
    with jax.enable_x64():
        np.testing.assert_allclose(powers(*arguments), x, atol=1e-10)
        assert is_segmented(tmp_path, powers, *arguments)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_one_set_of_bits(tmp_path, dtype):
    arguments = sparse_problem(dtype)
    np.savez(tmp_path / "in.npz", *arguments)
    with jax.enable_x64():
        (tmp_path / "f.mlir").write_text(powers.lower(*arguments).as_text())
    command = COMMAND, "run", tmp_path / "f.mlir", "--input", tmp_path / "in.npz"
    narrowest = {"REDPOLL_ISA": "avx2"} if "avx512" in run(COMMAND, "info") else {}
    alone = run(*command, "--print-literals", REDPOLL_THREADS=1, **narrowest)
    assert alone == run(*command, "--print-literals", REDPOLL_THREADS=7)
    assert run(COMMAND, "dump", tmp_path / "f.mlir", "--stage", "asm", "--isa", "neon")
