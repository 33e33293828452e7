"""`make test-gpu`: builds the CUDA back end and checks it, the most telling checks first.

It needs no network and nothing but CMake, compilers and this Python's JAX. Each check is a process
of its own, so one failure hides no other. Each result is printed and added to the report as soon as
it is known. When time is up, what is running is cut off. See docs/gpu.md.
"""

import argparse
import contextlib
import importlib.util
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).absolute().parent
ROOT = HERE.parents[1]
SUPPORT = ROOT / "tests" / "support"
sys.path.insert(0, str(SUPPORT))

from conformance import KNOWN_FAILURES, SPOILT_BY_JAXLIB  # noqa: E402
from gpu_support import KERNEL_CHECKS, LIBRARY_CHECKS, RUNTIME_CHECKS  # noqa: E402
from support import SHARED  # noqa: E402

CORES = len(os.sched_getaffinity(0))
LINES_OF_A_FAILURE = 25


class Session:
    def __init__(self, options):
        self.options, self.start = options, time.monotonic()
        self.build, self.verdicts, self.lock = options.build.absolute(), Counter(), threading.Lock()
        self.build.mkdir(parents=True, exist_ok=True)
        self.report = self.build / "gpu-report.txt"
        self.report.write_text("")
        self.env = os.environ | {
            "JAX_PLATFORMS": "redpoll_cuda,cpu",
            "PYTHONDONTWRITEBYTECODE": "1",
            "PYTHONUNBUFFERED": "1",
            "PYTHONPATH": os.pathsep.join([str(ROOT / "python"), str(SUPPORT)]),
            "REDPOLL_PLUGIN": str(self.build / "libredpoll_pjrt.so"),
            "REDPOLL_CUDA_PATH": ":".join(library_folders()),
        }
        if options.simulator:
            folder = str(self.build / "tests" / "simulator")
            self.env |= {"LD_LIBRARY_PATH": folder, "REDPOLL_CUDA_PATH": folder}

    def elapsed(self):
        return time.monotonic() - self.start

    def record(self, verdict, name, output="", shown=""):
        line = f"{self.elapsed():4.0f} s  {verdict:<8} {name}"
        with self.lock, self.report.open("a") as report:
            self.verdicts[verdict] += 1
            print(line, *(f"        {text}" for text in shown.splitlines()), sep="\n", flush=True)
            print(line, *(f"        {text}" for text in output.splitlines()), sep="\n", file=report)

    def run(self, command, seconds, settings):
        """Returns the exit status, or None if it was cut off, and the output."""
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            try:
                child = subprocess.Popen(
                    list(map(str, command)),
                    env=self.env | settings,
                    cwd=ROOT,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
            except OSError as error:
                return 127, str(error)
            try:
                status = child.wait(seconds)
            except subprocess.TimeoutExpired:
                status = None
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(child.pid, signal.SIGKILL)
                child.wait()
            log.seek(0)
            return status, log.read()

    def check(self, name, *command, share=0.4, passes=None, shows="", **settings):
        """A check may take only its share of the time, so that one which hangs spares the rest."""
        left = self.options.seconds - self.elapsed()
        if left < 1:
            self.record("NO TIME", name)
            return False
        status, output = self.run(command, min(left, share * self.options.seconds), settings)
        has_passed = status == 0 and (not passes or passes(output))
        lines = output.splitlines()
        shown = [line for line in lines if shows and re.search(shows, line)]
        shown = shown if has_passed else lines[-LINES_OF_A_FAILURE:]
        verdict = "PASS" if has_passed else "CUT OFF" if status is None else "FAIL"
        self.record(verdict, name, output, "\n".join(shown))
        return has_passed

    def has_shared(self, name, path):
        if not (SHARED / path).exists():
            self.record("SKIP", f"{name}: there is no {SHARED / path}; set REDPOLL_SHARED")
        return (SHARED / path).exists()


def library_folders():
    """A program that is not Python must be told where NVIDIA's packages put their libraries."""
    spec = importlib.util.find_spec("nvidia")
    roots = [Path(root) for root in spec.submodule_search_locations] if spec else []
    found = [str(folder) for root in roots for folder in sorted(root.glob("*/lib"))]
    return [folder for folder in [os.environ.get("REDPOLL_CUDA_PATH"), *found] if folder]


def build(s):
    cmake = shutil.which("cmake") or Path(sys.executable).with_name("cmake")
    targets = ["redpoll_pjrt_cuda", "gpu_programs_test"]
    return s.check("configure", cmake, "-S", ROOT, "-B", s.build, "-DREDPOLL_TESTS=ON") and s.check(
        "build", cmake, "--build", s.build, "-j", CORES, "--target", *targets, share=1
    )


def describe(s):
    code = (
        "import jax; d = jax.devices()[0]; "
        "print('on', d.client.platform_version, d.compute_capability, 'with JAX', jax.__version__)"
    )
    s.check("the device", sys.executable, "-c", code, shows="^on ")


def pjrt_execute(s):
    if s.has_shared("pjrt-execute.cc", "acceptance/pjrt-execute.cc"):
        with tempfile.TemporaryDirectory() as folder:
            code = "import gpu_support as g, sys; print(g.check_pjrt_execute(sys.argv[1]))"
            s.check("pjrt-execute.cc", sys.executable, "-c", code, folder, shows="PASS")


def under_jax(s, names):
    s.check(", ".join(names), sys.executable, SUPPORT / "gpu_checks.py", *names)


def conformance(s, cases):
    def passes(output):
        failures = set(re.findall(r"^FAIL (\S+):", output, re.MULTILINE))
        count = f"\n{len(cases) - len(failures)} passed"
        return (
            "backend: " in output
            and "(cuda" in output
            and count in output
            and failures <= KNOWN_FAILURES.keys() | SPOILT_BY_JAXLIB
        )

    pattern = f"^({'|'.join(map(re.escape, cases))})$"
    command = [sys.executable, SHARED / "stablehlo/check.py", "-k", pattern, "--allow", len(cases)]
    s.check(f"{len(cases)} conformance cases", *command, passes=passes, shows="^FAIL")


def random_programs(s, seeds):
    test = s.build / "tests" / "gpu_programs_test"
    s.check(f"random programs {seeds}", test, "cuda", REDPOLL_TEST_SEEDS=seeds)


def sanitize(s, tool, names):
    beside_nvcc = Path(shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc").parent
    path = os.pathsep.join([os.environ["PATH"], str(beside_nvcc)])
    if not (sanitizer := shutil.which("compute-sanitizer", path=path)):
        s.record("SKIP", f"{tool}: there is no compute-sanitizer")
        return
    command = [sanitizer, "--tool", tool, "--error-exitcode", 1, "--report-api-errors", "no"]
    script = [sys.executable, SUPPORT / "gpu_checks.py", *names]
    s.check(f"compute-sanitizer's {tool}", *command, *script, share=0.25, shows="SUMMARY")


def correctness(s):
    """Starts the checks in their order, as many at once as there are cores."""
    is_simulated = s.options.simulator
    groups = [KERNEL_CHECKS, LIBRARY_CHECKS, RUNTIME_CHECKS]
    if is_simulated:  # `make test` runs them all there.
        groups = [["transposes", "sharing"]]
    else:
        groups = [[name] for group in groups for name in group]
    jobs = [(pjrt_execute,), (describe,), *((under_jax, group) for group in groups)]
    if s.has_shared("conformance cases", "stablehlo/cases"):
        cases = sorted(path.stem for path in (SHARED / "stablehlo/cases").glob("*.mlir"))
        sample = random.Random(0).sample(cases, 8 if is_simulated else 320)
        jobs += [(conformance, sample[i : i + 40]) for i in range(0, len(sample), 40)]
    ranges = ["100-103"] if is_simulated else [f"{i}-{i + 11}" for i in range(0, 48, 12)]
    jobs += [(random_programs, seeds) for seeds in ranges]
    if not is_simulated:
        jobs += [
            (sanitize, "memcheck", KERNEL_CHECKS),
            (
                sanitize,
                "racecheck",
                ["transposes", "reductions", "long_products", "scans", "sorts"],
            ),
        ]
    with ThreadPoolExecutor(min(CORES, 12)) as pool:
        for done in [pool.submit(job, s, *arguments) for job, *arguments in jobs]:
            done.result()


def benchmark(s):
    """Runs alone on the device. XLA must neither take most of its memory nor use TF32."""
    if not s.has_shared("benchmark", "bench/compare.py"):
        return
    command = [sys.executable, SHARED / "bench/compare.py", "--rounds", 1]
    command += ["--a", "JAX_PLATFORMS=redpoll_cuda", "--b", "XLA_PYTHON_CLIENT_PREALLOCATE=false"]
    command += ["JAX_DEFAULT_MATMUL_PRECISION=highest"]
    if s.options.simulator:
        command += ["JAX_PLATFORMS=cpu", "--suite", HERE / "small_workloads", "--only", "small"]
        s.check("a small benchmark beside JAX's CPU backend", *command, shows="^OK")
        return
    for group in "models", "arrays", "loops":
        name = f"{group} beside JAX's CUDA backend"
        s.check(name, *command, "JAX_PLATFORMS=cuda", "--only", group, share=0.25, shows=".")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help="for the build and the report")
    parser.add_argument("--seconds", type=float, default=470, help="for all, the build included")
    parser.add_argument("--simulator", action="store_true", help="in place of a GPU")
    s = Session(parser.parse_args())
    if build(s):
        correctness(s)
        benchmark(s)
    tolerated = {"PASS"} if os.environ.get("REDPOLL_TEST_NO_SKIP") else {"PASS", "SKIP"}
    has_passed = s.verdicts.keys() <= tolerated
    counts = ", ".join(f"{count} {verdict}" for verdict, count in s.verdicts.items())
    s.record("PASS" if has_passed else "FAIL", f"in all: {counts}. The report is {s.report}")
    return not has_passed


if __name__ == "__main__":
    sys.exit(main())
