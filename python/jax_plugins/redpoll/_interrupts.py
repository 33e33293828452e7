"""Lets Ctrl-C end a wait inside the plugin. The other half is src/pjrt/python.c."""

import ctypes
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from jax.errors import JaxRuntimeError


def install(plugin: Path, serve_callback: Callable[[int], int]) -> int:
    """Returns the address of an FFI handler that passes its call frame to `serve_callback`."""
    attach = ctypes.PyDLL(str(plugin)).redpoll_attach_python
    attach.argtypes, attach.restype = (ctypes.c_void_p, ctypes.py_object), ctypes.c_void_p
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(serve_callback))  # The plugin keeps it for ever.
    handler = attach(threading.main_thread().ident, serve_callback)
    if not handler:
        raise RuntimeError("redpoll cannot find CPython's functions in this process")

    # An interrupted read fails, and KeyboardInterrupt is raised at Python's next instruction.
    # With one in here, it takes the place of the error before any `except` can see that.
    error_type: Any = JaxRuntimeError
    initialize = error_type.__init__
    error_type.__init__ = lambda *arguments, **keywords: initialize(*arguments, **keywords)
    return int(handler)
