"""jaxlib aborts on some of a plugin's errors, and takes some of its objects for XLA's own.

So all that it offers is called, each in a process that has to survive.
"""

import pytest
from support import run_python

OBJECTS = """
from jaxlib import xla_client
device, x = jax.devices()[0], jnp.arange(4.0)
client = device.client
sharded = jax.device_put(x, jax.NamedSharding(jax.sharding.Mesh(jax.devices(), "x"), jax.P("x")))
lowered = jax.jit(jnp.negative).lower(x)
"""


def run_case(code):
    return run_python(OBJECTS + code, JAX_NUM_CPU_DEVICES=2)


def test_every_member_without_arguments_returns_or_raises():
    output = run_case("""
import contextlib
executables = [jax.jit(jnp.sin).lower(y).compile().runtime_executable() for y in (x, sharded)]
answered = 0
for thing in [client, device, device.default_memory(), x, sharded, *executables]:
    for name in sorted(set(dir(thing)) - set(dir(np.ndarray)) - {"delete"}):
        with contextlib.suppress(Exception):
            member = getattr(thing, name)
            member() if callable(member) else None
            answered += 1
print(answered, -sharded)
""")
    answered, rest = output.split(maxsplit=1)
    assert int(answered) > 100 and rest == "[-0. -1. -2. -3.]"


@pytest.mark.parametrize(
    "call, message",
    [
        ("xla_client.get_topology_for_devices([device])", "PJRT_Client_TopologyDescription"),
        (
            "client.compile(lowered.compiler_ir(), xla_client.DeviceList((device,)),"
            " xla_client.CompileOptions())",
            "UNIMPLEMENTED",
        ),
    ],
)
def test_what_needs_xla_raises(call, message):
    code = f"try:\n    {call}\nexcept jax.errors.JaxRuntimeError as error:\n    print(error)"
    assert message in run_case(code)


def test_jaxlib_has_no_handler_of_its_own_that_is_unknown():
    """Such a one is linked into XLA, and may use its internals. See "Under JAX" in docs/ffi.md."""
    code = 'from jaxlib import xla_client; print(*xla_client.custom_call_targets("Host"))'
    assert set(run_python(code).split()) <= {
        "dce_sink",
        "xla_buffer_python_cpu_callback",
        "xla_ffi_partitioned_python_cpu_callback",
        "xla_ffi_python_cpu_callback",
    }
