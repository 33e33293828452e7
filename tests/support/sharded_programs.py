"""Seeded random programs under random shardings. Needs a process with 12 devices.

Values stay small whole numbers, so that every order of summation gives the same bits.

    python sharded_programs.py values FIRST COUNT      compares with the program on one device
    python sharded_programs.py grids FIRST COUNT       the same, for ops that read their neighbours
    python sharded_programs.py shardings FIRST COUNT   compares the results' shardings with XLA's
"""

import math
import random
import sys
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

MESH_SHAPES = [(2,), (4,), (2, 2), (2, 3), (3, 2), (4, 2), (2, 2, 2), (6, 2), (2, 3, 2)]
SIZES = [1, 2, 3, 4, 4, 5, 6, 6, 8, 12, 12]
MOST_ELEMENTS = 4000


class Program:
    """Draws ops from one stream and shardings from another, so a program can go without a mesh."""

    def __init__(self, seed, mesh):
        self.ops, self.notes, self.mesh = random.Random(seed), random.Random(-seed - 1), mesh
        self.manual = set()
        self.dtype = self.ops.choice([np.float32, np.float32, np.int32])
        self.shapes = [self.shape() for _ in range(self.ops.randint(1, 3))]

    def shape(self, least_rank=1):
        return tuple(self.ops.choice(SIZES) for _ in range(self.ops.randint(least_rank, 3)))

    def data(self, shape, low=-3, high=4):
        return np.random.default_rng(self.ops.getrandbits(32)).integers(low, high, shape)

    def spec(self, shape, is_even=True, may_be_open=False, axes=None):
        dims = [() for _ in shape]
        axes = list(axes or [a for a in self.mesh.axis_names if a not in self.manual])
        self.notes.shuffle(axes)
        for axis in axes if shape else []:
            d = self.notes.randrange(len(shape))
            count = math.prod(self.mesh.shape[a] for a in (*dims[d], axis))
            if self.notes.random() < 0.85 and (shape[d] % count == 0 or not is_even):
                dims[d] += (axis,)
        is_open = may_be_open and self.notes.random() < 0.3
        return P(*(d or (P.UNCONSTRAINED if is_open else None) for d in dims))

    def constrain(self, x, chance=0.25):
        if not self.mesh or self.notes.random() > chance:
            return x
        spec = self.spec(x.shape, self.notes.random() < 0.8, may_be_open=True)
        if self.manual:
            is_free = len(self.manual) < len(self.mesh.axis_names)
            return lax.with_sharding_constraint(x, spec) if is_free else x
        return lax.with_sharding_constraint(x, NamedSharding(self.mesh, spec))

    def like(self, shape, dtype=None, **limits):
        return self.constrain(jnp.asarray(self.data(shape, **limits), dtype or self.dtype), 0.7)

    def axis(self, x):
        return self.ops.randrange(x.ndim)

    def elementwise(self, x):
        y = self.ops.choice(
            [self.like(x.shape), lax.broadcasted_iota(x.dtype, x.shape, self.axis(x))]
        )
        return self.ops.choice([x + y, x * y, jnp.where(x < y, x, -y)])

    def transpose(self, x):
        return x.transpose(self.ops.sample(range(x.ndim), x.ndim))

    def reshape(self, x):
        shape, rest = [], x.size
        for _ in range(self.ops.randint(0, 3)):
            shape.append(self.ops.choice([n for n in range(1, 25) if rest % n == 0]))
            rest //= shape[-1]
        return x.reshape(*shape, rest)

    def broadcast(self, x):
        d = self.ops.randint(0, x.ndim)
        return jnp.repeat(jnp.expand_dims(x, d), self.ops.choice(SIZES), d)

    def reduce(self, x):
        axes = tuple(self.ops.sample(range(x.ndim), self.ops.randint(1, x.ndim)))
        return self.ops.choice(
            [
                lambda: x.sum(axes),
                lambda: x.max(axes),
                lambda: (x > 2).any(axes),
                lambda: x.argmax(axes[0]),
                lambda: jnp.where(x > 0, 1, -1).prod(axes),
            ]
        )()

    def matmul(self, x):
        order = self.ops.sample(range(x.ndim), x.ndim)
        summed = order[: self.ops.randint(1, min(2, x.ndim))]
        batch = order[len(summed) :][: self.ops.randint(0, 1)]
        y = self.like((*(x.shape[d] for d in batch + summed), self.ops.choice(SIZES)))
        places = list(range(len(batch + summed)))
        return lax.dot_general(
            x, y, ((summed, places[len(batch) :]), (batch, places[: len(batch)]))
        )

    def convolve(self, x):
        x = x.reshape(x.shape[0], -1, x.shape[-1] if x.ndim > 1 else 1)
        groups = self.ops.choice([1, 1, x.shape[1]])
        kernel = self.like((groups * self.ops.choice([1, 2, 4]), x.shape[1] // groups, 2))
        strides = (self.ops.randint(1, 2),)

        def apply(kernel):
            return lax.conv_general_dilated(x, kernel, strides, "SAME", feature_group_count=groups)

        if x.dtype == np.float32 and self.ops.random() < 0.4:
            return jax.grad(lambda kernel: (apply(kernel) * (x.sum() % 3)).sum())(kernel)
        return apply(kernel)

    def indices(self, x):
        """An index for NumPy, whose arrays may point outside."""
        picked = self.ops.sample(range(x.ndim), self.ops.randint(1, min(2, x.ndim)))
        shape = self.shape(0)[:2]
        return tuple(
            self.like(shape, np.int32, low=-1, high=size + 2) if d in picked else slice(None)
            for d, size in enumerate(x.shape)
        )

    def gather(self, x):
        if self.ops.random() < 0.3:
            d = self.axis(x)
            return jnp.take_along_axis(x, self.like(x.shape, np.int32, low=0, high=x.shape[d]), d)
        return x.at[self.indices(x)].get(mode=self.ops.choice(["clip", "promise_in_bounds"]))

    def scatter(self, x):
        if x.ndim > 1 and self.ops.random() < 0.3:
            rows = self.like((len(x), 3), np.int32, low=0, high=x.shape[1])
            return jax.vmap(lambda x, i: x.at[i].add(x[:1] + 1))(x, rows)
        index = self.indices(x)
        updates = self.like(jax.eval_shape(lambda x: x[index], x).shape)
        place = x.at[index]
        return self.ops.choice([place.add, place.max, lambda _: place.set(2)])(updates)

    def move_slice(self, x):
        sizes = [self.ops.choice([1, n, n, self.ops.randint(1, n)]) for n in x.shape]
        starts = [self.like((), np.int32, low=-1, high=n + 2) for n in x.shape]
        if self.ops.random() < 0.5:
            return lax.dynamic_slice(x, starts, sizes)
        return lax.dynamic_update_slice(x, self.like(sizes), starts)

    def along_axis(self, x):
        d = self.axis(x)
        padding = [(1, 2, self.ops.randint(0, 1)) if i == d else (0, 0, 0) for i in range(x.ndim)]
        return self.ops.choice(
            [
                lambda: jnp.concatenate([x, x + 1], d),
                lambda: lax.slice_in_dim(x, x.shape[d] // 2, None, axis=d),
                lambda: lax.pad(x, x.dtype.type(1), padding),
                lambda: jnp.flip(x, d),
                lambda: jnp.argsort(x, d),
                lambda: jnp.cumsum(x, d),
                lambda: lax.top_k(x, 1)[1],
            ]
        )()

    def keep_shape(self, x):
        for _ in range(self.ops.randint(1, 2)):
            x = self.tidy(self.ops.choice([self.elementwise, self.scatter, self.normalize])(x))
        return x

    def normalize(self, x):
        return x - x.sum(self.axis(x), keepdims=True)

    def loop(self, x):
        if x.ndim > 1 and self.ops.random() < 0.5:
            return lax.scan(lambda sum, row: (self.keep_shape(sum + row), sum), x[0], x)[1]
        return lax.while_loop(
            lambda s: s[0] < 2 + s[1].max() % 2, lambda s: (s[0] + 1, self.keep_shape(s[1])), (0, x)
        )[1]

    def branch(self, x):
        return lax.cond(x.sum() > 0, lambda x: self.keep_shape(x), lambda x: self.keep_shape(-x), x)

    def by_hand(self, x):
        """The sum of each column, less the element, on a part of the mesh or on all of it."""
        nests = self.ops.random() < 0.5
        free = [a for a in self.mesh.axis_names if a not in self.manual] if self.mesh else []

        def body(x, across):
            total = x.sum(0, keepdims=True)
            x = self.constrain((lax.psum(total, across) if across else total) - x, 0.5)
            return x

        if not free:
            return body(x, ())
        axes = self.notes.sample(free, self.notes.randint(1, len(free)))
        spec = self.spec(x.shape, axes=axes)
        across = spec[0] or ()

        def nested(x):
            rest = [a for a in free if a not in axes]
            if nests and rest:
                inner = self.spec(x.shape, axes=rest[:1])
                x = jax.shard_map(
                    jnp.negative, in_specs=inner, out_specs=inner, axis_names={rest[0]}
                )(-x)
            return body(x, across)

        self.manual |= set(axes)
        mesh = {} if len(self.manual) > len(axes) else {"mesh": self.mesh}
        x = jax.shard_map(nested, in_specs=spec, out_specs=spec, axis_names=set(axes), **mesh)(x)
        self.manual -= set(axes)
        return x

    def tidy(self, x):
        return self.constrain((x.astype(np.int32) % 7 - 3).astype(self.dtype))

    def steps(self):
        steps = [self.elementwise, self.transpose, self.reshape, self.reshape, self.broadcast]
        steps += [self.reduce, self.matmul, self.matmul, self.convolve, self.gather, self.scatter]
        return [*steps, self.move_slice, self.along_axis, self.loop, self.branch, self.by_hand]

    def __call__(self, *arguments):
        values, steps = list(arguments), self.steps()
        for _ in range(self.ops.randint(2, 6)):
            usable = [x for x in values if 0 < x.ndim <= 4 and x.size <= MOST_ELEMENTS]
            x = self.ops.choice(steps)(self.ops.choice(usable[-2:]))
            values.append(self.tidy(x) if self.ops.random() < 0.7 else x.astype(self.dtype))
            values[-1] = jnp.clip(values[-1], -20, 20)
        return values[len(arguments) :]


class GridProgram(Program):
    """Ops that read their neighbours, on tensors that are long enough to have an interior."""

    def shape(self, least_rank=1):
        rank = self.ops.randint(1, 3)
        return tuple(
            self.ops.choice([[24, 48, 60], [12, 16, 24], [6, 8, 12]][rank - 1]) for _ in range(rank)
        )

    def each(self, x, choices):
        return [self.ops.choice(choices) for _ in x.shape]

    def box(self, x, steps=(1,)):
        starts = [self.ops.choice([0, 1, 2, n // 2]) % n for n in x.shape]
        ends = [
            max(n - self.ops.choice([0, 1, 3]), s + 1) for n, s in zip(x.shape, starts, strict=True)
        ]
        return tuple(map(slice, starts, ends, self.each(x, steps)))

    def or_gradient(self, function, x):
        if x.dtype != np.float32 or self.ops.random() < 0.5:
            return function(x)
        y, back = jax.vjp(function, x)
        return back(self.like(y.shape))[0]

    def crop(self, x):
        box = self.box(x, (1, 1, 2, 3))
        return self.or_gradient(lambda x: x[box], x)

    def pad(self, x):
        low, high = self.each(x, [0, 1, 2, 7]), self.each(x, [0, 1, 3])
        if self.ops.random() < 0.5:
            mode = self.ops.choice(["wrap", "edge", "reflect"])
            return jnp.pad(x, list(zip(low, high, strict=True)), mode)
        padding = zip(
            [n - 1 for n in low], [n + 1 for n in high], self.each(x, [0, 0, 1, 2]), strict=True
        )
        return lax.pad(x, x.dtype.type(2), list(padding))

    def roll(self, x):
        return x + jnp.roll(x, self.each(x, [0, 1, -1, 2, 7]), range(x.ndim))

    def join(self, x):
        d = self.axis(x)
        edge = lax.slice_in_dim(x, 0, 1, axis=d)
        return jnp.concatenate(self.ops.choices([x, -x, edge, jnp.flip(x, d)], k=3), d)

    def stencil(self, x):
        inner = tuple(slice(1, -1) if n > 2 else slice(None) for n in x.shape)
        sides = [slice(2, None), slice(1, -1), slice(-2)]
        taps = [
            tuple(self.ops.choice(sides) if n > 2 else slice(None) for n in x.shape)
            for _ in range(3)
        ]
        how = self.ops.choice(["set", "add"])
        return self.or_gradient(lambda x: getattr(x.at[inner], how)(sum(x[t] for t in taps)), x)

    def update(self, x):
        box = self.box(x)
        return x.at[box].set(self.like(x[box].shape))

    def convolve(self, x):
        kernel = self.like((2, 1, *self.each(x, [1, 2, 3])))
        padding = list(zip(self.each(x, [2, 3]), self.each(x, [2, 4]), strict=True))
        strides, holes, gaps = (self.each(x, [1, 1, 1, 2]) for _ in range(3))

        def apply(x, kernel):
            return lax.conv_general_dilated(x[None, None], kernel, strides, padding, holes, gaps)[0]

        if x.dtype == np.float32 and self.ops.random() < 0.3:
            return jax.grad(lambda kernel: (self.tidy(apply(x, kernel)) * apply(x, kernel)).sum())(
                kernel
            )[0, 0]
        y = self.or_gradient(lambda x: apply(x, kernel), x)
        return y.sum(0) if y.ndim > x.ndim else y

    def pool(self, x):
        sizes, strides = self.each(x, [1, 2, 3, 5]), self.each(x, [1, 1, 2, 3])
        lowest = -np.inf if x.dtype == np.float32 else np.iinfo(x.dtype).min
        start, op = self.ops.choice([(lowest, lax.max), (0, lax.add)])
        start = x.dtype.type(start)
        return self.or_gradient(
            lambda x: lax.reduce_window(x, start, op, sizes, strides, "SAME"), x
        )

    def scan(self, x):
        return self.ops.choice([lax.cumsum, lax.cummax])(x, self.axis(x), self.ops.random() < 0.5)

    def transform(self, x):
        if self.ops.random() < 0.5:
            return jnp.round(jnp.fft.ifftn(jnp.fft.fftn(x) ** 2).real) + 0.0
        return jnp.round(jnp.fft.irfftn(2 * jnp.fft.rfftn(x), x.shape)) + 0.0

    def steps(self):
        moves = [self.crop, self.pad, self.roll, self.join, self.stencil, self.update, jnp.flip]
        others = [self.convolve, self.pool, self.scan, self.transform]
        return [*moves, *others, self.elementwise, self.normalize, self.transpose]


def mesh_for(seed, platform):
    rng = random.Random(seed)
    shape = rng.choice(MESH_SHAPES)
    devices = rng.sample(jax.devices(platform), math.prod(shape))
    return Mesh(np.array(devices).reshape(shape), tuple("xyz"[: len(shape)]))


def lowered(seed, mesh, declares_results=False, kind=Program):
    """The program and its arguments."""
    program = kind(seed, mesh)
    arguments = [program.data(shape).astype(program.dtype) for shape in program.shapes]
    if mesh:
        arguments = [
            jax.device_put(x, NamedSharding(mesh, program.spec(x.shape))) for x in arguments
        ]

    def run(*arguments):
        results = program(*arguments)
        return [program.constrain(x, 0.5) for x in results] if declares_results else results

    return jax.jit(run).lower(*arguments), arguments


def check_values(seed, kind=Program):
    whole, arguments = lowered(seed, None, kind=kind)
    expected = whole.compile()(*arguments)
    sharded, arguments = lowered(seed, mesh_for(seed, "cpu"), declares_results=True, kind=kind)
    for actual, wanted in zip(sharded.compile()(*arguments), expected, strict=True):
        for shard in actual.addressable_shards:
            np.testing.assert_array_equal(
                shard.data, np.asarray(wanted)[shard.index], f"seed {seed}"
            )
    return len(expected), len(expected)


def check_shardings(seed):
    ours, theirs = (
        [s.spec for s in lowered(seed, mesh_for(seed, platform))[0].compile().output_shardings]
        for platform in ("cpu", "xla_cpu")
    )
    if ours != theirs:
        print(f"seed {seed}: {ours}, but XLA has {theirs}")
    return sum(a == b for a, b in zip(ours, theirs, strict=True)), len(ours)


if __name__ == "__main__":
    check = {
        "values": check_values,
        "grids": partial(check_values, kind=GridProgram),
        "shardings": check_shardings,
    }[sys.argv[1]]
    first, count = map(int, sys.argv[2:])
    agreeing, total = np.sum([check(seed) for seed in range(first, first + count)], axis=0)
    print(f"{agreeing} of {total} results agree")
