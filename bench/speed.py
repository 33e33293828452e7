"""Times redpoll beside XLA's CPU backend, and checks that their results agree.

Each backend has a process of its own, and they take turns on each program. Ratios are XLA's time
over redpoll's. "Ready" is compiling and the first call, less a steady call.
"""

import argparse
import multiprocessing
import os
import sys
import time
from dataclasses import dataclass
from importlib import import_module
from multiprocessing.pool import Pool
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from cases import CASES, build
from chart import draw_ratios

TOLERANCE = 1e-2  # Of the largest result. It finds wrong programs; the tests measure accuracy.


@dataclass
class Timing:
    ready: float
    run: float
    results: list[np.ndarray]


def load_cases() -> None:
    for group in "loop", "array", "model":
        import_module(f"{group}_cases")


def measure(name: str) -> Timing:
    import jax

    load_cases()
    jax.clear_caches()
    function, arguments = build(name)
    arguments = jax.block_until_ready(jax.device_put(arguments))
    lowered = jax.jit(function).lower(*arguments)
    start = time.perf_counter()
    program = lowered.compile()
    results = jax.block_until_ready(program(*arguments))
    first = time.perf_counter() - start
    times: list[float] = []
    while len(times) < 5 or sum(times) < 0.2:
        start = time.perf_counter()
        jax.block_until_ready(program(*arguments))
        times.append(time.perf_counter() - start)
    leaves = [np.asarray(leaf, np.float64) for leaf in jax.tree.leaves(results)]
    return Timing(max(first - min(times), 1e-6), min(times), leaves)


def start_backend(platform: str) -> Pool:
    os.environ["JAX_PLATFORMS"] = platform
    return multiprocessing.get_context("spawn").Pool(1)


def agree(ours: Timing, theirs: Timing) -> bool:
    pairs = zip(ours.results, theirs.results, strict=True)
    return all(abs(a - b).max() <= TOLERANCE * abs(b).max() for a, b in pairs)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="programs or groups (loop, array, model)")
    parser.add_argument("--rounds", type=int, default=3, help="the best of this many counts")
    parser.add_argument("--chart", type=Path, help="write the ratios here, as SVG")
    options = parser.parse_args()
    load_cases()
    names = [n for n in CASES if not options.only or {n, CASES[n][0]} & set(options.only)]
    if not names:
        parser.error(f"no such program; there are {', '.join(CASES)}")

    ratios: dict[str, dict[str, tuple[float, float]]] = {}
    wrong = []
    print(f"{'ms':28}{'ready':>9}{'XLA':>9}{'':8}{'run':>9}{'XLA':>9}")
    with start_backend("redpoll") as redpoll, start_backend("cpu") as xla:
        for name in names:
            rounds = [
                [p.apply(measure, [name]) for p in (redpoll, xla)] for _ in range(options.rounds)
            ]
            ready = [min(both[side].ready for both in rounds) for side in (0, 1)]
            run = [min(both[side].run for both in rounds) for side in (0, 1)]
            ratios.setdefault(CASES[name][0], {})[name] = run[1] / run[0], ready[1] / ready[0]
            cells = (f"{1e3 * a:9.2f}{1e3 * b:9.2f}{b / a:7.1f}x" for a, b in (ready, run))
            print(f"{name:28}{''.join(cells)}", flush=True)
            if not agree(*rounds[0]):
                wrong.append(name)
    for group, members in ratios.items():
        run_mean, ready_mean = map(geometric_mean, zip(*members.values(), strict=True))
        print(f"\n{group + ', geometric mean':46}{ready_mean:7.1f}x{run_mean:25.1f}x")
        run_worst, run_name = min((ratio, name) for name, (ratio, _) in members.items())
        ready_worst, ready_name = min((ratio, name) for name, (_, ratio) in members.items())
        worst = f"{ready_worst:7.1f}x{run_worst:25.2f}x  {ready_name}, {run_name}"
        print(f"{group + ', worst':46}{worst}")
    if options.chart:
        options.chart.write_text(draw_ratios(ratios))
    if wrong:
        print("results differ:", *wrong)
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main())
