"""Models and sounds, made from boxes and noise. A model's pale faces take its side's colour."""

from typing import Any

import numpy as np

import serried as sr
from serried import things

Piece = tuple[Any, Any, Any]  # Points, triangles and a colour.
PALE, SHADED, DARK, STEEL = (1, 1, 1), (0.75, 0.75, 0.75), (0.2, 0.2, 0.2), (0.42, 0.42, 0.42)


def box(size: Any, at: Any = (0, 0, 0), color: Any = PALE, taper: float = 1.0) -> Piece:
    """`taper` shrinks its top."""
    cube = sr.Mesh.cube(size)
    points = cube.positions * np.where(cube.positions[:, 1:2] > 0, (taper, 1, taper), 1)
    return points + at, cube.indices, color


def tube(radius: float, length: float, at: Any, color: Any = STEEL, axis: Any = (1, 0, 0)) -> Piece:
    rod = sr.Mesh.cylinder(radius, length, 8)
    return sr.rotate(sr.axis_angle(axis, np.pi / 2), rod.positions) + at, rod.indices, color


def cone(radius: float, height: float, at: Any, color: Any) -> Piece:
    spire = sr.Mesh.cone(radius, height, 7)
    return spire.positions + at, spire.indices, color


def joined(*pieces: Piece) -> sr.Mesh:
    starts = np.cumsum([0, *(len(points) for points, _, _ in pieces)])
    return sr.Mesh(
        np.vstack([points for points, _, _ in pieces]),
        np.vstack([faces + start for (_, faces, _), start in zip(pieces, starts, strict=False)]),
        colors=np.vstack([np.tile(color, (len(points), 1)) for points, _, color in pieces]),
    )


def tank_kit() -> sr.Model:
    """The nodes are named as they would be in a GLB file."""
    tracks = [box((0.7, 0.75, 4.5), (x, -0.5, 0), DARK) for x in (-1.2, 1.2)]
    rollers = [tube(0.3, 3.2, (0, -0.52, z), axis=(0, 0, 1)) for z in np.linspace(-1.7, 1.7, 5)]
    deck = box((3, 0.7, 4.3), (0, 0.15, 0), taper=0.85), box((1.7, 0.6, 4), (0, -0.4, 0), SHADED)
    vents = [box((0.5, 0.1, 0.8), (x, 0.52, 1.35), DARK) for x in (-0.85, 0.85)]
    dome = box((1.9, 0.7, 2), taper=0.7), box((0.6, 0.16, 0.6), (0.25, 0.42, 0.2), SHADED)
    barrel = tube(0.13, 2.6, (0, 0, -1.3)), tube(0.2, 0.4, (0, 0, -2.5), DARK), box(0.5, color=SHADED)
    twins = [tube(0.06, 0.9, (x, 0.05, -0.6), DARK) for x in (-0.13, 0.13)]
    plates = [box((0.16, 0.6, 1.15), (0, 0, z), SHADED) for z in (-1.25, 0, 1.25)]
    parts = {
        "Hull": ((0, 0, 0), joined(*deck, *tracks, *rollers, *vents), None),
        "Turret": ((0, 0.85, -0.3), joined(*dome), "Hull"),
        "Cannon": ((0, 0.85, -1.1), joined(*barrel), "Turret"),
        "Pod": ((0, 0.75, 1.5), joined(box((0.6, 0.5, 0.6), taper=0.7), *twins), "Hull"),
        "LeftSkirt": ((-1.7, -0.1, 0), joined(*plates), "Hull"),
        "RightSkirt": ((1.7, -0.1, 0), joined(*plates), "Hull"),
    }
    nodes = [sr.Model.Node(name, position=place) for name, (place, _, _) in parts.items()]
    nodes += [
        sr.Model.Node(f"Socket{on}{name}", position=place) for name, (place, _, on) in parts.items() if on
    ]
    nodes.append(sr.Model.Node("HitboxHull", scale=(1.5, 0.5, 2.15)))
    paint = sr.Material(roughness=0.6)
    return sr.Model([sr.Model.Part(mesh, paint, name) for name, (_, mesh, _) in parts.items()], nodes)


def grass(size: int = 256) -> sr.Material:
    rng, waves = np.random.default_rng(1), np.hypot(*np.meshgrid(*[np.fft.fftfreq(size)] * 2))
    blotches = np.fft.ifft2(np.fft.fft2(rng.normal(size=(size, size))) / (waves + 0.012) ** 1.3).real
    dry = np.clip(0.4 + 0.24 * blotches / blotches.std(), 0, 1)[..., None]
    texture = sr.Texture(((1 - dry) * (88, 128, 58) + dry * (166, 160, 96)).astype(np.uint8))
    return sr.Material(color_map=texture, roughness=1)


def rumble(seconds: float, smoothing: int) -> sr.Sound:
    times = np.arange(int(seconds * 22_050)) / 22_050
    noise = np.convolve(np.random.default_rng(2).normal(size=len(times)), np.hanning(smoothing), "same")
    return sr.Sound(noise / np.abs(noise).max() * np.exp(-6 * times / seconds), 22_050)


def stock(assets: sr.Assets) -> things.Kit:
    """Put everything on the shelves, and return the tank's kit."""
    if "tank" not in assets.models:
        towers = [box((3.4, 8, 3.4), (x, 0, z), SHADED, 0.85) for x in (-6, 6) for z in (-4, 4)]
        boughs = [cone(2.2 - 0.5 * at, 3, (0, 2.8 + 1.4 * at, 0), (0.16, 0.36, 0.2)) for at in range(3)]
        cross = [
            box(size, color=(0.1, 0.75, 0.3))
            for size in ((0.8, 1.24, 0.26), (0.26, 1.24, 0.8), (1.24, 0.26, 1.24))
        ]
        models = {
            "tank": tank_kit(),
            "trooper": joined(
                box((0.9, 0.35, 1.2), (0, -0.25, 0), taper=0.8), box((1.1, 0.25, 1.25), (0, -0.47, 0), DARK)
            ),
            "turret": joined(box((0.55, 0.3, 0.6), taper=0.7), box((0.1, 0.1, 0.7), (0, 0, -0.55), STEEL)),
            "tracer": sr.Mesh.cube((0.09, 0.09, 1.1)),
            "crate": joined(box(1.2), *cross),
            "fort": joined(box((12, 6, 8), (0, -1, 0)), box((5, 4, 4), (0, 4, 0), taper=0.7), *towers),
            "tree": joined(box((0.5, 2, 0.5), (0, 1, 0), (0.35, 0.24, 0.15)), *boughs),
        }
        for name, model in models.items():
            assets.models.save(name, model)
        assets.materials.save("grass", grass())
        assets.materials.save("glow", sr.Material(unlit=True))
        assets.sounds.save("boom", rumble(1.2, 90))
        assets.sounds.save("bang", rumble(0.4, 25))
    return things.Kit.load(assets, "tank")
