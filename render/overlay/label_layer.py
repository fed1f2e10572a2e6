"""All of a world's `WorldText` and `WorldBar`, as one draw."""

from __future__ import annotations

from typing import Any

import numpy as np

from serried.ecs import EntityId, Read, World
from serried.kernels.records import Array
from serried.render.components import Visibility
from serried.render.drawing import layouts
from serried.render.drawing.buffers import Mirror
from serried.render.drawing.commands import PassCommands
from serried.render.drawing.pipelines import PassKind, plain_pipeline
from serried.render.gpu import Gpu
from serried.render.labels import WorldBar, WorldText
from serried.render.overlay.atlas import LONGEST_LINE, Atlas
from serried.render.overlay.font import default_font
from serried.render.scene.changes import Changes, Follower
from serried.render.scene.inheritance import inherited_visibility
from serried.systems.collision.components import ALL_LAYERS
from serried.systems.transform.interpolation import drawn_transform

_LOGICAL_HEIGHT, _MOST_LETTERS = 432, 256
# `Label` of labels.wgsl.
_LABEL = np.dtype(
    [
        *(("anchor", "3f4"), ("max_distance", "f4"), ("area", "4f4"), ("source", "4f4")),
        *(("color", "4u1"), ("second_color", "4u1"), ("layers", "u4"), ("on_top", "u4")),
    ]
)


class _Sheet:
    """The labels at one scale, since text is drawn at the size at which it shows."""

    def __init__(self, gpu: Gpu) -> None:
        self.atlas, self.labels, self.version, self.count = Atlas(gpu), Mirror(gpu, "the labels"), -1, 0
        self.group: Any = None


class LabelLayer:
    def __init__(self, gpu: Gpu, world: World, changes: Changes) -> None:
        self._gpu, self._world, self._follower = gpu, world, Follower(world, changes, WorldText, WorldBar)
        self._sheets: dict[float, _Sheet] = {}
        self._version, self._used, self._fonts = 0, set[float](), dict[int, Any]()

    def update(self) -> None:
        if self._sheets:
            self._sheets, self._used = (
                {scale: self._sheets[scale] for scale in self._used} or self._sheets,
                set(),
            )
        if self._follower.is_stale():
            self._follower.settle()
            self._version, self._fonts = self._version + 1, {}
        elif self._fonts and any(self._font(number) != known for number, known in self._fonts.items()):
            self._version += 1

    def _font(self, number: int) -> Any:
        font = self._world.assets[number] or default_font()
        return font, font.version

    def record(self, into: PassCommands, kind: PassKind, picture_height: float) -> None:
        if not self._follower.tables:
            return
        gpu, scale = self._gpu, picture_height / _LOGICAL_HEIGHT
        sheet = self._sheets.get(scale) or self._sheets.setdefault(scale, _Sheet(gpu))
        self._used.add(scale)
        if sheet.version != self._version:
            labels = np.concatenate(
                [np.zeros(0, _LABEL), *self._bars(scale), *self._texts(scale, sheet.atlas)]
            )
            sheet.labels.send(labels)
            sheet.version, sheet.count = self._version, len(labels)
            nothing, unused = (
                layouts.blank_rows(gpu),
                gpu.shared("no numbers", lambda: gpu.buffer("", 64, "UNIFORM")),
            )
            bound = (
                unused,
                sheet.labels.buffer,
                nothing,
                sheet.atlas.view,
                gpu.sampler(),
                layouts.blank_surfaces(gpu),
            )
            sheet.group = gpu.bind(layouts.group_layout(gpu, layouts.BILLBOARDS), *bound)
        into.set_pipeline(plain_pipeline(gpu, "labels.wgsl", kind, "BLEND"))
        into.set_bind_group(1, sheet.group)
        into.draw(6 * sheet.count)

    def _placed(self, ids: Array, given: Any, second_color: Array) -> Array:
        world, labels = self._world, np.zeros(len(ids), _LABEL)
        labels["anchor"], labels["on_top"] = drawn_transform(world, ids).position + given.offset, given.on_top
        labels["color"], labels["second_color"] = (
            each.clip(0, 1) * 255 + 0.5 for each in (given.color, second_color)
        )
        is_free = not world.query(Visibility).may_match()
        labels["layers"], labels["max_distance"] = (
            (ALL_LAYERS, np.inf) if is_free else inherited_visibility(world, ids)
        )
        return labels

    def _bars(self, scale: float) -> list[Array]:
        found = []
        for ids, bar in self._world.query(EntityId, Read[WorldBar]):
            found.append(labels := self._placed(ids, bar, bar.back_color))
            size = np.rint(bar.size * scale)
            labels["area"][:, 0], labels["area"][:, 2:], labels["source"][:, 0] = (
                -(size[:, 0] // 2),
                size,
                bar.value,
            )
        return found

    def _texts(self, scale: float, atlas: Atlas) -> list[Array]:
        """Python looks at each different line once."""
        tables, keys = [], dict[Any, Any]()
        for ids, text in self._world.query(EntityId, Read[WorldText]):
            rows = list(zip(text.font.tolist(), text.text.tolist(), text.size.tolist(), strict=True))
            tables.append((self._placed(ids, text, text.edge_color), rows))
            keys |= dict.fromkeys(rows)
        for number, line, size in keys:
            self._fonts[number] = font, version = self._font(number)
            shown = " ".join(line[:_MOST_LETTERS].splitlines())
            pixels = min(size * scale, 256, LONGEST_LINE / max(font._width(shown), 1e-3))
            keys[number, line, size] = font, version, shown, max(round(pixels), 1)
        atlas.hold(dict.fromkeys(keys.values()))
        entries = [atlas.placed[key] for key in keys.values()]
        lifts = [-0.25 * key[3] // 1 for key in keys.values()]  # So that descenders clear the point.
        shapes = [
            (e.left - e.advance // 2, e.top + up, *e.source[2:], *e.source)
            for e, up in zip(entries, lifts, strict=True)
        ]
        table, numbers = np.array(shapes, np.float32), {key: at for at, key in enumerate(keys)}
        for labels, rows in tables:
            own = table.take(np.fromiter(map(numbers.__getitem__, rows), np.int64, len(rows)), axis=0)
            labels["area"], labels["source"] = own[:, :4], own[:, 4:]
        return [labels for labels, _ in tables]
