"""A convolution over a dilated input neither stores nor multiplies the inserted zeros."""

import math
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support import COMMAND, run

# The input's spatial sizes, then the kernel's, the dilation, the stride and the kernel's dilation.
CASES = {
    "halving": ((14, 14), (3, 3), (2, 2), 1, 1),
    "patches": ((6, 6), (16, 16), (16, 16), 1, 1),
    "overlapping_patches": ((9, 9), (11, 11), (5, 5), 1, 1),
    "phases_without_taps": ((9, 9), (3, 3), (7, 5), 1, 1),
    "thousand_phases": ((40,), (2500,), (1000,), 1, 1),
    "three_dimensions": ((8, 8, 8), (5, 5, 5), (3, 3, 3), 1, 1),
    "strided": ((30, 30), (7, 7), (3, 4), 2, 1),
    "dilated_kernel": ((14, 14), (5, 5), (4, 3), 1, 2),
    "resampling": ((900,), (500,), (160,), 147, 1),
    "strided_with_dilated_kernel": ((20, 20), (9, 9), (7, 7), 3, 2),
}


def convolution(name, groups=1):
    sizes, taps, dilations, stride, spacing = CASES[name]
    random, rank = np.random.default_rng(0), len(sizes)
    x = random.integers(-3, 4, (2, 8 * groups, *sizes)).astype(np.float32)
    w = random.integers(-3, 4, (8, 8, *taps)).astype(np.float32)
    padding = [(k - 1, k - 2) for k in taps]

    def convolve(x, w):
        window = [stride] * rank, padding, dilations, [spacing] * rank
        return lax.conv_general_dilated(x, w, *window, feature_group_count=groups)

    def with_zeros(x, w):
        x = lax.pad(
            x, 0.0, [(0, 0, 0)] * 2 + [(*p, d - 1) for p, d in zip(padding, dilations, strict=True)]
        )
        window = [stride] * rank, "VALID", None, [spacing] * rank
        return lax.conv_general_dilated(x, w, *window, feature_group_count=groups)

    return convolve, with_zeros, x, w


@pytest.mark.parametrize("name", CASES)
def test_inserted_zeros_are_not_multiplied(name, tmp_path):
    convolve, _, x, w = convolution(name)
    path = tmp_path / "program.mlir"
    path.write_text(jax.jit(convolve).lower(x, w).as_text())
    program = run(COMMAND, "dump", path, "--stage", "opt")
    assert not re.search(r"interior = \[[^]]*[1-9]", program)
    products = re.findall(r"dot_general.*: \(tensor<([\dx]+)xf32>", program)
    assert 0 < len(products) <= 32
    output = jax.eval_shape(convolve, x, w)
    _, sizes, dilations, _, spacing = CASES[name]
    taps = math.prod(
        -(-k // d) * math.gcd(d, spacing) for k, d in zip(sizes, dilations, strict=True)
    )
    windows = sum(math.prod(map(int, shape.split("x"))) for shape in products)
    assert windows <= 2 * output.size * taps


@pytest.mark.parametrize("groups", [1, 2])
@pytest.mark.parametrize("name", CASES)
def test_results_are_those_of_the_dense_convolution(name, groups):
    """An infinite tap makes NaN over a zero. An infinite input meets only the taps that it must."""
    convolve, with_zeros, x, w = convolution(name, groups)
    x.flat[x.size // 3] = w.flat[w.size // 3] = jnp.inf
    np.testing.assert_array_equal(jax.jit(convolve)(x, w), jax.jit(with_zeros)(x, w))
