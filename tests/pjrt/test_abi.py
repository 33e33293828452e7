"""Our declarations of the PJRT and FFI interfaces, against tables of the upstream layouts."""

import re

import pytest
from support import PLUGIN, ROOT, abi_table, run

COMPILE = ["cc", "-std=c11", f"-I{ROOT / 'src'}"]

# The handlers of test_ffi.py, which are built with jaxlib's header, check these.
NEWER_THAN_THE_TABLES = {"XLA_FFI_CustomOptions_Get_Args", "XLA_FFI_LogicalDeviceInfo_Get_Args"}


def assertions(declarations):
    """A C expression for each fact that the tables give about what is declared."""
    words = set(re.findall(r"\w+", declarations))
    structs = set(re.findall(r"struct ((?:PJRT|PLUGIN|XLA_FFI)_\w+) *\{", declarations))
    rows = [row for row in abi_table("structs") if row["struct"] in structs]
    assert structs - NEWER_THAN_THE_TABLES == {row["struct"] for row in rows}
    for row in rows:
        struct, field, offset = row["struct"], row["field"], row["offset"]
        yield f"offsetof({struct}, {field}) == {offset}"
        yield f"sizeof((({struct} *)0)->{field}) == {row['size']}"
    constants = {row["name"]: row["value"] for row in abi_table("enums")}
    for body in re.findall(r"enum *\{([^}]*)\}", declarations):
        # F8E5M3FNU is newer than the tables. test_rare_ops.py holds it to jaxlib.
        for name in re.findall(r"(?:PJRT|XLA_FFI)_(?!API_|\w+_F8E5M3FNU)\w+", body):
            yield f"{name} == {constants[name]}"
    assert "PJRT_Api" in words or "XLA_FFI_Api" in words


@pytest.mark.parametrize("header", ["pjrt/abi.h", "ffi/abi.h"])
def test_declarations_match_the_tables(header, tmp_path):
    facts = list(assertions(run(*COMPILE, "-E", "-P", ROOT / "src" / header)))
    assert len(facts) > 100
    source = tmp_path / "facts.c"
    lines = [f'#include "{header}"', *(f'_Static_assert({fact}, "{fact}");' for fact in facts)]
    source.write_text("\n".join(lines))
    run(*COMPILE, "-fsyntax-only", source)


def test_only_the_entry_points_are_exported():
    assert run("nm", "-D", "--defined-only", "-j", PLUGIN).split() == [
        "GetPjrtApi",
        "XLA_FFI_GetApi",
        "redpoll_attach_python",
        "redpoll_count_traffic",
        "redpoll_gather_from_processes",
        "redpoll_leave_processes",
        "redpoll_set_inspector",
    ]


def test_only_the_c_library_is_linked():
    needed = re.findall(r"NEEDED.*\[(\w+)", run("readelf", "-d", PLUGIN))
    assert "libc" in needed and set(needed) <= {"libc", "libm", "libpthread", "libdl", "ld"}
