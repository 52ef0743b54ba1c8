"""The manual's examples run, and its links lead somewhere.

A page's blocks run in order, in one namespace and an empty folder. A block whose first line is a comment
with a file's name is saved as that file. `console` blocks are run; `sh` and `py` blocks are only shown.
"""

import re
import shlex
import sys
from pathlib import Path

import pytest

from qgnn.cli import main

ROOT = Path(__file__).parent.parent
PAGES = pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```$", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES.args[1] if {"python", "console"} & {kind for kind, _ in blocks(page)}],
    ids=lambda page: page.name,
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    scope = {"__name__": "example"}
    for kind, text in blocks(page):
        if named := re.match(r"# (\w+\.(?:py|yaml))\n", text):
            Path(named[1]).write_text(text, encoding="utf-8")
        elif kind == "python":
            exec(compile(text, page.name, "exec"), scope)
        elif kind == "console":
            for command in re.findall(r"^\$ qgnn (.*)", text.replace("\\\n", ""), re.MULTILINE):
                assert main(shlex.split(command, comments=True)) == 0, command


@PAGES
def test_links_lead_to_files_and_headings(page):
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text(encoding="utf-8")):
        name, _, anchor = target.partition("#")
        linked = page.parent / name if name else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-") for text in headings], (
                target
            )
