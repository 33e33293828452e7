"""Convolutions and products whose form depends on their layout. Small integers sum exactly."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax


def agrees_with_xla(f, *shapes):
    random = np.random.default_rng(0)
    args = [random.integers(-3, 4, shape).astype(np.float32) for shape in shapes]
    expected = jax.jit(f)(*jax.device_put(args, jax.devices("xla_cpu")[0]))
    jax.tree.map(np.testing.assert_array_equal, jax.jit(f)(*args), expected)


@pytest.mark.parametrize(
    ("image", "taps", "stride", "output"),
    [
        ((1, 7, 7), (3, 3), 1, "NCHW"),
        ((2, 9, 11), (3, 2), 2, "NCHW"),
        ((2, 5, 5), (1, 3), 1, "CNWH"),
        ((1, 7, 7), (1, 1), 1, "NCHW"),
        ((1, 4, 16), (3, 3), 1, "NCHW"),
        ((1, 7, 7), (3, 3), 1, "NHWC"),
    ],
)
def test_small_images_with_channels_first(image, taps, stride, output):
    def with_gradients(x, w):
        numbers = "NCHW", "OIHW", output
        y, pull_back = jax.vjp(
            lambda x, w: lax.conv_general_dilated(x, w, [stride] * 2, "SAME", None, None, numbers),
            x,
            w,
        )
        return y, pull_back(jnp.sign(y))

    agrees_with_xla(with_gradients, (image[0], 70, *image[1:]), (67, 70, *taps))


@pytest.mark.parametrize("spec", ["bhtd,hde->bte", "bhtd,dhe->bte", "bdth,ehd->bte"])
def test_several_contracted_dimensions(spec):
    sizes = {"b": 2, "h": 5, "t": 19, "d": 24, "e": 33}
    shapes = ([sizes[d] for d in operand] for operand in spec[:-5].split(","))
    agrees_with_xla(lambda x, w: jnp.einsum(spec, x, w), *shapes)


@pytest.mark.parametrize(
    ("channels", "taps", "stride", "padding"),
    [
        (16, (3, 3), 1, "SAME"),
        (37, (3, 3), 2, [(1, 1), (1, 1)]),
        (40, (2, 4), 1, [(3, -1), (-2, 5)]),
        (24, (5, 5), 1, "SAME"),
    ],
)
def test_depthwise_with_an_activation(channels, taps, stride, padding):
    def layer(x, w, bias):
        numbers = "NHWC", "HWIO", "NHWC"
        y = lax.conv_general_dilated(x + 1, w, [stride] * 2, padding, None, None, numbers, channels)
        return jax.nn.relu6(y + bias)

    agrees_with_xla(layer, (2, 9, 12, channels), (*taps, 1, channels), (channels,))
