import itertools

import numpy as np
import pytest
from PIL import ImageFont

import serried as sr
from tests.render.studio import flat_world


@pytest.fixture
def ink(gpu):
    """The coverage of what a function draws on a canvas of 100 x 100."""
    renderer = sr.Renderer(flat_world(), samples=1)

    def ink(draw, size=(100, 100), **options):
        draw(graphics := sr.Graphics((100, 100), **options))
        return renderer.render(size, graphics=graphics).color[..., 0] / 255

    return ink


def box_of(coverage):
    rows, columns = np.nonzero(coverage > 0.3)
    return [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]


RING = np.column_stack([np.cos(np.arange(300) / 300 * np.pi * 2), np.sin(np.arange(300) / 300 * np.pi * 2)])
SHAPES = {
    "rect": (lambda g: g.rect(10, 20, 30.5, 40), 30.5 * 40),
    "backward rect": (lambda g: g.rect(40, 60, -30, -40), 1200),
    "rounded": (lambda g: g.rect(10, 20, 60, 40, radius=10), 2400 - (4 - np.pi) * 100),
    "outline": (lambda g: g.rect(10, 20, 60, 40, stroke=4), 64 * 44 - 56 * 36),
    "circle": (lambda g: g.circle(50, 50, 30), np.pi * 900),
    "pie": (lambda g: g.arc(50, 50, 30, 1, 5), 2 * 900),
    "thin pie": (lambda g: g.arc(50, 50, 40, 1, 0.2), 0.4 * 1600),
    "arc": (lambda g: g.arc(50, 50, 30, 0, 2, stroke=6), 60 * 6 + np.pi * 9),
    "line": (lambda g: g.line(10, 10, 70, 90, stroke=4), 400 + np.pi * 4),
    "concave": (lambda g: g.path([(10, 10), (90, 10), (50, 40), (90, 90), (10, 90)]), 6400 - 1600),
    "holed": (lambda g: g.path(RING * 40 + 50, holes=[RING * 20 + 50]), np.pi * 1200),
    "polyline": (lambda g: g.path([(10, 10), (90, 10), (90, 90)], stroke=2), 320 + np.pi),
    "curve": (lambda g: g.path(RING[::25] * 40 + 50, smooth=True), np.pi * 1600),
}


@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.parametrize("scale", [1, 2.5])
def test_a_shape_covers_its_area_at_any_scale(ink, name, scale):
    draw, area = SHAPES[name]
    assert ink(draw, (int(100 * scale),) * 2).sum() == pytest.approx(area * scale**2, rel=0.01)


def test_the_drawing_is_fitted_and_centred(ink):
    assert box_of(ink(lambda g: g.rect(0, 0, 100, 50), (400, 250))) == [75, 0, 325, 125]
    assert box_of(ink(lambda g: g.rect(0, 0, 100, 50), (400, 250), pixel_perfect=True)) == [100, 25, 300, 125]
    assert sr.Graphics((100, 100)).to_logical((325, 125), (400, 250)) == (100, 50)
    assert sr.Graphics().size == (768, 432)


def test_angles_run_clockwise_and_the_stack_restores(ink):
    def draw(graphics):
        with graphics.saved():
            graphics.translate(50, 10)
            graphics.rotate(np.pi / 2)
            graphics.scale(2)
            graphics.alpha = 0.5
            graphics.clip(0, -100, 15, 200)
            graphics.rect(0, 0, 20, 5)
        graphics.rect(0, 90, 5, 5)

    coverage = ink(draw)
    assert box_of(coverage[:80]) == [40, 10, 50, 40] and coverage[20, 45] == pytest.approx(0.5, abs=0.01)
    assert coverage[92, 2] == 1
    assert box_of(ink(lambda g: g.arc(50, 50, 30, 0, np.pi / 2))) == [50, 50, 80, 80]


def test_images_keep_their_order_frames_and_alpha(ink):
    sheet = sr.SpriteSheet.grid(sr.Texture([[(255, 0, 0, 255), (255, 0, 0, 128)]]), (1, 1))

    def draw(graphics):
        graphics.image(sheet, 0, 0, 50)
        graphics.rect(0, 0, 20, 20, "black")
        graphics.image(sr.Texture([[(64, 0, 0)]]), 0, 0, 10, 10)
        graphics.image(sheet, 60, 0, height=30, frame=1)

    assert (ink(draw)[[5, 15, 49, 29, 31], [5, 15, 49, 60, 60]] * 255).round().tolist() == [
        64,
        0,
        255,
        128,
        0,
    ]


@pytest.mark.parametrize("scale", [1, 3])
@pytest.mark.parametrize(("align", "share"), [("left", 0), ("center", 0.5), ("right", 1)])
def test_text_lies_where_it_is_measured_to(ink, scale, align, share):
    width, _ = sr.Graphics().measure("HIH", size=24)
    drawn = box_of(
        ink(lambda g: g.text("HIH", 50, 60, size=24, align=align, baseline="baseline"), (100 * scale,) * 2)
    )
    left = 50 - share * width
    assert np.divide(drawn, scale).tolist() == pytest.approx([left + 2, 43, left + width - 2, 60], abs=1.6)


def test_text_wraps_within_its_width_and_takes_a_users_font(ink):
    graphics, words = sr.Graphics(), "a few words and anoverlongoneattheend"
    width, height = graphics.measure(words, size=12, width=60)
    assert 45 < width <= 60 and height == pytest.approx(graphics.measure("a\nb\nc\nd\ne", size=12)[1], abs=15)
    assert box_of(ink(lambda g: g.text(words, 0, 0, size=12, width=60)))[2:] == pytest.approx(
        [width, height], abs=4
    )
    own = sr.Font(ImageFont.load_default(10).font_bytes)
    assert np.array_equal(ink(lambda g: g.text("Ag", 5, 5, font=own)), ink(lambda g: g.text("Ag", 5, 5)))
    assert not np.array_equal(*(ink(lambda g, letter=letter: g.text(letter, 5, 5)) for letter in "éö"))
    with pytest.raises(sr.SerriedError, match="not a font"):
        sr.Font(b"rubbish")


@pytest.mark.parametrize("width", [0, 30, 2000])
def test_a_long_word_is_cut_at_the_last_letter_that_fits(width):
    graphics, word = sr.Graphics(), "MilliWatt" * 80
    lines = graphics._laid_out(word, 10, None, width)[1]
    assert "".join(lines) == word
    for line, following in itertools.pairwise(lines):
        assert len(line) == 1 or graphics.measure(line, size=10)[0] <= width
        assert graphics.measure(line + following[0], size=10)[0] > width


def test_text_survives_the_atlas_filling_up(ink):
    first = ink(lambda g: g.text("0", 5, 5, size=80), (300, 300))
    for start in range(0, 120, 40):
        ink(lambda g, start=start: [g.text(n, 5, 5, size=80) for n in range(start, start + 40)], (300, 300))
    assert np.array_equal(ink(lambda g: g.text("0", 5, 5, size=80), (300, 300)), first) and first.any()


def test_an_unchanged_drawing_uploads_nothing(ink, gpu):
    for _ in range(2):
        before = gpu.uploaded_bytes
        ink(lambda g: (g.text("same", 0, 0), g.path(RING * 9)))
    assert gpu.uploaded_bytes == before


@pytest.mark.parametrize(
    "call",
    [
        lambda g: g.rect(0, float("nan"), 1, 1),
        lambda g: g.rect(0, "1", 1, 1),
        lambda g: g.circle(0, 0, 1, "redd"),
        lambda g: g.rect(0, 0, 1, 1, (255, 0, 0)),
        lambda g: g.path([1, 2, 3]),
        lambda g: g.text("x", 0, 0, align="centre"),
        lambda g: g.text("x" * 200_000, 0, 0),
        lambda g: g.image("nowhere", 0, 0),
        lambda g: g.pop(),
    ],
)
def test_a_bad_call_is_refused_at_once(call):
    with pytest.raises(sr.SerriedError):
        call(sr.Graphics())


def test_a_label_is_on_its_entity_in_a_picture_of_another_shape_than_the_window(gpu):
    class Marked(sr.AreaState):
        def on_create(self, area):
            area.make_2d()
            area.world.spawn(sr.Transform((100, 50, 0)), sr.Sprite(size=(60, 60), color="red"))

        def on_draw(self, graphics):
            graphics.circle(*self.area.to_overlay((100, 50)), 20, "lime")

    with sr.Game(headless=True) as game:
        game.set_area(Marked())
        game.tick()
        color = game.render((216, 216)).color
        assert game.screen_size == (1280, 720)
    middles = [np.argwhere((color == each).all(axis=2)).mean(axis=0) for each in ((255, 0, 0), (0, 255, 0))]
    assert np.allclose(*middles, atol=0.5)


def test_in_on_draw_objects_are_where_they_are_drawn_and_the_world_is_untouched(gpu):
    seen = []

    class Runner(sr.EntityState):
        def on_create(self, entity):
            entity.object = sr.Transform((0, 0, 1))

        def on_step(self):
            self.entity.position.x += 16
            self.entity.angle += 0.2

        def on_draw(self, graphics):
            me = self.entity
            label = self.area.to_overlay(me.position)
            seen.append((me.position.x, me.object.world_position.x, me.angle, label.x - 384))
            me.position.z = 0

    with sr.Game(headless=True) as game:
        game.tick()
        game.current_area.make_2d()
        runner, world = game.current_area.create_entity(Runner()), game.current_area.world
        game.tick()
        sr.Pacer().advance(world, 1.25 * game.dt)
        before = world.state_hash()
        game.render((64, 36))
        assert seen == [pytest.approx((20, 20, 0.25, 20), abs=1e-3)]
        assert runner.position.x == 32 and world.state_hash() == before
