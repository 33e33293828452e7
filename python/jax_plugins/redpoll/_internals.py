"""Every private name of JAX that the shim uses, and the versions of JAX that have them.

A name is looked up when it is first used, as an attribute of this module: part of the shim loads
before JAX does, or while it is still being imported.
"""

import functools
import importlib
import re
from typing import Any

OLDEST_JAX = "0.10.2"
NEWEST_TESTED_JAX = "0.12.2"

LAUNCHERS_MODULE = "jax._src.clusters"

# Our name, then the module and the path in it.
_NAMES = {
    # These two are in jax.extend too. But importing that adds to the key of JAX's caches, so the
    # function whose first call started the backend would be traced and compiled again.
    "register_backend": "jax._src.xla_bridge:register_backend_factory",
    "jaxpr_as_fun": "jax._src.core:jaxpr_as_fun",
    "ClusterEnv": f"{LAUNCHERS_MODULE}:ClusterEnv",
    "distributed_state": "jax._src.distributed:global_state",
    "backends": "jax._src.xla_bridge:_backends",
    "platform_aliases": "jax._src.xla_bridge:_alias_to_platforms",
    "make_plugin_client": "jax._src.xla_bridge:make_pjrt_c_api_client",
    "make_stock_client": "jax._src.xla_bridge:make_cpu_client",
    "platforms_with_donation": "jax._src.interpreters.mlir:_platforms_with_donation",
    "common_rules": "jax._src.interpreters.mlir:_lowerings",
    "platform_rules": "jax._src.interpreters.mlir:_platform_specific_lowerings",
    "upload_handlers": "jax._src.interpreters.pxla:shard_arg_handlers",
    "always_copy": "jax._src.dispatch:ArrayCopySemantics.ALWAYS_COPY",
    "emit_callback": "jax._src.callback:emit_python_callback",
    "lapack_targets": "jaxlib.lapack:registrations",
    "target_handlers": "jaxlib.xla_client:_custom_callback_handler",
    "custom_partitioning_p": "jax._src.custom_partitioning:custom_partitioning_p",
    "stock_partitioning_rule": "jax._src.custom_partitioning:_custom_partitioning_lowering_rule",
    "ragged_dot_p": "jax._src.lax.lax:ragged_dot_general_p",
    "dense_ragged_dot": "jax._src.lax.lax:_ragged_dot_general_impl",
    "stock_ragged_dot_rule": "jax._src.lax.lax:_ragged_dot_general_lower",
    "encode_inspection": "jaxlib.xla_client:encode_inspect_sharding_callback",
    "OpSharding": "jaxlib.xla_client:OpSharding",
    "HloSharding": "jaxlib.xla_client:HloSharding",
    "is_plugin_loaded": "jaxlib.xla_client:pjrt_plugin_loaded",
    "load_plugin": "jaxlib.xla_client:load_pjrt_plugin_dynamically",
    "register_profiler": "jax._src.lib:_profiler.register_plugin_profiler",
    "custom_call_targets": "jaxlib.xla_client:custom_call_targets",
    "intercept_targets": "jaxlib.xla_client:register_custom_call_handler",
    "intercept_types": "jaxlib.xla_client:register_custom_type_handler",
    "register_target": "jaxlib._jax:register_custom_call_target",
    "register_type": "jaxlib._jax:register_custom_type",
    "import_dlpack": "jaxlib._jax:dlpack_managed_tensor_to_buffer",
    "callback_stream": "jaxlib._jax:ffi.ExecutionContext.stream",
}


def _locate(name: str) -> tuple[object, str]:
    module, path = _NAMES[name].split(":")
    *owners, attribute = path.split(".")
    return functools.reduce(getattr, owners, importlib.import_module(module)), attribute


def __getattr__(name: str) -> Any:
    if name not in _NAMES:
        raise AttributeError(name)
    return getattr(*_locate(name))


def replace(name: str, value: object) -> None:
    """Makes JAX itself use `value` in the name's place."""
    setattr(*_locate(name), value)


def _numbers(version: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d+", version)[:3]]


def find_problem() -> str | None:
    """Why the shim cannot work with the JAX that is installed, if it cannot."""
    import jax

    if _numbers(jax.__version__) < _numbers(OLDEST_JAX):
        return (
            f"redpoll needs JAX {OLDEST_JAX} or later, but this is JAX {jax.__version__}: "
            "run `pip install --upgrade jax`"
        )
    for name, place in _NAMES.items():
        try:
            __getattr__(name)
        except (ImportError, AttributeError):
            return (
                f"redpoll works with JAX {OLDEST_JAX} to {NEWEST_TESTED_JAX}, but this is JAX "
                f"{jax.__version__}, which has no {place.replace(':', '.')}: upgrade redpoll, or "
                f"run `pip install jax=={NEWEST_TESTED_JAX}`"
            )
    return None
