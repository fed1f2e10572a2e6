"""Panda3D, with a node for each object, in an offscreen OpenGL buffer with fixed-function lighting."""

from typing import Any

import numpy as np
from panda3d import core

from benchmarks.trial import Trial
from benchmarks.workloads.draw import FAR, FIELD_OF_VIEW, NEAR, SIZE, Cubes

_SETTINGS = """
load-display p3headlessgl
aux-display pandagl
window-type offscreen
win-size {} {}
coordinate-system y-up-right
background-color 0 0 0 1
audio-library-name null
sync-video false
"""


def _cube(side: float) -> Any:
    data = core.GeomVertexData("cube", core.GeomVertexFormat.get_v3n3(), core.Geom.UH_static)
    vertices, normals = core.GeomVertexWriter(data, "vertex"), core.GeomVertexWriter(data, "normal")
    triangles = core.GeomTriangles(core.Geom.UH_static)
    for face, normal in enumerate(np.vstack([np.eye(3), -np.eye(3)])):
        across = np.roll(normal, 1)
        for u, v in (-1, -1), (1, -1), (1, 1), (-1, 1):
            vertices.add_data3(*(normal + across * u + np.cross(normal, across) * v) * side / 2)
            normals.add_data3(*normal)
        for corners in (0, 1, 2), (0, 2, 3):
            triangles.add_vertices(*(4 * face + each for each in corners))
    geometry, node = core.Geom(data), core.GeomNode("cube")
    geometry.add_primitive(triangles)
    node.add_geom(geometry)
    return core.NodePath(node)


def object_frames(scene: Cubes) -> tuple[Trial, str]:
    core.load_prc_file_data("", _SETTINGS.format(*SIZE))
    from direct.showbase.ShowBase import ShowBase

    base, picture = ShowBase(), core.Texture()
    base.win.add_render_texture(picture, core.GraphicsOutput.RTM_copy_ram)
    across = 2 * np.degrees(np.arctan(np.tan(np.radians(FIELD_OF_VIEW / 2)) * SIZE[0] / SIZE[1]))
    base.camLens.set_fov(across, FIELD_OF_VIEW)
    base.camLens.set_near_far(NEAR, FAR)
    for light in core.DirectionalLight("sun"), core.AmbientLight("air"):
        light.color = 0.5, 0.3, 0, 1
        base.render.set_light(base.render.attach_new_node(light))
    cube, places = _cube(scene.side), scene.position.copy()
    nodes = [cube.copy_to(base.render) for _ in places]

    def frame() -> Any:
        places[:] += scene.step
        for node, (x, y, z) in zip(nodes, places.tolist(), strict=True):
            node.set_pos(x, y, z)
        base.graphicsEngine.render_frame()
        core.TransformState.garbage_collect()
        return picture.get_ram_image()

    def pixels(image: Any) -> dict[str, Any]:
        return {
            "pixels": np.frombuffer(image, np.uint8).reshape(picture.get_y_size(), picture.get_x_size(), -1)[
                ::-1
            ]
        }

    return Trial.of_query(frame, pixels), f"{base.win.get_gsg().get_driver_renderer()} (OpenGL)"
