"""From what the files say to what each entity has, still as text: blueprints and parents applied."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence

import numpy as np

from serried.ecs.files import PathLike, read_text
from serried.kernels.records import Array
from serried.levels.draft import LABEL, ComponentSection, Draft, DraftGroup, Resolved, split_by
from serried.levels.lines import MAX_BYTES, entries, mistake
from serried.levels.names import Names, nearest, shown
from serried.levels.overriding import extended
from serried.levels.syntax import MAX_PROPERTIES, LevelDocument, numbered, parent_in, parse

MAX_DEPTH = 10_000
_MAX_LINKS_SHOWN = 24


Place = tuple[LevelDocument, int]


class Definitions:
    """The prefabs and the blueprints of a game. Every chain of parents has been checked."""

    def __init__(self, archetypes: Sequence[PathLike] = (), blueprints: PathLike | None = None) -> None:
        self.blueprints: list[Resolved] = []
        self._types = Names({})
        if blueprints is not None:
            self._read_blueprints(blueprints)
        self._blueprints_source = None if blueprints is None else os.fsdecode(blueprints)
        self._places: list[Place] = []
        self._prefabs = Names({})
        for path in archetypes:
            document = parse(read_text(path, MAX_BYTES), os.fsdecode(path))
            for entity, name in enumerate(document.names):
                if (first := self._prefabs.index.setdefault(name, len(self._places))) < len(self._places):
                    other, at = self._places[first]
                    cause = f"{shown(name)} is already defined at {other.source}:{other.lines[at]}"
                    raise mistake(document.source, document.lines[entity], cause)
                self._places.append((document, entity))
        self._family = _Inheritance(self, self._places, self._prefabs, outer=False)
        for number in range(len(self._places)):
            self._family.depth(number)

    def _read_blueprints(self, path: PathLike) -> None:
        lines: list[int] = []
        for line, name, rest in entries(path):
            source = os.fsdecode(path)
            components = rest.replace(",", " ").split()
            if ":" in name or ":" in rest:
                raise mistake(source, line, "a blueprint is 'Type Component1 Component2 ...', with no colon")
            if len(components) > MAX_PROPERTIES:
                raise mistake(source, line, f"a blueprint has at most {MAX_PROPERTIES:,} components")
            if (first := self._types.index.setdefault(name, len(lines))) < len(lines):
                raise mistake(source, line, f"{shown(name)} is already defined on line {lines[first]}")
            sections = {each: ComponentSection(source, line, {}) for each in components}
            if len(sections) < len(components):
                raise mistake(source, line, f"{shown(max(components, key=components.count))} is listed twice")
            lines.append(line)
            self.blueprints.append(Resolved(name, sections, has_blueprint=True))

    def names(self) -> Iterator[str]:
        yield from self._prefabs.index
        yield from (name for name in self._types.index if name not in self._prefabs.index)

    def prefab(self, name: str) -> Resolved | None:
        """A prefab, or else a blueprint."""
        if (number := self._prefabs.find(name)) is not None:
            return self._family.resolved(number)
        return self._blueprint(name)

    def _blueprint(self, name: str) -> Resolved | None:
        number = self._types.find(name)
        return None if number is None else self.blueprints[number]

    def root(self, document: LevelDocument, entity: int, *, needs_blueprint: bool = False) -> Resolved:
        """What an entity with no parent starts from. One that names its components has no blueprint."""
        kind, outline = document.kind(entity), document.outlines[document.outline_of[entity]]
        blueprint = self._blueprint(kind)
        if blueprint and outline.components and outline.components[0].slot >= 0:
            line = outline.components[0].children[0]
            cause = f"{shown(line.word)} is indented more than the property before it"
            raise mistake(document.source, document.lines[entity] + line.offset, cause)
        if blueprint and not outline.components:
            return blueprint._replace(type=kind)
        if self._blueprints_source is not None and (outline.flat or needs_blueprint):
            cause = f"{self._blueprints_source} has no type {shown(kind)}.{nearest(kind, self._types.index)}"
            raise mistake(document.source, document.lines[entity], cause)
        return Resolved(kind, {})

    def draft(self, document: LevelDocument) -> Draft:
        """A parent that is not a prefab may be another entity of the level."""
        family = _Inheritance(self, _SourcePlaces(document), Names(document.index), outer=True)
        is_flat = not any(each.components for each in document.outlines) and not any(
            map(parent_in, document.kinds)
        )
        # Types that bring nothing with them need no groups of their own.
        origins = numbered(
            (
                kind if parent_in(kind) or is_flat or self._blueprint(kind) else None
                for kind in document.kinds
            ),
            {},
        )
        is_label = np.array([name[0] == LABEL for name in document.names], np.bool_)
        keys = (document.outline_of * len(origins) + origins[document.kind_of]) * 2 + is_label
        types = np.fromiter(document.kinds, object, len(document.kinds))[document.kind_of]
        groups = []
        for members in _alike(document, split_by(keys)):
            first = int(members[0])
            if document.parent(first) is None:
                base = self.root(document, first, needs_blueprint=is_flat)
            else:
                family.depth(first)
                base = family.base(first)
                types[members] = base.type
            groups.append(DraftGroup(extended(base, document, first, for_group=True), members))
        names, index = document.names, document.index
        return Draft(
            document.source,
            names,
            index,
            types,
            groups,
            document.lines,
            document.values,
            document.first_value,
        )


def _alike(document: LevelDocument, groups: list[Array]) -> Iterator[Array]:
    """In a component's name with spaces, all but the first word was taken for a value."""
    for members in groups:
        outline = document.outlines[document.outline_of[members[0]]]
        if slots := [line.slot for line in outline.components if line.slot >= 0]:
            rests = document.values[document.first_value[members, None] + slots].tolist()
            yield from (members[part] for part in split_by(numbered(map(tuple, rests), {})))
        else:
            yield members


class _SourcePlaces:
    def __init__(self, document: LevelDocument) -> None:
        self._document = document

    def __getitem__(self, entity: int) -> Place:
        return self._document, entity


class _Inheritance:
    """Definitions that inherit from each other and, with `outer`, first from the prefabs. No recursion."""

    def __init__(
        self, owner: Definitions, places: list[Place] | _SourcePlaces, names: Names, outer: bool
    ) -> None:
        self._owner, self._places, self._names, self._outer = owner, places, names, outer
        self._parents: dict[int, int | Resolved | None] = {}
        self._depths: dict[int, int] = {}
        self._resolved: dict[int, Resolved] = {}

    def depth(self, start: int) -> int:
        """Check the chain above a definition."""
        chain: dict[int, None] = {}
        at: int | Resolved | None = start
        while isinstance(at, int) and at not in self._depths:
            if at in chain:
                raise self._broken(list(chain), "the parents form a cycle", self._name(at))
            chain[at] = None
            self._parents[at] = at_next = self._parent(at, chain)
            at = at_next
        depth = self._depths[at] if isinstance(at, int) else 0 if at is None else at.depth
        if depth + len(chain) > MAX_DEPTH:
            raise self._broken([start], f"a chain of parents has at most {MAX_DEPTH:,} links", "...")
        for depth_here, link in enumerate(reversed(chain), depth + 1):
            self._depths[link] = depth_here
        return self._depths[start]

    def _parent(self, at: int, chain: dict[int, None]) -> int | Resolved | None:
        document, entity = self._places[at]
        if (name := document.parent(entity)) is None:
            return None
        if self._outer and (prefab := self._owner.prefab(name)) is not None:
            return prefab
        if (number := self._names.find(name)) is not None:
            return number
        if (blueprint := self._owner._blueprint(name)) is not None:
            return blueprint
        known = list(self._owner.names())
        hint = nearest(name, known) if known else " No archetypes file was given, or it is empty."
        raise self._broken(list(chain), f"the parent {shown(name)} is not defined", name, hint)

    def _name(self, at: int) -> str:
        document, entity = self._places[at]
        return document.names[entity]

    def _broken(self, chain: list[int], cause: str, last: str, hint: str = "") -> Exception:
        links = [f"{name:.80}" for name in (*map(self._name, chain), last)]
        if len(links) > _MAX_LINKS_SHOWN:
            links[_MAX_LINKS_SHOWN // 2 : -_MAX_LINKS_SHOWN // 2] = ["..."]
        document, entity = self._places[chain[-1]]
        return mistake(document.source, document.lines[entity], f"{cause}: {' -> '.join(links)}.{hint}")

    def base(self, at: int) -> Resolved:
        parent = self._parents[at]
        if parent is None:
            return self._owner.root(*self._places[at])
        return self.resolved(parent) if isinstance(parent, int) else parent

    def resolved(self, start: int) -> Resolved:
        waiting = []
        at: int | Resolved | None = start
        while isinstance(at, int) and at not in self._resolved:
            waiting.append(at)
            at = self._parents[at]
        for link in reversed(waiting):
            self._resolved[link] = extended(self.base(link), *self._places[link], for_group=False)
        return self._resolved[start]
