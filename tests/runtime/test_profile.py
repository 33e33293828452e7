import json
import os
import re
import subprocess
import sys

import jax
import numpy as np
from support import COMMAND, run, run_python

PROGRAM = """
@jax.jit
def model(x):
    product = x @ x
    return jax.lax.fori_loop(0, 50, lambda _, y: jnp.tanh(y), product)
for _ in range(3):
    model(np.ones((256, 256), np.float32)).block_until_ready()
"""


def test_table_and_trace_name_kernels_and_their_lines(tmp_path):
    script, table = tmp_path / 'a "model".py', tmp_path / "profile.txt"
    script.write_text("import jax, jax.numpy as jnp, numpy as np" + PROGRAM)
    run(sys.executable, script, REDPOLL_PROFILE=table)

    rows = [line.split() for line in table.read_text().splitlines()[1:]]
    assert abs(sum(float(row[1].rstrip("%")) for row in rows) - 100) < 1
    (product,) = [row for row in rows if "dot_general" in row]
    milliseconds, _, calls, gflops = product[:4]
    assert calls == "3" and "model?.py:4:" in " ".join(product)
    assert abs(float(milliseconds) * float(gflops) * 1e6 / (3 * 2 * 256**3) - 1) < 0.2
    assert [row[2] for row in rows if ".py:5:" in " ".join(row) and "256x256" in row] == ["150"]

    events = json.loads((tmp_path / "profile.txt.json").read_text())["traceEvents"]
    spans = [event["dur"] for event in events if event["name"] == "dot_general 256x256"]
    assert len(spans) == 3 and abs(sum(spans) / 1000 - float(milliseconds)) < 0.01


def test_a_profile_that_cannot_be_written_is_an_error(tmp_path):
    output = run_python("jax.devices()", status=1, REDPOLL_PROFILE=tmp_path / "missing" / "file")
    assert "REDPOLL_PROFILE" in output and "No such file" in output


def test_perf_map_covers_executable_memory():
    report = """
print(os.getpid())
print(open("/proc/self/maps").read())
"""
    process, maps = run_python(PROGRAM + report, REDPOLL_PERF_MAP=1).split("\n", 1)
    path = f"/tmp/perf-{process}.map"
    with open(path) as file:
        (line,) = [line for line in file if "dot_general" in line]
    os.remove(path)
    start, size = (int(number, 16) for number in line.split()[:2])
    ranges = re.findall(r"^(\w+)-(\w+) r-x", maps, re.MULTILINE)
    assert any(int(low, 16) <= start and start + size <= int(high, 16) for low, high in ranges)


def test_the_command_prints_the_table(tmp_path):
    text = jax.jit(lambda x: x @ x).lower(np.ones((64, 64), np.float32)).as_text()
    (tmp_path / "square.mlir").write_text(text)
    command = [COMMAND, "run", tmp_path / "square.mlir", "--profile", "--iterations", "4"]
    table = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert re.search(r"% +5 .* dot_general 64x64", table)
