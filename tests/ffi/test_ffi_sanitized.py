"""tests/ffi/pjrt_ffi_test.c, with a sanitizer in the handlers and in all that runs a program."""

import platform
from pathlib import Path

import jaxlib
import pytest
from support import PLUGIN, ROOT, run


# `make sanitize` covers addresses too, in the whole library.
@pytest.mark.parametrize("sanitizer", ["thread", pytest.param("address", marks=pytest.mark.full)])
def test_execution_contexts_are_clean(sanitizer, tmp_path):
    flags, handlers = [f"-fsanitize={sanitizer}", "-pthread", "-w"], tmp_path / "handlers.so"
    headers = Path(jaxlib.__file__).parent / "include"
    source = ROOT / "tests/ffi/handlers.cc"
    run("c++", "-std=c++17", "-shared", "-fPIC", *flags, f"-I{headers}", source, "-o", handlers)

    sources = [ROOT / "tests/ffi/pjrt_ffi_test.c", ROOT / "tests/support/check.c"]
    for layer in ["runtime", "ffi", "pjrt"]:
        sources += (ROOT / "src" / layer).glob("*.c")
    flags += [
        "-std=c11",
        f"-I{ROOT / 'tests'}",
        f"-I{ROOT / 'src'}",
        "-D_GNU_SOURCE",
        '-DRP_VERSION="0"',
    ]
    libraries = [
        PLUGIN.parent / "libredpoll_core.a",
        PLUGIN.parent / "libredpoll_runtime.a",
        "-lm",
        "-ldl",
        "-Wl,--no-as-needed",
        "-lstdc++",
    ]
    test = tmp_path / "test"
    run("cc", *flags, f'-DHANDLERS_PATH="{handlers}"', *sources, *libraries, "-o", test)
    # A sanitizer's fixed addresses clash with the wider randomisation of recent kernels.
    assert " 0 failed" in run("setarch", platform.machine(), "-R", test)
