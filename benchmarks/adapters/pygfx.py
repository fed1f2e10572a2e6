"""pygfx, with its cheaper lit material, and with no supersampling, filtering or sorting."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pygfx
from rendercanvas.offscreen import RenderCanvas

from benchmarks.trial import Trial
from benchmarks.workloads.draw import FAR, FIELD_OF_VIEW, NEAR, SIZE, Cubes


def _frames(objects: list[Any], move: Callable[[], None]) -> tuple[Trial, str]:
    canvas = RenderCanvas(size=SIZE, pixel_ratio=1)
    renderer = pygfx.WgpuRenderer(
        canvas, pixel_ratio=1, ppaa="none", pixel_filter="nearest", sort_objects=False
    )
    scene, light = pygfx.Scene(), pygfx.DirectionalLight()
    light.local.position = 0, 0, 1
    scene.add(pygfx.AmbientLight(intensity=0.3), light, *objects)
    camera = pygfx.PerspectiveCamera(FIELD_OF_VIEW, SIZE[0] / SIZE[1], depth_range=(NEAR, FAR))
    camera.set_view_size(*SIZE)  # It measures a field of view in another way, which a zoom undoes.
    camera.zoom = 1 / np.tan(np.radians(FIELD_OF_VIEW / 2)) / camera.projection_matrix[1, 1]

    def frame() -> Any:
        move()
        renderer.render(scene, camera, clear=True, flush=False)
        return renderer.snapshot()

    return Trial.of_query(
        frame, lambda pixels: {"pixels": np.asarray(pixels)}
    ), renderer.device.adapter.summary


def _cube(scene: Cubes) -> tuple[Any, Any]:
    return pygfx.box_geometry(*[scene.side] * 3), pygfx.MeshPhongMaterial(color="orange", side="front")


def instanced_frames(scene: Cubes) -> tuple[Trial, str]:
    mesh = pygfx.InstancedMesh(*_cube(scene), len(scene.position))
    places = mesh.instance_buffer.data["matrix"][:, 3, :3]
    places[:] = scene.position

    def move() -> None:
        places[:] += scene.step
        mesh.instance_buffer.update_full()

    return _frames([mesh], move)


def object_frames(scene: Cubes) -> tuple[Trial, str]:
    cube, places = _cube(scene), scene.position.copy()
    meshes = [pygfx.Mesh(*cube) for _ in places]

    def move() -> None:
        places[:] += scene.step
        for mesh, place in zip(meshes, places.tolist(), strict=True):
            mesh.local.position = place

    return _frames(meshes, move)
