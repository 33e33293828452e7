"""Strided, shifted and interleaved data movement, against NumPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

TYPES = [np.bool_, np.int8, np.uint8, np.int16, np.uint16, np.float16, np.float32]


def noise(shape, dtype):
    values = np.random.default_rng(0).integers(-30000, 30000, shape)
    if np.issubdtype(dtype, np.complexfloating):
        return (values + 1j * values[::-1]).astype(dtype)
    return values > 0 if dtype is np.bool_ else values.astype(dtype)


def check(function, *arguments, tolerance=0.0):
    """The function takes a module, which is NumPy for the expected results."""
    results = jax.jit(lambda *x: function(jnp, *x))(*arguments)
    for ours, expected in zip(results, function(np, *arguments), strict=True):
        if tolerance:
            np.testing.assert_allclose(ours, expected, 0, tolerance * np.abs(expected).max())
        else:
            np.testing.assert_array_equal(ours, expected)


@pytest.mark.parametrize("dtype", TYPES)
def test_every_stride(dtype):
    def slices(_, x):
        parts = [x[start:stop:step] for step in range(2, 10) for start, stop in ((0, 301), (3, 20))]
        return parts + [part[::-1] for part in parts]

    check(slices, noise(301, dtype))


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("shift", [0, 1, 9, -3])
def test_rolls_by_a_variable(dtype, shift):
    def rolls(xp, x, k):
        parts = x, x[:, ::2], x[..., 1], x[::-1, ::-1], x.ravel()[::-5]
        return [xp.roll(part, k, axis) for part in parts for axis in range(part.ndim)]

    check(rolls, noise((13, 41, 3), dtype), np.int32(shift))


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("shape", [(67, 131), (1000, 3), (3, 1000), (5, 70, 9)])
def test_long_rolls_change_sides_anywhere(dtype, shape):
    x = noise(shape, dtype)
    for axis, length in enumerate(shape):
        roll = jax.jit(lambda x, k, axis=axis: jnp.roll(x, k, axis) + x)
        for k in {*range(-17, 18), *range(0, length, 23), length // 2}:
            np.testing.assert_array_equal(roll(x, k), np.roll(x, k, axis) + x)


@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float32, np.float64])
@pytest.mark.parametrize("length", [2, 3, 6, 10, 17, 33, 64, 65])
def test_lookups_in_short_rows_and_small_tables(dtype, length):
    def lookups(xp, x, at):
        return xp.take_along_axis(x, at, 1), x[:, at[0]], x[-1][at], x[:, ::-1][:, at[1]]

    at = np.random.default_rng(1).integers(-length, length, (101, length), np.int32)
    with jax.enable_x64():
        check(lookups, noise((101, length), dtype), at)


@pytest.mark.parametrize("dtype", [np.bool_, np.int8, np.uint8, np.int16, np.float16])
def test_lookups_of_narrow_elements_up_to_the_last(dtype):
    at = np.arange(-1, -290, -1, np.int32)
    tables = [noise(length, dtype) for length in range(300, 304)]
    check(lambda _, at, *tables: [x[at] for x in tables], at, *tables)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
@pytest.mark.parametrize("shape", [(3, 115, 83), (2, 9, 33, 41), (6, 16, 200), (12, 37, 40)])
def test_transposes_into_short_rows(dtype, shape):
    with jax.enable_x64():
        check(lambda _, x: [x.T + 1], noise(shape, dtype))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.uint16])
@pytest.mark.parametrize("shape", [(5, 64), (70, 333), (3, 66, 130)])
def test_reductions_of_elements_that_share_a_lane(dtype, shape):
    x = noise(shape, dtype)
    rare = x % 127 == 0
    for axis in [*range(len(shape)), (0, len(shape) - 1)]:
        check(lambda _, x, axis=axis: [x.max(axis), x.min(axis, initial=9)], x)
        check(lambda _, x, axis=axis: [x.sum(axis, dtype)], x)
        check(lambda _, x, axis=axis: [x.any(axis), (~x).all(axis)], rare)


@pytest.mark.parametrize(("width", "hop"), [(4, 2), (64, 32), (50, 0), (7, -3)])
def test_indices_that_are_sums_of_ranges(width, hop):
    def frames(xp, x):
        at = xp.arange(2000)[:, None] * hop + xp.arange(width) + max(-1999 * hop, 0)
        return x[at], xp.take(x, 2 * at - 5, mode="clip")

    check(frames, noise(1999 * abs(hop) + width, np.float32))


def test_reductions_of_transposes():
    def reductions(xp, x, y, w):
        a, b = x.transpose(2, 0, 1), y.transpose(2, 0, 1)
        sums = [(a[::-1] * b + w).sum(axes) for axes in (0, 1, 2, (0, 2))]
        return (
            *sums,
            xp.maximum(a, b.copy())[:, 1:].min(-1),
            (a > 0).any(2),
            (a * x[0].T[:, None]).sum(2),
        )

    x = noise((9, 40, 33), np.int32) % 201 - 100
    check(reductions, x, x[::-1] + 1, x[0, :, 0])


def test_complex_rolls_and_joins():
    def moves(xp, z):
        return xp.fft.fftshift(z), xp.concatenate([z[1::2], z[:3]]), xp.roll(z, 2, 1) + z

    check(moves, noise((21, 35), np.complex64))


@pytest.mark.parametrize("length", [2, 3, 16, 17])
def test_columns_of_short_rows_are_set(length):
    x = noise((4099, length), np.float32)
    result = jax.jit(lambda x: x.at[:, 1].multiply(2).at[:, 0].set(x[:, -1]))(x)
    expected = x.copy()
    expected[:, 1] *= 2
    expected[:, 0] = x[:, -1]
    np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_wide_division_around_the_reach_of_doubles(dtype):
    near = [
        sign * (2**bits + step)
        for bits in (2, 24, 48, 49, 50, 53)
        for step in (-1, 0, 1)
        for sign in (1, -1)
    ]
    x, y = (grid.ravel().astype(dtype) for grid in np.meshgrid(near, near))
    order = np.argsort(np.maximum(abs(x), abs(y)))  # So that some vectors hold only small numbers.
    with jax.enable_x64():
        check(lambda xp, x, y: xp.divmod(x, y), x[order], y[order])


@pytest.mark.parametrize("shape", [(37, 4), (4, 37), (21, 22), (2100, 4), (1301, 10)])
def test_pads(shape):
    def pads(xp, x):
        return [xp.pad(x, 2, mode) for mode in ("constant", "edge", "reflect", "wrap")]

    check(pads, noise(shape, np.float32))


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("step", [2, 3, 7])
def test_dilation(dtype, step):
    x = noise((19, 11), dtype)
    result = jax.jit(lambda x: lax.pad(x, dtype(5), [(1, 2, step - 1), (3, 0, 1)]))(x)
    expected = np.full((18 * step + 4, 24), 5, dtype)
    expected[1:-2:step, 3::2] = x
    np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.uint16])
def test_every_narrow_dividend(dtype):
    limits = np.iinfo(dtype)
    divisors = [3, 7, 49, 127, -3, -127, 255, 257, 32767, -32768, 65521, 65535]
    divisors = [dtype(d) for d in divisors if limits.min <= d <= limits.max]
    dividends = np.arange(limits.min, limits.max + 1).astype(dtype)
    check(lambda _, x: [part for d in divisors for part in divmod(x, d)], dividends)


def test_complex_updates():
    z, rows = noise((9, 21), np.complex64), np.array([4, 1, 4])

    def update(z):
        z = jnp.concatenate([z, z]).reshape(9, 42).at[3].set(1j)
        return z.at[rows].add(z[:3]).at[2, rows[:2]].set(z[0, :2])

    expected = np.concatenate([z, z]).reshape(9, 42)
    expected[3] = 1j
    before = expected.copy()
    np.add.at(expected, rows, before[:3])
    expected[2, rows[:2]] = before[0, :2]
    np.testing.assert_array_equal(jax.jit(update)(z), expected)


@pytest.mark.parametrize("shape", [(16, 24, 10), (5, 131, 9), (7, 12, 2), (300, 1, 4)])
def test_transforms_along_every_axis(shape):
    def transforms(xp, z):
        fft = xp.fft
        return fft.fftn(z), fft.ifftn(z), fft.rfftn(z.real), fft.irfftn(z), fft.fft(z, axis=1)

    check(transforms, noise(shape, np.complex64), tolerance=1e-5)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.uint16])
def test_elements_that_share_a_lane(dtype):
    """Every pair of bytes, and of 16-bit numbers around the carries. Each op is its own kernel."""
    limits = np.iinfo(dtype)
    numbers = np.arange(-128, 128)
    if limits.bits == 16:
        numbers = np.add.outer([0, 0x100, 0x4000, 0x8000], np.arange(-3, 4))
    x, y = (grid.ravel().astype(dtype) for grid in np.meshgrid(numbers, numbers))
    for op in ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal"):
        check(lambda xp, x, y, op=op: [xp.where(getattr(xp, op)(x, y), x, ~y)], x, y)
        check(lambda xp, x, y, op=op: [getattr(xp, op)(x, y) ^ x.astype(bool)], x, y)
    check(lambda _, x, y: [x + y, x | y], x, y)
    check(lambda _, x, y: [x - y, x & y[5]], x, y)
    check(lambda _, x, y: [x * y, -x + abs(y) * 3], x, y)
    check(lambda xp, x, y: [xp.minimum(x, y), xp.maximum(x, y)], x, y)
    check(lambda _, x, y: [(x << 3) ^ (y >> 5), (x > 3).astype(dtype)], x, y)
    check(lambda xp, x: [xp.roll(x, 1) + xp.roll(x, -3) + xp.pad(x[2:], (0, 2))], x + y)


@pytest.mark.parametrize("dtype", [np.int8, np.int32])
def test_remainders_by_powers_of_two(dtype):
    limits = np.iinfo(dtype)
    x = np.array([limits.min, limits.min + 1, *range(-70, 70), limits.max], dtype)
    check(lambda _, x: [x % divisor for divisor in (1, 2, 8, 64, -8, 7)], x)
