"""Compiled functions against mpmath. With -s, prints the largest errors, for docs/numerics.md."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import mpmath as mp
import numpy as np
import pytest
import scipy.special
import support
from support import COMMAND, IS_FULL

SCREENED = 1 << 22 if IS_FULL else 1 << 14
JUDGED = 2000 if IS_FULL else 60


@dataclass(frozen=True)
class Function:
    op: str
    exact: Callable
    # Picks the points that mpmath judges. It needs to be no more than roughly right.
    screen: Callable
    ranges: tuple[tuple[float, float], ...]
    bound: float = 2


def in_f64(function):
    return lambda *xs: function(*(x.astype(np.float64) for x in xs))


def real_cbrt(x):
    return mp.sign(x) * mp.cbrt(abs(x))


def erfc(x):
    return mp.erfc(max(min(x, 30), -30))


FUNCTIONS = [
    Function("stablehlo.exponential", mp.exp, np.exp, ((-710, 710),)),
    Function("stablehlo.exponential_minus_one", mp.expm1, np.expm1, ((-40, 710),)),
    Function("stablehlo.exp2", lambda x: 2**x, np.exp2, ((-1024, 1024),)),
    Function("stablehlo.log2", lambda x: mp.log(x, 2), np.log2, ((0, 4),)),
    Function("stablehlo.log", mp.log, np.log, ((0, 4),)),
    Function("stablehlo.log_plus_one", mp.log1p, np.log1p, ((-1, 4),)),
    Function(
        "stablehlo.logistic",
        lambda x: 1 / (1 + mp.exp(-x)),
        lambda x: 1 / (1 + np.exp(-x)),
        ((-710, 40),),
    ),
    Function("stablehlo.tanh", mp.tanh, np.tanh, ((-20, 20),)),
    Function("stablehlo.sine", mp.sin, np.sin, ((-2e5, 2e5),)),
    Function("stablehlo.cosine", mp.cos, np.cos, ((-2e5, 2e5),)),
    Function("stablehlo.tan", mp.tan, np.tan, ((-2e5, 2e5),)),
    Function("stablehlo.atan2", mp.atan2, np.arctan2, ((-4, 4), (-4, 4))),
    Function("stablehlo.power", mp.power, np.power, ((0, 4), (-2000, 2000))),
    Function("stablehlo.cbrt", real_cbrt, np.cbrt, ((-8, 8),)),
    Function("stablehlo.rsqrt", lambda x: 1 / mp.sqrt(x), lambda x: 1 / np.sqrt(x), ((0, 4),)),
    Function("chlo.asin", mp.asin, np.arcsin, ((-1, 1),)),
    Function("chlo.acos", mp.acos, np.arccos, ((-1, 1),)),
    Function("chlo.atan", mp.atan, np.arctan, ((-8, 8),)),
    Function("chlo.sinh", mp.sinh, np.sinh, ((-711, 711),)),
    Function("chlo.cosh", mp.cosh, np.cosh, ((-711, 711),)),
    Function("chlo.asinh", mp.asinh, np.arcsinh, ((-8, 8),)),
    Function("chlo.acosh", mp.acosh, np.arccosh, ((1, 4),)),
    Function("chlo.atanh", mp.atanh, np.arctanh, ((-1, 1),)),
    Function("chlo.erf", mp.erf, in_f64(scipy.special.erf), ((-6, 6),)),
    Function("chlo.erfc", erfc, in_f64(scipy.special.erfc), ((-6, 27),), 4),
    Function("chlo.erf_inv", mp.erfinv, in_f64(scipy.special.erfinv), ((-1, 1),), 4),
    Function(
        "chlo.bessel_i1e",
        lambda x: mp.besseli(1, x) * mp.exp(-abs(x)),
        in_f64(scipy.special.i1e),
        ((-40, 40),),
        10,
    ),
    Function(
        "chlo.lgamma",
        lambda x: mp.loggamma(x).real,
        in_f64(scipy.special.gammaln),
        ((-40, 40),),
        0.53,
    ),
    Function("chlo.digamma", mp.digamma, in_f64(scipy.special.psi), ((-40, 40),), 0.53),
]


def sample(rng, dtype, low, high):
    """Equal shares of the range, of the range shrunk by powers of two, and of all bit patterns."""
    uniform = rng.uniform(low, high, SCREENED)
    centre = np.clip(0, low, high)
    shrunk = centre + (uniform - centre) * 2.0 ** -rng.integers(1, 18, SCREENED)
    anything = np.frombuffer(rng.bytes(SCREENED * dtype.itemsize), dtype)
    shares = [uniform.astype(dtype), shrunk.astype(dtype), anything]
    return np.choose(rng.integers(0, 3, SCREENED), shares)


def run(op, operands):
    tensor = f"tensor<{operands[0].size}xf{8 * operands[0].itemsize}>"
    names = [f"%x{i}" for i in range(len(operands))]
    signature = f"({', '.join(f'{name}: {tensor}' for name in names)}) -> {tensor}"
    call = f'"{op}"({", ".join(names)})'
    if op.startswith("chlo."):
        # As JAX sends it. The decomposition must go unused.
        call = f'stablehlo.composite "{op}" {", ".join(names)} {{decomposition = @wrong}}'
    elif op.endswith("_ffi"):
        call = f"stablehlo.custom_call @{op}({', '.join(names)})"
    text = f"""func.func @main{signature} {{
      %y = {call} : ({", ".join([tensor] * len(names))}) -> {tensor}
      return %y : {tensor}
    }}
    func.func private @wrong{signature} {{ return %x0 : {tensor} }}"""
    # Through the command, since an older jaxlib refuses the newest ops.
    with tempfile.TemporaryDirectory() as scratch:
        program, inputs, outputs = (Path(scratch, name) for name in ("f.mlir", "x.npz", "y"))
        program.write_text(text)
        np.savez(inputs, *operands)
        support.run(COMMAND, "run", program, "--input", inputs, "--output", outputs)
        return np.load(outputs / "0.npy")


def is_normal(x, dtype):
    return (abs(x) >= 2 * np.finfo(dtype).tiny) & (abs(x) < np.finfo(dtype).max)


def largest_error(function, dtype):
    rng = np.random.default_rng(0)
    operands = [sample(rng, dtype, *bounds) for bounds in function.ranges]
    results = run(function.op, operands)
    wide = np.float64 if dtype == np.float32 else np.longdouble
    rough = function.screen(*(x.astype(wide) for x in operands))
    points = np.flatnonzero(np.all([is_normal(x, dtype) for x in (rough, *operands)], axis=0))
    assert points.size > SCREENED // 10
    assert np.isfinite(results[points]).all()

    ulps = np.spacing(abs(rough)[points].astype(dtype))
    suspects = points[np.argsort(abs(results[points] - rough[points]) / ulps)[-JUDGED:]]
    worst = 0
    for i in [*suspects, *points[:JUDGED]]:
        exact = function.exact(*(mp.mpf(float(x[i])) for x in operands))
        exponent = mp.frexp(exact)[1]
        error = mp.ldexp(abs(float(results[i]) - exact), np.finfo(dtype).nmant + 1 - exponent)
        worst = max(worst, float(error))
    return worst


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.op)
def test_error_is_within_its_bound(function):
    with mp.workprec(128), np.errstate(all="ignore"):
        errors = [largest_error(function, np.dtype(name)) for name in ("float32", "float64")]
    name = function.op.split(".")[1]
    print(f"\n| `{name}` | {errors[0]:.2f} | {errors[1]:.2f} | {function.bound} |")
    assert max(errors) <= function.bound


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_exact_powers_and_roots_are_exact(dtype):
    pairs = [
        (x, y) for x in range(-40, 41) for y in range(54) if abs(x**y) < 2 ** np.finfo(dtype).nmant
    ]
    bases, exponents = np.array(pairs, dtype).T.copy()
    assert run("stablehlo.power", [bases, exponents]).tolist() == [x**y for x, y in pairs]
    roots = np.arange(-255, 256, dtype=dtype)
    assert run("stablehlo.cbrt", [roots * roots * roots]).tolist() == roots.tolist()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_angles_nearest_to_a_multiple_of_a_right_angle(dtype):
    """There the reduced angle is tiny, so it needs the most bits of pi."""
    digits = np.finfo(dtype).nmant + 1
    with mp.workprec(1400):
        angles = []
        for exponent in range(1 - digits, np.finfo(dtype).maxexp - digits):
            # The denominators of a continued fraction bring its number nearest to an integer.
            rest, previous, best = mp.frac(mp.ldexp(2 / mp.pi, exponent)), 0, 1
            while (following := int(1 / rest) * best + previous) < 2**digits:
                rest, previous, best = mp.frac(1 / rest), best, following
            angles.append(float(mp.ldexp(best, exponent)))
        for op, exact in [("sine", mp.sin), ("cosine", mp.cos), ("tan", mp.tan)]:
            expected = np.array([float(exact(angle)) for angle in angles], dtype)
            found = run(f"stablehlo.{op}", [np.array(angles, dtype)])
            np.testing.assert_array_max_ulp(found, expected, 1)


def assert_rounded_well(op, exact, points):
    for dtype in np.float64, np.float32:
        xs = np.array([x for x in points if abs(x) < 1e30 or dtype == np.float64], dtype)
        xs = xs[(xs > 0) | (xs % 1 != 0)]
        for x, found in zip(xs.tolist(), run(op, [xs]), strict=True):
            assert abs(float(found) - exact(x)) < 0.53 * float(np.spacing(abs(found))), x


def test_lgamma_is_rounded_well_near_its_negative_zeros():
    def exact(x):
        return mp.log(abs(mp.gamma(x)))

    with mp.workprec(256):
        points = [-2.6, -3.2, -3.5]
        for pole, side in [(pole, side) for pole in range(2, 17) for side in (1, -1)][1:]:
            guess = side * min(1 / mp.factorial(pole), 0.45)
            gap = mp.findroot(lambda d, n=pole: exact(d - n), (guess, guess * 0.99))
            points += [float(gap - pole) + k * np.spacing(float(pole)) for k in range(-3, 4)]
            points += [float(gap * (1 + s * 0.1**e) - pole) for s in (1, -1) for e in (1, 4, 8, 12)]
        points = [x for x in points if x % 1 and abs(exact(x)) < 1.9]
        assert len(points) > 300
        assert_rounded_well("cpu_lgamma_ffi", exact, points)


def test_digamma_is_rounded_well_near_its_zeros():
    with mp.workprec(160):
        brackets = [(-n - 0.97, -n - 0.3) for n in (0, 1, 2, 7, 18, 19, 40, 5000, 10**8)]
        points = []
        for bracket in [(1, 2), *brackets]:
            root = float(mp.findroot(mp.digamma, bracket, solver="anderson"))
            points += [root + k * np.spacing(root) for k in range(-3, 4)]
            points += [root + s * 0.1**e for s in (1, -3) for e in (2, 4, 8, 12)]
        assert_rounded_well("cpu_digamma_ffi", mp.digamma, points)


@pytest.mark.parametrize(
    ("name", "exact"), [("lgamma", lambda x: mp.loggamma(x).real), ("digamma", mp.digamma)]
)
def test_the_gamma_functions_are_rounded_well_in_each_of_their_ranges(name, exact):
    rng = np.random.default_rng(0)
    edges = np.arange(0.5, 5, 0.5)
    sizes = np.concatenate([rng.uniform(0, 5, 200), 2 ** rng.uniform(-90, 50, 50), edges + 2**-50])
    huge = [2.0**52 + 1, 2.0**53 + 2, 2.0**56, 2.5e305]
    with mp.workprec(160):
        assert_rounded_well(f"cpu_{name}_ffi", exact, [*sizes, *-sizes, *(edges - 2**-50), *huge])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("platform", ["cpu", "cu", "hip"])
def test_the_gamma_handlers_of_jax_are_compiled(platform, dtype):
    """The command has no such handlers to call."""
    inf, nan, root = np.inf, np.nan, dtype(1.4616321449683623)
    x = np.array([0, -0.0, -3, inf, -inf, nan, 1, 2, -0.25, root], dtype)
    with mp.workprec(128):
        rest = [mp.mpf(float(value)) for value in x[6:]]
        expected = {
            "lgamma": [inf, inf, inf, inf, inf, nan, *(mp.loggamma(v).real for v in rest)],
            "digamma": [-inf, inf, nan, inf, nan, nan, *map(mp.digamma, rest)],
        }
    for name, values in expected.items():
        found = run(f"{platform}_{name}_ffi", [x])
        np.testing.assert_allclose(found, np.array(values, dtype), 8 * np.finfo(dtype).eps)
