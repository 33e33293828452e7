"""Solves the heat equation on a grid whose rows are spread over all devices.

    python examples/heat_equation.py --devices 4
    mpiexec -n 16 python examples/heat_equation.py --distributed

The step is written for the whole grid. redpoll works out that each device needs one row from each
of its two neighbours, and the result has the same bits however the grid is spread.
"""

import argparse
import os
from typing import Any

os.environ.setdefault("JAX_PLATFORMS", "redpoll")

import jax
import jax.numpy as jnp
import jax_plugins.redpoll.mpiexec  # An installed package needs only jax_plugins.redpoll.
import numpy as np
from jax.experimental.multihost_utils import process_allgather
from jax.sharding import Mesh, NamedSharding, PartitionSpec

DIFFUSION = 0.2  # Per step, in cells. The scheme is stable up to 0.25.


def hot_discs(side: int) -> jax.Array:
    y, x = jnp.indices((side, side)) * 64 // side % 32 - 16
    return (x * x + y * y < 144).astype(jnp.float32)


def step(u: jax.Array) -> jax.Array:
    """The edges stay cold."""
    inner = u[1:-1, 1:-1]
    around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
    return u.at[1:-1, 1:-1].set(inner + DIFFUSION * (around - 4 * inner))


def advance(u: jax.Array, steps: int) -> Any:
    return jax.lax.fori_loop(0, steps, lambda _, u: step(u), u)


def checksum(u: jax.Array) -> jax.Array:
    """A sum of integers, so its order does not matter."""
    places = jnp.arange(u.size, dtype=jnp.uint32).reshape(u.shape)
    return (u.view(jnp.uint32) * (2 * places + 1)).sum()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--side", type=int, default=1024, help="a multiple of the devices' number")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--devices", type=int, default=1, help="in each process")
    parser.add_argument("--distributed", action="store_true", help="join mpiexec's other processes")
    args = parser.parse_args()
    jax.config.update("jax_num_cpu_devices", args.devices)
    if args.distributed:
        jax.distributed.initialize()

    rows = NamedSharding(Mesh(np.array(jax.devices()), "y"), PartitionSpec("y"))
    u = jax.jit(hot_discs, static_argnums=0, out_shardings=rows)(args.side)
    run = jax.jit(advance, donate_argnums=0).lower(u, 0).compile()

    # A run of no steps shows what an execution sends by itself.
    counts = [list(jax_plugins.redpoll.traffic().values())]
    for steps in (0, args.steps):
        u = run(u, steps).block_until_ready()
        counts.append(list(jax_plugins.redpoll.traffic().values()))
    idle, busy = np.diff(counts, axis=0)
    each = process_allgather(np.array([idle, (busy - idle) // args.steps], np.int32))
    (overhead, _, _), (messages, _, sent) = each.max(axis=0)

    memory = run.memory_analysis()
    assert memory
    held = u.addressable_data(0).nbytes + memory.temp_size_in_bytes
    peak, total = float(u.max()), int(jax.jit(checksum)(u))
    if jax.process_index() == 0:
        print(f"after {args.steps} steps, the peak is {peak:.6f} and the checksum {total:08x}")
        print(f"each of {jax.device_count()} devices holds {held} bytes")
        print(f"a process sends at most {messages} messages and {sent} bytes in a step")
        print(f"and {overhead} messages in an execution")


if __name__ == "__main__":
    main()
