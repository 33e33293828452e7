"""Attention over a cache computes no scores past the last slot that its mask keeps."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support import COMMAND, run

SLOTS = 1000


def scores(q, k, keeps):
    return jnp.where(keeps, 2 * jnp.einsum("bthd,bshd->bhts", q, k), -7)


def operands(tokens):
    random = np.random.default_rng(tokens)
    shapes = (2, tokens, 3, 64), (2, SLOTS, 3, 64)
    return [random.integers(-3, 4, shape).astype(np.float32) for shape in shapes]


@pytest.mark.parametrize("tokens", [1, 3, 9, 20])
def test_every_length_and_a_mask_with_gaps(tokens):
    q, k = operands(tokens)
    whole = 2 * np.einsum("bthd,bshd->bhts", q, k)
    twice = jax.jit(lambda q, k, keeps: (scores(q, k, keeps), scores(-q, k, keeps)))
    for last in [-1, 0, 63, 64, 500, 895, 896, 960, SLOTS - 1]:
        ends = np.array([last // 2, last])[:, None, None, None] - np.arange(tokens)[:, None]
        keeps = (np.arange(SLOTS) <= ends) & (np.arange(SLOTS) % 5 != 1)
        expected = np.where(keeps, whole, -7), np.where(keeps, -whole, -7)
        jax.tree.map(np.testing.assert_array_equal, twice(q, k, keeps), expected)


def test_a_length_that_changes_in_a_loop():
    q, k = operands(1)
    ends = np.array([900, 10, 300])
    steps = jax.jit(lambda q, k: lax.map(lambda n: scores(q * n, k, jnp.arange(SLOTS) < n), ends))
    whole = 2 * np.einsum("bthd,bshd->bhts", q, k)
    np.testing.assert_array_equal(
        steps(q, k), [np.where(np.arange(SLOTS) < n, whole * n, -7) for n in ends]
    )


@pytest.mark.parametrize("hidden", [-np.inf, -1e30, -20, 0, np.nan])
@pytest.mark.parametrize("tokens", [1, 3])
def test_a_softmax_stops_early_only_where_the_rest_is_zero(tokens, hidden):
    def weights(q, k, keeps):
        return jax.nn.softmax(jnp.where(keeps, jnp.einsum("bthd,bshd->bhts", q, k) / 16, hidden))

    for lasts in [(5, 70), (-1, 70), (SLOTS - 1, 0)]:
        keeps = np.arange(SLOTS) <= np.array(lasts)[:, None, None, None]
        args = *operands(tokens), keeps
        expected = jax.jit(weights)(*jax.device_put(args, jax.devices("xla_cpu")[0]))
        np.testing.assert_allclose(jax.jit(weights)(*args), expected, rtol=1e-5)


def test_a_nan_in_an_unused_value_reaches_the_result():
    q, k = operands(1)
    v = k.copy()
    v[0, -1] = k[:, -1] = np.nan
    attend = jax.jit(lambda *qkv, keeps: jax.nn.dot_product_attention(*qkv, mask=keeps))
    y = np.asarray(attend(q, k, v, keeps=np.arange(SLOTS)[None, None, None] < 9))
    assert np.isnan(y[0]).all() and np.isfinite(y[1]).all()


@pytest.mark.parametrize("tokens", [1, 9])
def test_the_product_stops_early(tokens, tmp_path):
    path = tmp_path / "program.mlir"
    path.write_text(jax.jit(scores).lower(*operands(tokens), np.ones(SLOTS, bool)).as_text())
    assert "stopping early" in run(COMMAND, "dump", path, "--stage", "plan")
