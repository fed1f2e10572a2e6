"""What an entity's ancestors decide about how it is drawn."""

from __future__ import annotations

from typing import Any

import numpy as np

from serried.ecs import World
from serried.kernels.records import Array
from serried.render.components import Visibility
from serried.systems.collision.components import ALL_LAYERS


def inherited_visibility(world: World, ids: Array) -> tuple[Array, Array]:
    """The layers that each is seen in, and the distance that it is seen to."""
    family, parents, asked = world.lineage(ids)
    limited = world.is_enabled(family, Visibility)
    own = world.read(family[limited], Visibility)
    layers, distance = np.full(len(family), ALL_LAYERS, np.uint32), np.full(len(family), np.inf, np.float32)
    layers[limited], distance[limited] = own.layers * own.visible, own.max_distance
    above = np.where(parents < 0, np.arange(len(family)), parents)
    while True:  # Each round doubles the distance climbed.
        layers, distance = layers & layers[above], np.minimum(distance, distance[above])
        if np.array_equal(higher := above[above], above):
            return layers[asked], distance[asked]
        above = higher


def inherited_color(world: World, ids: Array, cls: Any) -> tuple[Array, Array]:
    """Which have a component themselves or above them, and the `color` of the nearest."""
    family, parents, asked = world.lineage(ids)
    outlined = world.is_enabled(family, cls)
    above = np.where(outlined | (parents < 0), np.arange(len(family)), parents)
    while not np.array_equal(higher := above[above], above):
        above = higher
    holders = above[asked]
    return outlined[holders], world.read(family[holders[outlined[holders]]], cls).color
