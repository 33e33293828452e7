"""The structure of plans: what is fused, what is copied, and what shares memory."""

import json
import math
import re
from functools import partial
from xml.etree import ElementTree

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support import COMMAND, run

SIDE = 128
SQUARE = np.random.default_rng(0).standard_normal((SIDE, SIDE), np.float32) / SIDE**0.5
LARGE_SQUARE = np.random.default_rng(1).standard_normal((512, 512), np.float32)


@pytest.fixture
def dump(tmp_path):
    """Dumps a function's plan, having checked its results against XLA's."""

    def dump(function, *arguments, donate=(), options=("--stage", "plan")):
        program = jax.jit(function, donate_argnums=donate)
        results = [
            jax.tree.leaves(program(*jax.device_put(arguments, jax.devices(backend)[0])))
            for backend in ("cpu", "xla_cpu")
        ]
        for ours, theirs in zip(*results, strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-4 * np.abs(theirs).max())
        path = tmp_path / "program.mlir"
        path.write_text(program.lower(*arguments).as_text(debug_info=True))
        return run(COMMAND, "dump", path, *options)

    return dump


def scratch_bytes(plan):
    return int(re.search(r"@main with (\d+) bytes", plan)[1])


def copies_in_regions(plan):
    """A copy that computes its operand is in a nest, and its line has no reads."""
    lines = re.findall(r"^ {4,}copy -> .*; reads .*", plan, re.MULTILINE)
    return [line for line in lines if "registers" not in line and "swapping" not in line]


def loop(body):
    return lambda *state: lax.fori_loop(0, 20, lambda i, state: body(i, *state), state)


def test_state_is_updated_in_place(dump):
    def body(i, x, y):
        return x.at[i].set(x[i + 1] + y[i]), y * 0.5 + 1

    plan = dump(loop(body), SQUARE, SQUARE)
    assert "while" in plan and not copies_in_regions(plan) and "swapping" not in plan
    assert scratch_bytes(plan) < SQUARE.nbytes


def test_scan_writes_its_outputs_where_they_stay(dump):
    plan = dump(lambda x: lax.scan(lambda c, row: (c + row, jnp.sin(c)), x[0], x), SQUARE)
    assert "while" in plan and not copies_in_regions(plan)
    assert scratch_bytes(plan) < SQUARE.nbytes


def test_next_state_waits_for_the_readers_of_the_present_one(dump):
    def body(i, w, y):
        return jnp.sin(w), jnp.tanh(y @ w)

    plan = dump(loop(body), SQUARE, SQUARE[:8])
    assert plan.index("nest [8, 128") < plan.index("nest [128, 128]")
    assert scratch_bytes(plan) < SQUARE.nbytes


def test_state_that_cannot_be_updated_in_place_is_swapped(dump):
    plan = dump(loop(lambda i, x: (jnp.tanh(x @ x + x.T),)), SQUARE)
    assert plan.count("by swapping") == 1 and not copies_in_regions(plan)
    assert scratch_bytes(plan) == SQUARE.nbytes


def test_rotating_state_is_swapped(dump):
    plan = dump(loop(lambda i, old, new: (new, 0.5 * (old + new[::-1]))), SQUARE, SQUARE.T)
    assert "by swapping" in plan and not copies_in_regions(plan)


def test_branch_updates_its_operand_in_place(dump):
    def body(i, x):
        return (lax.cond(i % 3 == 0, lambda x: x.at[i].add(x[0]), lambda x: x, x),)

    plan = dump(loop(body), SQUARE)
    assert not copies_in_regions(plan) and scratch_bytes(plan) < SQUARE.nbytes


def test_donated_argument_is_updated_without_a_copy(dump):
    plan = dump(lambda x, i: x.at[i].add(1), SQUARE, 3, donate=0)
    assert re.search(r"parameters %1: \S+ in result 0", plan)
    assert not re.search(r"copy -> \S+ tensor<128x128", plan)


def test_training_step_reuses_all_its_donated_weights(dump):
    def loss(weights, x):
        for w in weights:
            x = jnp.tanh(x @ w)
        return (x**2).sum()

    def step(weights, x):
        return [w - 0.1 * g for w, g in zip(weights, jax.grad(loss)(weights, x), strict=True)]

    plan = dump(step, [SQUARE + i / SIDE for i in range(4)], SQUARE[:8], donate=0)
    parameters = re.search(r"parameters .*", plan)[0]
    assert re.findall(r"in result (\d)", parameters) == ["0", "1", "2", "3"]
    assert scratch_bytes(plan) < SQUARE.nbytes


@pytest.mark.parametrize("function", [jax.nn.softmax, jax.nn.standardize, jnp.var])
@pytest.mark.parametrize("batches", [1, 4])
def test_row_wise_chain_goes_through_the_first_cache(dump, function, batches):
    assert "while" not in dump(partial(function, axis=-1), SQUARE)
    rows = np.tile(LARGE_SQUARE, (8, 1)).reshape(batches, -1, 512)
    plan = dump(partial(function, axis=-1), rows)
    nests = [math.prod(json.loads(shape)) for shape in re.findall(r"nest (\[.*?\])", plan)]
    assert len(re.findall(r"^  while", plan, re.MULTILINE)) == 1 and max(nests) <= 4096
    assert scratch_bytes(plan) <= SQUARE.nbytes


def test_a_tile_goes_straight_to_its_result(dump):
    def residual_norm(x, y):
        return x + y, jax.nn.standardize(x + y)

    x = np.tile(LARGE_SQUARE, (8, 1)).reshape(4, -1, 512)
    plan = dump(residual_norm, x, 2 * x)
    stores = re.findall(r"dynamic_update_slice -> \S+ (\S+ in \w+)", plan)
    assert stores == 2 * ["tensor<4x1024x512xf32> in result"] and "add -> " not in re.sub(
        r".* in registers.*", "", plan
    )


@pytest.mark.parametrize(
    ("function", "side", "is_stored"),
    [
        (jnp.negative, 128, False),
        (jnp.exp, 128, True),
        (jnp.exp, 2304, False),
        (lax.lgamma, 2304, True),
    ],
)
def test_storing_is_weighed_against_computing_twice(dump, function, side, is_stored, monkeypatch):
    """Beyond the caches memory costs more than an exponential, but still less than a lgamma."""
    monkeypatch.setenv("REDPOLL_TILES", "never")

    def difference(x):
        y = function(x)
        return y - y[::-1]

    x = np.linspace(1, 2, side * side, dtype=np.float32)
    plan = dump(difference, x, options=("--stage", "plan", "--isa", "avx512"))
    assert scratch_bytes(plan) == is_stored * x.nbytes


def test_reordering_keeps_epilogues(dump):
    def branches(xs, w):
        hidden = [jnp.tanh(x @ w) for x in xs]
        return [h @ w.T for h in hidden]

    plan = dump(branches, [SQUARE[:, :16] + i for i in range(12)], SQUARE[:16])
    assert len(re.findall(r"dot_general .* in the nest\n +tanh", plan)) == 12
    assert scratch_bytes(plan) == SQUARE.nbytes


def test_temporary_lives_in_a_result_that_is_not_yet_written(dump):
    plan = dump(lambda x: jnp.tile(((x @ x) @ x[:, :8]).sum(1), (SIDE, 2)), SQUARE)
    assert "in result 0+" in plan and scratch_bytes(plan) < SQUARE.nbytes


def test_checkpoint_saves_memory(dump):
    def gradient(wrap):
        layer = wrap(lambda x, w: jnp.sin(jnp.sin(x @ w) @ w.T))

        def loss(w, x):
            for _ in range(8):
                x = layer(x, w)
            return x.sum()

        return scratch_bytes(dump(jax.grad(loss), SQUARE[:16], SQUARE[:, :16]))

    assert gradient(jax.checkpoint) < gradient(lambda f: f) / 3


def test_schedule_lists_live_bytes(dump):
    text = dump(lambda x: (x @ x) @ x, SQUARE, options=("--stage", "schedule"))
    steps = re.findall(r"^ +\d+ +(\d+) +(\d+)  dot_general .* at (\S+?):\d+", text, re.MULTILINE)
    size = str(SQUARE.nbytes)
    assert steps == [(size, "0", __file__), (size, size, __file__)]
    assert f"{3 * SQUARE.nbytes} bytes in all" in text


NAME = '</title><script>"\\N&amp;\n\x01'


def named(x):
    with jax.named_scope(NAME):
        return loop(lambda i, x: (jnp.tanh(x @ x),))(x @ x)


def test_timeline_is_svg_in_which_names_stay_text(dump):
    image = ElementTree.fromstring(
        dump(named, SQUARE, options=("--stage", "schedule", "--format", "svg"))
    )
    tags = {element.tag.partition("}")[2] for element in image.iter()}
    assert tags == {"svg", "style", "path", "text", "rect", "title"}
    assert NAME[:-2] + "\ufffd\ufffd" in "".join(image.itertext())


def test_graph_is_dot_in_which_names_stay_text(dump):
    graph = dump(named, SQUARE, options=("--stage", "schedule", "--format", "dot"))
    bare = re.sub(r'"([^"\\\n]|\\n|\\\\)*"', "", graph)
    assert "script" in graph and not re.search(r'script|["\\]', bare)
    nodes = set(re.findall(r"^(\w+) \[", bare, re.MULTILINE))
    edges = re.findall(r"^(\w+) -> (\w+)", bare, re.MULTILINE)
    assert edges and {end for edge in edges for end in edge} <= nodes
    assert bare.count("{") == bare.count("}") == 4


def test_only_the_schedule_has_formats():
    assert "needs --stage schedule" in run(COMMAND, "dump", "-", "--format", "svg", status=2)


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_a_long_argmax_is_two_plain_reductions_in_one_kernel(dump, dtype):
    plan = dump(lambda x: x.argmax(1), (100 * LARGE_SQUARE).astype(dtype))
    assert plan.count("reduce ->") == 2 and scratch_bytes(plan) == 0


def test_an_activation_after_a_matrix_vector_product_is_not_done_row_by_row(dump):
    weights = np.tile(SQUARE, 4)
    assert f"nest [{SIDE}] " in dump(lambda w, x: jnp.tanh(w @ x), weights, weights[0])


def test_many_arrays_are_joined_once(dump):
    plan = dump(lambda *rows: jnp.concatenate(rows), *SQUARE[:49])
    assert plan.count("concatenate ->") == 1


def pairs(a, b):
    return jnp.exp(jnp.sqrt((a[:, None] - b) ** 2 + 1))


@pytest.mark.parametrize("length", [100_000, 100_003])
@pytest.mark.parametrize(
    "read",
    [
        lambda x: x.sum(1),
        lambda x: x.sum(0),
        lambda x: x.sum(),
        lambda x: x[:3].argmin(1),
        lambda x: x.argmin(1),
        lambda x: x.argmax(),
        lambda x: x.var(1),
        lambda x: (x.max(0), x.sum(1)),
        lambda x: jax.nn.logsumexp(x, 1),
        lambda x: jnp.diagonal(x),
        lambda x: x[jnp.arange(300), jnp.arange(300) ** 2],
        lambda x: (x[:100].sum(), x[100:].max()),
    ],
)
def test_few_readers_of_a_huge_value_compute_it_themselves(read, length):
    a, b = jax.ShapeDtypeStruct((3000,), "f4"), jax.ShapeDtypeStruct((length,), "f4")
    compiled = jax.jit(lambda a, b: read(pairs(a, b))).lower(a, b).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 3000 * length * 4 // 100


def test_recomputed_value_is_the_same_for_every_reader():
    a, b = np.linspace(0, 2, 300, dtype="f"), np.linspace(0, 2, 100_003, dtype="f")
    read = lambda x: (x.argmax(1), x.sum(1), x.min(0))  # noqa: E731
    stored = jax.jit(read)(jax.jit(pairs)(a, b))
    jax.tree.map(
        np.testing.assert_array_equal, jax.jit(lambda a, b: read(pairs(a, b)))(a, b), stored
    )


@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
def test_a_few_columns_are_transposed_once_for_all_rows(dump, dtype):
    plan = dump(jnp.matmul, np.zeros((100, 300), dtype), np.zeros((300, 3), dtype))
    assert "view -> " in plan and "tensor<3x300xf32> in scratch" in plan


def test_few_rows_times_a_wide_matrix_stay_one_kernel(dump):
    assert "while" not in dump(jnp.matmul, np.zeros((8, 64), "f"), np.zeros((64, 1 << 17), "f"))


def test_slices_of_state_fuse_into_their_sum(dump):
    def body(i, x):  # With a constant row, the loop would carry only that one.
        return (x.at[i % 8].set(sum(0.1 * x[k] for k in range(8))),)

    assert scratch_bytes(dump(loop(body), SQUARE)) <= SQUARE[0].nbytes


def test_a_row_of_a_donated_complex_array_is_set_in_place(dump):
    z = SQUARE + 1j * SQUARE.T
    plan = dump(lambda z, row: z.at[3].set(row), z, z[0], donate=0)
    assert re.findall(r"^  (\w+) ->", plan, re.MULTILINE) == ["dynamic_update_slice"]


def test_a_complex_product_reads_its_matrix_once(dump):
    z = SQUARE + 1j * SQUARE.T
    assert dump(jnp.matmul, z, z[0]).count(f"nest [{SIDE}, {SIDE}]") == 1


def test_nothing_is_copied_around_transforms(dump):
    plan = dump(jnp.fft.fftn, (SQUARE + 1j * SQUARE.T).reshape(16, 32, 32))
    assert re.findall(r"^  (\w+) ", plan, re.MULTILINE) == ["parameters"] + 3 * ["fft_along"]


def test_the_indices_of_a_gather_are_not_stored(dump):
    at = np.arange(SIDE * SIDE, dtype=np.int32) % 100
    assert scratch_bytes(dump(lambda x, i: x[i, i + 3], SQUARE, at)) == 0


def test_a_factor_is_transposed_before_its_loop(dump):
    def solves(b, factor):
        return loop(lambda i, b: (jax.scipy.linalg.cho_solve((factor, True), b),))(b)

    plan = dump(solves, SQUARE[0], np.tril(SQUARE) / 10 + np.eye(SIDE, dtype=np.float32))
    assert f"nest [{SIDE}, {SIDE}]" not in plan.partition("while")[2]
