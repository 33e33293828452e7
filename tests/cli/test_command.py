"""The `redpoll` command."""

import re
import shutil

import pytest
from support import COMMAND, PLUGIN, run

PROGRAM = """
func.func @main(%x: tensor<100xf32>, %i: tensor<3xi32>, %t: !stablehlo.token)
    -> (tensor<2x2xi32>, tensor<100xf32>, tensor<3xi32>, !stablehlo.token, tensor<0xi1>) {
  %0 = stablehlo.iota dim = 0 : tensor<4xi32>
  %1 = stablehlo.multiply %0, %0 : tensor<4xi32>
  %2 = stablehlo.reshape %1 : (tensor<4xi32>) -> tensor<2x2xi32>
  %3 = stablehlo.abs %x : tensor<100xf32>
  %4 = stablehlo.constant dense<> : tensor<0xi1>
  return %2, %3, %i, %t, %4
    : tensor<2x2xi32>, tensor<100xf32>, tensor<3xi32>, !stablehlo.token, tensor<0xi1>
}
"""


@pytest.fixture
def program(tmp_path):
    path = tmp_path / "program.mlir"
    path.write_text(PROGRAM)
    return path


def test_run_prints_results_that_the_seed_decides(program):
    output = run(COMMAND, "run", program)
    lines = output.splitlines()
    assert lines[0] == "result 0: tensor<2x2xi32> = [[0, 1], [4, 9]]"
    assert re.fullmatch(r"result 1: tensor<100xf32> = \[.*, \.\.\., .*\] \(hash \w{16}\)", lines[1])
    assert re.fullmatch(r"result 2: tensor<3xi32> = \[[0-7], [0-7], [0-7]\]", lines[2])
    assert lines[3:] == ["result 3: !stablehlo.token", "result 4: tensor<0xi1> = []"]
    assert run(COMMAND, "run", "--platform=eval", program) == output
    assert run(COMMAND, "run", program, "--seed", "1").splitlines()[1] != lines[1]


def test_run_prints_every_element_on_request(program):
    line = run(COMMAND, "run", program, "--print_literals").splitlines()[1]
    values = [float(text) for text in line.split(" = ")[1].strip("[]").split(",")]
    assert len(set(values)) == 100
    assert 0 <= min(values) < 0.1 and 0.9 < max(values) <= 1


def test_run_prints_a_column_major_result_by_rows(program):
    program.write_text(
        PROGRAM.replace("(tensor<2x2xi32>,", '(tensor<2x2xi32> {mhlo.layout_mode = "{0,1}"},')
    )
    assert "= [[0, 1], [4, 9]]" in run(COMMAND, "run", program)


def test_run_reads_standard_input_and_reports_times(program):
    output = run("sh", "-c", '"$0" run - --iterations 3 <"$1" 2>&1', COMMAND, program)
    assert "[[0, 1], [4, 9]]" in output
    assert re.search(r"compile [\d.]+ [mu]?s, first run .*; 3 more: least .*, median ", output)


def test_run_says_how_much_memory_it_lacks(program):
    kind = f"tensor<{2**50}xi8>"
    program.write_text(f"func.func @main(%x: {kind}) -> {kind} {{ return %x : {kind} }}")
    assert "needs 2097152 GiB" in run(COMMAND, "run", program, status=1)


@pytest.mark.parametrize(
    ("option", "channel"),
    [
        ("--replicas", ""),
        ("--partitions", ", channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>"),
    ],
)
def test_dump_takes_device_counts(program, option, channel):
    program.write_text(f"""func.func @main(%x: tensor<f32>) -> tensor<f32> {{
      %0 = "stablehlo.collective_permute"(%x) {{source_target_pairs = dense<[[0, 3]]>
        : tensor<1x2xi64>{channel}}} : (tensor<f32>) -> tensor<f32>
      return %0 : tensor<f32>
    }}""")
    assert option in run(COMMAND, "dump", program, "--stage", "opt", status=1)
    assert "dense<[0, 3, -1]>" in run(COMMAND, "dump", program, "--stage", "opt", option, 4)


def test_dump_shows_each_stage(program):
    stages = ["read", "opt", "plan", "loop", "asm"]
    dumps = [run(COMMAND, "dump", program, "--stage", stage, "--isa", "avx2") for stage in stages]
    assert all(dumps) and len(set(dumps)) == len(stages)
    assert run(COMMAND, "dump", program) == dumps[0]
    expected = run(COMMAND, "run", program)
    for text in dumps[:2]:
        program.write_text(text)
        assert run(COMMAND, "run", program) == expected


@pytest.mark.parametrize(
    "arguments, message",
    [
        ("", "expected a command"),
        ("fly", "no command 'fly'"),
        ("run", "run needs a file"),
        ("run FILE FILE", "unexpected argument"),
        ("run FILE --stage opt", "no option --stage; see redpoll run --help"),
        ("run FILE --iterations", "--iterations needs a value"),
        ("run FILE --iterations 0", "takes a whole number from 1"),
        ("run FILE --seed 1x", "not '1x'"),
        ("run FILE --platform tpu", "not 'tpu'"),
        ("dump FILE --stage llvm", "--stage takes read, "),
        ("dump -- --missing", "cannot read --missing: No such file"),
        ("dump .", "Is a directory"),
    ],
)
def test_bad_usage_exits_with_2(program, arguments, message):
    words = [program if word == "FILE" else word for word in arguments.split()]
    assert message in run(COMMAND, *words, status=2)


def test_bad_input_exits_with_2_and_a_failure_with_1(program):
    program.write_text(PROGRAM.replace("%0, %0", "%0, %9"))
    assert f"{program}:5:31: in stablehlo.multiply" in run(COMMAND, "run", program, status=2)
    call = "custom_call @absent(%x) : (tensor<100xf32>) ->"
    program.write_text(PROGRAM.replace("abs %x :", call))
    assert "absent" in run(COMMAND, "run", program, status=1)
    assert "cannot write" in run(
        "sh", "-c", '"$0" dump "$1" >/dev/full', COMMAND, program, status=1
    )


def test_help_and_version():
    assert re.fullmatch(r"redpoll \d+\.\d+\.\d+\n", run(COMMAND, "--version"))
    for name in ["run", "dump", "info", "plugin-path"]:
        assert f"redpoll {name}" in run(COMMAND, "--help")
        assert run(COMMAND, name, "--help").startswith(f"Usage: redpoll {name}")
        assert run(COMMAND, "help", name) == run(COMMAND, name, "-h")


@pytest.mark.parametrize(
    "folder",
    [
        "bin",
        "lib",
        "lib64",
        "lib/x86_64-linux-gnu",
        "jax_plugins/redpoll",
        "lib/python3.12/site-packages/jax_plugins/redpoll",
        "lib/python3.11/dist-packages/jax_plugins/redpoll",
    ],
)
def test_plugin_path_finds_an_installed_plugin(tmp_path, folder):
    prefix = tmp_path.resolve() / "a [prefix]"
    (prefix / "bin").mkdir(parents=True)
    link = tmp_path / "link"
    link.symlink_to(shutil.copy(COMMAND, prefix / "bin"))
    assert "install redpoll again" in run(link, "plugin-path", REDPOLL_PLUGIN=None, status=1)

    plugin = prefix / folder / "libredpoll_pjrt.so"
    plugin.parent.mkdir(parents=True, exist_ok=True)
    plugin.touch()
    assert run(link, "plugin-path", REDPOLL_PLUGIN=None) == f"{plugin}\n"
    assert run(link, "plugin-path", REDPOLL_PLUGIN=PLUGIN) == f"{PLUGIN.resolve()}\n"
