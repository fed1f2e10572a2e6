"""A world with one of every class that the engine stores, each field away from its default.

`python -m tests.project.specimens tests/project/specimens_N.save` writes a golden file of it.
"""

import contextlib
import importlib
import sys
import zlib

import numpy as np

import serried as sr
from serried.ecs.schema.asset import asset_classes, name_in_saves
from serried.ecs.schema.declarations import all_declared
from serried.ecs.schema.fields import Rejection
from tests.project.sources import SOURCES

ROLES = "component", "resource", "message"


@sr.component
class AssetSpecimen:
    asset: sr.Asset | str | None = None


def _import_what_declares():
    for name, text in SOURCES.items():
        if any(f"@{role}" in text for role in ROLES):
            importlib.import_module(name.removesuffix(".__init__"))


def stored_schemas(role):
    """Those with an underscore are only bases of others."""
    _import_what_declares()
    return [s for s in all_declared(role) if s.name.startswith("serried.") and s.label[0] != "_"]


def stored_asset_names():
    """The public ones are also bases, and are told by having no fields."""
    _import_what_declares()
    names = {name_in_saves(cls) for cls in asset_classes() if cls.__dataclass_fields__}
    return {name for name in names if name.startswith("serried.")}


def one_of_each_asset():
    rng = np.random.default_rng(0)
    texture = sr.Texture(rng.integers(0, 256, (2, 4, 4), np.uint8), smooth=False, wrap="clamp")
    material = sr.Material("#c84", metallic=0.25, color_map=texture, double_sided=True)
    clip = sr.Clip([sr.Clip.Track("lid", "position", [0, 2], [(0, 0, 0), (0, 1, 0)])], length=3)
    cube, kinds = sr.Mesh.cube(), sr.VoxelKinds(colors=["#6a4", "#36c8"], see_through=[2], non_solid=[2])
    ground, nodes = sr.Heightmap(rng.random((3, 3)), spacing=2), [sr.Model.Node("lid", position=(0, 2, 0))]
    sparse, chunks = sr.SparseVoxels(kinds), sr.Chunks(None, 4, 6, kinds)
    sparse[1, 2, 3] = chunks[1, 2, 3] = 2
    return [
        *(texture, material, clip, cube, kinds, ground, sparse, chunks),
        sr.SpriteSheet.grid(texture, (2, 2)),
        sr.CubeTexture(rng.integers(0, 256, (6, 2, 2, 4), np.uint8), smooth=False),
        sr.Model([sr.Model.Part(cube, material, node="lid")], nodes, {"open": clip}, {"paint": material}),
        sr.LevelsOfDetail([cube, sr.Impostor(0.75)], distances=[20]),
        sr.Font(),
        sr.Panorama(rng.random((2, 4, 3)) * 9),
        sr.ParticleStyle(
            (1, 2), 3, shape="box", colors=["red", "#00f8"], image=texture, bounce=0.5, trail=0.1
        ),
        sr.BlendSpace([clip, "run"], [0, 2]),
        sr.BoneMask({"lid": 0.5}),
        sr.Tileset(
            sr.SpriteSheet.grid(texture, (2, 2)), shapes={1: [sr.TileShape([(0, 0), (2, 2), (0, 2)])]}
        ),
        sr.TileGrid([[0, 1], [2, 0]], (2, 2)),
        sr.ai.NavMesh(0.3, 1.5, 0.25),
        sr.Sound(rng.uniform(-1, 1, 16), rate=22050),
        sr.Polyhedron(rng.normal(size=(6, 3)), most_corners=8),
        sr.Triangles(rng.normal(size=(4, 3)), [(0, 1, 2), (1, 2, 3)]),
        sr.Overworld({"inn": (0, 0), "mill": (3, 4)}, [("inn", "mill", [(1, 3)])], ground),
        sr.ai.NavGrid([[1, 0, 2], [1, 1, 1]], cell=0.5, origin=(1, 2, 3)),
        sr.ai.Choices([sr.ai.Option(3, [sr.ai.Factor("Health.current", 0, 50)], 0.5)]),
        sr.things.Route([(0, 0, 0), (3, 0, 4)], closed=True),
    ]


def _candidates(field, anchor):
    rng, kind = np.random.default_rng(zlib.crc32(field.label.encode())), field.type
    if field.asset or kind.holds is str:
        return [field.label]
    if field.is_object:
        return [{dict: {"a": 1}, tuple: (1, 2), bytes: b"a", list: [[1, 2]]}[kind.holds]]
    if kind.choices:
        return [list(kind.choices)[-1]]
    if kind.name.startswith(sr.EntityId.__metadata__[0].name):
        return [anchor]
    if kind.dtype.kind == "b":
        return [~field.default_column]
    if kind.dtype.kind == "f":
        return [rng.uniform(0.1, 0.9, kind.shape) + shift for shift in (0, 1, -1)]
    return [rng.integers(2, 9, kind.shape), 1]


def _specimen(schema, anchor):
    values = {}
    for field in (each for each in schema.fields if each.options.saved):
        for value in reversed(_candidates(field, anchor)):
            with contextlib.suppress(Rejection):
                values[field.name] = field.convert(value, None)[()] if not field.asset else value
    return schema.cls(**values)


def build():
    world = sr.World(seed=7)
    anchor = world.spawn()
    for schema in stored_schemas("component"):
        world.spawn(_specimen(schema, anchor))
    for schema in stored_schemas("resource"):
        world.set_resource(_specimen(schema, anchor))
    for schema in stored_schemas("message"):
        world.send(_specimen(schema, anchor))
    for asset in one_of_each_asset():
        world.spawn(AssetSpecimen(asset))
    return world


if __name__ == "__main__":
    build().save(sys.argv[1])
