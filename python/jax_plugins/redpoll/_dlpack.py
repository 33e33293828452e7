"""Lets `from_dlpack` copy.

jaxlib copies with an option that the PJRT C API lacks, so every import that is not a view would
fail: one with `copy=True`, and one from a misaligned address.
"""

from typing import Any

import jax
import numpy as np

from . import _internals

_CPU = (1, 0)


class _Producer:
    """Offers NumPy a capsule that jaxlib has refused, and so has not consumed."""

    def __init__(self, capsule: object) -> None:
        self._capsule = capsule

    def __dlpack__(self, **_: object) -> Any:
        return self._capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CPU


def install() -> None:
    original = _internals.import_dlpack

    def import_tensor(
        capsule: object, device: Any, stream: int | None, copy: bool | None = None, *rest: Any
    ) -> Any:
        if copy is False or "redpoll" not in device.client.platform_version:
            return original(capsule, device, stream, copy, *rest)
        try:
            # After the type of device may come a layout. JAX copies to that itself if we do not.
            view = original(capsule, device, stream, False, *rest[:1])
        except jax.errors.JaxRuntimeError as error:
            if "is not aligned to" not in str(error):
                raise
            producer: Any = _Producer(capsule)
            return jax.device_put(np.from_dlpack(producer), device)
        return jax.device_put(view, device, may_alias=False) if copy else view

    _internals.replace("import_dlpack", import_tensor)
