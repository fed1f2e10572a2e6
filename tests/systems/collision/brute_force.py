"""What queries should find among spheres, boxes and cuboid hulls, worked out afresh from the tables."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

import serried as sr

GRAZE = 2e-3  # Nearer to touching than this, either answer is right.


class Solids(NamedTuple):
    """Each is a box rounded by a radius, of which one or the other is zero."""

    owner: np.ndarray
    centre: np.ndarray
    axes: np.ndarray  # As columns.
    half: np.ndarray
    radius: np.ndarray
    member: np.ndarray
    mask: np.ndarray
    is_sensor: np.ndarray

    def where(self, chosen):
        return Solids(*(each[chosen] for each in self))


def _owner(entity, parents, owners):
    above = entity
    while above not in owners and above in parents:
        above = parents[above]
    return above if above in owners else entity


def solids_of(world):
    def enabled(*kinds):
        return np.sort(world.query(sr.EntityId, *(sr.Read[kind] for kind in kinds)).ids())

    everyone, children, layered = enabled(), enabled(sr.Parent), enabled(sr.Layers)
    parents = dict(zip(children.tolist(), world.read(children, sr.Parent).entity.tolist(), strict=True))
    owners = {*everyone[world.has(everyone, sr.Velocity)].tolist(), *enabled(sr.Group).tolist()}
    bits = np.column_stack([*vars(world.read(layered, sr.Layers)).values()])
    layers, found = dict(zip(layered.tolist(), bits.tolist(), strict=True)), []
    for kind in sr.Sphere, sr.Box, sr.Hull:
        if not len(ids := enabled(kind, sr.Transform)):
            continue
        shape, pose = world.read(ids, kind), sr.world_transform(world, ids)
        turn, scale = Rotation.from_quat(pose.rotation), abs(pose.scale).astype(float)
        axes, half, radius = turn.as_matrix(), np.zeros((len(ids), 3)), np.zeros(len(ids))
        if kind is sr.Sphere:
            radius = shape.radius * scale.max(axis=1)
        elif kind is sr.Box:
            half, axes[shape.aligned] = shape.half_extents * scale, np.eye(3)
        else:
            half = scale * [world.get(each, kind).polyhedron.corners.max(axis=0) for each in ids.tolist()]
        owner = [_owner(each, parents, owners) for each in ids.tolist()]
        own = [layers.get(a, layers.get(b, (1, 2**32 - 1))) for a, b in zip(ids.tolist(), owner, strict=True)]
        is_sensor = np.isin([ids, owner], enabled(sr.Sensor)).any(axis=0)
        centre = pose.position + turn.apply(shape.offset * pose.scale)
        found.append((np.array(owner), centre, axes, half, radius, *np.array(own).T, is_sensor))
    return Solids(*map(np.concatenate, zip(*found, strict=True)))


def distances(solids, points):
    """Negative inside. The last axis is of the solids."""
    beyond = abs(np.einsum("...ni,nij->...nj", points - solids.centre, solids.axes)) - solids.half
    return np.linalg.norm(beyond.clip(0), axis=-1) + beyond.max(axis=-1).clip(None, 0) - solids.radius


def ray_distances(solids, origins, directions, swelling):
    """By ray and solid, with each solid made so much larger."""
    start = np.einsum("rni,nij->rnj", origins[:, None] - solids.centre, solids.axes)
    heading = np.einsum("ri,nij->rnj", directions, solids.axes)
    ends = np.array([(side * (solids.half + swelling) - start) / heading for side in (-1, 1)])
    along = -(start * heading).sum(axis=-1)
    squared = (solids.radius + swelling) ** 2 - (start**2).sum(axis=-1) + along**2
    chord = np.copysign(np.sqrt(abs(squared)), squared)
    enter = np.where(solids.radius > 0, along - chord, ends.min(axis=0).max(axis=-1)).clip(0)
    leave = np.where(solids.radius > 0, along + chord, ends.max(axis=0).min(axis=-1))
    return np.where(enter <= leave, enter, np.inf)


def _between_boxes(a, b):
    """The widest gap along the fifteen axes of the separating axis theorem."""
    one, other = a.axes.swapaxes(1, 2), b.axes.swapaxes(1, 2)
    axes = np.hstack([one, other, np.cross(one[:, :, None], other[:, None]).reshape(-1, 9, 3)])
    lengths = np.linalg.norm(axes, axis=-1)
    reach = sum((abs(axes @ each.axes) * each.half[:, None]).sum(axis=-1) for each in (a, b))
    gaps = (abs(np.einsum("nki,ni->nk", axes, b.centre - a.centre)) - reach) / lengths.clip(1e-6)
    return np.where(lengths > 1e-6, gaps, -np.inf).max(axis=1)


def pairs_of(solids):
    """The pairs of owners that must be found, and those that may be."""
    bound = np.linalg.norm(solids.half, axis=1) + solids.radius + GRAZE
    is_near = np.linalg.norm(solids.centre[:, None] - solids.centre, axis=-1) <= bound[:, None] + bound
    sees = solids.mask[:, None] & solids.member != 0
    a, b = map(solids.where, np.nonzero(is_near & sees & sees.T & (solids.owner[:, None] < solids.owner)))
    from_balls = distances(b, a.centre) - a.radius, distances(a, b.centre) - b.radius
    gaps = np.select([a.radius > 0, b.radius > 0], from_balls, _between_boxes(a, b))
    return [as_set(a.owner[gaps < limit], b.owner[gaps < limit]) for limit in (-GRAZE, GRAZE)]


def as_set(first, second):
    return set(zip(first.tolist(), second.tolist(), strict=True))
