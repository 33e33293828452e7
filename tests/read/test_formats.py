"""The readers and the printer, against StableHLO's own serializer and parser in jaxlib."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax._src.interpreters.mlir import make_ir_context
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo
from support import COMMAND, run, shared

# One for each version of the container, and on each side of a change to an op's properties.
VERSIONS = ["0.9.0", "0.10.0", "0.12.0", "0.14.0", "0.15.0", "1.0.0", "1.1.0", "1.6.0", "1.10.0"]


def many_ops(x, i):
    image = x.reshape(1, 4, 6, 1)
    kernel = x[:2, :3].reshape(2, 3, 1, 1)
    layout = ("NHWC", "HWIO", "NHWC")

    def pool(v):
        return lax.reduce_window(v, -jnp.inf, lax.max, (2, 2), (1, 2), "SAME")

    return (
        lax.conv_general_dilated(image, kernel, (1, 2), [(1, 0), (2, 1)], (2, 1), (1, 2), layout),
        jax.grad(lambda v: (pool(v) ** 2).sum())(x),
        x[i % 4, 1:5] @ x[:, ::2],
        x.at[i % 4].add(jnp.exp(x[:3])),
        jnp.argsort(x, axis=0),
        jnp.argmax(x, axis=1),
        jnp.fft.rfft(x),
        lax.pad(x.T[::-1], 0.5, [(1, -1, 0), (0, 2, 1)]),
        lax.reduce_precision(jnp.concatenate([x, x], axis=1), 5, 2),
        lax.scan(lambda total, row: (total + row * x[0], total.max()), x[1], x),
        lax.switch(i[0], [jnp.sin, jnp.tanh, lambda v: v * x], x),
        np.array([1, 0, 1, 1, 0, 0, 0, 0, 1, 1], bool),
        np.array([-3, 300], np.int16),
        np.array([1.5, -2], jnp.bfloat16),
    )


def lowered(function):
    return jax.jit(function).lower(np.zeros((4, 6), np.float32), np.zeros(3, np.int32))


def results(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return run(COMMAND, "run", path, "--platform", "eval", "--print-literals")


@pytest.fixture(scope="module")
def text():
    return lowered(many_ops).as_text(debug_info=True)


@pytest.mark.parametrize("version", [*VERSIONS, stablehlo.get_current_version()])
def test_bytecode_computes_what_its_text_does(tmp_path, text, version):
    bytecode = stablehlo.serialize_portable_artifact_str(text, version)
    assert results(tmp_path / "a", bytecode) == results(tmp_path / "b", text)


def test_generic_text_computes_what_pretty_text_does(tmp_path, text):
    with make_ir_context():
        generic = ir.Module.parse(text).operation.get_asm(
            print_generic_op_form=True, enable_debug_info=True, use_local_scope=True
        )
    assert results(tmp_path / "a", generic) == results(tmp_path / "b", text)


def check_upstream_reads_dump(source, scratch):
    dump = run(COMMAND, "dump", source)
    with make_ir_context():
        scratch.write_text(str(ir.Module.parse(dump)))
    assert run(COMMAND, "dump", scratch) == dump


def test_upstream_reads_what_is_printed(tmp_path, text):
    (tmp_path / "a").write_text(text)
    check_upstream_reads_dump(tmp_path / "a", tmp_path / "b")


@pytest.mark.full
def test_upstream_reads_every_conformance_case_as_printed(tmp_path):
    cases = sorted(shared("stablehlo/cases").glob("*.mlir"))
    assert cases
    for case in cases:
        check_upstream_reads_dump(case, tmp_path / "printed")


@pytest.mark.parametrize(
    "is_bytecode, function", [(False, jnp.complex64), (True, jnp.complex64), (True, jnp.fft.fft)]
)
def test_an_unsupported_op_is_reported_at_its_python_line(tmp_path, is_bytecode, function):
    def transform(x, _):
        return function(x)

    content = lowered(transform).as_text(debug_info=True).encode()
    if is_bytecode:
        content = stablehlo.serialize_portable_artifact_str(content, "1.0.0")
    path = tmp_path / "program"
    path.write_bytes(content.replace(b"convert", b"convoke"))
    message = run(COMMAND, "dump", path, status=2)
    assert "stablehlo.convoke at " in message and "not supported" in message
    assert f"test_formats.py:{transform.__code__.co_firstlineno + 1}:" in message


def test_an_exported_program_gets_its_shapes_from_its_caller(tmp_path):
    def function(x):
        rows = x.shape[0]
        doubled = jnp.concatenate([x, jnp.flip(x, 0)]) + jnp.arange(2 * rows)[:, None]
        return jnp.pad(doubled[1:].reshape(-1), (rows // 2, 1))[::2], jnp.mean(x, axis=0)

    shape = jax.export.symbolic_shape("rows, 6")
    exported = jax.export.export(jax.jit(function))(jax.ShapeDtypeStruct(shape, np.float32))
    dynamic = lowered(lambda x, _: exported.call(x)).as_text()
    assert "?x6xf32" in dynamic
    static = lowered(lambda x, _: function(x)).as_text()
    assert results(tmp_path / "a", dynamic) == results(tmp_path / "b", static)


MESH = '#stablehlo.mesh<axes=[<name = "x", size = 2>, <name = "y", size = 4>]%s>'
BACKWARDS = MESH % ", device_ids=dense<[7, 6, 5, 4, 3, 2, 1, 0]> : tensor<8xi64>"


def axis(name, part=""):
    return f'#stablehlo.axis_ref<name = "{name}"{part and ", sub_axis_info = " + part}>'


def gather_over(mesh, axes, size):
    """Each of 8 replicas learns the ids in its group."""
    groups = f"#stablehlo.replica_group_mesh_axes<mesh = {mesh}, axes = [{', '.join(axes)}]>"
    return f"""module attributes {{mhlo.num_replicas = 8 : i32}} {{
      {'sdy.mesh @m = <["x"=2, "y"=4], device_ids=[1, 0, 2, 3, 4, 5, 6, 7]>' * (mesh == "@m")}
      func.func @main() -> tensor<{size}xui32> {{
        %id = stablehlo.replica_id : tensor<ui32>
        %own = stablehlo.reshape %id : (tensor<ui32>) -> tensor<1xui32>
        %all = "stablehlo.all_gather"(%own) {{all_gather_dim = 0 : i64, replica_groups = {groups}}}
            : (tensor<1xui32>) -> tensor<{size}xui32>
        return %all : tensor<{size}xui32>
      }}
    }}"""


@pytest.mark.parametrize(
    "mesh, axes, groups",
    [
        (MESH % "", [axis("x")], [[0, 4], [1, 5], [2, 6], [3, 7]]),
        (MESH % "", [axis("y"), axis("x")], [[0, 4, 1, 5, 2, 6, 3, 7]]),
        (MESH % "", [axis("y", "(1)2")], [[0, 2], [1, 3], [4, 6], [5, 7]]),
        (MESH % "", [], [[i] for i in range(8)]),
        (BACKWARDS, [axis("y")], [[7, 6, 5, 4], [3, 2, 1, 0]]),
        ("@m", [axis("y", "(2)2"), axis("x")], [[1, 4, 0, 5], [2, 6, 3, 7]]),
        ("@m", ['#sdy<axis_ref "y":(1)2>'], [[1, 2], [0, 3], [4, 6], [5, 7]]),
    ],
)
def test_groups_given_as_mesh_axes(tmp_path, mesh, axes, groups):
    text = gather_over(mesh, axes, len(groups[0]))
    with make_ir_context():
        version = stablehlo.get_current_version()
        bytecode = stablehlo.serialize_portable_artifact(ir.Module.parse(text), version, True)
    for content in text.encode(), bytecode:
        (tmp_path / "program").write_bytes(content)
        run(COMMAND, "run", tmp_path / "program", "--output", tmp_path)
        expected = [group for i in range(8) for group in groups if i in group]
        assert np.load(tmp_path / "0.npy").tolist() == expected


@pytest.mark.parametrize(
    "mesh, axes, message",
    [
        ("@other", [axis("x")], "there is no mesh @other"),
        ("@m", [axis("z")], 'the mesh has no axis "z"'),
        ("@m", [axis("x"), axis("x")], "overlap"),
        ("@m", [axis("y", "(1)3")], "do not divide"),
        (MESH % ", device_ids=dense<[1, 0]> : tensor<2xi64>", [], "8 devices, but lists 2"),
        (MESH.replace("4", str(2**62)) % "", [], "from 1 to 4096 devices"),
    ],
)
def test_bad_mesh_axes_are_errors(tmp_path, mesh, axes, message):
    (tmp_path / "program").write_text(gather_over(mesh, axes, 2))
    assert message in run(COMMAND, "run", tmp_path / "program", status=2)
