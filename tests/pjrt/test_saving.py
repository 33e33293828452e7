"""Executables that outlive their process."""

from support import run_python

PROGRAM = """
import jax.monitoring
hits = []
jax.monitoring.register_event_listener(lambda event, **_: hits.append(event.endswith("cache_hits")))

@jax.jit
def program(x):
    jax.debug.print("{}", jnp.linalg.matrix_rank(x))
    return (x @ x).sum()

print(program(np.ones((30, 30), np.float32)), jax.jit(jnp.linalg.det)(2 * np.eye(20)), sum(hits))
"""


def test_persistent_cache_is_used_and_survives_damage(tmp_path):
    settings = {
        "JAX_COMPILATION_CACHE_DIR": tmp_path,
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": 0,
    }
    first, second = run_python(PROGRAM, **settings), run_python(PROGRAM, **settings)
    assert first.split()[:2] == ["1", "27000.0"] and first.endswith(" 0")
    # Whether it saves a program with callbacks is up to JAX's version.
    stock = settings | {"JAX_COMPILATION_CACHE_DIR": tmp_path / "stock", "JAX_PLATFORMS": "cpu"}
    hits = [run_python(PROGRAM, **stock) for _ in range(2)][1][-1]
    assert hits != "0" and second == first[:-1] + hits
    for entry in tmp_path.glob("*-cache"):
        entry.write_bytes(entry.read_bytes()[:-9])
    assert run_python(PROGRAM, **settings) == first
