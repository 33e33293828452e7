"""The limits in docs/operations.md: a program at one works, and one past it is refused at once."""

import pytest
from support import COMMAND, run

S = "tensor<i32>"


def main(body, argument=S, result=S, rest=""):
    return f"{rest}func.func @main(%x: {argument}) -> {result} {{\n{body}\nreturn %r : {result}\n}}"


def of_rank(rank):
    t = "tensor<3x" + "1x" * (rank - 2) + "3xi32>"
    return main(
        f"%t = stablehlo.transpose %x, dims = {list(range(rank))[::-1]} : ({t}) -> {t}\n"
        f"%r = stablehlo.subtract %x, %t : {t}",
        t,
        t,
    )


def of_bytes(size):
    t = f"tensor<{size}xi8>"
    return main(
        f"%v = stablehlo.reverse %x, dims = [0] : {t}\n%r = stablehlo.xor %x, %v : {t}", t, t
    )


def branches(depth):
    """The function's body is the first level."""
    inner = f'%r = "stablehlo.case"(%x) ({{ stablehlo.return %x : {S} }}, {{\n'
    close = f"%s = stablehlo.add %r, %x : {S}\nstablehlo.return %s : {S} }}) : ({S}) -> {S}\n"
    return main(inner * (depth - 1) + f"%r = stablehlo.abs %x : {S}\n" + close * (depth - 1))


def loops(depth):
    """Each runs once, for a positive argument."""
    starts = [
        f"%r = stablehlo.while(%v{d} = %x) : {S} cond {{\n"
        f"%c = stablehlo.compare LT, %zero, %v{d} : ({S}, {S}) -> tensor<i1>\n"
        "stablehlo.return %c : tensor<i1> } do {\n"
        for d in range(depth - 1)
    ]
    ends = [
        f"%s = stablehlo.subtract %r, %v{d} : {S}\nstablehlo.return %s : {S} }}\n"
        for d in range(depth - 1)
    ]
    zero = f"%zero = stablehlo.constant dense<0> : {S}\n"
    return main(zero + "".join(starts) + f"%r = stablehlo.negate %x : {S}\n" + "".join(ends[::-1]))


def attributes(depth):
    return main(f"%r = stablehlo.abs %x {{a = {'[' * depth}{']' * depth}}} : {S}")


def splat_attribute(size):
    config = f"{{a = dense<1> : tensor<{size}xi8>}}"
    return main(
        "%r = stablehlo.custom_call @absent(%x) "
        f"{{api_version = 4 : i32, backend_config = {config}}} : ({S}) -> {S}"
    )


def calls(depth):
    def function(n):
        last = f"func.call @f{n - 1}(%y) : ({S}) -> {S}" if n else f"stablehlo.abs %y : {S}"
        return main(f"%y = stablehlo.add %x, %x : {S}\n%r = {last}").replace("@main", f"@f{n}")

    rest = "\n".join(map(function, range(depth)))
    return main(f"%r = func.call @f{depth - 1}(%x) : ({S}) -> {S}", rest=rest)


def replicas(count):
    return f"module attributes {{mhlo.num_replicas = {count} : i32}} {{ {attributes(1)} }}"


@pytest.fixture
def redpoll(tmp_path):
    """Runs the command with 1 MiB of stack, and far more processor time than any of these needs."""

    def redpoll(command, text, *options, status=0):
        path = tmp_path / "program.mlir"
        path.write_text(text)
        limited = 'ulimit -s 1024 && ulimit -t 20 && exec "$@"'
        return run("sh", "-c", limited, "sh", COMMAND, command, path, *options, status=status)

    return redpoll


@pytest.mark.parametrize(
    ("program", "limit"),
    [(of_rank, 4096), (branches, 512), (loops, 512), (attributes, 256), (calls, 500)],
)
def test_program_at_a_limit_gives_what_the_evaluator_does(redpoll, program, limit):
    text = program(limit)
    assert redpoll("run", text) == redpoll("run", text, "--platform", "eval")


def test_most_devices(redpoll):
    assert "tensor<4096xi32>" in redpoll("run", replicas(4096))


def test_largest_tensor_compiles_and_fails_for_want_of_memory(redpoll):
    assert "function" in redpoll("dump", of_bytes(2**60), "--stage", "schedule")
    assert "of memory" in redpoll("run", of_bytes(2**60), status=1)


@pytest.mark.parametrize(
    ("size", "message"),
    [(2**26, "No FFI handler"), (2**26 + 1, "more than 64 MiB"), (2**50, "more than 64 MiB")],
)
def test_splat_attribute_is_written_out_only_up_to_a_limit(redpoll, size, message):
    assert message in redpoll("run", splat_attribute(size), status=1)


def test_chain_of_calls_has_no_limit(redpoll):
    assert redpoll("run", calls(20000)) == "result 0: tensor<i32> = 0\n"


@pytest.mark.parametrize("excess", [1, 100_000])
@pytest.mark.parametrize(
    ("program", "limit", "message"),
    [
        (of_rank, 4096, "a rank above 4096"),
        (of_bytes, 2**60, "a tensor as large as"),
        (branches, 512, "nest more than 512 deep"),
        (loops, 512, "nest more than 512 deep"),
        (attributes, 256, "nests more than 256 deep"),
        (replicas, 4096, "more than 4096 devices"),
    ],
)
def test_program_past_a_limit_is_refused(redpoll, program, limit, message, excess):
    assert message in redpoll("run", program(limit + excess), status=2)
