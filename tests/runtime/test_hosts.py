"""Processes on several hosts, with MPI on TCP. The hosts are network namespaces, joined by a bridge
in one more, so none of them has a link to anything outside."""

import json
import os
import shutil
import signal
import subprocess
import sys
import textwrap
import time
from contextlib import suppress

import pytest
from support import ROOT, run

pytestmark = [pytest.mark.full, pytest.mark.timeout(900)]

HOSTS = [f"10.99.0.{n}" for n in range(1, 5)]
HUB = "10.99.0.254"
PREFIX = f"redpoll-{os.getpid()}-"
# In place of ssh. A host's name is its address, so it needs no name server.
REMOTE_SHELL = f"""#!/bin/sh
while [ "${{1#-}}" != "$1" ]; do shift; done
host=$1
shift
exec ip netns exec {PREFIX}$host unshare --uts sh -c "echo $host > /proc/sys/kernel/hostname; $*"
"""


def ip(host, command):
    arguments = ["ip", "-n", PREFIX + host, *command.split()]
    return subprocess.run(arguments, check=True, capture_output=True, text=True).stdout


def processes_on(host):
    return [int(pid) for pid in ip(HUB, f"netns pids {PREFIX}{host}").split()]


@pytest.fixture
def mpiexec(tmp_path):
    """The command that starts Python on each host."""
    launcher = shutil.which("mpiexec.hydra", path=f"{sys.prefix}/bin")
    if not launcher or not shutil.which("ip"):
        pytest.skip("needs the packages mpich and iproute2")
    made = []
    try:
        for host in (HUB, *HOSTS):
            if subprocess.run(["ip", "netns", "add", PREFIX + host], check=False).returncode:
                pytest.skip("cannot make network namespaces")
            made.append(host)
            ip(host, "link set lo up")
        ip(HUB, "link add eth0 type bridge")
        for n, host in enumerate(HOSTS):
            ip(HUB, f"link add port{n} type veth peer name eth0 netns {PREFIX}{host}")
            ip(HUB, f"link set port{n} master eth0 up")
        for host in made:
            ip(host, f"address add {host}/24 dev eth0")
            ip(host, "link set eth0 up")
        shell = tmp_path / "remote_shell"
        shell.write_text(REMOTE_SHELL)
        shell.chmod(0o755)
        options = f"-launcher rsh -iface eth0 -hosts {','.join(HOSTS)} -n {len(HOSTS)}"
        options += " -genv UCX_TLS tcp,self -genv FI_PROVIDER tcp"
        in_hub = ["ip", "netns", "exec", PREFIX + HUB]
        yield [*in_hub, launcher, "-launcher-exec", shell, *options.split(), sys.executable]
    finally:
        for host in reversed(made):
            for pid in processes_on(host):
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            subprocess.run(["ip", "netns", "delete", PREFIX + host], check=True)


def test_heat_equation_has_the_same_bits_across_hosts(mpiexec):
    side, steps = 512, 200
    example = [ROOT / "examples/heat_equation.py", "--side", side, "--steps", steps]
    spread = run(*mpiexec, *example, "--distributed").splitlines()
    assert spread[0] == run(sys.executable, *example).splitlines()[0]
    for host in HOSTS:  # The halos did cross the bridge.
        (link,) = json.loads(ip(host, "-json -statistics link show eth0"))
        assert link["stats64"]["tx"]["bytes"] > 4 * side * steps


def wait_until(condition):
    while not condition():
        time.sleep(0.2)


def test_the_others_fail_when_a_host_is_lost(mpiexec, tmp_path):
    code = """
        import os, pathlib, sys, jax, jax_plugins.redpoll.mpiexec, numpy as np
        jax.distributed.initialize()
        rows = jax.NamedSharding(jax.sharding.Mesh(np.array(jax.devices()), "y"), jax.P("y"))
        u = jax.make_array_from_callback((64, 64), rows, np.ones((64, 64), "f").__getitem__)
        step = lambda _, u: jax.numpy.roll(u, 1, 0) / u.mean()
        advance = jax.jit(lambda u, steps: jax.lax.fori_loop(0, steps, step, u))
        notes = pathlib.Path(sys.argv[1], str(jax.process_index()))
        advance(u, 1).block_until_ready()
        endless = advance(u, 2**31 - 1)
        notes.with_suffix(".running").touch()
        try:
            endless.block_until_ready()
        except jax.errors.JaxRuntimeError as error:
            notes.with_suffix(".error").write_text(str(error))
        notes.with_suffix(".ended").touch()
    """
    script = tmp_path / "endless.py"
    script.write_text(textwrap.dedent(code))
    settings = os.environ | {"REDPOLL_TIMEOUT": "15", "JAX_NUM_CPU_DEVICES": "1"}
    launcher = subprocess.Popen([*mpiexec, script, tmp_path], env=settings)

    def have_all(suffix, count):
        found = all((tmp_path / f"{n}.{suffix}").exists() for n in range(count))
        assert found or launcher.poll() is None
        return found

    try:
        wait_until(lambda: have_all("running", len(HOSTS)))
        ip(HUB, f"link set port{len(HOSTS) - 1} down")  # No connection is told of it.
        wait_until(lambda: have_all("ended", len(HOSTS) - 1))
    finally:
        launcher.kill()
        launcher.wait()
    for n in range(len(HOSTS) - 1):
        assert "taken to be lost" in (tmp_path / f"{n}.error").read_text()
