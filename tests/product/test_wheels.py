"""The wheels that `make wheels` leaves in dist/, as a user gets them."""

import platform
import re
import shutil
import sys
import zipfile

import pytest
from support import ROOT, run

pytestmark = [pytest.mark.full, pytest.mark.timeout(3600)]

# Nothing may come from the source tree.
INSTALLED = {"PYTHONPATH": None, "REDPOLL_PLUGIN": None}


def wheel_for(machine):
    wheels = list(ROOT.glob(f"dist/redpoll-*_{machine}.whl"))
    if len(wheels) != 1:
        pytest.skip(f"needs the one wheel for {machine} that `make wheels` builds")
    return wheels[0]


@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
def test_a_wheel_suits_old_systems_and_takes_its_functions_from_them(machine, tmp_path):
    wheel = wheel_for(machine)
    assert min(map(int, re.findall(r"manylinux_2_(\d+)", wheel.name))) <= 28
    plugin = zipfile.ZipFile(wheel).extract("jax_plugins/redpoll/libredpoll_pjrt.so", tmp_path)
    assert (tmp_path / plugin).stat().st_size < 3_000_000
    imported = run("nm", "--dynamic", "--undefined-only", plugin)
    assert all(f" {name}@GLIBC" in imported for name in ("memcpy", "expl", "fmal", "sinl"))


def test_the_wheel_needs_no_compiler(tmp_path):
    wheel = wheel_for(platform.machine())
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    scripts = tmp_path / "venv/bin"
    bare = INSTALLED | {"PATH": scripts}
    run(scripts / "python", "-m", "pip", "install", "--only-binary=:all:", wheel, **bare)
    demo = shutil.copy(ROOT / "examples/demo.py", tmp_path)
    assert "redpoll" in run(scripts / "python", demo, **bare, JAX_PLATFORMS=None)

    # The static runtime was built for an older C library than it meets here.
    example, command = ROOT / "examples/mlp_in_c", scripts / "redpoll"
    printed = run(scripts / "python", example / "export.py", tmp_path / "mlp.mlir", **bare)
    run(command, "compile", tmp_path / "mlp.mlir", "-o", tmp_path / "mlp.o", **bare)
    parts = [example / "main.c", tmp_path / "mlp.o", run(command, "runtime-path", **bare).strip()]
    run("cc", "-I", tmp_path, *parts, "-lm", "-lpthread", "-o", tmp_path / "app")
    actual, expected = (list(map(float, text.split())) for text in (run(tmp_path / "app"), printed))
    assert len(actual) == 40 and actual == pytest.approx(expected, abs=1e-6)


def unpack_python_for_arm(folder):
    """Debian's, with all that it needs. Nothing is installed. Returns the root of its files."""
    for needed in ("lists/partial", "archives/partial"):
        (folder / needed).mkdir(parents=True)
    options = {
        "APT::Architecture": "arm64",
        "APT::Architectures": "arm64",
        "APT::Sandbox::User": "root",
        "Debug::NoLocking": "true",
        "Dir::Cache": folder,
        "Dir::State": folder,
        "Dir::State::Status": "/dev/null",
    }
    apt = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in options.items())]
    run(*apt, "update")
    run(*apt, "install", "--download-only", "--no-install-recommends", "python3", "libstdc++6")
    root = folder / "root"
    (root / "usr/lib").mkdir(parents=True)
    (root / "lib").symlink_to("usr/lib")
    for package in folder.glob("archives/*.deb"):
        unpack = 'dpkg-deb --fsys-tarfile "$0" | tar -x --keep-directory-symlink -C "$1"'
        run("sh", "-c", unpack, package, root)
    return root


def test_jax_runs_on_the_wheel_for_arm_under_qemu(tmp_path):
    wheel = wheel_for("aarch64")
    if not shutil.which("qemu-aarch64") or not shutil.which("apt-get"):
        pytest.skip("needs qemu-aarch64 and apt-get")
    root = unpack_python_for_arm(tmp_path / "debian")
    python = (root / "usr/bin/python3").resolve()
    target = [f"--platform=manylinux_2_{minor}_aarch64" for minor in range(17, 29)]
    target += ["--platform=manylinux2014_aarch64", "--target", tmp_path / "site"]
    target += ["--python-version", python.name.removeprefix("python"), "--only-binary=:all:"]
    run(sys.executable, "-m", "pip", "install", "--no-compile", *target, wheel, "pytest")

    smoke = shutil.copy(ROOT / "tests/product/test_smoke.py", tmp_path)
    qemu = ["qemu-aarch64", "-cpu", "cortex-a57", "-L", root]
    settings = INSTALLED | {"PYTHONPATH": tmp_path / "site", "JAX_NUM_CPU_DEVICES": 4}
    assert re.search(r"^isa\W+neon$", run(*qemu, tmp_path / "site/bin/redpoll", "info"), re.M)
    report = run(*qemu, python, "-m", "pytest", "-q", smoke, **settings)
    assert re.search(r"^\d\d+ passed", report, re.M), report
    print(report)
