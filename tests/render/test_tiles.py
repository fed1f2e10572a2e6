"""Tile layers, against pictures that Pillow pastes together tile by tile."""

import numpy as np
import pytest
from PIL import Image

import serried as sr
from tests.render.studio import at, flat_world, shoot

pytestmark = pytest.mark.usefixtures("gpu")
X, Y, DIAGONAL = map(int, (sr.TileFlip.X, sr.TileFlip.Y, sr.TileFlip.DIAGONAL))


def noisy_tiles(size, count=5, holes=0.3, smooth=False, **more):
    rng = np.random.default_rng(3)
    pixels = rng.integers(0, 256, (size[1], size[0] * count, 4), np.uint8)
    pixels[..., 3] = 255 * (rng.random(pixels.shape[:2]) >= holes)
    return sr.Tileset(sr.SpriteSheet.grid(sr.Texture(pixels, smooth), size), **more)


def plain_tiles(*colors, size=8, smooth=False, **more):
    pixels = np.hstack([np.asarray(Image.new("RGBA", (size, size), each)) for each in colors])
    return sr.Tileset(sr.SpriteSheet.grid(sr.Texture(pixels, smooth), (size, size)), **more)


def layer_of(world, cells, tileset, position=(-4, 4, 0), cell_size=(8, 8), grid=None, **more):
    grid = grid or sr.TileGrid(cells, cell_size)
    return world.spawn(sr.Transform(position), sr.TileLayer(grid, tileset, pixels_per_unit=8, **more))


CORNERS = {  # Of an 8 x 6 cell, by Tiled's formulae.
    ("orthogonal", "odd rows"): lambda x, y: (8 * x, 6 * y),
    ("isometric", "odd rows"): lambda x, y: (4 * (x - y), 3 * (x + y)),
    ("staggered", "odd rows"): lambda x, y: (8 * x + 4 * (y % 2), 3 * y),
    ("staggered", "even columns"): lambda x, y: (4 * x, 6 * y + 3 * (1 - x % 2)),
    ("hexagonal", "even rows"): lambda x, y: (8 * x + 4 * (1 - y % 2), 4 * y),
    ("hexagonal", "odd columns"): lambda x, y: (5 * x, 6 * y + 3 * (x % 2)),
}


@pytest.mark.parametrize(("layout", "stagger"), CORNERS)
def test_large_flipped_and_stacked_tiles_are_drawn_in_order(layout, stagger):
    rng, corner = np.random.default_rng(0), CORNERS[layout, stagger]
    flips = rng.choice(
        [0, X, Y, X | Y, *[DIAGONAL, DIAGONAL | X, DIAGONAL | Y] * (layout != "hexagonal")], (2, 7, 6)
    )
    numbers, offsets = rng.integers(0, 6, flips.shape), rng.integers(-3, 4, (5, 2))
    tileset, world = noisy_tiles((10, 14), offsets=offsets), flat_world()
    grid = sr.TileGrid(numbers | flips * (numbers > 0), (8, 6), layout, stagger, side=2, first=(-3, -2))
    layer = layer_of(world, None, tileset, (0, 1, 0), grid=grid)
    expected, sheet = Image.new("RGBA", (64, 64), "black"), Image.fromarray(tileset.sheet.texture.pixels)
    for level, row, column in sorted(
        np.argwhere(numbers).tolist(), key=lambda c: (c[0], *corner(c[2] - 3, c[1] - 2)[::-1])
    ):
        tile, bits = numbers[level, row, column] - 1, flips[level, row, column]
        picture = sheet.crop((10 * tile, 0, 10 * tile + 10, 14))
        for bit, flip in (DIAGONAL, "TRANSPOSE"), (X, "FLIP_LEFT_RIGHT"), (Y, "FLIP_TOP_BOTTOM"):
            picture = picture.transpose(Image.Transpose[flip]) if bits & bit else picture
        x, y = offsets[tile] + corner(column - 3, row - 2)
        expected.paste(picture, (32 + x, 24 + y + 6 - picture.height), picture)
    assert abs(shoot(world).color[..., :3].astype(int) - np.asarray(expected)[..., :3]).max() <= 1

    # A point a little way from a cell's middle is in that cell.
    columns, rows = rng.integers(-9, 9, (2, 200))
    near = sr.cell_position(world, layer, columns, rows) + rng.uniform(-0.2, 0.2, (200, 3))
    assert np.array_equal(sr.cell_at(world, layer, near), (columns, rows))


def test_tiles_that_just_fill_their_cells_are_flipped_in_all_eight_ways():
    world, tileset = flat_world(), noisy_tiles((8, 8), holes=0)
    layer_of(world, [[1 | bits << 29 for bits in range(8)]], tileset)
    tile, color = tileset.sheet.texture.pixels[:, :8, :3], shoot(world).color[..., :3].astype(int)
    for bits in range(8):
        expected = (tile.swapaxes(0, 1) if bits & 1 else tile)[
            :: -1 if bits & 2 else 1, :: -1 if bits & 4 else 1
        ]
        assert abs(color[:8, 8 * bits : 8 * bits + 8] - expected).max() <= 1


@pytest.mark.parametrize("depth", [1, 2])
@pytest.mark.parametrize("smooth", [False, True])
def test_no_zoom_or_turn_shows_a_seam_or_a_neighbour_in_the_sheet(smooth, depth):
    world, rng = flat_world(), np.random.default_rng(0)
    layer_of(
        world,
        np.full((depth, 1000, 1000), 2),
        plain_tiles("red", "lime", "blue", smooth=smooth),
        (-900, 900, 0),
    )
    camera, renderer = int(world.query(sr.Camera).ids()[0]), sr.Renderer(world, samples=4)
    for height in 0.37, 3.1, 8, 9.3, 27, 101:
        turn = sr.axis_angle((0, 0, 1), rng.choice([0, 0.4]))
        world.write(camera, sr.Camera(height=height), sr.Transform((*rng.normal(size=2), 10), turn))
        assert (renderer.render((64, 64)).color[..., :3] == (0, 255, 0)).all()
        assert renderer.statistics.draw_calls == 1


def test_an_edit_uploads_little_and_a_restore_takes_it_back(gpu):
    world = flat_world()
    layer = layer_of(world, np.ones((500, 500), int), plain_tiles("red", "lime"))
    renderer, start = sr.Renderer(world, samples=1), world.snapshot()
    renderer.render((64, 64))
    before = gpu.uploaded_bytes
    sr.set_tiles(world, layer, *sr.cell_at(world, layer, (0.5, 0.5)), 2)
    frame = renderer.render((64, 64))
    assert gpu.uploaded_bytes - before < 4096 and len(world.snapshot()) < 20_000
    assert (at(frame, 0.5, 0.5)[:3], at(frame, 1.5, 0.5)[:3]) == ([0, 255, 0], [255, 0, 0])
    world.restore(start)
    assert at(renderer.render((64, 64)), 0.5, 0.5)[:3] == [255, 0, 0]


def test_tiles_are_animated_by_the_world_s_clock():
    world, steps = flat_world(), {1: [(2, 0.1), (3, 0.3)], 3: [(1, 0.2), (2, 0.2)]}
    layer_of(world, [[1, 2, 3]], plain_tiles("red", "lime", "blue", animations=steps), (0, 1, 0))
    renderer, seen = sr.Renderer(world, samples=1), []
    for seconds in 0.05, 0.1, 0.1, 0.2:
        world.step(seconds)
        frame = renderer.render((64, 64))
        seen.append("".join("rgb"[np.argmax(at(frame, x + 0.5, 0.5)[:3])] for x in range(3)))
    assert seen == ["ggr", "bgr", "bgg", "ggr"]


def test_layers_take_turns_with_sprites_obey_visibility_and_can_be_picked():
    world, tiles = flat_world(), plain_tiles("red", "lime")
    back = layer_of(world, np.ones((8, 8), int), tiles)
    front = layer_of(world, [[2, 0]], tiles, (0, 1, 0), order=1)
    sprite = world.spawn(sr.Sprite(size=(4, 4), color="blue"))
    solid = world.spawn(sr.Transform((3, 3, 0)), sr.Visual(sr.Mesh.rectangle(1), sr.Material(unlit=True)))
    frame, points = shoot(world, entities=True), [(0.5, 0.5), (1.5, 0.5), (3, 0), (3, 3)]
    assert [at(frame, *each)[:3] for each in points] == [[0, 255, 0], [0, 0, 255], [255, 0, 0], [255] * 3]
    assert [frame.entity[int(32 - 8 * y), int(32 + 8 * x)] for x, y in points] == [front, sprite, back, solid]
    world.add(front, sr.Parent(world.spawn(sr.Transform, sr.Visibility(visible=False))))
    world.add(back, sr.Visibility(layers=2))
    world.write(world.query(sr.Camera).ids(), sr.Camera(layers=1))
    frame = shoot(world)
    assert [at(frame, *each)[:3] for each in points[::2]] == [[0, 0, 255], [0, 0, 0]]


def test_each_camera_has_its_own_parallax_of_a_layer_that_repeats():
    world, tileset = flat_world(viewport=(0, 0, 0.5, 1)), noisy_tiles((8, 8), holes=0)
    lens = sr.Camera(orthographic=True, height=8, viewport=(0.5, 0, 0.5, 1), tone_mapping=sr.ToneMapping.NONE)
    world.spawn(sr.Transform((1004, 0, 10)), lens)
    layer_of(
        world,
        [[1, 2, 3, 4, 5]],
        tileset,
        (-4, 4, 0),
        parallax=(0.25, 1),
        parallax_origin=(4, 0),
        repeat=(True, False),
    )
    color, strip = shoot(world, (128, 64)).color[..., :3].astype(int), tileset.sheet.texture.pixels[..., :3]
    for half, shift in (color[:8, :64], 0), (color[:8, 64:], 251 * 8):
        assert abs(half - strip[:, (np.arange(64) + shift) % 40]).max() <= 1
    assert not color[8:].any()


def test_a_pixel_perfect_camera_keeps_a_layer_and_a_sprite_on_it_together():
    world, tileset = flat_world(), noisy_tiles((8, 8), holes=0)
    world.add(world.query(sr.Camera).ids(), sr.PixelPerfect(32, 32, 8))
    layer = layer_of(world, [[2]], tileset)
    sprite = world.spawn(sr.Sprite(tileset.sheet, frame=1, size=(1, 1), anchor=(0, 1)))
    for x in np.linspace(0, 0.25, 7):
        pictures = []
        for shown, hidden in (layer, sprite), (sprite, layer):
            world.write([shown, hidden], sr.Transform([(x, x / 3, 0), (99, 0, 0)]))
            pictures.append(shoot(world).color.astype(int))
        assert pictures[0][..., :3].any() and abs(pictures[0] - pictures[1]).max() <= 1


def test_a_camera_in_one_of_many_worlds_sees_its_own_layers_and_the_shared_ones():
    template, world, tileset = sr.World(), sr.World(), plain_tiles("red", "lime")
    own = layer_of(template, [[1]], tileset, (-2, 0.5, 0))
    camera = template.spawn(sr.Transform((0, 0, 5)), sr.Camera(orthographic=True, height=4))
    shared = layer_of(world, [[2]], tileset, (1, 0.5, 0))
    world.install(worlds := sr.Worlds(template, 3))
    worlds.write(own, sr.Transform(position=[(x, 0.5, 0) for x in (-2, -1, 0)]))
    outside = world.spawn(sr.Transform((0, 0, 5)), sr.Camera(orthographic=True, height=4))
    views = sr.Renderer(world).render_views([*worlds.ids(camera), outside], (16, 16), entities=True)
    is_red = views.color[:, 8, 2::4, 0] > 200
    assert is_red.tolist() == [*np.eye(3, 4, dtype=bool).tolist(), [True, True, True, False]]
    assert views.entity[:3, 8, 2::4].diagonal().tolist() == worlds.ids(own).tolist()
    assert (views.entity[:, 8, 14] == shared).all()
