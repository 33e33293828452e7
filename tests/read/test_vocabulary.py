"""All that the installed jaxlib can write is read, or is listed here as refused or as ignored.

A failure means that jaxlib has learnt something. Teach the readers, or else check that they refuse
it by name and add it to a list. What Python cannot enumerate comes from the strings in jaxlib's
library, or from its parsers' complaints.
"""

import mmap
import re
import subprocess
from pathlib import Path

import jaxlib
import pytest
from jax._src.interpreters.mlir import make_ir_context
from jaxlib import _hlo
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import chlo, sdy, stablehlo
from support import COMMAND, ROOT

OPS = {
    op.OPERATION_NAME: op
    for dialect in (stablehlo, chlo, sdy)
    for name, op in vars(dialect).items()
    if name.endswith("Op") and hasattr(op, "OPERATION_NAME")
}


def words(text):
    return set(text.split())


def source(*paths):
    return "".join((ROOT / "src" / path).read_text() for path in paths)


@pytest.fixture
def complaint(tmp_path):
    """What `redpoll dump` has against a program, if anything."""

    def dump(content):
        (tmp_path / "f").write_bytes(content if isinstance(content, bytes) else content.encode())
        child = subprocess.run([COMMAND, "dump", tmp_path / "f"], capture_output=True, text=True)
        assert child.returncode in (0, 2), child.stderr
        return child.stderr

    return dump


@pytest.fixture(scope="module")
def library():
    (path,) = Path(jaxlib.__file__).parent.glob("libjax_common.*")
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        yield content


REFUSED_OPS = words("""
    stablehlo.infeed stablehlo.outfeed stablehlo.uniform_dequantize stablehlo.uniform_quantize
    chlo._asin_acos_kernel chlo.scan""")


def test_ops(complaint):
    assert len(OPS) > 150

    def is_refused(name):
        message = complaint(f'func.func @main() {{ "{name}"() : () -> ()\n return }}')
        return re.search(f"{name} at .*(this op is not supported|feed; use)", message)

    assert set(filter(is_refused, OPS)) == REFUSED_OPS & OPS.keys()


# They are hints, or repeat what a type or another attribute says.
IGNORED_ATTRIBUTES = words("""
    precision_config result_accuracy result_tilings known_expanding_dimensions
    known_nonexpanding_dimensions stablehlo.composite:version stablehlo.dot_general:algorithm
    chlo.top_k:is_stable sdy.named_computation:name sdy.named_computation:in_shardings
    sdy.named_computation:out_shardings sdy.data_flow_edge:sharding gathering_axes reduction_axes
    reduction_op slicing_axes reduce_scatter_axes sdy.all_to_all:params
    sdy.replicated_to_unreduced:axes sdy.sharded_to_unreduced:axes""")


def attributes_of(op):
    """Unlike operands and results, they can be set."""
    members = [
        item for base in op.__mro__ if "OPERATION_NAME" in vars(base) for item in vars(base).items()
    ]
    return {name.rstrip("_") for name, p in members if isinstance(p, property) and p.fset}


def test_attributes_of_ops():
    """An op of the table must have the field. For any other, the importer must ask for the name."""
    manual = (ROOT / "docs/operations.md").read_text()
    rows = dict(re.findall(r"^\| `(\S+)` \| (?:\d|any) \|(.*)", manual, re.MULTILINE))
    importer = source("ir/ops.c", *(ROOT / "src/read/import").glob("*.c"))
    apart = words("""channel_handle dimension_numbers dot_dimension_numbers
        scatter_dimension_numbers ragged_dot_dimension_numbers block_scaling_config
        sparsity_config""")
    unknown, count = set(), 0
    for name in OPS.keys() - REFUSED_OPS:
        for attribute in attributes_of(OPS[name]):
            count += 1
            is_read = (
                f"`{attribute}`" in rows[name] if name in rows else f'"{attribute}"' in importer
            )
            if not is_read and not {attribute, f"{name}:{attribute}"} & (
                IGNORED_ATTRIBUTES | apart
            ):
                unknown.add(f"{name}:{attribute}")
    assert count > 150 and not unknown


VHLO_ATTRIBUTES_AND_TYPES = words("""
    api_version array axis_ref bool comparison_direction comparison_type dict fft_type float integer
    mesh mesh_axis output_operand_alias precision replica_group_mesh_axes result_accuracy
    result_accuracy_mode rng_algorithm rng_distribution string sub_axis_info tensor type
    type_extensions func future index none token unranked_tensor
    buffer quant quant_per_axis tf31 witness""")


def test_versioned_names(library, complaint):
    found = {tuple(map(bytes.decode, m)) for m in re.findall(rb"vhlo\.([\w-]+)_v(\d+)\0", library)}
    assert len(found) > 150
    schemas, current = source("read/bytecode/schema.c"), stablehlo.get_current_version()
    for name, version in sorted(found):
        if version != "1":
            assert f'"{name}_v{version}"' in schemas
        elif f"stablehlo.{name}" not in OPS and name not in VHLO_ATTRIBUTES_AND_TYPES | {"call"}:
            text = f"func.func @main(%x: tensor<2x{name}>) {{ return }}"
            assert not complaint(text), f"vhlo.{name}_v1 is new"
            bytecode = stablehlo.serialize_portable_artifact_str(text, current)
            assert not complaint(bytecode), f"vhlo.{name}_v1 is new"


@pytest.mark.parametrize(
    "type_, name",
    [
        ("tensor<2x!quant.uniform<i8:f32, 0.5>>", "a quantized type"),
        ("tensor<2x!quant.uniform<i8:f32:0, {0.5, 1.0}>>", "a quantized type"),
        ("memref<2xf32>", "a buffer type"),
    ],
)
def test_refused_types_are_named(complaint, type_, name):
    text = f"func.func @main(%x: {type_}) {{ return }}"
    bytecode = stablehlo.serialize_portable_artifact_str(text, stablehlo.get_current_version())
    assert f"{name} is not supported" in complaint(bytecode)
    assert re.search(f"({name}|the type memref) is not supported", complaint(text))


# The members of each structured attribute. Shardy's rules and notes on propagation are ignored.
STRUCTS = """
AllToAllParamAttr axes src_dim tgt_dim;
AllToAllParamList value;
AxisRef name sub_axis_info;
AxisRefList value;
AxisToPropagationDetails axis_name source targets;
BlockScalingConfig lhs rhs;
ChannelHandle handle type;
ComparisonDirectionAttr value;
ComparisonTypeAttr value;
DotAlgorithm accumulationType allowImpreciseAccumulation lhsComponentCount lhsPrecisionType
    numPrimitiveOperations rhsComponentCount rhsPrecisionType;
EdgeValueRef index type;
FftTypeAttr value;
Future types;
ListOfAxisRefLists value;
ManualAxes value;
Mesh axes device_ids;
MeshAxis name size;
OpShardingRule operand_mappings result_mappings;
OutputOperandAlias operandIndex operandTupleIndices outputTupleIndices;
PrecisionAttr value;
PropagationEdges value;
PropagationOneStep axis_entries step_index;
ReplicaGroupMeshAxes axes mesh;
ResultAccuracyModeAttr value;
RngAlgorithmAttr value;
RngDistributionAttr value;
SparsityConfig lhs rhs;
SubAxisInfo pre_size size;
TensorBlockScalingConfig block_sizes scale_idx steps strides zero_idx;
TensorMapping dim_mappings;
TensorSharding dim_shardings replicated_axes unreduced_axes;
TensorShardingPerValue shardings;
TensorSparsityConfig block_size dimension idx num_non_zero stride;
TransposeAttr value
"""


def test_structured_attributes(library):
    pattern = rb"failed to parse (?:StableHLO|CHLO|Sdy)_(\w+) parameter '(\w+)'"
    found = {(kind.decode(), member.decode()) for kind, member in re.findall(pattern, library)}
    rows = map(str.split, STRUCTS.strip().split(";"))
    assert len(found) > 40
    assert found <= {(kind, member) for kind, *members in rows for member in members}


@pytest.mark.parametrize(
    "kind",
    [
        "comparison_direction",
        "comparison_type",
        "fft_type",
        "rng_algorithm",
        "rng_distribution",
        "transpose",
    ],
)
def test_enums(kind):
    with make_ir_context(), pytest.raises(ir.MLIRError) as error:
        ir.Attribute.parse(f"#stablehlo<{kind} none_of_them>")
    values = re.findall(r"\b[A-Z_]{2,}\b", str(error.value).split("one of")[1].split("\n")[0])
    assert len(values) > 1
    assert [value for value in values if f'"{value}"' not in source("ir/ops.c")] == []


def hlo_opcodes():
    spelt = {"Clz": "count-leading-zeros", "Cos": "cosine", "Sin": "sine", "Exp": "exponential"}
    spelt |= {"Expm1": "exponential-minus-one", "Log1p": "log-plus-one", "TopK": "topk"}
    spelt |= {"OptimizationBarrier": "opt-barrier", "PopulationCount": "popcnt"}
    names = [name.removeprefix("k") for name in _hlo.HloOpcode.__members__]
    return [spelt.get(name) or re.sub(r"\B([A-Z])", r"-\1", name).lower() for name in names]


REFUSED_OPCODES = words("""
    dynamic-reshape recv recv-done scaled-dot scan send send-done set-dimension-size
    stochastic-convert""")


def hlo_module(instruction):
    return f"HloModule m\nENTRY e {{\n p = pred[] parameter(0)\n r = {instruction}\n}}"


def test_hlo_opcodes(complaint):
    opcodes = hlo_opcodes()
    assert len(opcodes) > 120

    def is_refused(name):
        return f"the opcode {name} is not supported" in complaint(hlo_module(f"f32[] {name}(p)"))

    assert set(filter(is_refused, opcodes)) == REFUSED_OPCODES & set(opcodes)


def hlo_attributes(opcode):
    """XLA lists those that it allows when it meets another, after the right operands."""
    has_context = opcode in ("async-start", "async-update")
    shape = "((pred[]), pred[], s32[])" if has_context else "(pred[])" * (opcode == "tuple")
    counts = [1, 2, 3, 4, 5, 6, 0]  # With none, some opcodes crash the parser.
    for operands in ["0"] if opcode in ("constant", "parameter") else ["p" * n for n in counts]:
        try:
            instruction = f"{shape or 'f32[]'} {opcode}({','.join(operands)}), none_of_them=1"
            _hlo.hlo_module_from_text(hlo_module(instruction))
        except Exception as error:
            if listed := re.search(r"Allowed attributes: (.*)", str(error)):
                return listed[1].split(", ")
    return []


def test_hlo_attributes(complaint):
    names = {name for op in set(hlo_opcodes()) - REFUSED_OPCODES for name in hlo_attributes(op)}
    assert len(names) > 70
    messages = [complaint(hlo_module(f"pred[] not(p), {name}=1")) for name in sorted(names)]
    assert re.findall(r"the attribute (\S+) is unknown", "".join(messages)) == []


def test_hlo_types(complaint):
    names = {name.lower() for name in _hlo.PrimitiveType.__members__}
    for name in names - words("primitive_type_invalid tuple opaque_type"):
        assert not complaint(f"ENTRY e {{ p = {name}[] parameter(0) }}")
