"""Every kind of sum and product against a wider type. docs/numerics.md publishes the bounds.

The terms are positive and alike, so rounding errors add up instead of cancelling.
"""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support import IS_FULL

BOUND = 1e-5
LENGTHS = [1000, 4096, 4097, 16_385, 300_007, 10**7] if IS_FULL else [4097, 300_007]


def terms(*shape, seed=0):
    return 1 + np.random.default_rng(seed).random(shape, np.float32) / 4


def summed_pairs(x, y):
    return jnp.stack(lax.reduce((x, y), (0.0, 0.0), lambda a, b: (a[0] + b[0], a[1] + b[1]), [0]))


def kernel_gradient(x, y):
    forward = lambda w: lax.conv(x[None], w, (1,), "VALID")[0]  # noqa: E731
    return jax.vjp(forward, jnp.zeros((2, 2, 3)))[1](y[:, :-2])[0]


def exact_kernel_gradient(x, y):
    return np.stack([y[:, :-2] @ x[:, k : x.shape[1] - 2 + k].T for k in range(3)], -1)


def bins(x):
    return np.arange(len(x)) % 3


def exact_segments(x):
    return np.stack([x[k::3].sum(0) for k in range(3)])


def same(function, *shapes):
    return function, function, *shapes


# The function, the same in NumPy, and the shapes of the arguments, with -1 for the length.
KINDS = {
    "sum": same(lambda x: x.sum(), (-1,)),
    "sum of columns": same(lambda x: x.sum(0), (-1, 5)),
    "sum of points": same(lambda x: x.sum(), (-1, 3)),
    "sum around a kept axis": same(lambda x: x.reshape(-1, 8, 2).sum((0, 2)), (-1, 16)),
    "complex sum": same(lambda x: (x + 2j * x).sum(), (-1,)),
    "variadic sum": (summed_pairs, lambda x, y: np.stack([x.sum(), y.sum()]), (-1,), (-1,)),
    "running sum": same(lambda x: x.cumsum(), (-1,)),
    "running sum of columns": same(lambda x: x.cumsum(0), (-1, 2)),
    "window": (
        lambda x: lax.reduce_window(x, 0.0, lax.add, (len(x) - 2,), (1,), "VALID"),
        lambda x: np.array([x[k : len(x) - 2 + k].sum() for k in range(3)]),
        (-1,),
    ),
    "inner product": same(lambda x, y: x @ y, (-1,), (-1,)),
    "matrix by vector": same(lambda x, y: x @ y, (3, -1), (-1,)),
    "vector by matrix": same(lambda x, y: x @ y, (-1,), (-1, 3)),
    "matrix by matrix": same(lambda x, y: x @ y, (3, -1), (-1, 2)),
    "transposed matrices": same(lambda x, y: x.T @ y.T, (-1, 2), (3, -1)),
    "complex matrices": same(lambda x, y: (x + 1j * x) @ (y - 2j * y), (2, -1), (-1, 2)),
    "batch of matrices": same(lambda x, y: x @ y, (2, 2, -1), (2, -1, 2)),
    "two contracted axes": (
        lambda x, y: jnp.einsum("iak,kaj->ij", x, y),
        lambda x, y: x[:, 0] @ y[:, 0] + x[:, 1] @ y[:, 1],
        (2, 2, -1),
        (-1, 2, 2),
    ),
    "gradient of a convolution": (kernel_gradient, exact_kernel_gradient, (2, -1), (2, -1)),
    "segment sum": (lambda x: jax.ops.segment_sum(x, bins(x), 3), exact_segments, (-1,)),
    "segments of rows": (lambda x: jax.ops.segment_sum(x, bins(x), 3), exact_segments, (-1, 2)),
    "batch of histograms": (
        jax.vmap(lambda x: jnp.bincount((x > 0) * bins(x), x, length=3)),
        lambda x: exact_segments(x.T).T,
        (2, -1),
    ),
}


def relative_error(ours, exact):
    return np.max(np.abs(np.asarray(ours) - exact) / np.abs(exact))


@pytest.mark.parametrize("length", LENGTHS)
@pytest.mark.parametrize("kind", KINDS)
def test_error_does_not_grow_with_the_length(kind, length):
    function, exact, *shapes = KINDS[kind]
    arguments = [
        terms(*(length if size < 0 else size for size in shape), seed=seed)
        for seed, shape in enumerate(shapes)
    ]
    wanted = exact(*(x.astype(np.float64) for x in arguments))
    error = relative_error(jax.jit(function)(*arguments), wanted)
    print(f"{kind}, {length}: {error:.2g}")
    assert error < BOUND


@pytest.mark.parametrize("depth", [4097, 12_000, 40_001])
def test_large_result_is_added_up_part_by_part(depth):
    x, y = terms(700, depth), terms(depth, 600, seed=1)
    compiled = jax.jit(jnp.matmul).lower(x, y).compile()
    assert relative_error(compiled(x, y), x.astype(np.float64) @ y) < BOUND
    assert compiled.memory_analysis().temp_size_in_bytes <= 3.5 * 700 * 600 * 4


@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float16])
def test_narrow_floats_are_rounded_once(dtype):
    x = jnp.full(30_000, 1 / 64, dtype)
    wanted = np.array(30_000 / 64, dtype)
    assert x.sum() == x.cumsum()[-1] == wanted
    assert jax.ops.segment_sum(x, np.zeros(len(x), int), 2)[0] == wanted
    assert (jnp.stack([x, x]) @ jnp.ones((len(x), 2), dtype) == wanted).all()


def test_long_product():
    x = 1 + (terms(LENGTHS[-1]) - 1.125) / 64
    # Each factor is rounded into the product, so no order avoids a random walk of the error.
    assert relative_error(jnp.prod(x), np.prod(x, dtype=np.float64)) < 8 * 2**-24 * len(x) ** 0.5


@pytest.mark.parametrize(
    "difference",
    [
        lambda x, y: x * y - y * x,
        lambda x, y: -(x * y) + y * x,
        lambda x, y: x * y - (y.T * x.T).T,
        lambda x, y: (x * y).ravel() - y.ravel() * x.ravel(),
        lambda x, y: x * y - jnp.where(x > 0, y * x, 0),
        lambda x, y: (x * (1 + 0 * y)) ** 2 - x**2,
        lambda x, y: jnp.cross(x, x),
        lambda x, y: ((x + 1j * y) * (x + 1j * y).conj()).imag,
    ],
)
def test_equal_products_cancel(difference):
    assert not np.any(jax.jit(difference)(terms(100, 3), terms(100, 3, seed=1)))


def test_a_lone_product_is_fused():
    x, y = terms(1000), terms(1000, seed=1)
    rounding_errors = jax.jit(lambda x, y, rounded: x * y - rounded)(x, y, x * y)
    np.testing.assert_array_equal(rounding_errors, x.astype(np.float64) * y - x * y)
