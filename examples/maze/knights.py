"""A knight's skeleton, armour and clips."""

import numpy as np

import serried as sr

Node, Part, Track, Mesh = sr.Model.Node, sr.Model.Part, sr.Clip.Track, sr.Mesh
X, Y, Z = np.eye(3)
CYCLE = np.linspace(0, 2 * np.pi, 17)


def _turning(bone: str, seconds: float, axis: np.ndarray, angles: object) -> sr.Clip.Track:
    turns = sr.axis_angle(axis, np.array(angles, float))
    return Track(bone, "rotation", np.linspace(0, seconds, len(turns)), turns)


def _gait(seconds: float, swing: float) -> sr.Clip:
    bob = np.outer(0.88 - (0.01 + 0.15 * swing**2) * np.cos(CYCLE) ** 2, Y)
    tracks = [Track("hips", "position", CYCLE / CYCLE[-1] * seconds, bob)]
    tracks.append(_turning("chest", seconds, X, CYCLE * 0 - 0.25 * swing))
    tracks.append(_turning("cape", seconds, X, -0.1 - swing * (0.6 + 0.1 * np.sin(2 * CYCLE))))
    for side, angle in ("L", CYCLE), ("R", CYCLE + np.pi):
        tracks += [
            _turning(f"thigh.{side}", seconds, X, swing * np.cos(angle)),
            _turning(f"shin.{side}", seconds, X, 2 * swing * np.minimum(np.sin(angle), 0)),
            _turning(f"arm.{side}", seconds, X, -0.6 * swing * np.cos(angle)),
            _turning(f"forearm.{side}", seconds, X, CYCLE * 0 + 0.5 + 0.6 * swing),
        ]
    return sr.Clip(tracks, events=[(0, "step"), (seconds / 2, "step")] if swing else [])


def knight(cloth_color: str, steel_color: str, visor: sr.Material) -> sr.Model:
    cloth, steel = (
        sr.Material(cloth_color, roughness=0.9),
        sr.Material(steel_color, metallic=0.6, roughness=0.35),
    )
    leather, gold = sr.Material("#4a3424", roughness=0.8), sr.Material("#d8a840", metallic=0.6, roughness=0.4)
    nodes = [Node("hips", None, 0.88 * Y), Node("chest", "hips", 0.1 * Y), Node("head", "chest", 0.64 * Y)]
    nodes.append(Node("cape", "chest", (0, 0.46, 0.15)))
    pieces = [  # A bone, a shape, where on the bone it is, how it is stretched, and what it is made of.
        ("hips", Mesh.cone(0.29, 0.8, 12), 0.1 * Y, (1, 1, 0.8), cloth),
        ("hips", Mesh.cylinder(0.19, 0.08, 12), 0.1 * Y, (1, 1, 0.8), leather),
        ("chest", Mesh.capsule(0.21, 0.08, 12), 0.25 * Y, (1.05, 1, 0.75), steel),
        ("head", Mesh.capsule(0.14, 0.04, 12), 0 * Y, 1, steel),
        ("head", Mesh.cube((0.18, 0.03, 0.08)), (0, 0.02, -0.105), 1, visor),
        ("head", Mesh.sphere(0.15, 10), (0, 0.15, 0.06), (0.2, 0.8, 1.2), cloth),
        ("cape", Mesh.cylinder(0.25, 0.85, 10), -0.42 * Y, (1, 1, 0.12), cloth),
        ("hand.R", Mesh.cube((0.012, 0.06, 0.85)), -0.5 * Z, 1, steel),
        ("hand.R", Mesh.cube((0.035, 0.22, 0.035)), -0.08 * Z, 1, gold),
    ]
    for side, x in ("L", -1), ("R", 1):
        legs = "thigh shin foot", "hips", (0.11 * x, 0, 0), 0.41
        for bones, parent, start, length in legs, ("arm forearm hand", "chest", (0.27 * x, 0.4, 0), 0.28):
            top, middle, end = (f"{bone}.{side}" for bone in bones.split())
            nodes += [
                Node(top, parent, start),
                Node(middle, top, -Y * length),
                Node(end, middle, -Y * length),
            ]
            limb = Mesh.capsule(0.035 + length / 10, length / 2.4, 8), -Y * length / 2, 1
            pieces += [(top, *limb, leather), (middle, *limb, steel)]
        pieces += [
            (f"arm.{side}", Mesh.sphere(0.115, 10), 0 * Y, (1, 0.8, 1), steel),
            (f"hand.{side}", Mesh.sphere(0.06, 8), 0 * Y, 1, leather),
            (f"foot.{side}", Mesh.sphere(0.08, 8), -0.05 * Z, (1, 0.8, 1.8), leather),
        ]
    parts = [
        Part(
            Mesh(mesh.positions * stretch + place, mesh.indices, sr.normalize(mesh.normals / stretch)),
            material,
            bone,
        )
        for bone, mesh, place, stretch, material in pieces
    ]
    slash = [
        _turning("arm.R", 0.5, X, [0.3, 2.2, 2.9, 0.5, 0.1, 0.2]),
        _turning("hand.R", 0.5, X, [0, 0, 0, -1.1, -0.9, 0]),
        _turning("chest", 0.5, Y, [0, -0.4, -0.6, 0.5, 0.4, 0]),
    ]
    clips = {
        "move": sr.BlendSpace([_gait(2, 0), _gait(1, 0.42), _gait(0.62, 0.85)], [0, 1.5, 5]),  # By speed.
        "slash": sr.Clip(slash, events=[(0.27, "blow")]),
    }
    return sr.Model(parts, nodes, clips)
