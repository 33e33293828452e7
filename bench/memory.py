"""Measures the memory that programs take to run, on redpoll and on XLA's CPU backend. Linux only.

The figure is how far the resident set rises above its size after compiling, during two calls. Each
one comes from a new process, as both backends keep what they have freed.
"""

import argparse
import ctypes
import re
from pathlib import Path
from statistics import geometric_mean

from cases import CASES, build
from speed import load_cases, start_backend

SLACK_MIB = 1  # Added to both sides of a ratio, as starting threads takes about that much.


def status_mib(field: str) -> float:
    (kib,) = re.findall(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return int(kib) / 1024


def rise_mib(name: str) -> float:
    import jax

    load_cases()
    function, on_host = build(name)
    arguments = jax.block_until_ready(jax.device_put(on_host))
    program = jax.jit(function).lower(*arguments).compile()
    # Otherwise the run could hide in pages that the compiler freed, and below its peak.
    ctypes.CDLL(None).malloc_trim(ctypes.c_size_t(0))
    Path("/proc/self/clear_refs").write_text("5")
    start = status_mib("VmRSS")
    jax.block_until_ready(program(*arguments))
    jax.block_until_ready(program(*arguments))
    return status_mib("VmHWM") - start


def measure(platform: str, name: str) -> float:
    with start_backend(platform) as process:
        return process.apply(rise_mib, [name])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", default=["array", "model"], help="programs or groups")
    wanted = set(parser.parse_args().only)
    load_cases()
    names = [name for name, (group, _) in CASES.items() if {name, group} & wanted]
    if not names:
        parser.error(f"no such program; there are {', '.join(CASES)}")

    ratios = {}
    print(f"{'MiB':32}{'redpoll':>9}{'XLA':>9}{'ratio':>9}")
    for name in names:
        ours, theirs = measure("redpoll", name), measure("cpu", name)
        ratios[name] = (ours + SLACK_MIB) / (theirs + SLACK_MIB)
        print(f"{name:32}{ours:9.1f}{theirs:9.1f}{ratios[name]:9.2f}", flush=True)
    worst = max(ratios, key=ratios.__getitem__)
    print(f"\n{f'geometric mean of {len(names)}':50}{geometric_mean(ratios.values()):9.2f}")
    print(f"{f'worst, {worst}':50}{ratios[worst]:9.2f}")


if __name__ == "__main__":
    main()
