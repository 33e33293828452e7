"""A permute is started, other work runs, and it is then awaited."""

import re
import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.errors import JaxRuntimeError
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from numpy.testing import assert_array_equal
from support import COMMAND, run, run_python

RING = [(0, 1), (1, 2), (2, 0)]


def on_each_device(function):
    specs = dict(in_specs=P("d"), out_specs=P("d"), check_vma=False)
    return jax.jit(jax.shard_map(function, mesh=Mesh(jax.devices(), "d"), **specs))


def test_a_device_works_on_while_its_source_has_yet_to_send():
    has_worked = threading.Event()

    def hold_back_the_source(x):
        if x == 1 and not has_worked.wait(60):
            raise TimeoutError("the target did nothing while it waited")
        return x

    def work(x):
        if x == 2:
            has_worked.set()
        return 10 * x

    def f(x):
        x = jax.pure_callback(hold_back_the_source, jax.typeof(x), x)
        moved = lax.ppermute(x, "d", [(0, 1)])
        return jax.pure_callback(work, jax.typeof(x), x) + moved

    assert_array_equal(on_each_device(f)(np.int32([1, 2, 3])), [10, 21, 30])


def relax(u):
    return u.at[1:-1, 1:-1].set(0.3 * u[2:, 1:-1] + u[:-2, 1:-1] - u[1:-1, 2:] * u[1:-1, :-2])


def periodic(u):
    return 0.3 * u + jnp.roll(u, 5, 0) - jnp.roll(u, -1, 0) * jnp.roll(u, 1, 1)


def convolve(u):
    return lax.conv(u[None, None], np.float32([[[[1, 2, 3]] * 5]]), (1, 1), "SAME")[0, 0]


@pytest.mark.parametrize("stencil", [relax, periodic, convolve])
def test_the_interior_is_computed_between_the_start_and_the_wait(stencil, tmp_path):
    rows = NamedSharding(Mesh(jax.devices(), "d"), P("d"))
    u = np.random.default_rng(0).standard_normal((768, 500), np.float32)
    sharded = jax.jit(stencil, in_shardings=rows, out_shardings=rows)
    assert_array_equal(sharded(u), jax.jit(stencil)(u))

    # Only the interior is long enough for the thread pool. The wait is the exchange of site -1.
    (tmp_path / "f.mlir").write_text(sharded.lower(u).as_text())
    code = run(COMMAND, "dump", tmp_path / "f.mlir", "--stage", "loop", "--isa", "avx2")
    kinds = {
        "argument function": "kernel",
        "argument -1": "wait",
        "argument 0\n  argument s": "start",
    }
    calls = [kinds[call] for call in re.findall("|".join(kinds), code)]
    assert calls[:3] == ["start", "kernel", "wait"] and calls.count("wait") == 1


def test_edges_and_corners_on_a_mesh_of_two_axes():
    code = """
        mesh = jax.sharding.Mesh(np.array(jax.devices()).reshape(2, 2), ("y", "x"))
        def step(u):
            p = jnp.pad(u, [(0, 0), (2, 2), (1, 1)])
            return u + 0.3 * (p[:, 4:, 2:] - p[:, :-4, :-2]) * jnp.roll(u, (-3, 20), (1, 2))
        for shape in (2, 64, 200), (1, 200, 192), (9, 48, 40):
            u = np.random.default_rng(0).standard_normal(shape, np.float32)
            blocks = jax.device_put(u, jax.NamedSharding(mesh, jax.P(None, "y", "x")))
            steps = jax.jit(lambda u, n: jax.lax.fori_loop(0, n, lambda _, u: step(u), u))
            np.testing.assert_array_equal(steps(blocks, 3), steps(u, 3))
    """
    run_python(code, JAX_NUM_CPU_DEVICES=4)


def test_more_permutes_than_can_be_in_flight():
    def f(x):
        moved = [lax.ppermute(x + i, "d", RING) for i in range(40)]
        return jnp.stack([lax.psum(x, "d"), *moved], 1)

    x = np.int32([100, 200, 300])
    expected = np.stack([np.full(3, 600), *(np.roll(x, 1) + i for i in range(40))], 1)
    assert_array_equal(on_each_device(f)(x), expected)


def test_a_large_permute_among_small_ones():
    def f(x):
        first = lax.ppermute(x[:, 0], "d", RING)
        return lax.ppermute(x, "d", RING[:2]) + first

    x = np.arange(900_000, dtype=np.int32).reshape(3, -1)
    moved = np.roll(x, 1, 0)
    assert_array_equal(on_each_device(f)(x), moved * [[0], [1], [1]] + moved[:, :1])


def test_a_device_that_only_sends_cannot_run_far_ahead():
    done, leads = [0, 0, 0], []

    def count(device, i):
        done[device] = int(i)
        leads.append(done[0] - done[1])
        if device == 1 and i == 0:
            threading.Event().wait(0.3)
        return i

    def step(i, total):
        i = jax.pure_callback(count, jax.typeof(i), lax.axis_index("d"), i)
        return total + lax.ppermute(i, "d", [(0, 1)])

    f = on_each_device(lambda x: lax.fori_loop(0, 200, step, x))
    assert_array_equal(f(np.int32([0, 0, 0])), [0, 199 * 100, 0])
    assert max(leads) < 40


@pytest.mark.parametrize("takes_part", [[1, 0, 1], [0, 1, 1]])
def test_a_permute_that_either_end_skips_is_an_error(takes_part):
    f = on_each_device(
        lambda x: lax.cond(x[0] > 0, lambda: lax.ppermute(x, "d", [(0, 1)]), lambda: x)
    )
    with pytest.raises(JaxRuntimeError, match=r"test_overlap.py.*will never come"):
        f(np.int32(takes_part)).block_until_ready()
    assert_array_equal(f(np.int32([1, 2, 3])), [0, 1, 0])
