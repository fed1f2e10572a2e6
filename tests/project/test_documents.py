"""All code that the project shows is run: pages, docstrings and examples."""

import doctest
import importlib
import re
import subprocess
import sys

import numpy as np
import pytest

import serried as sr
from tests.project.sources import ROOT, SOURCES

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
WITH_DOCTESTS = sorted(name for name, text in SOURCES.items() if re.search(r"^ *>>> ", text, re.MULTILINE))


def code_of(page):
    return "\n".join(
        re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)
    )


@pytest.mark.parametrize("page", [page for page in PAGES if code_of(page)], ids=lambda page: page.name)
def test_a_pages_code_runs(page, tmp_path, request):
    if ".render(" in code_of(page):
        request.getfixturevalue("gpu")
    if "Network.host(" in code_of(page):
        pytest.importorskip("aioquic")
    (tmp_path / "page.py").write_text(code_of(page), encoding="utf-8")
    result = subprocess.run(
        [sys.executable, "-W", "error", "page.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_manual_mentions_every_public_name():
    words = set(re.findall(r"\w+", " ".join(page.read_text(encoding="utf-8") for page in PAGES)))
    assert sorted(set(sr.__all__) - words) == []


@pytest.mark.parametrize(
    ("namespace", "pages"),
    [
        ("ai", "ai navigation"),
        ("plugin", "plugins"),
        ("things", "things weapons turrets items parts movement"),
    ],
)
def test_a_namespaces_pages_mention_every_name_of_it(namespace, pages):
    text = " ".join((ROOT / "docs" / f"{page}.md").read_text(encoding="utf-8") for page in pages.split())
    assert sorted(set(getattr(sr, namespace).__all__) - set(re.findall(r"\w+", text))) == []


def test_the_gui_page_mentions_every_name_of_its_namespace():
    words = set(re.findall(r"\w+", (ROOT / "docs" / "gui.md").read_text(encoding="utf-8")))
    assert sorted(set(sr.gui.__all__) - words) == []


@pytest.mark.parametrize("module", WITH_DOCTESTS)
def test_docstring_examples_hold(module):
    names = {"sr": sr, "np": np, "__name__": "example"}
    result = doctest.testmod(importlib.import_module(module), extraglobs=names)
    assert result.attempted and not result.failed


@pytest.mark.parametrize("example", ["heat", *sorted(path.stem for path in ROOT.glob("examples/[!_]*.py"))])
def test_an_example_runs(example):
    is_game = any(
        "examples._launch" in each.read_text(encoding="utf-8") for each in ROOT.glob(f"examples/{example}.py")
    )
    command = sys.executable, "-m", f"examples.{example}", *["--headless", "--ticks=5"] * is_game
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0 and result.stdout, result.stderr
