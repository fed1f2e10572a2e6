import numpy as np
import pytest

import serried as sr
from serried import things
from tests.assets.gltf_writer import Gltf, robot

CUBE = np.indices((2, 2, 2)).reshape(3, -1).T * 2 - 1
QUARTER = [0, 0, 0.5**0.5, 0.5**0.5]


def load(tmp_path, *nodes, file=None):
    """A node is a name and its glTF fields. All but sockets have a mesh that fills two units."""
    file = file or Gltf()
    first, paint = len(file.get("nodes", [])), file.add("materials", name="paint")
    corners = {"attributes": {"POSITION": file.accessor(CUBE)}, "material": paint}
    cube = file.add("meshes", primitives=[corners | {"indices": file.accessor([0, 1, 2, 5, 6, 7], "uint8")}])
    for name, fields in nodes:
        file.add("nodes", name=name, **fields, **({} if "Socket" in name else {"mesh": cube}))
    file["scenes"] = [{"nodes": [*([0, 1] if first else []), *range(first, len(file["nodes"]))]}]
    world, assets = sr.World(), sr.Assets(tmp_path)
    world.install(assets)
    return world, assets, things.Kit.load(assets, file.save(tmp_path / "doll.glb"))


def inside(world, *points):
    return sr.contains_point(world, points).query.tolist()


@pytest.mark.parametrize(
    ("socket", "hitbox"),
    [
        ("SocketChestLeftArm", "HitboxLeftArm"),
        ("Socket.Chest.Fixed.LeftArm", "Hitbox.LeftArm.Box"),
        ("LeftArm_Chest_Socket.001", "Hitbox.LeftArm.Hull.002"),
    ],
)
def test_a_whole_body_is_assembled_as_it_was_modelled(tmp_path, socket, hitbox):
    world, assets, kit = load(
        tmp_path,
        ("Chest", {"translation": [0, 5, 0]}),
        ("Left", {"translation": [0, 50, 0]}),
        ("LeftArm", {"translation": [3, 5, 0], "rotation": QUARTER, "scale": [0.5, 2, 0.5]}),
        (socket, {"translation": [1, 5.5, 0], "rotation": [0.6, 0, 0, 0.8]}),
        (hitbox, {"translation": [4, 5, 0], "scale": [0.5, 0.2, 0.2]}),
    )
    made = kit.spawn(world, sr.Transform((10, 0, 0)), sr.Body, mass=4)
    assert list(made) == ["Chest", "LeftArm"] and list(kit.parts) == ["Chest", "Left", "LeftArm"]
    arm = sr.world_transform(world, made["LeftArm"])
    assert np.allclose([*arm.position, *arm.rotation], [13, 0, 0, *QUARTER], atol=1e-5)
    assert world.get(made["LeftArm"], sr.Visual).model == "doll/LeftArm"
    assert np.allclose(assets.models.get("doll/LeftArm").bounds[1], (0.5, 2, 0.5))
    assert list(kit.parts["LeftArm"].materials) == ["paint"] and world.get(made["Chest"], sr.Body).mass == 8
    assert inside(world, (10.9, 0, 0), (13, 0, 0), (14.4, 0.1, 0), (14, 0.3, 0)) == [0, 2]
    assert sr.contains_point(world, (14, 0, 0)).entity.tolist() == [made["Chest"]]


@pytest.mark.parametrize(
    ("shape", "hits"), [("Capsule", [0, 1]), ("Sphere", [0, 1, 2, 3]), ("Box", [0, 1, 2])]
)
def test_a_hitbox_takes_the_shape_that_it_names(tmp_path, shape, hits):
    world, _, kit = load(tmp_path, ("Leg", {}), (f"Hitbox.Leg.{shape}", {"scale": [0.5, 0.5, 2]}))
    kit.spawn_part(world, "Leg")
    assert inside(world, (0, 0, 1.95), (0.45, 0, 1.4), (0.45, 0.45, 0), (1.5, 0, 0), (0, 0, 2.1)) == hits


def test_a_hitbox_of_another_shape_is_refused_with_the_choices(tmp_path):
    with pytest.raises(sr.SerriedError, match=r"capsule.*cylinder|cylinder.*capsule"):
        load(tmp_path, ("Leg", {}), ("Hitbox.Leg.Cylinder", {}))


@pytest.mark.parametrize("socket", ["SocketChestRightArm", "Socket.RightArm.Fixed.Chest"])
def test_a_socket_that_names_a_missing_part_stays_open_for_one_from_another_file(tmp_path, socket):
    world, _, kit = load(tmp_path, ("Chest", {}), (socket, {"translation": [2, 0, 0]}))
    assert kit.missing == ["RightArm"]
    chest = kit.spawn(world)["Chest"]
    assert len(things.free_sockets(world, chest, "RightArm")) == 1
    spares = load(tmp_path, ("RightArm", {}), ("Head", {}), (socket, {"translation": [-1, 0, 0]}))[2]
    things.attach(world, arm := spares.spawn_part(world, "RightArm", sr.Body), chest)
    assert sr.world_transform(world, arm).position.tolist() == [3, 0, 0]


@pytest.mark.parametrize(
    ("node", "complaint"),
    [
        ("SocketChets", "names no part of this file. Did you mean 'Chest'"),
        ("HitboxHead", "names no part"),
        ("Hitbox.Chest.Cone", "its shape must be one of"),
        ("Socket.Chest.Springy.Head", "one part or two"),
    ],
)
def test_a_node_that_cannot_be_read_is_named_with_its_file(tmp_path, node, complaint):
    with pytest.raises(sr.SerriedError, match=f"doll: node '{node}': .*{complaint}"):
        load(tmp_path, ("Chest", {}), (node, {}))


def test_a_skinned_part_keeps_its_armature_and_its_clips(tmp_path):
    world, assets, kit = load(tmp_path, ("Socket.body.hat", {}), file=robot())
    assert list(kit.parts) == ["body", "hat"]
    bent = kit.parts["body"].to_mesh("lean", 1).positions
    assert (
        np.allclose(bent, assets.models.get("doll").to_mesh("lean", 1).positions[:4])
        and bent[:, 0].max() == 3
    )
    body = kit.spawn(world, sr.Animator("lean", time=0.5))["body"]
    assert np.allclose(sr.node_transform(world, body, "neck").position, (1, 1, 0))
