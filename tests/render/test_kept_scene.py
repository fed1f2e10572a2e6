"""A renderer keeps its instances between frames. One that has just been made is the oracle."""

import numpy as np
import pytest

import serried as sr
from serried.systems.transform.interpolation import Interpolation
from tests.render.studio import flat_world, unlit

pytestmark = pytest.mark.usefixtures("gpu")


@sr.component
class Unrelated:
    pass


@pytest.mark.parametrize("seed", range(3))
def test_after_any_writes_a_frame_is_what_a_new_renderer_draws(seed):
    world, rng = flat_world(), np.random.default_rng(seed)
    world.install(sr.Physics((0, 0, 0)))
    camera, paints = int(world.query(sr.Camera).ids()[0]), [unlit("red"), unlit("white")]
    meshes, kept, saved = [sr.Mesh.rectangle(0.5), sr.Mesh.circle(0.4)], [], [world.snapshot()]

    def some(*having):
        ids = world.query(sr.Transform, *having, sr.Without[sr.Camera]).ids()
        return rng.permutation(ids)[: rng.integers(1, 4)]

    def places(count):
        return sr.Transform(rng.uniform(-3, 3, (count, 3)))

    def spawn():
        count, paint = int(rng.choice([1, 3, 40])), paints[rng.integers(2)]
        kinds = [
            [sr.Visual(meshes[rng.integers(2)], paint, rng.random((count, 3)))],
            [sr.Sprite(size=(0.5, 0.3), color=rng.random((count, 3)), anchor=(rng.choice([0, 0.5]), 0.5))],
            [sr.Visual(material=paint), sr.Sphere(0.2, offset=(rng.choice([0, 0.5]), 0, 0))],
            [sr.Visual(meshes[0], paint), sr.Velocity(linear=(9, 3, 0))],
            [],
        ]
        world.spawn_batch(count, places(count), *kinds[rng.integers(len(kinds))])

    def in_bulk(field):
        for (transform,) in world.query(sr.Transform, sr.Without[sr.Camera]):
            if rng.random() < 0.5:
                kept[:] = [getattr(transform, field)[:, :2]] if rng.random() < 0.3 else []
                getattr(transform, field)[:, :2] *= 0.9

    def adopt():
        if len(roots := some(sr.Without[sr.Parent], sr.Without[sr.Velocity])) > 1:
            world.add(roots[1:], sr.Parent(roots[0]))

    def between_steps():
        kept.clear()
        Interpolation.of(world).remember(world)
        world.step()
        world.write(ids := some(), places(len(ids)))

    def switch(cls):
        (world.enable if rng.random() < 0.5 else world.disable)(having(cls), cls)

    def having(cls):
        ids = world.tables.live[world.tables.live >= 0]
        return rng.permutation(ids[world.has(ids, cls)])[:9]

    through_a_slice = lambda: [np.add(each, 0.1, out=each) for each in kept if each.flags.writeable]  # noqa: E731
    acts = [
        *(spawn, spawn, adopt, between_steps, between_steps, world.step, through_a_slice),
        *(lambda: in_bulk("position"), lambda: in_bulk("position"), lambda: in_bulk("scale")),
        *(lambda: switch(sr.Visual), lambda: switch(sr.Visibility), lambda: switch(sr.Sprite)),
        lambda: world.despawn(some()[:1]),
        lambda: world.despawn(world.query(sr.Sprite, sr.Without[sr.Parent]).ids()),
        lambda: world.write(ids := some(), places(len(ids))),
        lambda: world.add(some(), Unrelated),
        lambda: world.add(some(), sr.Visibility(visible=bool(rng.integers(2)))),
        lambda: world.remove(some(sr.Parent), sr.Parent),
        lambda: setattr(paints[0], "color", rng.random(3)),
        lambda: meshes[0].update(positions=meshes[0].positions + np.float32(rng.uniform(-0.3, 0.3))),
        lambda: world.write(camera, sr.Transform((rng.uniform(-1, 1), 0, 10))),
        lambda: setattr(Interpolation.of(world), "fraction", rng.random()),
        lambda: saved.append(world.snapshot()) if rng.random() < 0.7 else world.restore(saved[-1]),
    ]
    renderer = sr.Renderer(world, samples=1)
    for turn in range(120):
        for _ in range(rng.integers(3)):
            acts[rng.integers(len(acts))]()
        frame = renderer.render((48, 48), entities=True)
        fresh = sr.Renderer(world, samples=1).render((48, 48), entities=True)
        assert (frame.entity == fresh.entity).all() and (frame.color == fresh.color).all(), turn


def test_still_things_are_not_read_or_uploaded_again_while_others_come_and_move(monkeypatch):
    from serried.render.scene import scene

    world, gathered = flat_world(), []
    mesh = sr.Visual(sr.Mesh.cube(0.01))
    world.spawn_batch(
        20_000, sr.Transform(np.random.default_rng(0).uniform(-3, 3, (20_000, 3))), mesh, Unrelated
    )
    mover, renderer = world.spawn(mesh), sr.Renderer(world, samples=1, shadow_resolution=0)
    renderer.render((8, 8))
    gather = scene.RenderScene._gather
    monkeypatch.setattr(scene.RenderScene, "_gather", lambda *a: (gathered.append(a[1].count), gather(*a)))
    for turn in range(5):
        world.write(mover, sr.Transform((turn / 9, 0, 0)))
        world.spawn(sr.Transform((99, 0, 0)), sr.Sprite())
        renderer.render((8, 8))
        assert renderer.statistics.uploaded_bytes < 40_000
    assert 0 < max(gathered) <= 5 and renderer.statistics.drawn == 20_001
