"""The HLO readers, against what XLA writes and computes."""

import importlib
import re
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from jaxlib import _hlo
from support import COMMAND, IS_FULL, run, shared

FORMS = ["text", "optimised text", "proto", "optimised proto"]


def forms_of(lowered, compiled):
    """In the order of FORMS."""
    (optimised,) = compiled.runtime_executable().hlo_modules()
    return [
        lowered.as_text("hlo", debug_info=True).encode(),
        compiled.as_text().encode(),
        lowered.compiler_ir("hlo").as_serialized_hlo_module_proto(),
        optimised.as_serialized_hlo_module_proto(),
    ]


def on_xla(function, arguments):
    arguments = jax.device_put(arguments, jax.devices("xla_cpu")[0])
    lowered = jax.jit(function, keep_unused=True).lower(*arguments)
    compiled = lowered.compile()
    return forms_of(lowered, compiled), jax.tree.leaves(compiled(*arguments))


def check(folder, source, arguments, expected, *options, tolerance=1e-5):
    (folder / "program").write_bytes(source)
    np.savez(folder / "in.npz", *jax.tree.leaves(arguments))
    paths = ["--input", folder / "in.npz", "--output", folder]
    run(COMMAND, "run", folder / "program", *paths, *options)
    for i, wanted in enumerate(map(np.asarray, expected)):
        actual = np.load(folder / f"{i}.npy").view(wanted.dtype)
        assert actual.shape == wanted.shape
        if jnp.issubdtype(wanted.dtype, jnp.inexact):
            actual, wanted = actual.astype(complex), wanted.astype(complex)
            bound = tolerance * np.abs(wanted[np.isfinite(wanted)]).max()
            np.testing.assert_allclose(actual, wanted, 0, bound, err_msg=f"result {i}")
        else:
            np.testing.assert_array_equal(actual, wanted, f"result {i}")


def many_ops(x, i):
    image, table = (
        x.reshape(1, 1, 4, 6),
        np.arange(6, dtype=np.float32),
    )  # XLA leaves large ones out.
    return [
        lax.top_k(x, 2),
        lax.sort_key_val(x, i, 0),
        (x.T @ jnp.tanh(x * table)).T.reshape(-1),
        jnp.einsum("abc,acd->dba", x.reshape(2, 3, 4), x.reshape(2, 4, 3)),
        lax.conv_general_dilated(
            image, image[..., :2, :3], (1, 2), [(1, 1), (0, 2)], (2, 1), (1, 2)
        ),
        jax.grad(lambda x: lax.reduce_window(x, -jnp.inf, lax.max, (2, 2), (2, 1), "SAME").sum())(
            x
        ),
        lax.pad(x, 7.0, [(1, -1, 1), (0, 2, 0)])[::2, 1:][::-1],
        x[i[0] % 4, 1:4],
        x.at[i[1] % 4].add(1),
        jax.vmap(lambda row, k: row[k % 6])(x, i),
        lax.dynamic_update_slice(x, lax.dynamic_slice(x, (i[0, 0] % 4, 1), (2, 2)), (0, 0)),
        lax.switch(i[0, 0] % 3, [jnp.sin, jnp.cos, lax.erf], x),
        lax.scan(lambda c, row: (c * row + 1, c), x[0], x),
        jnp.argmax(x, 1),
        jnp.fft.irfft(jnp.fft.fft(x) * np.array([1 + 2j, 0, 3, 4j, 5, 6], np.complex64)),
        lax.reduce_precision(lax.optimization_barrier((x, i))[0], 5, 3),
        x[0].astype(jnp.bfloat16) * np.array([1, -2, 3, np.inf, np.nan, 0.5], jnp.bfloat16),
        (i[0].astype(jnp.int4) + np.array([1, -2, 3, 4, -8, 7], jnp.int4)).astype(jnp.int32),
        jnp.where(np.arange(6) % 3 == 0, i, np.array([-1, 2, -3, 4, -5, 2**31 - 1], np.int32)),
        lax.bitcast_convert_type(i, jnp.uint8),
        lax.mulhi(i, i[::-1]),
        lax.mulhi(i.astype(jnp.uint32), i[::-1].astype(jnp.uint32)),
    ]


RNG = np.random.default_rng(0)
ARGUMENTS = RNG.standard_normal((4, 6), np.float32), RNG.integers(-(2**31), 2**31, (4, 6), np.int32)


@pytest.mark.parametrize("form", range(len(FORMS)), ids=FORMS)
def test_many_ops(tmp_path, form):
    forms, expected = on_xla(many_ops, ARGUMENTS)
    check(tmp_path, forms[form], ARGUMENTS, expected)
    check(tmp_path, forms[form], ARGUMENTS, expected, "--no-optimize")


def test_the_benchmark_workloads(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [str(shared("bench")), *sys.path])
    for group in ["arrays", "loops", "models"]:
        importlib.import_module(f"workloads.{group}")
    registry = importlib.import_module("workloads").REGISTRY
    for name in registry if IS_FULL else ["viterbi", "small_gru"]:
        with jax.enable_x64(registry[name].x64):
            function, arguments = registry[name].program()
            forms, expected = on_xla(function, arguments)
        for source in forms:
            check(tmp_path, source, arguments, expected, tolerance=registry[name].tol)


@pytest.mark.parametrize("shardy", [True, False], ids=["shardy", "gspmd"])
def test_sharded_programs(tmp_path, shardy):
    mesh = Mesh(jax.devices("xla_cpu")[:3], "d")
    rows = NamedSharding(mesh, P("d"))

    def local(a, b):
        turned = lax.ppermute(a, "d", [(0, 1), (1, 2), (2, 0)])
        return lax.psum(a, "d") + turned, lax.all_to_all(b, "d", 1, 1, tiled=True)

    def f(x):
        a, b = jax.shard_map(local, mesh=mesh, in_specs=P("d"), out_specs=P("d"))(x, -x)
        return lax.with_sharding_constraint(a @ b.T, rows)

    x = RNG.standard_normal((6, 6), np.float32)
    jax.config.update("jax_use_shardy_partitioner", shardy)
    try:
        lowered = jax.jit(f, in_shardings=rows, out_shardings=rows).lower(x)
        compiled = lowered.compile()
        expected, forms = np.asarray(compiled(x)), forms_of(lowered, compiled)
    finally:
        jax.config.update("jax_use_shardy_partitioner", True)
    for whole in [lowered.as_text().encode(), *forms[::2]]:
        check(tmp_path, whole, [x], [expected])
    for part in forms[1::2]:
        check(tmp_path, part, [x.reshape(3, 2, 6)], [expected.reshape(3, 2, 6)], "--partitions=3")


def results(folder, text, *options, status=0):
    (folder / "m.hlo").write_bytes(text if isinstance(text, bytes) else text.encode())
    report = run(COMMAND, "run", folder / "m.hlo", *options, status=status)
    return report if status else re.findall(r" = (.*)", report)


@pytest.mark.parametrize(
    "groups, sums",
    [
        ("{}", [6, 6, 6, 6]),
        ("{{0,3},{1,2}}", [3, 3, 3, 3]),
        ("[2,2]<=[4]", [1, 1, 5, 5]),
        ("[2,2]<=[2,2]T(1,0)", [2, 4, 2, 4]),
        ("mesh['x'=2,'y'=2] {'x'}", [2, 4, 2, 4]),
        ("mesh['x'=4] {'x':(2)2}", [1, 1, 5, 5]),
        ("mesh['x'=2,'y'=2], device_ids=([2,2]T(1,0)) {'x'}", [1, 1, 5, 5]),
    ],
)
def test_replicas_and_their_groups(tmp_path, groups, sums):
    text = f"""HloModule m, replica_count=4
    sum {{ a = u32[] parameter(0) b = u32[] parameter(1) c = u32[] add(a, b) }}
    ENTRY e {{
      id = u32[] replica-id()
      start = u32[] all-reduce-start(id), replica_groups={groups}, to_apply=sum
      done = u32[] all-reduce-done(start)
    }}"""
    assert results(tmp_path, text) == [str(sums)]


def both_forms(text):
    """The text, and its protocol buffer if the installed XLA can read it."""
    try:
        return [text, _hlo.hlo_module_from_text(text).as_serialized_hlo_module_proto()]
    except jax.errors.JaxRuntimeError:
        assert jax.__version_info__ < (0, 12, 2)
        return [text]


@pytest.mark.parametrize(
    "instruction, expected",
    [
        ("f32[4] fma(p, p, p)", "[2.0, 6.0, 20.0, 72.0]"),
        ("f32[4] exp2(p)", "[2.0, 4.0, 16.0, 256.0]"),
        ("f32[4] log2(p)", "[0.0, 1.0, 2.0, 3.0]"),
        ("f32[] dot-general(p, p), lhs_contracting_dims={0}, rhs_contracting_dims={0}", "85.0"),
        ("f32[4] shuffle(p), dimensions={0}, mode=rotate, shifts={1}", "[2.0, 4.0, 8.0, 1.0]"),
        ("f32[4] shuffle(p), dimensions={0}, mode=rotate, shifts={-5}", "[8.0, 1.0, 2.0, 4.0]"),
        ("pred[4] compare(x, y), direction=LT, order=PARTIAL", "[false, false, false, true]"),
        ("pred[4] compare(x, y), direction=LT, order=TOTAL", "[true, true, false, true]"),
        ("pred[4] compare(x, y), direction=LT, order=WEAK", "[false, false, true, true]"),
        ("pred[4] compare(x, y), direction=LT, type=TOTALORDER", "[true, true, false, true]"),
    ],
)
def test_newer_instructions(tmp_path, instruction, expected):
    text = f"""HloModule m
    ENTRY e {{
      p = f32[4] constant({{1, 2, 4, 8}})
      x = f32[4] constant({{-0.0, -nan, inf, 1}})
      y = f32[4] constant({{0, nan, -nan, 2}})
      r = {instruction}
    }}"""
    for form in both_forms(text):
        assert results(tmp_path, form) == [expected]


def test_a_reduction_to_a_root_that_data_chooses(tmp_path):
    text = """HloModule m, replica_count=3
    sum { a = u32[] parameter(0) b = u32[] parameter(1) c = u32[] add(a, b) }
    ENTRY e {
      id = u32[] replica-id()
      root = s32[1] constant({2})
      r = u32[] collective-reduce(id, root), replica_groups={{0,1,2}}, has_dynamic_root=true,
        to_apply=sum
    }"""
    for form in both_forms(text):
        assert results(tmp_path, form, "--replicas=3")[0].endswith(", 3]")


def test_ragged_all_to_all(tmp_path):
    def exchange(x):
        own, ones = lax.axis_index("d"), jnp.ones(3, np.int32)
        return lax.ragged_all_to_all(x, 0 * x, jnp.arange(3), ones, own * ones, ones, axis_name="d")

    x, mesh = np.arange(9, dtype=np.float32), Mesh(jax.devices("xla_cpu")[:3], "d")
    f = jax.shard_map(exchange, mesh=mesh, in_specs=P("d"), out_specs=P("d"), check_vma=False)
    lowered = jax.jit(f).lower(x)
    assert "ragged-all-to-all" in lowered.as_text("hlo")
    proto = lowered.compiler_ir("hlo").as_serialized_hlo_module_proto()
    for form in lowered.as_text("hlo").encode(), proto:
        check(tmp_path, form, [x], [x.reshape(3, 3).T.ravel()])


def test_a_scaled_product_is_refused(tmp_path):
    text = """HloModule m
    ENTRY e {
      p = f32[4] parameter(0)
      r = f32[] dot(p, p, p), lhs_contracting_dims={0}, rhs_contracting_dims={0},
        block_scaling_config={lhs={scale_idx=2 strides=1 steps=1}}
    }"""
    for form in both_forms(text):
        assert "block_scaling_config is not supported" in results(tmp_path, form, status=2)


BY_HAND = """HloModule by_hand, entry_computation_layout={()->(s32[6]{0}, /*index=1*/f32[2]{0})}

%negation (p: s32[2,3]) -> s32[2,3] { // Its result is column-major.
  %p = s32[2,3]{1,0} parameter(0)
  ROOT %n = s32[2,3]{0,1} negate(s32[2,3]{1,0} %p), metadata={op_name="caf\\303\\251 \\"é\\""}
}

ENTRY %main () -> (s32[6], f32[2]) {
  %c = s32[2,3]{1,0} constant({ /*i0=0*/ {1, 2, 3}, {4, 5, 6} })
  %f = s32[2,3]{0,1} fusion(%c), kind=kLoop, calls=%negation, backend_config={"a":["}"]}
  %flat = s32[6]{0} bitcast(%f)
  %pair = (f32[4], pred[]) constant(({2.5e0, -inf, .5, 7}, true))
  %v = f32[4] get-tuple-element(%pair), index=0
  %least = (f32[2], s32[2]) topk(%v), k=2, largest=false
  %w = f32[2] get-tuple-element(%least), index=0
  ROOT %t = (s32[6]{0}, f32[2]{0}) tuple(%flat, %w), control-predecessors={%v}
}
"""


@pytest.mark.parametrize(
    "text",
    [
        BY_HAND,
        BY_HAND.replace("\n", "\r\n").rstrip(),
        "\ufeff\n```hlo\n" + BY_HAND + "```\n",
        BY_HAND.encode("utf-16"),
        BY_HAND.replace("\n", "\r"),
        BY_HAND.replace(" ", "\xa0").replace("ROOT", "\x1b[1;31mROOT\x1b[0m"),
        BY_HAND.split("\n", 1)[1],
    ],
    ids=["clean", "crlf", "fenced", "utf-16", "cr", "pasted", "headless"],
)
def test_text_as_people_save_it(tmp_path, text):
    assert results(tmp_path, text) == ["[-1, -4, -2, -5, -3, -6]", "[-inf, 0.5]"]


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("bitcast(%f)", "bitcast(%g)", "m.hlo:11:30: the operand g is not defined"),
        ("bitcast(%f)", "fly(%f)", "m.hlo:11:21: the opcode fly is not supported\n    %flat = "),
        ("{4, 5, 6}", "{4, 5}", "m.hlo:9:58: this list has 2 entries"),
        ("k=2", "kk=2", "m.hlo:14:39: the attribute kk is unknown"),
        ("%flat = s32[6]", "%flat = s32[<=6]", "dynamic shapes are not supported"),
        ("%flat = s32[6]", "%flat = s32[7]", "m.hlo:11:3"),
        ("parameter(0)", "parameter(1)", "must be numbered 0 to 0"),
        ("%c = s32[2,3]{1,0}", "%c = s32[2,3]{1,1}", "does not list each dimension once"),
        ("{%v}\n}", "{%v}", "but the text ends here"),
    ],
)
def test_errors_say_where(tmp_path, old, new, message):
    assert message in results(tmp_path, BY_HAND.replace(old, new), status=2)


def test_constants_that_a_dump_left_out_are_random(tmp_path):
    (tmp_path / "m.hlo").write_text("ENTRY e { c = f32[99] constant({...}) n = f32[99] abs(c) }")
    report = run("sh", "-c", '"$0" run "$1" --reference eval 2>&1', COMMAND, tmp_path / "m.hlo")
    assert "leaves out 1 constant" in report and ": equal" in report


def test_a_program_too_large_for_the_machine_says_so(tmp_path):
    text = shared("acceptance/huge-broadcast.hlo").read_text().replace("[80,", "[80000,")
    assert "needs 70000 GiB" in results(tmp_path, text, status=1)
