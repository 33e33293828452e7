"""`make test-gpu`: the CUDA back end on a real GPU, beside JAX's own CUDA backend."""

import os
import re
import sys

import pytest
from gpu_support import check_pjrt_execute
from support import ROOT, run, run_python, shared

pytestmark = pytest.mark.timeout(7200)
OURS = {"JAX_PLATFORMS": "redpoll_cuda"}


def libraries():
    """A program that is not Python must be told where NVIDIA's packages put their libraries."""
    import nvidia

    paths = [f"{root}/{name}/lib" for root in nvidia.__path__ for name in sorted(os.listdir(root))]
    return os.pathsep.join([os.environ.get("LD_LIBRARY_PATH", "/nonexistent"), *paths])


@pytest.fixture(scope="module", autouse=True)
def describe_the_device():
    print(run_python("print(jax.devices()[0].client.platform_version)", **OURS))


def test_pjrt_execute(tmp_path):
    check_pjrt_execute(tmp_path, LD_LIBRARY_PATH=libraries())


def test_each_kind_of_kernel():
    checks = "elementwise reductions products scatters sorts transforms many_operands control_flow"
    script = ROOT / "tests" / "support" / "gpu_checks.py"
    run(sys.executable, script, *checks.split(), "buffers", JAX_PLATFORMS="redpoll_cuda,cpu")


def test_conformance_cases():
    output = run(sys.executable, shared("stablehlo/check.py"), "--allow", 10**6, **OURS)
    print(output)
    passed, failed = map(int, re.search(r"(\d+) passed, (\d+) failed", output).groups())
    assert "redpoll" in output and passed >= 0.95 * (passed + failed)


def test_benchmark_beside_jax():
    sides = ["--a", "JAX_PLATFORMS=redpoll_cuda", "--b", "JAX_PLATFORMS=cuda"]
    # XLA would otherwise take most of the memory, and multiply in TF32.
    sides += ["XLA_PYTHON_CLIENT_PREALLOCATE=false", "JAX_DEFAULT_MATMUL_PRECISION=highest"]
    print(run(sys.executable, shared("bench/compare.py"), "--timeout", 600, *sides))
