"""Makes redpoll JAX's CPU backend, when JAX_PLATFORMS=redpoll or REDPOLL=1 asks for it.

JAX finds this package and calls `initialize` before it creates any backend. The plugin takes the
place of the backend named "cpu", because only under that name does JAX offer LAPACK, callbacks,
donation and DLPack. Unless redpoll is selected, nothing is loaded and nothing changes.
"""

import ctypes
import functools
import os
import re
import weakref
from pathlib import Path
from typing import Any, NoReturn

from . import _gpu, _internals

_NAME = "redpoll"
_STOCK_NAME = "xla_cpu"


def plugin_path() -> Path:
    """The PJRT plugin: the one that REDPOLL_PLUGIN names, or else the one in this package."""
    return Path(os.environ.get("REDPOLL_PLUGIN") or Path(__file__).parent / "libredpoll_pjrt.so")


def traffic() -> dict[str, int]:
    """The messages, collectives and bytes that this process has handed to MPI so far."""
    counts = (ctypes.c_int64 * 3)()
    ctypes.CDLL(str(plugin_path().resolve())).redpoll_count_traffic(counts)
    return dict(zip(("messages", "collectives", "bytes"), counts, strict=True))


def _platforms() -> list[str]:
    import jax

    return [name.strip() for name in (jax.config.values["jax_platforms"] or "").split(",")]


def _is_selected() -> bool:
    return _NAME in _platforms() or os.environ.get("REDPOLL", "") not in ("", "0")


def initialize() -> None:
    platforms = _platforms()
    names = [name for name in platforms if name.startswith(_NAME)] + ["cpu"] * _is_selected()
    if not names:
        return

    # JAX logs an exception from here and carries on with XLA, so whatever may fail waits for a
    # factory.
    if problem := _internals.find_problem():
        from jax.extend.backend import register_backend_factory

        for name in names + [_STOCK_NAME] * (_STOCK_NAME in platforms):
            register_backend_factory(name, functools.partial(_refuse, problem), fail_quietly=False)
        return
    _gpu.register(platforms, plugin_path())
    if not _is_selected():
        return

    _internals.register_backend("cpu", _make_client, priority=0, fail_quietly=False)
    if _STOCK_NAME in platforms:
        _internals.register_backend(
            _STOCK_NAME, _make_stock_client, priority=-1, fail_quietly=False
        )
    # As "gpu" stands for "cuda". The user's configuration stays as it was set.
    _internals.platform_aliases[_NAME] = [] if "cpu" in platforms else ["cpu"]


def _refuse(problem: str) -> NoReturn:
    raise RuntimeError(problem)


def _device_count() -> int:
    """JAX passes neither of its two settings to a plugin."""
    import jax

    if (count := jax.config.values["jax_num_cpu_devices"]) > 0:
        return int(count)
    flags = os.environ.get("XLA_FLAGS", "")
    counts = re.findall(r"--xla_force_host_platform_device_count=(\d+)", flags)
    return int(counts[-1]) if counts else 1


def _load_plugin() -> None:
    from . import _copies, _dlpack, _ffi, _half, _inspection, _partitioning, _ragged

    if _internals.is_plugin_loaded(_NAME):
        return
    path = plugin_path().resolve()
    if not path.is_file():
        raise FileNotFoundError(
            f"redpoll's plugin is not at {path}: install the package, or set REDPOLL_PLUGIN"
        )
    _internals.register_profiler(_internals.load_plugin(_NAME, str(path)))
    _ffi.install(path)
    _copies.install()
    _dlpack.install()
    _partitioning.install()
    _inspection.install(plugin_path())
    _ragged.install()
    _half.install()


def _make_client() -> Any:
    from . import _processes

    _load_plugin()
    options: dict[str, Any] = {"cpu_device_count": _device_count()}
    options |= _processes.prepare(plugin_path().resolve())
    client = _internals.make_plugin_client(_NAME, options)
    _leak_after_fork(client)
    return client


def _leak_after_fork(client: object) -> None:
    """Destroying a client joins jaxlib's threads, which crashes a forked child as it exits."""
    reference = weakref.ref(client)
    os.register_at_fork(
        after_in_child=lambda: ctypes.pythonapi.Py_IncRef(ctypes.py_object(reference()))
    )


def _make_stock_client() -> Any:
    _load_plugin()
    return _internals.make_stock_client()
