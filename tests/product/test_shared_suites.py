"""The suites in ../shared: a seeded sample of each, or all of it with REDPOLL_TEST_FULL=1."""

import contextlib
import re
import shlex
import sys

import jax
import numpy as np
import pytest
from conformance import KNOWN_FAILURES, SPOILT_BY_JAXLIB, sample
from support import COMMAND, IS_FULL, run, shared


def known_failures():
    z = jax.device_put(np.complex64(complex(-np.inf, np.inf)), jax.devices("xla_cpu")[0])
    return KNOWN_FAILURES.keys() | (SPOILT_BY_JAXLIB if jax.lax.exp(z) == 0 else set())


def run_pytest(name, *options, python=sys.executable):
    path = shared(f"acceptance/{name}")
    options += ("-q", "-p", "no:cacheprovider", "-c", "/dev/null", "--rootdir", path.parent)
    main = f"import sys, pytest; sys.executable = {str(python)!r}; sys.exit(pytest.main())"
    return run(sys.executable, "-c", main, path, *options, STRESS_TIME_SCALE=4)


def test_conformance_cases():
    cases = shared("stablehlo/cases")
    names = sample((path.stem for path in cases.glob("*.mlir")), 400)
    pattern = "." if IS_FULL else f"^({'|'.join(map(re.escape, names))})$"
    command = [sys.executable, shared("stablehlo/check.py"), "-k", pattern, "--allow", len(names)]
    output = run(*command, REDPOLL_SUBNORMALS="keep")
    expected = known_failures() & set(names)
    assert re.search(r"^backend: (PJRT C API )?redpoll", output, re.MULTILINE)
    assert set(re.findall(r"^FAIL (\S+):", output, re.MULTILINE)) == expected, output
    assert f"{len(names) - len(expected)} passed" in output


def test_field_reports():
    assert " passed" in run_pytest("test_field_reports.py", "-m", "" if IS_FULL else "not slow")


def test_more_field_reports():
    options = ["-m", "" if IS_FULL else "not slow"]
    assert " passed" in run_pytest("test_more_field_reports.py", *options)


def test_ecosystem():
    assert " passed" in run_pytest("test_ecosystem.py")


def test_sharded_grids():
    assert " passed" in run_pytest("test_sharded_grids.py")


def test_blowups(tmp_path):
    python = tmp_path / "python"  # It looks for the command beside Python, where a wheel puts it.
    python.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n')
    python.chmod(0o755)
    (tmp_path / "redpoll").symlink_to(COMMAND)
    timed = "linear_in_the_number_of_loops"
    assert " passed" in run_pytest("test_blowups.py", "-k", f"not {timed}", python=python)
    # It divides by a time of about 15 clock ticks, so linear growth reads as anything from 7 to 28,
    # against its limit of 20. Quadratic growth would read 100, and fail each of these runs.
    for _ in range(3):
        with contextlib.suppress(AssertionError):
            assert "1 passed" in run_pytest("test_blowups.py", "-k", timed, python=python)
            return
    assert "1 passed" in run_pytest("test_blowups.py", "-k", timed, python=python)


@pytest.mark.timeout(3600)
def test_random_jax_programs_agree_with_xla():
    count = 200 if IS_FULL else 12
    output = run(sys.executable, shared("acceptance/differential.py"), "--seeds", f"0:{count}")
    assert f"0 of {count} programs failed" in output.splitlines()


@pytest.mark.timeout(3600)
def test_stress():
    quick = "at_once or callback or donat or ctrl_c or fork or exit or beyond_memory or devices"
    assert " passed" in run_pytest("test_stress.py", "-k", "" if IS_FULL else quick)


@pytest.mark.timeout(3600)
def test_benchmark_workloads_agree_with_xla():
    sources = "".join(path.read_text() for path in shared("bench/workloads").glob("[a-z]*.py"))
    names = sample(re.findall(r"^@workload.*\ndef (\w+)", sources, re.MULTILINE), 6)
    output = run(sys.executable, shared("bench/compare.py"), "--rounds", 1, "--only", *names)
    assert "redpoll 0." in output and all(name in output for name in names)
