"""Times square f32 products as a share of the machine's peak, on REDPOLL_THREADS threads or all.

Each product takes turns with a loop of as many multiply-adds alone, so that both meet the same
clock and the same neighbours. The share is the median over those pairs.
"""

import ctypes
import os
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
from limits import compile_library

SIDES = [512, 1000, 1024, 1536, 2048, 3000, 4096]
SECONDS = 4
REPEATED_FLOPS = 10**10  # A short product is repeated, or waking threads would be measured.


def shares(side: int, at_peak: Callable[[int], None]) -> list[float]:
    a, b = jax.device_put(list(np.random.default_rng(0).standard_normal((2, side, side), "f")))
    product = jax.jit(jnp.matmul).lower(a, b).compile()
    repeats = -(-REPEATED_FLOPS // (2 * side**3))

    def multiply() -> None:
        for _ in range(repeats):
            result = product(a, b)
        result.block_until_ready()

    multiply()
    found: list[float] = []
    end = time.monotonic() + SECONDS
    while len(found) < 7 or time.monotonic() < end:
        least = timeit.timeit(lambda: at_peak(2 * side**3 * repeats), number=1)
        found.append(least / timeit.timeit(multiply, number=1))
    return found


def main() -> None:
    threads = int(os.environ.setdefault("REDPOLL_THREADS", str(os.cpu_count())))
    jax.config.update("jax_platforms", sys.argv[1] if sys.argv[1:] else "redpoll")
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(threads) as pool:
        loop = compile_library("peak.c", folder).multiply_and_add

        def at_peak(flops: int) -> None:
            list(pool.map(loop, [ctypes.c_int64(flops // threads)] * threads))

        print(f"{'side':>5}{'median':>8}  quartiles")
        for side in SIDES:
            low, median, high = np.quantile(shares(side, at_peak), [0.25, 0.5, 0.75])
            print(f"{side:5}{median:8.0%}  {low:.0%} to {high:.0%}", flush=True)


if __name__ == "__main__":
    main()
