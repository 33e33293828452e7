"""Passes JAX's custom call targets on to the plugin, and serves Python callbacks.

JAX keeps the CPU's handlers in a registry inside jaxlib and offers none of them through PJRT, so
they go through the plugin's own `XLA_FFI_GetApi`. The structures here are those of src/ffi/abi.h.
"""

import ctypes
import math
import traceback
from collections.abc import Mapping
from ctypes import POINTER, c_char_p, c_int, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from jax.errors import JaxRuntimeError

from . import _internals, _interrupts

_UNTYPED, _CALLS_CLIENT, _UNPACKED, _NULL_STREAM = 1 << 31, 1 << 30, 1 << 29, 1 << 28
_ON_HOST = 1 << 27
_INTERNAL = 13
_STAGES = ("instantiate", "prepare", "initialize", "execute")

# JAX gives every execution user data of this type: the program's Python callbacks.
_CALLBACKS_TYPE = c_int64(7357244197867843242)
_CALLBACK_TARGETS = ("xla_ffi_python_cpu_callback", "xla_ffi_partitioned_python_cpu_callback")
_BUFFER_CALLBACK_TARGET = "xla_buffer_python_cpu_callback"

_TOKEN = 17
_DTYPE_NAMES = {
    **{1: "bool", 2: "int8", 3: "int16", 4: "int32", 5: "int64", 6: "uint8", 7: "uint16"},
    **{8: "uint32", 9: "uint64", 10: "float16", 11: "float32", 12: "float64", 15: "complex64"},
    **{16: "bfloat16", 18: "complex128", 19: "float8_e5m2", 20: "float8_e4m3fn", 21: "int4"},
    **{22: "uint4", 23: "float8_e4m3b11fnuz", 24: "float8_e5m2fnuz", 25: "float8_e4m3fnuz"},
    **{26: "int2", 27: "uint2", 28: "float8_e4m3", 29: "float8_e3m4", 32: "float4_e2m1fn"},
    33: "float8_e8m0fnu",
    **({37: "float8_e5m3fnu"} if hasattr(ml_dtypes, "float8_e5m3fnu") else {}),
}
_DTYPES = {code: np.dtype(getattr(ml_dtypes, name, name)) for code, name in _DTYPE_NAMES.items()}


def _plain(**fields: Any) -> Any:
    return type("Struct", (ctypes.Structure,), {"_fields_": list(fields.items())})


def _sized(**fields: Any) -> Any:
    return _plain(struct_size=c_size_t, extension_start=c_void_p, **fields)


def _fill(struct: Any, *values: Any) -> Any:
    return struct(ctypes.sizeof(struct), None, *values)


_Span = _plain(ptr=c_char_p, len=c_size_t)
_Version = _sized(major=c_int, minor=c_int)
_Buffer = _sized(dtype=c_int, data=c_void_p, rank=c_int64, dims=POINTER(c_int64))
_Buffers = _sized(size=c_int64, types=c_void_p, items=POINTER(POINTER(_Buffer)))
_Index = _plain(dtype=c_int, value=POINTER(c_uint64))
_Attrs = _sized(size=c_int64, types=c_void_p, names=c_void_p, items=POINTER(POINTER(_Index)))
_Frame = _sized(api=c_void_p, ctx=c_void_p, stage=c_int, args=_Buffers, rets=_Buffers, attrs=_Attrs)
_Callbacks = _plain(items=POINTER(ctypes.py_object), count=c_uint32)

_ErrorArgs = _sized(error=c_void_p, message=c_char_p, code=c_int)
_CreateErrorArgs = _sized(message=c_char_p, code=c_int)
_UserDataArgs = _sized(ctx=c_void_p, type_id=POINTER(c_int64), data=POINTER(_Callbacks))
_TargetArgs = _sized(name=_Span, platform=_Span, bundle=c_void_p * 5, traits=c_uint32)
_TypeArgs = _sized(name=_Span, type_id=c_void_p, type_info=c_void_p)

# These calls are short, so they keep the GIL.
_Call = ctypes.PYFUNCTYPE(c_void_p, c_void_p)
_Api = _sized(
    version=_Version,
    internal_api=c_void_p,
    create_error=_Call,
    describe_error=_Call,
    destroy_error=_Call,
    register_target=_Call,
    get_stream=_Call,
    register_type=_Call,
    get_user_data=_Call,
)

_capsule_name = ctypes.PYFUNCTYPE(c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _address(capsule: object) -> int | None:
    return None if capsule is None else int(_capsule_pointer(capsule, _capsule_name(capsule)))


def _span(text: str) -> Any:
    data = text.encode()
    return _Span(data, len(data))


def _view(buffer: Any) -> Any:
    """An array over the buffer's memory, which lasts only as long as the call. None for a token."""
    if buffer.dtype == _TOKEN:
        return None
    dtype, shape = _DTYPES[buffer.dtype], buffer.dims[: buffer.rank]
    size = math.prod(shape) * dtype.itemsize
    if not size:
        return np.empty(shape, dtype)
    memory: Any = (ctypes.c_char * size).from_address(buffer.data)
    return np.ndarray(shape, dtype, memory)


def _run_callback(callback: Any, frame: Any) -> None:
    operands = [_view(frame.args.items[i].contents) for i in range(frame.args.size)]
    for operand in operands:
        if operand is not None:
            operand.flags.writeable = False
    values = callback(*operands)
    for i, value in zip(range(frame.rets.size), values, strict=True):
        if (result := _view(frame.rets.items[i].contents)) is not None:
            result[...] = value


def _refuse_null_stream() -> None:
    """jaxlib would crash on an error of ours, so `ctx.stream` gets null and fails here instead."""
    original = _internals.callback_stream

    def stream(context: object) -> int:
        if address := original.fget(context):
            return int(address)
        raise JaxRuntimeError(  # As XLA begins it, which programs match.
            "INVALID_ARGUMENT: XLA FFI GPU context is not available: the CPU has no stream"
        )

    _internals.replace("callback_stream", property(stream))


class _Bridge:
    """jaxlib hears of each registration first, so that it checks them and stock XLA has them."""

    def __init__(self, plugin: Path, platform: str, callbacks: Mapping[int, Any] | None) -> None:
        self._platform = platform
        self._callbacks = callbacks
        get_api = ctypes.PyDLL(str(plugin)).XLA_FFI_GetApi
        get_api.restype = POINTER(_Api)
        self._api = get_api().contents
        self._handler = _interrupts.install(plugin, self._serve_callback)
        self._names: set[str] = set()

    def install(self) -> None:
        # jaxlib's own handler for these needs a state from a stage that jaxlib does not give out.
        for name in _CALLBACK_TARGETS:
            self._add_target(name, {"execute": self._handler}, _CALLS_CLIENT | _UNPACKED | _ON_HOST)

        if self._platform != "Host":
            self._install_for_gpu()
            return
        self._intercept("cpu")
        # What is left was registered inside jaxlib.
        for name, target in _internals.custom_call_targets("Host").items():
            if name == _BUFFER_CALLBACK_TARGET:
                self._add_capsules(name, target, _CALLS_CLIENT | _UNPACKED | _NULL_STREAM)
            elif name not in self._names:
                self._add_capsules(name, target, 0 if isinstance(target, dict) else _UNTYPED)
        _refuse_null_stream()

    def _install_for_gpu(self) -> None:
        for name, target, api_version in _internals.lapack_targets()["cpu"]:
            if api_version:
                self._add_capsules(name, target, _ON_HOST)

        # JAX's own plugin for the platform may have come first, and jaxlib keeps only one handler.
        earlier = _internals.target_handlers.get(self._platform)
        self._intercept(self._platform)
        if earlier:

            def register_with_both(*registration: Any) -> None:
                earlier(*registration)
                self._register_target(*registration)

            _internals.target_handlers[self._platform] = register_with_both

    def _intercept(self, platform: str) -> None:
        _internals.intercept_types(platform, self._register_type)
        _internals.intercept_targets(platform, self._register_target)

    def _check(self, call: Any, args: Any) -> None:
        if error := call(ctypes.byref(args)):
            details = _fill(_ErrorArgs, error)
            self._api.describe_error(ctypes.byref(details))
            message = details.message.decode(errors="replace")
            self._api.destroy_error(ctypes.byref(details))
            raise RuntimeError(message)

    def _add_target(self, name: str, stages: Mapping[str, int | None], traits: int) -> None:
        bundle = tuple(stages.get(stage) for stage in _STAGES)
        args = _fill(_TargetArgs, _span(name), _span(self._platform), bundle, traits)
        self._check(self._api.register_target, args)
        self._names.add(name)

    def _add_capsules(self, name: str, target: Any, traits: int) -> None:
        capsules = target if isinstance(target, Mapping) else {"execute": target}
        self._add_target(name, {stage: _address(c) for stage, c in capsules.items()}, traits)

    def _register_target(
        self, name: str | bytes, target: Any, platform: str, api_version: int, traits: int
    ) -> None:
        if self._platform == "Host":
            _internals.register_target(name, target, platform, api_version, traits)
        text = name.decode() if isinstance(name, bytes) else name
        self._add_capsules(text, target, int(traits) | (0 if api_version else _UNTYPED))

    def _register_type(self, name: str, registration: Any) -> None:
        _internals.register_type(name, registration)  # Assigns the id.
        capsules = registration if isinstance(registration, Mapping) else {"type_id": registration}
        pointers = (_address(capsules.get(key)) for key in ("type_id", "type_info"))
        self._check(self._api.register_type, _fill(_TypeArgs, _span(name), *pointers))

    def _serve_callback(self, address: int) -> int:
        """Returns an error's address, or 0."""
        try:
            frame = _Frame.from_address(address)
            _run_callback(self._find_callback(frame), frame)
        except KeyboardInterrupt:
            raise  # The plugin raises it again in the program's caller.
        except BaseException:
            message = f"CpuCallback error calling callback: {traceback.format_exc().rstrip()}"
            args = _fill(_CreateErrorArgs, message.encode(errors="replace"), _INTERNAL)
            return int(self._api.create_error(ctypes.byref(args)))
        return 0

    def _find_callback(self, frame: Any) -> Any:
        index = frame.attrs.items[0].contents.value[0] if frame.attrs.size == 1 else None
        if self._callbacks is not None:
            if index is None or index not in self._callbacks:
                raise IndexError(
                    f"the program calls #{index}, which is no callback of this process"
                )
            return self._callbacks[index]
        args = _fill(_UserDataArgs, frame.ctx, ctypes.pointer(_CALLBACKS_TYPE))
        self._check(self._api.get_user_data, args)
        callbacks = args.data.contents
        if index is None or index >= callbacks.count:
            raise IndexError(f"the program has {callbacks.count} callbacks, but calls #{index}")
        return callbacks.items[index]


def install(
    plugin: Path, platform: str = "Host", callbacks: Mapping[int, Any] | None = None
) -> None:
    """Call once, before stock XLA's client is made: the first to ask gets the registrations.

    A program's callbacks are looked up in `callbacks`, or else in what its execution is given.
    """
    _Bridge(plugin, platform, callbacks).install()
