"""A few rows times a large matrix, however that is stored. Small integers make every sum exact."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support import COMMAND, run

OUTPUTS, DEPTH = 277, 288
RANDOM = np.random.default_rng(0)


def plain(dtype):
    return lambda xp, w, scales: w.astype(np.float32), dtype, 1


def in_blocks(join, parts=2):
    def unpack(xp, w, scales):
        bits = 8 // parts
        w = w.reshape(len(w), -1, 32 // parts)
        values = getattr(xp, join)([w >> bits * i & 2**bits - 1 for i in range(parts)], axis=-1)
        values = values.reshape(len(w), -1, 32).astype(np.float32) - 2
        return (values * scales).reshape(len(w), DEPTH)

    return unpack, np.uint8, parts


def scaled(xp, w, scales):
    return (w.reshape(len(w), -1, 32).astype(np.float32) * scales).reshape(len(w), DEPTH)


# How to unpack, the stored type, and the values in each stored element.
FORMATS = {
    "f32": plain(np.float32),
    "bf16": plain(jnp.bfloat16),
    "int8": plain(np.int8),
    "int4": (scaled, jnp.int4, 1),
    "halves": in_blocks("concatenate"),
    "pairs": in_blocks("stack"),
    "quarters": in_blocks("concatenate", 4),
}


def operands(name, rows):
    _, dtype, parts = FORMATS[name]
    low, high = (0, 256) if dtype == np.uint8 else (-8, 8)
    w = RANDOM.integers(low, high, (OUTPUTS, DEPTH // parts)).astype(dtype)
    scales = RANDOM.integers(1, 4, (OUTPUTS, DEPTH // 32, 1)).astype(np.float32)
    return RANDOM.integers(-3, 4, (rows, DEPTH)).astype(np.float32), w, scales


@pytest.mark.parametrize("rows", [1, 3, 5, 16, 17])
@pytest.mark.parametrize("name", FORMATS)
def test_outputs_first(name, rows):
    def products(xp, x, w, scales):
        unpack = FORMATS[name][0]
        return x @ unpack(xp, w, scales).T, unpack(xp, w, scales + 1) @ (x + 1).T

    args = operands(name, rows)
    results = jax.jit(products, static_argnums=0)(jnp, *args)
    for result, expected in zip(results, products(np, *args), strict=True):
        np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize("rows", [1, 2, 9])
@pytest.mark.parametrize("dtype", [np.float32, jnp.bfloat16, np.int8])
@pytest.mark.parametrize("depth", [288, 401, 9001])
@pytest.mark.parametrize("spec", ["brk,bkn->brn", "brk,bnk->brn", "brk,kbn->nbr"])
def test_batches_either_way_round(spec, depth, dtype, rows):
    sizes = {"b": 2, "r": rows, "k": depth, "n": 230}
    x, w = (RANDOM.integers(-3, 4, [sizes[d] for d in s]) for s in re.split(",|->", spec)[:2])
    product = jax.jit(lambda x, w: jnp.einsum(spec, x, w.astype(x.dtype)))
    np.testing.assert_array_equal(
        product(x.astype(np.float32), w.astype(dtype)), np.einsum(spec, x, w)
    )


@pytest.mark.parametrize("rows", [1, 4, 8])
@pytest.mark.parametrize("name", FORMATS)
def test_a_loop_stores_no_copy_of_its_weights(name, rows):
    def steps(x, w, scales):
        def step(x, _):
            return x * (x @ FORMATS[name][0](jnp, w, scales).T).max(), None

        return lax.scan(step, x, length=20)[0]

    x, *weights = operands(name, rows)
    tall = [jax.ShapeDtypeStruct((1 << 16, *w.shape[1:]), w.dtype) for w in weights]
    memory = jax.jit(steps).lower(x, *tall).compile().memory_analysis()
    assert memory.temp_size_in_bytes < (1 << 16) * DEPTH // 2


@pytest.mark.parametrize("name", FORMATS)
def test_a_vector_is_summed_along_the_rows_of_its_weights(name, tmp_path):
    def product(x, w, scales):
        return x @ FORMATS[name][0](jnp, w, scales.astype(np.float32)).T

    x, w, scales = operands(name, 1)
    path = tmp_path / "program.mlir"
    path.write_text(jax.jit(product).lower(x, w, scales.astype(np.float16)).as_text())
    assert re.search(
        rf"nest \[{OUTPUTS}, .*\n +reduce", run(COMMAND, "dump", path, "--stage", "plan")
    )
