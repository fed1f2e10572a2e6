"""`serried level`: what a file resolves to, with no need of the game's code."""

from __future__ import annotations

import argparse
import collections
import json
import os
import re
import sys
from typing import Any

from serried.ecs.errors import InvalidValue
from serried.ecs.files import decoded, read_bytes
from serried.kernels.garbage import collector_paused
from serried.levels.cells import Drawing, grid_rows
from serried.levels.config import KEYS, Config, read_pools
from serried.levels.draft import Draft, Resolved, described
from serried.levels.inheritance import Definitions
from serried.levels.legend import MAX_KEYS, Legend, read_legend
from serried.levels.level import read_level, require_no_gltf
from serried.levels.lines import MAX_BYTES, visible
from serried.levels.maps.document import MapDocument, MapOptions, ObjectItem
from serried.levels.maps.drafting import linked, names_of
from serried.levels.maps.reading import is_map, read_map
from serried.levels.names import folded
from serried.levels.pictures import is_picture

_SNIFFED = 1 << 16
_KINDS = "text", "grid", "config", "blueprints", "messages"


def add_command(commands: Any) -> None:
    parser = commands.add_parser("level", help="print what a level or a map resolves to")
    parser.add_argument("file", metavar="FILE", help="a level, or any of the files that go with one")
    parser.add_argument("--archetypes", action="append", default=[], metavar="F", help="may be given again")
    parser.add_argument("--blueprints", metavar="F")
    parser.add_argument("--legend", metavar="F", help="for a picture or a grid, in TOML")
    parser.add_argument("--kind", choices=_KINDS, help="default: told by the content")
    parser.add_argument("--json", action="store_true", help="print JSON")
    add_map_options(parser)
    parser.set_defaults(run=run)


def add_map_options(parser: Any) -> None:
    parser.add_argument(
        "--level", action="append", metavar="NAME", help="of an LDtk project; may be given again"
    )
    parser.add_argument("--project", metavar="FOLDER", help="a map may refer to any file in it")


def map_options(given: argparse.Namespace) -> MapOptions:
    return MapOptions(levels=given.level, project=given.project)


@collector_paused()
def run(options: argparse.Namespace) -> None:
    result = _resolve(
        options.file,
        options.kind,
        options.archetypes,
        options.blueprints,
        options.legend,
        map_options(options),
    )
    output = _as_json(result) if options.json else _as_text(result)
    try:
        print(
            output.encode(encoding := sys.stdout.encoding or "utf-8", "replace").decode(encoding), flush=True
        )
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _resolve(
    path: Any, kind: str | None, archetypes: list[Any], blueprints: Any, legend: Any, options: MapOptions
) -> dict[str, Any]:
    require_no_gltf(path)
    if is_map(path) and kind in (None, "text") and not legend:
        return _map_result(read_map(path, options), Definitions(archetypes, blueprints))
    kind, text = _sniffed(path, kind or ("grid" if legend else None))
    if kind == "messages":
        return {"entities": [], "messages": {name: pool.size for name, pool in read_pools(path).items()}}
    if kind == "blueprints":
        types = Definitions(blueprints=path).blueprints
        return {"entities": [], "blueprints": {each.type: list(each.components) for each in types}}
    if kind == "config":
        config = Config(path)
        archetypes = archetypes or ([config.archetypes] if config.archetypes else [])
        blueprints, legend = blueprints or config.blueprints, legend or config.legend
        result = _resolve(config.level, "grid" if legend else "text", archetypes, blueprints, legend, options)
        keys = "variant", "controlled_delta_time", "game_loop_max_repetitions"
        pools = read_pools(config.messages) if config.messages else {}
        messages = {name: pool.size for name, pool in pools.items()}
        return result | {"config": {key: getattr(config, key) for key in keys}, "messages": messages}
    needs_prefabs = bool(legend and (archetypes or blueprints))
    legend = read_legend(legend) if legend else _own_legend(text, path) if kind == "grid" else None
    definitions = Definitions(archetypes, blueprints)
    return _result(*read_level(path, definitions, legend, needs_prefabs=needs_prefabs))


def _sniffed(path: Any, kind: str | None) -> tuple[str, str]:
    data = read_bytes(path, MAX_BYTES)
    if is_picture(data):
        return "picture", ""
    if os.fsdecode(path).lower().endswith(".png"):
        raise InvalidValue(f"{os.fsdecode(path)} is not a picture: it does not start as a PNG does")
    text = visible(decoded(data, os.fsdecode(path)))
    # By their content alone, these two could as well be levels that lack their colons.
    name = os.path.basename(path).casefold()
    if kind is None and ":" not in text and ("blueprint" in name or "message" in name):
        kind = "blueprints" if "blueprint" in name else "messages"
    return kind or _kind_of(text.lstrip()[:_SNIFFED]), text


def _kind_of(start: str) -> str:
    """In doubt it is text, whose parser will say what is wrong. Any text at all would pass for a grid."""
    lines = [line.strip() for line in start.split("\n") if line.strip()]
    statements = [line for line in lines if not line.startswith(("#", "//"))]
    first_words = [folded(line.split()[0].rstrip(":")) for line in statements]
    is_indented = re.search(r"\n[^\S\n]++[^\s#/]", start) and any(":" in line for line in statements)
    has_level = any(KEYS.get(word, ("",))[0] == "level" for word in first_words)
    if has_level and not is_indented and not any(re.search(r":\s", line) for line in statements):
        return "config"
    if not lines or any(re.fullmatch(r"[\w@][^:#]*+:\s*+[\w\[][^#]*", line) for line in statements[:1]):
        return "text"
    # A grid repeats a few characters, and words do not.
    runs = re.findall(r"[^\W\d_]{3,}", start)
    letters = sum(len(run) for run in runs if len(set(run)) > 2 and not re.search(r"(.)\1\1", run))
    is_wordy = letters > 0.25 * len("".join(start.split()))
    return "text" if is_wordy or (statements and ":" in statements[0] and "#" not in start) else "grid"


def _own_legend(text: str, path: Any) -> Legend:
    """Each character is its own type, but `#`, which is wall."""
    characters = sorted(set("".join(grid_rows(text, os.fsdecode(path))[1])) - {" "})
    if len(characters) >= MAX_KEYS:
        raise InvalidValue(
            f"{os.fsdecode(path)} has {len(characters):,} different characters, too many for a grid"
        )
    return Legend({each: each for each in characters} | {"#": "Wall"}, merge=["Wall"])


def _result(draft: Draft, drawing: Drawing | None) -> dict[str, Any]:
    entities: list[Any] = [None] * len(draft.names)
    for resolved, members, _ in draft.groups:
        sections = {name: section.properties for name, section in resolved.components.items()}
        for member, components in zip(members.tolist(), described(draft, sections, members), strict=True):
            entities[member] = {
                "name": draft.names[member],
                "type": draft.types[member],
                "components": components,
            }
    if drawing is None or draft.centres is None:
        return {"entities": entities}
    for entity, piece, centre in zip(
        entities, drawing.pieces[:, 1:].tolist(), draft.centres.tolist(), strict=True
    ):
        entity |= dict(zip(("column", "row", "width", "height"), piece, strict=True), position=centre)
    unmatched = [each._asdict() for each in drawing.unmatched]
    return {"width": drawing.size[0], "height": drawing.size[1], "entities": entities, "unmatched": unmatched}


def _map_result(document: MapDocument, definitions: Definitions) -> dict[str, Any]:
    found: dict[str, list[Any]] = {"layers": [], "images": [], "entities": []}
    named, scale = list(zip(document.items, names_of(document.items), strict=True)), document.pixels_per_unit
    links = {item.key: name for item, name in named if isinstance(item, ObjectItem)}
    for item, name in named:
        more = {"position": [item.position[0] / scale, 0.0 - item.position[1] / scale, 0.0]}
        rest = (
            ({"level": item.level} if item.level else {})
            | more
            | {"properties": linked(item.properties, links)}
        )
        if isinstance(item, ObjectItem):
            prefab = definitions.prefab(item.kind) or Resolved(item.kind, {})
            components = {
                component: {key: value.text for key, value in section.properties.items()}
                for component, section in prefab.components.items()
            }
            entity = {"name": name, "type": prefab.type, "components": components, "layer": item.look.layer}
            size = [each / scale for each in item.size]
            found["entities"].append(entity | {"shape": item.shape, "size": size} | rest)
        elif item.is_image:
            found["images"].append({"name": item.name} | rest)
        else:
            width, height = item.grid.size
            count = int(item.grid.cells.reshape(-1, width * height).any(axis=0).sum())
            found["layers"].append(
                {"name": item.name, "tiles": count, "width": width, "height": height} | rest
            )
    return found | {"properties": linked(document.properties, links)}


def _as_json(result: dict[str, Any]) -> str:
    """With a line for each entity."""

    def spelt(value: Any) -> str:
        if isinstance(value, list) and value:
            return "[\n  " + ",\n  ".join(map(json.dumps, value)) + "\n]"
        return json.dumps(value)

    return "{" + ", ".join(f'"{key}": {spelt(value)}' for key, value in result.items()) + "}"


def _as_text(result: dict[str, Any]) -> str:
    if "width" in result:
        lines = [f"{result['width']} x {result['height']} cells"]
        counts, cells = collections.Counter[str](), collections.Counter[str]()
        for entity in result["entities"]:
            counts[entity["type"]] += 1
            cells[entity["type"]] += entity["width"] * entity["height"]
        lines += [f"{counts[kind]:>7,} {kind}, over {cells[kind]:,} cells" for kind in counts]
        for stray in result["unmatched"]:
            lines.append(
                "{key} matches no key in {cells:,} cells, the first at ({column}, {row})".format(**stray)
            )
        return "\n".join(lines)
    lines = [f"# {key} {value}" for key, value in result.get("config", {}).items()]
    lines += [f"# a pool of {size:,} {name}" for name, size in result.get("messages", {}).items()]
    lines += [" ".join([kind, *components]) for kind, components in result.get("blueprints", {}).items()]
    for layer in result.get("layers", ()):
        where = f" of {layer['level']}" if "level" in layer else ""
        lines.append(
            "# the layer {name}{where}: {tiles:,} tiles in {width} x {height} cells".format(
                **layer, where=where
            )
        )
    for entity in result["entities"]:
        lines.append(f"{entity['name']} : {entity['type']}")
        for name, properties in entity["components"].items():
            lines += [f"    {name}", *(f"        {key} {text}" for key, text in properties.items())]
        lines.append("")
    return "\n".join(lines).rstrip()
