"""Calls every slot of the plugin as a careless client would, and prints what was not refused.

Each argument struct has valid handles and ends at a guard page, so reading or writing past its
struct_size is a crash. Usage: pjrt_misuse.py PLUGIN STRUCTS_TSV
"""

import ctypes
import faulthandler
import json
import mmap
import sys
from collections import defaultdict
from pathlib import Path

faulthandler.enable()
FIELDS, SIZES = defaultdict(dict), {}
for line in Path(sys.argv[2]).read_text().splitlines()[1:]:
    struct, size, field, kind, offset, width = line.split("\t")
    SIZES[struct] = int(size) if size.isdigit() else 0
    FIELDS[struct][field] = (kind.removeprefix("const "), int(offset), int(width))

library = ctypes.CDLL(sys.argv[1])
library.GetPjrtApi.restype = ctypes.c_void_p
API = library.GetPjrtApi()
pages = mmap.mmap(-1, 2 * mmap.PAGESIZE)
GUARD = ctypes.addressof(ctypes.c_char.from_buffer(pages)) + mmap.PAGESIZE
assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(GUARD), mmap.PAGESIZE, 0) == 0


def word(address):
    return ctypes.c_uint64.from_address(address).value


def packed(struct, size, values):
    data = bytearray(max(size, SIZES[struct]))
    for field, value in (values | {"struct_size": size}).items():
        _, offset, width = FIELDS[struct][field]
        data[offset : offset + width] = value.to_bytes(width, "little")
    return bytes(data[:size])


def call(name, size=None, /, **values):
    """Returns whether it gave an error, and a function that reads a field."""
    struct = f"{name}_Args"
    size = size or SIZES[struct]
    start = (GUARD - size) & ~7
    ctypes.memmove(start, packed(struct, size, values), size)
    slot = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(
        word(API + FIELDS["PJRT_Api"][name][1])
    )
    return bool(slot(start)), lambda field: word(start + FIELDS[struct][field][1])


def ask(name, field, **values):
    is_error, read = call(f"PJRT_{name}", **values)
    assert not is_error, name
    return read(field)


def address(data):
    KEPT.append(ctypes.create_string_buffer(data))
    return ctypes.addressof(KEPT[-1])


KEPT = []
TEXT = b"func.func @main(%x: tensor<f32>) -> tensor<f32> { return %x : tensor<f32> }"
SOURCE = {
    "code": address(TEXT),
    "code_size": len(TEXT),
    "format": address(b"mlir"),
    "format_size": 4,
}
PROGRAM = address(packed("PJRT_Program", SIZES["PJRT_Program"], SOURCE))
SHAPE = address(packed("PJRT_ShapeSpec", SIZES["PJRT_ShapeSpec"], {"element_type": 11}))


def new_handles():
    client = ask("Client_Create", "client")
    device = ask("Client_LookupDevice", "device", client=client)
    loaded = ask("Client_Compile", "executable", client=client, program=PROGRAM)
    scalar = {"client": client, "device": device, "data": PROGRAM, "type": 11}
    buffer = ask("Client_BufferFromHostBuffer", "buffer", **scalar)
    memory = ask("Device_DefaultMemory", "memory", device=device)
    shapes = {"client": client, "shape_specs": SHAPE, "num_shape_specs": 1, "memory": memory}
    return {
        "PJRT_AsyncHostToDeviceTransferManager *": ask(
            "Client_CreateBuffersForAsyncHostToDevice", "transfer_manager", **shapes
        ),
        "PJRT_Client *": client,
        "PJRT_Device *": device,
        "PJRT_Memory *": memory,
        "PJRT_DeviceDescription *": ask(
            "Device_GetDescription", "device_description", device=device
        ),
        "PJRT_LoadedExecutable *": loaded,
        "PJRT_Executable *": ask(
            "LoadedExecutable_GetExecutable", "executable", loaded_executable=loaded
        ),
        "PJRT_Buffer *": buffer,
        "PJRT_Event *": ask("Buffer_ReadyEvent", "event", buffer=buffer),
    }


def misuse(name, size=None, /, deletes_buffer=False, **values):
    print(name, size, deletes_buffer, values, file=sys.stderr)
    handles = new_handles()
    if deletes_buffer:
        call("PJRT_Buffer_Delete", buffer=handles["PJRT_Buffer *"])
    fields = FIELDS[f"{name}_Args"]
    valid = {field: handles[kind] for field, (kind, _, _) in fields.items() if kind in handles}
    valid |= {field: 11 for field, (kind, _, _) in fields.items() if kind == "PJRT_Buffer_Type"}
    return call(name, size, **valid | values)[0]


report = {"calls": 0, "short": [], "oversized": [], "deleted": []}
for name in FIELDS["PJRT_Api"]:
    struct = f"{name}_Args"
    if struct not in FIELDS or name in ["PJRT_Error_Destroy", "PJRT_Error_Message"]:
        continue
    fields, is_refused = FIELDS[struct], misuse(name)
    shorter = [misuse(name, size) for size in range(8, SIZES[struct], 8)]
    if not all(shorter[:2]):
        report["short"].append(name)
    if misuse(name, SIZES[struct] + 256) != is_refused:
        report["oversized"].append(name)
    if name.startswith("PJRT_Buffer_") and not is_refused and misuse(name, deletes_buffer=True):
        report["deleted"].append(name.removeprefix("PJRT_Buffer_"))
    # A count without its array, and each handle null in turn.
    counts = [f for f, (kind, _, _) in fields.items() if kind in ["size_t", "int", "int64_t"]][1:]
    pointers = [f for f, (kind, _, _) in fields.items() if kind.endswith("*")]
    changes = [{f: 1} for f in counts] + [dict.fromkeys(counts, 1)] + [{f: 0} for f in pointers]
    for change in changes:
        misuse(name, **change)
    report["calls"] += 2 + len(shorter) + len(changes)
print(json.dumps(report))
