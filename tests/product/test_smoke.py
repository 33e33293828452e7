"""A tour of JAX against NumPy and SciPy. CI also runs it on the wheel, with the oldest JAX and the
newest, so it uses nothing from this folder. It needs several devices."""

import jax
import jax.numpy as jnp
import jax.scipy.signal
import jax.scipy.special
import numpy as np
import pytest
import scipy.signal
import scipy.special
from jax import lax

MATRIX = np.random.default_rng(0).uniform(0.1, 0.9, (6, 6))

# Each takes the module to use, and the matrix.
NUMPY_PROGRAMS = {
    "powers": lambda xp, x: xp.exp2(x) + xp.log2(x) + xp.log10(x) + x**x + xp.hypot(x, x.T),
    "angles": lambda xp, x: xp.arcsin(x) + xp.arctanh(x) + xp.cosh(x) + xp.sinc(x) + xp.tan(x),
    "complex": lambda xp, x: xp.log(x + 1j * x.T) + xp.exp2(x * 1j) + xp.fft.fft2(x),
    "products": lambda xp, x: xp.einsum("ab,cb->ca", x, x) + xp.cumsum(x, 1) + xp.var(x, 0),
    "sorting": lambda xp, x: xp.sort(x, 0)[xp.argsort(x[0])] + xp.argmax(x, 1),
    "solving": lambda xp, x: xp.linalg.solve(x + 4 * xp.eye(6), x),
}
SPECIAL_FUNCTIONS = ["erf", "erfc", "erfinv", "gammaln", "digamma", "i0e", "i1e", "ndtri", "expit"]


@pytest.fixture(params=[np.float32, np.float64])
def check(request):
    def check_function(ours, theirs):
        x = MATRIX.astype(request.param)
        bound = 100 * np.finfo(x.dtype).eps
        with jax.enable_x64():
            np.testing.assert_allclose(jax.jit(ours)(x), theirs(x), bound, bound)

    return check_function


def test_the_backend_is_redpoll():
    assert "redpoll" in jax.devices()[0].client.platform_version


@pytest.mark.parametrize("name", NUMPY_PROGRAMS)
def test_numpy(check, name):
    check(lambda x: NUMPY_PROGRAMS[name](jnp, x), lambda x: NUMPY_PROGRAMS[name](np, x))


@pytest.mark.parametrize("name", SPECIAL_FUNCTIONS)
def test_special_function(check, name):
    check(getattr(jax.scipy.special, name), getattr(scipy.special, name))


def test_convolution(check):
    check(
        lambda x: jax.scipy.signal.convolve2d(x, x[:3, :2]),
        lambda x: scipy.signal.convolve2d(x, x[:3, :2]),
    )


def test_gradient_through_a_loop(check):
    def total(x):
        return lax.scan(lambda carry, row: (carry * row, None), x[0], x[1:])[0].sum()

    check(jax.grad(total), lambda x: x.prod(0) / x)


def test_scatter_of_the_largest(check):
    def ours(x):
        values, places = lax.top_k(x[0], 2)
        return jnp.zeros_like(x[0]).at[places].add(values)

    check(ours, lambda x: np.where(x[0] >= np.sort(x[0])[-2], x[0], 0))


def test_normal_numbers():
    sample = np.asarray(jax.random.normal(jax.random.key(0), (100_000,)))
    assert abs(sample.mean()) < 0.02 and abs(sample.std() - 1) < 0.02


def test_a_scheduling_hint_changes_nothing(check):
    def ours(x):
        first, second = x @ x, x.T
        jax.ffi.ffi_call("control_dep", (), has_side_effect=True)(first, second)
        return first + second

    check(ours, lambda x: x @ x + x.T)


def test_callback(check):
    check(lambda x: jax.pure_callback(lambda y: np.asarray(y).T, x, x * 2), lambda x: x.T * 2)


def test_attention_in_f16():
    x = MATRIX.astype(np.float16)
    weights = scipy.special.softmax(np.float64(x) @ x.T / np.sqrt(6), axis=1)
    result = jax.jit(jax.nn.dot_product_attention)(*[x[:, None]] * 3)
    assert result.dtype == np.float16
    np.testing.assert_allclose(result[:, 0], weights @ x, 2e-3)


def test_profiler(tmp_path):
    with jax.profiler.trace(tmp_path):
        jax.jit(lambda x: x @ x)(np.ones((64, 64), np.float32)).block_until_ready()
    assert b"dot_general 64x64" in next(tmp_path.rglob("*.xplane.pb")).read_bytes()


def mesh_and_blocks():
    count = jax.device_count()
    assert count > 1
    blocks = np.arange(count**2 * 2, dtype=np.float32).reshape(count, count, 2)
    return jax.sharding.Mesh(np.array(jax.devices()).reshape(1, count), ("one", "x")), blocks


def shift(x):
    count = jax.device_count()
    return lax.ppermute(x, "x", [(k, (k + 1) % count) for k in range(count)])


# What each device does with its block, and NumPy with them all.
COLLECTIVES = {
    "psum": (lambda x: lax.psum(x, "x"), lambda x: np.stack([x.sum(0)] * len(x))),
    "pmax": (lambda x: lax.pmax(x, ("one", "x")), lambda x: np.stack([x.max(0)] * len(x))),
    "all_gather": (lambda x: lax.all_gather(x, "x"), lambda x: np.stack([x] * len(x))),
    "all_to_all": (lambda x: lax.all_to_all(x, "x", 0, 0), lambda x: x.swapaxes(0, 1)),
    "psum_scatter": (lambda x: lax.psum_scatter(x, "x"), lambda x: x.sum(0)),
    "ppermute": (shift, lambda x: np.roll(x, 1, 0)),
}


@pytest.mark.parametrize("name", COLLECTIVES)
def test_collective(name):
    mesh, x = mesh_and_blocks()
    ours, theirs = COLLECTIVES[name]
    specs = {"in_specs": jax.P("x"), "out_specs": jax.P("x"), "check_vma": False}
    mapped = jax.shard_map(lambda block: ours(block[0])[None], mesh=mesh, **specs)
    np.testing.assert_array_equal(jax.jit(mapped)(x), theirs(x))


def test_pmap():
    _, x = mesh_and_blocks()
    ours, theirs = COLLECTIVES["psum"]
    np.testing.assert_array_equal(jax.pmap(ours, "x")(x), theirs(x))


def test_product_over_a_sharded_dimension():
    mesh, x = mesh_and_blocks()
    sharded = jax.device_put(x, jax.NamedSharding(mesh, jax.P("x")))
    product = jax.jit(lambda x: jnp.einsum("dia,djb->ijab", x, x))(sharded)
    np.testing.assert_array_equal(product, np.einsum("dia,djb->ijab", x, x))
