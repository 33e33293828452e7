"""Writes a small MLP, with its weights as constants, and prints what JAX gives for main.c's input.

python export.py mlp.mlir
redpoll compile mlp.mlir -o mlp.o
cc -I. main.c mlp.o $(redpoll runtime-path) -lm -lpthread -o mlp
./mlp
"""

import sys
from itertools import pairwise
from pathlib import Path

import jax
import numpy as np

rng = np.random.default_rng(0)
SIZES = [16, 64, 64, 10]
LAYERS = [
    (rng.standard_normal((m, n), np.float32) / m**0.5, rng.standard_normal(n, np.float32) / 10)
    for m, n in pairwise(SIZES)
]


@jax.jit
def mlp(x: jax.Array) -> jax.Array:
    for weights, biases in LAYERS[:-1]:
        x = jax.nn.gelu(x @ weights + biases)
    weights, biases = LAYERS[-1]
    return jax.nn.softmax(x @ weights + biases)


batch = (np.arange(4 * 16, dtype=np.float32) % 7 - 3).reshape(4, 16)
# Unlike `lower`, `export` never turns a large constant into an argument.
Path(sys.argv[1]).write_text(jax.export.export(mlp)(batch).mlir_module())
np.savetxt(sys.stdout, mlp(batch), "%.7f")
