"""Checks that two builds of the `redpoll` command generate the same code.

A refactoring should leave every byte alone. Build the commit before it in another folder, then:

    python tools/same_code.py BEFORE/redpoll build/redpoll tests/opt tests/regressions

Each operand is a program, or a folder of them. `--workloads` adds the programs of a benchmark
package, as JAX lowers them.
"""

import argparse
import importlib
import os
import pkgutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

TARGETS = {
    **{isa: ["--stage", "asm", "--isa", isa] for isa in ("avx2", "avx512", "neon")},
    "cuda": ["--stage", "source", "--platform", "cuda"],
}


def programs_in(path: Path) -> list[Path]:
    return sorted([*path.glob("*.mlir"), *path.glob("*.hlo")]) if path.is_dir() else [path]


def export_workloads(package: Path, folder: Path) -> Iterator[Path]:
    """The package's modules fill its REGISTRY with objects that have `program()` and `x64`."""
    import jax

    sys.path.insert(0, str(package.parent))
    for module in pkgutil.iter_modules([str(package)]):
        importlib.import_module(f"{package.name}.{module.name}")
    for name, workload in importlib.import_module(package.name).REGISTRY.items():
        with jax.enable_x64(workload.x64):
            function, arguments = workload.program()
            path = folder / f"{name}.mlir"
            path.write_text(jax.jit(function).lower(*arguments).as_text(debug_info=True))
        yield path


def dump(command: Path, program: Path, target: str) -> tuple[int, bytes]:
    done = subprocess.run([command, "dump", program, *TARGETS[target]], capture_output=True)
    return done.returncode, done.stdout


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("before", type=Path)
    parser.add_argument("after", type=Path)
    parser.add_argument("programs", type=Path, nargs="*")
    parser.add_argument("--workloads", type=Path, metavar="PACKAGE")
    parser.add_argument("--targets", nargs="+", choices=TARGETS, default=list(TARGETS))
    args = parser.parse_args()

    def compare(job: tuple[Path, str]) -> str:
        before, after = dump(args.before, *job), dump(args.after, *job)
        if before != after:
            print(f"differs: {job[0]} for {job[1]}", flush=True)
            return "different"
        return "refused by both" if before[0] else "the same"

    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as pool:
        programs = [program for path in args.programs for program in programs_in(path)]
        if args.workloads:
            programs += export_workloads(args.workloads.resolve(), Path(folder))
        outcomes = list(pool.map(compare, product(programs, args.targets)))
    print(", ".join(f"{outcomes.count(kind)} {kind}" for kind in sorted(set(outcomes))))
    return int("different" in outcomes or "the same" not in outcomes)


if __name__ == "__main__":
    sys.exit(main())
