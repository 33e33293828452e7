"""The plugin as clients other than JAX meet it: installed, and through the C API."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest
from support import PLUGIN, ROOT, run, shared


def test_careless_calls_are_refused_and_never_crash():
    script = ROOT / "tests/support/pjrt_misuse.py"
    report = json.loads(run(sys.executable, script, PLUGIN, shared("reference/abi/structs.tsv")))
    assert report["calls"] > 1000 and report["oversized"] == []
    assert report["short"] == ["PJRT_Plugin_Initialize"]  # It has no field.
    assert {"CopyToDevice", "CopyToMemory", "UnsafePointer"} <= set(report["deleted"])


def test_the_conformance_suite_of_pypjrt():
    pytest.importorskip("pypjrt")
    report = run(sys.executable, "-m", "pypjrt.conform", PLUGIN)
    assert int(re.search(r"(\d+) pass · .* 0 FAIL", report)[1]) >= 47


def test_cmake_installs_what_a_client_in_c_needs(tmp_path):
    if not shutil.which("pkg-config"):
        pytest.skip("needs pkg-config")
    run("cmake", "--install", PLUGIN.parent, "--prefix", tmp_path / "first")
    prefix = (tmp_path / "first").rename(tmp_path / "moved")
    (folder,) = prefix.rglob("pkgconfig")
    command = prefix / "bin/redpoll"

    def ask(*words):
        return run("pkg-config", *words, PKG_CONFIG_PATH=folder).split()

    plugin = Path(*ask("--variable=plugin", "redpoll")).resolve()
    assert run(command, "plugin-path", REDPOLL_PLUGIN=None) == f"{plugin}\n"
    assert ask("--modversion", "redpoll") == run(command, "--version").split()[1:]

    (tmp_path / "twice.hlo").write_text("ENTRY e { x = s32[] parameter(0) y = s32[] add(x, x) }")
    run(command, "compile", tmp_path / "twice.hlo", "-o", tmp_path / "twice.o")
    (tmp_path / "app.c").write_text(
        '#include "twice.h"\nconst void *GetPjrtApi(void);\n'
        "int main(void) { int x = 21, y; return twice(&x, &y) || !GetPjrtApi() ? 1 : y; }"
    )
    libraries = ask("--libs", "redpoll", "redpoll-runtime")
    run("cc", tmp_path / "app.c", tmp_path / "twice.o", *libraries, "-o", tmp_path / "app")
    run(tmp_path / "app", LD_LIBRARY_PATH=plugin.parent, status=42)
    run("strip", plugin)
    assert plugin.stat().st_size < 3_000_000


@pytest.mark.full
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("source", ["wheel", "sdist", "git"])
def test_a_package_installs_outside_the_checkout(tmp_path, source):
    if source == "git":
        requirement = f"git+file://{ROOT}"
    else:
        run(sys.executable, "-m", "build", f"--{source}", "--outdir", tmp_path / "dist", ROOT)
        (requirement,) = (tmp_path / "dist").iterdir()
    site = tmp_path / "site"
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, requirement)
    installed = {"PYTHONPATH": site, "REDPOLL_PLUGIN": None}
    for what in ["plugin-path", "runtime-path"]:
        assert run(site / "bin/redpoll", what, **installed).startswith(str(site))
    demo = shutil.copy(ROOT / "examples/demo.py", tmp_path)
    assert "redpoll" in run(sys.executable, demo, **installed, JAX_PLATFORMS=None)
