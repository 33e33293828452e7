"""Programs that have a chosen number of one thing, for showing that compiling is linear."""

S, N = "tensor<f32>", "tensor<i32>"
V = "tensor<300xf32>"


def main(lines, results, arguments=f"%x0: {V}, %i: {N}", types=None, rest=""):
    types = ", ".join(types or [V] * len(results))
    body = "\n".join(lines)
    return (
        f"{rest}\nfunc.func @main({arguments}) -> ({types}) {{\n"
        f"%zero = stablehlo.constant dense<0> : {N}\n{body}\n"
        f"return {', '.join(results)} : {types}\n}}"
    )


def chain(count, line, t=V, rest=""):
    """`line(k)` makes %x{k + 1} from %x{k}."""
    return main(map(line, range(count)), [f"%x{count}"], f"%x0: {t}, %i: {N}", [t], rest)


def loop(results, initial, types, body, yielded, trips=20):
    return f"""{results} = stablehlo.while(%n = %zero, {initial}) : {N}, {types}
    cond {{
      %end = stablehlo.constant dense<{trips}> : {N}
      %more = stablehlo.compare LT, %n, %end : ({N}, {N}) -> tensor<i1>
      stablehlo.return %more : tensor<i1>
    }} do {{
      %one = stablehlo.constant dense<1> : {N}
      %next = stablehlo.add %n, %one : {N}
      {body}
      stablehlo.return %next, {yielded} : {N}, {types}
    }}"""


def names(prefix, count):
    return [f"{prefix}{k}" for k in range(count)]


def loops(count, t=V):
    body = f"%y = stablehlo.multiply %x, %x : {t}"
    return chain(count, lambda k: loop(f"%n{k}, %x{k + 1}", f"%x = %x{k}", t, body, "%y"), t)


def scalar_loops(count):
    return loops(count, S)


def carried_values(count, t=V):
    lines = [f"%a{k} = stablehlo.add %p{k}, %p{(k + 1) % count} : {t}" for k in range(count)]
    initial = ", ".join(f"%p{k} = %x{k}" for k in range(count))
    results, types = names("%r", count), ", ".join([t] * count)
    whole = loop(
        ", ".join(["%m", *results]), initial, types, "\n".join(lines), ", ".join(names("%a", count))
    )
    return main([whole], results, ", ".join(f"%x{k}: {t}" for k in range(count)), [t] * count)


def carried_scalars(count):
    return carried_values(count, S)


def branch(x, op, t=V):
    return f"{{ %y = stablehlo.{op} {x} : {t}\n stablehlo.return %y : {t} }}"


def conditionals(count, t=V):
    def line(k):
        branches = f"{branch(f'%x{k}', 'sqrt', t)}, {branch(f'%x{k}', 'negate', t)}"
        return f'%x{k + 1} = "stablehlo.case"(%i) ({branches}) : ({N}) -> {t}'

    return chain(count, line, t)


def scalar_conditionals(count):
    return conditionals(count, S)


def branches(count):
    lines = [f"%c{k} = stablehlo.constant dense<{k}.5> : {V}" for k in range(count)]
    every = ", ".join(branch(f"%x0, %c{k}", "add") for k in range(count))
    return main([*lines, f'%r = "stablehlo.case"(%i) ({every}) : ({N}) -> {V}'], ["%r"])


def constants(count):
    """They differ only at the end."""
    return chain(
        count,
        lambda k: (
            f'%c{k} = stablehlo.constant dense<"0x{"00" * 1196}{k:08x}"> : {V}\n'
            f"%x{k + 1} = stablehlo.add %x{k}, %c{k} : {V}"
        ),
    )


def results(count, t=V):
    lines = [
        f"%c{k} = stablehlo.constant dense<{k}.5> : {t}\n%r{k} = stablehlo.add %x0, %c{k} : {t}"
        for k in range(count)
    ]
    return main(lines, names("%r", count), f"%x0: {t}", [t] * count)


def scalar_results(count):
    return results(count, S)


def arguments(count, t=V):
    lines = [f"%x{k + 1} = stablehlo.add %x{k}, %a{k} : {t}" for k in range(count)]
    every = ", ".join(f"{name}: {t}" for name in ["%x0", *names("%a", count)])
    return main(lines, [f"%x{count}"], every, [t])


def donated_arguments(count):
    lines = [f"%r{k} = stablehlo.add %a{k}, %a{k // 2} : {V}" for k in range(count)]
    every = ", ".join(f"%a{k}: {V} {{jax.buffer_donor = true}}" for k in range(count))
    return main(lines, names("%r", count), every)


def concatenated_parts(count):
    """Each is read back, too."""
    whole = f"tensor<{300 * count}xf32>"
    lines = [f"%x{k + 1} = stablehlo.sqrt %x{k} : {V}" for k in range(count)]
    lines.append(
        f"%all = stablehlo.concatenate {', '.join(names('%x', count))}, dim = 0"
        f" : ({', '.join([V] * count)}) -> {whole}"
    )
    lines += [
        f"%r{k} = stablehlo.slice %all [{k * 299}:{k * 299 + 300}] : ({whole}) -> {V}"
        for k in range(count)
    ]
    return main(lines, names("%r", count))


def stacked_scalars(count):
    one, whole = "tensor<1xf32>", f"tensor<{count}xf32>"
    lines = [
        f"%s{k} = stablehlo.slice %x0 [{k}:{k + 1}] : ({whole}) -> {one}\n"
        f"%y{k} = stablehlo.sqrt %s{k} : {one}"
        for k in range(count)
    ]
    parts, types = ", ".join(names("%y", count)), ", ".join([one] * count)
    lines.append(f"%r = stablehlo.concatenate {parts}, dim = 0 : ({types}) -> {whole}")
    return main(lines, ["%r"], f"%x0: {whole}", [whole])


def functions(count):
    rest = "\n".join(
        f"func.func private @f{k}(%x: {V}) -> {V} {{\n%y = stablehlo.sqrt %x : {V}\n"
        f"return %y : {V} }}"
        for k in range(count)
    )
    return chain(count, lambda k: f"%x{k + 1} = call @f{k}(%x{k}) : ({V}) -> {V}", rest=rest)


def calls(count):
    body = "\n".join(f"%x{k + 1} = stablehlo.sqrt %x{k} : {V}" for k in range(4100))
    rest = f"func.func private @f(%x0: {V}) -> {V} {{\n{body}\nreturn %x4100 : {V} }}"
    return chain(count, lambda k: f"%x{k + 1} = call @f(%x{k}) : ({V}) -> {V}", rest=rest)


def updates(count):
    part = "tensor<7xf32>"
    return chain(
        count,
        lambda k: (
            f"%j{k} = stablehlo.constant dense<{k % 290}> : {N}\n"
            f"%p{k} = stablehlo.dynamic_slice %x{k}, %i, sizes = [7] : ({V}, {N}) -> {part}\n"
            f"%x{k + 1} = stablehlo.dynamic_update_slice %x{k}, %p{k}, %j{k}"
            f" : ({V}, {part}, {N}) -> {V}"
        ),
    )


def scatters(count):
    indices, part = "tensor<7xi32>", "tensor<7xf32>"
    lines = [
        f"""%x{k + 1} = "stablehlo.scatter"(%x{k}, %j, %u) ({{ ^bb0(%a: {S}, %b: {S}):
          %c = stablehlo.add %a, %b : {S}
          stablehlo.return %c : {S}
        }}) {{scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [0],
          scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}}
          : ({V}, {indices}, {part}) -> {V}"""
        for k in range(count)
    ]
    return main(lines, [f"%x{count}"], f"%x0: {V}, %j: {indices}, %u: {part}")


def reductions(count):
    """All are wanted at the end."""
    lines = [f"%z = stablehlo.constant dense<0.0> : {S}"] + [
        f"%x{k + 1} = stablehlo.sqrt %x{k} : {V}\n%r{k} = stablehlo.reduce(%x{k} init: %z)"
        f" applies stablehlo.add across dimensions = [0] : ({V}, {S}) -> {S}"
        for k in range(count)
    ]
    return main(lines, names("%r", count), types=[S] * count)


def saved_values(count, t=V):
    """As in a gradient, all that the first half makes is read by the second."""
    lines = [f"%x{k + 1} = stablehlo.sqrt %x{k} : {t}" for k in range(count)]
    lines += [
        f"%x{count + k + 1} = stablehlo.divide %x{count + k}, %x{count - k - 1} : {t}"
        for k in range(count)
    ]
    return main(lines, [f"%x{2 * count}"], f"%x0: {t}", [t])


def saved_scalars(count):
    return saved_values(count, S)


def scalars_saved_across_loops(count):
    body = f"%y = stablehlo.multiply %x, %x : {S}"
    lines = [loop(f"%n{k}, %x{k + 1}", f"%x = %x{k}", S, body, "%y") for k in range(count)]
    lines += [
        f"%x{count + k + 1} = stablehlo.divide %x{count + k}, %x{count - k - 1} : {S}"
        for k in range(count)
    ]
    return main(lines, [f"%x{2 * count}"], f"%x0: {S}", [S])


def sort_keys(count):
    lines = [f"%less{count} = stablehlo.constant dense<false> : tensor<i1>"]
    for k in reversed(range(count)):
        lines += [
            f"%{name}{k} = stablehlo.compare {name}, %a{k}, %b{k} : ({S}, {S}) -> tensor<i1>"
            for name in ("LT", "EQ")
        ]
        lines.append(f"%tie{k} = stablehlo.and %EQ{k}, %less{k + 1} : tensor<i1>")
        lines.append(f"%less{k} = stablehlo.or %LT{k}, %tie{k} : tensor<i1>")
    pairs = ", ".join(f"%a{k}: {S}, %b{k}: {S}" for k in range(count))
    types, body = ", ".join([V] * count), "\n".join(lines)
    sort = f"""{", ".join(names("%r", count))} = "stablehlo.sort"({", ".join(names("%x", count))})
      ({{ ^bb0({pairs}): {body}
      stablehlo.return %less0 : tensor<i1> }}) {{dimension = 0 : i64}} : ({types}) -> ({types})"""
    return main([sort], names("%r", count), ", ".join(f"%x{k}: {V}" for k in range(count)))


def barriers(count):
    return chain(
        count,
        lambda k: (
            f"%y{k} = stablehlo.sqrt %x{k} : {V}\n"
            f"%x{k + 1} = stablehlo.optimization_barrier %y{k} : {V}"
        ),
    )


KINDS = [
    loops, scalar_loops, carried_values, carried_scalars, conditionals, scalar_conditionals,
    branches, constants, results, scalar_results, arguments, donated_arguments,
    concatenated_parts, stacked_scalars, functions, calls, updates, scatters, reductions,
    saved_values, saved_scalars, scalars_saved_across_loops, sort_keys, barriers,
]  # fmt: skip
