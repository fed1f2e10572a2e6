"""Pictures that are drawn smaller than they are."""

import numpy as np
import pytest

import serried as sr
from tests.render.studio import card, decoded, flat_world, shoot, sun

pytestmark = pytest.mark.usefixtures("gpu")
NOISE = np.random.default_rng(1).integers(0, 2, (80, 80)).astype(np.uint8) * 255


@pytest.mark.parametrize("side", [70, 50, 24])
@pytest.mark.parametrize("on_overlay", [False, True])
def test_pixel_art_in_2d_shows_only_its_own_colours_at_any_size(side, on_overlay):
    world, art, graphics = flat_world(height=64), sr.Texture(NOISE, smooth=False), sr.Graphics((64, 64))
    if on_overlay:
        graphics.image(art, 0, 0, width=side, height=side)
    else:
        world.spawn(sr.Sprite(art, size=(side, side)))
    assert np.unique(shoot(world, samples=4, graphics=graphics).color).tolist() == [0, 255]


def test_pixel_art_on_a_mesh_is_crisp_when_a_little_smaller_and_averaged_when_far():
    def shown(side):
        card(
            world := flat_world(height=64),
            (0, 0, 0),
            "white",
            side,
            color_map=sr.Texture(NOISE, smooth=False),
        )
        return shoot(world).color[30:34, 30:34]

    assert np.unique(shown(70)).tolist() == [0, 255]
    assert abs(decoded(shown(6)) - 0.5).max() < 0.2


def test_a_sprite_takes_mipmaps_if_its_texture_asks_for_them():
    world = flat_world(height=64)
    world.spawn(sr.Sprite(sr.Texture(NOISE, smooth=False, mipmap_filter="linear"), size=(6, 6)))
    assert abs(decoded(shoot(world).color[30:34, 30:34]) - 0.5).max() < 0.2
    with pytest.raises(ValueError, match=r"Texture\.min_filter"):
        sr.Texture(NOISE, min_filter="cubic")


def holed(name):
    """A white picture, and the share of it that is solid."""
    y, x = np.mgrid[:512, :512]
    specks = np.kron(np.random.default_rng(2).random((128, 128)), np.ones((4, 4)))
    is_solid = {"sparse": specks < 0.2, "dense": specks < 0.8, "fence": (x % 16 < 3) | (y % 16 < 3)}[name]
    return sr.Texture(np.dstack([np.ones((512, 512, 3)), is_solid])), is_solid.mean()


@pytest.mark.parametrize("name", ["sparse", "dense", "fence"])
@pytest.mark.parametrize("samples", [1, 4])
def test_a_cut_out_covers_the_same_share_at_any_distance(name, samples):
    texture, share = holed(name)
    for repeats in 1 / 8, 1, 2, 32:
        world, tiling = flat_world(), [(repeats, 0, 0), (0, repeats, 0)]
        card(world, (0, 0, 0), "white", 8, color_map=texture, transparency="cutout", uv_transform=tiling)
        frame = shoot(world, samples=samples, entities=True)
        assert decoded(frame.color).mean() == pytest.approx(share, abs=0.05)
        assert (frame.entity != sr.NO_ENTITY).mean() == pytest.approx(share, abs=0.05)


@pytest.mark.parametrize(("cutoff", "tint", "share"), [(0.25, 1, 0.75), (0.75, 1, 0.25), (0.3, 0.4, 0.25)])
def test_a_distant_cut_out_follows_its_cutoff_and_its_tint(cutoff, tint, share):
    alpha = np.random.default_rng(3).random((512, 512))
    world, texture = flat_world(), sr.Texture(np.dstack([np.ones((512, 512, 3)), alpha]), smooth=False)
    card(world, (0, 0, 0), (1, 1, 1, tint), 8, color_map=texture, transparency="cutout", cutoff=cutoff)
    assert decoded(shoot(world, samples=4).color).mean() == pytest.approx(share, abs=0.03)


@pytest.mark.parametrize("transparency", ["cutout", "blend"])
def test_leaves_that_are_finer_than_the_shadow_map_still_cast_their_share_of_shade(transparency):
    (texture, share), world = holed("sparse"), flat_world()
    sun(world, (-1, 0, -1), shadow_distance=20)
    world.spawn(sr.Visual(sr.Mesh.rectangle(8), sr.Material(roughness=1)))
    renderer = sr.Renderer(world, samples=1, shadow_resolution=512)
    sunlit = decoded(renderer.render((64, 64)).color[20:44, 4:28]).mean()
    card(world, (2, 0, 4), "white", 4, color_map=texture, transparency=transparency)
    shaded = decoded(renderer.render((64, 64)).color[20:44, 4:28]).mean()
    assert 1 - shaded / sunlit == pytest.approx(share, abs=0.05)
