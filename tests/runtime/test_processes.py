"""Several processes under MPICH's mpiexec. All traffic stays on this machine."""

import re
import shutil
import socket
import sys
import textwrap

import pytest
from support import IS_FULL, ROOT, run, run_python, shared

PREAMBLE = """
import os, sys, jax, numpy as np, pytest
from jax import lax
from jax.errors import JaxRuntimeError
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec as P
from numpy.testing import assert_array_equal

rank, size = int(os.environ["PMI_RANK"]), int(os.environ["PMI_SIZE"])
index = size - 1 - rank  # JAX's order need not be MPI's.
address = "127.0.0.1:" + os.environ["PORT"]
jax.config.update("jax_num_cpu_devices", 4 // size)
jax.distributed.initialize(address, size, index, coordinator_bind_address=address)
mesh = Mesh(np.array(jax.devices()), "d")

def start(function, x):
    shards = jax.make_array_from_callback(x.shape, NamedSharding(mesh, P("d")), x.__getitem__)
    each = lambda block: function(block[0])[None]
    specs = dict(in_specs=P("d"), out_specs=P("d"), check_vma=False)
    return jax.jit(jax.shard_map(each, mesh=mesh, **specs))(shards)

def check(function, x, expected):
    for shard in start(function, x).addressable_shards:
        whole = np.broadcast_to(expected, (4, *shard.data.shape[1:]))
        assert_array_equal(shard.data, whole[shard.index])

def psum(x):
    return lax.psum(x, "d")
"""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def mpiexec(*arguments, status=0, count=2, **settings):
    launcher = shutil.which("mpiexec.hydra", path=f"{sys.prefix}/bin")
    if not launcher:
        pytest.skip("needs the package mpich")
    command = [launcher, "-iface", "lo", "-hosts", "127.0.0.1", "-n", count, sys.executable]
    local = {"FI_TCP_IFACE": "lo", "UCX_TLS": "self,sm", "MPIEXEC_TIMEOUT": 200}
    return run(*command, *arguments, status=status, PORT=free_port(), **local, **settings)


def on_four_devices(code, **options):
    return mpiexec("-c", PREAMBLE + textwrap.dedent(code), **options)


def test_shared_training_script():
    assert mpiexec(shared("acceptance/two_processes.py")).count("passed") == 2


# With one device in each process, the collectives are MPI's own.
@pytest.mark.parametrize(("count", "library"), [(2, ""), (4, "libmpi_abi.so.1")])
def test_collectives_and_failures(count, library):
    code = """
        from jax_plugins.redpoll import traffic

        each = 4 // size
        assert [d.id // each - d.process_index for d in jax.devices()] == [0] * 4
        assert [d.id for d in jax.devices()] == [0, 1, 2, 3]
        assert [d.id for d in jax.local_devices()] == [each * index + i for i in range(each)]
        assert (jax.numpy.arange(3) + index).devices() == {jax.local_devices()[0]}

        assert_array_equal(multihost_utils.process_allgather(np.int32(index)), range(size))
        assert multihost_utils.broadcast_one_to_all(np.int32(7 + index)) == 7

        for length in (3, 50_001):
            x = np.random.default_rng(0).standard_normal((4, 4, length), np.float32)
            total = x[0] + x[1] + x[2] + x[3]  # The same bits as in one process.
            check(psum, x, total)
            check(lambda x: lax.pmax(x, "d"), x, x.max(0))
            check(lambda x: lax.psum_scatter(x, "d"), x, total)
            check(lambda x: lax.all_gather(x, "d"), x, x)
            check(lambda x: lax.all_to_all(x, "d", 0, 0), x, x.swapaxes(0, 1))
            moved = np.stack([0 * x[0], 0 * x[0], x[3], x[0]])
            check(lambda x: lax.ppermute(x, "d", [(0, 3), (3, 2)]), x, moved)
            groups = [[3, 0], [1, 2]]
            check(lambda x: lax.psum(x, "d", axis_index_groups=groups), x, x + x[::-1])
            parts = [[2, 0, 3], [1]]
            uneven = np.stack([x[1] if i == 1 else x[2] + x[0] + x[3] for i in range(4)])
            check(lambda x: lax.psum(x, "d", axis_index_groups=parts), x, uneven)

            def crowded(x):  # Permutes are in flight both ways when a sum begins.
                ring = lambda i: [(d, (d + (-1) ** i) % 4) for d in range(4)]
                moved = [lax.ppermute(x + i, "d", ring(i)) for i in range(20)]
                return jax.numpy.stack([psum(x), *moved])

            moved = [np.roll(x + i, (-1) ** i, 0) for i in range(20)]
            check(crowded, x, np.stack([total + 0 * x, *moved], 1))
        assert (traffic()["collectives"] > 0) == (size == 4)

        def checked(x):
            if x[0] < 0:
                raise ValueError("a negative number")
            return x

        def guarded_sum(x):
            return psum(psum(jax.pure_callback(checked, jax.typeof(x), x)))

        def skipped_sum(x):
            return lax.cond(x[0] > 0, psum, lambda x: x, x)

        def mixed_up(x):  # The messages are of one size, but mean different things.
            return lax.cond(x[0] > 0, psum, lambda x: psum(x.view("float32")).view("int32"), x)

        def pass_on(x):  # Most devices hear of a failure from no neighbour.
            return lax.ppermute(jax.pure_callback(checked, jax.typeof(x), x), "d", [(1, 2)])

        # Every process hears of a failure, and the next execution finds nothing left of it.
        good = np.ones((4, 100_000), np.int32)
        for function, signs, error in [
            (guarded_sum, [1, 1, 1, -1], "a negative number"),
            (guarded_sum, [-1, 1, 1, 1], "a negative number"),
            (pass_on, [1, 1, -1, 1], "a negative number"),
            (psum if index else pass_on, [1, 1, 1, 1], "disagree"),
            (skipped_sum, [1, 1, -1, -1], "disagree"),
            (mixed_up, [1, 1, -1, -1], "disagree"),
        ]:
            with pytest.raises(JaxRuntimeError, match=error):
                start(function, good * np.int32(signs)[:, None]).block_until_ready()
            check(psum, good, 4)

        # A process that ends with work still queued finishes it for the others.
        last = start(lambda x: lax.fori_loop(0, 300, lambda _, x: psum(x) // 4 + 1, x), good)
        if index:
            assert_array_equal(last.addressable_data(0), 301)
        print("passed")
    """
    library = library and f"{sys.prefix}/lib/{library}"
    assert on_four_devices(code, count=count, REDPOLL_MPI=library).count("passed") == count


def test_the_launcher_is_left_to_jax_unless_redpoll_is_selected():
    code = """
        import os, site, pytest
        site.addsitedir(os.environ["PYTHONPATH"])
        import jax
        with pytest.raises(ValueError, match="coordinator_address"):
            jax.distributed.initialize()
    """
    run(sys.executable, "-c", textwrap.dedent(code), JAX_PLATFORMS="cpu", PMI_RANK=0, PMI_SIZE=2)


def test_three_processes_find_each_other_and_may_differ_in_devices():
    code = """
        import os, site, sys
        site.addsitedir(os.environ["PYTHONPATH"])  # As if the package were installed.
        assert "jax" not in sys.modules
        import jax, numpy as np
        from numpy.testing import assert_array_equal

        rank = int(os.environ["PMI_RANK"])
        jax.config.update("jax_num_cpu_devices", [1, 2, 1][rank])
        jax.distributed.initialize()
        assert [d.process_index for d in jax.devices()] == [0, 1, 1, 2]

        def total(devices, x):
            mesh, rows = jax.sharding.Mesh(np.array(devices), "d"), jax.P("d")
            sharding = jax.NamedSharding(mesh, rows)
            x = jax.make_array_from_callback(x.shape, sharding, x.__getitem__)
            psum = lambda x: jax.lax.psum(x, "d")
            return jax.shard_map(psum, mesh=mesh, in_specs=rows, out_specs=jax.P())(x)

        x = np.arange(400_004, dtype=np.int32).reshape(4, -1)
        if rank:  # Process 0 takes no part in this one.
            assert_array_equal(total(jax.devices()[1:], x[1:]).addressable_data(0)[0], x[1:].sum(0))
        assert_array_equal(total(jax.devices(), x).addressable_data(0)[0], x.sum(0))
        print("passed")
    """
    assert mpiexec("-c", textwrap.dedent(code), count=3).count("passed") == 3


def test_others_fail_when_a_process_ends_with_an_exception():
    code = """
        check(psum, np.ones(4), 4)
        if index == 1:
            raise ValueError
        for _ in range(2):
            with pytest.raises(JaxRuntimeError, match="process 1 has exited"):
                start(psum, np.ones((4, 100_000))).block_until_ready()
        print("noticed")
    """
    assert "noticed" in on_four_devices(code, status=1)


def test_others_end_when_a_process_is_killed():
    code = """
        check(psum, np.ones(4), 4)
        if index == 1:
            os.kill(os.getpid(), 9)
        start(psum, np.ones(4)).block_until_ready()
        print("went on")
    """
    assert "went on" not in on_four_devices(code, status=9)


def test_a_process_that_stops_answering_is_given_up():
    code = """
        import time
        check(psum, np.ones(4), 4)
        if index == 1:
            time.sleep(100)
        for _ in range(2):
            with pytest.raises(JaxRuntimeError, match="has not answered for 5 s"):
                start(psum, np.ones(4)).block_until_ready()
        print("noticed", flush=True)
        os.kill(os.getpid(), 9)
    """
    assert "noticed" in on_four_devices(code, status=9, REDPOLL_TIMEOUT=5)


def test_missing_mpi_is_a_clear_error():
    code = """
        from jaxlib import xla_client
        jax.devices()
        for library in ("no-such-library.so", "libm.so.6"):
            os.environ["REDPOLL_MPI"] = library
            try:
                xla_client.make_c_api_client("redpoll", {"num_nodes": 2, "node_id": 0})
            except Exception as error:
                print(error)
    """
    missing, wrong = run_python(code).splitlines()
    assert "several processes need MPI" in missing and "redpoll[mpi]" in missing
    assert "has no MPI_Initialized" in wrong


@pytest.mark.full
def test_example_learns_the_same_however_it_is_spread():
    example = ROOT / "examples/data_parallel.py"
    outputs = [
        run(sys.executable, example, "--devices", 1),
        run(sys.executable, example, "--devices", 4, "--shard-weights"),
        mpiexec(example, "--distributed"),
    ]
    losses = [[float(loss) for loss in re.findall(r"loss (\S+)", text)] for text in outputs]
    assert losses[0][-1] < losses[0][0] / 5
    assert losses[1] == pytest.approx(losses[0], rel=0.05) == losses[2]
    assert "each of 4 devices holds 5376 of 21504 weights" in outputs[1]


@pytest.mark.timeout(1200)
def test_heat_equation_has_the_same_bits_and_messages_however_it_is_spread():
    side = 256
    example = [ROOT / "examples/heat_equation.py", "--side", side, "--steps", 20]
    alone = run(sys.executable, *example).splitlines()
    for count in (4, 16) if IS_FULL else (4,):
        spread = mpiexec(*example, "--distributed", count=count).splitlines()
        assert spread[0] == alone[0]
        held, whole = (int(lines[1].split()[-2]) for lines in (spread, alone))
        assert held <= whole / count + 8 * 4 * side
        assert f"at most 2 messages and {2 * 4 * side} bytes" in spread[2]
