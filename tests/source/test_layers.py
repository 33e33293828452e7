"""The sources keep to the table of layers in docs/architecture.md."""

import re

from support import ROOT

SOURCES = ROOT / "src"


def stated_layers():
    """For each folder, all that it may use. A row may name only the rows above it."""
    section = (ROOT / "docs/architecture.md").read_text().split("## Layers")[1].split("\n## ")[0]
    layers = {}
    for name, uses in re.findall(r"^\| `(\w+)` \|.*\|(.*)\|$", section, re.MULTILINE):
        direct = set(re.findall(r"`(\w+)`", uses))
        assert direct <= layers.keys(), f"`{name}` must come after {direct - layers.keys()}"
        layers[name] = {name}.union(*(layers[used] for used in direct))
    return layers


def test_table_lists_every_folder():
    assert stated_layers().keys() == {path.name for path in SOURCES.iterdir()}


def includes():
    found = [
        (path.relative_to(SOURCES), header)
        for path in SOURCES.rglob("*.[ch]")
        for header in re.findall(r'^\s*#\s*include\s+"(.*?)"', path.read_text(), re.MULTILINE)
    ]
    assert len(found) > 500
    return found


def test_includes_go_only_downwards():
    layers = stated_layers()
    assert not [
        f"{path} includes {header}"
        for path, header in includes()
        if ".." in header or header.split("/")[0] not in layers[path.parts[0]]
    ]


def test_kernels_know_no_machine():
    """`kernel` may use `plan`, and `plan` `target`, but that does not carry over."""
    layers = stated_layers()
    assert not {"cpu", "gpu", "jit", "runtime"} & layers["kernel"]
    assert "cpu" not in layers["gpu"] and "gpu" not in layers["cpu"]
    assert not [
        f"{path} includes {header}"
        for path, header in includes()
        if path.parts[0] == "kernel" and header.startswith("target/")
    ]


def test_subfolders_keep_apart():
    """Two subfolders of a layer share code through the folder above them, but for these."""
    allowed = {
        # Expansions and passes build their results through the simplifier.
        ("opt/expand", "opt/simplify"),
        ("opt/layout", "opt/simplify"),
        ("opt/passes", "opt/simplify"),
        # Both formats hold types or attributes as MLIR text.
        ("read/bytecode", "read/text"),
        ("read/hlo", "read/text"),
    }
    pairs = {(path.parts, tuple(header.split("/"))) for path, header in includes()}
    assert allowed == {
        ("/".join(user[:2]), "/".join(used[:2]))
        for user, used in pairs
        if len(user) > 2 and len(used) > 2 and user[0] == used[0] and user[1] != used[1]
    }
