"""Kernels that overlap the work of several rows, or of several vectors of one."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from numpy.testing import assert_allclose, assert_array_equal
from support import COMMAND, run


def integers(*shape, dtype=np.float32):
    return np.random.default_rng(sum(shape)).integers(-5, 5, shape).astype(dtype)


def dump(tmp_path, function, *arguments, stage):
    path = tmp_path / "rows.mlir"
    path.write_text(jax.jit(function).lower(*arguments).as_text())
    return run(COMMAND, "dump", path, "--stage", stage, "--isa", "avx512", REDPOLL_THREADS=2)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(167, 53, 33), (4099, 65), (2111, 127), (601, 513), (40, 50)])
def test_softmax_across_batches_and_tails(shape, dtype):
    x = np.random.default_rng(0).normal(size=shape).astype(dtype)
    weights = np.exp(x - x.max(-1, keepdims=True), dtype=np.float64)
    with jax.enable_x64():
        result = jax.jit(jax.nn.softmax)(x)
    assert_allclose(result, weights / weights.sum(-1, keepdims=True), rtol=16 * np.finfo(dtype).eps)


@pytest.mark.parametrize("length", [17, 64, 100, 203])
def test_a_costly_sum_has_the_bits_of_its_stored_terms(length):
    x = np.random.default_rng(0).normal(size=(77, length)).astype(np.float32)
    fused = jax.jit(lambda x: jnp.tanh(x).sum(1))(x)
    assert_array_equal(fused, jnp.tanh(x).sum(1))


@pytest.mark.parametrize("dtype", [np.float32, np.int8, jnp.bfloat16])
@pytest.mark.parametrize("rows", [2, 3, 4])
def test_a_few_rows_times_weights(rows, dtype):
    x, w = integers(rows, 301), integers(523, 301, dtype=dtype)
    assert_array_equal(jax.jit(lambda x, w: x @ w.T)(x, w), x @ w.T.astype(np.float32))


@pytest.mark.parametrize("channels", [16, 37])
@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("dtype", [np.float32, jnp.bfloat16])
def test_one_output_feature_reads_no_padded_copy(tmp_path, channels, stride, dtype):
    def convolve(x, w):
        layouts = ("NHWC", "HWIO", "NHWC")
        return lax.conv_general_dilated(
            x, w, (stride, stride), [(1, 2), (2, 0)], None, None, layouts,
            preferred_element_type=np.float32,
        )  # fmt: skip

    x, w = integers(2, 11, 13, channels), integers(3, 3, channels, 1)
    padded = np.pad(x, [(0, 0), (1, 2), (2, 0), (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2))
    expected = np.einsum("nhwcij,ijco->nhwo", windows[:, ::stride, ::stride], w)
    assert_array_equal(jax.jit(convolve)(x.astype(dtype), w.astype(dtype)), expected)
    assert "pad ->" not in dump(tmp_path, convolve, x, w, stage="plan")


def padded_windows(x, padding, value, stride):
    padded = np.pad(x, [(0, 0), *padding, (0, 0)], constant_values=value)
    return np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2))[:, ::stride, ::stride]


@pytest.mark.parametrize(("channels", "features"), [(16, 16), (36, 70), (300, 40)])
@pytest.mark.parametrize(("stride", "value"), [(1, 0), (2, 0), (1, 3)])
@pytest.mark.parametrize("dtype", [np.float32, jnp.bfloat16, np.int8])
def test_a_dense_convolution_reads_no_padded_copy(
    tmp_path, channels, features, stride, value, dtype
):
    def convolve(x, w):
        x = jnp.pad(x, [(0, 0), (1, 2), (4, 0), (0, 0)], constant_values=value)
        return lax.conv_general_dilated(
            x, w, (stride, stride), "VALID", None, None, ("NHWC", "HWIO", "NHWC"),
            preferred_element_type=np.int32 if dtype == np.int8 else np.float32,
        )  # fmt: skip

    x, w = integers(2, 11, 13, channels), integers(3, 3, channels, features)
    expected = np.einsum("nhwcij,ijco->nhwo", padded_windows(x, [(1, 2), (4, 0)], value, stride), w)
    assert_array_equal(jax.jit(convolve)(x.astype(dtype), w.astype(dtype)), expected)
    assert "pad ->" not in dump(tmp_path, convolve, x.astype(dtype), w.astype(dtype), stage="plan")


def test_padding_that_is_not_stored_still_meets_an_infinite_weight():
    x, w = np.ones((1, 9, 9, 32), np.float32), np.ones((3, 3, 32, 32), np.float32)
    w[0, 0, 7, 5] = np.inf
    y = lax.conv_general_dilated(x, w, (1, 1), "SAME", None, None, ("NHWC", "HWIO", "NHWC"))
    with np.errstate(invalid="ignore"):
        expected = np.einsum("nhwcij,ijco->nhwo", padded_windows(x, [(1, 1)] * 2, 0, 1), w)
    assert np.isnan(expected).any()
    assert_array_equal(y, expected)


@pytest.mark.parametrize("width", [4, 40])
def test_rows_of_a_large_table_are_prefetched(tmp_path, width):
    def take(table, indices):
        return jnp.take(table, indices, axis=0, mode="clip")

    table = integers(70_000, width)
    indices = np.random.default_rng(0).integers(0, 80_000, 1001, np.int32)
    assert_array_equal(jax.jit(take)(table, indices), table.take(indices, 0, mode="clip"))
    assert "prefetch" in dump(tmp_path, take, table, indices, stage="loop")
    assert "prefetch" not in dump(tmp_path, take, table[:1000], indices, stage="loop")


def test_a_product_keeps_its_epilogue_rather_than_be_tiled(tmp_path):
    a, b = integers(1562, 8), integers(8, 2685)
    assert "while" not in dump(tmp_path, lambda a, b: a @ b + b[0], a, b, stage="plan")


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
@pytest.mark.parametrize("length", [2, 3, 4, 6, 7, 10, 12, 15, 16])
def test_the_columns_of_short_rows(length, dtype):
    def columns(x, numpy):
        return (x.sum(1), x.argmax(1), x[:, -1] - x[:, 0], x[1:, 1] * x[:-1, 0], x[3:, ::2].min(1),
                x.ravel()[1:-1:length], numpy.cumsum(x, 1), x.T)  # fmt: skip

    x = integers(1003, length, dtype=dtype)
    with jax.enable_x64():
        results = jax.jit(lambda x: columns(x, jnp))(x)
    for result, expected in zip(results, columns(x, np), strict=True):
        assert_array_equal(result, expected)


def test_columns_share_their_loads(tmp_path):
    text = dump(tmp_path, lambda x: x.sum(1), integers(1024, 6), stage="loop")
    assert text.count("load.f32") == 6


@pytest.mark.parametrize("length", [2, 3, 4])
def test_short_scans_from_the_end(length):
    x = integers(7, 99, length)
    result = jax.jit(lambda x: lax.cummax(x, 2, reverse=True))(x)
    assert_array_equal(result, np.maximum.accumulate(x[..., ::-1], 2)[..., ::-1])


@pytest.mark.parametrize("shape", [(7, 1745, 4), (300, 5, 9), (1, 9001, 3)])
def test_short_rows_are_reduced_as_one(tmp_path, shape):
    def reductions(x, y):
        return x.sum((1, 2)), (x * x).sum((1, 2)), (x - y).min((1, 2)), (x * x[0, 0]).sum()

    x, y = integers(*shape), integers(shape[0], 1, 1)
    for result, expected in zip(jax.jit(reductions)(x, y), reductions(x, y), strict=True):
        assert_array_equal(result, expected)
    assert "f32x16" in dump(tmp_path, lambda x: x.sum((1, 2)), x, stage="loop")


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8])
def test_gathers_along_the_rows_of_a_large_table(dtype):
    table = integers(2100, 601, dtype=dtype)
    indices = np.random.default_rng(0).integers(0, 601, (2100, 333))
    with jax.enable_x64():
        assert_array_equal(jnp.take(table, indices[0], 1), table[:, indices[0]])
        assert_array_equal(
            jnp.take_along_axis(table, indices, 1), np.take_along_axis(table, indices, 1)
        )
