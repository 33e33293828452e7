"""The benchmark's workload on the simulator, which is far too slow for the real ones."""

import jax.numpy as jnp
import numpy as np
from workloads import workload


@workload(tol=1e-5)
def layer(rng):
    x, w = rng.normal(size=(2, 24, 24)).astype(np.float32)
    return lambda x, w: jnp.tanh(x @ w).sum(0), (x, w)
