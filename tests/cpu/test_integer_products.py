"""Products of 8- and 16-bit integers, which use dot instructions, against NumPy's."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from numpy.testing import assert_array_equal
from support import COMMAND, run

PAIRS = [
    (np.int8, np.int8),
    (np.uint8, np.int8),
    (np.int8, np.uint8),
    (np.uint8, np.uint8),
    (np.int16, np.int16),
    (np.int16, np.int8),
    (np.uint16, np.uint8),
]


def integers(dtype, *shape):
    """Of the whole range. Its ends come often, as saturating instructions would be wrong there."""
    random, info = np.random.default_rng(sum(shape)), np.iinfo(dtype)
    x = random.integers(2 * info.min - 100, 2 * info.max, shape)
    return x.clip(info.min, info.max).astype(dtype)


def wide(x):
    return x.astype(np.int32)


@pytest.mark.parametrize("types", PAIRS)
@pytest.mark.parametrize(
    "shape",
    [(29, 64, 83), (7, 1103, 40), (10, 70, 300), (300, 133, 12), (70, 3, 9), (300, 2500, 5)],
)
def test_every_layout(shape, types):
    sizes = dict(zip("mknbj", (*shape, 2, 3), strict=True))
    specs = ["mk,kn->mn", "mk,nk->mn", "km,kn->nm", "mbk,nkb->bmn", "jmk,njk->mn"]
    operands = [
        [
            integers(t, *(sizes[d] for d in x))
            for t, x in zip(types, spec.split("->")[0].split(","), strict=True)
        ]
        for spec in specs
    ]

    def products(xp, operands):
        return [xp.einsum(s, wide(a), wide(b)) for s, (a, b) in zip(specs, operands, strict=True)]

    ours = jax.jit(lambda operands: products(jnp, operands))(operands)
    jax.tree.map(assert_array_equal, ours, products(np, operands))


def test_zero_points_slices_and_an_epilogue():
    a, b = integers(np.uint8, 50, 131), integers(np.int8, 70, 131)

    def layers(xp, a, b):
        moved = (wide(a) - 3) @ wide(b).T >> 4
        centred = (wide(a) - 128)[:, 1:129] @ wide(b & 15)[::2, 3:].T
        return xp.clip(moved, -128, 127).astype(np.int8), centred, a @ a.T

    jax.tree.map(
        assert_array_equal, jax.jit(lambda a, b: layers(jnp, a, b))(a, b), layers(np, a, b)
    )


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16])
@pytest.mark.parametrize("layout", [("NHWC", "HWIO", "NHWC"), ("NCHW", "OIHW", "NCHW")])
@pytest.mark.parametrize("channels", [3, 128])
def test_convolutions(channels, layout, dtype):
    sizes = {"N": 2, "C": channels, "I": channels, "O": 20}
    x = integers(dtype, *(sizes.get(d, 7) for d in layout[0]))
    w = integers(dtype, *(sizes.get(d, 3) for d in layout[1]))

    @jax.jit
    def convolve(x, w):
        return lax.conv_general_dilated(wide(x), wide(w), (1, 2), "SAME", None, None, layout)

    assert_array_equal(convolve(x, w), convolve(*jax.device_put((x, w), jax.devices("xla_cpu")[0])))


def test_avx2_needs_no_extension(tmp_path):
    path, a = tmp_path / "program.mlir", integers(np.int8, 64, 64)
    path.write_text(jax.jit(lambda a, b: wide(a) @ wide(b)).lower(a, a).as_text())
    code = run(COMMAND, "dump", path, "--stage", "asm", "--isa", "avx2")
    assert "vpmaddwd" in code and "vpdp" not in code


@pytest.mark.parametrize(
    ("stored", "wrapped"),
    [(np.int16, np.int8), (np.int16, np.uint8), (np.int8, np.uint8), (jnp.int4, np.uint8)],
)
@pytest.mark.parametrize("other", [np.int8, np.int16])
def test_an_operand_that_wraps_on_its_way(stored, wrapped, other):
    x, y = integers(other, 52, 64), integers(np.int16, 64, 60).astype(stored)
    result = jax.jit(lambda x, y: wide(x) @ wide(y.astype(wrapped)))(x, y)
    assert_array_equal(result, wide(x) @ wide(wide(y).astype(wrapped)))
