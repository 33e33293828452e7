"""What the GPU tests share, on a real device or without one."""

import ctypes
import re
import shutil
from collections import defaultdict
from pathlib import Path

from support import PLUGIN, abi_table, run, shared, skip

# The checks in gpu_checks.py that any CUDA device can run.
KERNEL_CHECKS = ["elementwise", "reductions", "products", "scatters", "sorts", "transforms"]
KERNEL_CHECKS += ["transposes", "long_products", "many_operands", "special_functions"]
KERNEL_CHECKS += ["scans", "small_loops"]
LIBRARY_CHECKS = ["narrow_products", "packed_products", "long_transforms", "linear_algebra"]
RUNTIME_CHECKS = ["control_flow", "buffers", "errors", "callbacks", "sharing", "recordings"]
RUNTIME_CHECKS += ["unfinished"]  # Nothing can run after it.


def plugin(platform):
    return PLUGIN.with_name(f"libredpoll_pjrt_{platform}.so")


def need(program):
    if not shutil.which(program):
        skip(f"needs {program}")


def settings_for(platform):
    """The environment in which a child runs on OpenCL, or on the simulator for the others."""
    settings = {"JAX_PLATFORMS": f"redpoll_{platform},cpu"}
    if platform != "opencl":
        need("c++")
        folder = PLUGIN.parent / "tests" / "simulator"
        return settings | {"LD_LIBRARY_PATH": folder, "REDPOLL_CUDA_PATH": folder}
    count = ctypes.c_uint32()
    try:
        ctypes.CDLL("libOpenCL.so.1").clGetPlatformIDs(0, None, ctypes.byref(count))
    finally:
        if not count.value:
            skip("needs an OpenCL driver, such as PoCL")
    return settings


def declare(kind, name):
    if "(" in kind:
        marker, named = ("(*)", f"(*{name})") if "(*)" in kind.split(",")[0] else ("(", f"{name}(")
        return kind.replace(marker, named, 1)
    base, bracket, size = kind.partition("[")
    return f"{base} {name}{bracket}{size}"


def pjrt_header():
    """XLA's header is in no package, so this one is made from the tables of its layouts."""
    enums, structs = defaultdict(list), defaultdict(lambda: defaultdict(list))
    for row in abi_table("enums"):
        enums[row["enum"]].append(f"{row['name']} = {row['value']}")
    fields = abi_table("structs")
    for row in fields:
        structs[row["struct"]][row["offset"]].append(row)
    typedefs = {row["name"]: row["type"] for row in abi_table("typedefs")}
    lines = ["#include <cstddef>", "#include <cstdint>"]
    known = set()

    def define(name, is_whole=True):
        if name in enums or name in typedefs:
            is_whole = True
        if (name, is_whole) in known:
            return
        known.add((name, is_whole))
        if name in enums:
            lines.append(f"enum {name} {{ {', '.join(enums[name])} }};")
        elif name in typedefs:
            use(typedefs[name])
            lines.append(f"typedef {declare(typedefs[name], name)};")
        elif is_whole and name in structs:
            members = []
            for rows in structs[name].values():
                for row in rows:
                    use(row["type"])
                text = " ".join(f"{declare(row['type'], row['field'])};" for row in rows)
                members.append(text if len(rows) == 1 else f"union {{ {text} }};")
            lines.append(f"struct {name} {{ {' '.join(members)} }};")
            if size := next(iter(structs[name].values()))[0]["struct_size"]:
                lines.append(f"const size_t {name}_STRUCT_SIZE = {size};")
        else:
            lines.append(f"struct {name};")

    def use(kind):
        for name, star in re.findall(r"((?:PJRT|PLUGIN|XLA)_\w+)( *(?:const *)?\*)?", kind):
            define(name, not star)

    for name in [*enums, *structs]:
        if name.startswith("PJRT_"):
            define(name)
    return "\n".join([*lines, "#define PJRT_API_MAJOR 0", "#define PJRT_API_MINOR 114", ""])


def check_pjrt_execute(directory, **settings):
    """Builds the C ABI test that nixpkgs runs, and runs it on the CUDA plugin."""
    need("c++")
    directory = Path(directory)
    header = directory / "xla" / "pjrt" / "c" / "pjrt_c_api.h"
    header.parent.mkdir(parents=True)
    header.write_text(pjrt_header())
    program, source = directory / "pjrt-execute", shared("acceptance/pjrt-execute.cc")
    run("c++", "-std=c++17", "-w", "-fpermissive", f"-I{directory}", source, "-o", program, "-ldl")
    output = run(program, plugin("cuda"), "cuda", **settings)
    assert "PASS: cuda" in output
    assert "FAIL" in run(program, plugin("cuda"), "cuda", "--wrong-expected", status=1, **settings)
    return output
