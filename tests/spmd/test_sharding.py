"""Automatic sharding and manual computations, as JAX sees them."""

import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax._src.interpreters.mlir import make_ir_context
from jax.errors import JaxRuntimeError
from jax.experimental.custom_partitioning import custom_partitioning
from jax.sharding import AxisType, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo
from numpy.testing import assert_allclose, assert_array_equal
from support import COMMAND, IS_FULL, ROOT, run, run_python

MATRIX = np.arange(36, dtype=np.float32).reshape(6, 6)


def on_mesh(x, *spec):
    return jax.device_put(x, NamedSharding(Mesh(jax.devices(), "x"), P(*spec)))


def sharded_programs(*arguments, **settings):
    script = ROOT / "tests" / "support" / "sharded_programs.py"
    last = run(sys.executable, script, *arguments, JAX_NUM_CPU_DEVICES=12, **settings).splitlines()[
        -1
    ]
    return int(last.split()[0]), int(last.split()[2])


@pytest.mark.parametrize("shardy", [True, False])
def test_partitioned_programs_give_the_unpartitioned_results(shardy):
    count = (40 if shardy else 15) * (6 if IS_FULL else 1)
    agreeing, total = sharded_programs(
        "values", 0 if shardy else 1000, count, JAX_USE_SHARDY_PARTITIONER=shardy
    )
    assert agreeing == total >= 2 * count


def test_ops_that_read_their_neighbours_give_the_unpartitioned_results():
    count = 400 if IS_FULL else 30
    agreeing, total = sharded_programs("grids", 0, count)
    assert agreeing == total >= 2 * count


@pytest.mark.parametrize("shardy", [True, False])
def test_a_result_is_never_sharded_along_part_of_a_mesh_axis(shardy):
    shapes = run_python(
        """
        from jax.sharding import Mesh, NamedSharding, PartitionSpec as P
        mesh = Mesh(np.reshape(jax.devices(), (6, 2)), ("x", "y"))
        x = jax.device_put(np.arange(24.0), NamedSharding(mesh, P(("x", "y"))))
        results = jax.jit(lambda x: (x.reshape(4, 6), x.reshape(12, 2)))(x)
        assert all((np.ravel(y) == x).all() for y in results)
        print([y.sharding.shard_shape(y.shape) for y in results])
        """,
        JAX_NUM_CPU_DEVICES=12,
        JAX_USE_SHARDY_PARTITIONER=shardy,
    )
    assert shapes.strip() == "[(4, 6), (1, 2)]"


def test_under_weight_sharding_no_device_holds_all_the_weights():
    """Counts all that a device has during a training step: arguments, results and temporaries."""
    share = run_python(
        """
        from jax.sharding import Mesh, NamedSharding, PartitionSpec as P
        rows = NamedSharding(Mesh(jax.devices(), "x"), P("x"))
        rng = np.random.default_rng(0)
        weights = [rng.normal(size=(256, 256)).astype("f") / 16 for _ in range(24)]
        batch = rng.normal(size=(256, 256)).astype("f")

        def loss(weights, x):
            for w in weights:
                x = x + jnp.tanh(x @ w) / 8
            return (x * x).mean()

        def step(weights, x):
            return [w - g for w, g in zip(weights, jax.grad(loss)(weights, x))]

        expected = jax.jit(step)(weights, batch)
        arguments = jax.device_put((weights, batch), rows)
        compiled = jax.jit(step, donate_argnums=0).lower(*arguments).compile()
        for actual, wanted in zip(compiled(*arguments), expected):
            assert actual.sharding == rows
            np.testing.assert_allclose(actual, wanted, atol=1e-5)
        print(compiled.memory_analysis().peak_memory_in_bytes / sum(w.nbytes for w in weights))
        """,
        JAX_NUM_CPU_DEVICES=8,
    )
    assert float(share) < 0.75


@pytest.mark.parametrize(
    "function, spec",
    [
        (lambda x: x + 1, P("x")),
        (lambda x: x.T, P(None, "x")),
        (lambda x: x.reshape(3, 2, 6), P("x")),
        (lambda x: x.reshape(2, 18), P()),
        (lambda x: x.sum(0), P()),
        (lambda x: x.argmax(1), P("x")),
        (lambda x: x[:5], P()),
        (lambda x: jnp.cumsum(x, 0), P("x")),
        (lambda x: jax.lax.fori_loop(0, 9, lambda i, x: x - i, x), P("x")),
    ],
)
def test_results_are_sharded_like_their_operands(function, spec):
    result = jax.jit(function)(on_mesh(MATRIX, "x"))
    assert result.sharding.spec == spec
    assert_array_equal(result, function(jnp.asarray(MATRIX)))


def test_an_uncommitted_argument_is_sharded_like_its_neighbours():
    compiled = jax.jit(jnp.add).lower(on_mesh(MATRIX, "x"), MATRIX).compile()
    assert [sharding.spec for sharding in compiled.input_shardings[0]] == [P("x"), P("x")]
    assert compiled.memory_analysis().argument_size_in_bytes == 2 * MATRIX.nbytes // 3


def test_the_compiled_text_is_that_of_one_device():
    text = jax.jit(lambda x: x.T @ x).lower(on_mesh(MATRIX, "x")).compile().as_text()
    assert "all-reduce" in text and "f32[2,6]" in text and "all-gather" not in text


def test_a_lookup_in_a_sharded_table_keeps_every_bit():
    bits = np.array([0x80000000, 1, 0x7FC12345, 0xFF800000, 0x3F800000, 0x807FFFFF], np.uint32)
    rows = jax.jit(lambda table, i: table[i])(
        on_mesh(bits.view(np.float32), "x"), np.arange(6)[::-1]
    )
    assert_array_equal(np.asarray(rows).view(np.uint32), bits[::-1])


def test_a_sum_counts_its_initial_value_once():
    total = jax.jit(lambda x: jax.lax.reduce(x, np.float32(100), jax.lax.add, (0,)))
    assert_array_equal(total(on_mesh(MATRIX, "x")), MATRIX.sum(0) + 100)


def test_unreduced_results_hold_each_shards_addend():
    with jax.set_mesh(jax.make_mesh((3,), "x", (AxisType.Explicit,))):
        x, y = jax.device_put(MATRIX, P(None, "x")), jax.device_put(MATRIX, P("x"))
        product = jax.jit(lambda x, y: jnp.dot(x, y, out_sharding=P(unreduced={"x"})))(x, y)
        for i, shard in enumerate(product.addressable_shards):
            assert_array_equal(shard.data, MATRIX[:, 2 * i : 2 * i + 2] @ MATRIX[2 * i : 2 * i + 2])
        assert_array_equal(jax.reshard(product, P()), MATRIX @ MATRIX)


@pytest.mark.parametrize(
    "total",
    [
        lambda x: jax.lax.reduce(x, np.zeros((), x.dtype), jax.lax.add, [0]),
        lambda x: x @ jnp.ones_like(x),
        lambda x: jax.lax.conv(x[None, :, None], jnp.ones((1, 6, 1), x.dtype), [1], "VALID"),
    ],
    ids=["reduce", "dot", "convolution"],
)
def test_a_cut_sum_of_narrow_floats_is_rounded_once(total):
    # The first two shards add up to 257 and -255, of which bfloat16 holds only the second.
    x = on_mesh(np.array([256, 1, -256, 1, 1, 1], jnp.bfloat16), "x")
    assert "all-reduce(" in jax.jit(total).lower(x).compile().as_text()
    assert jax.jit(total)(x).item() == 4


def test_a_cut_product_of_narrow_floats_is_rounded_once():
    x = on_mesh(np.array([512, 512, 1 / 512, 1 / 512, 3, 1], np.float16), "x")
    product = jax.jit(lambda x: jax.lax.reduce(x, np.float16(1), jax.lax.mul, [0]))
    assert product(x).item() == 3


def test_a_callback_runs_once_on_the_whole_value():
    seen = []

    def double(x):
        seen.append(x.shape)
        return 2 * x

    result = jax.jit(lambda x: jax.pure_callback(double, x, x) + x)(on_mesh(MATRIX, "x"))
    assert_array_equal(result, 3 * MATRIX)
    assert seen == [MATRIX.shape]


def test_a_callback_in_manual_code_does_not_inherit_the_mesh():
    with jax.set_mesh(jax.make_mesh((3,), "x")):
        double = jax.shard_map(lambda x: jax.pure_callback(lambda x: x + x, x, x), out_specs=P("x"))
        assert_array_equal(jax.jit(double)(jax.device_put(MATRIX, P("x"))), 2 * MATRIX)


def test_batches_of_factorizations_stay_sharded():
    batch = np.eye(20, dtype=np.float32) * np.arange(1, 7, dtype=np.float32)[:, None, None] ** 2
    factors = jax.jit(jnp.linalg.cholesky)(on_mesh(batch, "x"))
    assert factors.sharding.spec == P("x")
    assert_allclose(factors, np.sqrt(batch))


def test_small_sums_travel_together():
    sums = jax.jit(lambda x: [x.sum(0), (x * x).sum(), x.max(0), (x + 1).sum(0) * 2])
    x = on_mesh(MATRIX, "x")
    assert sums.lower(x).compile().as_text().count("all-reduce(") == 2
    jax.tree.map(assert_array_equal, sums(x), sums(MATRIX))


def test_a_donated_argument_that_no_result_can_use_fares_as_on_xla():
    """It survives, unless jaxlib deletes every donated argument itself, as 0.12 does."""

    def deleted(platform):
        rows = NamedSharding(Mesh(jax.devices(platform), "x"), P("x"))
        arguments = jax.device_put((MATRIX[:, :2], MATRIX), rows)
        result = jax.jit(lambda x, y: x.sum() + y, donate_argnums=(0, 1))(*arguments)
        assert_array_equal(result, MATRIX[:, :2].sum() + MATRIX)
        return [x.is_deleted() for x in arguments]

    assert deleted(None) == [deleted("xla_cpu")[0], True]


@pytest.mark.skipif(not hasattr(jax.sharding, "UnreducedKind"), reason="this JAX has only sums")
@pytest.mark.parametrize("kind", ["max", "min"])
def test_an_extreme_can_stay_unreduced(kind):
    code = f"""
        from jax import P, lax
        from numpy.testing import assert_array_equal as same
        jax.set_mesh(jax.make_mesh((2, 2), ("x", "y")))
        def left(*spec, axes):
            return P(*spec, unreduced=set(axes), unreduced_kind=jax.sharding.UnreducedKind.{kind})
        def shards(array):
            return [shard.data for shard in array.addressable_shards]

        x = np.random.default_rng(0).permutation(48).reshape(4, 6, 2) - np.float32(24)
        blocks, whole = x.reshape(2, 2, 2, 3, 2).{kind}((1, 3)), x.{kind}((0, 1))
        extreme = lambda x: lax.reduce_{kind}(x, (0, 1), out_sharding=left(None, axes="xy"))
        parts = jax.jit(extreme)(jax.device_put(x, P("x", "y")))
        same(shards(parts), blocks.reshape(4, 2))
        halves = jax.reshard(parts, left(None, axes="x"))
        same(shards(halves), blocks.{kind}(1).repeat(2, 0))
        same(jax.reshard(parts, P()), whole)
        same(jax.reshard(halves, P("x")), whole)
        same(shards(jax.jit(lambda a: lax.{kind}(a, a))(parts)), shards(parts))
        same(jax.jit(jax.shard_map(lambda a: lax.p{kind}(a, "x"), out_specs=P()))(halves), whole)
        print("done")
    """
    assert run_python(code, JAX_NUM_CPU_DEVICES=4) == "done"


def test_a_program_may_have_no_results():
    assert jax.jit(lambda x: None, keep_unused=True)(on_mesh(MATRIX, "x")) is None


def test_custom_partitioning_runs_its_body():
    total = custom_partitioning(lambda x: x.sum(1))
    total.def_partition(
        partition=lambda *_: pytest.fail("XLA's callback"), sharding_rule="i j -> i"
    )
    assert_array_equal(jax.jit(total)(on_mesh(MATRIX, "x")), MATRIX.sum(1))


def test_custom_partitioning_is_left_alone_for_xla():
    total = custom_partitioning(lambda x: x.sum(1))
    total.def_partition(partition=None, sharding_rule="i j -> i")
    x = jax.device_put(MATRIX, NamedSharding(Mesh(jax.devices("xla_cpu"), "x"), P("x")))
    assert "CustomSPMDPartitioning" in jax.jit(total).lower(x).as_text()


def test_inspecting_a_sharding_under_jit():
    seen = []

    def inspected(x, callback):
        for value in (x.T + 1, x.sum(0)):
            jax.debug.inspect_array_sharding(value, callback=callback)
        return x

    x, run = on_mesh(MATRIX, "x"), jax.jit(inspected, static_argnums=1)
    assert_array_equal(run(x, lambda sharding: seen.append(sharding)), MATRIX)
    assert seen[0].is_equivalent_to(on_mesh(MATRIX, None, "x").sharding, 2)
    assert seen[1].is_fully_replicated and len(seen) == 2
    with pytest.raises(JaxRuntimeError, match="inspects a sharding failed: ZeroDivisionError"):
        run(x, lambda _: 1 / 0)


def test_a_large_gather_is_named_once(capfd):
    x = jax.ShapeDtypeStruct((3 << 10, 2 << 10), np.float32, sharding=on_mesh(MATRIX, "x").sharding)
    jax.jit(lambda x: jnp.sort(x[1:], 1)).lower(x).compile()
    assert "redpoll" not in capfd.readouterr().err
    for _ in range(2):
        jax.jit(lambda x: jax.lax.sort(x, 0)).lower(x).compile()
    (warning,) = capfd.readouterr().err.splitlines()
    assert "test_sharding.py:" in warning and f"gathers {24 << 20} bytes" in warning


def relax(u):
    inner = u[1:-1, 1:-1]
    return u.at[1:-1, 1:-1].set(inner + 0.1 * (u[2:, 1:-1] + u[:-2, 1:-1] - 2.1 * inner))


@pytest.mark.parametrize(
    ("function", "permutes"),
    [
        (relax, 2),
        (lambda u: u + 0.1 * (jnp.roll(u, 1, 0) + jnp.roll(u, -1, 0) - 2.1 * u), 2),
        (lambda u: 0.3 * u + jnp.roll(0.7 * u, 2, 0), 1),
        (lambda u: 0.3 * u + (0.7 * u)[::-1], 1),
        (
            lambda u: jax.lax.conv(
                u[None, None], u.shape[0] * np.ones((1, 1, 3, 3), "f"), (1, 1), "SAME"
            )[0, 0],
            2,
        ),
        (jax.grad(lambda u: jnp.sin(relax(u)).sum()), 4),
        (lambda u: jnp.fft.irfft2(jnp.fft.rfft2(u)), 0),
    ],
)
def test_stencils_send_only_halos_and_keep_their_bits(function, permutes):
    u = np.random.default_rng(0).standard_normal((96, 40), np.float32)
    rows = on_mesh(u, "x")
    compiled = jax.jit(function, out_shardings=rows.sharding).lower(rows).compile()
    assert_array_equal(compiled(rows), jax.jit(function)(u))
    text = compiled.as_text()
    assert text.count(" collective-permute(") == permutes and "all-gather" not in text


def test_a_manual_axis_may_be_part_of_a_mesh_axis(tmp_path):
    text = """module attributes {mhlo.num_partitions = 4 : i32} {
    sdy.mesh @m = <["x"=4]>
    func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
      %y = sdy.manual_computation(%x) in_shardings=[<@m, [{"x":(1)2}]>]
          out_shardings=[<@m, [{"x":(1)2}]>] manual_axes={"x":(1)2} (%half: tensor<2xf32>) {
        %turned = stablehlo.reverse %half, dims = [0] : tensor<2xf32>
        sdy.return %turned : tensor<2xf32>
      } : (tensor<4xf32>) -> tensor<4xf32>
      return %y : tensor<4xf32>
    }}"""
    forms = [text.encode()]
    if jax.__version_info__ >= (0, 12, 2):
        with make_ir_context():
            module = ir.Module.parse(text)
            forms.append(stablehlo.serialize_portable_artifact(module, "1.25.0", True))
    np.save(tmp_path / "x.npy", np.float32([0, 1, 2, 3]))
    for content in forms:
        (tmp_path / "f").write_bytes(content)
        run(COMMAND, "run", tmp_path / "f", "--input", tmp_path / "x.npy", "--output", tmp_path)
        assert_array_equal(np.load(tmp_path / "0.npy"), [1, 0, 3, 2])
