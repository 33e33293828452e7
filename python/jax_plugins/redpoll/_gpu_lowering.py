"""Has JAX lower linear algebra and callbacks for redpoll's GPUs as it does for a CPU.

JAX's rules for GPUs call handlers that only its own plugins have. Those for the CPU call LAPACK's
targets, which the compiler unrolls for small matrices, cuSOLVER serves on CUDA, and the host serves
otherwise. Programs for other backends keep JAX's rules.
"""

import dataclasses
import functools
import itertools
import weakref
from types import SimpleNamespace
from typing import Any

from . import _internals

# Those that have no rule of plain ops.
_LAPACK = {"eig", "eigh", "geqp3", "geqrf", "hessenberg", "householder_product", "schur", "svd"}
_LAPACK |= {"tridiagonal"}
# With cuSOLVER these are better off as calls too. Elsewhere, plain ops keep them on the device.
_ON_CUDA = {"cholesky", "lu", "ormqr", "triangular_solve"}
_PLAIN = {"cholesky_update", "lu_pivots_to_permutation", "symmetric_product", "threefry2x32"}
_PLAIN |= {"tridiagonal_solve"}
# For GPUs JAX makes it a chlo.scan, which jaxlib turns into a loop with one step an element.
_PLAIN |= {"cumsum"}
_AS_ON_CPU = {"check", "debug_callback", "debug_print", "digamma", "lgamma"}

# By the number that a program has for each. Its executable keeps them alive.
callbacks: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
_numbers = itertools.count()


def _is_ours(context: Any) -> bool:
    backend = context.module_context.backend
    return (
        backend is not None and backend.platform != "cpu" and "redpoll" in backend.platform_version
    )


class _NumberedCallbacks:
    """Stands for a program's list of callbacks, from whose length JAX takes the newest's number.

    jaxlib gives that list to the executions of only some platforms, so numbers are the process's.
    """

    def __init__(self, listed: list[Any]) -> None:
        self._listed, self._number = listed, next(_numbers)

    def append(self, callback: Any) -> None:
        self._listed.append(callback)
        callbacks[self._number] = callback

    def __len__(self) -> int:
        return self._number + 1


@functools.cache
def _install_callbacks() -> None:
    original = _internals.emit_callback

    def emit(context: Any, *arguments: Any, **keywords: Any) -> Any:
        if _is_ours(context):
            module = context.module_context
            numbered = _NumberedCallbacks(module.host_callbacks)
            cpu = SimpleNamespace(platform="cpu")  # JAX only checks it against the platform.
            module = module.replace(platforms=("cpu",), backend=cpu, host_callbacks=numbered)
            context = context.replace(module_context=module, platforms=None)
        return original(context, *arguments, **keywords)

    _internals.replace("emit_callback", emit)


def _lower(ours: Any, stock: Any, context: Any, *arguments: Any, **parameters: Any) -> Any:
    return (ours if _is_ours(context) else stock).rule(context, *arguments, **parameters)


def install(platform: str) -> None:
    """Call once for a platform."""
    import jax.experimental.checkify  # noqa: F401  Its rules must be there.

    _install_callbacks()
    common, cpu = _internals.common_rules, _internals.platform_rules["cpu"]
    rules = _internals.platform_rules[platform]
    as_on_cpu = _LAPACK | _AS_ON_CPU | (_ON_CUDA if platform == "cuda" else set())
    for primitive in {*cpu, *rules}:
        if primitive.name in as_on_cpu:
            ours = cpu.get(primitive) or common.get(primitive)
        else:
            ours = common.get(primitive) if primitive.name in _PLAIN | _ON_CUDA else None
        if ours:
            stock = rules.get(primitive) or common.get(primitive) or ours
            rule = functools.partial(_lower, ours, stock)
            rules[primitive] = dataclasses.replace(stock, rule=rule)
