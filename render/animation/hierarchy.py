"""The pieces of a model, and their checks."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from serried.ecs import checks
from serried.ecs.errors import InvalidValue, suggest
from serried.kernels.records import Array
from serried.render.animation.clip import as_record, as_records, unit_rotations
from serried.render.material import Material
from serried.render.mesh import Mesh

MAX_NODES = MAX_PARTS = 1 << 16


class Node(NamedTuple):
    """A frame within a model, at rest, in its parent's frame."""

    name: str
    parent: str | None = None
    position: Any = (0.0, 0.0, 0.0)
    rotation: Any = (0.0, 0.0, 0.0, 1.0)
    scale: Any = (1.0, 1.0, 1.0)
    weights: Any = ()  # Of the morph targets of its parts.


class Skin(NamedTuple):
    """The joints that bend a mesh."""

    joints: Sequence[str]  # The nodes that `Mesh.joints` counts through.
    inverse_binds: Array  # For each, a 4 x 4 matrix from the mesh's frame to the joint's.


class Part(NamedTuple):
    """A mesh that moves with a node or, if it has a skin, with the joints alone."""

    mesh: Mesh
    material: Material | None = None
    node: str | None = None
    skin: Skin | None = None


def require_node(name: Any, known: Collection[str], user: str) -> None:
    if checks.instance(f"the name of {user}", name, str) not in known:
        raise InvalidValue(f"{user} is '{name}', and no node has that name.{suggest(name, known)}")


def checked_nodes(given: Any) -> tuple[Node, ...]:
    """With plain floats, and each parent before its children."""
    by_name: dict[str, Node] = {}
    nodes = as_records(Node, given)
    checks.whole_number("the number of a Model's nodes", len(nodes), 0, MAX_NODES)
    for node in nodes:
        if checks.instance("a node's name", node.name, str) in by_name:
            raise InvalidValue(f"two nodes are called '{node.name}'")
        by_name[node.name] = _with_plain_floats(node)
    ordered: dict[str, Node] = {}
    for node in by_name.values():
        line = {node.name: node}
        while node.parent is not None:
            require_node(node.parent, by_name, f"the parent of '{node.name}'")
            if node.parent in ordered:
                break
            if node.parent in line:
                raise InvalidValue(f"node '{node.name}' is its own ancestor")
            node = by_name[node.parent]
            line[node.name] = node
        ordered.update(reversed(line.items()))
    return tuple(ordered.values())


def _with_plain_floats(node: Node) -> Node:
    scale = [node.scale] * 3 if np.isscalar(node.scale) else node.scale
    given = node.position, node.rotation, scale, node.weights
    vectors = [
        checks.frozen_array(f"the {field} of node '{node.name}'", value, np.float32, size)
        for field, value, size in zip(Node._fields[2:], given, (3, 4, 3, None), strict=True)
    ]
    vectors[1] = unit_rotations(f"node '{node.name}'", vectors[1][None])[0]
    return Node(node.name, node.parent, *(tuple(each.tolist()) for each in vectors))


def checked_parts(given: Any, nodes: Collection[str]) -> tuple[Part, ...]:
    if isinstance(given, list | tuple):
        given = [Part(each) if isinstance(each, Mesh) else each for each in given]
    parts = as_records(Part, given)
    checks.whole_number("the number of a Model's parts", len(parts), 0, MAX_PARTS)
    skins: dict[int, Skin] = {}
    for at, part in enumerate(parts):
        mesh = checks.instance("a part's mesh", part.mesh, Mesh)
        if part.material is not None:
            checks.instance("a part's material", part.material, Material)
        if part.node is not None:
            require_node(part.node, nodes, f"the node of part {at}")
        if part.skin is not None:
            if id(part.skin) not in skins:
                skins[id(part.skin)] = _checked_skin(as_record(Skin, part.skin), nodes)
            skin = skins[id(part.skin)]
            if mesh.joints is None:
                raise InvalidValue(f"part {at} has a skin, and its mesh has no joints")
            if (last := mesh.joints.max(initial=0)) >= len(skin.joints):
                raise InvalidValue(f"part {at} uses joint {last}, and its skin has {len(skin.joints)}")
            parts[at] = part._replace(skin=skin)
    return tuple(parts)


def _checked_skin(skin: Skin, nodes: Collection[str]) -> Skin:
    joints = tuple(skin.joints) if isinstance(skin.joints, list) else skin.joints
    for name in checks.instance("a skin's joints", joints, tuple):
        require_node(name, nodes, "a joint")
    return Skin(
        joints, checks.frozen_array("inverse_binds", skin.inverse_binds, np.float32, len(joints), 4, 4)
    )


def decomposed(matrices: Array) -> tuple[Array, Array, Array]:
    """The positions, rotations and scales of affine matrices. A mirror goes into x, and shear is lost."""
    linear = matrices[:, :3, :3].astype(np.float64)
    scales = np.linalg.norm(linear, axis=1)
    scales[:, 0] *= np.where(np.linalg.det(linear) < 0, -1, 1)
    m = (linear / np.where(scales == 0, 1, scales)[:, None]).transpose(1, 2, 0)
    # The nearest rotation is this matrix's leading eigenvector (Bar-Itzhack, 2000), even if an axis is flat.
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = m
    products = np.array(
        [
            [1 + xx - yy - zz, yx + xy, zx + xz, zy - yz],
            [yx + xy, 1 + yy - xx - zz, zy + yz, xz - zx],
            [zx + xz, zy + yz, 1 + zz - xx - yy, yx - xy],
            [zy - yz, xz - zx, yx - xy, 1 + xx + yy + zz],
        ]
    ).transpose(2, 0, 1)
    # For a pure rotation each row is a multiple of it, and that is much quicker.
    rotations = products[np.arange(len(products)), np.einsum("nii->ni", products).argmax(axis=1)]
    rotations /= np.linalg.norm(rotations, axis=1, keepdims=True)
    errors = products - 4 * rotations[:, :, None] * rotations[:, None]
    if (is_impure := np.einsum("nij,nij->n", errors, errors) > 1e-9).any():
        rotations[is_impure] = np.linalg.eigh(products[is_impure])[1][:, :, 3]
    return matrices[:, :3, 3], rotations * np.where(rotations[:, 3:] < 0, -1, 1), scales
