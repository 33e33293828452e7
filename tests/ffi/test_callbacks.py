"""Python callbacks, and what JAX builds on them."""

import threading
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import checkify, io_callback, pallas
from jax.experimental.buffer_callback import buffer_callback
from numpy.testing import assert_array_equal


@pytest.mark.parametrize("dtype", ["bool", "int4", "bfloat16", "float8_e5m2", "complex64"])
@pytest.mark.parametrize("shape", [(), (0, 3), (3, 5)])
def test_values_go_there_and_back(dtype, shape):
    x = (np.arange(np.prod(shape)) % 5 + 1).reshape(shape).astype(jnp.dtype(dtype))
    assert_array_equal(
        jax.jit(lambda x: jax.pure_callback(lambda y: np.asarray(y).T, x.T, x))(x), x.T
    )


def test_effects_keep_their_order_and_end_at_an_error():
    seen = []

    def note(i):
        if i == 13:
            raise ValueError("unlucky")
        seen.append(int(i))

    @jax.jit
    def program(first):
        io_callback(note, None, -first, ordered=True)
        jax.lax.fori_loop(0, 4, lambda i, _: io_callback(note, None, first + i, ordered=True), None)

    program(1)
    program(5)
    with pytest.raises(Exception, match="ValueError: unlucky"):
        program(11)
    program(20)
    jax.effects_barrier()
    assert seen == [-1, 1, 2, 3, 4, -5, 5, 6, 7, 8, -11, 11, 12, -20, 20, 21, 22, 23]


def test_callback_waits_for_a_queued_argument_and_may_call_jax():
    slow = jax.jit(lambda x: jax.lax.while_loop(lambda x: x < 1e6, lambda x: x + 1, x))
    nested = jax.jit(lambda x: jax.pure_callback(lambda y: slow(y / 2) + y, x, x))
    assert nested(slow(0.0)) == 2e6


def test_threads_call_their_own_callbacks():
    def work(k):
        function = jax.jit(lambda x: jax.pure_callback(lambda y: np.asarray(y) * k, x, x))
        return [int(function(i)) for i in range(30)]

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(work, [2, 3, 5])) == [list(range(0, 30 * k, k)) for k in (2, 3, 5)]


def test_python_keeps_its_subnormals():
    def halves(x):
        return np.float32(1e-38) / np.float32(x) > 0

    assert jax.jit(lambda x: jax.pure_callback(halves, np.bool_(0), x))(16.0)


def test_debug_print(capsys):
    jax.jit(lambda x: jax.debug.print("x is {}", x + 1, ordered=True))(2)
    jax.effects_barrier()
    assert capsys.readouterr().out == "x is 3\n"


def test_partitioned_callback_sees_shards():
    mesh = jax.sharding.Mesh(jax.devices(), "x")
    x = jax.device_put(np.arange(6), jax.NamedSharding(mesh, jax.P("x")))
    seen = []
    jax.jit(lambda x: jax.debug.callback(lambda y: seen.append(y.tolist()), x, partitioned=True))(x)
    jax.effects_barrier()
    assert sorted(seen) == [[0, 1], [2, 3], [4, 5]]


def test_buffer_callback():
    def negate(_, out, x):
        np.asarray(out)[...] = -np.asarray(x)

    x = np.arange(5, dtype=np.float32)
    assert_array_equal(jax.jit(buffer_callback(negate, jax.ShapeDtypeStruct((5,), x.dtype)))(x), -x)


def test_buffer_callback_has_no_stream():
    x = np.zeros(1, np.float32)
    with pytest.raises(jax.errors.JaxRuntimeError, match="the CPU has no stream"):
        jax.jit(buffer_callback(lambda context, *_: context.stream, x))(x)


def test_buffer_callback_sees_a_byte_for_each_narrow_element():
    def reverse(_, out, x):
        np.asarray(out)[...] = np.asarray(x)[::-1]

    x = np.arange(-3, 4).astype(jnp.int4)
    assert_array_equal(jax.jit(buffer_callback(reverse, x))(x), x[::-1])


def test_callbacks_of_an_endless_program_run_on_the_callers_thread():
    threads = set()

    def halve(x):
        threads.add(threading.get_ident())
        return x / 2

    def program(x):
        return jax.lax.while_loop(lambda x: x > 1, lambda x: jax.pure_callback(halve, x, x), x)

    with jax.enable_x64():  # It holds for this thread alone.
        assert jax.jit(program)(2.0**200) == 1
    assert threads == {threading.get_ident()}


def test_checkify():
    checked = jax.jit(checkify.checkify(lambda x, i: x[i], errors=checkify.index_checks))
    assert checked(jnp.ones(3), 2)[0].get() is None
    assert "out-of-bounds" in checked(jnp.ones(3), 3)[0].get()


def test_pallas_in_interpret_mode():
    def kernel(x, out):
        out[...] = x[...] * pallas.program_id(0)

    x, block = np.ones(8, np.float32), pallas.BlockSpec((2,), lambda i: i)
    call = pallas.pallas_call(
        kernel, x, grid=(4,), in_specs=[block], out_specs=block, interpret=True
    )
    assert_array_equal(call(x), np.arange(8) // 2)
