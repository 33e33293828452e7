#!/usr/bin/env python3
"""Fit the polynomials behind the elementary and special functions, and write their C tables.

Run it from anywhere, with mpmath and clang-format installed. Each fit minimises the largest
weighted error by Remez exchange on a grid. The weight turns the polynomial's error into the
relative error of the function that it serves.
"""

import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import mpmath as mp

mp.mp.prec = 256
Real = mp.mpf
ROOT = Path(__file__).resolve().parent.parent
GRID = 300
PRECISIONS = (24, 53)
# Rounding the leading coefficients costs the most, so the others are fitted again after each.
REFITTED = 2


@dataclass(frozen=True)
class Fit:
    name: str
    meaning: str
    low: float
    high: float
    counts: tuple[int, ...]  # For f32, then f64; or for f64 alone. Zero leaves one out.
    target: Callable[[Real], Real]
    weight: Callable[[Real], Real] | None = None  # By default, one over the target.
    f32_high: float | None = None  # Where f32 needs a shorter range.
    long_terms: int = 0  # How many leading coefficients have twice the precision of an f64.


def rounded(x: Real, bits: int) -> Real:
    with mp.workprec(bits):
        return +x


def pieces_of(x: Real, count: int) -> list[float]:
    """Doubles that add up to x."""
    return [float(x), *pieces_of(x - float(x), count - 1)] if count else []


def value(coefficients: list[Real], x: Real) -> Real:
    return mp.polyval(coefficients[::-1], x)


def alternating_peaks(errors: list[Real], count: int) -> list[int]:
    peaks = [0]
    for i, error in enumerate(errors):
        if (error > 0) != (errors[peaks[-1]] > 0):
            peaks.append(i)
        elif abs(error) > abs(errors[peaks[-1]]):
            peaks[-1] = i
    while len(peaks) > count:
        peaks.pop(0 if abs(errors[peaks[0]]) < abs(errors[peaks[-1]]) else -1)
    return peaks


def remez(xs: list[Real], ys: list[Real], weights: list[Real], count: int) -> list[Real]:
    points = [(2 * i + 1) * GRID // (2 * count + 2) for i in range(count + 1)]
    best, least = [], mp.inf
    for _ in range(12):
        rows = [
            [xs[p] ** k for k in range(count)] + [(-1) ** i / weights[p]]
            for i, p in enumerate(points)
        ]
        coefficients = list(mp.lu_solve(rows, [ys[p] for p in points]))[:count]
        errors = [w * (value(coefficients, x) - y) for x, y, w in zip(xs, ys, weights, strict=True)]
        worst = max(map(abs, errors))
        if worst < least:
            best, least = coefficients, worst
        peaks = alternating_peaks(errors, count + 1)
        if peaks == points or len(peaks) <= count:
            break
        points = peaks
    return best


def fit_coefficients(fit: Fit, high: float, count: int, bits: int) -> tuple[list[Real], Real]:
    middle, half = (Real(high) + fit.low) / 2, (Real(high) - fit.low) / 2
    xs = [middle - half * mp.cos(mp.pi * (i + 0.5) / GRID) for i in range(GRID)]
    ys = [fit.target(x) for x in xs]
    weights = [abs(fit.weight(x) if fit.weight else 1 / y) for x, y in zip(xs, ys, strict=True)]
    fixed: list[Real] = []
    while len(fixed) < count:
        power = len(fixed)
        rest = [(y - value(fixed, x)) / x**power for x, y in zip(xs, ys, strict=True)]
        scaled = [w * abs(x) ** power for x, w in zip(xs, weights, strict=True)]
        found = remez(xs, rest, scaled, count - power)
        if fit.long_terms:
            fixed = [rounded(c, 106 if k < fit.long_terms else 53) for k, c in enumerate(found)]
        else:
            fixed += [rounded(c, bits) for c in (found[:1] if power < REFITTED else found)]
    errors = (w * abs(value(fixed, x) - y) for x, y, w in zip(xs, ys, weights, strict=True))
    return fixed, max(errors)


def initializer(coefficients: list[float]) -> str:
    digits = ", ".join(c.hex().replace("0000000p", "p") for c in coefficients)
    return f"{{{len(coefficients)}, (const double[]){{{digits}}}}}"


def fit_table(fit: Fit) -> str:
    lists, bounds = [], []
    for count, bits in zip(fit.counts, PRECISIONS[-len(fit.counts) :], strict=True):
        if not count:
            continue
        high = fit.f32_high if fit.f32_high and bits == PRECISIONS[0] else fit.high
        coefficients, worst = fit_coefficients(fit, high, count, bits)
        bounds.append(f"2^{float(mp.log(worst, 2)):.1f} on [{fit.low:.4g}, {high:.4g}]")
        lists.append(initializer([float(c) for c in coefficients]))
    declarator = f"rp_polynomial {fit.name}[]"
    if fit.long_terms:
        declarator = f"rp_long_polynomial {fit.name}"
        lists.append(initializer([pieces_of(c, 2)[1] for c in coefficients[: fit.long_terms]]))
    print(fit.name, *bounds, flush=True)
    return (
        f"// {fit.meaning}\n// Error: {', '.join(bounds)}.\n"
        f"static const {declarator} = {{{', '.join(lists)}}};\n"
    )


def pieces_table(name: str, meaning: str, number: Real, *widths: tuple[int, ...]) -> str:
    lists = []
    for bits in widths:
        pieces: list[Real] = []
        for width in bits:
            pieces.append(rounded(number - sum(pieces), width))
        lists.append("{" + ", ".join(float(piece).hex() for piece in pieces) + "}")
    shape = f"[2][{len(widths[0])}]"
    return f"// {meaning}\nstatic const double {name}{shape} = {{{', '.join(lists)}}};\n"


def two_over_pi_table() -> str:
    count = 21
    with mp.workprec(64 * count + 64):
        bits = int(mp.ldexp(2 / mp.pi, 64 * (count - 1)))
    words = ", ".join(f"0x{bits >> (64 * i) & (2**64 - 1):016x}" for i in reversed(range(count)))
    return (
        "// 2/pi in binary, with the point after the first word.\n"
        f"static const uint64_t two_over_pi_words[] = {{{words}}};\n"
    )


def odd_fit(
    name: str, function: Callable[[Real], Real], limit: float, counts: tuple[int, int]
) -> Fit:
    return Fit(
        f"{name}_tail",
        f"{name}(x) = x + x^3 P(x^2).",
        0,
        limit**2,
        counts,
        lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z * mp.sqrt(z) / function(mp.sqrt(z)),
    )


def stirling_rest(z: Real) -> Real:
    x = 1 / mp.sqrt(z)
    return (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2) * x


def reciprocal_gamma_table() -> str:
    """Taylor's series, whose coefficients follow from those of its logarithm."""
    logs = [Real(0), +mp.euler, *((-1) ** (k + 1) * mp.zeta(k) for k in range(2, 38))]
    series = [Real(1)]
    for n in range(1, len(logs)):
        series.append(sum(logs[k] * series[n - k] for k in range(1, n + 1)) / n)
    pieces = [piece for coefficient in reversed(series) for piece in pieces_of(coefficient, 3)]
    return (
        "// 1 / gamma(1 + x), from the highest power down. Each coefficient is a sum of three.\n"
        f"static const double reciprocal_gamma[] = {{{', '.join(map(float.hex, pieces))}}};\n"
    )


def digamma_rest(z: Real) -> Real:
    return (-mp.log(z) / 2 - mp.sqrt(z) / 2 - mp.digamma(1 / mp.sqrt(z))) / z


def sum_table(name: str, meaning: str, number: Real, count: int = 2) -> str:
    pieces = ", ".join(map(float.hex, pieces_of(number, count)))
    return f"// {meaning}, as a sum.\nstatic const double {name}[] = {{{pieces}}};\n"


def gamma_tables() -> list[str]:
    digamma_root = mp.findroot(mp.digamma, 1.5)
    fits = [
        Fit(
            "lgamma_near",
            "lgamma(2 + x) = x P(x).",
            -0.5,
            0.5,
            (21,),
            lambda x: mp.loggamma(2 + x) / x,
            long_terms=3,
        ),
        Fit(
            "lgamma_far",
            "lgamma(x) = (x - 1/2) log(x) - x + log(2 pi) / 2 + 1 / (12 x) + P(1/x^2) / x^3.",
            0,
            1 / 12.25,
            (10,),
            lambda z: (stirling_rest(z) - Real(1) / 12) / z,
            lambda z: z**1.5,
        ),
        Fit(
            "digamma_near",
            "digamma(x) = (x - root) P(x - 3/2).",
            -0.5,
            0.5,
            (25,),
            lambda t: mp.digamma(t + 1.5) / (t + 1.5 - digamma_root),
            long_terms=4,
        ),
        Fit(
            "digamma_far",
            "digamma(x) = log(x) - 1 / (2 x) - P(1/x^2) / x^2.",
            0,
            1 / 16,
            (11,),
            digamma_rest,
            lambda z: z,
        ),
        Fit(
            "long_digamma_far",
            "digamma(x) = log(x) - 1 / (2 x) + P(1/x^2) / x^2.",
            0,
            1 / 360,
            (11,),
            lambda z: -digamma_rest(z),
            lambda z: z,
            long_terms=5,
        ),
        Fit(
            "long_atanh",
            "2 atanh(x) = x P(x^2).",
            0,
            0.04,
            (16,),
            lambda z: 2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z),
            long_terms=11,
        ),
        Fit(
            "sine_of_half_turns",
            "sin(pi x) / pi = x P(x^2).",
            0,
            0.25,
            (10,),
            lambda z: mp.sincpi(mp.sqrt(z)),
            long_terms=4,
        ),
        Fit(
            "cotangent_of_half_turns",
            "pi cot(pi x) = 1 / x + x P(x^2).",
            0,
            0.25,
            (29,),
            lambda z: (mp.cospi(mp.sqrt(z)) / mp.sincpi(mp.sqrt(z)) - 1) / z,
            long_terms=27,
        ),
    ]
    by_name = {fit.name: fit for fit in fits}
    for name, source, count in [
        ("rough_lgamma_near", "lgamma_near", 15),
        ("rough_digamma_near", "digamma_near", 18),
        ("rough_digamma_far", "digamma_far", 6),
        ("rough_cotangent", "cotangent_of_half_turns", 13),
    ]:
        fits.append(replace(by_name[source], name=name, counts=(count,), long_terms=0))
    meaning = "lgamma(x) = (x - 1/2) log(x) - x + log(2 pi) / 2 + P(1/x^2) / x."
    fits.append(Fit("rough_lgamma_far", meaning, 0, 1 / 12.25, (7,), stirling_rest, mp.sqrt))
    return [
        sum_table("twelfth_pieces", "1/12", Real(1) / 12),
        sum_table("ln2_pieces", "log(2)", +mp.ln2),
        sum_table("stirling_pieces", "log(2 pi) / 2 - 1/2", mp.log(2 * mp.pi) / 2 - 0.5),
        sum_table("digamma_root", "The positive root of digamma", digamma_root, 3),
        reciprocal_gamma_table(),
        *map(fit_table, fits),
    ]


def elementary_tables() -> list[str]:
    quarter_turn = 0.795  # A little over pi/4: the quadrant of a large argument may be off by one.
    fits = [
        Fit(
            "exp_tail",
            "exp(x) = 1 + x + x^2 P(x).",
            -0.348,
            0.348,
            (5, 11),
            lambda x: (mp.expm1(x) - x) / x**2,
            lambda x: x**2 / mp.expm1(x),
        ),
        Fit(
            "log_tail",
            "log(1 + x) = x - x^2/2 + x^3 P(x).",
            -0.25,
            0.5,
            (8, 0),
            lambda x: (mp.log1p(x) - x + x**2 / 2) / x**3,
            lambda x: x**3 / mp.log1p(x),
        ),
        Fit(
            "atanh_series",
            "2 atanh(s) = 2 s + s^3 P(s^2).",
            0,
            0.04,
            (7,),
            lambda z: 2 * (mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
            lambda z: z / 2,
        ),
        Fit(
            "long_log_tail",
            "2 atanh(s/2) = s + s^3/12 + s^5 P(s^2).",
            0,
            0.16,
            (3, 8),
            lambda z: (2 * mp.atanh(mp.sqrt(z) / 2) / mp.sqrt(z) - 1 - z / 12) / z**2,
            lambda z: z**2,
        ),
        Fit("cbrt_guess", "cbrt(x) = P(x).", 1, 2, (4, 4), mp.cbrt),
        Fit(
            "cos_tail",
            "cos(x) = 1 + x^2 P(x^2).",
            0,
            quarter_turn**2,
            (4, 7),
            lambda z: (mp.cos(mp.sqrt(z)) - 1) / z,
            lambda z: z / mp.cos(mp.sqrt(z)),
        ),
        odd_fit("sin", mp.sin, quarter_turn, (3, 6)),
        odd_fit("tan", mp.tan, quarter_turn, (7, 15)),
        odd_fit("atan", mp.atan, 1, (9, 20)),
        Fit(
            "coth_tail",
            "x coth(x) = 1 + x^2 P(x^2).",
            0,
            0.174**2,
            (2, 5),
            lambda z: (mp.sqrt(z) * mp.coth(mp.sqrt(z)) - 1) / z,
            lambda z: z,
        ),
    ]
    return [
        pieces_table(
            "ln2", "Any exponent times the first piece is exact.", mp.ln2, (16, 24), (42, 53)
        ),
        pieces_table("half_pi", "pi/2 as a sum.", mp.pi / 2, (24, 24, 24), (53, 53, 53)),
        pieces_table("twelfth", "1/12 as a sum.", Real(1) / 12, (24, 24), (53, 53)),
        two_over_pi_table(),
        *map(fit_table, fits),
    ]


def scaled_erfc(t: Real) -> Real:
    x = 3 * (1 + t) / (1 - t)
    return mp.erfc(x) * mp.exp(x * x) * (1 + 2 * x)


def erf_inv_ratio(w: Real) -> Real:
    x = mp.sqrt(-mp.expm1(-w))
    return mp.erfinv(x) / x


def special_tables() -> list[str]:
    fits = [
        odd_fit("asin", mp.asin, 0.5, (5, 13)),
        odd_fit("asinh", mp.asinh, 0.625, (6, 14)),
        odd_fit("atanh", mp.atanh, 0.5, (6, 13)),
        odd_fit("sinh", mp.sinh, 1, (3, 7)),
        Fit(
            "erf_near",
            "erf(x) = x + x P(x^2).",
            0,
            1,
            (7, 13),
            lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1,
            lambda z: 1,
        ),
        Fit(
            "erf_far",
            "erf(1 + x) = 1 - P(x)^4.",
            0,
            5,
            (9, 21),
            lambda x: mp.erfc(1 + x) ** 0.25,
            lambda x: 4 * mp.erfc(1 + x) ** 0.75,
            f32_high=3,
        ),
        Fit(
            "erfc_scaled",
            "erfc(x) = exp(-x^2) (1 + P((x - 3) / (x + 3))) / (1 + 2x).",
            -0.72,
            0.81,
            (10, 22),
            lambda t: scaled_erfc(t) - 1,
            lambda t: 1,
            f32_high=0.55,
        ),
        Fit(
            "erf_inv_near",
            "erf_inv(x) = x P(w - 2), where w = -log(1 - x^2).",
            -2,
            4.25,
            (12, 25),
            lambda t: erf_inv_ratio(t + 2),
        ),
        Fit(
            "erf_inv_far",
            "erf_inv(x) = x P(sqrt(w) - 4).",
            -1.5,
            2.01,
            (9, 32),
            lambda t: erf_inv_ratio((t + 4) ** 2),
            f32_high=0.001,
        ),
        Fit(
            "bessel_near",
            "I1(x) = x P(x^2).",
            0,
            256,
            (21,),
            lambda z: mp.besseli(1, mp.sqrt(z)) / mp.sqrt(z),
        ),
        Fit(
            "bessel_far",
            "I1(x) = exp(x) P(1/x) / sqrt(x).",
            0,
            1 / 16,
            (14,),
            lambda t: mp.besseli(1, 1 / t) * mp.exp(-1 / t) / mp.sqrt(t),
        ),
    ]
    ratios = (float(mp.bernoulli(2 * k) / mp.factorial(2 * k)).hex() for k in range(1, 13))
    bernoulli = (
        "// B(2k) / (2k)!, from k = 1.\n"
        f"static const double bernoulli_ratios[] = {{{', '.join(ratios)}}};\n"
    )
    return [bernoulli, *map(fit_table, fits)]


HEADERS = {
    "src/loop/math_tables.h": elementary_tables,
    "src/loop/math_gamma_tables.h": gamma_tables,
    "src/opt/expand/special_tables.h": special_tables,
}


def main() -> None:
    for name in sys.argv[1:] or HEADERS:
        head = (
            "// Written by tools/fit_polynomials.py. A table is for f32 and f64, or one alone.\n"
            '#pragma once\n\n#include "base/polynomial.h"\n'
        )
        (ROOT / name).write_text("\n".join([head, *HEADERS[name]()]))
        subprocess.run(["clang-format", "-i", ROOT / name], check=True)


if __name__ == "__main__":
    main()
