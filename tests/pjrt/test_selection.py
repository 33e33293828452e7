"""How redpoll is selected and configured. Each test is a process of its own."""

import re
import tomllib

import pytest
from jax_plugins.redpoll._internals import OLDEST_JAX
from support import ROOT, run_python

VERSION = "print(jax.devices()[0].client.platform_version)"


def test_unselected_package_changes_nothing():
    output = run_python(
        """
        import sys
        jnp.linalg.inv(jnp.eye(2))
        assert "jax_plugins.redpoll" in sys.modules
        assert "libredpoll" not in open("/proc/self/maps").read()
        print(jax.devices(), jax.config.jax_platforms)
        """,
        JAX_PLATFORMS="cpu",
        REDPOLL=0,
    )
    assert output == "[CpuDevice(id=0)] cpu"


def test_selection_leaves_the_configuration_alone():
    code = 'print(jax.devices() == jax.devices("redpoll"), jax.config.jax_platforms)'
    assert run_python(code) == "True redpoll"


@pytest.mark.parametrize("platforms", [None, "cpu"])
def test_switch_holds_whatever_the_platform(platforms):
    assert "redpoll 0." in run_python(VERSION, REDPOLL=1, JAX_PLATFORMS=platforms)


@pytest.mark.parametrize(
    "settings, message",
    [
        ({"REDPOLL_PLUGIN": "missing.so"}, "redpoll's plugin is not at"),
        ({"REDPOLL_THREADS": "many"}, 'REDPOLL_THREADS is "many"'),
    ],
)
def test_failure_to_start_is_not_a_silent_switch_to_xla(settings, message):
    assert message in run_python(VERSION, status=1, **settings)


@pytest.mark.parametrize(
    "settings", [{}, {"JAX_PLATFORMS": None, "REDPOLL": 1}, {"JAX_PLATFORMS": "redpoll_opencl"}]
)
def test_too_old_a_jax_is_refused_by_its_version(settings):
    output = run_python(f'jax.__version__ = "0.6.2"\n{VERSION}', status=1, **settings)
    assert f"needs JAX {OLDEST_JAX} or later, but this is JAX 0.6.2" in output.splitlines()[-1]


def test_jax_that_lacks_a_private_name_is_refused():
    code = f"del jax._src.xla_bridge.make_pjrt_c_api_client\n{VERSION}"
    message = run_python(code, status=1).splitlines()[-1]
    assert f"works with JAX {OLDEST_JAX} to" in message and "make_pjrt_c_api_client" in message


def test_the_package_asks_for_the_oldest_jax_that_the_shim_takes():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert project["dependencies"] == [f"jax>={OLDEST_JAX}"]


def test_one_file_has_all_the_private_names():
    private = re.compile(r"jax\._src|(from|import) jaxlib|jaxlib\._")
    files = (ROOT / "python").rglob("*.py")
    assert [file.name for file in files if private.search(file.read_text())] == ["_internals.py"]


def test_starting_up_does_not_make_jax_trace_again():
    code = """
        traces = []
        function = jax.jit(lambda x: traces.append(x) or -x)
        print([float(function(np.float32(k))) for k in (1, 2, 3)], len(traces))
        """
    assert run_python(code) == "[-1.0, -2.0, -3.0] 1"


def test_device_count_comes_from_xla_flags():
    flags = "--xla_force_host_platform_device_count=5"
    assert run_python("print(jax.device_count())", XLA_FLAGS=flags) == "5"


def test_evaluator_can_be_chosen():
    output = run_python(f"{VERSION}\nprint(jnp.arange(4) * 2)", REDPOLL_ISA="none")
    assert output.endswith("(none)\n[0 2 4 6]")


@pytest.mark.parametrize("threads, cores, workers", [(1, None, 0), (3, None, 2), (None, 1, 0)])
def test_number_of_workers(threads, cores, workers):
    output = run_python(
        f"""
        from pathlib import Path
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:{cores}])
        x = np.ones((512, 512), np.float32)
        assert (np.asarray(jax.jit(jnp.matmul)(x, x)) == 512).all()
        names = [task.read_text() for task in Path("/proc/self/task").glob("*/comm")]
        print(names.count("redpoll-worker\\n"))
        """,
        REDPOLL_THREADS=threads,
    )
    assert output == str(workers)


@pytest.mark.parametrize("mode, expected", [(None, "{0}"), ("keep", "{6}")])
def test_subnormals_on_every_thread(mode, expected):
    output = run_python(
        """
        tiny = np.full(2**22, 3, np.int32).view(np.float32)
        print(set(np.unique(np.asarray(jax.jit(lambda x: x + x)(tiny)).view(np.int32)).tolist()))
        assert (tiny + tiny).view(np.int32)[0] == 6
        """,
        REDPOLL_SUBNORMALS=mode,
        REDPOLL_THREADS=3,
    )
    assert output == expected


def test_persistent_cache(tmp_path):
    code = """
        hits = []
        jax.monitoring.register_event_listener(lambda name, **_: hits.append("cache_hits" in name))
        print(jax.jit(lambda x: x * 3)(np.arange(3)), sum(hits))
        """
    settings = {
        "JAX_COMPILATION_CACHE_DIR": tmp_path,
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": 0,
    }
    assert [run_python(code, **settings) for _ in range(2)] == ["[0 3 6] 0", "[0 3 6] 1"]
