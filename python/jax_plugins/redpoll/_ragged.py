"""Lowers `lax.ragged_dot` to the composite that names it, so that redpoll sees the groups.

For a CPU, JAX would send only the decomposition, in which every row meets every group.
"""

import functools
from typing import Any

import numpy as np
from jax import lax
from jax.interpreters import mlir

from . import _internals


def install() -> None:
    mlir.register_lowering(_internals.ragged_dot_p, _lower, platform="cpu")


def _lower(context: Any, *values: Any, **parameters: Any) -> Any:
    backend = context.module_context.get_backend(optional=True)
    is_ours = backend is not None and "redpoll" in backend.platform_version
    if not is_ours or parameters.get("reduction_order") is not None:
        return _internals.stock_ragged_dot_rule(context, *values, **parameters)

    parameters.pop("reduction_order", None)
    dense = functools.partial(_internals.dense_ragged_dot, **parameters)
    composite = lax.composite(lambda *operands, **_: dense(*operands), "chlo.ragged_dot", version=1)
    numbers = parameters["ragged_dot_dimension_numbers"]
    contracting, batch = numbers.dot_dimension_numbers
    lists = *batch, *contracting, numbers.lhs_ragged_dimensions, numbers.rhs_group_dimensions
    named = functools.partial(
        composite, ragged_dot_dimension_numbers=[np.array(dims, np.int64) for dims in lists]
    )
    return mlir.lower_fun(named, multiple_results=False)(context, *values)
