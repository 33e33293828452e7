"""Small factorisations are unrolled, and must give what LAPACK gives."""

import itertools

import jax
import jax.numpy as jnp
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


def adjoint(a):
    return a.conj().swapaxes(-1, -2)


def normal(shape, dtype):
    a = rng.standard_normal(shape) + 1j * rng.standard_normal(shape)
    return (a if np.issubdtype(dtype, np.complexfloating) else a.real).astype(dtype)


def awkward(shape, dtype):
    """Random matrices, and those on which iterations and normalisations go wrong."""
    a, limits = normal((512, *shape), dtype), np.finfo(dtype)
    a[0], a[1], a[2] = 0, 1, np.eye(*shape)
    a[3] = -np.eye(*shape)[::-1]
    a[4:40] = a[4:40, :, :1] @ a[4:40, :1]
    a[40:80] = np.sign(a[40:80].real.round())
    a[80:120] = np.eye(*shape) + a[80:120] * np.logspace(-20, 0, 40)[:, None, None]
    a[120:160] *= np.logspace(0, -12, shape[0])[:, None] * np.logspace(0, -12, shape[1])
    a[160:170] *= limits.max / 64
    a[170:180] *= limits.tiny / limits.eps**2
    a[180:220, :, 0] *= np.logspace(-30, 0, 40)[:, None]
    return a


def unrolled(tmp_path, f, *args):
    with jax.enable_x64():
        f = jax.jit(f)
        (tmp_path / "f.mlir").write_text(f.lower(*args).as_text())
        assert "lapack_" not in run(COMMAND, "dump", tmp_path / "f.mlir", "--stage", "opt")
        return jax.tree.map(np.asarray, f(*args))


def assert_within(ulps, found, expected, like):
    """In units of the largest entry of each matrix of `like`."""
    size = np.abs(like).max((1, 2)).reshape(-1, *[1] * (found.ndim - 1))
    error = np.abs(found - expected) / np.where(size == 0, 1, size) / np.finfo(like.dtype).eps
    assert error.max() <= ulps, np.argwhere(~(error <= ulps))[:3]


def assert_orthonormal(q):
    identity = np.broadcast_to(np.eye(q.shape[-1], dtype=q.dtype), (len(q), *q.shape[-1:] * 2))
    assert_within(4 * q.shape[1], adjoint(q) @ q, identity, identity)


def wide(a):
    return a.astype(np.complex128)


SHAPES = [
    ((1, 1), np.complex64),
    ((2, 2), np.float32),
    ((3, 3), np.float32),
    ((3, 3), np.complex128),
    ((4, 4), np.complex64),
    ((6, 6), np.float64),
]
OBLONG = [((5, 1), np.float32), ((4, 3), np.float64), ((2, 4), np.complex64)]


@pytest.mark.parametrize("shape, dtype", SHAPES)
@pytest.mark.parametrize("lower", [False, True])
def test_eigh(tmp_path, shape, dtype, lower):
    a = awkward(shape, dtype)
    a = a / 2 + adjoint(a) / 2
    unread = np.tri(*shape, -1, dtype=bool)
    given = np.where(unread.T if lower else unread, np.nan, a)
    v, w = unrolled(tmp_path, lambda a: linalg.eigh(a, lower=lower, symmetrize_input=False), given)
    assert_orthonormal(v)
    assert_within(6 * shape[0], w, np.linalg.eigvalsh(wide(a)), a)
    assert_within(6 * shape[0], wide(v) * w[:, None] @ adjoint(v), a, a)


@pytest.mark.parametrize("shape, dtype", SHAPES + OBLONG)
def test_svd(tmp_path, shape, dtype):
    a, count = awkward(shape, dtype), min(shape)
    u, s, vt = unrolled(tmp_path, linalg.svd, a)
    assert_orthonormal(u)
    assert_orthonormal(vt)
    # LAPACK itself stops at 100 ulp. The factors hold the values to the tighter bound.
    assert_within(100, s, np.linalg.svd(wide(a), compute_uv=False), a)
    assert_within(6 * max(shape), wide(u[..., :count]) * s[:, None] @ vt[:, :count], a, a)
    if shape[0] != shape[1]:
        thin = unrolled(tmp_path, lambda a: linalg.svd(a, full_matrices=False), a)
        np.testing.assert_array_equal(thin[0], u[..., :count])
        np.testing.assert_array_equal(thin[2], vt[:, :count])
        alone = unrolled(tmp_path, lambda a: linalg.svd(a, compute_uv=False), a)
        np.testing.assert_array_equal(alone, s)


@pytest.mark.parametrize("shape, dtype", SHAPES + OBLONG)
def test_qr_has_lapack_s_signs(tmp_path, shape, dtype):
    a = awkward(shape, dtype)
    q, r = unrolled(tmp_path, linalg.qr, a)
    assert_orthonormal(q)
    assert_within(6 * max(shape), wide(q) @ r, a, a)
    plain = np.r_[0, 2, 3, 220:512]
    expected = each(lambda a: scipy.linalg.qr(a)[1], wide(a[plain]))
    assert_within(500, r[plain], expected, a[plain])


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_matrix_that_is_not_finite_spoils_only_its_own_results(bad):
    a = normal((100, 3, 3), np.float32)
    spoilt = a.copy()
    spoilt[7, 2, 0] = bad
    for f in jax.numpy.linalg.eigh, linalg.svd:
        for found, expected in zip(f(spoilt), f(a), strict=True):
            assert np.isnan(found[7]).all()
            np.testing.assert_array_equal(np.delete(found, 7, 0), np.delete(expected, 7, 0))


@pytest.mark.parametrize("batch, side, scale", [(1, 1, 1), (9, 4, 1e25), (300, 6, 1e-25)])
def test_complex_lu_and_cholesky(tmp_path, batch, side, scale):
    a = normal((batch, side, side), np.complex64)
    positive = a @ adjoint(a) + np.eye(side, dtype=a.dtype)
    a[1:2, :, 0] = 0
    lu, pivots, _ = unrolled(tmp_path, linalg.lu, a * scale)
    expected = [scipy.linalg.lapack.cgetrf(matrix) for matrix in a]
    np.testing.assert_array_equal(pivots, [parts[1] for parts in expected])
    lu = np.tril(lu, -1) + np.triu(lu) / scale
    np.testing.assert_allclose(lu, [parts[0] for parts in expected], atol=1e-4)
    factor = unrolled(tmp_path, linalg.cholesky, positive)
    np.testing.assert_allclose(factor, np.linalg.cholesky(positive), atol=1e-5)


@pytest.mark.parametrize("left_side", [False, True])
@pytest.mark.parametrize("form", [0, 1, 2])
def test_complex_triangular_solve(tmp_path, left_side, form):
    a, b = normal((2, 5, 3, 3), np.complex128)
    flags = {"left_side": left_side, "transpose_a": form > 0, "conjugate_a": form == 2}
    x = unrolled(tmp_path, lambda a, b: linalg.triangular_solve(a, b, **flags), a, b)
    blas = {"side": not left_side, "trans_a": form}
    np.testing.assert_allclose(x, each(lambda a, b: scipy.linalg.blas.ztrsm(1, a, b, **blas), a, b))


@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
def test_eigenvalues_alone_skip_the_vectors(dtype, tmp_path):
    parts = np.random.default_rng(0).standard_normal((2, 3, 30, 30))
    x = (parts[0] + 1j * parts[1] if dtype == np.complex64 else parts[0]).astype(dtype)
    x = x + x.conj().swapaxes(1, 2)
    np.testing.assert_allclose(jnp.linalg.eigvalsh(x), np.linalg.eigvalsh(x), atol=1e-4)
    for function, mode in [(jnp.linalg.eigvalsh, "N"), (jnp.linalg.eigh, "V")]:
        (tmp_path / "f.mlir").write_text(jax.jit(function).lower(x).as_text())
        assert f"mode = {ord(mode)} " in run(COMMAND, "dump", tmp_path / "f.mlir", "--stage", "opt")
