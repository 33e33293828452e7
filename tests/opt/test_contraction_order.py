"""The order in which a product sums over several dimensions."""

import jax
import numpy as np


def test_operands_that_are_dense_along_different_dimensions():
    """The left one would have `b` innermost, and the two together `a`."""
    rng = np.random.default_rng(0)
    x, y = rng.integers(-9, 9, (40, 16, 64)), rng.integers(-9, 9, (64, 200, 16))
    product = jax.lax.dot_general(np.float32(x), np.float32(y), (((1, 2), (2, 0)), ((), ())))
    np.testing.assert_array_equal(product, np.einsum("mab,bna->mn", x, y))
