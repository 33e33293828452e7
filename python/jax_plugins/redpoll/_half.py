"""Allows products of f16 with sums in f32, which `jax.nn.dot_product_attention` asks for.

Older versions of JAX refuse them on any backend named "cpu".
"""

import dataclasses
from typing import Any

from jax import lax

from . import _internals


def install() -> None:
    rules = _internals.platform_rules["cpu"]
    for_cpu, for_any = rules[lax.dot_general_p], _internals.common_rules[lax.dot_general_p]

    def lower(context: Any, *values: Any, **parameters: Any) -> Any:
        chosen = for_cpu
        if parameters["precision"] is lax.DotAlgorithmPreset.F16_F16_F32:
            backend = context.module_context.get_backend(optional=True)
            if backend is not None and "redpoll" in backend.platform_version:
                chosen = for_any
        return chosen.rule(context, *values, **parameters)

    rules[lax.dot_general_p] = dataclasses.replace(for_cpu, rule=lower)
