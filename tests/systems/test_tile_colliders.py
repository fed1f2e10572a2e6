"""Polygons, polylines and tiles as obstacles."""

import numpy as np
import pytest

import serried as sr

BLOCK, SLOPE, PLANK, NOTCH, PLAIN = 1, 2, 3, 4, 5
OUTLINES = {
    BLOCK: [(0, 0), (8, 0), (8, 8), (0, 8)],
    SLOPE: [(0, 8), (8, 0), (8, 8)],
    PLANK: [(0, 0), (8, 0), (8, 2), (0, 2)],
    NOTCH: [(0, 1), (3, 1), (3, 5), (7, 5), (7, 8), (0, 8)],
}
X, Y, DIAGONAL = map(int, (sr.TileFlip.X, sr.TileFlip.Y, sr.TileFlip.DIAGONAL))


def tiled_world(cells, *plugins, grid=None, **options):
    shapes = {tile: [sr.TileShape(points, one_way=tile == PLANK)] for tile, points in OUTLINES.items()}
    tileset = sr.Tileset(sr.SpriteSheet.grid(sr.Texture(np.zeros((8, 40))), (8, 8)), shapes=shapes)
    world = sr.World()
    for plugin in plugins:
        world.install(plugin)
    layer = world.spawn(sr.TileLayer(grid or sr.TileGrid(cells, (8, 8)), tileset))
    sr.add_tile_colliders(world, layer, **options)
    return world, layer


def is_inside(outline, x, y):
    """By counting the edges that a ray to the right crosses."""
    inside = np.zeros(np.shape(x), bool)
    for (a, b), (c, d) in zip(outline, [*outline[1:], outline[0]], strict=True):
        if b != d:
            inside ^= ((b > y) != (d > y)) & (x < a + (y - b) * (c - a) / (d - b))
    return inside


def are_solid(world, x, y):
    return sr.raycast_any(world, np.column_stack([x, y, 0 * x + 300]), (0, 0, -1), 600)


def assert_matches(world, cells, rng):
    rows, columns = (rng.integers(0, each, 3000) for each in cells.shape)
    x, y = rng.integers(0, 8, (2, 3000)) + np.array([[0.3], [0.55]])
    tiles = cells[rows, columns]
    u, v = np.where(tiles & X, 8 - x, x), np.where(tiles & Y, 8 - y, y)
    u, v = np.where(tiles & DIAGONAL, (v, u), (u, v))
    expected = sum((tiles & 7 == tile) & is_inside(outline, u, v) for tile, outline in OUTLINES.items()) > 0
    assert np.array_equal(are_solid(world, columns + x / 8, -rows - y / 8), expected)


def random_tiles(rng, shape):
    return (
        rng.choice([0, BLOCK, BLOCK, BLOCK, SLOPE, PLANK, NOTCH, PLAIN], shape)
        | rng.integers(0, 8, shape) << 29
    )


def test_tiles_collide_by_their_own_flipped_shapes_through_edits_restores_and_saves(tmp_path):
    rng = np.random.default_rng(0)
    cells = random_tiles(rng, (40, 70))
    world, layer = tiled_world(cells)
    assert_matches(world, cells, rng)
    edits = [(*rng.integers(0, 40, (2, count)), random_tiles(rng, count)) for count in (1, 30, 500, 2)]
    sr.set_tiles(world, layer, *edits[0])
    snapshot, _ = world.snapshot(), world.save(tmp_path / "edited.save")
    for columns, rows, tiles in edits:
        cells[rows, columns] = tiles
        sr.set_tiles(world, layer, columns, rows, tiles)
    assert_matches(world, cells, rng)
    assert np.array_equal(sr.get_tiles(world, layer, *np.indices(cells.shape)[::-1], flips=True), cells)
    digest, loaded = world.state_hash(), sr.World()
    world.restore(snapshot)
    loaded.load(tmp_path / "edited.save")
    for each in world, loaded:
        assert each.state_hash() != digest
        for edit in edits:
            sr.set_tiles(each, layer, *edit)
        assert each.state_hash() == digest
    assert len(loaded.query(sr.Parent).ids()) == len(tiled_world(cells)[0].query(sr.Parent).ids())


def test_full_cells_are_joined_and_a_hit_names_the_layer():
    world, layer = tiled_world(np.full((64, 64), PLAIN), sr.Physics(), solid=True)
    world.step()
    assert not world.query(sr.WorldTransform).count()  # It would be worked out again in each step.
    assert world.query(sr.Box).count() == 4
    hit = sr.raycast(world, (10.5, 3, 0), (0, -1, 0), 10)
    assert (hit.entity, hit.distance) == (layer, pytest.approx(3))


@pytest.mark.parametrize("layout", ["isometric", "staggered", "hexagonal"])
@pytest.mark.parametrize("stagger", ["odd rows", "even columns"])
def test_a_solid_cell_of_any_layout_covers_the_points_that_are_in_it(layout, stagger):
    rng = np.random.default_rng(0)
    grid = sr.TileGrid(rng.choice([0, PLAIN], (9, 9)), (8, 6), layout, stagger, side=2, first=(-4, -3))
    world, layer = tiled_world(None, grid=grid, solid=True)
    x, y = rng.uniform(-3, 3, (2, 600))
    expected = sr.get_tiles(world, layer, *sr.cell_at(world, layer, np.column_stack([x, y]))) > 0
    assert expected.sum() > 50 and (are_solid(world, x, y) != expected).sum() <= 1  # One may graze an edge.


@pytest.mark.parametrize(
    ("cell", "tile", "said"),
    [((3, 0), 1, r"no cell \(3, 0\)"), ((0, 0), 6, "no tile 6"), ((0.5, 0), 1, "whole")],
)
def test_a_bad_edit_changes_nothing(cell, tile, said):
    world, layer = tiled_world([[BLOCK, BLOCK]])
    before = world.state_hash()
    with pytest.raises(sr.SerriedError, match=said):
        sr.set_tiles(world, layer, [1, cell[0]], [0, cell[1]], [0, tile])
    assert world.state_hash() == before


def test_edits_inside_a_loop_all_take_effect():
    world, layer = tiled_world([[BLOCK] * 4])
    for _ in world.query(sr.TileLayer):
        sr.set_tiles(world, layer, 1, 0, 0)
        sr.set_tiles(world, layer, 3, 0, 0)
    assert are_solid(world, np.arange(4) + 0.5, np.full(4, -0.5)).tolist() == [True, False, True, False]


def walker(world, x, y, speed=0):
    capsule, flat = sr.Capsule(0.3, 0.15, offset=(0, 0.45, 0)), sr.Locks(linear=(False, False, True))
    return world.spawn(sr.Transform((x, y, 0)), capsule, sr.Character(walk=(speed, 0, 1)), flat)


def test_a_character_crosses_slopes_and_chunks_at_full_speed_and_stays_in_its_plane():
    cells = np.zeros((4, 70), int)
    cells[3], cells[2, 30:36], cells[1, 31:35] = (
        BLOCK,
        [SLOPE, *[BLOCK] * 4, SLOPE | X],
        [SLOPE, 1, 1, SLOPE | X],
    )
    world, layer = tiled_world(cells, sr.Characters())
    hero, path = walker(world, 26, -2.99, speed=6), []
    for _ in range(150):
        world.step(1 / 60)
        path.append(world.read(hero, sr.Transform).position)
        assert world.read(hero, sr.Character).ground == layer
    x, y, z = np.transpose(path)
    assert np.diff(x).min() > 0.09 and not z.any() and y.max() == pytest.approx(-0.99, abs=0.02)


@pytest.mark.parametrize("plank", [PLANK, PLANK | X, PLANK | DIAGONAL | Y])
def test_a_character_jumps_up_through_a_one_way_tile_however_it_is_flipped(plank):
    world, _ = tiled_world([[plank] * 3, [0] * 3, [BLOCK] * 3], sr.Characters())
    hero = walker(world, 1.125, -1.99)
    for step in range(120):
        world.get(hero, sr.Character).jump = 7.5 * (step == 5)
        world.step(1 / 60)
    assert world.read(hero, sr.Transform).position[1] == pytest.approx(0.01, abs=0.01)


def test_editing_the_floor_under_a_character_does_not_move_it_until_that_is_gone():
    world, layer = tiled_world([[BLOCK] * 20], sr.Characters())
    hero = walker(world, 2.5, 0.01)
    for column in range(19, 4, -1):
        world.step(1 / 60)
        sr.set_tiles(world, layer, column, 0, 0)
    assert world.read(hero, sr.Transform).position == pytest.approx((2.5, 0.01, 0), abs=1e-3)
    sr.set_tiles(world, layer, 2, 0, 0)
    for _ in range(60):
        world.step(1 / 60)
    assert world.read(hero, sr.Transform).position[1] < -2


@pytest.mark.parametrize("shape", [sr.Box(0.3), sr.Sphere(0.3)])
@pytest.mark.parametrize("floor", [[BLOCK], [SLOPE | Y, BLOCK, SLOPE | X | Y], [PLANK, BLOCK]])
def test_a_body_slides_over_the_joins_between_tiles_and_falls_when_they_go(shape, floor):
    world, layer = tiled_world([floor * 48], sr.Physics())
    flat = sr.Locks(linear=(False, False, True), angular=True)
    body = world.spawn(
        sr.Transform((26, 0.3, 0)), shape, sr.Body(), flat, sr.Surface(friction=0), sr.Velocity((6, 0, 0))
    )
    for _ in range(100):
        world.step(1 / 60)
    assert world.read(body, sr.Transform).position == pytest.approx((36, 0.3, 0), abs=0.02)
    world.write(body, sr.Velocity(linear=0))
    for _ in range(60):
        world.step(1 / 60)
    assert world.has(body, sr.Asleep)
    sr.set_tiles(world, layer, np.arange(34, 39), 0, 0)
    for _ in range(60):
        world.step(1 / 60)
    assert world.read(body, sr.Transform).position[1] < -2


@pytest.mark.parametrize("seed", range(3))
def test_a_concave_polygon_is_filled_by_its_parts(seed):
    rng, world = np.random.default_rng(seed), sr.World()
    angles = np.sort(rng.uniform(0, 2 * np.pi, 20))[:: 1 if seed else -1]
    outline = (np.column_stack([np.cos(angles), np.sin(angles)]) * rng.uniform(1, 4, (20, 1))).tolist()
    parts = sr.polygon_parts(outline)
    world.spawn_batch(len(parts), sr.Hull(parts))
    x, y = rng.uniform(-4, 4, (2, 500))
    assert len(parts) < 18 and np.array_equal(are_solid(world, x, y), is_inside(outline, x, y))


def test_a_movable_entity_of_a_2d_game_runs_along_tiles_and_stops_at_a_wall():
    class Runner(sr.EntityState):
        def on_create(self, entity):
            entity.mask, entity.movable = sr.BoxMask((0.3, 0.4)), True

        def on_step(self):
            self.entity.velocity.x = 8

    class Floor(sr.AreaState):
        def on_create(self, area):
            area.make_2d(height=15)
            area.gravity = 0, -30
            tileset = sr.Tileset(sr.SpriteSheet.grid(sr.Texture(np.zeros((8, 8))), (8, 8)))
            layer = area.world.spawn(sr.TileLayer(sr.TileGrid([[0] * 40 + [1], [1] * 41], (8, 8)), tileset))
            sr.add_tile_colliders(area.world, layer, solid=True)
            self.runner = area.create_entity(Runner(), (28, -0.5))

    with sr.Game(headless=True) as game:
        game.set_area(floor := Floor())
        for _ in range(120):
            game.tick()
        assert floor.runner.position == pytest.approx((39.7, -0.6, 0), abs=0.02)


def test_a_ball_rolls_to_the_bottom_of_a_polyline():
    world = sr.World()
    world.install(sr.Physics())
    world.spawn(sr.MeshShape(sr.polyline_strip([(-4, 3), (-2, 1.5), (0, 0), (0, 0), (4, 3)])))
    ball = world.spawn(
        sr.Transform((-3, 4, 0)),
        sr.Sphere(0.4),
        sr.Body(),
        sr.Damping(1, 1),
        sr.Locks(linear=(False, False, True)),
    )
    for _ in range(400):
        world.step(1 / 60)
    assert world.read(ball, sr.Transform).position == pytest.approx((0, 0.5, 0), abs=0.02)


@pytest.mark.parametrize(
    "points", [[(0, 0), (1, 1)], [(0, 0), (1, 1), (2, 2)], [(0, 0), (1, np.nan), (2, 0)]]
)
def test_a_polygon_with_no_area_is_refused(points):
    with pytest.raises(sr.SerriedError, match="polygon"):
        sr.polygon_parts(points)


def test_the_shapes_of_a_layer_in_one_of_many_worlds_cannot_be_changed_under_the_others():
    (template, layer), world = tiled_world([[BLOCK, 0]]), sr.World()
    world.install(worlds := sr.Worlds(template, 2))
    own = int(worlds.ids(layer)[0])
    with pytest.raises(sr.SerriedError, match="one of many worlds"):
        sr.set_tiles(world, own, 1, 0, BLOCK)
    with pytest.raises(sr.SerriedError, match="one of many worlds"):
        sr.add_tile_colliders(world, own, solid=True)
    assert sr.get_tiles(world, own, 1, 0) == 0
