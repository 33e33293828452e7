"""Collectives under shard_map and pmap, on the three devices that conftest.py asks for."""

import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.errors import JaxRuntimeError
from jax.sharding import Mesh
from jax.sharding import PartitionSpec as P
from numpy.testing import assert_array_equal
from support import run_python

RING = [(0, 1), (1, 2), (2, 0)]


def on_each_device(function):
    """Applies the function to each of the three items of its argument."""
    mesh = Mesh(np.array(jax.devices()), "d")
    return jax.jit(
        jax.shard_map(
            lambda block: function(block[0])[None],
            mesh=mesh,
            in_specs=P("d"),
            out_specs=P("d"),
            check_vma=False,
        )
    )


def everywhere(x):
    return np.stack([x, x, x])


# Each collective, and what it makes of the three operands together.
COLLECTIVES = {
    "psum": (lambda x: lax.psum(x, "d"), lambda x: everywhere(x[0] + x[1] + x[2])),
    "pmax": (lambda x: lax.pmax(x.real, "d"), lambda x: everywhere(x.real.max(0))),
    "psum_scatter": (
        lambda x: lax.psum_scatter(x, "d", scatter_dimension=1, tiled=True),
        lambda x: np.stack(np.split(x[0] + x[1] + x[2], 3, axis=1)),
    ),
    "all_gather": (
        lambda x: lax.all_gather(x, "d", axis=2, tiled=True),
        lambda x: everywhere(np.concatenate(x, axis=2)),
    ),
    "all_to_all": (
        lambda x: lax.all_to_all(x, "d", 1, 2, tiled=True),
        lambda x: np.stack(np.split(np.concatenate(x, axis=2), 3, axis=1)),
    ),
    "ring": (lambda x: lax.ppermute(x, "d", RING), lambda x: np.roll(x, 1, axis=0)),
    "chain": (
        lambda x: lax.ppermute(x, "d", [(2, 1)]),
        lambda x: np.stack([np.zeros_like(x[0]), x[2], np.zeros_like(x[0])]),
    ),
}


@pytest.mark.parametrize("name", COLLECTIVES)
@pytest.mark.parametrize("dtype", ["float32", "int32", "int8", "bfloat16", "complex64"])
@pytest.mark.parametrize("shape", [(2, 3, 5), (31, 33, 37), (0, 3, 2)], ids=str)
def test_collective(name, dtype, shape):
    real, imaginary = np.random.default_rng(0).integers(-9, 10, (2, 3, *shape))
    x = (real + 1j * imaginary if dtype == "complex64" else real).astype(jnp.dtype(dtype))
    collective, reference = COLLECTIVES[name]
    assert_array_equal(on_each_device(collective)(x), reference(x), strict=True)


@pytest.mark.parametrize("size", [7, 100_003])
def test_sum_is_taken_in_the_order_of_the_group(size):
    x = np.random.default_rng(0).standard_normal((3, size), np.float32)
    total = on_each_device(lambda x: lax.psum(x, "d", axis_index_groups=[[2, 0, 1]]))(x)
    assert_array_equal(total, everywhere(x[2] + x[0] + x[1]))


def test_narrow_floats_are_summed_in_f32():
    x = np.array([256, 1, 1], jnp.bfloat16)  # In bf16, 256 + 1 is 256.
    assert_array_equal(on_each_device(lambda x: lax.psum(x, "d"))(x), [258, 258, 258])


def test_ragged_all_to_all():
    rng = np.random.default_rng(0)
    x, blank = rng.integers(1, 99, (3, 12, 2), np.int32), np.full((3, 13, 2), -1, np.int32)
    sizes = rng.integers(0, 3, (3, 3, 2), np.int32)  # By sender, receiver and slice.
    starts = rng.integers(0, 11, sizes.shape, np.int32)
    places = np.broadcast_to(np.int32([[[1, 3]], [[11, 5]], [[7, 9]]]), sizes.shape)
    expected = blank.copy()
    for at in np.ndindex(sizes.shape):
        expected[at[1], places[at] :][: sizes[at]] = x[at[0], starts[at] :][: sizes[at]]
    lists = [a.reshape(3, 6) for a in (starts, sizes, places, sizes.swapaxes(0, 1))]
    exchange = jax.pmap(lambda *operands: lax.ragged_all_to_all(*operands, axis_name="d"), "d")
    assert_array_equal(exchange(x, blank, *lists), expected)


def test_loop_whose_length_a_collective_decides():
    def double_until_all_are_large(x):
        return lax.while_loop(lambda x: lax.pmin(x, "d") < 100, lambda x: 2 * x, x)

    assert_array_equal(
        on_each_device(double_until_all_are_large)(np.int32([5, 1, 3])), [640, 128, 384]
    )


def test_equal_collectives_in_different_branches_meet():
    def f(x):
        first, others = lambda: lax.psum(x, "d"), lambda: -lax.psum(10 * x, "d")
        return lax.cond(lax.axis_index("d") == 0, first, others)

    assert_array_equal(on_each_device(f)(np.int32([1, 2, 3])), [51, -51, -51])


def test_collective_that_some_devices_skip_is_an_error():
    f = on_each_device(lambda x: lax.cond(x > 0, lambda: lax.psum(x, "d"), lambda: x))
    with pytest.raises(JaxRuntimeError, match=r"test_collectives.py.*will never come"):
        f(np.int32([1, 0, 1])).block_until_ready()
    assert_array_equal(f(np.int32([1, 2, 3])), [6, 6, 6])


def test_callbacks_of_all_devices_run_at_once_and_one_failure_ends_all():
    barrier = threading.Barrier(3, timeout=60)

    def checked(x):
        barrier.wait()
        if x < 0:
            raise ValueError("a negative number")
        return x

    f = on_each_device(lambda x: lax.psum(jax.pure_callback(checked, jax.typeof(x), x), "d"))
    with pytest.raises(Exception, match=r"(?s)a negative number.*on device 1"):
        f(np.int32([1, -2, 3])).block_until_ready()
    assert_array_equal(f(np.int32([1, 2, 3])), [6, 6, 6])


def test_endless_execution_ends_when_its_last_result_is_dropped():
    code = """
        from jax import lax
        def count_down(x):
            return lax.while_loop(lambda x: lax.psum(x, "d") != 0, lambda x: x - 2, x)
        f = jax.pmap(count_down, "d")
        f(np.int32([1, 0, 0]))  # An odd sum never reaches zero.
        kept = f(np.int32([6000, 0, 0])).addressable_data(2)
        print(kept.item())
    """
    assert run_python(code, JAX_NUM_CPU_DEVICES=3) == "-2000"
