"""Programs of real libraries give on redpoll what they give on XLA. With -s, prints their times."""

import json
import sys

import numpy as np
import pytest
from support import ROOT, run

# The largest difference allowed, relative to the largest number. Rounding decides the path of a
# Markov chain, so its means agree only as far as they have converged.
TOLERANCES = {
    "flax_classifier": 1e-3,
    "optax_lbfgs": 1e-8,
    "equinox_recurrent": 1e-3,
    "diffrax_equations": 1e-5,
    "numpyro_regression": 1e-3,
    "keras_classifier": 1e-3,
    "mjx_falling_chain": 1e-5,
}


@pytest.mark.full
@pytest.mark.parametrize("task", TOLERANCES)
def test_task_agrees_with_xla(task):
    command = [sys.executable, ROOT / "tests/libraries/tasks.py", task]
    ours, stock = (
        json.loads(run(*command, JAX_PLATFORMS=platform, REDPOLL_VERIFY=None).splitlines()[-1])
        for platform in ("redpoll", "cpu")
    )
    print(f"\n| {task} | {ours['seconds']:.1f} | {stock['seconds']:.1f} |")
    assert "redpoll" in ours["backend"] and "redpoll" not in stock["backend"]
    bound = TOLERANCES[task] * np.abs(stock["numbers"]).max()
    np.testing.assert_allclose(ours["numbers"], stock["numbers"], rtol=0, atol=bound)
