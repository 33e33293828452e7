"""What the tests that run StableHLO's conformance cases share."""

import random

from support import IS_FULL

TOO_TIGHT = "its bound excludes the correctly rounded result"

# The conformance cases that fail, each with its reason.
KNOWN_FAILURES = {
    "interpret-reduce_precision-1-0": "expects infinity from a NaN, which XLA and redpoll keep",
    "testdata-cosh_float32_20_20_chlo": TOO_TIGHT,
    "testdata-sinh_float32_20_20_chlo": TOO_TIGHT,
    "testdata-pow_complex64_20_30_complex64_20_30": TOO_TIGHT,
    "testdata-sin_complex64_20_20": TOO_TIGHT,
    "testdata-random_gamma_float64_3_chlo": "5 ulp away after a long chain, with a bound of 3",
}

# jaxlib rewrites a complex `exponential` as real ops before any plugin sees it. Its newer formula
# gives C's results at infinity, where these cases expect NaN. XLA then fails them too.
SPOILT_BY_JAXLIB = {"math-exponential_complex64", "math-exponential_complex128"}


def sample(names, count):
    return sorted(names) if IS_FULL else random.Random(0).sample(sorted(names), count)
