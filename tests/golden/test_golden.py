"""Runs each file in tests/golden: a command, why the case exists, a program, the expected output.

REDPOLL_TEST_UPDATE=1 rewrites the expectations, for review.
"""

import os

import pytest
from support import COMMAND, ROOT, run

RUN, EXPECT = "// RUN: redpoll ", "// EXPECT: "
CASES = sorted((ROOT / "tests" / "golden").glob("*.mlir"))


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_output_is_as_expected(path):
    lines = path.read_text().splitlines()
    assert lines[0].startswith(RUN)
    output = run(COMMAND, *lines[0].removeprefix(RUN).split(), path).splitlines()
    actual = [(EXPECT + line).rstrip() for line in output]
    source = [line for line in lines if not line.startswith(EXPECT.rstrip())]
    if os.environ.get("REDPOLL_TEST_UPDATE"):
        path.write_text("\n".join(source + actual) + "\n")
    assert path.read_text().splitlines() == source + actual


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_compiled_program_agrees_with_the_evaluator(path):
    """An unchanged output is not yet a right one. Cases must be exact in any order of addition."""
    assert run(COMMAND, "run", path) == run(COMMAND, "run", path, "--platform", "eval")
