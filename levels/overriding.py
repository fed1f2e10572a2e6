"""One link of inheritance: a body laid over what its parent has."""

from __future__ import annotations

from serried.levels.draft import ComponentSection, Resolved, Value
from serried.levels.lines import mistake
from serried.levels.names import folded, shown
from serried.levels.syntax import MAX_PROPERTIES, LevelDocument, SourceLine


def _spelling(name: str, inherited: dict[str, ComponentSection] | dict[str, Value]) -> str:
    """The inherited name that this one overrides, or itself."""
    if name in inherited or not inherited:
        return name
    loose = folded(name)
    return next((each for each in inherited if folded(each) == loose), name)


def extended(base: Resolved, document: LevelDocument, entity: int, for_group: bool) -> Resolved:
    """`for_group` leaves the values to each member; otherwise this entity's own are handed down."""
    outline, source = document.outlines[document.outline_of[entity]], document.source
    header, first, depth = int(document.lines[entity]), int(document.first_value[entity]), base.depth + 1

    def overridden(section: ComponentSection, lines: list[SourceLine], is_flat: bool) -> ComponentSection:
        properties = dict(section.properties)
        for line in lines:
            key = _spelling(line.word, section.properties)
            if key in properties and properties[key].depth == depth:
                cause = f"{shown(line.word)} is already set on line {properties[key].line}"
                raise mistake(source, header + line.offset, cause)
            text, slot = document.values[first + line.slot], line.slot if for_group else -1
            properties[key] = Value(text, source, header + line.offset, depth, slot, is_flat)
        return section._replace(properties=properties)

    if not (outline.flat or outline.components):
        return base._replace(depth=depth)
    components = dict(base.components)
    if outline.flat:
        if not (base.has_blueprint and components):
            line = outline.flat[0]
            cause = f"{shown(line.word)} is a flat property, and no blueprint gives components to the type"
            advice = "Give a blueprints file, or indent it under a component"
            raise mistake(source, header + line.offset, f"{cause} {shown(base.type)}. {advice}")
        components = {name: overridden(each, outline.flat, True) for name, each in components.items()}
    named: dict[str, int] = {}
    for line in outline.components:
        given = line.word if line.slot < 0 else f"{line.word} {document.values[first + line.slot]}"
        name, at = _spelling(given, base.components), header + line.offset
        if ":" in given.rstrip(":"):
            raise mistake(source, at, f"{shown(given)} is indented; a header starts at the margin")
        if named.setdefault(name, at) != at:
            raise mistake(source, at, f"{shown(given)} is already given on line {named[name]}")
        components[name] = overridden(
            components.get(name, ComponentSection(source, at, {})), line.children, False
        )
    if sum(1 + len(section.properties) for section in components.values()) > MAX_PROPERTIES:
        cause = f"with what it inherits, it is past the limit of {MAX_PROPERTIES:,} components and properties"
        raise mistake(source, header, cause)
    return Resolved(base.type, components, depth, base.has_blueprint)
