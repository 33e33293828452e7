"""Runs the tests on the plugin in build/, with stock XLA beside it as the backend "xla_cpu"."""

import os
import signal
import sys

import pytest
from support import IS_FULL, PLUGIN, ROOT

sys.path.insert(0, str(ROOT / "python"))
os.environ.update(
    PYTHONPATH=str(ROOT / "python"),
    REDPOLL_PLUGIN=str(PLUGIN),
    REDPOLL_VERIFY="1",
    JAX_PLATFORMS="redpoll,xla_cpu",
    JAX_NUM_CPU_DEVICES="3",
)
# A shell's background job ignores Ctrl-C, and so would the children that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(items):
    if not IS_FULL:
        items[:] = [item for item in items if not item.get_closest_marker("full")]


def refuse_skip(report):
    if report.skipped and os.environ.get("REDPOLL_TEST_NO_SKIP"):
        report.outcome = "failed"
        report.longrepr = f"skipped under REDPOLL_TEST_NO_SKIP: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return refuse_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return refuse_skip((yield))
