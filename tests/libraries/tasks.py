"""Small real tasks, as each library's users write them. `python tasks.py NAME` prints JSON.

Each task checks that it did its job, and returns numbers that two backends should agree on.
"""

import json
import os
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np

rng = np.random.default_rng(0)


def stripes(count):
    """Noisy images whose stripes run in one of two directions."""
    labels = rng.integers(0, 2, count)
    wave = np.sin(np.arange(16) + rng.uniform(0, 6, (count, 1)))
    images = np.where(labels[:, None, None], wave[:, None, :], wave[:, :, None])
    return (images + rng.normal(0, 0.5, (count, 16, 16)))[..., None].astype(np.float32), labels


def flax_classifier():
    import optax
    from flax import linen as nn  # Flax 0.12.12 cannot import its nnx under JAX 0.12.2.

    class Classifier(nn.Module):
        @nn.compact
        def __call__(self, x):
            x = nn.BatchNorm(use_running_average=False)(nn.Conv(16, (3, 3))(x))
            x = nn.avg_pool(nn.gelu(x), (2, 2), (2, 2)).reshape(len(x), -1, 16)
            x = nn.Dropout(0.1, deterministic=False)(x + nn.MultiHeadAttention(2)(x))
            return nn.Dense(2)(x.mean(1))

    model, optimizer = Classifier(), optax.adamw(0.01)

    @jax.jit
    def step(weights, statistics, state, key, x, y):
        def loss(weights):
            variables = {"params": weights, **statistics}
            logits, updated = model.apply(
                variables, x, rngs={"dropout": key}, mutable="batch_stats"
            )
            return optax.softmax_cross_entropy_with_integer_labels(logits, y).mean(), updated

        (value, statistics), grads = jax.value_and_grad(loss, has_aux=True)(weights)
        updates, state = optimizer.update(grads, state, weights)
        return value, optax.apply_updates(weights, updates), statistics, state

    statistics = model.init(jax.random.key(0), stripes(1)[0])
    weights = statistics.pop("params")
    carried, losses = (weights, statistics, optimizer.init(weights)), []
    for key in jax.random.split(jax.random.key(1), 60):
        value, *carried = step(*carried, key, *stripes(64))
        losses.append(value)
    assert losses[-1] < losses[0] / 4
    return losses[:20]


def optax_lbfgs():
    import optax

    def valley(x):
        return jnp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

    solver, evaluate = optax.lbfgs(), optax.value_and_grad_from_state(valley)

    def step(carry, _):
        x, state = carry
        value, grad = evaluate(x, state=state)
        updates, state = solver.update(grad, state, x, value=value, grad=grad, value_fn=valley)
        return (optax.apply_updates(x, updates), state), value

    with jax.enable_x64():
        start = jnp.zeros(20)
        (x, _), values = jax.lax.scan(step, (start, solver.init(start)), length=150)
        np.testing.assert_allclose(x, 1, atol=1e-4)
        return np.asarray(values[:20])


def equinox_recurrent():
    import equinox as eqx
    import optax

    def predict(model, xs):
        cell, head = model
        return head(jax.lax.scan(lambda h, x: (cell(x, h), None), jnp.zeros(24), xs)[0])

    @eqx.filter_jit
    def step(model, state, xs):
        def loss(model):
            found = jax.vmap(predict, (None, 0))(model, xs)
            return jnp.mean((found - xs.mean(1)) ** 2)

        value, grads = eqx.filter_value_and_grad(loss)(model)
        value = eqx.error_if(value, jnp.isnan(value), "diverged")
        updates, state = optimizer.update(grads, state)
        return eqx.apply_updates(model, updates), state, value

    keys = jax.random.split(jax.random.key(0))
    model = eqx.nn.GRUCell(2, 24, key=keys[0]), eqx.nn.MLP(24, 2, 32, 1, key=keys[1])
    optimizer = optax.adam(0.01)
    state, losses = optimizer.init(eqx.filter(model, eqx.is_array)), []
    for _ in range(100):
        model, state, value = step(model, state, rng.normal(size=(32, 20, 2)).astype(np.float32))
        losses.append(value)
    assert losses[-1] < losses[0] / 4
    return losses[:10]


def diffrax_equations():
    import diffrax as dx

    def reactions(_, y, rates):
        a, b, c = rates[0] * y[0], rates[1] * y[1] * y[2], rates[2] * y[1] ** 2
        return jnp.stack([b - a, a - b - c, c])

    def remaining(rates):
        controller = dx.PIDController(rtol=1e-8, atol=1e-10)
        term, start = dx.ODETerm(reactions), jnp.array([1.0, 0, 0])
        solution = dx.diffeqsolve(
            term, dx.Kvaerno5(), 0, 40, 1e-4, start, rates, stepsize_controller=controller
        )
        return solution.ys[0, 0]

    def path(key):
        noise = dx.VirtualBrownianTree(0, 1, 1e-3, (), key)
        terms = dx.ODETerm(lambda _, y, __: -y), dx.ControlTerm(lambda *_: 0.3, noise)
        return dx.diffeqsolve(dx.MultiTerm(*terms), dx.Heun(), 0, 1, 0.01, 1.0).ys[0]

    with jax.enable_x64():
        rates = jnp.array([0.04, 1e4, 3e7])
        value, grad = jax.jit(jax.value_and_grad(remaining))(rates)
        ends = jax.vmap(path)(jax.random.split(jax.random.key(0), 200))
        assert abs(value - 0.715827) < 1e-5 and abs(ends.mean() - np.exp(-1)) < 0.05
        return [float(value), *np.asarray(grad * rates), *np.asarray(ends[:5])]


def numpyro_regression():
    import numpyro
    import numpyro.distributions as dist
    from numpyro.infer import MCMC, NUTS

    def model(x, group, y):
        slopes = numpyro.sample("slopes", dist.Normal(0, 2).expand([3]))
        offsets = numpyro.sample("offsets", dist.StudentT(4, 0, 2).expand([4]))
        scale = numpyro.sample("scale", dist.Gamma(2, 2))
        numpyro.sample("y", dist.Normal(x @ slopes + offsets[group], scale), obs=y)

    x, group = rng.normal(size=(400, 3)), rng.integers(0, 4, 400)
    y = x @ [1, -2, 3] + group + rng.normal(0, 0.1, 400)
    mcmc = MCMC(NUTS(model), num_warmup=500, num_samples=2000, progress_bar=False)
    mcmc.run(jax.random.key(0), x, group, y)
    means = jax.tree.map(lambda draws: np.mean(draws, 0), mcmc.get_samples())
    np.testing.assert_allclose(means["slopes"], [1, -2, 3], atol=0.03)
    return [*means["slopes"], *means["offsets"], means["scale"]]


def keras_classifier():
    os.environ["KERAS_BACKEND"] = "jax"
    import keras
    from keras import layers

    keras.utils.set_random_seed(0)
    body = [layers.Conv2D(8, 3, activation="gelu"), layers.AveragePooling2D(2)]
    body += [layers.Reshape((7, -1)), layers.LSTM(16), layers.Dropout(0.1), layers.Dense(2)]
    model = keras.Sequential([keras.Input((16, 16, 1)), *body])
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(0.003), loss, metrics=["accuracy"])
    history = model.fit(*stripes(1024), epochs=3, verbose=0).history
    assert model.evaluate(*stripes(256), verbose=0)[1] > 0.95
    return history["loss"]


def mjx_falling_chain():
    import mujoco
    from mujoco import mjx

    link = '<body pos=".3 0 0"><joint type="ball" damping=".05"/>{geom}{rest}</body>'
    geom, chain = '<geom type="capsule" size=".04" fromto="0 0 0 .3 0 0"/>', ""
    for _ in range(3):
        chain = link.format(geom=geom, rest=chain)
    scene = mujoco.MjModel.from_xml_string(
        f"""<mujoco><worldbody><geom type="plane" size="5 5 .1"/>
        <body pos="0 0 .3" euler="0 10 20"><freejoint/>{geom}{chain}</body>
        <body pos="0 1 .3"><freejoint/><geom type="box" size=".1 .1 .1"/></body>
        </worldbody></mujoco>"""
    )
    with jax.enable_x64():
        model = mjx.put_model(scene)
        data = mjx.make_data(scene)
        run = jax.jit(lambda d: jax.lax.fori_loop(0, 300, lambda _, d: mjx.step(model, d), d))
        positions = np.asarray(run(data).qpos)
    reference = mujoco.MjData(scene)
    mujoco.mj_step(scene, reference, 300)
    np.testing.assert_allclose(positions, reference.qpos, atol=0.02)
    return positions


if __name__ == "__main__":
    start = time.perf_counter()
    numbers = [float(number) for number in globals()[sys.argv[1]]()]
    backend = jax.devices()[0].client.platform_version
    print(
        json.dumps({"backend": backend, "seconds": time.perf_counter() - start, "numbers": numbers})
    )
