"""AVX2, AVX-512 and NEON give the same bits, NaNs apart.

The other architecture runs under qemu-user, and AVX-512 under Bochs unless this CPU has it.
"""

import importlib.util
import itertools
import platform
import re
from pathlib import Path

import jax
import numpy as np
import pytest
from conformance import KNOWN_FAILURES, sample
from fixed_programs import PROGRAMS, TYPES
from support import COMMAND, PLUGIN, run, shared

# jaxlib replaces some CHLO ops with its own formulas. Read as text, they get ours.
FAILURES_AS_TEXT = {
    "testdata-erf_inv_float32_20_20_chlo": "4 ulp from the expected value, with a bound of 3"
}

NATIVE, CROSS = PLUGIN.parent, PLUGIN.parent.with_name(PLUGIN.parent.name + "-cross")
RUNNER = "tests/run_programs"
IS_ARM = platform.machine() == "aarch64"
NATIVE_ISA, CROSS_ISA = ("neon", "avx2") if IS_ARM else ("avx2", "neon")
OTHER_ISAS = [CROSS_ISA] if IS_ARM else [CROSS_ISA, "avx512"]


def qemu():
    return (CROSS / "emulator.txt").read_text().split(";")


def run_on(isa, stems, **settings):
    if isa == CROSS_ISA:
        run(*qemu(), CROSS / RUNNER, isa, *stems, **settings)
    else:
        run(NATIVE / RUNNER, *["--emulate"] * (isa == "avx512"), isa, *stems, **settings)


def write_case(stem, text, arguments):
    Path(f"{stem}.mlir").write_text(text)
    Path(f"{stem}.in").write_bytes(b"".join(x.tobytes() for x in arguments))


def results_of(stem, isa, shapes):
    data, results = Path(f"{stem}.{isa}").read_bytes(), []
    for like in shapes:
        results.append(np.frombuffer(data, like.dtype, like.size))
        data = data[results[-1].nbytes :]
    assert not data
    return results


def have_same_bits(a, b):
    if a.dtype.kind == "c":
        return have_same_bits(a.real.copy(), b.real.copy()) and have_same_bits(
            a.imag.copy(), b.imag.copy()
        )
    bits = f"u{a.itemsize}"
    return bool(np.all((a.view(bits) == b.view(bits)) | ((a != a) & (b != b))))


def differing(cases, isa):
    """The names and positions of the results that are not as on this machine's own set."""
    return [
        f"{stem.name}[{i}]"
        for stem, shapes in cases.items()
        for i, pair in enumerate(
            zip(*(results_of(stem, x, shapes) for x in (NATIVE_ISA, isa)), strict=True)
        )
        if not have_same_bits(*pair)
    ]


@pytest.fixture(scope="module")
def fixed_cases(tmp_path_factory):
    folder, cases = tmp_path_factory.mktemp("fixed"), {}
    for program, dtype in itertools.product(PROGRAMS, TYPES):
        function, *arguments = program(dtype)
        with jax.enable_x64():
            lowered = jax.jit(function, keep_unused=True).lower(*arguments)
        stem = folder / f"{program.__name__}_{np.dtype(dtype).name}"
        write_case(stem, lowered.as_text(), arguments)
        cases[stem] = jax.tree.leaves(lowered.out_info)
    run_on(NATIVE_ISA, cases, REDPOLL_SUBNORMALS="keep")
    for stem, shapes in cases.items():
        for result in results_of(stem, NATIVE_ISA, shapes):
            assert np.isfinite(result.astype(np.float64)).mean() > 0.1 and result.any(), stem.name
    return cases


@pytest.mark.parametrize("isa", OTHER_ISAS)
def test_fixed_programs(fixed_cases, isa):
    run_on(isa, fixed_cases, REDPOLL_SUBNORMALS="keep")
    assert differing(fixed_cases, isa) == []


@pytest.mark.skipif(IS_ARM, reason="the native tests use this CPU's own dots")
@pytest.mark.parametrize("cpu", ["cortex-a57", "cortex-a76"])
def test_integer_products_with_and_without_sdot(cpu, tmp_path):
    types = [np.int8, np.uint8]
    random = np.random.default_rng(0)
    left = [random.integers(0, 256, (23, 70)).astype(t) for t in types]
    right = [random.integers(0, 256, (70, 37)).astype(t) for t in types]

    def products(left, right):
        return [a.astype(np.int32) @ b.astype(np.int32) for a in left for b in right]

    write_case(tmp_path / "case", jax.jit(products).lower(left, right).as_text(), left + right)
    run(*qemu(), "-cpu", cpu, CROSS / RUNNER, "neon", tmp_path / "case")
    expected = products(left, right)
    np.testing.assert_array_equal(
        results_of(tmp_path / "case", "neon", expected), [x.ravel() for x in expected]
    )


@pytest.fixture(scope="module")
def checker():
    spec = importlib.util.spec_from_file_location("check", shared("stablehlo/check.py"))
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def conformance_names(count):
    return sample((path.stem for path in shared("stablehlo/cases").glob("*.mlir")), count)


def passes(checker, text, results, expected):
    rules = text.splitlines()[0].split()[2:]
    with np.errstate(all="ignore"):
        return all(
            checker.agrees(result.ravel(), wanted.ravel(), rule).all()
            for result, wanted, rule in zip(results, expected, rules, strict=True)
        )


@pytest.mark.timeout(3600)
@pytest.mark.parametrize("isa", OTHER_ISAS)
def test_conformance_cases(checker, isa, tmp_path):
    cases = {}
    is_on_bochs = isa == "avx512" and not re.search("supported_isas.*avx512", run(COMMAND, "info"))
    for name in conformance_names(300 if isa == CROSS_ISA else 100):
        source = shared(f"stablehlo/cases/{name}.mlir")
        text, data = source.read_text(), source.with_suffix(".npz")
        if is_on_bochs and re.search("[<x]f16", text):
            continue  # Bochs rounds ties to f16 wrongly. The C tests cover these under it.
        write_case(tmp_path / name, text, checker.load(data, "in"))
        cases[tmp_path / name] = checker.load(data, "out")
    for each in NATIVE_ISA, isa:
        run_on(each, cases, REDPOLL_SUBNORMALS="keep")
    failures = {
        stem.name
        for stem, expected in cases.items()
        if not passes(
            checker, Path(f"{stem}.mlir").read_text(), results_of(stem, isa, expected), expected
        )
    }
    print(f"{isa}: {len(cases) - len(failures)} of {len(cases)} cases pass")
    assert failures == (KNOWN_FAILURES | FAILURES_AS_TEXT).keys() & {stem.name for stem in cases}
    assert differing(cases, isa) == []


def test_command_runs_conformance_cases(checker, tmp_path):
    """As on a machine of the other architecture that has no Python."""
    command = [*qemu(), CROSS / "redpoll"]
    assert re.search(rf"^isa\W+{CROSS_ISA}$", run(*command, "info"), re.MULTILINE)
    names = [name for name in conformance_names(300) if name not in KNOWN_FAILURES]
    for name in names[:: len(names) // 12]:
        source, output = shared(f"stablehlo/cases/{name}.mlir"), tmp_path / name
        data = source.with_suffix(".npz")
        run(*command, "run", source, "--input", data, "--output", output, REDPOLL_SUBNORMALS="keep")
        expected = checker.load(data, "out")
        results = [np.load(output / f"{i}.npy").view(x.dtype) for i, x in enumerate(expected)]
        assert passes(checker, source.read_text(), results, expected), name
