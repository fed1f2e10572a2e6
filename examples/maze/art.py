"""The controls, and textures and sounds made from numbers."""

import numpy as np

import serried as sr

ACTIONS = {
    "walk": [
        {"up": "W", "down": "S", "left": "A", "right": "D"},
        {"up": "Up", "down": "Down"},
        "Gamepad.LeftStick",
    ],
    "turn": [{"negative": "Left", "positive": "Right"}, "Gamepad.RightX"],
    "fire": ["Space", "Mouse.Left", "Gamepad.RightTrigger"],
    "confirm": ["Enter", "Gamepad.A"],
    "leave": ["Q", "Gamepad.Back"],
}
_RATE = 22_050


def _masonry(color: tuple[float, float, float], rows: int, columns: int, repeats: int) -> sr.Material:
    rng, (y, x) = np.random.default_rng(rows), np.indices((128, 128)) / 128
    down, across = y * rows, x * columns + np.floor(y * rows) / 2 * (rows != columns)
    to_joint = np.minimum((0.5 - abs(down % 1 - 0.5)) / rows, (0.5 - abs(across % 1 - 0.5)) / columns)
    height = np.minimum(to_joint * 50, 1) + rng.normal(0, 0.04, y.shape)
    shade = rng.uniform(0.75, 1, (rows, columns))[down.astype(int), across.astype(int) % columns]
    slope_down, slope_across = np.gradient(height)
    normals = sr.normalize(np.dstack([-slope_across, slope_down, np.full_like(y, 0.6)]))
    paint = np.clip((shade * (0.45 + 0.55 * height))[..., None] * color, 0, 1)
    bumps, tiling = sr.Texture(np.clip(normals / 2 + 0.5, 0, 1)), np.eye(2, 3) * repeats
    return sr.Material(roughness=0.8, color_map=sr.Texture(paint), normal_map=bumps, uv_transform=tiling)


def _sweep(start: float, end: float, seconds: float, hiss: float = 0.0, decay: float = 4.0) -> sr.Sound:
    progress = np.linspace(0, 1, int(seconds * _RATE), endpoint=False)
    tone = np.sin(2 * np.pi * seconds * progress * (start + (end - start) * progress / 2))
    noise = np.random.default_rng(0).uniform(-1, 1, len(progress))
    return sr.Sound(0.4 * (tone * (1 - hiss) + noise * hiss) * np.exp(-decay * progress), _RATE)


def stock(assets: sr.Assets) -> None:
    """Once for the game; entities then ask for these by name."""
    if assets.materials.has("wall"):
        return
    assets.materials.save("wall", _masonry((0.75, 0.55, 0.45), 8, 4, 1))
    assets.materials.save("floor", _masonry((0.5, 0.55, 0.55), 2, 2, 40))
    assets.materials.save("glow", sr.Material(unlit=True))
    assets.models.save("ring", sr.Mesh.torus(0.18, 0.05))
    assets.models.save("ball", sr.Mesh.sphere(0.35))
    sounds = {
        "shot": _sweep(1400, 200, 0.15),
        "key": _sweep(700, 1500, 0.3),
        "door": _sweep(60, 110, 0.8, hiss=0.3, decay=2),
        "burst": _sweep(200, 40, 0.5, hiss=0.7),
        "hurt": _sweep(160, 80, 0.25, hiss=0.2),
        "hum": _sweep(110, 110, 1, hiss=0.1, decay=0),
    }
    for name, sound in sounds.items():
        assets.sounds.save(name, sound)
