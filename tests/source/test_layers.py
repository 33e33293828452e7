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


def test_includes_go_only_downwards():
    layers = stated_layers()
    includes = [
        (path.relative_to(SOURCES), header)
        for path in SOURCES.rglob("*.[ch]")
        for header in re.findall(r'^\s*#\s*include\s+"(.*?)"', path.read_text(), re.MULTILINE)
    ]
    assert len(includes) > 500
    assert not [
        f"{path} includes {header}"
        for path, header in includes
        if ".." in header or header.split("/")[0] not in layers[path.parts[0]]
    ]
