"""Times three loops over small arrays on one thread, beside the tuned C of tuned_loops.c.

A ratio is redpoll's time over C's. Each is the time for further steps, without that of a call.
"""

import ctypes
import os
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

Pair = tuple[Array, Array]
Belief = tuple[Array, Array, Array]


def kalman(f: Array, q: Array, h: Array, r: Array, readings: Array) -> Array:
    def update(belief: Belief, reading: Array) -> tuple[Belief, Array]:
        x, p = f @ belief[0], f @ belief[1] @ f.T + q
        hp = h @ p
        (a, b), (c, d) = hp @ h.T + r
        gain = jnp.stack([d * hp[0] - b * hp[1], a * hp[1] - c * hp[0]]) / (a * d - b * c)
        x += (reading - h @ x) @ gain
        return (x, p - gain.T @ hp, belief[2] + jnp.log(a * d - b * c)), x

    last, states = lax.scan(update, (jnp.zeros(4), jnp.eye(4), jnp.zeros(())), readings)
    return jnp.append(states, last[2])


def hmc(x: Array, momenta: Array, coins: Array) -> Array:
    def energy(w: Array, p: Array) -> Array:
        return jax.nn.softplus(x @ w).sum() + 0.5 * (w @ w + p @ p)

    def leap(_: int, point: Pair) -> Pair:
        w = point[0] + 0.03 * point[1]
        p = point[1] - 0.06 * (jax.nn.sigmoid(x @ w) @ x + w)
        return w + 0.03 * p, p

    def propose(w: Array, drawn: Pair) -> Pair:
        end = lax.fori_loop(0, 8, leap, (w, drawn[0]))
        w = jnp.where(drawn[1] < energy(w, drawn[0]) - energy(*end), end[0], w)
        return w, w

    return lax.scan(propose, jnp.zeros(6), (momenta, coins))[1]


def collatz(starts: Array) -> Array:
    def advance(walk: Pair) -> Pair:
        return jnp.where(walk[0] & 1, 3 * walk[0] + 1, walk[0] >> 1), walk[1] + 1

    def length(start: Array) -> Array:
        return lax.while_loop(lambda walk: walk[0] > 1, advance, (start, jnp.int32(0)))[1]

    return jnp.asarray(lax.map(length, starts))


@dataclass
class Loop:
    function: Callable[..., Array]  # The C function has its name.
    steps: int
    arguments: Callable[[np.random.Generator, int], list[np.ndarray]]


LOOPS = [
    Loop(
        kalman,
        20_000,
        lambda rng, steps: [
            0.9 * np.linalg.qr(rng.normal(size=(4, 4)))[0].copy(),
            np.eye(4),
            rng.normal(size=(2, 4)),
            np.eye(2),
            rng.normal(size=(steps, 2)),
        ],
    ),
    Loop(
        hmc,
        2000,
        lambda rng, steps: [
            rng.normal(size=(32, 6)),
            rng.normal(size=(steps, 6)),
            -rng.exponential(size=steps),
        ],
    ),
    Loop(collatz, 10_000, lambda rng, steps: [rng.integers(1, 60_000, steps, np.int32)]),
]


def compile_library(name: str, folder: str) -> ctypes.CDLL:
    source, library = Path(__file__).with_name(name), Path(folder, "loops.so")
    flags = ["-O3", "-march=native", "-ffp-contract=fast", "-Wno-psabi", "-shared", "-fPIC"]
    subprocess.run([os.environ.get("CC", "cc"), *flags, source, "-o", library, "-lm"], check=True)
    return ctypes.CDLL(str(library))


def best_times(loop: Loop, in_c: Callable[..., Any], steps: int) -> np.ndarray:
    """Of redpoll and of C, which take turns."""
    arguments = loop.arguments(np.random.default_rng(0), steps)
    ours = partial(jax.jit(loop.function), *jax.device_put(arguments))
    expected = np.asarray(ours())
    result = np.zeros_like(expected)
    pointers = [ctypes.c_void_p(array.ctypes.data) for array in [*arguments, result]]
    calls: list[Callable[[], Any]] = [
        lambda: ours().block_until_ready(),
        partial(in_c, ctypes.c_int64(steps), *pointers),
    ]
    times = [[timeit.timeit(call, number=1) for call in calls] for _ in range(50)]
    np.testing.assert_allclose(result, expected, rtol=1e-7, atol=1e-7)
    return np.asarray(np.min(times, axis=0))


def main() -> None:
    os.environ["REDPOLL_THREADS"] = "1"
    jax.config.update("jax_platforms", sys.argv[1] if sys.argv[1:] else "redpoll")
    jax.config.update("jax_enable_x64", True)
    print(f"{'ns a step':12}{'JAX':>9}{'C':>9}")
    with tempfile.TemporaryDirectory() as folder:
        library = compile_library("tuned_loops.c", folder)
        for loop in LOOPS:
            name, few = loop.function.__name__, loop.steps // 10
            long, short = (best_times(loop, library[name], n) for n in (loop.steps, few))
            ours, theirs = 1e9 * (long - short) / (loop.steps - few)
            print(f"{name:12}{ours:9.1f}{theirs:9.1f}{ours / theirs:7.2f}x")


if __name__ == "__main__":
    main()
