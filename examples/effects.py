"""One scene with each of a camera's effects in turn, side by side in effects.png."""

from typing import Any

import numpy as np

import serried as sr

SIZE = 320, 200
RIPPLES = """
fn effect(pixel: Pixel) -> vec3f {
    return color_at(pixel.uv + vec2f(sin(pixel.uv.y * 40.0 + view.time) * parameter(0u), 0.0));
}"""
EFFECTS: dict[str, Any] = {
    "none": sr.Visibility(),
    "Bloom": sr.Bloom(),
    "AmbientOcclusion": sr.AmbientOcclusion(intensity=1.5),
    "FXAA": sr.FXAA(),
    "Vignette": sr.Vignette(1),
    "ColorGrading": sr.ColorGrading(
        sr.color_lut(lambda rgb: rgb.mean(axis=1, keepdims=True) * (1.2, 1, 0.7))
    ),
    "Outlines": sr.Outlines(),
    "ScreenEffect": sr.ScreenEffect(RIPPLES, parameters=(0.01, 0, 0, 0)),
    "PixelPerfect": sr.PixelPerfect(80, 50, pixels_per_unit=12),
}


def dusk() -> sr.Panorama:
    """Blue above, orange along the horizon, and dark below."""
    height = np.linspace(1, -1, 64)[:, None, None]
    sky = np.array([0.2, 0.3, 0.6]) + np.exp(-8 * abs(height)) * np.array([1.2, 0.4, -0.3])
    return sr.Panorama(np.broadcast_to(np.where(height > 0, sky, 0.06), (64, 128, 3)))


def build() -> sr.World:
    world = sr.World()
    world.set_resource(sr.EnvironmentLight(dusk()))
    world.spawn(sr.Visual(sr.Mesh.plane(12), sr.Material("#b0a898", roughness=0.9)))
    world.spawn(sr.Transform((-1.6, 0.5, 0)), sr.Box(), sr.Visual(color="tomato"), sr.Outline())
    balls = [
        sr.Material("silver", metallic=1, roughness=0.15),
        sr.Material("#d0ffe0", roughness=0.05, transmission=1, thickness=1),
        sr.Material("navy", clearcoat=1),
    ]
    for place, material in zip([(-0.2, 0.5, -0.8), (0.5, 0.5, 1.2), (1.9, 0.5, 0)], balls, strict=True):
        world.spawn(sr.Transform(place), sr.Sphere(), sr.Visual(material=material))
    bulb = sr.Visual(sr.Mesh.sphere(0.1), sr.Material(emissive="#ffb060", emissive_strength=25))
    world.spawn(sr.Transform((0.6, 1.6, 0)), bulb, sr.PointLight("#ffb060", 3, shadows=True))
    world.spawn(sr.Transform((-1.6, 1.3, 0)), sr.WorldText("Crate", size=28), sr.WorldBar(0.7, size=(70, 8)))
    return world


def main() -> None:
    world, pictures = build(), []
    renderer = sr.Renderer(world, samples=1, shadow_resolution=1024)
    for name, effect in EFFECTS.items():
        camera = world.spawn(
            sr.Transform((0, 2, 4.5), sr.look_rotation((0, -1.2, -4.5))), sr.Camera(0.8), effect
        )
        (caption := sr.Graphics(SIZE)).text(name, 6, 4, size=14)
        pictures.append(renderer.render(SIZE, camera=camera, graphics=caption).color)
    sr.Frame(np.stack(pictures)).save("effects.png")
    print(f"Drew {len(pictures)} pictures into effects.png")


if __name__ == "__main__":
    main()
