"""Small factorisations are unrolled, and must give what LAPACK gives."""

import itertools

import jax
import numpy as np
import pytest
import scipy.linalg
from jax.lax import linalg
from support import COMMAND, run

rng = np.random.default_rng(0)


def each(function, *arrays):
    return np.stack([function(*parts) for parts in zip(*arrays, strict=True)])


@pytest.mark.parametrize("shape", [(1, 1), (2, 2), (6, 6), (3, 5), (5, 3)])
def test_lu(shape):
    a = rng.standard_normal((11, *shape)).astype(np.float32)
    a[0, :, 0] = 0
    a[1] = np.sign(a[1])
    expected = [scipy.linalg.lapack.sgetrf(matrix) for matrix in a]
    for lu, pivots, _ in linalg.lu(a), jax.lax.map(linalg.lu, a):
        np.testing.assert_array_equal(pivots, [parts[1] for parts in expected])
        np.testing.assert_allclose(lu, [parts[0] for parts in expected], atol=1e-5)


@pytest.mark.parametrize("side", [1, 3, 8])
def test_cholesky(side):
    root = rng.standard_normal((5, side, side))
    a = root @ root.mT + np.eye(side)
    a[0, -1, -1] = -1
    with jax.enable_x64():
        factor = np.asarray(linalg.cholesky(a))
    assert np.isnan(factor[0][np.tril_indices(side)]).all()
    np.testing.assert_allclose(factor[1:], np.linalg.cholesky(a[1:]), atol=1e-13)


@pytest.mark.parametrize("options", list(itertools.product([False, True], repeat=4)), ids=str)
def test_triangular_solve(options):
    left_side, lower, transpose_a, unit_diagonal = options
    a = rng.standard_normal((3, 4, 4)) + 4 * np.eye(4)
    b = rng.standard_normal((3, 4, 2) if left_side else (3, 2, 4))
    flags = {"side": not left_side, "lower": lower, "trans_a": transpose_a, "diag": unit_diagonal}
    names = ["left_side", "lower", "transpose_a", "unit_diagonal"]
    with jax.enable_x64():
        x = linalg.triangular_solve(a, b, **dict(zip(names, options, strict=True)))
    expected = each(lambda a, b: scipy.linalg.blas.dtrsm(1, a, b, **flags), a, b)
    np.testing.assert_allclose(x, expected, atol=1e-13)


@pytest.mark.parametrize("side, calls", [(4, 0), (20, 3)])
def test_only_large_systems_call_lapack(tmp_path, side, calls):
    a = np.eye(side, dtype=np.float32)
    (tmp_path / "solve.mlir").write_text(jax.jit(jax.numpy.linalg.solve).lower(a, a[0]).as_text())
    text = run(COMMAND, "dump", tmp_path / "solve.mlir", "--stage", "opt")
    assert text.count("lapack_") == calls
