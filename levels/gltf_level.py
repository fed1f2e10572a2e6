"""A glTF scene as a level. Its nodes join the path of a text level at `staging`."""

from __future__ import annotations

import collections
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from serried.assets.decoder_process import DecoderProcess
from serried.assets.gltf.colliders import SHAPES
from serried.assets.gltf.document import GltfDocument, inside
from serried.assets.gltf.entities import EntityPlanner, NodeEntities, extras_of
from serried.assets.gltf.lights import ComponentValues, usual_white_lux
from serried.assets.gltf.scene import SceneGraph
from serried.ecs import Parent, World, checks, component, field
from serried.ecs.errors import InvalidValue, SerriedError
from serried.ecs.files import PathLike, on_disk
from serried.ecs.plugin import PARENT_FIELD, Field, Rejection, Schema, schema_of
from serried.kernels.garbage import collector_paused
from serried.kernels.records import Array
from serried.levels.draft import LABEL, ComponentSection, Draft, DraftGroup, Resolved, Value
from serried.levels.inheritance import Definitions
from serried.levels.level import Level
from serried.levels.lines import mistake
from serried.levels.names import Names, nearest, shown
from serried.levels.placing import place
from serried.levels.prefabs import Prefabs
from serried.levels.staging import ENABLED, TRANSFORM, EntityBatch, Stager, StagingPlan, defaults
from serried.levels.vocabulary import Vocabulary
from serried.render.animation.clip import Clip
from serried.render.cameras.camera import Camera
from serried.systems.transform.components import Transform

_MARK = "+"  # Before a key of `extras` that names a component.


@component
class GltfExtras:
    """The `extras` of a glTF node, which in Blender are an object's custom properties."""

    values: dict[str, Any] = field()


class GltfLevel(Level):
    """A `Level` from a glTF scene: each node is an entity, with its mesh, light, camera and `GltfExtras`.

    `colliders` is "mesh", "hull" or "box", for each mesh whose node's name asks for nothing else.
    `white_lux` is the light that makes a white surface white. `extras` are the scene's own.
    """

    def __init__(
        self,
        world: World,
        path: PathLike,
        prefabs: Prefabs | None = None,
        *,
        scene: int | str | None = None,
        variant: str | None = None,
        colliders: str | None = None,
        white_lux: float | None = None,
    ) -> None:
        self._scene, self._variant, self._has_prefabs = scene, variant, prefabs is not None
        self._colliders = None if colliders is None else checks.choice("`colliders`", colliders, SHAPES)
        self._white_lux = None if white_lux is None else checks.number("`white_lux`", white_lux, 1e-6, 1e12)
        self._films = not checks.instance("a level's world", world, World).query(Camera).count()
        self.extras: dict[str, Any] = {}
        super().__init__(world, path, prefabs)

    def __saved_as__(self) -> tuple[dict[str, Any], Any]:
        prefabs = self.prefabs if self._has_prefabs else None
        arguments = {"world": self.world, "path": self.path, "prefabs": prefabs, "scene": self._scene}
        options = {"variant": self._variant, "colliders": self._colliders, "white_lux": self._white_lux}
        return {**arguments, **options}, super().__saved_as__()[1]

    @collector_paused()
    def _load(self, definitions: Definitions) -> None:
        self._require_no_loop("load")
        with on_disk("load", self.path) as path:
            source = os.fspath(path)
        try:
            graph, planned, extras = self._read(path)
        except SerriedError as error:
            error.args = error.args if source in str(error) else (f"{source}: {error}",)
            raise
        vocabulary = Vocabulary(self.world, self.prefabs._aliases)
        drafter = _Drafter(source, planned, vocabulary, definitions if self._has_prefabs else None)
        draft = drafter.draft(self._films)
        stager = _NodeStager(
            self.world, draft, vocabulary, self.prefabs._keep_unknown, self._placed and self._placed.ids
        )
        stager.given, stager.clips = drafter.columns(self.world), set(graph.clips)
        batches = stager.batches((*TRANSFORM.fields, PARENT_FIELD))
        self._placed = place(self.world, draft.index, batches, self._placed)
        self._placed.ids.flags.writeable = False
        self._names, self._types, self.extras = Names(draft.index), draft.types, extras

    def _read(self, path: Path) -> tuple[SceneGraph, list[NodeEntities], dict[str, Any]]:
        with DecoderProcess() as decoder:
            graph = SceneGraph(document := GltfDocument(path, decoder, self._variant), self._scene)
            planner = EntityPlanner(graph, self._colliders, self._white_lux or usual_white_lux(document))
        with inside("its scene"):
            return graph, planner.planned, extras_of(graph.scene)


def _text(value: Any, target: Field | None) -> str:
    """As a text level would spell it."""
    if isinstance(value, dict) and "name" in value and not (target and target.is_object):
        value = value["name"]  # Blender's way to point at another object.
    return value if isinstance(value, str) else json.dumps(value)


class _Drafter:
    def __init__(
        self,
        source: str,
        planned: list[NodeEntities],
        vocabulary: Vocabulary,
        definitions: Definitions | None,
    ) -> None:
        self._source, self._vocabulary, self._definitions = source, vocabulary, definitions
        self._planned = planned
        self._counts = np.array([1 if each.name else len(each.pose[0]) for each in planned], np.int64)
        self._firsts = np.cumsum(self._counts) - self._counts
        self._instanced = {each.parent for each in planned if each.name is None and each.extras}
        self._place = f"{source}, node"  # A node's number stands where a line's would.

    def _components(self, each: NodeEntities) -> ComponentValues:
        parent: ComponentValues = {Parent: {}} if each.parent >= 0 else {}
        extras: ComponentValues = {GltfExtras: {"values": each.extras}} if each.extras and each.name else {}
        return {Transform: {}, **parent, **extras, **each.components}

    def draft(self, films: bool) -> Draft:
        """With `films`, its first camera is enabled."""
        names: list[str] = []
        groups: dict[Any, tuple[Resolved, list[int]]] = {}
        cameras = [each.node for each in self._planned if Camera in each.components]
        first_camera = min(cameras, default=None) if films else None
        for at, each in enumerate(self._planned):
            start, count = len(names), self._counts[at]
            names += (
                [each.name]
                if each.name
                else [f"{LABEL}{names[self._firsts[each.parent]]}#{n}" for n in range(count)]
            )
            # What a node with instances asks for goes to them.
            extras = {} if at in self._instanced else each.extras
            asked = {key: value for key, value in extras.items() if key == "prefab" or key.startswith(_MARK)}
            classes, is_off = (
                tuple(self._components(each)),
                Camera in each.components and each.node != first_camera,
            )
            if count:
                key = classes, is_off, json.dumps(asked) if asked else "", names[start].startswith(LABEL)
                if key not in groups:
                    groups[key] = self._resolved(names[start], each.node, classes, is_off, asked), []
                groups[key][1].extend(range(start, len(names)))
        index = {name: at for at, name in enumerate(names)}
        if len(index) < len(names):
            ((name, _),) = collections.Counter(names).most_common(1)
            raise InvalidValue(
                f"{self._source}: two entities would be called {shown(name)}; rename that node"
            )
        types, zeros = np.full(len(names), "", object), np.zeros(len(names), np.int64)
        found = [DraftGroup(resolved, np.array(members)) for resolved, members in groups.values()]
        for group in found:
            types[group.members] = group.resolved.type
        return Draft(self._source, names, index, types, found, zeros, np.empty(0, object), zeros)

    def _prefab(self, name: str, node: int, prefab: Any) -> Resolved:
        if prefab is None or self._definitions is None:
            return Resolved(prefab if isinstance(prefab, str) else "", {})
        if (resolved := self._definitions.prefab(prefab := _text(prefab, None))) is None:
            hint = nearest(prefab, self._definitions.names())
            raise mistake(self._place, node, f"{shown(name)}: there is no prefab {shown(prefab)}.{hint}")
        return resolved

    def _resolved(
        self, name: str, node: int, classes: tuple[type, ...], is_off: bool, asked: dict[str, Any]
    ) -> Resolved:
        base = self._prefab(name, node, asked.pop("prefab", None))
        sections = dict(base.components)

        def add(word: str, fields: dict[str, Any]) -> None:
            schema, old = self._vocabulary.find(word), sections.get(word)
            properties = dict(old.properties) if old else {}
            for key, value in fields.items():
                text = _text(value, self._vocabulary.field(schema, key) if schema else None)
                properties[key] = Value(text, self._place, node, base.depth + 1, -1, False)
            sections[word] = ComponentSection(self._place, node, properties)

        for cls in classes:
            add(schema_of(cls).name, {ENABLED: False} if cls is Camera and is_off else {})
        for key, value in asked.items():
            word = key.removeprefix(_MARK).strip()
            if "." in word and not self._vocabulary.find(word):
                word, _, inner = word.rpartition(".")
                add(word, {inner: value})
            elif value or isinstance(value, dict | str):
                add(word, value if isinstance(value, dict) else {})
        return base._replace(components=sections)

    def columns(self, world: World) -> dict[Field, tuple[Array, Array]]:
        """For each field that the file gives: a value for every entity, and which of them count."""
        planned, counts, total = self._planned, self._counts, int(self._counts.sum())
        given: dict[Field, dict[int, Any]] = collections.defaultdict(dict)
        for at, each in enumerate(planned):
            for cls, fields in self._components(each).items():
                for key, value in fields.items():
                    given[schema_of(cls).by_name[key]][at] = value
        parents = np.array([each.parent for each in planned], np.int64)
        owners = np.repeat(np.arange(len(planned)), counts)
        columns = {PARENT_FIELD: (-2 - self._firsts[parents][owners], parents[owners] >= 0)}
        for axis, target in enumerate(TRANSFORM.fields if total else ()):
            poses = np.vstack([each.pose[axis] for each in planned])
            columns[target] = self._checked(target, poses, owners), np.ones(total, np.bool_)
        for target, by_place in given.items():
            places, values = np.array(list(by_place)), list(by_place.values())
            column, has = defaults(target, len(planned)), np.isin(np.arange(len(planned)), places)
            if target.asset:
                column[places] = [world.assets.intern(target.asset, each) for each in values]
            elif target.is_object:
                column[places] = np.fromiter(values, object, len(values))
            else:
                column[places] = self._checked(target, np.array(values), places)
            columns[target] = column[owners], has[owners]
        return columns

    def _checked(self, target: Field, values: Array, places: Array) -> Array:
        try:
            return target.convert(values, len(values))
        except Rejection as rejection:
            node = self._planned[places[rejection.row or 0]].node
            raise rejection.about(f"{self._source}: nodes[{node}]") from None


class _NodeStager(Stager):
    """A field has the file's value, unless a prefab or the node's `extras` give it one."""

    given: dict[Field, tuple[Array, Array]]
    clips: set[str]

    def _batch(self, schemas: frozenset[Schema], plans: list[StagingPlan]) -> EntityBatch:
        batch = super()._batch(schemas, plans)
        sizes = [len(plan.group.members) for plan in plans]
        for target, (column, has) in self.given.items():
            rows = has[batch.members] & np.repeat([target not in plan.values for plan in plans], sizes)
            if rows.any():
                if target not in batch.columns:
                    batch.columns[target] = defaults(target, len(rows))
                batch.columns[target][rows] = column[batch.members[rows]]
        return batch

    def _asset(self, field: Field) -> Callable[[str], int]:
        in_library, is_clip = super()._asset(field), field.asset is Clip
        return lambda name: (
            self._world.assets.number_of(name, Clip) if is_clip and name in self.clips else in_library(name)
        )
