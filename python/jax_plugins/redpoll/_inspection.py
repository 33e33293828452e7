"""Calls the callbacks of `inspect_array_sharding` when redpoll has partitioned their program.

JAX puts a callback's address in the program. redpoll never calls what a program names, so here
those bytes are only the key to a callback that this process has lowered.
"""

import ctypes
import threading
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

from . import _internals

_callbacks: weakref.WeakValueDictionary[bytes, Callable[[Any], None]] = (
    weakref.WeakValueDictionary()
)
# By thread. On a thread that Python did not start, a `threading.local` ends with the callback.
_errors: dict[int, Any] = {}


@ctypes.CFUNCTYPE(ctypes.c_void_p, *[ctypes.c_void_p, ctypes.c_size_t] * 2)  # type: ignore[untyped-decorator]
def _inspect(key: int, key_bytes: int, sharding: int, sharding_bytes: int) -> int | None:
    try:
        if callback := _callbacks.get(ctypes.string_at(key, key_bytes)):
            proto = _internals.OpSharding()
            proto.ParseFromString(ctypes.string_at(sharding, sharding_bytes))
            callback(_internals.HloSharding.from_proto(proto))
    except BaseException as error:  # It cannot pass through the compiler.
        text = ctypes.create_string_buffer(repr(error).encode(errors="replace"))
        _errors[threading.get_ident()] = text
        return ctypes.addressof(text)
    return None


def install(plugin: Path) -> None:
    encode = _internals.encode_inspection

    def encode_and_keep(callback: Callable[[Any], None]) -> bytes:
        key: bytes = encode(callback)
        _callbacks[key] = callback
        return key

    _internals.replace("encode_inspection", encode_and_keep)
    ctypes.CDLL(str(plugin.resolve())).redpoll_set_inspector(_inspect)
