"""Checks that run in a child, whose first backend is a GPU's and whose second is XLA's CPU.

The arguments name the checks. Sizes are chosen to reach each way of lowering an op.
"""

import os
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental.layout import Format, Layout

jax.config.update("jax_enable_x64", True)
rng = np.random.default_rng(0)


def normal(*shape, dtype=np.float32):
    return rng.normal(size=shape).astype(dtype)


def agrees(function, *arguments, tolerance=0):
    expected = jax.jit(function)(*jax.device_put(arguments, jax.devices("cpu")[0]))
    actual = jax.jit(function)(*arguments)
    for a, e in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        assert a.device.platform != "cpu" and a.dtype == e.dtype
        np.testing.assert_allclose(np.asarray(a), np.asarray(e), tolerance, tolerance)


def elementwise():
    agrees(lambda x: (x * 3 + 1, x.T), rng.integers(-99, 99, (1024, 256)))
    x = np.concatenate([normal(300) * 1e12, [np.nan, np.inf, -0.0]]).astype(np.float32)
    agrees(lambda x: (jnp.sin(x), jnp.tanh(x), x.astype(jnp.float16)), x, tolerance=1e-6)


def reductions():
    x = normal(37, 1001)
    agrees(lambda x: (x.sum(0), x.max(1), x.sum(), x.argmax(1), x.cumsum(1)), x, tolerance=1e-3)
    agrees(jax.nn.softmax, x, tolerance=1e-6)
    agrees(jax.nn.softmax, normal(8, 20000), tolerance=1e-6)


def products():
    a, b = normal(3, 70, 45), normal(3, 45, 130)
    agrees(lambda a, b: (a @ b, jnp.tanh(b[1].T @ a[2].T)), a, b, tolerance=1e-4)
    image, weights = normal(2, 5, 17, 19, dtype=float), normal(24, 5, 3, 3, dtype=float)
    agrees(lambda x, w: lax.conv(x, w, (1, 2), "SAME"), image, weights, tolerance=1e-12)


def scatters():
    def scatter(x, at, values):
        narrow = x.astype(jnp.int8).at[at].add(values.astype(jnp.int8))
        z = (x + 2) * 1j
        return x.at[at].add(values), narrow, z.at[at].set(values + 1j), z.at[at].add(values), x[at]

    agrees(scatter, np.zeros(101), rng.integers(-5, 110, 3000), rng.integers(0, 9, 3000) * 1.0)
    windows = lax.ScatterDimensionNumbers((1,), (), (0,))
    starts = np.array([[7], [0], [250], [999]])
    agrees(lambda x, at, u: lax.scatter(x, at, u, windows), normal(600), starts, normal(4, 300))


def sorts():
    keys = rng.integers(0, 50, (3, 2500)).astype(np.float32)
    agrees(lambda x: (jnp.argsort(x), lax.top_k(x[0], 5)), keys)
    agrees(lambda x, y: lax.sort((x, y), num_keys=2), keys[:, :7], normal(3, 7, dtype=float))


def transforms():
    agrees(lambda x: (jnp.fft.rfft(x), jnp.fft.irfft(x[:, :8] + 1j)), normal(3, 88), tolerance=1e-4)


def control_flow():
    def collatz(n):
        def step(state):
            n, count = state
            return lax.cond(n % 2, lambda: 3 * n + 1, lambda: n // 2), count + 1

        return lax.while_loop(lambda state: state[0] > 1, step, (n, 0))[1]

    assert jax.jit(collatz)(27) == 111
    rolled = lambda x: lax.fori_loop(0, 41, lambda i, x: jnp.roll(x, 1) + i, x)  # noqa: E731
    agrees(rolled, np.arange(3000))


def many_operands():
    agrees(lambda *xs: sum(xs), *rng.integers(0, 99, (150, 300)))


def buffers():
    x = normal(5, 7)
    np.testing.assert_array_equal(jax.device_put(x.T[::2]), x.T[::2])
    assert np.asarray(jax.device_put(x[:0])).shape == (0, 7)
    on_device = jax.device_put(x)
    np.testing.assert_array_equal(jax.device_put(on_device, jax.devices()[-1]) + 1, x + 1)
    columns = jax.device_put(on_device, Format(Layout((1, 0)), on_device.sharding))
    np.testing.assert_array_equal(columns, x)

    double = jax.jit(lambda x: x + x, donate_argnums=0)
    donated = jax.device_put(x)
    address = donated.unsafe_buffer_pointer()
    result = double(donated)
    assert donated.is_deleted() and result.unsafe_buffer_pointer() == address
    np.testing.assert_array_equal(result, x + x)
    del result
    assert jax.device_put(x).unsafe_buffer_pointer() == address  # It came back from the pool.


def errors():
    with pytest.raises(jax.errors.JaxRuntimeError, match="RESOURCE_EXHAUSTED"):
        jnp.ones(1 << 42, jnp.int8).block_until_ready()
    with pytest.raises(jax.errors.JaxRuntimeError, match="No FFI handler registered for lapack"):
        x = normal(40, 40)
        jax.ffi.ffi_call("lapack_spotrf_ffi", jax.ShapeDtypeStruct(x.shape, x.dtype))(x)
    x = jax.device_put(normal(3)).block_until_ready()
    if not os.fork():
        with pytest.raises(jax.errors.JaxRuntimeError, match="child of a fork"):
            np.asarray(x)
        os._exit(42)
    assert os.waitstatus_to_exitcode(os.wait()[1]) == 42


def handlers():
    import ctypes

    library = ctypes.CDLL(os.environ["HANDLERS"])
    platform = os.environ["HANDLER_PLATFORM"]
    jax.ffi.register_ffi_target("swap_halves", jax.ffi.pycapsule(library.SwapHalves), platform)
    call = jax.ffi.ffi_call("swap_halves", jax.ShapeDtypeStruct((600,), np.float32))
    x = np.arange(600, dtype=np.float32)
    np.testing.assert_array_equal(jax.jit(lambda x: call(x * 2) + 1)(x), np.roll(x, 300) * 2 + 1)


def cache():
    import ctypes

    compilations = ctypes.CDLL("libcuda.so.1").simulated_compilations
    x, before = normal(300, 300), compilations()
    for _ in range(2):
        jax.jit(lambda x: jnp.sort(x @ x + 1).sum(0))(x).block_until_ready()
        jax.clear_caches()
    assert compilations() == before + 1


if __name__ == "__main__":
    for name in sys.argv[1:]:
        globals()[name]()
        print(name)
