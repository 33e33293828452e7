"""Products of bf16 may use a dot instruction, which must give the bits that floats give."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from numpy.testing import assert_array_equal
from support import COMMAND, run

BF16 = jnp.bfloat16


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(BF16)


def assert_same_as_floats(function, *arguments):
    narrow = jax.jit(function)(*arguments)
    wide = jax.jit(function)(*(x.astype(np.float32) for x in arguments))
    jax.tree.map(assert_array_equal, narrow, wide)


@pytest.mark.parametrize("shape", [(29, 64, 83), (19, 1103, 40), (70, 17, 9), (130, 2501, 150)])
def test_every_layout(shape):
    sizes = dict(zip("mknbj", (*shape, 2, 3), strict=True))
    for spec in ["mk,kn->mn", "mk,nk->mn", "km,kn->mn", "mbk,nkb->bmn", "jmk,njk->mn"]:
        a, b = (normal(*(sizes[d] for d in x)) for x in spec.split("->")[0].split(","))
        a[(1,) * a.ndim], b[(-1,) * b.ndim] = np.inf, np.nan
        assert_same_as_floats(
            lambda a, b, spec=spec: jnp.einsum(spec, a, b, preferred_element_type=np.float32), a, b
        )


def test_slices_that_split_the_pairs():
    def product(a, b):
        return jnp.matmul(a[:, 1:65], b[::2, 3:].T, preferred_element_type=np.float32)

    assert_same_as_floats(product, normal(50, 67), normal(70, 67))


@pytest.mark.parametrize("layout", [("NHWC", "HWIO", "NHWC"), ("NCHW", "OIHW", "NCHW")])
@pytest.mark.parametrize("channels", [17, 32])
def test_convolutions(channels, layout):
    sizes = {"N": 2, "C": channels, "I": channels, "O": 20}
    x, w = (normal(*(sizes.get(d, n) for d in layout[i])) for i, n in enumerate((9, 3)))

    def convolve(x, w):
        return lax.conv_general_dilated(
            x, w, (1, 2), "SAME", None, None, layout, preferred_element_type=np.float32
        )

    assert_same_as_floats(convolve, x, w)


@pytest.mark.parametrize("tokens", [650, 651])
def test_masked_attention_and_its_gradient(tmp_path, tokens):
    def loss(*qkv):
        return jax.nn.dot_product_attention(*qkv, is_causal=True).astype(np.float32).sum()

    path, x = tmp_path / "program.mlir", normal(1, tokens, 2, 32)
    path.write_text(jax.jit(jax.value_and_grad(loss, (0, 1, 2))).lower(x, x, x).as_text())
    # Keeping subnormals rules the instruction out, and these inputs make none.
    assert run(COMMAND, "run", path) == run(COMMAND, "run", path, REDPOLL_SUBNORMALS="keep")


def test_subnormals_can_be_kept(tmp_path):
    def product(x):
        tiny = jnp.full_like(x, 2.0**-70)
        return lax.dot(*lax.optimization_barrier((tiny, tiny)), preferred_element_type=np.float32)

    path = tmp_path / "program.mlir"
    path.write_text(jax.jit(product).lower(normal(32, 32)).as_text())
    run(COMMAND, "run", path, "--output", tmp_path, REDPOLL_SUBNORMALS="keep")
    assert (np.load(tmp_path / "0.npy").view(np.uint32) == 1 << 14).all()
