"""The GPU back ends without a GPU: OpenCL on PoCL, and CUDA and ROCm through their compilers and
on the simulator in tests/support/simulator. tests/hardware is for a machine that has one."""

import ctypes
import importlib.util
import math
import os
import random
import re
import sys
from pathlib import Path

import jax
import pytest
from conformance import KNOWN_FAILURES, SPOILT_BY_JAXLIB
from gpu_support import (
    KERNEL_CHECKS,
    LIBRARY_CHECKS,
    check_pjrt_execute,
    need,
    plugin,
    settings_for,
)
from support import COMMAND, IS_FULL, PLUGIN, ROOT, run, run_python, shared

HERE = Path(__file__).parent
SMALL_LIMITS = "x=3,y=2,threads=8,shared=1024,addresses=3"
LAUNCH = re.compile(r"^k\d+ grid=\((\d+),(\d+),(\d+)\) block=\((\d+),1,1\)", re.MULTILINE)

# A program with a kernel of each kind, none of a round size.
EVERY_KERNEL = """
func.func @main(%x: tensor<37x53xf32>, %w: tensor<53x41xf32>, %at: tensor<45x1xi32>)
    -> (tensor<37x41xf32>, tensor<37xf32>, tensor<37x53xf32>, tensor<37x53xi32>) {
  %low = stablehlo.constant dense<-9.0> : tensor<f32>
  %0 = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0]
      : (tensor<37x53xf32>, tensor<53x41xf32>) -> tensor<37x41xf32>
  %1 = stablehlo.reduce(%x init: %low) applies stablehlo.maximum across dimensions = [1]
      : (tensor<37x53xf32>, tensor<f32>) -> tensor<37xf32>
  %2 = "stablehlo.sort"(%x) <{dimension = 1 : i64}> ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %less = stablehlo.compare LT, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %less : tensor<i1>
  }) : (tensor<37x53xf32>) -> tensor<37x53xf32>
  %zeros = stablehlo.constant dense<0> : tensor<37x53xi32>
  %updates = stablehlo.iota dim = 1 : tensor<45x53xi32>
  %3 = "stablehlo.scatter"(%zeros, %at, %updates) <{scatter_dimension_numbers = #stablehlo.scatter<
      update_window_dims = [1], inserted_window_dims = [0], scatter_dims_to_operand_dims = [0],
      index_vector_dim = 1>}> ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %sum = stablehlo.add %a, %b : tensor<i32>
    stablehlo.return %sum : tensor<i32>
  }) : (tensor<37x53xi32>, tensor<45x1xi32>, tensor<45x53xi32>) -> tensor<37x53xi32>
  return %0, %1, %2, %3 : tensor<37x41xf32>, tensor<37xf32>, tensor<37x53xf32>, tensor<37x53xi32>
}
"""


@pytest.fixture
def every_kernel(tmp_path):
    path = tmp_path / "every_kernel.mlir"
    path.write_text(EVERY_KERNEL)
    return path


def dump(path, platform, stage, **settings):
    return run(COMMAND, "dump", path, "--platform", platform, "--stage", stage, **settings)


def launches(path, platform, **settings):
    text = dump(path, platform, "launch", **settings)
    return [tuple(map(int, numbers)) for numbers in LAUNCH.findall(text)]


def sampled_cases():
    cases = sorted(shared("stablehlo/cases").glob("*.mlir"))
    return random.Random(0).sample(cases, 100 if IS_FULL else 24)


@pytest.mark.parametrize("platform", ["cuda", "rocm", "opencl"])
def test_the_huge_broadcast_has_a_legal_plan(platform):
    path = shared("acceptance/huge-broadcast.hlo")
    ((x, y, z, threads),) = launches(path, platform)
    stores = len(re.findall(r"\] = \(u16\)", dump(path, platform, "source")))
    assert 0 <= x * y * z * threads * stores - 80 * 7 * 8192 * 8192 < y * z * threads * stores
    assert x < 2**31 and max(y, z) <= 65535 and threads <= 1024
    assert y == 1 if platform == "cuda" else x * threads < 2**32 and y >= 3


def test_what_cannot_fit_is_an_error_that_names_the_op(every_kernel):
    message = dump(every_kernel, "cuda", "launch", status=1, REDPOLL_GPU_LIMITS="x=1,y=1,z=2")
    assert re.search(r"do not fit the device's grid of 1 x 1 x 2.* at \S+mlir:\d+", message, re.S)


def test_nothing_is_launched_for_no_elements(tmp_path):
    path, kind = tmp_path / "empty.mlir", "tensor<0x9xf32>"
    path.write_text(
        f"func.func @main(%x: {kind}) -> {kind} {{\n"
        f"  %0 = stablehlo.tanh %x : {kind}\n  return %0 : {kind}\n}}"
    )
    assert dump(path, "rocm", "launch") == ""


def test_plain_products_go_to_cublas(every_kernel):
    assert "blas tensor<37x41xf32>" in dump(every_kernel, "cuda", "launch")
    assert "blas" not in dump(every_kernel, "rocm", "launch").replace(str(every_kernel), "")


@pytest.mark.parametrize("platform", ["opencl", "cuda", "rocm"])
def test_grids_of_three_dimensions_give_the_right_values(platform, every_kernel):
    settings = settings_for(platform) | {"REDPOLL_GPU_LIMITS": SMALL_LIMITS + ",blas=0"}
    plans = launches(every_kernel, platform, **settings)
    assert len(plans) >= 5 and all(y > 1 and z > 1 for _, y, z, _ in plans)
    assert any(math.prod(plan) > 37 * 53 for plan in plans)
    run(COMMAND, "run", every_kernel, "--platform", platform, "--reference", "eval", **settings)


@pytest.mark.timeout(1800)
def test_conformance_cases_on_opencl():
    names = [path.stem for path in sampled_cases()]
    pattern = f"^({'|'.join(map(re.escape, names))})$"
    command = [sys.executable, shared("stablehlo/check.py"), "-k", pattern, "--allow", len(names)]
    output = run(*command, **settings_for("opencl"))
    failures = set(re.findall(r"^FAIL (\S+):", output, re.MULTILINE))
    assert "redpoll" in output and "(opencl" in output
    assert failures <= KNOWN_FAILURES.keys() | SPOILT_BY_JAXLIB, output
    assert f"{len(names) - len(failures)} passed" in output


def sampled_source(platform, every_kernel):
    """One translation unit with a namespace for each program: a compiler is slow to start."""
    bodies = []
    for number, path in enumerate([every_kernel, *sampled_cases()]):
        source = dump(path, platform, "source", REDPOLL_GPU_LIMITS="blas=0")
        prelude, _, kernels = source.partition("\n\n")
        kernels = re.sub(r"^(KERNEL\(\d+\)) k", rf"\1 case{number}_k", kernels, flags=re.MULTILINE)
        bodies.append(f"namespace case{number} {{\n{kernels}}}")
    source = "\n".join([prelude, *bodies])
    return source, re.findall(r"\bcase\d+_k\d+", source)


def find_nvrtc():
    spec = importlib.util.find_spec("nvidia")
    for root in spec.submodule_search_locations if spec else ():
        for path in Path(root).glob("*/lib/libnvrtc.so.12"):
            return path
    pytest.skip("needs NVRTC, from the package nvidia-cuda-nvrtc-cu12")


def test_cuda_source_compiles_with_nvrtc(every_kernel):
    nvrtc, program, size = ctypes.CDLL(str(find_nvrtc())), ctypes.c_void_p(), ctypes.c_size_t()
    source, names = sampled_source("cuda", every_kernel)

    def fetch(what):
        assert getattr(nvrtc, f"nvrtcGet{what}Size")(program, ctypes.byref(size)) == 0
        data = ctypes.create_string_buffer(size.value)
        assert getattr(nvrtc, f"nvrtcGet{what}")(program, data) == 0
        return data.raw

    assert (
        nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"k", 0, None, None) == 0
    )
    options = (ctypes.c_char_p * 3)(
        b"--gpu-architecture=sm_90", b"--fmad=false", b"--disable-warnings"
    )
    assert nvrtc.nvrtcCompileProgram(program, 3, options) == 0, fetch("ProgramLog").decode()
    binary = fetch("CUBIN")
    # The architecture is a byte of the ELF header's flags, which one depending on its ABI version.
    assert binary.startswith(b"\x7fELF") and binary[48 + (binary[8] >= 8)] == 90
    assert len(names) > 20 and all(f".text.{name}\0".encode() in binary for name in names)


def test_hip_source_compiles_with_clang(every_kernel, tmp_path):
    need("clang")
    source, names = sampled_source("rocm", every_kernel)
    (tmp_path / "kernels.hip").write_text(source)
    options = ["--offload-arch=gfx90a", "--cuda-device-only", "-nogpuinc", "-nogpulib", "-O3", "-w"]
    assembly = run("clang", "-x", "hip", *options, "-S", "-o", "-", tmp_path / "kernels.hip")
    assert len(names) > 20 and all(f".amdhsa_kernel {name}\n" in assembly for name in names)


def test_the_demo_trains_on_opencl():
    settings_for("opencl")
    output = run(sys.executable, ROOT / "examples" / "demo.py", "opencl")
    loss = re.search(r"^redpoll .* us +(\S+)$", output, re.MULTILINE)[1]
    assert "(opencl" in output and float(loss) < 0.1


RUNTIME = ["control_flow", "buffers", "errors", "callbacks", "handlers"]
ANYWHERE = [*KERNEL_CHECKS, *LIBRARY_CHECKS]


@pytest.mark.parametrize(
    ("platform", "checks"),
    [
        ("cuda", [*KERNEL_CHECKS, *RUNTIME, "sharing", "cache", "recordings", "unfinished"]),
        ("cuda", LIBRARY_CHECKS),
        ("opencl", [*RUNTIME, "on_the_host"]),
        pytest.param("cuda", ["other_element_types"], marks=pytest.mark.full),
        pytest.param("opencl", ANYWHERE, marks=pytest.mark.full),
        pytest.param(
            "rocm", [*ANYWHERE, "control_flow", "buffers", "callbacks"], marks=pytest.mark.full
        ),
    ],
    ids=["cuda", "cuda-libraries", "opencl-runtime", "cuda-types", "opencl-ops", "rocm"],
)
def test_under_jax(platform, checks, tmp_path):
    settings = settings_for(platform) | {"HANDLER_PLATFORM": platform.replace("cuda", "CUDA")}
    if "handlers" in checks:
        need("c++")
        settings["HANDLERS"] = tmp_path / "handlers.so"
        options = ["-std=c++17", "-shared", "-fPIC", "-w", f"-D{platform.upper()}"]
        source, include = HERE / "gpu_handlers.cc", jax.ffi.include_dir()
        run("c++", *options, f"-I{include}", source, "-o", settings["HANDLERS"], "-ldl")
    assert (
        run(sys.executable, ROOT / "tests/support/gpu_checks.py", *checks, **settings).split()
        == checks
    )


@pytest.mark.parametrize("fuel", [0, 1, 50])
def test_loops_pause_anywhere(fuel):
    settings = settings_for("cuda") | {"REDPOLL_GPU_LIMITS": f"fuel={fuel},threads=8"}
    checks = ["small_loops", "control_flow"]
    script = ROOT / "tests/support/gpu_checks.py"
    assert run(sys.executable, script, *checks, **settings).split() == checks


def test_pjrt_execute_on_the_simulator(tmp_path):
    check_pjrt_execute(tmp_path, **settings_for("cuda"))


@pytest.fixture
def small_program(tmp_path):
    path, kind = tmp_path / "small.mlir", "tensor<9xf32>"
    path.write_text(
        f"func.func @main(%x: {kind}) -> {kind} {{\n"
        f"  %0 = stablehlo.add %x, %x : {kind}\n  return %0 : {kind}\n}}"
    )
    return path


@pytest.mark.parametrize(
    ("gpu", "driver", "failure"),
    [
        (87, 13000, None),  # From machine code for 8.6.
        (150, 13000, None),  # From PTX.
        (90, 12020, "got machine code for sm_90"),
        (70, 13000, "got machine code for sm_70"),
        (150, 12090, "got PTX for .target sm_12"),
        (150, 12020, "NVRTC 12.9 makes nothing that runs with this GPU and driver"),
        (35, 12020, "no NVRTC suits a GPU of compute capability 3.5 and a driver for CUDA 12.2"),
    ],
)
def test_nvrtc_suits_the_gpu_and_the_driver(gpu, driver, failure, small_program):
    """The simulator is NVRTC 13.0. It cannot run what the real 12.9 makes, but names it."""
    settings = settings_for("cuda") | {"SIMULATE_GPU": gpu, "SIMULATE_DRIVER": driver}
    settings["REDPOLL_CUDA_PATH"] = f"/missing::{find_nvrtc().parent}"
    command = [COMMAND, "run", small_program, "--platform", "cuda", "--reference", "eval"]
    output = run(*command, status=int(bool(failure)), **settings)
    assert not failure or failure in output


def toolkit():
    root = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
    if not (root / "include" / "cusolverDn.h").exists():
        pytest.skip("needs the CUDA 13 toolkit, in CUDA_HOME")
    return root


@pytest.mark.full
def test_declarations_agree_with_the_toolkit():
    need("c++")
    folders = [f"-I{ROOT / 'src'}", f"-I{toolkit() / 'include'}"]
    run("c++", "-std=c++17", "-fsyntax-only", "-w", *folders, HERE / "cuda_headers.cc")


def product_of(tmp_path, m, k, n, element):
    path = tmp_path / "product.mlir"
    a, b, c = (f"tensor<{rows}x{columns}x{element}>" for rows, columns in [(m, k), (k, n), (m, n)])
    path.write_text(
        f"func.func @main(%a: {a}, %b: {b}) -> {c} {{\n"
        f"  %0 = stablehlo.dot_general %a, %b, contracting_dims = [1] x [0] : ({a}, {b}) -> {c}\n"
        f"  return %0 : {c}\n}}"
    )
    return path


@pytest.mark.parametrize("element", ["bf16", "f16"])
def test_narrow_products_go_to_cublas_as_they_are(element, tmp_path):
    path = product_of(tmp_path, 512, 1024, 768, element)
    assert f"blas tensor<512x768xf32> from {element}" in dump(path, "cuda", "launch")
    assert len(launches(path, "cuda")) == 1  # It rounds the result.


def test_a_long_contraction_is_split(tmp_path):
    parts, _ = launches(product_of(tmp_path, 64, 4096, 64, "f32"), "rocm")
    assert parts == (32, 1, 1, 256)


def test_a_transpose_goes_through_shared_memory(tmp_path):
    path, given, made = tmp_path / "transpose.mlir", "tensor<100x64xf32>", "tensor<64x100xf32>"
    path.write_text(
        f"func.func @main(%x: {given}) -> {made} {{\n"
        f"  %0 = stablehlo.transpose %x, dims = [1, 0] : ({given}) -> {made}\n"
        f"  return %0 : {made}\n}}"
    )
    assert f"grid=(8,1,1) block=(256,1,1) shared={32 * 33 * 4} " in dump(path, "cuda", "launch")


def test_a_missing_device_is_a_clear_error(every_kernel, tmp_path):
    def failure(platform, **settings):
        command = [COMMAND, "run", every_kernel, "--platform", platform]
        return run(*command, status=1, **settings_for(platform) | settings)

    assert "no device is detected" in failure("cuda", SIMULATE_NO_DEVICE=1)
    assert "which no device's name contains" in failure("opencl", REDPOLL_OPENCL_DEVICE="abacus")
    empty = tmp_path / "empty"
    empty.mkdir()
    assert "there is no OpenCL device" in failure("opencl", OCL_ICD_VENDORS=empty)
    (empty / "libcuda.so.1").write_text("")
    assert "cannot load NVIDIA's driver" in failure("cuda", LD_LIBRARY_PATH=empty)
    settings = {"JAX_PLATFORMS": "redpoll_cuda", "LD_LIBRARY_PATH": empty}
    assert "cannot load NVIDIA's driver" in run_python("jax.devices()", status=1, **settings)


@pytest.mark.parametrize("platform", ["cuda", "rocm", "opencl"])
def test_each_platform_has_a_plugin_that_links_no_driver(platform):
    assert Path(run(COMMAND, "plugin-path", platform).strip()) == plugin(platform).resolve()
    needed = re.findall(r"NEEDED.*\[(\w+)", run("readelf", "-d", plugin(platform)))
    assert set(needed) <= {"libc", "libm", "libpthread", "libdl", "ld"}
    assert b"#define BARRIER" in plugin(platform).read_bytes()
    assert b"#define BARRIER" not in PLUGIN.read_bytes()
