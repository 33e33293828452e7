"""A matmul's inner loop keeps its whole tile in place, in registers, on every instruction set."""

import re
import sys

import pytest
from support import COMMAND, ROOT

sys.path.insert(0, str(ROOT / "bench"))
from inner_loops import PRODUCTS, inner_loop, is_multiply_add


@pytest.mark.parametrize("isa", ["avx2", "avx512", "neon"])
@pytest.mark.parametrize("product", PRODUCTS)
def test_nothing_is_spilled_or_copied(isa, product):
    loop = inner_loop(COMMAND, isa, *product)
    assert sum(map(is_multiply_add, loop)) > len(loop) / 2
    assert [line for line in loop if re.search(r"\br?sp\b|^vmovaps|^orr v", line)] == []
