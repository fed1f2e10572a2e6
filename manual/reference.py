"""The API reference, as Markdown: a page for each part of the engine."""

import html
import posixpath
import re
from collections.abc import Iterator

from manual.surface import HOOKS, Entry, Survey

# By the start of a module's name. The first that fits wins, and the rest are titled by their package.
_TITLES = {
    "ecs": "Worlds and systems",
    "kernels": "Vectors",
    "game": "Games",
    "systems.timers": "Games",
    "systems.transform": "Transforms",
    "systems.audio": "Sound",
    "systems.character": "Characters",
    "systems.volumes": "Voxels and terrain",
    "systems.voxel": "Voxels and terrain",
    "systems.terrain": "Voxels and terrain",
    "systems.worlds": "Many worlds",
    "systems.ai": "AI",
    "render.voxels": "Voxels and terrain",
    "render.animation": "Animation",
    "render.cameras": "Windows and cameras",
    "render.windows": "Windows and cameras",
    "render.gui": "GUI",
    "render": "Rendering",
    "config": "Levels",
}
_ONE_LINE = 84


def _title(entry: Entry) -> str:
    module = entry.module.removeprefix("serried.")
    fallback = module.removeprefix("systems.").partition(".")[0].capitalize()
    return next((title for start, title in _TITLES.items() if module.startswith(start)), fallback)


def _address(title: str) -> str:
    return f"reference/{title.lower().replace(' ', '-')}.md"


def _split(parameters: str) -> list[str]:
    parts, depth = [""], 0
    for letter in parameters:
        depth += (letter in "([") - (letter in ")]")
        parts[-1:] = [parts[-1], ""] if letter == "," and not depth else [parts[-1] + letter]
    return [each.strip() for each in parts]


def _code(name: str, signatures: list[str]) -> Iterator[str]:
    for signature in signatures:
        if len(name + signature) > _ONE_LINE:
            parameters, arrow, result = signature.partition(" -> ")
            lines = "".join(f"    {each},\n" for each in _split(parameters[1:-1]))
            signature = f"(\n{lines}){arrow}{result}"
        yield f"```python\n{name}{signature}\n```\n"


class Reference:
    def __init__(self) -> None:
        entries = sorted(Survey().entries, key=lambda each: (not each.is_exported, each.name.lower()))
        self._by_title: dict[str, list[Entry]] = {}
        self._links: dict[str, str] = {}
        for entry in entries:
            self._by_title.setdefault(_title(entry), []).append(entry)
            link = f"{posixpath.basename(_address(_title(entry)))}#{entry.name}"
            self._links[entry.name] = link
            if entry.name[0] != "s" or re.fullmatch(r"sr\.[A-Z]\w*", entry.name):
                self._links.setdefault(entry.name.removeprefix("sr."), link)

    def pages(self) -> Iterator[tuple[str, str, str]]:
        """The title, address and text of each."""
        index = ["# API reference\n", "Every public name, by subject. `sr` is `import serried as sr`.\n"]
        for title, entries in sorted(self._by_title.items()):
            names = (f"[`{each.name}`]({self._links[each.name]})" for each in entries if each.is_exported)
            index += [f"## {title}\n", ", ".join(names) + "\n"]
        yield "All names", "reference/index.md", "\n".join(index)
        for title, entries in sorted(self._by_title.items()):
            parts = [part for entry in entries for part in self._section(entry, entry.name)]
            yield title, _address(title), "\n".join([f"# {title}\n", *parts])

    def _linked(self, text: str) -> str:
        def link(name: re.Match[str]) -> str:
            return f"[{name[0]}]({self._links[name[1]]})" if name[1] in self._links else name[0]

        return re.sub(r"`([\w.]+)`", link, text)

    def _prose(self, doc: str) -> str:
        pieces = re.split(r"(^>>> .*(?:\n.+)*)", doc, flags=re.MULTILINE)
        pieces[::2] = map(self._linked, pieces[::2])
        pieces[1::2] = [f"\n```pycon\n{each}\n```\n" for each in pieces[1::2]]
        return "".join(pieces) + "\n"

    def _type(self, annotation: str) -> str:
        def spell(word: re.Match[str]) -> str:
            if target := self._links.get(word[0]) or self._links.get(f"sr.{word[0]}"):
                return f"[{word[0]}]({target})"
            return word[0] if word[0][0].isalnum() else f"&#{ord(word[0])};"

        return (
            f"<code>{re.sub(r'[A-Za-z0-9][A-Za-z0-9_]*|[^ ,.]', spell, annotation)}</code>"
            if annotation
            else ""
        )

    def _section(self, entry: Entry, name: str) -> Iterator[str]:
        yield f"## `{name}` {{#{name}}}\n"
        facts = [f"*{entry.kind.capitalize()}*" + f", `{entry.default}`" * bool(entry.default)]
        facts += [f"derived from {', '.join(f'`{each}`' for each in entry.bases)}"] * bool(entry.bases)
        facts += [f"comes with {', '.join(f'`{each}`' for each in entry.requires)}"] * bool(entry.requires)
        facts += ["reached through other names, and not in `sr`"] * (not entry.is_exported)
        yield self._linked(" · ".join(facts)) + "\n"
        yield from _code(name, entry.signatures)
        yield self._prose(entry.doc)
        members = [each for each in entry.members if each.name not in HOOKS or name == "sr.Asset"]
        methods = [each for each in members if each.kind.endswith("method")]
        nested = [each for each in members if each.kind == "class"]
        yield from self._table("Field", [each for each in members if each.kind == "field"])
        yield from self._table("Member", [each for each in members if each.kind == "value"])
        yield from self._table(
            "Attribute", [each for each in members if each.kind.endswith(("attribute", "property"))]
        )
        for method in methods:
            if method.name[0] != "_":
                yield f"### `{method.name}` {{#{name}.{method.name}}}\n"
                owner = f"{name}." if method.kind == "class method" else ""
                yield from _code(owner + method.name, method.signatures)
                yield self._prose(method.doc)
        if special := [f"`{each.name}`" for each in methods if each.name[0] == "_"]:
            yield f"Also {', '.join(special)}.\n"
        for each in nested:
            yield from self._section(each, f"{name}.{each.name}")

    def _table(self, heading: str, members: list[Entry]) -> Iterator[str]:
        columns = {
            heading: [f"`{each.name}`" for each in members],
            "Type": [self._type(each.annotation) for each in members],
            "Default" if heading == "Field" else "Value": [
                f"`{each.default}`" * bool(each.default) for each in members
            ],
            "Limits": [html.escape(each.limits) for each in members],
            "Meaning": [
                self._linked(" ".join(each.doc.partition(">>>")[0].split()))
                + " *Read-only.*" * each.kind.startswith("read-only")
                for each in members
            ],
        }
        if columns := {title: cells for title, cells in columns.items() if any(cells)}:
            rows = [list(columns), ["---"] * len(columns), *zip(*columns.values(), strict=True)]
            yield "".join(f"| {' | '.join(row)} |\n" for row in rows)
