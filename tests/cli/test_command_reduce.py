"""`redpoll reduce`, against a plugin that gets sines wrong (tests/support/plugins/faulty.c)."""

import json
import os
import random
import re
import signal
import subprocess

import numpy as np
import pytest
from support import COMMAND, PLUGIN, run

FAULTY = PLUGIN.parent / "tests/libfaulty_plugin.so"
T = "tensor<16x16xf32>"


def long_program(path, seed, size=500):
    """Random bounded ops, one of which is a sine."""
    rng = random.Random(seed)
    names, lines, faulty = ["%x", "%y"], [], rng.randrange(size // 5, size - size // 5)
    for i in range(size):
        a, b = names[-1], rng.choice(names[-30:])
        op = rng.choice(
            [
                f"add {a}, {b} : {T}",
                f"subtract {a}, %x : {T}",
                f"multiply {a}, %y : {T}",
                f"maximum {a}, {b} : {T}",
                f"transpose {a}, dims = [1, 0] : ({T}) -> {T}",
                f"reverse {a}, dims = [0] : {T}",
                f"dot_general {a}, %y, contracting_dims = [1] x [0] : ({T}, {T}) -> {T}",
            ]
        )
        op = f"sine {a} : {T}" if i == faulty else op if i % 3 else f"tanh {a} : {T}"
        lines.append(f"  %{i} = stablehlo.{op}")
        names.append(f"%{i}")
    results, types = ", ".join(names[::-10]), ", ".join([T] * len(names[::-10]))
    lines.append(f"  return {results} : {types}")
    path.write_text("\n".join([f"func.func @main(%x: {T}, %y: {T}) -> ({types}) {{", *lines, "}"]))
    return path


def reduce(program, *options, fault="wrong"):
    out = program.with_name("small.mlir")
    report = run(COMMAND, "reduce", program, "-o", out, "--json", *options, FAULT=fault)
    return json.loads(report), out.read_text()


def ops(text):
    return re.findall(r"= \"?(?:stablehlo|func)\.(\w+)", text)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("fault", ["wrong", "crash", "error"])
def test_one_fault_in_500_ops(tmp_path, fault, seed):
    program = long_program(tmp_path / "long.mlir", seed)
    report, text = reduce(program, "--platform", FAULTY, fault=fault)
    assert report["failure"] == {"wrong": "mismatch"}.get(fault, fault)
    assert report["ops_before"] == 500 and ops(text) == ["sine"]
    assert set(re.findall(r"tensor<(.*?)>", text)) <= {"1x1xf32", "2x2xf32"}
    inputs = ["--input", report["arguments"]] if report["arguments"] else []
    again = [COMMAND, "run", report["output"], "--platform", FAULTY, "--reference=eval", *inputs]
    run(*again, FAULT=fault, status=-signal.SIGSEGV if fault == "crash" else 1)


def chain(size, first):
    ops = ("sine" if i == size // 2 else "negate" for i in range(size))
    return "\n".join(
        f"%{i} = stablehlo.{op} {f'%{i - 1}' if i else first} : tensor<f32>"
        for i, op in enumerate(ops)
    )


def test_a_long_loop_is_not_tried_one_small_change_at_a_time(tmp_path):
    """Each of its counts offers four changes, and none of them helps."""
    counts = [f"%c{i} = stablehlo.constant dense<{i + 2}> : tensor<i32>" for i in range(500)]
    program = f"""func.func @main(%x: tensor<f32>, %go: tensor<i1>) -> tensor<f32> {{
      %end = stablehlo.while(%y = %x) : tensor<f32>
      cond {{ stablehlo.return %go : tensor<i1> }} do {{
        {" ".join(counts)}
        {chain(17_000, "%y")}
        stablehlo.return %16999 : tensor<f32>
      }}
      return %end : tensor<f32>
    }}"""
    (tmp_path / "loop.mlir").write_text(program)
    script = 'works() { ! { grep -q sine "$1" && grep -q while "$1"; }; }; works'
    report, text = reduce(tmp_path / "loop.mlir", "--script", script)
    assert ops(text) == ["while", "sine"] and report["tries"] < 200 and not report["gave_up"]


@pytest.mark.full
def test_a_large_program_that_cannot_shrink_is_given_up(tmp_path):
    head = "func.func @main(%x: tensor<f32>) -> tensor<f32> {"
    (tmp_path / "a.mlir").write_text(f"{head}{chain(17_000, '%x')} return %16999 : tensor<f32> }}")
    script = 'works() { [ $(grep -c negate "$1") -lt 16999 ]; }; works'
    report, _ = reduce(tmp_path / "a.mlir", "--script", script)
    assert report["ops"] == 17_000 and report["tries"] < 500 and report["gave_up"]


def test_a_hang(tmp_path):
    program = long_program(tmp_path / "long.mlir", 0, size=6)
    report, text = reduce(program, "--platform", FAULTY, "--timeout", 0.5, fault="hang")
    assert report["failure"] == "hang" and ops(text) == ["sine"]


# The sine's argument is so small that tanh is as good, except for one element late in the loop.
LATE_FAULT = """HloModule late
wave {
  x = f32[100] parameter(0)
  ROOT y = f32[100] sine(x)
}
body {
  state = (s32[], f32[100], f32[100]) parameter(0)
  i = s32[] get-tuple-element(state), index=0
  x = f32[100] get-tuple-element(state), index=1
  one = s32[] constant(1)
  next = s32[] add(i, one)
  twice = f32[100] add(x, x)
  y = f32[100] call(twice), to_apply=wave
  ROOT new = (s32[], f32[100], f32[100]) tuple(next, twice, y)
}
test {
  state = (s32[], f32[100], f32[100]) parameter(0)
  i = s32[] get-tuple-element(state), index=0
  limit = s32[] constant(30)
  ROOT go = pred[] compare(i, limit), direction=LT
}
ENTRY main {
  x = f32[100] parameter(0)
  zero = s32[] constant(0)
  start = (s32[], f32[100], f32[100]) tuple(zero, x, x)
  ROOT end = (s32[], f32[100], f32[100]) while(start), condition=test, body=body
}
"""


def test_a_fault_that_needs_certain_values_keeps_them(tmp_path):
    (tmp_path / "late.hlo").write_text(LATE_FAULT)
    np.save(tmp_path / "x.npy", np.where(np.arange(100) == 37, 3 * 2.0**-30, 0).astype(np.float32))
    options = ["--platform", FAULTY, "--input", tmp_path / "x.npy", "--abs-error", 0.5]
    report, text = reduce(tmp_path / "late.hlo", *options)
    assert ops(text) == ["sine"] and "tensor<1xf32>" in text
    assert np.load(report["arguments"])["in0"].tolist() == [3.0]


def test_a_script_decides_and_loops_get_shorter(tmp_path):
    (tmp_path / "late.hlo").write_text(LATE_FAULT)
    script = tmp_path / "a script"
    script.write_text('! { grep -q "$1" "$2" && grep -q while "$2" && grep -q "add.*f32" "$2"; }')
    report, text = reduce(tmp_path / "late.hlo", "--script", f"sh '{script}' compare")
    assert report["failure"] == "script" and report["arguments"] is None
    assert sorted(set(ops(text)) - {"constant"}) == ["add", "compare", "while"]
    assert "30" not in text and "100x" not in text


def test_ctrl_c_keeps_the_best_so_far(tmp_path):
    program, out = long_program(tmp_path / "long.mlir", 0), tmp_path / "small.mlir"
    script = (
        'slow() { grep -q sine "$1" || return 0; [ $(wc -l <"$1") -gt 99 ] || sleep 600; false; }'
    )
    command = [
        COMMAND,
        "reduce",
        program,
        "-o",
        out,
        "--script",
        script + "; slow",
        "--timeout=600",
    ]
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(scratch)}, **pipes) as child:
        assert child.stderr.readline().startswith("500 ops; script")
        while int(child.stderr.readline().split()[0]) == 500:
            pass
        child.send_signal(signal.SIGINT)
        assert child.stdout.read().startswith("interrupted")
    assert child.returncode == 130 and not list(scratch.iterdir())
    assert "sine" in ops(out.read_text()) and len(ops(out.read_text())) < 500
    run(COMMAND, "run", out)


def test_passes_names_the_one_that_changes_the_answer(tmp_path):
    program = tmp_path / "fused.mlir"
    program.write_text(
        f"func.func @main(%x: {T}, %y: {T}) -> {T} {{ %0 = stablehlo.multiply %x, %y : {T}\n"
        f"%1 = stablehlo.add %0, %y : {T}\n return %1 : {T} }}"
    )
    exact = [program, "--passes", "--max-ulp", 0]
    assert "answer is fuse-multiply-adds" in run(COMMAND, "reduce", *exact)
    assert "no pass" in run(COMMAND, "reduce", *exact, "--no-optimize", status=1)
    report, text = reduce(*exact)
    assert report["pass"] == "fuse-multiply-adds" and ops(text) == ["multiply", "add"]
    assert "nothing to reduce" in run(COMMAND, "reduce", program, "-o", tmp_path / "x", status=1)
    assert "would overwrite" in run(COMMAND, "reduce", program, "-o", program, status=2)
