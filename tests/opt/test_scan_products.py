"""A recurrent layer's input product and weight gradients leave its loop."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support import COMMAND, run

WIDTH, STEPS = 128, 21
LAYERS = {
    "rows": (lambda x, w: x @ w, (3, WIDTH)),
    "vector": (lambda x, w: w @ x, (WIDTH,)),
    "transposed": (lambda x, w: x @ w.T, (1, WIDTH)),
    "columns": (lambda x, w: w @ x, (WIDTH, 2)),
    "batched": (lambda x, w: jnp.einsum("gk,gkn->gn", x, jnp.stack([w, -w])), (2, WIDTH)),
}


def recurrence(name, reverse=False):
    layer, shape = LAYERS[name]

    def loss(w, u, xs):
        def step(h, x):
            h = jnp.tanh(layer(x, w) + layer(h, u))
            return h, h

        return jnp.square(lax.scan(step, xs[0], xs, reverse=reverse)[1]).sum()

    random = np.random.default_rng(0)
    w, u = random.standard_normal((2, WIDTH, WIDTH), np.float32) / 16
    xs = random.standard_normal((STEPS, *shape), np.float32)
    return jax.jit(jax.value_and_grad(loss, (0, 1, 2))), (w, u, xs)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("name", LAYERS)
def test_agrees_with_xla(name, reverse):
    f, args = recurrence(name, reverse)
    expected = f(*jax.device_put(args, jax.devices("xla_cpu")[0]))
    for result, wanted in zip(*map(jax.tree.leaves, (f(*args), expected)), strict=True):
        np.testing.assert_allclose(result, wanted, atol=2e-5 * np.abs(wanted).max())


@pytest.mark.parametrize("name", ["rows", "vector"])
def test_three_products_cover_all_steps(name, tmp_path):
    f, args = recurrence(name)
    (tmp_path / "f.mlir").write_text(f.lower(*args).as_text())
    program = run(COMMAND, "dump", tmp_path / "f.mlir", "--stage", "opt")
    assert len(re.findall(rf"^    %\S+ = stablehlo.dot_general.*<{STEPS}x", program, re.M)) == 3


def test_weights_that_change_stay_in_the_loop():
    def steps(w, xs):
        return lax.scan(lambda w, x: (w + jnp.outer(x, x), x @ w), w, xs)[1]

    xs = np.random.default_rng(0).integers(-2, 3, (STEPS, WIDTH)).astype(np.float32)
    expected = [x @ (xs[:i].T @ xs[:i]) for i, x in enumerate(xs)]
    np.testing.assert_array_equal(jax.jit(steps)(np.zeros((WIDTH, WIDTH), "f4"), xs), expected)


@pytest.mark.parametrize("stored", ["by_inputs", "by_outputs"])
@pytest.mark.parametrize("steps", [20, 130])
def test_a_long_loop_reads_its_weights_by_rows(steps, stored, tmp_path):
    def final(w, h):
        w = w if stored == "by_inputs" else w.T
        return lax.fori_loop(0, steps, lambda _, h: (h @ w).reshape(-1, len(h)).sum(0) % 7, h)

    random = np.random.default_rng(0)
    w, h = (random.integers(0, 4, shape).astype(np.float32) for shape in [(300, 2700), 300])
    args = (w if stored == "by_inputs" else w.T, h)
    for _ in range(steps):
        h = (h @ w).reshape(-1, len(h)).sum(0) % 7
    np.testing.assert_array_equal(jax.jit(final)(*args), h)
    (tmp_path / "f.mlir").write_text(jax.jit(final).lower(*args).as_text())
    before_loop = run(COMMAND, "dump", tmp_path / "f.mlir", "--stage", "plan").split("while")[0]
    is_copied = "tensor<2700x300xf32> in scratch" in before_loop
    assert is_copied == (stored == "by_inputs" and steps > 100)
