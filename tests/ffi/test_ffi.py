"""Third-party handlers under JAX. Where stock XLA can run a case, it is the reference."""

import ctypes
import gc

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax._src.frozen_dict import FrozenDict
from jax._src.interpreters import mlir
from numpy.testing import assert_array_equal
from support import PLUGIN, run, run_python

LIBRARY = PLUGIN.parent / "tests/ffi/libhandlers.so"
if not LIBRARY.exists():
    pytest.skip("needs the handlers that `make build` compiles", allow_module_level=True)

Array = jax.ShapeDtypeStruct
TEXT, SCALAR = Array((2000,), np.uint8), Array((), np.float32)
TYPED = (
    "describe_operands describe_attributes number_bytes increment square_later describe_run fail"
)


@pytest.fixture(scope="module", autouse=True)
def library():
    jax.devices()
    handlers, capsule = ctypes.CDLL(str(LIBRARY)), jax.ffi.pycapsule
    for name in TYPED.split():
        jax.ffi.register_ffi_target(name, capsule(handlers[name]))
    for name in ["untyped_add", "untyped_pair", "untyped_opaque"]:
        jax.ffi.register_ffi_target(name, capsule(handlers[name]), api_version=0)
    handlers.counter_id.restype = handlers.counter_info.restype = ctypes.c_void_p
    counter = {"type_id": handlers.counter_id(), "type_info": handlers.counter_info()}
    jax.ffi.register_ffi_type(
        "counter", {k: capsule(ctypes.c_void_p(v)) for k, v in counter.items()}
    )
    stages = {"instantiate": handlers.make_counter, "execute": handlers.count}
    jax.ffi.register_ffi_target("count", {stage: capsule(f) for stage, f in stages.items()})
    return handlers


def on_both(function, *arguments):
    """The result, once it is known to be stock XLA's too."""
    results = []
    for backend in ["cpu", "xla_cpu"]:
        with jax.default_device(jax.devices(backend)[0]):
            results.append(jax.device_get(jax.jit(function)(*arguments)))
    jax.tree.map(assert_array_equal, *results)
    return results[0]


def text_of(array):
    return bytes(array).rstrip(b"\0").decode()


@pytest.mark.parametrize("dtype", ["bool", "int4", "uint16", "bfloat16", "float32", "complex64"])
@pytest.mark.parametrize("layout", [None, (1, 2, 0)])
def test_operands_have_their_types_and_layouts(dtype, layout):
    x = (np.arange(24).reshape(4, 3, 2) % 7).astype(jnp.dtype(dtype))
    call = jax.ffi.ffi_call("describe_operands", TEXT, input_layouts=[layout, None, None])
    text = text_of(on_both(call, x, np.zeros((0, 2), np.float32), np.int8(-1)))
    assert "[4,3,2,]" in text and text.endswith("11[0,2,]2[]255 ")


def test_many_operands_and_a_token():
    call = jax.ffi.ffi_call("describe_operands", TEXT)
    text = text_of(on_both(lambda x: call(jax.lax.create_token(), *x), list(np.int8(range(40)))))
    assert text == "17[]" + "".join(f"2[]{i} " for i in range(40))


@pytest.mark.parametrize(("dtype", "size"), [("uint2", 6), ("int4", 12), ("complex64", 192)])
def test_results_have_their_types_and_layouts(dtype, size):
    result = Array((2, 3, 4), jnp.dtype(dtype))
    call = jax.ffi.ffi_call("number_bytes", result, output_layouts=(2, 0, 1))
    assert on_both(lambda: call(count=np.int64(size))).any()


def test_every_kind_of_attribute():
    attributes = {
        "flag": True,
        "small": np.int8(-3),
        "large": np.uint64(2**62 + 1),
        "single": np.float32(0.5),
        "double": 1.25,
        "name": "né",
        "numbers": np.int32([3, -4, 5]),
        "same": np.float64([2, 2, 2]),
        "nested": {"z": np.int64(9), "inner": FrozenDict({"leaf": "deep"}), "a": 1},
    }
    mlir.register_attribute_handler(FrozenDict, lambda entries: mlir.ir_attribute(dict(entries)))
    text = text_of(on_both(lambda: jax.ffi.ffi_call("describe_attributes", TEXT)(**attributes)))
    assert text == f"1 -3 {2**62 + 1} 0.5 1.25 3:né 3 -4 5 2 2 2 9 deep"


def test_attribute_that_the_ffi_cannot_carry():
    with pytest.raises(jax.errors.JaxRuntimeError, match='attribute "odd" must be'):
        jax.ffi.ffi_call("fail", SCALAR)(odd=("text", 1))


@pytest.mark.parametrize("size", [1, 1000])
def test_aliased_operand_is_not_lost(size):
    x = np.arange(size, dtype=np.float32)
    increment = jax.ffi.ffi_call("increment", x, input_output_aliases={0: 0})
    results = on_both(lambda x: (increment(increment(x)), increment(x), x), x)
    assert_array_equal(results, [x + 2, x + 1, x])


def test_each_call_site_has_one_state_until_its_executable_goes(library):
    def count(*_):
        call = jax.ffi.ffi_call("count", Array((), np.int64), has_side_effect=True)
        return call(start=np.int64(10))

    def program():
        return count(), count(), jax.lax.fori_loop(0, 3, count, np.int64(0))

    with jax.enable_x64():
        function = jax.jit(program)
        assert [function(), function()] == [(10, 10, 12), (11, 11, 15)]
    assert library.count_live_states() == 3
    jax.clear_caches()
    gc.collect()
    assert library.count_live_states() == 0


def test_future():
    x = np.arange(50, dtype=np.float32)
    assert_array_equal(on_both(lambda x: jax.ffi.ffi_call("square_later", x)(x) + 1, x), x * x + 1)


def test_run_id_and_device():
    describe = jax.ffi.ffi_call("describe_run", Array((3,), np.int64), has_side_effect=True)
    with jax.enable_x64(), jax.default_device(jax.devices()[2]):
        function = jax.jit(lambda: jnp.stack([describe(), describe()]))
        first, second = np.asarray(function()), np.asarray(function())
    assert first[0, 0] == first[1, 0] != second[0, 0] and first[0, 1] == 2


def register_newer(library, name):
    if not hasattr(library, name):
        pytest.skip("needs handlers that were built with version 0.6 of the FFI")
    jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(library[name]))


def test_custom_options_belong_to_one_execution(library):
    register_newer(library, "describe_options")

    def program(x):  # Its loop has it queued, so the options must outlast the launch.
        x = jax.lax.while_loop(lambda x: x < 1e6, lambda x: x + 1, x)
        return jax.ffi.ffi_call("describe_options", TEXT)() * (x > 0)

    options = dict(rate=0.5, flag=True, count=-(2**40), name="wren", numbers=[3, 4])
    with jax.execution_options(custom_options=options):
        assert text_of(on_both(program, 0.0)) == f"5 1 {-(2**40)} 0.5 wren 3 4"
        assert jax.jit(lambda x: jax.pure_callback(np.negative, x, x))(1.0) == -1
    assert text_of(on_both(program, 0.0)) == "0"


def test_replica_and_partition(library):
    register_newer(library, "describe_place")
    describe = jax.ffi.ffi_call("describe_place", Array((4,), np.int32))
    mesh = jax.sharding.Mesh(jax.devices()[::-1], "x")
    everywhere = jax.shard_map(
        describe, mesh=mesh, in_specs=(), out_specs=jax.P("x"), check_vma=False
    )
    assert_array_equal(jax.jit(everywhere)().reshape(3, 4), [[0, k, 1, 3] for k in range(3)])
    assert_array_equal(on_both(describe), [0, 0, 1, 1])


def test_error_has_its_code_message_and_line():
    with pytest.raises(
        jax.errors.JaxRuntimeError, match=r"DATA_LOSS: 100% of %s lost.*test_ffi.py"
    ):
        jax.ffi.ffi_call("fail", SCALAR)().block_until_ready()


def test_untyped_functions():
    def call(name, results, version, **options):
        return jax.ffi.ffi_call(name, results, custom_call_api_version=version, **options)

    assert call("untyped_add", SCALAR, 1)(1.0, 2.0) == 3
    assert list(call("untyped_pair", [SCALAR, SCALAR], 2)(1.0)) == [2, 3]
    assert call("untyped_opaque", SCALAR, 3, legacy_backend_config="2.5")() == 2.5
    with pytest.raises(Exception, match="INTERNAL: short"):
        jax.block_until_ready(call("untyped_pair", [SCALAR, SCALAR], 2)(-1.0))


def test_registration_before_start_up():
    code = f"""
    import ctypes
    library, capsule = ctypes.CDLL("{LIBRARY}"), jax.ffi.pycapsule
    library.counter_id.restype = library.counter_info.restype = ctypes.c_void_p
    id, info = (capsule(ctypes.c_void_p(f())) for f in (library.counter_id, library.counter_info))
    jax.ffi.register_ffi_type("counter", dict(type_id=id, type_info=info))
    stages = dict(instantiate=capsule(library.make_counter), execute=capsule(library.count))
    jax.ffi.register_ffi_target("count", stages)
    print(jax.ffi.ffi_call("count", np.int64(0))(start=5))
    """
    assert run_python(code, JAX_ENABLE_X64=1) == "5"


def test_evaluator_calls_handlers():
    code = """
    a = (np.arange(24).reshape(2, 4, 3) % 7 + 1j * np.eye(4, 3)).astype(np.complex64)
    q, r = jnp.linalg.qr(a)
    np.testing.assert_allclose(np.asarray(q) @ np.asarray(r), a, atol=1e-5)
    jax.jit(lambda x: jax.debug.print("{}", x + 1, ordered=True))(2)
    """
    assert run_python(code, REDPOLL_ISA="none") == "3"


def test_example_in_c():
    assert run(LIBRARY.parent / "user_data", PLUGIN) == "2 4 6\n-0.5 -1 -1.5\n"
