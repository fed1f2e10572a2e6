"""Small scenes whose pixels can be worked out by hand."""

import numpy as np

import serried as sr

SIZE = 64, 64


def flat_world(height=8.0, **camera):
    """Seen along -z with no tone mapping, eight pixels to the unit, against black."""
    world = sr.World()
    world.resource(sr.Background).color = "black"
    lens = sr.Camera(orthographic=True, height=height, tone_mapping=sr.ToneMapping.NONE, **camera)
    world.spawn(sr.Transform((0, 0, 10)), lens)
    return world


def sun(world, direction, **light):
    world.resource(sr.AmbientLight).intensity = 0
    return world.spawn(sr.Transform(rotation=sr.look_rotation(direction)), sr.DirectionalLight(**light))


def shoot(world, size=SIZE, samples=1, **options):
    return sr.Renderer(world, samples=samples, shadow_resolution=512).render(size, **options)


def at(frame, x, y):
    """The colour at a point of a `flat_world`."""
    return frame.color[int(32 - y * 8), int(32 + x * 8)].astype(int).tolist()


def unlit(color="white", **more):
    return sr.Material(color, unlit=True, **more)


def card(world, position, color, size=2, **more):
    return world.spawn(sr.Transform(position), sr.Visual(sr.Mesh.rectangle(size), unlit(**more), color))


def encoded(light):
    light = np.clip(light, 0, 1)
    return 255 * np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)


def decoded(byte):
    value = np.asarray(byte) / 255
    return np.where(value <= 0.04045, value / 12.92, ((value + 0.055) / 1.055) ** 2.4)
