"""Paths and child processes for the tests."""

import csv
import os
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).absolute().parents[2]
PLUGIN = Path(os.environ.get("REDPOLL_PLUGIN", ROOT / "build" / "libredpoll_pjrt.so")).absolute()
COMMAND = PLUGIN.parent / "redpoll"
SHARED = Path(os.environ.get("REDPOLL_SHARED") or ROOT.parent / "shared").absolute()
IS_FULL = bool(os.environ.get("REDPOLL_TEST_FULL"))


def skip(reason):
    import pytest  # `make test-gpu` runs without it.

    pytest.skip(reason)


def shared(path):
    """A path under ../shared, or REDPOLL_SHARED. Skips the test if it is missing."""
    found = SHARED / path
    if not found.exists():
        skip(f"needs {found}")
    return found


def abi_table(name):
    """The rows of a table of upstream layouts or constants."""
    with shared(f"reference/abi/{name}.tsv").open() as file:
        return list(csv.DictReader(file, delimiter="\t"))


def run(*command, status=0, **settings):
    """Returns a child's output. It sees redpoll alone, on one device; None unsets a variable."""
    defaults = {"JAX_PLATFORMS": "redpoll", "JAX_NUM_CPU_DEVICES": None}
    merged = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"} | defaults | settings
    env = {name: str(value) for name, value in merged.items() if value is not None}
    child = subprocess.run(list(map(str, command)), env=env, capture_output=True, text=True)
    assert child.returncode == status, child.stdout[-6000:] + child.stderr[-6000:]
    return child.stdout + child.stderr if status else child.stdout


def run_python(code, **settings):
    preamble = "import os, jax, jax.numpy as jnp, numpy as np\n"
    return run(sys.executable, "-c", preamble + textwrap.dedent(code), **settings).strip()
