"""Trains a classifier on several devices, each with its own share of every batch.

    python examples/data_parallel.py --devices 4
    python examples/data_parallel.py --devices 4 --shard-weights
    mpiexec -n 2 python examples/data_parallel.py --devices 2 --distributed

The step is written as for one device. The shardings of its arguments say the rest.
"""

import argparse
import os
from itertools import pairwise
from typing import Any

os.environ.setdefault("JAX_PLATFORMS", "redpoll")

import jax
import jax.numpy as jnp
import jax_plugins.redpoll.mpiexec  # noqa: F401  An installed package needs no import.
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

WIDTHS = (32, 128, 128, 8)
BATCH = 256
STEPS = 300


def cross_entropy(weights: list[jax.Array], x: jax.Array, labels: jax.Array) -> jax.Array:
    for matrix in weights[:-1]:
        x = jax.nn.relu(x @ matrix)
    return -(jax.nn.log_softmax(x @ weights[-1]) * labels).sum(axis=1).mean()


def step(weights: list[jax.Array], x: jax.Array, labels: jax.Array) -> tuple[Any, jax.Array]:
    loss, gradients = jax.value_and_grad(cross_entropy)(weights, x, labels)
    return [w - 0.2 * g for w, g in zip(weights, gradients, strict=True)], loss


def spread(array: np.ndarray, sharding: NamedSharding) -> jax.Array:
    """Each process supplies only the parts that its own devices hold."""
    return jax.make_array_from_callback(array.shape, sharding, lambda index: array[index or ()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--devices", type=int, default=2, help="in each process")
    parser.add_argument("--shard-weights", action="store_true", help="split the weights too")
    parser.add_argument("--distributed", action="store_true", help="join mpiexec's other processes")
    args = parser.parse_args()
    jax.config.update("jax_num_cpu_devices", args.devices)
    if args.distributed:
        jax.distributed.initialize()

    mesh = Mesh(np.array(jax.devices()), "batch")
    by_rows, whole = (NamedSharding(mesh, PartitionSpec(*axes)) for axes in (["batch"], []))
    for_weights = by_rows if args.shard_weights else whole
    train = jax.jit(step, out_shardings=(for_weights, whole), donate_argnums=0)

    rng = np.random.default_rng(0)
    centres = rng.normal(0, 0.6, (WIDTHS[-1], WIDTHS[0]))
    weights = [
        spread(rng.normal(0, shape[0] ** -0.5, shape).astype(np.float32), for_weights)
        for shape in pairwise(WIDTHS)
    ]
    for number in range(STEPS + 1):
        classes = rng.integers(0, WIDTHS[-1], BATCH)
        x = rng.normal(centres[classes]).astype(np.float32)
        labels = np.eye(WIDTHS[-1], dtype=np.float32)[classes]
        weights, loss = train(weights, spread(x, by_rows), spread(labels, by_rows))
        if number % 100 == 0 and jax.process_index() == 0:
            print(f"step {number:3}: loss {float(loss):.4f}")

    if jax.process_index() == 0:
        held = sum(w.addressable_data(0).size for w in weights)
        print(f"each of {mesh.size} devices holds {held} of {sum(map(jnp.size, weights))} weights")


if __name__ == "__main__":
    main()
