"""Programs that make tiled regions. Run, it prints a digest of each one's results."""

import hashlib
import sys
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax


def noise(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape, np.float32)


def pendulum(y, damping):
    def step(y, _):
        return y + 0.01 * jnp.stack([y[1], -jnp.sin(y[0]) - damping * y[1]]), y[0]

    return lax.scan(step, y, length=3000)[1]


def recurrent(w, xs):
    return lax.scan(lambda h, x: (jnp.tanh(h @ w + x), None), xs[0], xs)[0].sum()


def collatz(n):
    def step(state):
        n, count = state
        return jnp.where(n % 2 == 1, 3 * n + 1, n // 2), count + 1

    return lax.while_loop(lambda state: state[0] > 1, step, (n, 0))[1]


def newton(a):
    def step(x, _):
        return x - 0.1 * jnp.linalg.solve(a @ a.T + jnp.eye(len(a)), jnp.sort(x)), None

    return lax.scan(step, a[0], length=20)[0]


def pair_energy(p):
    return jnp.sqrt(1 + ((p[:, None] - p) ** 2).sum(-1)).sum()


def gradients(f):
    return jax.grad(lambda *a: jnp.square(f(*a)).sum(), (0, 1, 2))


def heads(tokens, count=3, special=None):
    q, k, v = noise(3, 1, tokens, count, 16)
    if special is not None:
        v[0, -5, 1, 2] = special
    return q, k, v


causal = partial(jax.nn.dot_product_attention, is_causal=True)
# The last rows see nothing, and so weigh every key alike.
padded = partial(causal, query_seq_lengths=np.array([600], np.int32))


def underflowing(tokens, count):
    """Each term underflows to -0. Only the last token's are positive, and it is mostly masked."""
    q = np.zeros((1, tokens, count, 16), np.float32)
    v = np.full_like(q, -1.2e-38)
    v[:, -1] = 1
    return q, q, v


def gradient_of_values(q, k, cotangent):
    """Each row sees fewer keys than the one before."""
    at = jnp.arange(q.shape[1])
    attend = partial(jax.nn.dot_product_attention, q, k, mask=at[:, None] + at < len(at))
    return jax.vjp(attend, k)[1](cotangent)


def two_layers(q, k, v):
    """The heads mix between the layers, so no region holds both a layer and its gradient."""
    x = causal(q, k, v)
    x = x + jnp.tanh(x.sum(2, keepdims=True)).mean(1, keepdims=True)
    return causal(x, x, v)


def residual_norm(x, y):
    return x + y, jax.nn.standardize(x + y)


PROGRAMS = {
    "vmap of a scan": (jax.vmap(pendulum), noise(67, 2), noise(67) ** 2),
    "gradient of a vmap of a scan": (
        jax.grad(lambda y, c: jax.vmap(pendulum)(y, c)[:, -1].sum(), (0, 1)),
        noise(64, 2),
        noise(64) ** 2,
    ),
    "vmap of a gradient of a scan": (
        jax.vmap(jax.grad(recurrent), (None, 0)),
        noise(16, 16) / 8,
        noise(24, 200, 16),
    ),
    "vmap of a while": (jax.vmap(collatz), np.arange(1, 3001, dtype=np.int32)),
    "factorisations in a vmap of a scan": (jax.vmap(newton), noise(10, 40, 40)),
    "map": (
        lambda xs, w: lax.map(lambda x: (jnp.tanh(x @ w).sum(0), x.max()), xs),
        noise(500, 8, 32),
        noise(32, 32),
    ),
    "map of loops": (lambda ns: lax.map(collatz, ns), np.arange(1, 3001, dtype=np.int32)),
    "map with few results": (lambda xs: lax.map(pair_energy, xs), noise(6, 100, 3)),
    "attention": (causal, *heads(1100)),
    "gradient of attention": (gradients(causal), *heads(1100)),
    "gradient of one head": (gradients(causal), *heads(2051, 1)),
    "attention to an infinity": (causal, *heads(1100, special=np.inf)),
    "gradient of attention to a NaN": (gradients(causal), *heads(1100, special=np.nan)),
    "attention that underflows": (causal, *underflowing(1100, 3)),
    "gradient of attention that underflows": (gradient_of_values, *underflowing(2051, 1)),
    "attention of padded rows": (gradients(padded), *heads(1100)),
    "gradient of two layers": (gradients(two_layers), *heads(1200)),
    "softmax of batches of rows": (jax.nn.softmax, noise(5, 203, 301)),
    "norm of a sum that is also a result": (residual_norm, *noise(2, 5, 203, 301)),
    "gradient of a norm": (
        gradients(lambda x, gain, bias: jax.nn.standardize(x) * gain + bias),
        noise(4099, 77),
        *noise(2, 77),
    ),
    "Hessian": (jax.hessian(pair_energy), noise(60, 3)),
}

if __name__ == "__main__":
    for name, (function, *arguments) in PROGRAMS.items():
        results = [np.asarray(x) for x in jax.tree.leaves(jax.jit(function)(*arguments))]
        data = b"".join(np.where(x == x, x, 7).tobytes() for x in results)
        sys.stdout.write(f"{name}: {hashlib.sha256(data).hexdigest()}\n")
