"""`lax.ragged_dot` multiplies each group once. Small integers make every sum exact."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support import COMMAND, run

SIZES = {
    "even": [8] * 5,
    "empty_groups": [0, 33, 0, 0, 7],
    "one_group_has_all": [0, 0, 40, 0, 0],
    "rows_left_over": [3, 1, 9, 2, 5],
    "too_many": [13, 13, 13, 13, 13],
}


def integers(*shape, dtype=np.float32):
    return np.random.default_rng(len(shape)).integers(-3, 4, shape).astype(dtype)


def on_xla(f, *args):
    return jax.jit(f)(*jax.device_put(args, jax.devices("xla_cpu")[0]))


def with_gradients(x, w, sizes, cotangent):
    y, pull_back = jax.vjp(lambda x, w: lax.ragged_dot(x, w, sizes), x, w)
    return y, *pull_back(cotangent)


@pytest.mark.parametrize("dtype", [np.float32, jnp.bfloat16])
@pytest.mark.parametrize("name", SIZES)
def test_product_and_gradients(name, dtype):
    x, w, g = (integers(*shape, dtype=dtype) for shape in [(40, 9), (5, 9, 20), (40, 20)])
    wanted = [np.zeros_like(a) for a in (g, x, w)]
    ends = np.cumsum(SIZES[name])
    for i, rows in enumerate(map(slice, ends - SIZES[name], ends)):
        wanted[0][rows], wanted[1][rows] = x[rows] @ w[i], g[rows] @ w[i].T
        wanted[2][i] = x[rows].T @ g[rows]
    results = jax.jit(with_gradients)(x, w, np.int32(SIZES[name]), g)
    for result, expected in zip(results, wanted, strict=True):
        np.testing.assert_array_equal(result, expected)


# The right operand's shape, the dimensions of the product, and that of the groups.
FORMS = [
    ((2, 5, 3, 7), (([2], [1]), ([0], [0])), [2]),
    ((5, 7, 3), (([2], [0]), ([], [])), [2]),
    ((11, 2, 7), (([1], [0]), ([0], [1])), []),
    ((2, 7, 11), (([0, 1], [0, 2]), ([], [])), []),
]


@pytest.mark.parametrize("sizes", [[2, 0, 9], [[2, 0, 9], [4, 4, 1]]])
@pytest.mark.parametrize(("right", "dot", "group"), FORMS)
def test_any_dimension_numbers(right, dot, group, sizes):
    numbers = lax.RaggedDotDimensionNumbers(dot, [1], group)

    def product(x, w, sizes):
        return lax.ragged_dot_general(x, w, sizes, numbers)

    args = integers(2, 11, 5), integers(*right), np.int32(sizes)
    np.testing.assert_array_equal(jax.jit(product)(*args), on_xla(product, *args))


def test_a_nan_stays_in_its_group():
    x, w, g = integers(40, 9), integers(5, 9, 20), integers(40, 20)
    x[8] = w[1] = g[15] = np.nan
    y, dx, dw = jax.jit(with_gradients)(x, w, np.int32(SIZES["even"]), g)
    for result in y, dx, dw:
        assert list(np.isnan(result).reshape(5, -1).any(1)) == [False, True, False, False, False]


def test_no_row_meets_every_group(tmp_path):
    args = integers(64, 32), integers(7, 32, 48), np.full(7, 9, np.int32), integers(64, 48)
    (tmp_path / "f.mlir").write_text(jax.jit(with_gradients).lower(*args).as_text())
    optimized = run(COMMAND, "dump", tmp_path / "f.mlir", "--stage", "opt")
    assert "dot_general" in optimized
    assert "7x64x" not in optimized


def as_one_op(f, *args):
    """For a TPU, JAX writes the op itself."""
    return jax.jit(f).trace(*args).lower(lowering_platforms=("tpu",))


@pytest.mark.parametrize("sizes", [[2, 0, 7], [[2, 0, 12], [4, 4, 1]]])
@pytest.mark.parametrize(("right", "dot", "group"), FORMS)
def test_the_op_in_text_and_in_hlo(right, dot, group, sizes, tmp_path):
    def product(x, w, sizes):
        return lax.ragged_dot_general(x, w, sizes, lax.RaggedDotDimensionNumbers(dot, [1], group))

    args = integers(2, 11, 5), integers(*right), np.int32(sizes)
    np.savez(tmp_path / "in.npz", *args)
    expected, lowered = on_xla(product, *args), as_one_op(product, *args)
    proto = lowered.compiler_ir("hlo").as_serialized_hlo_module_proto()
    for source in lowered.as_text().encode(), lowered.as_text("hlo").encode(), proto:
        assert b"chlo.ragged_dot" in source or b"ragged-dot" in source
        (tmp_path / "program").write_bytes(source)
        paths = tmp_path / "program", "--input", tmp_path / "in.npz", "--output", tmp_path
        run(COMMAND, "run", *paths, "--reference", "eval")
        np.testing.assert_array_equal(np.load(tmp_path / "0.npy"), expected)
    assert "while" in run(COMMAND, "dump", tmp_path / "program", "--stage", "opt")


def test_groups_of_batches_are_a_plain_product(tmp_path):
    (tmp_path / "f.hlo").write_text("""ENTRY e {
      x = s32[3,2] constant({{1, 2}, {3, 4}, {5, 6}})
      sizes = s32[2] constant({2, 1})
      y = s32[3] ragged-dot(x, x, sizes), lhs_batch_dims={0}, rhs_batch_dims={0},
        lhs_contracting_dims={1}, rhs_contracting_dims={1}, lhs_ragged_dims={0} }""")
    run(COMMAND, "run", tmp_path / "f.hlo", "--output", tmp_path)
    assert list(np.load(tmp_path / "0.npy")) == [5, 25, 61]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("lhs_ragged_dimensions = [0]", "lhs_ragged_dimensions = [2]", "must be one dimension"),
        ("rhs_group_dimensions = [0]", "rhs_group_dimensions = [1]", "one free dimension"),
        ("lhs_ragged_dimensions = [0]", "lhs_ragged_dimensions = [1]", "must be empty"),
        ("lhs_contracting_dimensions = [1]", "lhs_contracting_dimensions = [7]", "dot_general at"),
        ("tensor<5xi32>", "tensor<4xi32>", "must have the shape [5]"),
        ("tensor<5xi32>", "tensor<i32>", "not a scalar"),
        ("tensor<40x20xf32>", "tensor<40x21xf32>", "but must be tensor<40x20xf32>"),
    ],
)
def test_a_malformed_op_is_an_error(old, new, message, tmp_path):
    args = integers(40, 9), integers(5, 9, 20), np.int32(SIZES["even"])
    (tmp_path / "f.mlir").write_text(as_one_op(lax.ragged_dot, *args).as_text().replace(old, new))
    assert message in run(COMMAND, "dump", tmp_path / "f.mlir", "--stage", "read", status=2)
