"""`redpoll compile`, and REDPOLL_DUMP."""

import struct
import sys

import numpy as np
import pytest
from support import COMMAND, ROOT, run, run_python


def link(folder, *sources, compiler="cc"):
    runtime = run(COMMAND, "runtime-path").strip()
    flags = ["-Wall", "-Wextra", "-Wpedantic", "-Werror", "-Wl,--fatal-warnings", "-I", folder]
    run(compiler, *flags, *sources, runtime, "-lm", "-lpthread", "-o", folder / "app")
    return folder / "app"


def test_the_example_in_c_gives_the_results_of_jax_on_xla(tmp_path):
    example = ROOT / "examples/mlp_in_c"
    printed = run(sys.executable, example / "export.py", tmp_path / "mlp.mlir", JAX_PLATFORMS="cpu")
    run(COMMAND, "compile", tmp_path / "mlp.mlir", "-o", tmp_path / "mlp.o")
    app = link(tmp_path, example / "main.c", tmp_path / "mlp.o")
    actual, expected = np.loadtxt(run(app).splitlines()), np.loadtxt(printed.splitlines())
    assert expected.shape == (4, 10) and np.ptp(expected) > 0.1
    np.testing.assert_allclose(actual, expected, atol=1e-6)
    assert b"rp_jit" not in app.read_bytes() and b"rp_pool_run" in app.read_bytes()


# It donates, sorts, and is large enough for the thread pool. Its name would end a comment.
SORTER = """module @"a */ \\0A#error" {
func.func @main(%x: tensor<4x50000xi32> {jax.buffer_donor}, %n: tensor<i32>)
    -> (tensor<4x50000xi32>, tensor<i32>) {
  %0 = "stablehlo.sort"(%x) ({ ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %c = stablehlo.compare LT, %a, %b : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %c : tensor<i1> }) : (tensor<4x50000xi32>) -> tensor<4x50000xi32>
  %1 = stablehlo.multiply %n, %n : tensor<i32>
  return %0, %1 : tensor<4x50000xi32>, tensor<i32>
}}"""

CALLER = """
#include <stdio.h>
#include "my-sort.v2.h"
#include "nothing.h"
static int32_t x[my_sort_v2_argument0_count], sorted[my_sort_v2_result0_count + 1];
int main(void) {
  int32_t n = 7, square;
  for (int i = 0; i < my_sort_v2_argument0_count; i++) x[i] = 49999 - i % 50000;
  for (int offset = 0; offset < 2; offset++) {
    if (my_sort_v2(x, &n, sorted + offset, &square) || idle()) return 1;
    for (int i = 0; i < my_sort_v2_result0_count; i++)
      if (sorted[offset + i] != i % 50000 || x[i] != 49999 - i % 50000) return 2;
  }
  int code = my_sort_v2(x, NULL, sorted, &square);
  printf("%d %d %s\\n", square, code, redpoll_error());
}
"""


@pytest.mark.parametrize("compiler, suffix", [("cc", "c"), ("c++", "cc")])
def test_two_objects_link_into_one_program(tmp_path, compiler, suffix):
    (tmp_path / "sort.mlir").write_text(SORTER)
    (tmp_path / "nothing.mlir").write_text("func.func @main() { return }")
    (tmp_path / f"main.{suffix}").write_text(CALLER)
    objects = [tmp_path / "my-sort.v2.o", tmp_path / "nothing.o"]
    run(COMMAND, "compile", tmp_path / "sort.mlir", "-o", objects[0])
    run(COMMAND, "compile", tmp_path / "nothing.mlir", "-o", objects[1], "--name", "idle")
    app = link(tmp_path, tmp_path / f"main.{suffix}", *objects, compiler=compiler)
    assert run(app, REDPOLL_THREADS=3) == "49 3 argument 1 is null\n"


@pytest.mark.parametrize("isa", ["avx2", "neon"])
def test_an_object_for_macos_holds_what_the_one_for_linux_does(tmp_path, isa):
    """`make test-macos` links one."""
    (tmp_path / "sort.mlir").write_text(SORTER)
    files = {}
    for kind in ("elf", "mach-o"):
        options = ["-o", tmp_path / "f.o", "--isa", isa, "--object-format", kind]
        run(COMMAND, "compile", tmp_path / "sort.mlir", *options)
        files[kind] = (tmp_path / "f.o").read_bytes()
    (elf_sections,) = struct.unpack_from("<Q", files["elf"], 40)
    for section in range(2):
        place, size = struct.unpack_from("<QQ", files["elf"], elf_sections + 64 * section + 88)
        length, offset = struct.unpack_from("<QI", files["mach-o"], 144 + 80 * section)
        assert size > 0 and files["mach-o"][offset:][:length] == files["elf"][place:][:size]
    assert b"\0_f_code\0_f_image\0_f_state\0" in files["mach-o"]


def test_what_cannot_be_compiled_is_refused(tmp_path):
    program, out = tmp_path / "program.mlir", tmp_path / "out.o"
    program.write_text(
        "ENTRY main { x = f32[] parameter(0) y = f32[2] rng(x, x), distribution=rng_normal }"
    )
    assert "cannot call @redpoll.seed" in run(COMMAND, "compile", program, "-o", out, status=1)
    for name in ["2fast", "a();b", "main"]:
        report = run(COMMAND, "compile", program, "-o", out, "--name", name, status=2)
        assert "cannot name a C function" in report
    assert list(tmp_path.iterdir()) == [program]


def test_dumps_hold_each_program_and_its_stages(tmp_path):
    code = """
        def f(x): return jnp.cumsum(x) * 2
        f.__name__ = "../../up"
        print(jax.jit(f)(np.arange(3.0)))
    """
    folder = tmp_path / "new" / "dumps"
    assert run_python(code, REDPOLL_DUMP=folder) == "[0. 2. 6.]"
    files = {path.name.split(".", 1)[1]: path for path in tmp_path.rglob("*.*")}
    assert set(files) == {"mlirbc", "read.mlir", "opt.mlir", "plan.txt", "loop.txt", "asm.txt"}
    assert all(path.parent == folder and "-0000-jit_" in path.name for path in files.values())
    np.save(tmp_path / "x.npy", np.arange(3, dtype=np.float32))
    for kind in ["mlirbc", "read.mlir", "opt.mlir"]:
        assert "[0.0, 2.0, 6.0]" in run(COMMAND, "run", files[kind], "--input", tmp_path / "x.npy")
    assert run_python(code, REDPOLL_DUMP=tmp_path / "x.npy" / "below") == "[0. 2. 6.]"
