"""Ops that JAX does not send, against NumPy, as text and as bytecode."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jaxlib.mlir.dialects import stablehlo
from support import COMMAND, run


def writes(version):
    """Whether jaxlib's StableHLO is as new as that."""
    return stablehlo.get_smaller_version(stablehlo.get_current_version(), version) == version


def tensor(x):
    kind = {"b": "i", "f": "f", "i": "i", "u": "ui"}[x.dtype.kind]
    bits = 1 if x.dtype == bool else 8 * x.itemsize
    return f"tensor<{''.join(f'{size}x' for size in x.shape)}{kind}{bits}>"


def numbers(*shape):
    return np.random.default_rng(0).integers(-4, 5, shape).astype(np.float32)


def program(op, operands, result):
    """`op` makes %y from %x0, %x1 and so on. In it, TYPES stands for its signature."""
    parameters = ", ".join(f"%x{i}: {tensor(x)}" for i, x in enumerate(operands))
    types = f"({', '.join(map(tensor, operands))}) -> {tensor(result)}"
    body = f"{op.replace('TYPES', types)}\nreturn %y : {tensor(result)}"
    return f"func.func @main({parameters}) -> {tensor(result)} {{\n{body}\n}}".encode()


@pytest.fixture
def check(tmp_path):
    def check_op(op, operands, expected, has_bytecode=True):
        forms = [program(op, operands, expected)]
        if has_bytecode:
            version = stablehlo.get_current_version()
            forms.append(stablehlo.serialize_portable_artifact_str(forms[0], version))
        np.savez(tmp_path / "x.npz", *operands)
        for content in forms:
            (tmp_path / "f").write_bytes(content)
            run(COMMAND, "run", tmp_path / "f", "--input", tmp_path / "x.npz", "--output", tmp_path)
            np.testing.assert_array_equal(np.load(tmp_path / "0.npy"), expected, strict=True)

    return check_op


@pytest.mark.parametrize(
    "config", ["ab,bc->ac", "abc,cda->db", "bca,dcb->dab", "ab,cd->", "abc->ca"]
)
def test_einsum(check, config):
    sizes = {"a": 2, "b": 3, "c": 4, "d": 5}
    operands = [numbers(*map(sizes.get, letters)) for letters in config.split("->")[0].split(",")]
    op = "einsum %x0, %x1" if len(operands) == 2 else "unary_einsum %x0"
    expected = np.asarray(np.einsum(config, *operands))
    check(f'%y = stablehlo.{op}, config = "{config}" : TYPES', operands, expected)


@pytest.mark.parametrize(
    "config, message",
    [
        ("ab,bc", "lacks '->'"),
        ("a,bc->ac", "operand 0 has 2 dimensions, but 1 letters"),
        ("ab,bc->az", "no operand has the letter z"),
        ("aa,bc->ac", "a repeated letter is not supported"),
        ("a1,bc->ac", "must hold letters"),
    ],
)
def test_a_bad_einsum_is_refused(tmp_path, config, message):
    x = numbers(2, 2)
    op = f'%y = stablehlo.einsum %x0, %x1, config = "{config}" : TYPES'
    (tmp_path / "f").write_bytes(program(op, [x, x], x))
    assert message in run(COMMAND, "dump", tmp_path / "f", status=2)


@pytest.mark.parametrize("dim, batch_dims", [(0, 0), (2, 0), (1, 1), (2, 1)])
def test_torch_index_select(check, dim, batch_dims):
    x, index = numbers(2, 3, 4, 5), np.array([[1, 0, 1], [0, 0, 1]], np.int32)
    expected = np.take(x, index, dim)
    if batch_dims:
        expected = np.stack([np.take(*pair, dim - 1) for pair in zip(x, index, strict=True)])
    attributes = f"{{dim = {dim} : i64, batch_dims = {batch_dims} : i64}}"
    check(
        f'%y = "stablehlo.torch_index_select"(%x0, %x1) {attributes} : TYPES', [x, index], expected
    )


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"])
def test_mulhi(check, dtype):
    info = np.iinfo(dtype)
    some = np.random.default_rng(0).integers(info.min, info.max, 9, dtype).tolist()
    values = [info.min, info.max, info.max - 1, 0, 1, *some]
    x, y = np.meshgrid(np.array(values, dtype), np.array(values, dtype))
    expected = (x.astype(object) * y.astype(object) >> info.bits).astype(dtype)
    op = f"%y = chlo.mulhi %x0, %x1 : {tensor(x)}, {tensor(x)} -> {tensor(x)}"
    check(op, [x, y], expected, has_bytecode=False)


def test_async_start_and_done(check):
    x = numbers(8)
    op = """%f = "stablehlo.async_start"(%x0) ({
    ^bb0(%a: tensor<8xf32>):
      %part = stablehlo.slice %a [2:5] : (tensor<8xf32>) -> tensor<3xf32>
      stablehlo.return %part : tensor<3xf32>
    }) : (tensor<8xf32>) -> !stablehlo.future<tensor<3xf32>>
    stablehlo.custom_call @control_dep(%f) {has_side_effect = true, result_layouts = [],
      operand_layouts = [dense<> : tensor<0xindex>]} : (!stablehlo.future<tensor<3xf32>>) -> ()
    %y = "stablehlo.async_done"(%f) : (!stablehlo.future<tensor<3xf32>>) -> tensor<3xf32>"""
    check(op, [x], x[2:5])


def test_fma_rounds_once(check):
    x = np.array([1 + 2**-12, 3], np.float32)
    expected = np.array([2**-24, 0], np.float32)
    op = "%y = stablehlo.fma %x0, %x0, %x1 : tensor<2xf32>"
    check(op, [x, -x * x], expected, has_bytecode=writes("1.24.0"))


@pytest.mark.skipif(not hasattr(jnp, "float8_e5m3fnu"), reason="this JAX lacks the type")
def test_the_unsigned_8_bit_float():
    dtype = jnp.float8_e5m3fnu
    every = np.arange(256, dtype=np.uint8).view(dtype)
    wide = every.astype(np.float32)
    np.testing.assert_array_equal(jax.jit(lambda x: x.astype(np.float32))(every), wide)
    ties = (wide[:-1] + wide[1:]) / 2
    near = [np.nextafter(ties, np.float32(side)) for side in (0, np.inf)]
    x = np.concatenate([wide, -wide, ties, *near, np.float32([118784, 118785, np.inf, -1e-9])])

    def check_bits(function, operand, expected):
        actual = np.asarray(jax.jit(function)(operand))
        assert actual.dtype == dtype
        np.testing.assert_array_equal(actual.view(np.uint8), expected.astype(dtype).view(np.uint8))

    check_bits(lambda x: x.astype(dtype), x, x)
    check_bits(lambda x: x - x[::-1], every, wide - wide[::-1])
    check_bits(jnp.sort, every[::-1], wide)
    check_bits(lambda x: jax.pure_callback(np.copy, jax.typeof(x), x), every, wide)


ORDERED = np.float32([-np.inf, -1, -0.0, 0, 1, np.inf, -np.nan, np.nan])
WEAK_RANKS = np.array([0, 1, 2, 2, 3, 4, 5, 5])
DIRECTIONS = {"EQ": np.equal, "NE": np.not_equal, "LT": np.less, "GE": np.greater_equal}


@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_the_weak_order(check, direction, dtype):
    operands = np.meshgrid(ORDERED.astype(dtype), ORDERED.astype(dtype))
    expected = DIRECTIONS[direction](*np.meshgrid(WEAK_RANKS, WEAK_RANKS))
    op = f"%y = stablehlo.compare {direction}, %x0, %x1, WEAKORDER : TYPES"
    check(op, operands, expected, has_bytecode=writes("1.22.0"))


@pytest.mark.parametrize("op, function", [("exp2", np.exp2), ("log2", np.log2)])
def test_base_two(check, op, function):
    x = np.float32([1, 2, 4, 64])
    check(f"%y = stablehlo.{op} %x0 : {tensor(x)}", [x], function(x), writes("1.23.0"))


def test_a_scaled_product_is_refused(tmp_path):
    x = numbers(2)
    op = """%y = stablehlo.dot_general %x0, %x1, [%x2], contracting_dims = [0] x [0] {
      block_scaling_config = #stablehlo.block_scaling_config<
        lhs = <scale_idx = 2, strides = [1], steps = [1]>>} : TYPES"""
    forms = [program(op, [x, x, x], x[0])]
    if writes("1.26.0"):
        forms.append(stablehlo.serialize_portable_artifact_str(forms[0], "1.26.0"))
    for content in forms:
        (tmp_path / "f").write_bytes(content)
        message = run(COMMAND, "dump", tmp_path / "f", status=2)
        assert "block_scaling_config is not supported" in message
