"""MkDocs calls these. The site mirrors the repository, so a page's links work in both.

It starts from the README and docs/, and takes in whatever they link to.
"""

import os
import posixpath
import re
import sys
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files
from pygments.formatters import HtmlFormatter

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

from manual.reference import Reference  # noqa: E402

_CODE_OR_LINK = re.compile(r"^```.*?^```|(?<=\]\()(?!\w+:)([^)#\s]+)", re.DOTALL | re.MULTILINE)
_SHOWN_AS_TEXT = {".py": "python", ".toml": "toml", ".txt": "text", ".wgsl": "wgsl", "": "text"}


def _address(path: Path) -> str:
    relative = Path(os.path.relpath(path, ROOT)).as_posix()
    if path.is_dir():
        return f"{relative}/README.md"
    return f"{relative}.md" if path.suffix in _SHOWN_AS_TEXT else relative


def _markdown(path: Path) -> str:
    """A page as it is, a folder as a list, and any other text as a listing."""
    if path.is_dir():
        inside = [each for each in sorted(path.iterdir()) if each.suffix in _SHOWN_AS_TEXT]
        names = [each.name for each in inside if not re.match(r"\.|__pycache__|__init__", each.name)]
        return "\n".join([f"# {path.name}/\n", *(f"- [`{name}`]({name})" for name in names)])
    text = path.read_text(encoding="utf-8")
    if path.suffix == ".md":
        return text
    return f"# `{path.name}`\n\n````{_SHOWN_AS_TEXT[path.suffix]}\n{text}\n````\n"


def _gather(config: Any, starts: list[Path]) -> list[File]:
    """Pages in the order in which they are first linked to."""
    found: list[File] = []
    waiting = list(starts)
    for path in waiting:
        address = _address(path)
        if not address.endswith(".md"):
            found.append(File.generated(config, address, abs_src_path=str(path)))
            continue

        def follow(link: re.Match[str], path: Path = path) -> str:
            target = Path(os.path.normpath((path if path.is_dir() else path.parent) / (link[1] or "")))
            if not (link[1] and target.exists() and ROOT in target.parents):
                return link[0]  # A broken link is left for MkDocs to report.
            target = target / "README.md" if (target / "README.md").exists() else target
            if target not in waiting:
                waiting.append(target)
            return posixpath.relpath(_address(target), posixpath.dirname(_address(path)) or ".")

        found.append(File.generated(config, address, content=_CODE_OR_LINK.sub(follow, _markdown(path))))
    return found


def on_files(files: Files, config: Any) -> Files:
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    listed = re.findall(r"\]\((docs/[^)#]+)", readme.partition("## Manual")[2])
    pages = [f"docs/{path.name}" for path in sorted(ROOT.glob("docs/*.md"))]
    pages.sort(key=lambda page: listed.index(page) if page in listed else len(listed))
    others = ["CONTRIBUTING.md", "benchmarks/README.md"]
    reference = list(Reference().pages())
    config.nav = [
        {"Serried": "README.md"},
        {"Manual": pages},
        {"Reference": [{title: address} for title, address, _ in reference]},
        {"Examples": "examples/README.md"},
        {"Development": others},
    ]
    examples = ROOT / "examples" / "README.md"
    starts = [ROOT / each for each in ["README.md", *pages, *others]]
    return Files(
        [each for each in files if each.src_dir != config.docs_dir]  # The theme's.
        + [File.generated(config, "code.css", content=HtmlFormatter().get_style_defs(".highlight"))]
        + _gather(config, [*starts, examples if examples.exists() else examples.parent])
        + [File.generated(config, address, content=text) for _, address, text in reference]
    )
