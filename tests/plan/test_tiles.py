"""Tiled regions: where they form, what memory they save, and that they change no bit."""

import re
import sys

import jax
import pytest
import tiled_programs
from support import COMMAND, IS_FULL, run
from tiled_programs import PROGRAMS, causal, gradients, two_layers


def digests(tiles, threads):
    output = run(
        sys.executable, tiled_programs.__file__, REDPOLL_TILES=tiles, REDPOLL_THREADS=threads
    )
    return output.splitlines()


@pytest.fixture(scope="module")
def untiled():
    return digests("never", 1)


SETTINGS = [("auto", 2), ("always", 7), ("auto", 1), ("auto", 64), ("always", 1)]


@pytest.mark.parametrize("tiles, threads", SETTINGS if IS_FULL else SETTINGS[:2])
def test_tiles_change_no_bit(untiled, tiles, threads):
    assert len(untiled) == len(PROGRAMS) and digests(tiles, threads) == untiled


@pytest.fixture
def plan(tmp_path):
    def plan(function, *arguments, threads=4):
        path = tmp_path / "program.mlir"
        path.write_text(jax.jit(function).lower(*arguments).as_text())
        return run(
            COMMAND, "dump", path, "--stage", "plan", "--isa", "avx2", REDPOLL_THREADS=threads
        )

    return plan


@pytest.mark.parametrize("name", [name for name in PROGRAMS if "map" in name])
def test_threads_take_whole_loops(plan, name):
    """Every loop of the program is the parallel one, or inside it."""
    outermost = re.findall(r"^  while .*", plan(*PROGRAMS[name]), re.MULTILINE)
    assert len(outermost) == 1 and "in parallel" in outermost[0]


def test_a_large_batch_of_while_loops_is_tiled(plan):
    """Its test is a reduction long enough to be cut into blocks."""
    text = plan(jax.vmap(tiled_programs.collatz), jax.ShapeDtypeStruct((200_000,), "i4"))
    outermost = re.findall(r"^  while .*", text, re.MULTILINE)
    assert len(outermost) == 1 and "in parallel" in outermost[0]


def test_a_loop_that_mixes_its_members_stays_whole(plan):
    def diffuse(x):
        return jax.lax.fori_loop(0, 1000, lambda i, x: jax.numpy.sin(x - x.mean()), x)

    assert "in parallel" not in plan(diffuse, tiled_programs.noise(256))


def test_results_of_a_scan_are_not_zeroed_first(plan):
    text = plan(tiled_programs.pendulum, tiled_programs.noise(2), 0.5)
    assert "undefined" in text and "nest [3000]" not in text


@pytest.mark.parametrize(
    ("function", "mebibytes"), [(causal, 64), (gradients(causal), 64), (gradients(two_layers), 128)]
)
def test_attention_stores_no_scores(mebibytes, plan, function):
    text = plan(function, *[jax.ShapeDtypeStruct((1, 4096, 16, 64), "f4")] * 3)
    assert int(re.search(r"with (\d+) bytes", text)[1]) <= mebibytes << 20
    assert "4096x4096xf32" not in text
