"""The memory limit, and how much memory programs really take."""

import json
import re
import sys

import pytest
from support import COMMAND, ROOT, run, run_python, shared

MIB = 2**20

# Prints what compiling and running a deep gradient takes, or else the refusal.
GRADIENT = """
    import hashlib, json, re
    from pathlib import Path

    def loss(weights, x):
        for w in weights:
            x = jnp.tanh(jnp.sin(x @ w))
        return x.sum()

    def peak():
        return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1])

    rng = np.random.default_rng(0)
    weights = [rng.standard_normal((32, 32), np.float32) / 5 for _ in range(24)]
    arguments = jax.device_put((weights, rng.standard_normal((16384, 32), np.float32)))
    try:
        program = jax.jit(jax.grad(loss)).lower(*arguments).compile()
    except jax.errors.JaxRuntimeError as error:
        print(json.dumps({"error": str(error), "works": int(jnp.add(1, 2))}))
    else:
        Path("/proc/self/clear_refs").write_text("5")
        before = peak()
        bits = hashlib.sha256(np.asarray(program(*arguments))).hexdigest()
        stated = program.memory_analysis()
        print(json.dumps({"bits": bits, "grown": peak() - before,
                          "temp": stated.temp_size_in_bytes, "peak": stated.peak_memory_in_bytes}))
"""


def gradient(limit):
    return json.loads(run_python(GRADIENT, REDPOLL_MEMORY_LIMIT=limit))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_program_over_the_limit_recomputes_and_the_analysis_is_true():
    free, limited = gradient(None), gradient("24M")
    assert limited["peak"] <= 24 * MIB and free["peak"] > 72 * MIB
    assert limited["bits"] == free["bits"]
    for measured in (free, limited):
        assert abs(measured["grown"] - measured["temp"]) < 5 * MIB


def test_refusal_gives_the_bytes_needed_and_the_largest_values():
    outcome = gradient("3M")
    needed = int(re.search(r"RESOURCE_EXHAUSTED.* needs (\d+) bytes", outcome["error"])[1])
    assert 3 * MIB < needed < 24 * MIB and "limit is 3145728" in outcome["error"]
    assert re.search(r"2\.0 MiB  tensor<16384x32xf32>, \w+ at <string>:\d+", outcome["error"])
    assert outcome["works"] == 3


def test_limit_is_a_client_option():
    output = run_python(
        """
        from jax._src import xla_bridge
        from jaxlib import xla_client

        jax.devices()
        for limit in (2048, "2K", "4KiB", "lots"):
            try:
                client = xla_client.make_c_api_client("redpoll", {"memory_limit": limit})
                x = jax.device_put(np.ones(300, np.float32), client.devices()[0])
                print(np.asarray(jax.jit(jnp.negative)(x))[0])
            except Exception as error:
                print(str(error).splitlines()[0])
        """
    ).splitlines()
    assert "needs 2400 bytes" in output[0] and output[1] == output[0]
    assert output[2] == "-1.0" and "memory_limit" in output[3]


@pytest.mark.parametrize(
    ("text", "limit"),
    [("7", 7), ("2k", 2048), ("1.5GiB", 3 << 29), ("3MB", 3 << 20), ("1T", 1 << 40)],
)
def test_sizes(tmp_path, text, limit):
    path, huge = tmp_path / "huge.mlir", "tensor<9000000000000xi8>"
    path.write_text(f"func.func @main(%x: {huge}) -> {huge} {{ return %x : {huge} }}")
    output = run(COMMAND, "dump", path, "--stage", "plan", status=1, REDPOLL_MEMORY_LIMIT=text)
    assert f"limit is {limit} " in output


@pytest.mark.parametrize("text", ["0", "-1", "G", "2X", "1.2.3", "2 G", "9999999T"])
def test_bad_sizes(text):
    output = run(COMMAND, "dump", "-", status=2, REDPOLL_MEMORY_LIMIT=text)
    assert f'REDPOLL_MEMORY_LIMIT is "{text}"' in output


def test_breadth_first_program_holds_one_branch_at_a_time():
    assert float(run(sys.executable, shared("bench/memory.py"), "--serve", "branches")) <= 48


def test_the_benchmark_sees_a_result_and_no_matrix_of_scores():
    output = run(sys.executable, ROOT / "bench/memory.py", "causal_attention", REDPOLL_THREADS=2)
    result_mib, scores_mib = 2, 16
    assert result_mib <= float(output.splitlines()[1].split()[1]) < scores_mib


@pytest.mark.full
@pytest.mark.timeout(1800)
def test_workloads_take_less_memory_than_with_xla():
    assert "too large: none" in run(sys.executable, shared("bench/memory.py"))
