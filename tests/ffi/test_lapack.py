"""The LAPACK targets: jaxlib's handlers, and our own over the system's library."""

import ctypes.util

import pytest
from lapack_checks import DTYPES, check_identities
from support import ROOT, run_python

needs_lapack = pytest.mark.skipif(not ctypes.util.find_library("lapack"), reason="needs liblapack")

# As a client without jaxlib, which registers no LAPACK handler.
WITHOUT_JAXLIB = f"""
import sys
sys.path.append("{ROOT / "tests/support"}")
from jaxlib import xla_client
for name, target, *_ in xla_client._custom_callback.pop("Host"):
    assert name.startswith(("lapack_", "tridiagonal_", "cpu_")), name
"""


@pytest.mark.parametrize("dtype", DTYPES)
def test_jaxlib_handlers(dtype):
    check_identities(dtype)


@needs_lapack
def test_system_library():
    code = """
import lapack_checks, pytest
for dtype in lapack_checks.DTYPES:
    lapack_checks.check_identities(dtype)

# On any of these, LAPACK itself might end the process.
bad = np.stack([np.eye(20), np.full((20, 20), np.nan), np.full((20, 20), np.inf)])
for f in jnp.linalg.svdvals, jnp.linalg.eigvals, jnp.linalg.eigvalsh, jax.scipy.linalg.schur:
    assert np.isnan(jax.tree.leaves(f(bad))[0]).reshape(3, -1).all(1).tolist() == [0, 1, 1]
for shape in (0, 0), (0, 20, 20), (20, 0), (0, 20):
    assert jnp.linalg.qr(np.ones(shape), mode="complete")[1].shape == shape
x, info = np.ones((20, 30), "f"), np.int32(0)
for name, results, operands, attributes, message in [
    ("spotrf", (x, info), [x], dict(uplo=np.uint8(76)), "do not suit"),
    ("spotrf", (x, info), [x], dict(uplo=np.uint8(88)), "a letter in LU"),
    ("dgeqrf", (x, x[:, 0]), [x], {}, "do not suit"),
    ("sgeqrf", (x, x[0]), [x], {}, "do not suit"),
    ("sorgqr", x, [x, x[:, 0]], {}, "do not suit"),
]:
    with pytest.raises(Exception, match=message):
        jax.ffi.ffi_call(f"lapack_{name}_ffi", results)(*operands, **attributes)
print("done")
"""
    assert run_python(WITHOUT_JAXLIB + code) == "done"


def test_missing_library_is_an_error():
    code = WITHOUT_JAXLIB + "jnp.linalg.qr(np.ones((70, 70)))"
    assert "REDPOLL_LAPACK names no library" in run_python(code, status=1, REDPOLL_LAPACK="/absent")
