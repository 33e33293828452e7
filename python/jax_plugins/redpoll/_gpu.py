"""Offers JAX the backends redpoll_cuda, redpoll_rocm and redpoll_opencl. See docs/gpu.md."""

import functools
import importlib.util
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from . import _internals

# How XLA spells each platform, where custom call targets are registered.
_XLA_NAMES = {"cuda": "CUDA", "rocm": "ROCM", "opencl": "opencl"}


def plugin_path(cpu_plugin: Path, platform: str) -> Path:
    return cpu_plugin.with_name(f"libredpoll_pjrt_{platform}.so")


def register(selected: Iterable[str], cpu_plugin: Path) -> None:
    """The backends keep their own names: JAX silently skips one named "cuda" if it sees no GPU."""
    for platform in _XLA_NAMES:
        if f"redpoll_{platform}" not in selected:
            continue
        make = functools.partial(_make_client, platform, plugin_path(cpu_plugin, platform))
        _internals.register_backend(f"redpoll_{platform}", make, priority=0, fail_quietly=False)
        if platform not in _internals.platforms_with_donation:
            # JAX lowers only for a platform that has a factory, and donates only on one it lists.
            _internals.register_backend(platform, make, priority=-1, fail_quietly=False)
            _internals.platforms_with_donation.append(platform)


def _nvidia_folders() -> list[str]:
    """NVIDIA's packages put their libraries where the system's loader does not look."""
    spec = importlib.util.find_spec("nvidia")
    roots = [Path(root) for root in (spec and spec.submodule_search_locations) or ()]
    return [str(folder) for root in roots for folder in sorted(root.glob("*/lib"))]


def _make_client(platform: str, path: Path) -> Any:
    from . import _ffi, _gpu_lowering

    name = f"redpoll_{platform}"
    if not _internals.is_plugin_loaded(name):
        if not path.is_file():
            raise FileNotFoundError(f"redpoll's plugin for {platform} is not at {path}")
        if platform == "cuda":
            folders = [*os.environ.get("REDPOLL_CUDA_PATH", "").split(":"), *_nvidia_folders()]
            os.environ["REDPOLL_CUDA_PATH"] = ":".join(filter(None, dict.fromkeys(folders)))
        _internals.load_plugin(name, str(path))
        _ffi.install(path, _XLA_NAMES[platform], _gpu_lowering.callbacks)
        _gpu_lowering.install(platform)
    client = _internals.make_plugin_client(name, {})
    _internals.backends.setdefault(platform, client)  # JAX looks a device's backend up by this.
    return client
