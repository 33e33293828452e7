"""Checks that run in a child, whose first backend is a GPU's and whose second is XLA's CPU.

The arguments name the checks. Sizes are chosen to reach each way of lowering an op.
"""

import contextlib
import ctypes
import io
import os
import re
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import io_callback
from jax.experimental.layout import Format, Layout
from lapack_checks import check_identities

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


@contextlib.contextmanager
def fails(pattern):
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        assert re.search(pattern, str(error)), error
    else:
        raise AssertionError(f"nothing failed with {pattern}")


@contextlib.contextmanager
def calling(*routines):
    """On the simulator of CUDA, checks that each of these is called. Yields a counter there."""
    client = jax.devices()[0].client
    if "(cuda, Simulated" not in client.platform_version:
        yield None
        return
    count = ctypes.CDLL("libcuda.so.1").simulated_calls
    before = {name: count(name.encode()) for name in routines}

    def since(name):
        return count(name.encode()) - before[name]

    yield since
    assert all(map(since, routines)), {name: since(name) for name in routines}


def elementwise():
    agrees(lambda x: (x * 3 + 1, x.T), rng.integers(-99, 99, (1024, 256)))
    x = np.concatenate([normal(300) * 1e12, [np.nan, np.inf, -0.0]]).astype(np.float32)
    agrees(lambda x: (jnp.sin(x), jnp.tanh(x), x.astype(jnp.float16)), x, tolerance=1e-6)


def reductions():
    x = normal(37, 1001)
    agrees(lambda x: (x.sum(0), x.max(1), x.sum(), x.argmax(1), x.cumsum(1)), x, tolerance=1e-3)
    agrees(jax.nn.softmax, x, tolerance=1e-6)
    agrees(jax.nn.softmax, normal(8, 20000), tolerance=1e-6)


def scans():
    def both_ways(x):
        return [lax.cumsum(x, d, reverse) for d in range(x.ndim) for reverse in (False, True)]

    assert "chlo.scan" not in jax.jit(both_ways).lower(normal(99)).as_text()
    for shape in (3, 1301), (131, 33, 3), (4099,), (70, 11):
        agrees(both_ways, rng.integers(-9, 9, shape).astype(np.float32))
    x = rng.integers(-99, 99, (5, 77))
    agrees(
        lambda x: (lax.cummax(x.astype(jnp.bfloat16), 1), x.astype(np.int8).cumsum(1, np.int8)), x
    )
    agrees(lambda x: lax.fori_loop(0, 9, lambda i, x: x.cumsum(1) % 101, x), x)


def products():
    a, b = normal(3, 70, 45), normal(3, 45, 130)
    agrees(lambda a, b: (a @ b, jnp.tanh(b[1].T @ a[2].T)), a, b, tolerance=1e-4)
    image, weights = normal(2, 5, 17, 19, dtype=float), normal(24, 5, 3, 3, dtype=float)
    agrees(lambda x, w: lax.conv(x, w, (1, 2), "SAME"), image, weights, tolerance=1e-12)


def narrow_products():
    def multiply(a, b):
        wide = jnp.einsum("bik,bkj->bij", a, b, preferred_element_type=np.float32)
        return wide, jnp.maximum(b[1].T @ a[0].T, 0).astype(np.float32) / 2**8

    # Sums of these are exact, and not all fit 16 bits.
    a, b = rng.integers(-40, 40, (2, 24, 40)), rng.integers(-40, 40, (2, 40, 56))
    for dtype in jnp.bfloat16, np.float16:
        with calling("narrow gemm"):
            agrees(multiply, a.astype(dtype), b.astype(dtype))
    agrees(
        lambda a, b: jnp.dot(a[0], b[0], preferred_element_type=np.float32),
        a.astype(jnp.bfloat16),
        b.astype(np.float16),
    )


def packed_products():
    def integers(*shape, dtype=np.float32):
        return rng.integers(-4, 5, shape).astype(dtype)

    heads = lambda q, k: jnp.einsum("bihd,bjhd->bhij", q, k) + 1  # noqa: E731
    with calling("gemm"):
        agrees(heads, integers(2, 67, 3, 41), integers(2, 71, 3, 41))
    with calling("gemm"):
        agrees(
            lambda x, w: lax.conv(x, w, (1, 1), "SAME"),
            integers(1, 16, 15, 17),
            integers(33, 16, 3, 3),
        )
    a, b = (integers(*shape, dtype=jnp.bfloat16) for shape in [(3, 73, 75), (3, 75, 77)])
    with calling("narrow gemm"):  # No matrix but the first is aligned.
        agrees(lambda a, b: lax.batch_matmul(a, b), a, b)


def long_products():
    a, b = rng.integers(-9, 9, (2, 9, 1301)), rng.integers(-9, 9, (2, 1301, 70))
    agrees(lambda a, b: (a @ b * 3, a[1, :, :257] * 1.0 @ b[0, ::5][:257]), a, b)


def transposes():
    x, y = rng.integers(0, 99, (3, 45, 70)), normal(70, 45)
    agrees(lambda x, y: (x.mT, x[:, ::-1].mT > y, y.astype(jnp.bfloat16).T, (x[0] > 9).T), x, y)
    agrees(lambda x: x.transpose(2, 1, 0), normal(33, 5, 16))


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
    agrees(lambda x, y: lax.sort((x, y), num_keys=2), keys[:, :1025], normal(3, 1025, dtype=float))
    agrees(lambda x: [lax.top_k(x, k) for k in (1, 400, 512, 513)], keys[:2, :2049])
    agrees(lambda x: (lax.top_k(x[:, :700], 600), lax.top_k(x[:, :3], 2), jnp.median(x, 1)), keys)


def transforms():
    agrees(lambda x: (jnp.fft.rfft(x), jnp.fft.irfft(x[:, :8] + 1j)), normal(3, 88), tolerance=1e-4)


def long_transforms():
    x = normal(2, 1009, dtype=float)
    with calling("fft"):
        agrees(
            lambda x: (jnp.fft.ifft(x + 2j * x[::-1]), jnp.fft.irfft(x * (1 + 1j), 211)),
            x,
            tolerance=1e-11,
        )
    agrees(
        lambda x: jnp.fft.irfft2(jnp.fft.rfft2(x) ** 2),
        x[:, :132].reshape(2, 11, 12),
        tolerance=1e-11,
    )
    lengths = range(9, 21)  # More than a stream keeps plans for.
    agrees(lambda x: [jnp.fft.rfft(x[:, :n]) for n in [*lengths, 20, 9]], x, tolerance=1e-11)


def linear_algebra():
    routines = ["batched potrf", "batched trsm", "getrf", "geqrf", "orgqr"]
    with calling(*routines, "ormqr", "syevd", "gesvd", "geam"):
        check_identities("complex64")
        check_identities("float64")

    def solve(a, b):
        positive = a[0] @ a[0].T + np.eye(20)
        wide = jnp.linalg.svd(b.T)
        return {
            "solve": (
                jnp.linalg.solve(a, b),
                jnp.linalg.inv(a[1]),
                jnp.linalg.solve(a[:, :3, :3], b[:3]),
            ),
            "cholesky": (jnp.linalg.cholesky(positive), jnp.linalg.cholesky(-positive)),
            "singular": jnp.linalg.det(a[0].at[:, 3].set(0)),
            "wide": (wide.S, jnp.abs(wide.Vh[:4]), wide.Vh @ wide.Vh.T, jnp.linalg.svdvals(b.T)),
            "gradient": jax.grad(lambda x: jnp.linalg.slogdet(x)[1])(positive),
        }

    with calling("batched getrf", "potrf", "trsm"):
        agrees(solve, normal(2, 20, 20, dtype=float), normal(20, 4, dtype=float), tolerance=1e-9)


def other_element_types():
    check_identities("float32")
    check_identities("complex128")


def on_the_host():
    """No platform has a Schur decomposition of its own."""
    x = normal(12, 12, dtype=float)
    agrees(lambda x: lax.linalg.schur(x * 2), x, tolerance=1e-10)


def special_functions():
    x = np.linspace(-3.3, 40, 300)
    agrees(lambda x: (lax.lgamma(x), lax.digamma(x)), x, tolerance=1e-10)
    # Before 0.12, jaxlib expands them into a long formula in f32, which backends round unalike.
    tolerance = 0 if jax.__version_info__ >= (0, 12) else 1e-5
    agrees(lambda x: (lax.lgamma(x), lax.digamma(x)), x.astype(np.float32), tolerance=tolerance)


def callbacks():
    seen = []

    def record(i, x):
        seen.append((int(i), float(x[-1])))
        return np.asarray(x) + 1

    @jax.jit
    def program(x):
        def step(i, x):
            jax.debug.print("step {}", i, ordered=True)
            return io_callback(record, x, i, x * 2, ordered=True)

        x = lax.fori_loop(0, 3, step, x)
        return jax.pure_callback(lambda x, _: np.cumsum(x), x, x, x[:0]) + 0.5

    x, printed = np.arange(300.0), io.StringIO()
    with contextlib.redirect_stdout(printed):
        result = np.asarray(program(x))
        jax.effects_barrier()
    np.testing.assert_array_equal(result, np.cumsum(8 * x + 7) + 0.5)
    assert seen == [(0, 598), (1, 1198), (2, 2398)]
    assert printed.getvalue() == "step 0\nstep 1\nstep 2\n"

    device = jax.devices()[0]
    nested = lambda x: np.asarray(jax.device_put(np.asarray(x), device) + 1)  # noqa: E731
    assert jax.jit(lambda x: jax.pure_callback(nested, x, x))(x)[7] == 8
    with fails("ZeroDivisionError"):
        jax.jit(lambda x: jax.pure_callback(lambda _: 1 / 0, x, x))(x).block_until_ready()


def sharing():
    """DLPack, with the streams that PyTorch and CuPy would pass."""
    x = jax.jit(lambda x: x + 1)(np.arange(300.0))
    assert x.__dlpack__(stream=1) is not None
    y = jax.dlpack.from_dlpack(x)
    assert y.unsafe_buffer_pointer() == x.unsafe_buffer_pointer() and y[299] == 300
    assert x.device.get_stream_for_external_ready_events()
    assert re.fullmatch(r"\d+\.\d", x.device.compute_capability)


def control_flow():
    def collatz(n):
        def step(state):
            n, count = state
            return lax.cond(n % 2, lambda: 3 * n + 1, lambda: n // 2), count + 1

        return lax.while_loop(lambda state: state[0] > 1, step, (n, 0))[1]

    assert jax.jit(collatz)(27) == 111
    rolled = lambda x: lax.fori_loop(0, 41, lambda i, x: jnp.roll(x, 1) + i, x)  # noqa: E731
    agrees(rolled, np.arange(3000))


def small_loops():
    """Loops and branches in one block. The long ones pause and resume, at every depth."""

    def collatz(n):
        step = lambda s: (jnp.where(s[0] % 2, 3 * s[0] + 1, s[0] // 2), s[1] + 1)  # noqa: E731
        return lax.while_loop(lambda s: s[0] > 1, step, (n, 0))[1]

    def nested(starts):
        def step(state):
            i, x, seen = state
            arms = [lambda n: n, collatz, lambda n: collatz(n + 1) + collatz(n)]
            count = lax.switch(starts[i] % 4 - 1, arms, starts[i])
            return i + 1, jnp.roll(x, 1) + count, seen.at[count % 7].add(1)

        goes_on = lambda s: (s[0] < len(starts)) & (collatz(s[0] + 1) < 200)  # noqa: E731
        return lax.while_loop(goes_on, step, (0, jnp.arange(3), jnp.zeros(7, int)))

    with calling("launch") as calls:
        agrees(nested, rng.integers(1, 9999, 300))
        assert (
            not calls or "fuel" in os.environ.get("REDPOLL_GPU_LIMITS", "") or calls("launch") < 30
        )

    def mix(x, w, at):
        def step(x, at):
            x = (x @ w) % 11
            x = x.at[at].add(x[:3]) - x.max(1, keepdims=True)
            return x, (x.argmax(), jnp.concatenate([x[0], x[:, 0]]))

        return lax.scan(step, x, at)

    agrees(
        mix, rng.integers(0, 9, (9, 37)), rng.integers(0, 9, (37, 37)), rng.integers(0, 9, (12, 3))
    )


def recordings():
    """Calls and iterations that come back to their addresses are replayed, and see new values."""

    def layers(x, w):
        for _ in range(3):
            x = (x @ w % 7).T[::-1] - x.max(0)
        return x

    def until_done(x, w, n):
        step = lambda state: (state[0] + 1, layers(state[1], w))  # noqa: E731
        return lax.while_loop(lambda state: state[0] < n, step, (0, x))

    draw = lambda: rng.integers(0, 5, (100, 100)).astype(np.float32)  # noqa: E731
    with calling("replay"):
        for _ in range(4):
            agrees(layers, draw(), draw())
    with calling("replay"):
        agrees(until_done, draw(), draw(), 5)

    # Results that are kept never give their addresses back.
    inputs, w = [draw() for _ in range(10)], draw()
    for x, result in [(x, jax.jit(layers)(x, w)) for x in inputs]:
        np.testing.assert_array_equal(result, layers(x, w))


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

    x = normal(1400, 1000)  # The pool has no other block of this size.
    double = jax.jit(lambda x: x + x, donate_argnums=0)
    donated = jax.device_put(x)
    address = donated.unsafe_buffer_pointer()
    result = double(donated)
    assert donated.is_deleted() and result.unsafe_buffer_pointer() == address
    np.testing.assert_array_equal(result, x + x)
    del result
    assert jax.device_put(x).unsafe_buffer_pointer() == address  # It came back from the pool.


def errors():
    with fails("RESOURCE_EXHAUSTED"):
        jnp.ones(1 << 42, jnp.int8).block_until_ready()
    with fails("No FFI handler registered for missing"):
        x = normal(40, 40)
        jax.ffi.ffi_call("missing", jax.ShapeDtypeStruct(x.shape, x.dtype))(x)
    x = jax.device_put(normal(3)).block_until_ready()
    if not os.fork():
        with fails("child of a fork"):
            np.asarray(x)
        os._exit(42)
    assert os.waitstatus_to_exitcode(os.wait()[1]) == 42


def handlers():
    library = ctypes.CDLL(os.environ["HANDLERS"])
    platform = os.environ["HANDLER_PLATFORM"]
    jax.ffi.register_ffi_target("swap_halves", jax.ffi.pycapsule(library.SwapHalves), platform)
    call = jax.ffi.ffi_call("swap_halves", jax.ShapeDtypeStruct((600,), np.float32))
    x = np.arange(600, dtype=np.float32)
    np.testing.assert_array_equal(jax.jit(lambda x: call(x * 2) + 1)(x), np.roll(x, 300) * 2 + 1)


def cache():
    x = normal(300, 300)
    with calling("compile") as calls:
        for _ in range(2):
            jax.jit(lambda x: jnp.sort(x @ x + 1).sum(0))(x).block_until_ready()
            jax.clear_caches()
        assert calls("compile") == 1


def unfinished():
    """Python does not wait for these, and the process can still end."""
    step = lambda x: jnp.sqrt(x) + 1  # noqa: E731
    counted = jax.jit(lambda x: lax.fori_loop(0, 1 << 60, lambda _, x: step(x), x))
    endless = jax.jit(lambda x: lax.while_loop(lambda x: x[0] > 0, step, x))
    results = [function(np.ones(3)) for function in (counted, endless)]
    time.sleep(0.1)
    assert not any(result.is_ready() for result in results)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        globals()[name]()
        print(name, flush=True)
