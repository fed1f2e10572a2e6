"""A glTF scene as a level: colliders from names, components from custom properties, and instances.

It writes the file that Blender would export, and saves a picture if it is given a path.
"""

import base64
import json
import sys
import tempfile
from pathlib import Path

import numpy as np

import serried as sr


@sr.component
class Treasure:
    worth: sr.i32 = 1


def export(path: Path) -> None:
    cube, around = sr.Mesh.cube(), np.linspace(0, 2 * np.pi, 24, endpoint=False)
    ring = np.column_stack([np.cos(around), np.full(24, 0.1), np.sin(around)]) * 4
    arrays = [np.asarray(each, "<f4") for each in (cube.positions[cube.indices.ravel()], ring)]
    posts = {"EXT_mesh_gpu_instancing": {"attributes": {"TRANSLATION": 1}}}
    document = {
        "asset": {"version": "2.0"},
        "buffers": [
            {"byteLength": each.nbytes, "uri": "data:;base64," + base64.b64encode(each.tobytes()).decode()}
            for each in arrays
        ],
        "bufferViews": [{"buffer": at, "byteLength": each.nbytes} for at, each in enumerate(arrays)],
        "accessors": [
            {"bufferView": at, "componentType": 5126, "type": "VEC3", "count": len(each)}
            for at, each in enumerate(arrays)
        ],
        "materials": [
            {"pbrMetallicRoughness": {"baseColorFactor": color, "metallicFactor": 0}}
            for color in ([0.4, 0.4, 0.45, 1], [0.9, 0.5, 0.1, 1])
        ],
        "meshes": [{"primitives": [{"attributes": {"POSITION": 0}, "material": at}]} for at in range(2)],
        "cameras": [{"type": "perspective", "perspective": {"yfov": 0.7, "znear": 0.1}}],
        "extensions": {"KHR_lights_punctual": {"lights": [{"type": "point", "intensity": 54_000}]}},
        "nodes": [
            {"name": "Floor-col", "mesh": 0, "translation": [0, -0.5, 0], "scale": [12, 1, 12]},
            {"name": "Wall-boxcol", "mesh": 0, "extensions": posts},
            {"name": "Chest-rigid", "mesh": 1, "translation": [0, 3, 0], "extras": {"+Treasure.worth": 50}},
            {"name": "Eye", "camera": 0, "translation": [0, 7, 10], "rotation": [-0.31, 0, 0, 0.95]},
            {
                "name": "Lamp",
                "translation": [2, 4, 1],
                "extensions": {"KHR_lights_punctual": {"light": 0}},
                "extras": {"+PointLight.shadows": True},
            },
        ],
    }
    path.write_text(json.dumps(document), encoding="utf-8")


def main(picture: str | None = None) -> None:
    world = sr.World()
    world.install(sr.Physics())
    with tempfile.TemporaryDirectory() as folder:
        export(path := Path(folder, "vault.gltf"))
        level = sr.GltfLevel(world, path)
    for _ in range(120):
        world.step(1 / 60)
    chest = level["Chest-rigid"]
    worth, height = world.read(chest, Treasure).worth, world.read(chest, sr.Transform).position[1]
    print(f"{len(level)} entities. A chest worth {worth} came to rest {height:.1f} m up.")
    if picture:
        sr.Renderer(world).render((800, 450)).save(picture)


if __name__ == "__main__":
    main(*sys.argv[1:2])
