"""What each numbered tile looks like, and what it collides as."""

from __future__ import annotations

from typing import Any

import numpy as np

from serried.ecs import Asset, checks
from serried.ecs.errors import InvalidValue
from serried.render.sprites import SpriteSheet
from serried.systems.collision.shapes.polygon import outline_of, polygon_parts, polyline_strip


class TileShape(Asset):
    """A polygon, or if not `closed` a polyline, in pixels from a tile's top left. With no `points`, the cell.

    One that is `one_way` is solid only from above. `solids` is worked out from the points.
    """

    points: Any = None
    closed: bool = True
    one_way: bool = False
    solids: Any = None  # A field, so that a loaded world shares them between tiles as the saved one did.

    def check(self) -> None:
        self.closed, self.one_way = bool(self.closed), bool(self.one_way)
        if self.points is None:
            self.solids = []
            return
        points = outline_of("a TileShape's points", self.points, 2 + self.closed)
        self.points = checks.frozen_array("a TileShape's points", points, np.float32, None, 2)
        if self.solids is None:
            is_corner = (points == points.min(axis=0)) | (points == points.max(axis=0))
            is_box = len(points) == len(set(map(tuple, points.tolist()))) == 4 and is_corner.all()
            upright = points * (1, -1)
            self.solids = (
                ([] if is_box else polygon_parts(upright)) if self.closed else [polyline_strip(upright)]
            )

    def update(self, **fields: Any) -> None:
        """Change several fields together, and work out `solids` again."""
        super().update(**{"solids": None} | fields)


class Tileset(Asset):
    """The tiles that a layer can hold. Tile 1 is the sheet's first frame, and 0 is no tile.

    By tile, `animations` has pairs of a tile and its seconds, `shapes` a list of `TileShape`, and
    `properties` a dict of your own. `sizes`, `offsets` and `opacities` have a row for each frame, in pixels
    with y down. A tile that is larger than its cell stands on the cell's lower left corner.
    """

    sheet: SpriteSheet
    animations: Any = None
    shapes: Any = None
    properties: Any = None
    sizes: Any = None
    offsets: Any = None
    opacities: Any = None

    def check(self) -> None:
        frames = checks.instance("Tileset.sheet", self.sheet, SpriteSheet).frames
        count = len(frames)
        usual = {"sizes": frames[:, 2:], "offsets": np.zeros((count, 2)), "opacities": np.ones(count)}
        for name, default in usual.items():
            given = default if getattr(self, name) is None else getattr(self, name)
            setattr(self, name, checks.frozen_array(f"Tileset.{name}", given, np.float32, *default.shape))

        def tile(number: Any) -> int:
            return checks.whole_number("a tile of the Tileset", number, 1, count)

        def by_tile(name: str) -> dict[int, Any]:
            given = checks.instance(f"Tileset.{name}", getattr(self, name) or {}, dict)
            return {tile(number): value for number, value in given.items()}

        self.properties = by_tile("properties")
        self.shapes = {
            number: [checks.instance("a tile's shape", each, TileShape) for each in shapes]
            for number, shapes in by_tile("shapes").items()
        }
        self.animations = {
            number: [(tile(shown), checks.number("a frame's seconds", time, 0, 1e6)) for shown, time in steps]
            for number, steps in by_tile("animations").items()
        }
        for number, steps in self.animations.items():
            if sum(seconds for _, seconds in steps) < 1e-6:
                raise InvalidValue(f"the animation of tile {number} takes no time")

    def __len__(self) -> int:
        return len(self.sizes)
