"""Each LAPACK target must satisfy its defining identity, whichever library serves it."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import linalg
from numpy.testing import assert_allclose

DTYPES = ["float32", "float64", "complex64", "complex128"]
M, N = 69, 65  # Too large for a generated LU or QR.


def adjoint(x):
    return x.conj().swapaxes(-1, -2)


@jax.jit
def factor(a, hermitian, b):
    square, by_qr = a[:, :N], linalg.SvdAlgorithm.QR
    reflectors, scales = jnp.linalg.qr(a, mode="raw")
    hessenberg = linalg.hessenberg(square)
    return {
        "lu": linalg.lu(a),
        "cholesky": linalg.cholesky(hermitian),
        "qr": linalg.qr(a, full_matrices=False),
        "pivoted": linalg.qr(a, pivoting=True),
        "ormqr": linalg.ormqr(reflectors.mT, scales, a, left=True, transpose=True),
        "svd": [linalg.svd(adjoint(a), full_matrices=False), linalg.svd(a, algorithm=by_qr)],
        "values": linalg.svd(a, compute_uv=False),
        "eigh": linalg.eigh(hermitian),
        "eig": linalg.eig(square),
        "schur": linalg.schur(square),
        "hessenberg": hessenberg[0],
        "tridiagonal": linalg.tridiagonal(hermitian)[1:3],
        "trsm": linalg.triangular_solve(
            hermitian, b, left_side=True, lower=True, transpose_a=True, conjugate_a=True
        ),
        "gtsv": linalg.tridiagonal_solve(a[:, 0], a[:, 1] + 9, a[:, 2], b),
    }


def check_identities(dtype):
    def close(actual, expected):
        assert_allclose(actual, expected, rtol=0, atol=3000 * np.finfo(dtype).eps)

    parts = np.random.default_rng(0).normal(size=(2, 2, M, N))
    a = (parts[0] + 1j * parts[1] if "complex" in dtype else parts[0]).astype(dtype)
    hermitian, square, b = adjoint(a) @ a / M + np.eye(N, dtype=dtype), a[:, :N], a[:, 4:, :3]
    with jax.enable_x64():
        got = jax.device_get(factor(a, hermitian, b))

    lu, _, order = got["lu"]
    close((np.tril(lu, -1) + np.eye(M, N)) @ np.triu(lu[:, :N]), a[[[0], [1]], order])
    close(got["cholesky"] @ adjoint(got["cholesky"]), hermitian)
    q, r = got["qr"]
    close(q @ r, a)
    close(got["ormqr"][:, :N], r)
    q, r, order = got["pivoted"]
    close(q @ r, np.take_along_axis(a, order[:, None], 2))
    for (u, s, vt), whole in zip(got["svd"], [adjoint(a), a], strict=True):
        close(u[..., :N] * s[:, None] @ vt, whole)
        close(s, got["values"])
    v, w = got["eigh"]
    close(v * w[:, None] @ adjoint(v), hermitian)
    d, e = got["tridiagonal"]
    close(np.linalg.eigvalsh(np.diag(d[1]) + np.diag(e[1], -1)), w[1])
    w, left, right = got["eig"]
    close(square @ right, right * w[:, None])
    close(adjoint(left) @ square, w[..., None] * adjoint(left))
    close(np.linalg.norm([left, right], axis=-2), 1)
    t, z = got["schur"]
    close(z @ t @ adjoint(z), square)
    close(*np.linalg.svdvals([np.triu(got["hessenberg"], -1), square]))
    close(adjoint(np.tril(hermitian)) @ got["trsm"], b)
    bands = np.diag(a[1, 0, 1:], -1) + np.diag(a[1, 1] + 9) + np.diag(a[1, 2, :-1], 1)
    close(bands @ got["gtsv"][1], b[1])
