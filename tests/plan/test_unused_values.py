"""Attention skips a cache's unused values only while it knows that they are finite."""

import ctypes

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support import COMMAND, run

WIDTH = 64
BAD = [np.nan, np.inf, -np.inf]

# Slots, heads of queries and of values, tokens, and the type. Each takes another form of product.
FORMS = {
    "a matmul": (1000, 6, 2, 1, np.float32),
    "several tokens": (700, 2, 2, 5, np.float32),
    "a matmul in blocks, and a rest": (9001, 4, 1, 1, np.float32),
    "one sum": (600, 2, 2, 1, np.float32),
    "sums in blocks": (2048, 1, 1, 1, np.float32),
    "short blocks of narrow values": (1024, 4, 4, 1, jnp.bfloat16),
}


def attend(keys, values, queries, last):
    ends = last - jnp.arange(queries.shape[1])[::-1]
    keeps = jnp.arange(keys.shape[1]) <= ends[None, None, :, None]
    return jax.nn.dot_product_attention(queries, keys, values, mask=keeps)


def step(values, keys, queries, row, place, last):
    values = lax.dynamic_update_slice_in_dim(values, row, place, 1)
    return values, attend(keys, values, queries, last)


def inputs(form):
    slots, heads, groups, tokens, dtype = FORMS[form]
    random = np.random.default_rng(0)
    shapes = [(slots, groups)] * 2 + [(tokens, heads), (1, groups)]
    return [random.standard_normal((1, *shape, WIDTH)).astype(dtype) for shape in shapes]


def owned(x):
    """A buffer that is no view of NumPy's memory, and whose address nobody has."""
    return jax.jit(lambda x: x[::-1])(x[::-1])


def bits(x):
    x = np.asarray(x)
    return np.where(np.isnan(x), np.nan, x).astype(x.dtype).tobytes()


class Decoder:
    """Steps with a donated cache, beside the first run on a new one, which reads every slot."""

    def __init__(self, form, values=None):
        self.copy, self.keys, self.queries, self.row = inputs(form)
        self.copy = self.copy if values is None else values
        self.values = owned(self.copy)
        self.jitted = jax.jit(step, donate_argnums=0)

    def step(self, last, place=None, row=None):
        row, place = self.row if row is None else row, last if place is None else place
        rest = self.keys, self.queries, row, place, last
        _, expected = self.jitted(owned(self.copy), *rest)
        self.copy[:, place] = row[:, 0]
        self.values, y = self.jitted(self.values, *rest)
        assert bits(y) == bits(expected)
        return np.asarray(y).astype(np.float32)

    def warm_up(self):
        for last in (10, 11, 12):
            y = self.step(last)
        return y


@pytest.mark.parametrize("form", FORMS)
def test_every_length_keeps_its_bits(form):
    decoder, slots = Decoder(form), FORMS[form][0]
    decoder.warm_up()
    for last in [4, 63, 64, 127, 128, 255, 256, 257, slots // 2, slots - 65, slots - 1]:
        assert np.isfinite(decoder.step(last)).all()
    decoder.step(-1, place=0)  # A row that is masked whole takes the mean of all slots.


@pytest.mark.parametrize("form", FORMS)
def test_unused_slots_are_not_read(form):
    """Only a write behind the runtime's back can show it."""
    decoder = Decoder(form)
    address = decoder.values.unsafe_buffer_pointer()  # Donation keeps the memory.
    decoder.warm_up()
    unused = decoder.copy[0, -30]
    ctypes.memset(address + decoder.copy.nbytes - 30 * unused.nbytes, 0xFF, unused.nbytes)
    assert np.isfinite(decoder.step(13)).all()


@pytest.mark.parametrize("bad", BAD)
@pytest.mark.parametrize("form", FORMS)
def test_a_bad_value_from_the_start(form, bad):
    values = inputs(form)[0]
    values[0, -2, 0, 5] = bad
    assert np.isnan(Decoder(form, values).warm_up()[0, :, 0, 5]).all()


@pytest.mark.parametrize("bad", BAD)
@pytest.mark.parametrize("form", FORMS)
def test_a_bad_value_that_a_step_writes(form, bad):
    decoder = Decoder(form)
    decoder.warm_up()
    row = decoder.row.copy()
    row[0, 0, 0, 5] = bad
    assert np.isnan(decoder.step(13, place=FORMS[form][0] - 2, row=row)[0, :, 0, 5]).all()
    assert np.isnan(decoder.warm_up()[0, :, 0, 5]).all()


@pytest.mark.parametrize("hidden", [-np.inf, -1e9, -9])
def test_a_mask_that_is_added(hidden):
    def weighted(values, keys, queries, last):
        bias = jnp.where(jnp.arange(keys.shape[1]) % 700 <= last, 0, hidden)
        return jax.nn.dot_product_attention(queries, keys, values, bias=bias[None, None, None])

    values, keys, queries, _ = inputs("a matmul")
    cache, jitted = owned(values), jax.jit(weighted)
    for last in (5, 5, 5, 70, 250, -1):
        first_run = jitted(owned(values), keys, queries, last)
        assert bits(jitted(cache, keys, queries, last)) == bits(first_run)


def test_another_program_writes_the_cache_in_place():
    decoder = Decoder("a matmul")
    decoder.warm_up()
    decoder.values = jax.jit(lambda x: x.at[0, -2].set(np.nan), donate_argnums=0)(decoder.values)
    decoder.copy[0, -2] = np.nan
    assert np.isnan(decoder.warm_up()).all()


@pytest.mark.parametrize("is_borrowed", [False, True])
def test_the_client_writes_the_memory(is_borrowed):
    values, keys, queries, _ = inputs("a matmul")
    memory = np.zeros(values.size + 16, np.float32)
    aligned = memory[-memory.ctypes.data % 64 // 4 :][: values.size].reshape(values.shape)
    cache = jax.dlpack.from_dlpack(aligned) if is_borrowed else owned(values)
    jitted = jax.jit(attend)
    for _ in range(3):
        assert np.isfinite(jitted(keys, cache, queries, 9)).all()
    address = aligned.ctypes.data if is_borrowed else cache.unsafe_buffer_pointer()
    for _ in range(3):
        jitted(keys, cache, queries, 9).block_until_ready()
    ctypes.memset(address + values.nbytes - 512, 0xFF, 512)
    assert np.isnan(jitted(keys, cache, queries, 9)).all()


@pytest.mark.parametrize("form", [name for name in FORMS if FORMS[name][4] == np.float32])
@pytest.mark.parametrize("last_sign", [-1, 1])
def test_a_sum_that_underflows_has_the_sign_that_all_slots_give(form, last_sign):
    values = np.full_like(inputs(form)[0], -0.0)
    values[:, :13] = -1.2e-38
    values[:, -2] = last_sign
    decoder = Decoder(form, values)
    decoder.row = values[:, :1].copy()
    decoder.keys = np.zeros_like(decoder.keys)
    assert not decoder.warm_up().any()


def decode(values, keys, queries, rows, places, update):
    def body(values, inputs):
        row, place, last = inputs
        values = update(values, row, place)
        return values, attend(keys, values, queries + last / 64, last)

    return lax.scan(body, values, (rows, places, jnp.arange(len(places)) + 5))[1]


UPDATES = {
    "a slice": lambda x, row, place: lax.dynamic_update_slice_in_dim(x, row, place, 1),
    "an index": lambda x, row, place: x.at[:, place].set(row[:, 0]),
    "a scatter": lambda x, row, place: x.at[:, jnp.stack([place, 3])].set(row),
    "a sum": lambda x, row, place: x.at[:, jnp.stack([place, 3])].add(row),
}


@pytest.mark.parametrize("bad", [0, *BAD])
@pytest.mark.parametrize("when", [None, 0, 20])
@pytest.mark.parametrize("update", UPDATES)
def test_a_loop_with_a_bad_value_before_or_during_it(update, when, bad):
    values, keys, queries, row = inputs("a matmul")
    rows, places = np.stack([row] * 40), np.arange(40) + 5
    if when is None:
        values[0, -2] = bad
    else:
        rows[when], places[when] = bad, 900
    jitted = jax.jit(lambda x, *rest: decode(x * 2, *rest, UPDATES[update]))
    args = values, keys, queries, rows, places
    y = np.asarray(jitted(*args))
    is_bad = (np.arange(40) >= (when or 0)) & (bad != 0)
    np.testing.assert_array_equal(np.isnan(y).all((1, 2, 3, 4)), is_bad)
    expected = jitted(*jax.device_put(args, jax.devices("xla_cpu")[0]))
    np.testing.assert_allclose(y, expected, atol=1e-4)


def test_layers_that_share_one_stacked_cache():
    values, keys, queries, row = inputs("a matmul")

    def layers(stack, rows, place):
        def layer(x, own):
            values, y = step(own[0], keys, x, own[1], place, 9)
            return y, values

        return lax.scan(layer, queries, (stack, rows))

    jitted = jax.jit(layers, donate_argnums=0)
    stack, rows = owned(np.stack([values] * 3)), np.stack([row] * 3)
    for _ in range(3):
        y, stack = jitted(stack, rows, 9)
    assert np.isfinite(y).all()
    _, stack = jitted(stack, np.stack([row, row * np.inf, row]), 900)
    assert np.isnan(jitted(stack, rows, 9)[0]).all()


def test_a_loop_checks_its_cache_once_and_stops_early(tmp_path):
    values, keys, queries, row = inputs("a matmul")
    jitted = jax.jit(lambda *args: decode(*args, UPDATES["a slice"]))
    path = tmp_path / "program.mlir"
    path.write_text(
        jitted.lower(values, keys, queries, np.stack([row] * 40), np.arange(40)).as_text()
    )
    before, loop = run(COMMAND, "dump", path, "--stage", "plan").split("while ->", 1)
    assert "nest [1, 1000, 2, 64]" in before and "nest [1, 1000, 2, 64]" not in loop
    assert "nest [2, 3, 64] of 2 ops, stopping early" in loop
    assert loop.count("stopping early") == 4  # With the scores, their maximum and their sum.
