"""The manual shows real output, and names only files and identifiers that exist.

REDPOLL_TEST_UPDATE=1 rewrites the output, for review.
"""

import fnmatch
import os
import re

import pytest
from support import COMMAND, ROOT, run

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
FOLDERS = ["src", "tests", "tools", "bench", "examples", "python", "docs", "cmake", ".ci"]
TREE = [path for folder in FOLDERS for path in (ROOT / folder).rglob("*")]

# Files of the reader's own, and of other projects.
NOT_OURS = {"NAME_test.c", "test_NAME.py", "pjrt_c_api.h"}

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def test_dumps_are_real_output(monkeypatch):
    monkeypatch.chdir(ROOT)
    page = ROOT / "docs/architecture.md"
    actual, count = re.subn(
        r"^(\$ redpoll (.*)\n)(?s:.*?)^```$",
        lambda shown: shown[1] + run(COMMAND, *shown[2].split()) + "```",
        page.read_text(),
        flags=re.MULTILINE,
    )
    assert count >= 5
    if os.environ.get("REDPOLL_TEST_UPDATE"):
        page.write_text(actual)
    assert page.read_text() == actual


def named_paths(text):
    """Paths from the root, wherever they stand, and source files that are quoted on their own."""
    rooted = rf"(?<![\w/.-])(?:{'|'.join(map(re.escape, FOLDERS))})/[\w/.*-]*"
    paths = re.findall(rooted, text) + re.findall(r"`([\w/*]+\.(?:c|h|cc|py))`", text)
    return {path.replace("TARGET", "*").rstrip("./") for path in paths} - NOT_OURS


@each_page
def test_paths_exist(page):
    tree = [f"/{path.relative_to(ROOT)}" for path in TREE] + [f"/{name}" for name in FOLDERS]
    assert not {p for p in named_paths(page.read_text()) if not fnmatch.filter(tree, f"*/{p}")}


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_identifiers_exist():
    name = r"\b(?:rp|RP|REDPOLL)_\w+"
    sources = [path for path in TREE if path.suffix in (".c", ".h", ".py")]
    sources += [ROOT / "CMakeLists.txt", ROOT / "Makefile"]
    known = set(re.findall(name, "\n".join(path.read_text() for path in sources)))
    assert not set(re.findall(name, "\n".join(page.read_text() for page in PAGES))) - known
