"""A loop step that changes little of a large array does not go over all of it."""

import math
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support import COMMAND, run

ROWS, WIDTH, STEPS = 4001, 24, 12
RANDOM = np.random.default_rng(0)
TABLE = RANDOM.integers(-3, 4, (ROWS, WIDTH)).astype(np.float32)
# Few rows, so that updates meet.
TOKENS = RANDOM.integers(0, 9, (STEPS, 40)).astype(np.int32)


def gradient(lookup, table=TABLE):
    def loss(table, tokens):
        def step(h, t):
            return h + jnp.sum(lookup(table, t) ** 2), None

        return lax.scan(step, jnp.zeros((), table.dtype), tokens)[0]

    return jax.grad(loss), table


def stepping(step, table=TABLE):
    return lambda x, tokens: lax.scan(lambda x, t: (step(x, t), None), x, tokens)[0], table


def one_row(x, t, value=None):
    return jnp.zeros_like(x).at[t].set((t * -1.0 if value is None else value).astype(x.dtype))


def each_counts_to_its_own_end(x, tokens):
    def member(row, end):
        def step(state):
            return state[0] + 1, state[1].at[state[0] * 3].add(2)

        return lax.while_loop(lambda state: state[0] < end, step, (0, row))[1]

    return jax.vmap(member, (1, 0))(x, tokens[0, :WIDTH])


def nested_loops(x, tokens):
    def outer(x, row):
        return lax.scan(lambda x, t: (x + one_row(x, t), None), x, row)[0], None

    return lax.scan(outer, x, tokens)[0]


def batch_of_gradients(table, tokens):
    return jax.vmap(gradient(lambda x, t: x[t])[0], (None, 1))(table, tokens[:, :3])


def switch(x, t):
    branches = [lambda: x[t[1]], lambda: x[t[2:5]].sum(0), lambda: jnp.ones(WIDTH)]
    return lax.switch(t[0] % 3, branches)


def members_branch(x, t):
    def member(column, k):
        return lax.cond(k > 4, lambda: column.at[k].set(7), lambda: column.at[t[30]].add(1))

    return jax.vmap(member)(x, t[:WIDTH])


PROGRAMS = {
    "row": gradient(lambda x, t: x[t[0]]),
    "element": gradient(lambda x, t: x[t[0], t[1]]),
    "column": gradient(lambda x, t: x[:, t[0]], TABLE.T),
    "fixed_row": gradient(lambda x, t: x[5] * t[0]),
    "slice": gradient(lambda x, t: lax.dynamic_slice_in_dim(x, t[0], 5)),
    "two_rows": gradient(lambda x, t: x[t[0]] * x[t[1]]),
    "forty_rows": gradient(lambda x, t: sum(x[k] for k in t)),
    "gather": gradient(lambda x, t: x[t]),
    "gather_and_row": gradient(lambda x, t: x[t] + x[t[0]]),
    "take": gradient(lambda x, t: jnp.take(x, t * 600, axis=0, mode="fill", fill_value=0)),
    "reshaped": gradient(lambda x, t: x.reshape(-1)[t]),
    "unit_dimension": gradient(lambda x, t: x[0, t[0]], TABLE[None]),
    "half_floats": gradient(lambda x, t: x[t[0]], TABLE.astype(np.float16)),
    "in_a_branch": gradient(lambda x, t: lax.cond(t[0] > 4, lambda: x[t[1]], lambda: x[t[2]] * 2)),
    "in_a_switch": gradient(switch),
    "batch_of_gradients": (batch_of_gradients, TABLE),
    "add": stepping(lambda x, t: x + one_row(x, t[0])),
    "add_to_minus_zeros": stepping(lambda x, t: one_row(x, t[0]) + x, TABLE * -0.0),
    "add_integers": stepping(lambda x, t: x + one_row(x, t[0]), TABLE.astype(np.int32)),
    "add_complex": stepping(lambda x, t: x + one_row(x, t[0]), TABLE.astype(np.complex64)),
    "subtract": stepping(lambda x, t: x - one_row(x, t[0]), -TABLE),
    "scaled": stepping(lambda x, t: x - (t[1] - 2.0) * one_row(x, t[0]), -TABLE),
    "scaled_by_an_element": stepping(lambda x, t: x + t.astype(x.dtype)[1] * one_row(x, t[0])),
    "descent": stepping(lambda x, t: x - 0.25 * jax.grad(lambda x: jnp.sum(x[t] ** 2))(x)),
    "add_twice": stepping(lambda x, t: x + jnp.zeros_like(x).at[t[0]].add(1).at[t[1]].add(2)),
    "multiply": stepping(lambda x, t: x * jnp.ones_like(x).at[t].set(-2)),
    "either": stepping(lambda x, t: x | jnp.zeros_like(x).at[t].set(True), TABLE > 2),
    "nested_loops": (nested_loops, -TABLE),
    "set_if": stepping(lambda x, t: jnp.where(t[0] > 4, x.at[t[1]].set(1), x)),
    "add_unless": stepping(lambda x, t: jnp.where(t[0] > 4, x, x.at[t[1]].add(1))),
    "scatter_if": stepping(lambda x, t: jnp.where(t[0] > 4, x.at[t].max(1), x)),
    "swap_if": stepping(
        lambda x, t: jnp.where(t[0] > 4, x.at[t[1]].set(x[t[2]]).at[t[2]].set(x[t[1]]), x)
    ),
    "one_or_other": stepping(lambda x, t: jnp.where(t[0] > 4, x.at[t[1]].add(1), x.at[t].set(5))),
    "masked": stepping(lambda x, t: jnp.where(t[:WIDTH] > 4, x.at[t[1]].set(1), x)),
    "cond": stepping(lambda x, t: lax.cond(t[0] > 4, lambda: x.at[t].add(1), lambda: x)),
    "vmapped_cond": stepping(members_branch, TABLE.T),
    "vmapped_while": (each_counts_to_its_own_end, TABLE),
}


def results_on(backend, function, *arguments):
    return np.asarray(jax.jit(function)(*jax.device_put(arguments, jax.devices(backend)[0])))


@pytest.mark.parametrize("name", PROGRAMS)
def test_step_touches_only_what_changes(name, tmp_path):
    function, table = PROGRAMS[name]
    np.testing.assert_array_equal(
        *(results_on(backend, function, table, TOKENS) for backend in ("cpu", "xla_cpu"))
    )
    path = tmp_path / "program.mlir"
    path.write_text(jax.jit(function).lower(table, TOKENS).as_text())
    plan = run(COMMAND, "dump", path, "--stage", "plan")
    # What a rare step does about -0 is a branch whose other side is empty.
    plan = re.sub(r"( +)region\n\1  nest .*\n\1    copy .*\n\1region\n(?!\1 )", "", plan)
    for op, shape in re.findall(r"^ {6,}(\w+) -> %\d+: tensor<([\dx]+)x\w+>", plan, re.MULTILINE):
        is_in_place = op in ("dynamic_update_slice", "scatter", "case", "while")
        assert is_in_place or math.prod(map(int, shape.split("x"))) < ROWS, plan


@pytest.mark.parametrize("steps", [0, 1, 2, 3])
@pytest.mark.parametrize("factor", [1, -1, np.inf])
def test_zeros_keep_their_signs(steps, factor):
    def step(i, x, factor):
        return x + factor * jnp.zeros_like(x).at[i // 2].set(-0.0)

    @jax.jit
    def loop(x, steps, factor):
        return lax.fori_loop(0, steps, lambda i, x: step(i, x, factor), x)

    wanted = x = -np.zeros(1000, np.float32)
    for i in range(steps):
        with np.errstate(invalid="ignore"):
            wanted = wanted + np.float32(factor) * np.where(np.arange(1000) == i // 2, x, -x)
    got = np.asarray(loop(x, steps, np.float32(factor)))
    np.testing.assert_array_equal(got, wanted)
    np.testing.assert_array_equal(np.signbit(got[got == 0]), np.signbit(wanted[got == 0]))


def test_minus_zeros_cost_only_the_first_step():
    """If every step went over the array, this would run for a long time."""
    size = 1_000_000

    @jax.jit
    def count_up(x):
        return lax.fori_loop(0, size, lambda i, x: x + one_row(x, i, i), x)

    np.testing.assert_array_equal(count_up(-np.zeros(size, np.float32)), np.arange(size))
