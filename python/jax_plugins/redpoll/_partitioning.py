"""Lowers `custom_partitioning` to its body, which redpoll then partitions like any other code.

JAX would leave the body out, and send a key to callbacks that only XLA's partitioner can call.
"""

from typing import Any

from jax.interpreters import mlir

from . import _internals


def install() -> None:
    mlir.register_lowering(_internals.custom_partitioning_p, _lower, platform="cpu")


def _lower(context: Any, *values: Any, **parameters: Any) -> Any:
    backend = context.module_context.get_backend(optional=True)
    if backend is None or "redpoll" not in backend.platform_version:
        return _internals.stock_partitioning_rule(context, *values, **parameters)
    body = _internals.jaxpr_as_fun(parameters["call"])
    return mlir.lower_fun(body, multiple_results=True)(context, *values)
