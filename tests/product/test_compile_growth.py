"""Compiling is linear in the program. Instructions are counted, so the machine's load is moot."""

import re
import shutil

import growing_programs
import jax
import numpy as np
import pytest
from jax import lax
from support import COMMAND, IS_FULL, run

# One each for the table of equal nodes, its hash, and an op with many operands.
QUICK = ["scalar_loops", "constants", "stacked_scalars"]
KINDS = [kind for kind in growing_programs.KINDS if IS_FULL or kind.__name__ in QUICK]


@pytest.mark.skipif(not shutil.which("valgrind"), reason="needs Valgrind")
@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.__name__)
def test_instructions_grow_with_the_program(kind, tmp_path):
    def instructions(count):
        path, counts = tmp_path / "program.mlir", tmp_path / "counts"
        path.write_text(kind(count))
        counter = (
            "valgrind",
            "--tool=cachegrind",
            "--cache-sim=no",
            f"--cachegrind-out-file={counts}",
        )
        run(*counter, COMMAND, "run", "--compile-only", path)
        return int(re.search(r"summary: (\d+)", counts.read_text())[1])

    assert instructions(3200) < 10 * instructions(400)


def optimized(tmp_path, text):
    path = tmp_path / "program.mlir"
    path.write_text(text)
    return run(COMMAND, "dump", path, "--stage", "opt")


def solve(a, x):
    return lax.linalg.triangular_solve(a, x, left_side=True, lower=True)


@pytest.mark.parametrize("step", [solve, jax.jit(solve)], ids=["inline", "called"])
def test_many_small_solves_share_their_code(step, tmp_path):
    def solve_often(a, x):
        for _ in range(301):
            x = step(a, x)
        return x

    a, x = -np.eye(8, dtype="f"), np.arange(64, dtype="f").reshape(8, 8)
    np.testing.assert_array_equal(jax.jit(solve_often)(a, x), -x)
    program = optimized(tmp_path, jax.jit(solve_often).lower(a, x).as_text())
    assert program.count("\n") < 3000 and "lapack" not in program


def test_small_solves_of_many_shapes_end_up_as_calls(tmp_path):
    matrices = [jax.ShapeDtypeStruct((count, 8, 8), "f") for count in range(2, 302)]
    lowered = jax.jit(lambda matrices: [solve(a, a) for a in matrices]).lower(matrices)
    assert 0 < optimized(tmp_path, lowered.as_text()).count("lapack_strsm") < 200


def test_many_factorisations_share_their_code(tmp_path):
    t = "tensor<512x512xf32>"
    text = growing_programs.chain(
        200, lambda k: f"%x{k + 1} = stablehlo.cholesky %x{k}, lower = true : {t}", t
    )
    assert optimized(tmp_path, text).count("stablehlo.while") < 100


def test_unrolling_has_a_budget(tmp_path):
    t, loop = growing_programs.V, growing_programs.loop
    body = "\n".join(f"%y{k + 1} = stablehlo.sqrt %y{k} : {t}" for k in range(4))
    inner = loop("%m, %z", "%y0 = %x", t, body, "%y4", trips=8)
    inner = re.sub(r"%(n|next|one|end|more)\b", r"%inner_\1", inner)
    text = growing_programs.chain(
        2000, lambda k: loop(f"%n{k}, %x{k + 1}", f"%x = %x{k}", t, inner, "%z", trips=8)
    )
    assert 2000 * 4 < optimized(tmp_path, text).count("stablehlo.sqrt") < 2000 * 256 / 2
