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


def convolve(x, w, stride=1, groups=1):
    return lax.conv_general_dilated(
        x, w, [stride] * (x.ndim - 2), "SAME", feature_group_count=groups
    )


def pool(x, window):
    return lax.reduce_window(x, -np.inf, lax.max, window, window, "SAME")


BETWEEN_CONVOLUTIONS = {
    "activation": lambda y: jnp.where(y > 0, jnp.clip(y, -2, 2), y[:, :1]),
    "pooling": lambda y: pool(y, (1, 1, 2, 3)),
    "pooling of channels": lambda y: jnp.tile(pool(y, (1, 2, 2, 1)), (1, 2, 1, 1)),
    "groups": lambda y: (lambda g: g - g.max((2, 3, 4), keepdims=True))(
        y.reshape(2, 4, 8, 5, 6)
    ).reshape(y.shape),
    "gate": lambda y: y * jnp.sign(y.sum((2, 3), keepdims=True)) + y.max(1, keepdims=True),
    "upsampling": lambda y: jnp.repeat(y, 2, axis=2),
    "slices": lambda y: jnp.pad(
        jnp.concatenate([y[:, 20:, 1:], y[:, :20, :-1]], 1)[..., ::2],
        [(0, 0), (1, 0), (2, 0), (0, 1)],
    )[:, 1:],
    "pixel shuffle": lambda y: y.reshape(2, 8, 20, 6).reshape(2, 32, 6, 5),
    "depthwise": lambda y: convolve(y, jnp.sign(y[0, :, None, :3, :3]), 2, 32) + 1,
}


@pytest.mark.parametrize("name", BETWEEN_CONVOLUTIONS)
def test_a_network_with_channels_first(name):
    def with_gradients(*args):
        def network(x, first, second):
            y = BETWEEN_CONVOLUTIONS[name](convolve(x, first))
            return convolve(y, second), y

        results, pull_back = jax.vjp(network, *args)
        # A maximum's gradient is shared between ties, which would not sum exactly.
        return results, name in {"groups", "gate", "activation"} or pull_back(
            jax.tree.map(jnp.sign, results)
        )

    agrees_with_xla(with_gradients, (2, 24, 5, 6), (32, 24, 3, 3), (17, 32, 3, 2))


@pytest.mark.parametrize("taps", [(3,), (2, 3), (5, 5), (2, 1, 2)])
@pytest.mark.parametrize("dtype", [np.float32, jnp.bfloat16])
def test_kernels_whose_taps_are_adjacent(taps, dtype):
    image = (2, 192, *[7] * len(taps))
    agrees_with_xla(
        lambda x, w: convolve(x, lax.optimization_barrier(w.astype(dtype)).astype(x.dtype)),
        image,
        (75, 192, *taps),
    )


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
