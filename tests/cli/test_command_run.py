"""`redpoll run`: arrays in and out, references, other plugins and checks."""

import io
import json
import zipfile

import ml_dtypes
import numpy as np
import pytest
from support import COMMAND, PLUGIN, run


def identity(folder, *kinds):
    """A program that returns its arguments."""
    types = [kind if kind[0] == "!" else f"tensor<{kind}>" for kind in kinds]
    names = [f"%a{i}" for i in range(len(types))]
    parameters = ", ".join(f"{n}: {t}" for n, t in zip(names, types, strict=True))
    path = folder / "identity.mlir"
    path.write_text(
        f"func.func @main({parameters}) -> ({', '.join(types)}) {{\n"
        f"  return {', '.join(names)} : {', '.join(types)}\n}}"
    )
    return path


MATRIX = np.arange(6, dtype=np.float32).reshape(2, 3)
ARRAYS = {
    "2x3xf32": np.asfortranarray(MATRIX),
    "3xi64": np.array([1, -2, 2**40], ">i8"),
    "2xcomplex<f32>": np.array([1 + 2j, -3j], ">c8"),
    "i1": np.array(True),
    "0x2xui8": np.zeros((0, 2), np.uint8),
    "2xbf16": np.array([1.5, -2], ml_dtypes.bfloat16),
    "2xf8E5M2": np.array([1.5, -2], ml_dtypes.float8_e5m2),
    "2xi4": np.array([7, -8], ml_dtypes.int4),
    "70000xi32": np.arange(70000, dtype=np.int32) % 1000,
    "20000xf64": np.random.default_rng(0).standard_normal(20000),
    "70000xui8": np.random.default_rng(0).integers(0, 256, 70000, np.uint8),
    "9000xf16": np.zeros(9000, np.float16),
}


@pytest.mark.parametrize("platform", ["cpu", "eval", PLUGIN], ids=["cpu", "eval", "plugin"])
@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_arrays_come_back_as_they_went_in(tmp_path, save, platform):
    program, out = identity(tmp_path, *ARRAYS), tmp_path / "new" / "out"
    save(tmp_path / "in.npz", *ARRAYS.values())
    common = [COMMAND, "run", program, "--platform", platform]
    run(*common, "--input", tmp_path / "in.npz", "--output", out)
    for i, array in enumerate(ARRAYS.values()):
        result = np.load(out / f"{i}.npy")
        if array.dtype.type.__module__ == "ml_dtypes":
            result = result.view(array.dtype)
        assert result.dtype == array.dtype.newbyteorder("=")
        assert result.shape == array.shape and (result == array).all()
    # A directory is read in the order of its numbers, in which 10 follows 9.
    assert "agrees" in run(*common, "--input", out, "--expect", tmp_path / "in.npz", "--max-ulp", 0)


def test_one_archive_holds_inputs_and_results_and_tokens_need_none(tmp_path):
    program, case = identity(tmp_path, "!stablehlo.token", "2x3xf32"), tmp_path / "case.npz"
    np.savez(case, out0=MATRIX + 1, in0=MATRIX)
    report = run(COMMAND, "run", program, "--input", case, "--expect", case, status=1)
    assert "6 of 6 elements differ; the worst, at [0, 0], is 0.0 for 1.0" in report


def saved(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


def zipped(content, method):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", method) as archive:
        archive.writestr("x.npy", content)
    return stream.getvalue()


def with_size(archive, size):
    """The directory gives another size for the one member."""
    at = archive.rindex(b"PK\1\2") + 24
    return archive[:at] + size.to_bytes(4, "little") + archive[at + 4 :]


GOOD = saved(MATRIX)
DEFLATED = zipped(GOOD, zipfile.ZIP_DEFLATED)


@pytest.mark.parametrize(
    "content, message",
    [
        (b"1,2,3", "is not a NumPy file"),
        (GOOD[:20], "is truncated"),
        (GOOD[:-1], "has 23 bytes of data, but a tensor<2x3xf32> takes 24"),
        (GOOD.replace(b"(2, 3)", b"(2,-3)"), "the shape is impossible"),
        (saved(MATRIX.T), "holds a tensor<3x2xf32>, but parameter 0 is a tensor<2x3xf32>"),
        (saved(MATRIX.astype(float)), "holds a tensor<2x3xf64>"),
        (saved(np.array(["a"])), "not a type of number"),
        (saved(np.zeros(1, [("a", "f4")])), "records are not supported"),
        (zipped(GOOD, zipfile.ZIP_STORED).replace(b"descr", b"descx"), "truncated or damaged"),
        (DEFLATED[:-9], "truncated or damaged"),
        (DEFLATED[:35] + b"\7" + DEFLATED[36:], "truncated or damaged"),  # No such type of block.
        (with_size(DEFLATED, 0), "truncated or damaged"),
        (with_size(DEFLATED, len(GOOD) - 1), "truncated or damaged"),
        (with_size(DEFLATED, len(GOOD) + 1), "truncated or damaged"),
        (zipped(GOOD, zipfile.ZIP_BZIP2), "not deflated"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_array_exits_with_2(tmp_path, content, message):
    (tmp_path / "x").write_bytes(content)
    program = identity(tmp_path, "2x3xf32")
    assert message in run(COMMAND, "run", program, "--input", tmp_path / "x", status=2)


def test_only_archives_need_zlib(tmp_path):
    (tmp_path / "libz.so.1").touch()
    (tmp_path / "x.npy").write_bytes(GOOD)
    (tmp_path / "x.npz").write_bytes(DEFLATED)
    command = [COMMAND, "run", identity(tmp_path, "2x3xf32"), "--input"]
    run(*command, tmp_path / "x.npy", "--output", tmp_path, LD_LIBRARY_PATH=tmp_path)
    assert (np.load(tmp_path / "0.npy") == MATRIX).all()
    report = run(*command, tmp_path / "x.npz", status=2, LD_LIBRARY_PATH=tmp_path)
    assert "cannot load zlib, which .npz files need" in report


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("half_pair, half_unit", [("", b""), ("\ud83d", b""), ("", b"\n")])
def test_utf16_keeps_every_character(tmp_path, encoding, half_pair, half_unit):
    text = '\ufefffunc.func @main() {\n  "é€😀' + half_pair + '!.op"() : () -> ()\n  return\n}'
    (tmp_path / "x").write_bytes(text.encode(encoding, "surrogatepass") + half_unit)
    assert "é€😀!.op" in run(COMMAND, "run", tmp_path / "x", status=2)


def test_a_missing_array_exits_with_2(tmp_path):
    np.save(tmp_path / "x.npy", MATRIX)
    program = identity(tmp_path, "2x3xf32", "f32")
    report = run(COMMAND, "run", program, "--input", tmp_path / "x.npy", status=2)
    assert "has 2 parameters, but the files hold 1 array" in report


@pytest.mark.parametrize(
    "bounds, mismatches, worst",
    [
        ("", 1, [1, 1]),
        ("--abs_error_bound=0.5", 0, [1, 1]),
        ("--abs-error 0 --rel-error 0.2", 1, [0, 0]),
        ("--max-ulp 2", 3, [1, 1]),
        ("--max-ulp 3", 2, [1, 1]),
    ],
)
def test_bounds_decide_what_differs(tmp_path, bounds, mismatches, worst):
    expected = np.array([[0, 1, np.nan], [np.inf, 4, -0.0]], np.float32)
    actual = np.array([[1e-4, 1 + 3 * 2**-23, np.nan], [np.inf, 4.5, 0]], np.float32)
    case = tmp_path / 'a "case"\n\udcff.npz'
    np.savez(case, in0=actual, out0=expected)
    arguments = ["run", identity(tmp_path, "2x3xf32"), "--input", case, "--expect", case, "--json"]
    report = json.loads(run(COMMAND, *arguments, *bounds.split(), status=int(mismatches > 0)))
    (comparison,) = report["results"][0]["comparisons"]
    assert comparison["with"] == str(case).replace("\udcff", "\ufffd")
    assert (comparison["mismatches"], comparison["worst"]["index"]) == (mismatches, worst)
    assert worst != [1, 1] or comparison["worst"]["ulps"] == 2**20
    assert report["results"][0]["values"][1] == ["inf", 4.5, 0]


def test_a_reference_is_a_platform_or_a_plugin(tmp_path):
    program = tmp_path / "layouts.mlir"
    kind = 'tensor<2x3xf32> {mhlo.layout_mode = "{0,1}"}'
    program.write_text(
        f"func.func @main(%x: {kind}, %y: tensor<2x3xf32> {{jax.buffer_donor}}) -> ({kind}) {{"
        "%0 = stablehlo.subtract %x, %y : tensor<2x3xf32> return %0 : tensor<2x3xf32> }"
    )
    for reference in ["Interpreter", PLUGIN]:
        report = run(COMMAND, "run", program, f"--reference_platform={reference}", "--max-ulp=0")
        assert ": equal\ncpu agrees with" in report
    assert "agrees" in run(
        COMMAND, "run", program, "--platform", PLUGIN, "--reference=eval", "--iterations=2"
    )
    assert "cannot load the plugin" in run(COMMAND, "run", program, "--platform", program, status=1)


CHECKS = """
func.func @passing() {
  %0 = stablehlo.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %1 = stablehlo.add %0, %0 : tensor<2xf32>
  %2 = stablehlo.constant dense<[2.0000002, 4.0]> : tensor<2xf32>
  check.expect_eq_const %1, dense<[2.0, 4.0]> : tensor<2xf32>
  check.expect_almost_eq_const %1, dense<3.0> : tensor<2xf32> {tolerance = 1.0 : f64}
  check.expect_almost_eq %1, %2 : tensor<2xf32>
  check.expect_close %1, %2, max_ulp_difference = 1 : tensor<2xf32>, tensor<2xf32>
  "check.expect_eq"(%1, %1) : (tensor<2xf32>, tensor<2xf32>) -> ()
  func.return
}

// -----

func.func private @inner(%a: tensor<f32>, %b: tensor<f32>) {
  stablehlo.custom_call @check.expect_close(%a, %b) {has_side_effect = true}
    : (tensor<f32>, tensor<f32>) -> ()
  return
}
func.func @main() -> tensor<f32> {
  %0 = stablehlo.constant dense<1.0> : tensor<f32>
  %1 = stablehlo.constant dense<1.0005> : tensor<f32>
  call @inner(%0, %0) : (tensor<f32>, tensor<f32>) -> ()
  call @inner(%0, %1) : (tensor<f32>, tensor<f32>) -> ()
  check.expect_almost_eq %0, %1 : tensor<f32>
  return %0 : tensor<f32>
}
"""


@pytest.mark.parametrize("platform", ["cpu", PLUGIN], ids=["cpu", "plugin"])
def test_checks_are_honoured(tmp_path, platform):
    program = tmp_path / "checks.mlir"
    program.write_text(CHECKS.split("// -----")[0])
    assert run(COMMAND, "run", program, "--platform", platform) == "checks: 5 passed, 0 failed\n"
    program.write_text(CHECKS)
    report = run(COMMAND, "run", program, "--platform", platform, "--split-input-file", status=1)
    assert f"check.expect_close at {program}:17:3: 1 of 1 elements differ" in report
    assert f"check.expect_almost_eq at {program}:26:3" in report
    assert report.endswith("checks: 1 passed, 2 failed\n")


def test_info():
    info = json.loads(run(COMMAND, "info", "--json", REDPOLL_THREADS=3))
    assert info["threads"] == 3 and {"cpu", "eval"} <= set(info["platforms"])
    assert info["isa"] in info["supported_isas"] and info["plugin"] == str(PLUGIN.resolve())
    assert f"redpoll {info['version']}\n" == run(COMMAND, "--version")
    assert info["isa"] in run(COMMAND, "info")


def test_a_saved_run_can_be_replayed(tmp_path):
    program, saved = identity(tmp_path, "5xf32", "3xi8"), tmp_path / "run.npz"
    run(COMMAND, "run", program, "--seed", 3, f"--output_literals_file={saved}")
    assert list(np.load(saved)) == ["in0", "in1", "out0", "out1"]
    replay = [COMMAND, "run", program, "--expect", saved]
    assert "agrees" in run(*replay, f"--input_literals_file={saved}")
    assert "differs" in run(*replay, status=1)
    assert "overwrite" in run(COMMAND, "run", program, "--save", program, status=2)


def test_made_up_arguments_can_be_wide_or_zero(tmp_path):
    program, saved = identity(tmp_path, "999xf32", "999xf8E4M3FN"), tmp_path / "run.npz"
    run(COMMAND, "run", program, "--use_large_float_range", "--save", saved)
    sizes = np.abs(np.load(saved)["in0"])
    assert np.isfinite(sizes).all() and sizes.max() > 1e30 and sizes.min() < 1e-30
    assert np.isfinite(np.load(saved)["in1"].view(ml_dtypes.float8_e4m3fn)).all()
    run(COMMAND, "run", program, "--random_init_input_literals=false", "--save", saved)
    assert not np.load(saved)["in0"].any()


@pytest.mark.parametrize("platform", ["cpu", PLUGIN], ids=["cpu", "plugin"])
def test_varied_seeds_go_on_to_the_first_failure(tmp_path, platform):
    program, saved = identity(tmp_path, "5xf32"), tmp_path / "run.npz"
    command = [COMMAND, "run", program, "--platform", platform]
    varied = [*command, "--different_random_seeds", "--iterations=4"]
    reports = run(*varied, "--reference", "eval", "--json").splitlines()
    assert len({json.dumps(json.loads(report)["results"]) for report in reports}) == 4
    run(*command, "--save", saved)
    output = run(*varied, "--expect", saved, status=1)
    assert "seed 1" in output and "seed 2" not in output


def test_dump_runs_the_passes_that_it_is_given(tmp_path):
    program = tmp_path / "fma.mlir"
    program.write_text(
        "func.func @main(%x: tensor<9xf32>) -> tensor<9xf32> {\n"
        "  %0 = stablehlo.multiply %x, %x : tensor<9xf32>\n"
        "  %1 = stablehlo.add %0, %x : tensor<9xf32>\n  return %1 : tensor<9xf32>\n}"
    )
    earlier, last = run(COMMAND, "dump", "--list-passes").split(), "fuse-multiply-adds"
    earlier = earlier[: earlier.index(last)]
    assert "multiply" in run(COMMAND, "dump", program, "--passes", ",".join(earlier))
    assert "multiply" not in run(COMMAND, "dump", program, f"--passes={last}")
    assert last in run(COMMAND, "dump", program, "--passes=dce", status=2)
