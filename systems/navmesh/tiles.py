"""The tiles of one mesh in one world: an index over its static shapes and links, which is never saved."""

from __future__ import annotations

import math
import threading
import weakref
import zlib
from typing import Any, NamedTuple

import numpy as np

from serried.ecs import EntityId, Read, World
from serried.ecs.errors import InvalidValue
from serried.ecs.plugin import schema_of
from serried.kernels.maths import rotate
from serried.kernels.records import Array, address_of
from serried.systems.character.components import Character
from serried.systems.collision.scene import CollisionScene
from serried.systems.collision.world import CollisionWorld
from serried.systems.navmesh.changes import StaticShapes, review_shapes, sum_digests
from serried.systems.navmesh.components import NavIgnored, NavLink
from serried.systems.navmesh.floors import FloorCells, find_floors
from serried.systems.navmesh.graph import MeshLink, MeshTile, NavGraph
from serried.systems.navmesh.heightfield import FAR, TILE, Heightfield, SolidSpan
from serried.systems.navmesh.open_ground import cover_open_ground
from serried.systems.navmesh.portals import TilePortals, assemble, find_portals
from serried.systems.navmesh.rasterise import rasterise
from serried.systems.navmesh.search import PathSearch
from serried.systems.navmesh.trapezoids import TileCover, cover_floors
from serried.systems.volumes.volume import Edits, Volume, watch_edits

MOST_TILES = 1 << 17
_FARTHEST = 1 << 17  # In tiles. A float32 tells the cells apart up to here.
_AROUND_PLANES = 5  # Tiles.
_CORNERS = np.indices((2, 2, 2)).reshape(3, 8).T
_OUTWARD = np.array([[-1], [1]])  # From a low corner and a high one.
_CHARACTER, _IGNORED = schema_of(Character), schema_of(NavIgnored)


class BakeSettings(NamedTuple):
    radius: float
    height: float
    step_height: float
    max_slope: float
    cell: float
    mask: int
    bounds: tuple[tuple[float, ...], ...] | None


class _BakedTile(NamedTuple):
    digest: int  # Of the shapes that it was baked from.
    polygons: Array
    heights: Array


class _WorldTiles(weakref.WeakValueDictionary[BakeSettings, "NavTiles"]):
    """A resource, by which a mesh that is loaded takes over the tiles of its like."""


def _heightfield(settings: BakeSettings) -> Heightfield:
    cell, (low, high) = settings.cell, settings.bounds or ((-FAR,) * 3, (FAR,) * 3)
    # Rounded, since the last digits of these functions differ between platforms.
    slope, least_up = round(math.tan(settings.max_slope), 6), round(math.cos(settings.max_slope), 6)
    radius, rise = max(settings.radius / cell - 1e-3, 0.5), slope * cell * 1.415 + 1e-3
    border = math.ceil(radius) + 2
    width = TILE + 2 * border
    field = Heightfield(cell=cell, height=settings.height, rise=rise, least_up=least_up - 1e-5, radius=radius)
    field.update(climb=max(settings.step_height + 1e-3, rise), border=border, width=width, low=low, high=high)
    field.update(solid_from=np.full(width, width, np.int64), solid_to=np.zeros(width, np.int64))
    field.solid = np.full(width * width, np.array((FAR, -FAR, -FAR, -1), SolidSpan.dtype))
    field.reserve(width * width, "heads")
    field.reserve(width, "row", "face")
    return field


class NavTiles:
    """`sync` costs a glance at each shape if any has been written, and a bake of each tile that differs."""

    def __init__(self, world: World, settings: BakeSettings) -> None:
        self.world, self._settings, self.lock = weakref.ref(world), settings, threading.RLock()
        self._field = field = _heightfield(settings)
        self._floors = FloorCells(starts=np.zeros(field.width**2 + 1, np.int32))
        self._cover, self._found = TileCover(), TilePortals()
        self._statics = StaticShapes(mask=settings.mask, seen=-1, margin=(field.border + 1) * settings.cell)
        self.graph = NavGraph(cell=settings.cell, radius=settings.radius, height=settings.height)
        self.graph.update(climb=field.climb, reach=max(3 * settings.radius, 4 * settings.cell))
        self.search, self.bakes = PathSearch(graph=self.graph), 0
        self._exempt_watch = world.tables.watch([_CHARACTER, _IGNORED])
        self._link_watch = world.tables.watch([schema_of(NavLink)])
        self._links = np.zeros(0, MeshLink.dtype)
        self._scene: CollisionScene | None = None
        self._volumes: dict[int, tuple[Volume, Edits]] = {}
        # By a tile's place in the world.
        self._baked: dict[tuple[int, int], _BakedTile] = {}
        self._portals: dict[tuple[int, int], Array] = {}
        self._digests = np.zeros(0, np.int64)  # Of what is baked, by tile number.
        self._is_sound = False  # Whether the last sync ran to its end.

    @classmethod
    def of(cls, world: World, settings: BakeSettings) -> NavTiles:
        if not world.has_resource(_WorldTiles):
            world.set_resource(_WorldTiles())
        known = world.resource(_WorldTiles)
        return known.get(settings) or known.setdefault(settings, cls(world, settings))

    def sync(self) -> None:
        """Catch up with the world, if it is still there."""
        if (world := self.world()) is None:
            return
        collision = CollisionWorld.of(world).at_rest()
        is_afresh, self._is_sound = not self._is_sound, False
        if is_afresh:
            self._baked, self._volumes, self._scene, self.graph.columns, self.graph.count = {}, {}, None, 0, 0
        have_changed = self._review_shapes(world, collision.scene) or is_afresh
        edited = self._edited_boxes(world, collision.scene, have_changed)
        is_baked = (have_changed or len(edited) > 0) and self._bake_changes(collision, edited)
        if self._review_links(world, is_afresh) or is_baked:
            graph = self.graph
            graph.links = self._links.copy()
            assemble(graph)
            graph.checksum = int(graph.tiles["checksum"].sum()) + zlib.crc32(graph.links.tobytes())
            self.search.extend(graph.portal_count + 1, "stamps", blank=0)
            self.search.reserve(
                graph.portal_count + 1, "funnels", "totals", "estimates", "heap", "places", "corridor"
            )
        self._is_sound = True

    def _review_shapes(self, world: World, scene: CollisionScene) -> bool:
        statics, tables, written = self._statics, world.tables, self._exempt_watch.take()
        noted = np.zeros(0, np.int64) if written is None else written.indices
        if scene is not self._scene or (written is not None and written.everything):
            statics.seen, self._scene = -1, scene
        if statics.seen == scene.version and not len(noted):
            return False
        if len(statics.shapes) < scene.shapes.count:
            more = np.zeros(
                scene.shapes.count + len(statics.shapes) // 2 - len(statics.shapes), statics.shapes.dtype
            )
            statics.shapes = np.concatenate([statics.shapes, more])
        statics.extend(max(world.index_limit, noted.max(initial=0) + 1), "noted", blank=0)
        statics.update(characters=tables.column_tables(_CHARACTER), ignored=tables.column_tables(_IGNORED))
        statics.noted[noted] = 1
        changes = review_shapes(scene, tables.locations, statics, end=len(statics.shapes))
        statics.noted[noted], statics.seen = 0, scene.version
        return changes > 0

    def _edited_boxes(self, world: World, scene: CollisionScene, have_changed: bool) -> list[Array]:
        """Where heightmaps and voxels have been edited, in the world's frame. No digest shows that."""
        statics, boxes = self._statics.shapes, []
        numbers: Any = list(self._volumes)
        if have_changed:
            numbers = np.unique(
                statics["volume"][(statics["digest"] != 0) & (statics["volume"] >= 0)]
            ).tolist()
        known, self._volumes = self._volumes, {}
        for number in numbers:
            if not isinstance(volume := world.assets[number], Volume):
                continue
            is_new = number not in known or known[number][0] is not volume
            self._volumes[number] = (volume, watch_edits(volume)) if is_new else known[number]
            edits = self._volumes[number][1].take()
            if not (is_new or len(edits)):
                continue
            users = np.flatnonzero((statics["digest"] != 0) & (statics["volume"] == number))
            if is_new or len(users) * len(edits) > 4096:
                boxes.append(np.stack([statics["low"][users], statics["high"][users]], axis=1))
                continue
            local = np.where(_CORNERS, edits[:, 1:], edits[:, :1]).reshape(-1, 3)
            each, details = users.repeat(len(local)), scene.shapes.details
            scaled = (np.tile(local, (len(users), 1)) * details["scale"][each]).astype(np.float32)
            corners = (
                rotate(scene.shapes.boxes["rotation"][each], scaled) + details["origin"][each]
            ).reshape(-1, 8, 3)
            boxes.append(np.stack([corners.min(axis=1), corners.max(axis=1)], axis=1))
        return boxes

    def _tiles_under(self, boxes: Array) -> Array:
        """For each box, its first tile and the one past its last, along x and z."""
        margin, size = self._statics.margin, TILE * self._settings.cell
        return (np.floor((boxes[..., ::2] + margin * _OUTWARD) / size) + (_OUTWARD > 0)).astype(np.int64)

    def _extent(self, scene: CollisionScene) -> tuple[Array, bool]:
        """The tiles that there are to be, and whether a level plane goes on beyond them."""
        statics = self._statics.shapes
        is_baked, is_plane = statics["digest"] != 0, statics["is_plane"] != 0
        planes, rest = np.flatnonzero(is_baked & is_plane), np.flatnonzero(is_baked & ~is_plane)
        is_endless = len(planes) == 1 and scene.shapes.details["normal"][planes[0], ::2].tolist() == [0, 0]
        points = [statics["low"][rest], statics["high"][rest]]
        if not (is_endless and len(rest)):
            points.append(scene.shapes.records["centre"][planes])
        if self._settings.bounds is not None:
            return self._tiles_under(np.array(self._settings.bounds)), False
        spread = np.concatenate(points if is_baked.any() else [np.zeros((1, 3))])
        around = 1 if is_endless else _AROUND_PLANES if len(planes) else 0
        return self._tiles_under(
            np.array([spread.min(axis=0), spread.max(axis=0)])
        ) + around * _OUTWARD, is_endless

    def _bake_changes(self, collision: CollisionWorld, edited: list[Array]) -> bool:
        """Returns whether any tile differs."""
        graph, statics, (extent, is_endless) = self.graph, self._statics, self._extent(collision.scene)
        (x, z), (columns, rows) = extent[0].tolist(), (extent[1] - extent[0]).tolist()
        if columns * rows > MOST_TILES or np.abs(extent).max() > _FARTHEST:
            low, high = np.round(extent * TILE * self._settings.cell).tolist()
            raise InvalidValue(
                f"a NavMesh from x, z = {low} to {high} is too large or too far out for cells of "
                f"{self._settings.cell:g}. Give it smaller `bounds` or a larger `cell`."
            )
        layout = {"first_x": x, "first_z": z, "columns": columns, "rows": rows, "is_endless": int(is_endless)}
        if is_laid_out := any(getattr(graph, name) != value for name, value in layout.items()):
            graph.update(**layout, tiles=np.zeros(columns * rows, MeshTile.dtype), count=0)
            self._baked = {
                k: v for k, v in self._baked.items() if 0 <= k[0] - x < columns and 0 <= k[1] - z < rows
            }
            self._digests, self._portals = np.zeros(columns * rows, np.int64), {}
            for (tile_x, tile_z), baked in self._baked.items():
                self._keep((tile_z - z) * columns + tile_x - x, baked)
        statics.digests = np.zeros(columns * rows, np.int64)
        sum_digests(graph, statics, end=len(statics.shapes))
        stale = (statics.digests != self._digests).reshape(rows, columns)
        for boxes in edited:
            for (west, north), (east, south) in np.unique(
                (self._tiles_under(boxes) - (x, z)).clip(0), axis=0
            ).tolist():
                stale[north:south, west:east] = True
        scene = collision.prepare_trees(int(stale.sum()))
        for number in np.flatnonzero(stale).tolist():
            self._bake(scene, number)
        around = np.pad(stale, 1)
        unjoined = (
            stale | around[2:, 1:-1] | around[:-2, 1:-1] | around[1:-1, 2:] | around[1:-1, :-2] | is_laid_out
        )
        for number in np.flatnonzero(unjoined.ravel() & (graph.tiles["count"] > 0)).tolist():
            find_portals(graph, self._found, end=number)
            portals = self._portals[self._place(number)] = self._found.portals[: self._found.count].copy()
            graph.tiles["portals"][number], graph.tiles["portal_count"][number] = (
                address_of(portals),
                len(portals),
            )
        return bool(unjoined.any())

    def _place(self, number: int) -> tuple[int, int]:
        z, x = divmod(number, self.graph.columns)
        return self.graph.first_x + x, self.graph.first_z + z

    def _bake(self, scene: CollisionScene, number: int) -> None:
        field, cover, (x, z) = self._field, self._cover, self._place(number)
        cover.count = cover.height_count = 0
        if digest := int(self._statics.digests[number]):
            field.first_x, field.first_z = x * TILE - field.border, z * TILE - field.border
            if not cover_open_ground(scene, self._statics, field, cover):
                rasterise(scene, self._statics, field)
                find_floors(field, self._floors)
                cover_floors(field, self._floors, cover)
            self.bakes += 1
        baked = _BakedTile(
            digest, cover.polygons[: cover.count].copy(), cover.heights[: cover.height_count].copy()
        )
        self._keep(number, baked)
        self._baked[x, z] = baked

    def _keep(self, number: int, baked: _BakedTile) -> None:
        self._digests[number], polygons, heights = baked
        checksum = zlib.crc32(polygons.view(np.uint8))
        self.graph.tiles[number] = address_of(polygons), address_of(heights), 0, len(polygons), 0, 0, checksum

    def _review_links(self, world: World, is_afresh: bool) -> bool:
        """Returns whether they differ."""
        if self._link_watch.take() is None and not is_afresh:
            return False
        parts = [np.zeros(0, MeshLink.dtype)]
        for ids, link in world.query(EntityId, Read[NavLink]):
            rows = np.zeros((2, len(ids)), MeshLink.dtype)
            rows["entity"], rows["jump"], rows["cost"] = ids, link.jump, link.cost
            rows["start"], rows["end"] = (link.start, link.end), (link.end, link.start)
            is_used = link.open & (link.cost >= 0) & (link.jump >= 0) & np.isfinite(link.cost + link.jump)
            is_used &= world.tables.partition.world_of(ids) <= 0
            parts += [rows[0, is_used], rows[1, is_used & link.both_ways]]
        links, before = np.concatenate(parts), self._links
        self._links = links[links["entity"].argsort(stable=True)]
        return self._links.tobytes() != before.tobytes()
