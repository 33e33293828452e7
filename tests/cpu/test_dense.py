"""Factorisations and solves of small real matrices are generated, and must match LAPACK."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.lax import linalg
from scipy.linalg import blas, get_lapack_funcs
from support import COMMAND, run

DTYPES = [np.float32, np.float64]


@pytest.fixture(autouse=True)
def x64():
    with jax.enable_x64():
        yield


def normal(dtype, *shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def lapack(name, a, *arguments, **options):
    return get_lapack_funcs(name, dtype=a.dtype)(a, *arguments, **options)


def close(actual, expected, ulps=200):
    tolerance = ulps * np.finfo(actual.dtype).eps * np.abs(expected).max()
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(7, 7), (16, 16), (33, 33), (64, 64), (9, 20), (20, 9), (9, 1)])
def test_lu(dtype, shape):
    a = normal(dtype, 4, *shape)
    a[0, :, 0] = 0
    a[1, :, 0] = np.sign(a[1, :, 0])
    lu, pivots, _ = linalg.lu(a)
    for i, matrix in enumerate(a):
        expected = lapack("getrf", matrix)
        np.testing.assert_array_equal(pivots[i], expected[1])
        close(lu[i], expected[0])


def raw_call(name, a, results, **attributes):
    """The target itself, whose other triangle and `info` JAX would hide."""
    types = [jax.ShapeDtypeStruct(*result) for result in [(a.shape, a.dtype), *results]]
    layouts = [(1, 0)] + [None] * len(results)
    call = jax.ffi.ffi_call(
        f"lapack_d{name}_ffi",
        types,
        input_layouts=layouts[:1],
        output_layouts=layouts,
        input_output_aliases={0: 0},
    )
    return call(a, **attributes)


def test_info_names_the_first_step_that_fails():
    a = np.diag([1.0] * 9 + [0, 1, 0])
    assert raw_call("getrf", a, [((12,), np.int32), ((), np.int32)])[2] == 10
    assert raw_call("potrf", a, [((), np.int32)], uplo=np.uint8(ord("L")))[1] == 10


def test_cholesky_leaves_the_other_triangle():
    a = 4 * np.eye(13) + np.triu(np.full((13, 13), np.nan), 1)
    factor, info = raw_call("potrf", a, [((), np.int32)], uplo=np.uint8(ord("L")))
    np.testing.assert_array_equal(factor, a / 2)
    assert info == 0


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("side", [9, 16, 35, 128])
def test_cholesky(dtype, side):
    root = normal(dtype, 3, side, side)
    a = root @ root.mT / side + np.eye(side, dtype=dtype)
    a[0, -1, -1] = -1
    factor = np.asarray(linalg.cholesky(a))
    assert np.isnan(factor[0][np.tril_indices(side)]).all()
    close(factor[1:], np.linalg.cholesky(a[1:]), 8)


@pytest.mark.parametrize(
    "dtype, side, count",
    [
        (np.float32, 19, 1),
        (np.float64, 127, 11),
        (np.float64, 1, 9),
        (np.float32, 129, 1),
        (np.float64, 192, 4),
        (np.float32, 333, 3),
    ],
)
def test_triangular_solve(dtype, side, count):
    for left, lower, transposes, is_unit in itertools.product([False, True], repeat=4):
        a = normal(dtype, side, side) / side + 2 * np.eye(side, dtype=dtype)
        b = normal(dtype, *((side, count) if left else (count, side)))
        expected = blas.dtrsm(1, a, b, side=not left, lower=lower, trans_a=transposes, diag=is_unit)
        unread = ~np.tri(side, k=-is_unit, dtype=bool)
        a[unread if lower else unread.T] = np.nan
        options = {"left_side": left, "lower": lower, "transpose_a": transposes}
        close(linalg.triangular_solve(a, b, **options, unit_diagonal=is_unit), expected, 8)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(5, 5), (7, 1), (1, 7), (16, 16), (133, 5), (9, 21), (70, 64)])
def test_qr(dtype, shape):
    a, limits = normal(dtype, 5, *shape), np.finfo(dtype)
    a[0], a[1] = np.triu(a[0]), 0
    a[2] *= limits.max / 64
    a[3] *= np.sqrt(limits.tiny) / 2**20
    b, k = normal(dtype, 5, shape[0], 3), min(shape)

    def factor(a, b):
        reflections, taus = jnp.linalg.qr(a, mode="raw")
        products = [linalg.ormqr(reflections.mT, taus, b, transpose=t) for t in (False, True)]
        return taus, *linalg.qr(a), *products

    for i, (taus, q, r, qb, qtb) in enumerate(zip(*jax.jit(factor)(a, b), strict=True)):
        expected = lapack("geqrf", a[i])
        close(r, np.triu(expected[0]))
        close(taus, expected[1])
        close(q[:, :k], lapack("orgqr", expected[0][:, :k], expected[1])[0])
        close(q.T @ q, np.eye(shape[0]))
        close(qb, q @ b[i])
        close(qtb, q.T @ b[i])


def test_qr_keeps_a_nan():
    a = np.eye(9)
    a[5, 0] = np.nan
    assert np.isnan(linalg.qr(a)[1][0, 0])


def everything(a, b):
    factor = linalg.cholesky(a @ a.mT + jnp.eye(a.shape[-1], dtype=a.dtype))
    return jnp.linalg.solve(a, b), jax.scipy.linalg.cho_solve((factor, True), b), *linalg.qr(b)


@pytest.mark.parametrize("dtype, side", [(np.float32, 37), (np.float64, 21)])
def test_no_library_is_needed_and_all_machines_agree(tmp_path, dtype, side):
    path = tmp_path / "dense.mlir"
    a, b = normal(dtype, 9, side, side), normal(dtype, 9, side, 6)
    path.write_text(jax.jit(everything).lower(a, b).as_text())
    best = run(COMMAND, "run", path, REDPOLL_LAPACK="missing", REDPOLL_THREADS=3)
    assert best == run(COMMAND, "run", path, REDPOLL_THREADS=1)
    if "avx512" in run(COMMAND, "info"):
        assert best == run(COMMAND, "run", path, REDPOLL_ISA="avx2")
    for isa in ["avx2", "avx512", "neon"]:
        run(COMMAND, "dump", path, "--stage", "asm", "--isa", isa, REDPOLL_VERIFY=1)
