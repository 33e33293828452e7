"""Each program in tests/regressions was once compiled wrongly. Its first line says how."""

import pytest
from support import COMMAND, ROOT, run

CASES = sorted((ROOT / "tests" / "regressions").glob("*.mlir"))


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
@pytest.mark.parametrize("tiles", ["auto", "always"])
def test_compiled_program_has_the_bits_of_the_evaluator(path, tiles):
    command = COMMAND, "run", path, "--reference", "eval", "--max-ulp", 0
    run(*command, REDPOLL_VERIFY=1, REDPOLL_TILES=tiles)
