import json
import os
import re
import subprocess
import sys
from functools import partial
from textwrap import dedent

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

    rows = [line.split() for line in table.read_text().splitlines()[1:-1]]
    assert abs(sum(float(row[1].rstrip("%")) for row in rows) - 100) < 1
    (product,) = [row for row in rows if "dot_general" in row]
    milliseconds, _, calls, gflops = product[:4]
    assert calls == "3" and "model?.py:4:" in " ".join(product)
    assert abs(float(milliseconds) * float(gflops) * 1e6 / (3 * 2 * 256**3) - 1) < 0.2
    assert [row[2] for row in rows if ".py:5:" in " ".join(row) and "256x256" in row] == ["150"]

    events = json.loads((tmp_path / "profile.txt.json").read_text())["traceEvents"]
    spans = [event["dur"] for event in events if event["name"] == "dot_general 256x256"]
    assert len(spans) == 3 and abs(sum(spans) / 1000 - float(milliseconds)) < 0.01


def profile_of(tmp_path, source, **environment):
    script, table = tmp_path / "model.py", tmp_path / "profile.txt"
    script.write_text("import jax, jax.numpy as jnp, numpy as np\n" + dedent(source).lstrip())
    run(sys.executable, script, REDPOLL_PROFILE=table, **environment)
    header, *lines, last = table.read_text().splitlines()
    columns = header.split()[:8]
    rows = [
        dict(zip([*columns, "kernel"], line.split(None, len(columns)), strict=True))
        for line in lines
    ]
    return rows, last


def test_the_bound_follows_from_the_tasks(tmp_path):
    source = """
    x = np.ones((512, 512), np.float32)
    jax.jit(lambda x: x @ x)(x).block_until_ready()
    chaos = lambda x: jax.lax.fori_loop(0, 100_000, lambda _, y: 3.9 * y * (1 - y), x)
    jax.jit(chaos)(0.3).block_until_ready()
    """
    rows, last = profile_of(tmp_path, source, REDPOLL_THREADS=64)
    (product,) = [row for row in rows if row["kernel"].startswith("dot_general")]
    (loop,) = [row for row in rows if row["kernel"].startswith("while")]
    assert int(product["tasks"]) > 8
    assert loop["tasks"] == "1" and loop["ms@64"] == loop["ms"]
    few, many = map(float, re.findall(r"at most ([\d.]+)x", last))
    assert 1 <= few <= 8 and few <= many <= 64 and "bound" in last

    rows, last = profile_of(tmp_path, re.sub(r".*x @ x.*\n", "", source))
    assert re.findall(r"at most ([\d.]+)x", last) == ["1.0", "1.0"]


def test_few_rows_times_weights_have_a_task_for_most_threads(tmp_path):
    source = """
    random = np.random.default_rng(0)
    x, w = (random.integers(-5, 5, (n, 600)).astype(np.float32) for n in (8, 600))
    ours = jax.jit(lambda x, w: (x @ w, x @ w.T))(x, w)
    np.testing.assert_array_equal(ours, (x @ w, x @ w.T))
    """
    rows, _ = profile_of(tmp_path, source, REDPOLL_THREADS=64)
    tasks = [int(row["tasks"]) for row in rows if row["kernel"].startswith("dot_general")]
    assert len(tasks) == 2 and min(tasks) > 32


def test_names_and_traffic(tmp_path):
    source = """
    x = np.ones((300, 64, 64), np.float32)
    jax.jit(lambda x: (x, jnp.zeros((70, 90)), jnp.sin(x[0])))(x)[0].block_until_ready()
    step = lambda h, w: (jnp.tanh(h.T @ w), None)  # Mixes rows, so that it is not tiled.
    jax.jit(lambda x: jax.lax.scan(step, x[0], x)[0])(x).block_until_ready()
    """
    rows, _ = profile_of(tmp_path, source)
    by_name = {" ".join(row["kernel"].split()[:2]): row for row in rows}
    assert {"copy 300x64x64", "fill 70x90", "sine 64x64"} <= set(by_name)
    assert by_name["fill 70x90"]["GFLOP/s"] == "-"
    # Both rates have the same time below them. A step reads two matrices and writes one.
    product = by_name["dot_general 64x64"]
    assert float(product["GB/s"]) <= float(product["GFLOP/s"]) * 4 * 4 * 64**2 / (2 * 64**3) + 0.1


def test_a_librarys_kernel_has_the_line_that_called_it(tmp_path):
    library = tmp_path / "site-packages"
    library.mkdir()
    (library / "layers.py").write_text(
        "import jax\ndef dense(x): return x @ x\njitted = jax.jit(lambda x: x @ x.T)"
    )
    source = f"""
    import sys; sys.path.append({str(library)!r}); import layers
    @jax.jit
    def model(x):
        x = layers.dense(x)
        x = layers.jitted(x)
        return layers.jitted(x)
    model(np.ones((64, 64), np.float32)).block_until_ready()
    """
    rows, _ = profile_of(tmp_path, source)
    products = [row["kernel"] for row in rows if row["kernel"].startswith("dot_general")]
    assert sorted(re.search(r"model.py:(\d+)", text)[1] for text in products) == ["5", "6", "7"]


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


def traced(tmp_path, work):
    """The events of redpoll's devices, and the span of `work` by the host's own clock."""
    with jax.profiler.trace(tmp_path), jax.profiler.TraceAnnotation("work"):
        work()
    data = jax.profiler.ProfileData.from_file(str(next(tmp_path.rglob("*.xplane.pb"))))
    events = [(p.name, e) for p in data.planes for line in p.lines for e in line.events]
    (span,) = [event for _, event in events if event.name == "work"]
    return [event for plane, event in events if "redpoll" in plane], span


def test_jaxs_trace_shows_a_program_that_was_compiled_before(tmp_path):
    @jax.jit
    def model(x):
        return jax.lax.fori_loop(0, 50, lambda _, y: jax.numpy.sin(y), x @ x)

    x = np.random.default_rng(0).normal(size=(256, 256)).astype(np.float32)
    before, during = np.asarray(model(x)), []
    for count in 2, 1:
        calls = (np.asarray(model(x)) for _ in range(count))
        events, work = traced(tmp_path / str(count), partial(during.extend, calls))
        model(x).block_until_ready()
        products = [event for event in events if event.name == "dot_general 256x256"]
        runs = [event for event in events if event.name == "jit_model"]
        assert len(products) == len(runs) == count
        assert all(work.start_ns < event.start_ns <= event.end_ns < work.end_ns for event in events)
        stats = dict(products[0].stats)
        assert stats["hlo_module"] == "jit_model" and stats["flops"] == 2 * 256**3
        assert f"{__file__}:{model.__wrapped__.__code__.co_firstlineno + 2}:" in stats["source"]
    assert all(np.array_equal(result, before) for result in during)


def test_a_traced_program_keeps_its_callbacks_and_devices(tmp_path):
    output = run_python(
        f"""
import jax, numpy as np, pathlib
mesh = jax.sharding.Mesh(jax.devices(), "x")
@jax.jit
def model(x):
    jax.debug.inspect_array_sharding(x, callback=lambda _: print("inspected"))
    jax.debug.callback(lambda total: print(total), x.sum())
    return x * x
x = jax.device_put(np.ones((64, 64), np.float32), jax.NamedSharding(mesh, jax.P("x")))
model(x).block_until_ready()
with jax.profiler.trace({str(tmp_path)!r}):
    model(x).block_until_ready()
data = jax.profiler.ProfileData.from_file(str(next(pathlib.Path({str(tmp_path)!r}).rglob("*.pb"))))
print(*sorted(plane.name[8:16] for plane in data.planes if "redpoll" in plane.name))
""",
        JAX_NUM_CPU_DEVICES=2,
    )
    assert output.split() == ["inspected", "4096.0", "4096.0", "CUSTOM:0", "CUSTOM:1"]


def test_a_parallel_loop_is_named_for_its_kernels(tmp_path):
    each = jax.jit(lambda xs: jax.lax.map(lambda x: jax.numpy.sort(x @ x), xs))
    xs = np.ones((16, 128, 128), np.float32)
    events, _ = traced(tmp_path, lambda: each(xs).block_until_ready())
    assert any(event.name.startswith("parallel loop of dot_general+") for event in events)
