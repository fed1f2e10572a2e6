"""The resource that saves how long bodies have been calm, and how things stood around the sleepers."""

from __future__ import annotations

import contextlib
import weakref

import numpy as np

from serried.ecs import NO_ENTITY, World
from serried.ecs.errors import SerriedError
from serried.ecs.plugin import INDEX_MASK, MAX_ENTITIES
from serried.kernels.maths import normalize, rotate
from serried.kernels.records import Array
from serried.systems.collision.components import Asleep
from serried.systems.collision.contacts.cache import ContactCache
from serried.systems.collision.world import CollisionWorld
from serried.systems.physics.islands import Islands
from serried.systems.physics.waking import Sleepers
from serried.systems.transform.propagation import world_transform

VERSION = 1
_BLANK: dict[str, Array] = {
    "format": np.array([VERSION], np.int64),
    "calm": np.zeros(0, np.int64),
    "calm for": np.zeros(0, np.float32),
    "signatures": np.zeros(0, np.int64),
    "gravity": np.zeros(3, np.float32),
    "replaced": np.zeros(0, np.int64),
    "edited": np.zeros(0, np.int64),
    "boxes": np.zeros((0, 2, 3), np.float32),
}
_EDITS = "replaced", "edited", "boxes"
_NO_BOXES = np.zeros((0, 3), np.float32)


def _checked(state: dict[str, Array]) -> dict[str, Array]:
    if state["format"].tolist() != [VERSION]:
        raise ValueError(f"its sleepers have format version {state['format']}, and this is {VERSION}")
    lengths = {"calm for": len(state["calm"]), "boxes": len(state["edited"]), "gravity": 3}
    for name, blank in _BLANK.items():
        shape = lengths.get(name, len(state[name])), *blank.shape[1:]
        if (state[name].dtype, state[name].shape) != (blank.dtype, shape):
            raise ValueError(f"the sleepers' '{name}' is damaged")
    if (state["calm"] & INDEX_MASK).max(initial=0) >= MAX_ENTITIES:
        raise ValueError("the sleepers' 'calm' is damaged")
    return state


class Sleep:
    """If a save's signatures were made in another way, its sleepers wake and settle again."""

    def __init__(self, world: World, islands: Islands, sleepers: Sleepers) -> None:
        self._world, self._collision = weakref.proxy(world), CollisionWorld.of(world)
        self._islands, self._sleepers = islands, sleepers
        self._earlier, self.has_earlier = tuple(_BLANK[name] for name in _EDITS), False  # From before a save.

    def _edits(self) -> dict[str, Array]:
        """What has happened to volumes since the last step."""
        found = self._collision.assets.edits(self._collision.scene)
        replaced, edited, boxes = map(np.concatenate, zip(self._earlier, *found, strict=True))
        order = edited.argsort(stable=True)
        return {"replaced": replaced, "edited": edited[order], "boxes": boxes[order]}

    def save_state(self) -> dict[str, Array]:
        state = self._state()
        return state | {"signatures": np.trim_zeros(state["signatures"], "b")}

    def _state(self) -> dict[str, Array]:
        calm, sleepers = np.flatnonzero(self._islands.calm != NO_ENTITY), self._sleepers
        state = _BLANK | {"calm": self._islands.calm[calm], "calm for": self._islands.calm_for[calm]}
        if not (self._world.resource(ContactCache).dormant.live or self._world.query(Asleep).count()):
            return state
        with contextlib.suppress(SerriedError):  # It is for a step to report what is unusable.
            self._collision.sync()
        state |= {"signatures": sleepers.seen, "gravity": sleepers.as_record()["gravity"].copy()}
        if not (self.has_earlier or self._collision.assets.has_volumes):
            return state
        live, volumes = self._world.tables.live, self._collision.scene.volumes
        sleepers.extend(len(volumes), "volumes_seen", blank=0)
        swapped = live[np.flatnonzero((volumes != sleepers.volumes_seen[: len(volumes)])[: len(live)])]
        state |= self._edits()
        replaced = np.union1d(state["replaced"], swapped[swapped != NO_ENTITY])
        # Whether a new volume's edits were heard depends on when it was synced, and they add nothing.
        kept = ~np.isin(state["edited"], replaced)
        return state | {"replaced": replaced, "edited": state["edited"][kept], "boxes": state["boxes"][kept]}

    def load_state(self, state: dict[str, Array]) -> None:
        state, islands, sleepers = _checked(state or _BLANK), self._islands, self._sleepers
        indices, signatures = state["calm"] & INDEX_MASK, state["signatures"]
        islands.extend(int(indices.max(initial=0)) + 1, "calm", "calm_for", blank=0)
        islands.calm[:] = NO_ENTITY
        islands.calm[indices], islands.calm_for[indices] = state["calm"], state["calm for"]
        sleepers.extend(len(signatures), "seen")
        sleepers.seen[: len(signatures)], sleepers.seen[len(signatures) :] = signatures, 0
        sleepers.gravity = state["gravity"]
        self._earlier, self.has_earlier = tuple(state[name].copy() for name in _EDITS), len(signatures) > 0

    def mark_state(self, earlier: dict[str, Array] | None) -> dict[str, Array]:
        """A rewind syncs only what has changed, so it needs the signatures even with no sleeper."""
        state, seen = self._state(), self._sleepers.seen
        is_same = earlier is not None and np.array_equal(earlier["seen"], seen)
        state |= {"seen": earlier["seen"] if earlier and is_same else seen.copy()}
        state |= {"gravity": self._sleepers.as_record()["gravity"].copy()}
        return state | {"signatures": state["seen"], "sleeps": np.array(len(state["signatures"]) > 0)}

    def rewind_state(self, marked: dict[str, Array]) -> None:
        seen, then = self._sleepers.seen, marked["seen"]
        # Whatever was waiting to be compared with its signature then has to be compared again.
        waiting = np.flatnonzero(seen[: len(then)] != then), np.flatnonzero(seen[len(then) :]) + len(then)
        self.load_state(marked)
        self.has_earlier = bool(marked["sleeps"])
        self._collision.look_again(np.concatenate([*waiting, marked["replaced"] & INDEX_MASK]))

    def after_restore(self) -> None:
        """Edits count from now on, so the volumes have to be found at once."""
        collision, scene, self._collision.is_in_step = self._collision, self._collision.scene, False
        if self.has_earlier:
            with contextlib.suppress(SerriedError):
                collision.sync()
            self._sleepers.extend(len(scene.volumes), "volumes_seen", blank=0)
            self._sleepers.volumes_seen[: len(scene.volumes)], collision.assets.edited = scene.volumes, {}
            self.has_earlier = any(map(len, self._earlier))

    def forget_entities(self, is_gone: Array) -> None:
        """By entity index."""
        self._islands.calm[np.flatnonzero(is_gone[: len(self._islands.calm)])] = NO_ENTITY

    def find_edited_boxes(self) -> None:
        """Along the world's axes, for `wake_changed`."""
        (replaced, ids, boxes), world = self._edits().values(), self._world
        self._sleepers.volumes_seen[replaced[world.is_alive(replaced)] & INDEX_MASK] = -1
        frame, (low, high) = (
            world_transform(world, ids[world.is_alive(ids)]),
            boxes[world.is_alive(ids)].swapaxes(0, 1),
        )
        turn, half = normalize(frame.rotation), (high - low) / 2 * frame.scale
        reaches = sum(abs(rotate(turn, half * axis)) for axis in np.eye(3, dtype=np.float32))
        centres = frame.position + rotate(turn, (low + high) / 2 * frame.scale)
        self._sleepers.update(
            centres=np.ascontiguousarray(centres, np.float32),
            reaches=np.ascontiguousarray(reaches, np.float32),
        )

    def forget_edits(self) -> None:
        self._collision.assets.edited, self._earlier, self.has_earlier = (
            {},
            tuple(_BLANK[name] for name in _EDITS),
            False,
        )
        self._sleepers.update(centres=_NO_BOXES, reaches=_NO_BOXES)
