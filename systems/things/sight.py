"""Finding the nearest hostile in view, for the compiled systems of turrets and of perception."""

from __future__ import annotations

import math
from typing import Any

from serried.ecs import NO_ENTITY
from serried.kernels.maths import dot
from serried.kernels.vectors import Vec3


def is_hostile(other: int, friends: int, teams: Any, healths: Any) -> bool:
    """`friends` is from `friends_of`."""
    if friends == 0 or other not in teams:
        return False
    team = teams[other]
    if friends >> (team.number & 31) & 1 or not team.targetable:
        return False
    return other not in healths or healths[other].points > 0


def least_cosine(cone: float) -> float:
    return math.cos(cone) if cone < 3.1415 else -2.0


def nearest_hostile(
    senses: Any,
    eye: Vec3,
    ahead: Vec3,
    own: int,
    friends: int,
    others: Any,
    teams: Any,
    healths: Any,
    space: Any,
) -> int:
    """`senses` has `range`, `cone`, `needs_sight` and `mask`. Of equals, the lower id wins.

    It looks in widening rings, since in a crowd the first is enough.
    """
    best, inner, cosine = NO_ENTITY, -1.0, least_cosine(senses.cone)
    for share in (0.25, 0.5, 1.0):
        nearest = math.inf
        for other in others.within(eye, senses.range * share, ignore=own):
            is_nearer = other.distance < nearest or (other.distance == nearest and other.entity < best)
            if not is_nearer or other.distance < inner or dot(other.offset, ahead) < cosine * other.distance:
                continue
            if not is_hostile(other.entity, friends, teams, healths):
                continue
            if senses.needs_sight:
                hit = space.raycast(eye, other.offset, other.distance, mask=senses.mask, ignore=own)
                if hit is not None and hit.entity != other.entity and hit.part != other.entity:
                    continue
            best, nearest = other.entity, other.distance
        if best != NO_ENTITY:
            break
        inner = senses.range * share * 0.999
    return best
