"""A name has one meaning in the whole tree."""

import collections
import re

import pytest
from support import ROOT, run

SOURCES = ROOT / "src"
# Each gives short names, such as `add`, to the arithmetic of one IR. No file needs both.
SHORTHANDS = [
    ["loop/math_ops.h", "loop/math_parts.h", "loop/math_gamma.h", "kernel/elements_parts.h"],
    ["opt/expand/formula.h", "opt/expand/small_matrix.h", "opt/expand/small_orthogonal.h"],
]
# Their includer chooses a type, and all that they define is private to it.
TEMPLATES = [
    *(f"routines/fft_{part}.h" for part in ("stages", "moves", "batch", "tables", "rows")),
    *(f"routines/sort_{part}.h" for part in ("block", "buckets", "counting", "select")),
]


@pytest.mark.parametrize("shorthand", SHORTHANDS, ids=["loop", "opt"])
def test_all_headers_compile_together(shorthand, tmp_path):
    headers = {str(path.relative_to(SOURCES)) for path in SOURCES.rglob("*.h")}
    chosen = [*sorted(headers.difference(*SHORTHANDS, TEMPLATES)), *shorthand]
    assert len(chosen) > 100
    source = tmp_path / "all.c"
    source.write_text("".join(f'#include "{header}"\n' for header in chosen))
    run("cc", "-std=c11", "-D_GNU_SOURCE", "-Werror", "-fsyntax-only", "-I", SOURCES, source)


def test_no_type_or_macro_is_defined_twice():
    """The compiler misses those in .c files, equal definitions, and tags against typedefs."""
    definitions = [
        r"\b(?:struct|union|enum) (rp_\w+) \{",
        r"^\} (rp_\w+);",
        r"^typedef (?!struct \w+ \w+;).*[ *](rp_\w+);",
        r"^typedef [\w *]+\(?\*?\b(rp_\w+)\)?\(",
        r"^#define (RP_\w+)",
    ]
    files = collections.defaultdict(set)
    for path in SOURCES.rglob("*.[ch]"):
        for match in re.finditer("|".join(definitions), path.read_text(), re.MULTILINE):
            files[match[match.lastindex]].add(str(path.relative_to(SOURCES)))
    assert len(files) > 300
    assert {name: paths for name, paths in files.items() if len(paths) > 1} == {}
