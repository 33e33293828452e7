"""Ctrl-C ends every wait with KeyboardInterrupt, and the process goes on. A process each."""

import pytest
from support import run_python

PRELUDE = """
import signal, threading, time
from jax import lax
from jax.experimental import io_callback
from jax.experimental.buffer_callback import buffer_callback

def spin(x, step=lambda x: x):
    return lax.while_loop(lambda x: x > 0, lambda x: step(jnp.sqrt(x)), x)

def echo(x, function=lambda x: x):
    return jax.pure_callback(function, x, x)

def on_both_devices(function):
    mesh = jax.sharding.Mesh(jax.devices(), "x")
    return jax.jit(jax.shard_map(function, mesh=mesh, in_specs=jax.P(), out_specs=jax.P(),
                                 check_vma=False))

def copy(_, out, x):
    np.asarray(out)[...] = np.asarray(x)

endless = jax.jit(spin)
after_a_callback = jax.jit(lambda x: spin(echo(x)))
after_an_ordered_one = jax.jit(lambda x: spin(io_callback(lambda x: x, x, x, ordered=True)))
after_a_buffer_callback = jax.jit(lambda x: spin(buffer_callback(copy, x)(x)))
calling_back = jax.jit(lambda x: spin(x, echo))
sleeping = jax.jit(lambda x: echo(x, lambda x: time.sleep(1000 * float(x)) or x))
nested = jax.jit(lambda x: echo(x, endless))
short_callback = jax.jit(echo)
meeting = on_both_devices(lambda x: spin(echo(x), lambda x: lax.pmean(x, "x")))

def interrupt(wait, number=signal.SIGINT, exception=KeyboardInterrupt, seconds=0.2):
    for _ in range(2):  # JAX takes another path once it has seen the arguments.
        wait(np.float32(0))
    timer = threading.Timer(seconds, signal.pthread_kill, (threading.get_ident(), number))
    try:
        timer.start()
        wait(np.float32(2))
    except exception as error:
        timer.join()
        return error
    raise AssertionError("the wait ended without the exception")
"""

WAITS = {
    "result": "endless(x).block_until_ready()",
    "scalar": "float(endless(x))",
    "buffer_protocol": "np.asarray(endless(x))",
    "dlpack": "np.from_dlpack(endless(x))",
    "full_queue": "[endless(x) for _ in range(40)]",
    "copies": "[jax.device_put(y, jax.devices()[1]) for y in [endless(x)] * 40]",
    "argument_of_a_callback": "short_callback(endless(x))",
    "after_a_callback": "after_a_callback(x)",
    "after_an_ordered_one": "after_an_ordered_one(x)",
    "after_a_buffer_callback": "after_a_buffer_callback(x)",
    "calling_back": "calling_back(x)",
    "sleeping": "sleeping(x)",
    "nested": "nested(x)",
    "meeting": "meeting(x)",
}


def run_case(code):
    return run_python(PRELUDE + code, JAX_NUM_CPU_DEVICES=2)


@pytest.mark.timeout(120)
@pytest.mark.parametrize("wait", WAITS)
def test_ctrl_c_ends_the_wait(wait):
    output = run_case(f"""
interrupt(lambda x: {WAITS[wait]})
print(after_an_ordered_one(np.float32(-3)), endless(np.float32(-4)))
""")
    assert output == "-3.0 -4.0"


@pytest.mark.timeout(120)
def test_no_exception_is_lost_on_the_way_into_a_callback():
    """The signal comes while the program computes, so its handler runs as the callback begins."""
    output = run_case("""
def give_up(*_):
    raise TimeoutError
signal.signal(signal.SIGUSR1, give_up)
def delay(x):
    return echo(lax.fori_loop(0, 100_000, lambda _, x: jnp.sqrt(x), x))
program = jax.jit(lambda x: spin(x, delay))
for k in range(10):
    # Raised further in, it is the callback's own error.
    assert "TimeoutError" in repr(interrupt(program, signal.SIGUSR1, Exception, 0.02 + 0.003 * k))
print("all raised")
""")
    assert output == "all raised"


@pytest.mark.timeout(120)
def test_a_handler_that_does_not_raise_stops_nothing():
    output = run_case("""
seen = []
signal.signal(signal.SIGINT, lambda *_: seen.append(1))
def slowly(x):
    x = lax.fori_loop(0, 2_000_000, lambda _, x: jnp.sqrt(x), x)
    return echo(x, lambda x: np.float32(-7 if seen else 2))
program = jax.jit(lambda x: spin(x, slowly)).lower(2.0).compile()
threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
print(program(2.0))
""")
    assert output == "-7.0"


@pytest.mark.timeout(120)
def test_calls_share_their_deputy_threads_and_a_forked_child_has_its_own():
    output = run_case("""
threads = set()
def note(x):
    threads.add(threading.get_native_id())
    return x
program = on_both_devices(lambda x: spin(echo(x, note)))
for _ in range(20):
    program(np.float32(-1))
after_a_callback(np.float32(-1))
if not os.fork():
    os._exit(-int(after_a_callback(np.float32(-3))))
print(len(threads) <= 2, os.waitstatus_to_exitcode(os.wait()[1]))
""")
    assert output == "True 3"
