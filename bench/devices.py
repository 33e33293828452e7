"""Times stencils, training steps and collectives on several devices, on redpoll and on XLA.

    python bench/devices.py [--devices 2] [--rounds 7] [--stencils]

Both backends share the process and take turns, and the best round of each counts. It fails if they
disagree, or if a device holds all the weights although they are sharded.
"""

import argparse
import os
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

os.environ["JAX_PLATFORMS"] = "redpoll,xla_cpu"

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

BACKENDS = ("cpu", "xla_cpu")
ROUND_SECONDS = 0.25
QUEUED_CALLS = 8  # With many more in flight, XLA's collectives can deadlock.
ROWS, WHOLE = PartitionSpec("d"), PartitionSpec()


@dataclass
class Case:
    """A function from a state and constant inputs to the next state, sharded alike."""

    function: Any
    state: Any
    inputs: Any = ()

    def run(self, calls: int) -> float:
        """Returns the seconds of one call."""
        began = time.perf_counter()
        for left in reversed(range(calls)):
            self.state = self.function(self.state, *self.inputs)
            if left % QUEUED_CALLS == 0:
                jax.block_until_ready(self.state)
        return (time.perf_counter() - began) / calls


def training(mesh: Mesh, layers: int, width: int, batch: int, spec: PartitionSpec) -> Case:
    def loss(weights: list[jax.Array], x: jax.Array, y: jax.Array) -> jax.Array:
        for matrix in weights:
            x = jnp.tanh(x @ matrix)
        return jnp.mean((x - y) ** 2)

    def step(weights: list[jax.Array], x: jax.Array, y: jax.Array) -> list[jax.Array]:
        return [w - g for w, g in zip(weights, jax.grad(loss)(weights, x, y), strict=True)]

    rng = np.random.default_rng(0)
    sharding = NamedSharding(mesh, spec)
    weights = list(rng.normal(0, width**-0.5, (layers, width, width)).astype(np.float32))
    data = tuple(rng.normal(size=(2, batch, width)).astype(np.float32))
    return Case(
        jax.jit(step, out_shardings=sharding, donate_argnums=0),
        jax.device_put(weights, sharding),
        jax.device_put(data, NamedSharding(mesh, ROWS)),
    )


def averaging(mesh: Mesh, size: int, repeats: int) -> Case:
    def average(x: jax.Array) -> Any:
        return jax.lax.fori_loop(0, repeats, lambda _, x: jax.lax.pmean(x, "d"), x)

    function = jax.shard_map(average, mesh=mesh, in_specs=ROWS, out_specs=ROWS, check_vma=False)
    x = np.random.default_rng(0).normal(size=(mesh.size, size)).astype(np.float32)
    return Case(jax.jit(function), jax.device_put(x, NamedSharding(mesh, ROWS)))


def relax(u: jax.Array) -> jax.Array:
    return u.at[1:-1, 1:-1].set((u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]) / 4)


def diffuse(u: jax.Array) -> jax.Array:
    around = jnp.roll(u, 1, 0) + jnp.roll(u, -1, 0) + jnp.roll(u, 1, 1) + jnp.roll(u, -1, 1)
    return u + 0.2 * (around - 4 * u)


def stencil(mesh: Mesh, step: Callable[[jax.Array], jax.Array], side: int) -> Case:
    def steps(u: jax.Array) -> Any:
        return jax.lax.fori_loop(0, 20, lambda _, u: step(u), u)

    u = np.random.default_rng(0).random((side, side), np.float32)
    return Case(jax.jit(steps, donate_argnums=0), jax.device_put(u, NamedSharding(mesh, ROWS)))


STENCILS: dict[str, Callable[[Mesh], Case]] = {
    f"20 {name} steps, {side} x {side}": partial(stencil, step=step, side=side)
    for name, step in {"Jacobi": relax, "periodic": diffuse}.items()
    for side in (512, 2048)
}
SHARDED = "sharded weights, 16 x 512, batch 128"
CASES: dict[str, Callable[[Mesh], Case]] = {
    "data parallel, 3 x 64, batch 128": partial(
        training, layers=3, width=64, batch=128, spec=WHOLE
    ),
    "data parallel, 4 x 512, batch 512": partial(
        training, layers=4, width=512, batch=512, spec=WHOLE
    ),
    SHARDED: partial(training, layers=16, width=512, batch=128, spec=ROWS),
    "1000 all-reduces of 16 floats": partial(averaging, size=16, repeats=1000),
    "one all-reduce of 16 MiB": partial(averaging, size=1 << 22, repeats=1),
}


def compare(cases: list[Case], rounds: int) -> list[float]:
    for case in cases:
        case.run(1)
    for ours, *others in zip(*(jax.tree.leaves(case.state) for case in cases), strict=True):
        for other in others:
            np.testing.assert_allclose(ours, other, atol=1e-4)
    calls = [max(2, int(ROUND_SECONDS / case.run(3))) for case in cases]
    times = [[case.run(n) for case, n in zip(cases, calls, strict=True)] for _ in range(rounds)]
    return list(np.min(times, axis=0))


def report_memory(cases: list[Case]) -> None:
    total = sum(w.nbytes for w in cases[0].state) / 2**20
    held = [sum(w.addressable_data(0).nbytes for w in case.state) / 2**20 for case in cases]
    analyses = [c.function.lower(c.state, *c.inputs).compile().memory_analysis() for c in cases]
    temporary = [analysis.temp_size_in_bytes / 2**20 for analysis in analyses]
    print(f"\nWith {total:.0f} MiB of sharded weights, each device has")
    for name, (ours, stock) in {"weights": held, "temporaries": temporary}.items():
        print(f"{name:38}{ours:8.1f} MiB{stock:8.1f} MiB")
    if held[0] >= total or temporary[0] >= total:
        sys.exit("a device has room for all the weights")


def report_stencils(meshes: list[Mesh], rounds: int) -> None:
    alone = Mesh(meshes[0].devices[:1], "d")
    print(f"{'Sharded stencils':38}{'redpoll':>12}{'XLA':>12}{'one device':>12}")
    for name, make in STENCILS.items():
        times = compare([make(mesh) for mesh in (*meshes, alone)], rounds)
        print(f"{name:38}" + "".join(f"{1e3 * seconds:9.3f} ms" for seconds in times))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--devices", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--stencils", action="store_true", help="time only the stencils")
    args = parser.parse_args()
    jax.config.update("jax_num_cpu_devices", args.devices)
    meshes = [Mesh(np.array(jax.devices(backend)), "d") for backend in BACKENDS]

    report_stencils(meshes, args.rounds)
    if args.stencils:
        return
    print(f"\n{f'{args.devices} devices':38}{'redpoll':>12}{'XLA':>12}{'speed-up':>10}")
    for name, make in CASES.items():
        ours, stock = compare([make(mesh) for mesh in meshes], args.rounds)
        print(f"{name:38}{1e3 * ours:9.3f} ms{1e3 * stock:9.3f} ms{stock / ours:9.2f}x")
    report_memory([CASES[SHARDED](mesh) for mesh in meshes])


if __name__ == "__main__":
    main()
