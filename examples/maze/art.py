"""The controls, and textures, particles and sounds made from numbers."""

import numpy as np

import serried as sr
from examples.maze import castle, knights

ACTIONS = {
    "walk": [{"up": "W", "down": "S", "left": "A", "right": "D"}, "Gamepad.LeftStick"],
    "look": [{"up": "Up", "down": "Down", "left": "Left", "right": "Right"}, "Gamepad.RightStick"],
    "jump": ["Space", "Gamepad.A"],
    "strike": ["F", "Mouse.Left", "Gamepad.X"],
    "pause": ["Escape", "P", "Gamepad.Start"],
}
FIRE = sr.ParticleStyle(
    lifetime=(0.15, 0.4), speed=(0.5, 1), gravity=(0, 3, 0), shape="sphere", extents=0.05,
    sizes=(0.16, 0.2, 0.11, 0.02), colors=("#ffd07000", "#ff9020", "#ff4008a0", "#80100000"),
    additive=True, brightness=1.5,
)  # fmt: skip
SPARKS = sr.ParticleStyle(
    lifetime=(0.5, 1.4), speed=(1, 3), spread=0.8, gravity=(0.4, -1.5, 0), drag=1, sizes=0.018, trail=0.06,
    colors=("#ffe0a0", "#ff6010", "#ff200000"), additive=True, brightness=12,
)  # fmt: skip
_RATE = 22_050


def _masonry(color: tuple[float, float, float], rows: int, columns: int, roughness: float) -> sr.Material:
    rng, (y, x) = np.random.default_rng(rows), np.indices((256, 256)) / 256
    down = y * rows
    across = x * columns + rng.uniform(0, 1, rows)[down.astype(int)]
    to_joint = np.minimum((0.5 - abs(down % 1 - 0.5)) / rows, (0.5 - abs(across % 1 - 0.5)) / columns)
    pitch = np.hypot(np.minimum(y, 1 - y), np.minimum(x, 1 - x))
    wear = np.fft.ifft2(np.fft.fft2(rng.normal(size=y.shape)) / (0.02 + pitch) ** 1.4).real
    height = np.minimum(to_joint * 70, 1) + wear / wear.std() * 0.12
    stones = rng.uniform(0.7, 1, (rows, columns, 1)) + rng.normal(0, 0.015, (rows, columns, 3))
    shade = stones[down.astype(int), across.astype(int) % columns] * (0.5 + 0.5 * height[..., None])
    slope_down, slope_across = np.gradient(height)
    normals = sr.normalize(np.dstack([-slope_across, slope_down, np.full_like(y, 0.4)]))
    paint, bumps = sr.Texture(np.clip(shade * color, 0, 1)), sr.Texture(np.clip(normals / 2 + 0.5, 0, 1))
    return sr.Material(roughness=roughness, color_map=paint, normal_map=bumps)


def _night() -> sr.Panorama:
    """A glow at the horizon, stars, and the moon."""
    rng, (x, y, z) = np.random.default_rng(1), castle.MOON
    around = np.arange(2048, dtype=np.float32) * (np.pi / 1024)
    down = around[:1024, None]
    to_moon = np.sqrt(
        abs(2 - 2 * (np.sin(down) * (z * np.cos(around) - x * np.sin(around)) + y * np.cos(down)))
    )
    light = 5 * np.clip((0.03 - to_moon) * 300, 0, 1) + 0.12 * np.exp(-9 * to_moon)
    light.flat[rng.integers(light.size, size=3000)] += rng.random(3000) ** 5 * 0.8
    sky = (0.004, 0.007, 0.022) + np.exp(-4 * abs(np.cos(down)))[..., None] * (0.02, 0.035, 0.075)
    return sr.Panorama(sky + light[..., None] * (0.7, 0.82, 1))


def _sweep(start: float, end: float, seconds: float, hiss: float = 0.0, decay: float = 4.0) -> sr.Sound:
    progress = np.linspace(0, 1, int(seconds * _RATE), endpoint=False)
    tone = np.sin(2 * np.pi * seconds * progress * (start + (end - start) * progress / 2))
    noise = np.random.default_rng(0).uniform(-1, 1, len(progress))
    return sr.Sound(0.4 * (tone * (1 - hiss) + noise * hiss) * np.exp(-decay * progress), _RATE)


def stock(assets: sr.Assets) -> None:
    """Once for the game. Entities then ask for these by name, and a save holds only the names."""
    if assets.materials.has("wall"):
        return
    materials = {
        "wall": _masonry((0.72, 0.68, 0.62), 8, 4, 0.85),
        "paving": _masonry((0.55, 0.56, 0.58), 6, 5, 0.5),
        "wood": _masonry((0.45, 0.3, 0.18), 12, 1, 0.7),
        "hedge": _masonry((0.4, 0.68, 0.32), 29, 23, 0.9),
        "slate": sr.Material("#39435c", roughness=0.5),
        "iron": sr.Material("#3a3a40", metallic=0.6, roughness=0.5),
        "banner": sr.Material("#8e1b22", roughness=1),
        "window": sr.Material("black", emissive="#ff9c3c", emissive_strength=3.5),
    }
    for name, material in materials.items():
        assets.materials.save(name, material)
    for name, mesh in castle.meshes().items():
        assets.models.save(name, mesh)
    assets.models.save("stick", sr.Mesh.cylinder(0.03, 0.55, 8))
    assets.models.save("hero", knights.knight("#2f62c4", "#c8ccd4", sr.Material("black")))
    eyes = sr.Material("black", emissive="#ff3018", emissive_strength=14)
    assets.models.save("guard", knights.knight("#7a1820", "#585c68", eyes))
    assets.others.save("night", _night())
    sounds = {
        "swing": _sweep(500, 150, 0.2, hiss=0.9),
        "clang": _sweep(1900, 1700, 0.3, hiss=0.25, decay=7),
        "step": _sweep(90, 50, 0.07, hiss=0.4),
        "kindle": _sweep(120, 500, 0.9, hiss=0.6, decay=2),
        "gate": _sweep(50, 90, 3, hiss=0.3, decay=1),
        "hurt": _sweep(160, 80, 0.25, hiss=0.2),
    }
    for name, sound in sounds.items():
        assets.sounds.save(name, sound)
