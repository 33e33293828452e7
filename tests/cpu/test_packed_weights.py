"""Weights that are packed ahead of the runs: constants, and the arguments that stand for them."""

from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from numpy.testing import assert_array_equal
from support import run_python


def noise(*shape, dtype=np.float32):
    return (9 * np.random.default_rng(sum(shape)).normal(size=shape)).astype(dtype)


def kept_bytes(compiled):
    return compiled.memory_analysis().generated_code_size_in_bytes


@pytest.fixture(params=["embedded", "as JAX passes them"])
def closing(request):
    """Newer versions of JAX pass what a function closes over as arguments."""
    option = "jax_embedded_constants_max_bytes"
    before = jax.config.values.get(option)
    if request.param == "embedded" and before is not None:
        jax.config.update(option, -1)
    yield
    if before is not None:
        jax.config.update(option, before)


def convolve(x, w):
    return lax.conv_general_dilated(x, w, (1, 1), "SAME")


def repeat(x, w):
    return lax.fori_loop(0, 50, lambda i, x: jnp.sin(x @ w), x)


PRODUCTS = {
    "outputs last": (jnp.matmul, noise(50, 700), noise(700, 333)),
    "outputs first": (lambda x, w: x @ w.T, noise(50, 700), noise(333, 700)),
    "few rows": (jnp.matmul, noise(7, 700), noise(700, 1333)),
    "a long contraction": (jnp.matmul, noise(30, 9000), noise(9000, 70)),
    "a batch": (jnp.matmul, noise(3, 40, 300), noise(3, 300, 200)),
    "scaled": (lambda x, w: x @ (w * w[0]), noise(50, 700), noise(700, 333)),
    "channels first": (convolve, noise(1, 96, 7, 7), noise(80, 96, 3, 3)),
    "in a loop": (repeat, noise(40, 300), noise(300, 300)),
    "read elsewhere too": (lambda x, w: x @ w + w[:50], noise(50, 700), noise(700, 333)),
}


@pytest.mark.usefixtures("closing")
@pytest.mark.parametrize("name", PRODUCTS)
def test_packing_ahead_changes_no_bit(name):
    function, x, w = PRODUCTS[name]
    weights = jnp.asarray(w)
    closed = jax.jit(lambda x: function(x, weights)).lower(x).compile()
    assert kept_bytes(closed) >= w.nbytes
    for scale in (1, 2):
        assert_array_equal(closed(scale * x), jax.jit(function)(scale * x, w))


@pytest.mark.usefixtures("closing")
def test_weights_are_kept_once_however_many_products_read_them():
    x, w = noise(40, 512), jnp.asarray(noise(512, 512))
    closed = jax.jit(lambda x: jnp.sin(jnp.sin(x @ w) @ w) @ w).lower(x).compile()
    assert w.nbytes <= kept_bytes(closed) < 1.2 * w.nbytes


@pytest.mark.usefixtures("closing")
def test_narrow_weights_get_no_widened_copy():
    x, w = noise(40, 512), jnp.asarray(noise(512, 512, dtype=np.int8))
    closed = jax.jit(lambda x: x @ w.astype(np.float32)).lower(x).compile()
    assert kept_bytes(closed) < 1.2 * w.nbytes


MARKED = """
func.func @main(%x: tensor<40x300xf32>, %w: tensor<300x200xf32> {jax.const = true})
    -> tensor<40x200xf32> {
  %0 = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0]
      : (tensor<40x300xf32>, tensor<300x200xf32>) -> tensor<40x200xf32>
  return %0 : tensor<40x200xf32>
}
"""


@pytest.fixture
def product():
    device = jax.devices()[0]
    executable = device.client.compile_and_load(MARKED, [device])
    assert executable.get_compiled_memory_stats().generated_code_size_in_bytes >= 300 * 200 * 4
    return lambda x, w: executable.execute([x, w])[0]


def test_other_weights_are_packed_anew(product):
    x = jnp.asarray(noise(40, 300))
    for scale in range(1, 6):  # Each may get the memory of the one before.
        w = jnp.asarray(scale * noise(300, 200))
        assert_array_equal(product(x, w), x @ w)
        assert_array_equal(product(x, w), x @ w)
        w.delete()


def test_weights_that_were_updated_in_place_are_packed_anew(product):
    x, w = jnp.asarray(noise(40, 300)), jnp.asarray(noise(300, 200)) + 1
    update = jax.jit(lambda w: w + 1, donate_argnums=0)
    for _ in range(3):
        assert_array_equal(product(x, w), x @ w)
        w = update(w)


def test_threads_may_bring_different_weights(product):
    x = jnp.asarray(noise(40, 300))
    weights = [jnp.asarray(scale * noise(300, 200)) for scale in (1, 2, 3)]
    expected = [x @ w for w in weights]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda i: product(x, weights[i % 3]), range(120)))
    for i, result in enumerate(results):
        assert_array_equal(result, expected[i % 3])


@pytest.mark.usefixtures("closing")
def test_each_device_packs_its_own_part():
    mesh = jax.sharding.Mesh(jax.devices(), "d")
    columns = jax.NamedSharding(mesh, jax.P(None, "d"))
    x, w = noise(40, 300), noise(300, 600)
    weights = jax.device_put(w, columns)
    closed = jax.jit(lambda x: x @ weights, out_shardings=columns)
    for _ in range(2):
        assert_array_equal(closed(x), jnp.matmul(x, w))


def test_a_memory_limit_leaves_weights_unpacked():
    code = """
import jax, numpy as np
w = jax.numpy.arange(512 * 512.0).reshape(512, 512)
closed = jax.jit(lambda x: x @ w + w[0]).lower(np.ones((40, 512), "f")).compile()
print(closed.memory_analysis().generated_code_size_in_bytes // w.nbytes)
"""
    assert int(run_python(code)) == int(run_python(code, REDPOLL_MEMORY_LIMIT="1G")) + 1
