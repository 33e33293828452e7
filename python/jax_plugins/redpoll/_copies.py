"""Makes `jax.device_put(array, may_alias=False)` copy a NumPy array.

JAX lets the backend keep such an array all the same, and the plugin would use a large one in place.
"""

from typing import Any

import numpy as np

from . import _internals

_BORROWED_BYTES = 256 << 10  # As in src/runtime/tuning.h.


def _own(array: Any, sharding: Any, semantics: Any) -> Any:
    if array.nbytes < _BORROWED_BYTES or semantics != _internals.always_copy:
        return array
    client = next(iter(sharding.device_set)).client
    return np.array(array) if "redpoll" in client.platform_version else array


def install() -> None:
    handlers = _internals.upload_handlers
    original = handlers[np.ndarray]

    def upload(arrays: Any, shardings: Any, layouts: Any, semantics: Any) -> Any:
        return original(
            list(map(_own, arrays, shardings, semantics)), shardings, layouts, semantics
        )

    for kind, handler in handlers.items():
        if handler is original and issubclass(kind, np.ndarray):
            handlers[kind] = upload
