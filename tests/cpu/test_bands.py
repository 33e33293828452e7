"""Convolutions pad a large image a band at a time. Small integers sum exactly."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support import COMMAND, run, run_python

FIRST, LAST = ("NCHW", "OIHW", "NCHW"), ("NHWC", "HWIO", "NHWC")
UNEVEN = [(3, -1), (-2, 5)]

# The layouts, the shapes of the image and the kernel, and the rest of the arguments.
CASES = {
    "channels first": (FIRST, (1, 20, 131, 128), (19, 20, 3, 3), {}),
    "a batch of small images": (FIRST, (67, 8, 31, 32), (5, 8, 3, 2), {}),
    "rows wider than a band": (FIRST, (1, 70, 5, 1600), (6, 70, 3, 3), {}),
    "groups": (FIRST, (2, 24, 90, 96), (12, 8, 3, 3), {"feature_group_count": 3}),
    "dilated taps": (FIRST, (1, 9, 170, 192), (9, 9, 3, 3), {"rhs_dilation": (5, 2)}),
    "a column of taps": (FIRST, (3, 6, 500, 32), (7, 6, 5, 1), {}),
    "few channels": (LAST, (2, 230, 233, 3), (7, 7, 3, 20), {"window_strides": (2, 2)}),
    "uneven padding": (LAST, (1, 250, 220, 6), (2, 4, 6, 17), {"padding": UNEVEN}),
    "long rows": (LAST, (1, 4, 15000, 7), (3, 3, 7, 16), {}),
    "few features": (LAST, (1, 101, 130, 24), (3, 3, 24, 3), {}),
    "few features, strided": (LAST, (3, 70, 77, 18), (3, 3, 18, 2), {"window_strides": (1, 2)}),
    "many channels": (LAST, (21, 13, 12, 100), (3, 3, 100, 18), {}),
    "a signal": (("NCH", "OIH", "NCH"), (2, 5, 30011), (6, 5, 7), {}),
    "a volume": (("NDHWC", "DHWIO", "NDHWC"), (1, 41, 40, 43, 4), (3, 2, 3, 4, 9), {}),
}


def convolution(numbers, rank, **options):
    options = {"window_strides": [1] * (rank - 2), "padding": "SAME"} | options
    return lambda x, w: lax.conv_general_dilated(x, w, dimension_numbers=numbers, **options)


def with_gradient(f):
    def both(x, w):
        y, pull_back = jax.vjp(lambda w: f(x, w), w)
        return y, pull_back(jnp.sign(y))

    return both


def operands(*shapes, dtype=np.float32):
    random = np.random.default_rng(0)
    return [random.integers(-3, 4, shape).astype(dtype) for shape in shapes]


def agrees_with_xla(f, *args):
    expected = jax.jit(f)(*jax.device_put(args, jax.devices("xla_cpu")[0]))
    jax.tree.map(np.testing.assert_array_equal, jax.jit(f)(*args), expected)


@pytest.mark.parametrize("name", CASES)
def test_a_convolution_and_the_gradient_of_its_weights(name):
    numbers, image, kernel, options = CASES[name]
    f = with_gradient(convolution(numbers, len(image), **options))
    agrees_with_xla(f, *operands(image, kernel))


@pytest.mark.parametrize("name", CASES)
def test_the_same_bits_on_any_number_of_threads(name, tmp_path):
    numbers, image, kernel, options = CASES[name]
    f = with_gradient(convolution(numbers, len(image), **options))
    path = tmp_path / "program.mlir"
    path.write_text(jax.jit(f).lower(*operands(image, kernel)).as_text())
    best = run(COMMAND, "run", path, REDPOLL_THREADS=2)
    for threads in (1, 7, 64):
        assert best == run(COMMAND, "run", path, REDPOLL_THREADS=threads)
    if "avx512" in run(COMMAND, "info"):
        assert best == run(COMMAND, "run", path, REDPOLL_ISA="avx2")


@pytest.mark.parametrize("numbers", [FIRST, LAST])
@pytest.mark.parametrize("channels", [7, 8, 36])
@pytest.mark.parametrize("dtype", [np.int8, np.int16, jnp.bfloat16])
def test_narrow_types(numbers, channels, dtype):
    wide = np.float32 if dtype == jnp.bfloat16 else np.int32
    sizes = (
        {"N": 1, "C": channels, "H": 3200 // channels, "W": 384},
        {"O": 2 * channels, "I": channels, "H": 3, "W": 3},
    )
    shapes = [[size[d] for d in order] for size, order in zip(sizes, numbers, strict=False)]
    f = convolution(numbers, 4, preferred_element_type=wide)
    agrees_with_xla(f, *operands(*shapes, dtype=dtype))


@pytest.mark.parametrize("dtype", [np.int8, np.int16, jnp.bfloat16])
def test_narrow_channels_go_last_even_in_a_wide_image(dtype, tmp_path):
    wide = np.float32 if dtype == jnp.bfloat16 else np.int32
    f = convolution(FIRST, 4, preferred_element_type=wide)
    path = tmp_path / "program.mlir"
    args = operands((1, 48, 64, 128), (32, 48, 3, 3), dtype=dtype)
    path.write_text(jax.jit(f).lower(*args).as_text())
    text = run(COMMAND, "dump", path, "--stage", "plan")
    assert re.search(r"dot_general -> %\d+: tensor<64x128x32x", text), text


def test_an_image_that_is_computed_read_twice_and_replaced_in_a_loop():
    f = convolution(LAST, 4)

    def layers(x, w):
        def step(x, shift):
            y = jnp.maximum(x + shift, 0)
            return jnp.sign(x + f(y, w) - f(y, w[::-1])), None

        return lax.scan(step, x, jnp.arange(3.0))[0]

    agrees_with_xla(layers, *operands((1, 200, 190, 9), (3, 3, 9, 9)))


def test_an_infinity_meets_only_its_own_windows():
    x, w = operands((1, 20, 131, 128), (19, 20, 3, 3))
    x[0, 3, ::17, -1] = np.inf
    y = np.asarray(jax.jit(convolution(FIRST, 4))(x, w))
    is_near = np.zeros(y.shape, bool)
    is_near[:, :, [row for row in range(131) if row % 17 in {16, 0, 1}], -2:] = True
    np.testing.assert_array_equal(np.isfinite(y), ~is_near)


@pytest.mark.parametrize(
    ("numbers", "image", "kernel", "is_gradient"),
    [
        (FIRST, (1, 32, 512, 512), (32, 32, 3, 3), False),
        (LAST, (8, 512, 512, 3), (3, 3, 3, 32), False),
        (LAST, (1, 512, 512, 32), (3, 3, 32, 2), False),
        (LAST, (32, 64, 64, 64), (3, 3, 64, 16), True),
        (FIRST, (32, 64, 64, 64), (16, 64, 3, 3), True),
    ],
)
def test_no_padded_copy_is_stored(numbers, image, kernel, is_gradient):
    code = f"""
        x, w = (jax.ShapeDtypeStruct(shape, np.float32) for shape in {image, kernel})
        f = lambda x, w: jax.lax.conv_general_dilated(x, w, (1, 1), "SAME", None, None, {numbers})
        gradient = lambda x, w, y: jax.vjp(lambda w: f(x, w), w)[1](y)
        program = jax.jit(gradient if {is_gradient} else lambda x, w, y: f(x, w))
        compiled = program.lower(x, w, jax.eval_shape(f, x, w)).compile()
        print(compiled.memory_analysis().temp_size_in_bytes)
    """
    assert int(run_python(code, REDPOLL_THREADS=2)) < 4 * np.prod(image) / 3
