"""Transfers, donation, placement, layouts and errors, as JAX sees them."""

import gc
import itertools
import re
import weakref

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from jax.errors import JaxRuntimeError
from jax.experimental import serialize_executable
from jax.experimental.layout import Format, Layout, with_layout_constraint
from jax.sharding import NamedSharding, PartitionSpec
from jaxlib import xla_client
from numpy.testing import assert_array_equal

NARROW_TYPES = [
    name
    for name in dir(ml_dtypes)
    if re.fullmatch(r"u?int[24]|float[48]_\w+|bfloat16", name) and hasattr(jnp, name)
]
CUBE = np.arange(5 * 6 * 7, dtype=np.float32).reshape(5, 6, 7)


def compile_program(program):
    device = jax.devices()[0]
    return device.client.compile_and_load(program, [device], xla_client.CompileOptions())


def test_identity():
    device = jax.devices()[0]
    assert (device.platform, device.device_kind, str(device)) == ("cpu", "cpu", "cpu:0")
    assert re.search(r"redpoll \d+\.\d+\.\d+ \(\w+\)", device.client.platform_version)
    assert "redpoll" not in jax.devices("xla_cpu")[0].client.platform_version


@pytest.mark.parametrize("name", [*"?bBhHiIlLefdFD", *NARROW_TYPES])
def test_every_type_goes_there_and_back(name):
    x = np.array([[1, 0, 1], [0, 0, 1]]).astype(getattr(ml_dtypes, name, name))
    with jax.enable_x64():
        for result in jax.device_put(x), jax.jit(jnp.transpose)(x.T):
            assert result.dtype == x.dtype and np.asarray(result).tobytes() == x.tobytes()


@pytest.mark.parametrize("size", [3, 700])
def test_strided_input(size):
    x = np.arange(size * size * 4, dtype=np.int32).reshape(size, size, 4)
    unaligned = np.frombuffer(b"." + x.tobytes(), x.dtype, offset=1).reshape(x.shape)
    for view in x.T, x[::-1, ::2], x[..., 1], np.broadcast_to(x[0], x.shape), x[:0], unaligned:
        assert_array_equal(jax.device_put(view), view)


def test_input_is_copied_and_output_is_not():
    host = CUBE.copy()
    x = jax.device_put(host)
    host[:] = 0
    view = np.asarray(x)
    assert view.ctypes.data == x.unsafe_buffer_pointer()
    x.delete()
    assert_array_equal(view, CUBE)


def large_array(offset_bytes):
    raw = np.arange(2**18 + 32, dtype=np.int32)
    return raw[(-raw.ctypes.data % 64 + offset_bytes) // 4 :][: 2**18]


def test_a_large_array_is_borrowed_only_where_xla_would():
    def is_borrowed(host, put=jax.device_put):
        x = put(host)
        assert_array_equal(x, host)
        return x.unsafe_buffer_pointer() == host.ctypes.data

    host = large_array(0)
    assert is_borrowed(host) and is_borrowed(host.reshape(1, 512, 512))
    assert not is_borrowed(large_array(16))
    assert not is_borrowed(host.reshape(512, 512).T) and not is_borrowed(host[::2])
    assert not is_borrowed(host, jnp.array)
    assert not is_borrowed(host, lambda x: jax.device_put(x, may_alias=False))
    assert not is_borrowed(host, lambda x: jax.device_put(x, jax.devices()[0], may_alias=False))
    assert not is_borrowed(host, lambda x: jax.dlpack.from_dlpack(x, copy=True))


@pytest.mark.parametrize("static", [(1,), ()], ids=["inline", "on_a_deputy"])
def test_a_callback_may_keep_a_large_operand(static):
    kept = []

    def step(_, x):
        jax.debug.callback(kept.append, x * 2, ordered=True)
        return x + 1

    host = large_array(0)
    loop = jax.jit(lambda x, count: jax.lax.fori_loop(0, count, step, x), static_argnums=static)
    loop(host, 3).block_until_ready()
    assert_array_equal(kept, [(host + i) * 2 for i in range(3)])


def test_a_borrowed_array_is_kept_alive_and_never_written():
    host = large_array(0)
    expected, owner = host.copy(), weakref.ref(host.base)
    x = jax.device_put(host)
    y = jax.jit(lambda x: x + 1, donate_argnums=0)(jax.device_put(host))
    assert_array_equal(y, expected + 1)
    del host
    gc.collect()
    assert owner() is not None
    assert_array_equal(x, expected)
    del x
    jax.device_put(expected).block_until_ready()  # jaxlib drops its references at its next call.
    gc.collect()
    assert owner() is None


@pytest.mark.parametrize("size", [8, 2**22])
def test_donation_reuses_memory(size):
    x = jnp.array(np.arange(size, dtype=np.int32))
    address = x.unsafe_buffer_pointer()
    y = jax.jit(lambda x: x + 1, donate_argnums=0)(x)
    assert x.is_deleted() and y.unsafe_buffer_pointer() == address
    assert_array_equal(y, np.arange(size) + 1)


def test_donation_leaves_a_live_view_alone():
    x = jax.device_put(CUBE)
    view = np.asarray(x)
    assert_array_equal(jax.jit(jnp.negative, donate_argnums=0)(x), -CUBE)
    assert_array_equal(view, CUBE)


def test_programs_run_on_every_device_and_backend():
    x = CUBE
    for device in *jax.devices(), jax.devices("xla_cpu")[0], jax.devices()[1]:
        x = jax.device_put(x, device) + 1
        assert x.devices() == {device}
    assert_array_equal(x, CUBE + 5)


def test_array_spread_over_devices():
    x = jax.device_put(CUBE, NamedSharding(jax.make_mesh((3,), "d"), PartitionSpec(None, "d")))
    assert_array_equal(x, CUBE)


def test_memory_kinds():
    pinned = jnp.zeros(()).sharding.with_memory_kind("pinned_host")
    for x in jax.device_put(CUBE, pinned), jax.jit(lambda x: x, out_shardings=pinned)(CUBE):
        assert x.sharding.memory_kind == "pinned_host"
        assert_array_equal(x, CUBE)


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))), ids=str)
def test_requested_layouts_are_honoured(order):
    wanted = Format(Layout(order), jnp.zeros(()).sharding)
    x = jax.jit(lambda x: x * 2, out_shardings=wanted)(CUBE)
    assert x.format.layout.major_to_minor == order
    assert_array_equal(x, 2 * CUBE)
    exported = np.from_dlpack(x)
    assert exported.transpose(order).flags.c_contiguous
    assert_array_equal(exported, 2 * CUBE)
    assert_array_equal(jax.jit(lambda x: x[1:] + 1, in_shardings=wanted)(x), 2 * CUBE[1:] + 1)


def test_dlpack_shares_memory_both_ways():
    x = jax.device_put(CUBE)
    exported = np.from_dlpack(x)
    imported = jax.dlpack.from_dlpack(x)
    assert exported.ctypes.data == imported.unsafe_buffer_pointer() == x.unsafe_buffer_pointer()
    del x
    assert_array_equal(jax.jit(jnp.negative, donate_argnums=0)(imported), -CUBE)
    assert_array_equal(exported, CUBE)


def test_misaligned_dlpack_is_copied_unless_that_is_forbidden():
    odd = np.frombuffer(bytearray(b"\0" + CUBE.tobytes()), CUBE.dtype, offset=1)
    assert_array_equal(jax.dlpack.from_dlpack(odd), CUBE.ravel())
    with pytest.raises(ValueError, match="requires a copy"):
        jax.dlpack.from_dlpack(odd, copy=False)


def test_dlpack_copies_on_request():
    source = CUBE.copy()
    copied = jax.dlpack.from_dlpack(source, copy=True)
    source[...] = -1
    assert_array_equal(copied, CUBE)


@pytest.mark.skipif(jax.__version_info__ < (0, 12), reason="older JAX imports in no chosen layout")
@pytest.mark.parametrize("copy", [None, True])
def test_dlpack_imports_to_a_layout(copy):
    wanted = Format(Layout((2, 0, 1)), jnp.zeros(()).sharding)
    imported = jax.dlpack.from_dlpack(CUBE.copy(), wanted, copy)
    assert imported.format.layout.major_to_minor == (2, 0, 1)
    assert_array_equal(imported, CUBE)


def test_transpose_with_a_free_layout_moves_nothing():
    turn = jax.jit(lambda x: x.transpose(1, 2, 0), out_shardings=Format(Layout.AUTO))
    turned = turn(CUBE)
    assert turned.format.layout.major_to_minor == (2, 0, 1)
    assert_array_equal(turned, CUBE.transpose(1, 2, 0))


def test_free_layouts_report_that_a_batch_moved_last():
    def orbit(points):
        return jax.lax.fori_loop(
            0, 99, lambda i, p: p * p.sum(1, keepdims=True) + p[:, ::-1], points
        )

    points = np.arange(1500, dtype=np.int32).reshape(500, 3)
    free = Format(Layout.AUTO)
    lowered = jax.jit(orbit, in_shardings=free, out_shardings=free).lower(
        jax.ShapeDtypeStruct(points.shape, points.dtype)
    )
    compiled = lowered.compile()
    (wanted,), _ = compiled.input_formats
    assert wanted.layout.major_to_minor == compiled.output_formats.layout.major_to_minor == (1, 0)
    result = compiled(jax.device_put(points, wanted))
    for _ in range(99):
        points = points * points.sum(1, keepdims=True, dtype=np.int32) + points[:, ::-1]
    assert_array_equal(result, points)


@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
def test_a_transpose_between_free_layouts_turns_only_the_result(dtype):
    x, free = np.arange(24).astype(dtype).reshape(2, 1, 3, 4), Format(Layout.AUTO)
    turn = jax.jit(lambda x: x.transpose(3, 1, 0, 2), in_shardings=free, out_shardings=free)
    compiled = turn.lower(jax.ShapeDtypeStruct(x.shape, dtype)).compile()
    assert compiled.input_formats[0][0].layout.major_to_minor == (0, 1, 2, 3)
    assert compiled.output_formats.layout.major_to_minor == (1, 2, 3, 0)
    assert_array_equal(compiled(x), x.transpose(3, 1, 0, 2))


@pytest.mark.parametrize("order", [(0, 1, 2), (1, 2, 0)])
def test_a_result_has_the_layout_that_it_is_constrained_to(order):
    turned = jax.jit(lambda x: with_layout_constraint(x.T, Layout(order)))(CUBE)
    assert turned.format.layout.major_to_minor == order
    assert_array_equal(turned, CUBE.T)


def test_analyses():
    a, b = np.ones((20, 30), np.float32), np.ones((30, 40), np.float32)
    compiled = jax.jit(lambda a, b: jnp.exp(a @ b)).lower(a, b).compile()
    cost, memory = compiled.cost_analysis(), compiled.memory_analysis()
    assert (cost["flops"], cost["transcendentals"]) == (2 * 20 * 30 * 40, 20 * 40)
    assert memory.argument_size_in_bytes == a.nbytes + b.nbytes
    assert memory.output_size_in_bytes == 20 * 40 * 4
    assert "exponential" in compiled.as_text()


def test_memory_statistics():
    device = jax.devices()[2]
    x = jax.device_put(CUBE, device)
    with_array = device.memory_stats()["bytes_in_use"]
    x.delete()
    assert with_array - device.memory_stats()["bytes_in_use"] == CUBE.nbytes
    assert device.memory_stats()["peak_bytes_in_use"] >= with_array


def test_serialized_executable_runs_again():
    saved = serialize_executable.serialize(jax.jit(lambda x: x * x).lower(CUBE).compile())
    loaded = serialize_executable.deserialize_and_load(*saved, execution_devices=jax.devices()[:1])
    assert_array_equal(loaded(CUBE), CUBE * CUBE)


def test_compiler_options():
    tiny = np.int32(3).view(np.float32)
    options = {"xla_cpu_ftz": False, "xla_cpu_enable_fast_math": True}
    assert np.asarray(jax.jit(lambda x: x + x, compiler_options=options)(tiny)).view(np.int32) == 6
    for name in "speed", "xla_cpu", "xla_no_such_option":
        with pytest.raises(JaxRuntimeError, match=f"No such compile option: '{name}'"):
            jax.jit(lambda x: x + x, compiler_options={name: 11})(tiny)


def test_unknown_custom_call_names_its_target_and_line():
    def program(x):
        return jax.ffi.ffi_call("no_such_target", x)(x)

    line = program.__code__.co_firstlineno + 1
    with pytest.raises(
        JaxRuntimeError, match=rf"custom_call.*test_plugin.py:{line}.*no_such_target"
    ):
        jax.jit(program)(CUBE)
    assert_array_equal(jnp.negative(CUBE), -CUBE)


def test_unsupported_op_names_itself_and_its_line():
    with pytest.raises(JaxRuntimeError, match=r"(?s)quantiz.*model.py:12|model.py:12.*quantiz"):
        compile_program("""
            func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
              %q = stablehlo.uniform_quantize %x
                  : (tensor<2xf32>) -> tensor<2x!quant.uniform<i8:f32, 0.5:3>> loc("model.py":12:4)
              %y = stablehlo.uniform_dequantize %q
                  : (tensor<2x!quant.uniform<i8:f32, 0.5:3>>) -> tensor<2xf32> loc("model.py":12:9)
              return %y : tensor<2xf32>
            }""")
    assert_array_equal(jnp.negative(CUBE), -CUBE)
