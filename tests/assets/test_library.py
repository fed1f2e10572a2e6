import gc
import threading
import weakref

import numpy as np
import pytest

import serried as sr
from tests.assets.gltf_writer import CORNERS, picture, robot


@pytest.fixture
def package(tmp_path):
    files = {
        "models/robot.glb": robot().glb(),
        "models/cave/bat.GLB": robot().glb(),
        "models/cave/._bat.glb": b"junk",
        "models/notes.txt": b"junk",
        "models/broken.glb": b"junk",
        "Images/hero.png": picture(CORNERS),
        "Images/hero.sbp": b"1 1 1 2",
        "Images/logo.png": picture(CORNERS),
        "fonts/title.ttf": b"junk",
        "sounds/drip.wav": b"junk",
        **{
            f"cube_textures/day/{face}.png": picture(CORNERS) for face in ("px", "nx", "py", "ny", "pz", "nz")
        },
    }
    for name, data in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(data)
    return tmp_path


@pytest.fixture
def assets(package):
    return sr.Assets(package)


class Gate:
    """As `pick`, it holds a load in flight until it is opened."""

    def __init__(self):
        self.reached, self.opened = threading.Event(), threading.Event()

    def __call__(self, kind, name):
        self.reached.set()
        assert self.opened.wait(20)
        return f"robot/{name}" if name in ("hat", "tin", "paint", "lean") else None

    def open_soon(self):
        threading.Timer(0.05, self.opened.set).start()


def test_a_package_is_indexed_and_read_on_demand(assets):
    assert list(assets.models) == ["broken", "cave/bat", "robot"]
    assert [list(each) for each in (assets.images, assets.sprite_sheets, assets.fonts, assets.sounds)] == [
        ["hero", "logo"],
        ["hero"],
        ["title"],
        ["drip"],
    ]
    assert assets.progress.total == 0 and not assets.models.is_loaded("robot")
    assert assets.models.get("robot") is assets.models["robot"] is assets.models.load("robot").result()
    assert assets.cube_textures.get("day").faces.shape == (6, 2, 2, 4) and assets.progress == (1, 1, 0)
    assets.index(".", prefix="mod/")
    assert assets.images.get("mod/logo").name == "mod/logo"


def test_a_missing_name_suggests_a_near_one_or_another_shelf(assets):
    with pytest.raises(KeyError, match=r"'robbot' is not among the models. Did you mean 'robot'"):
        assets.models.get("robbot")
    with pytest.raises(KeyError, match="It is among the images"):
        assets.textures.get("logo")
    with pytest.raises(KeyError, match=r"no Texture is called 'lgo'. Did you mean 'logo'"):
        assets.find(sr.Texture, "lgo")


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda a: a.models.save("x", sr.Material()), "must be a Geometry"),
        (lambda a: a.models.save("", sr.Mesh.cube()), "cannot be empty"),
        (lambda a: a.models.get(["robot"]), "must be a str"),
        (lambda a: a.models.load("x", 3), "path of a file"),
        (lambda a: a.models.load("x"), "not among the models"),
        (lambda a: a.models.load("robot", pick=3), "`pick` is a function"),
        (lambda a: a.models.load("robot", pick=lambda kind, name: 3).result(), "returns a name or None"),
        (lambda a: a.images.load("logo", smoth=False), "Did you mean 'smooth'"),
        (lambda a: a.images.unload("x"), "not among the images"),
        (lambda a: a.others.load("x", "x.bin"), "come from no file"),
        (lambda a: a.group("g", model=["robot"]), "Did you mean 'models'"),
        (lambda a: a.group("g", models=["forest/*"]), "none of the indexed models"),
        (lambda a: a.load_group("g"), "no group"),
        (lambda a: a.index("nowhere"), "no such folder"),
    ],
)
def test_a_wrong_call_says_why(assets, call, reason):
    with pytest.raises(sr.SerriedError, match=reason):
        call(assets)


def test_a_load_runs_in_the_background_and_get_waits_for_it(assets):
    future = assets.models.load("hero", "models/robot.glb", pick=(gate := Gate()))
    assert gate.reached.wait(20)
    assets.images.load("logo").result()
    assert (future.done(), "hero" in assets.models, assets.models.is_loaded("hero")) == (False, True, False)
    assert assets.progress == (1, 2, 0) and assets.progress.fraction == 0.5 and not assets.wait(0.01)
    gate.open_soon()
    assert assets.models.get("hero") is future.result()
    assert assets.wait() and assets.progress.fraction == 1


@pytest.mark.parametrize(
    "ask", [lambda a: a.animations.get("robot/lean"), lambda a: a.find(sr.Clip, "robot/lean")]
)
def test_pick_saves_pieces_under_the_names_that_it_gives(assets, ask):
    assets.models.load("robot", pick=(gate := Gate()))
    gate.open_soon()
    assert ask(assets) is assets.models.get("robot").clips["lean"] and list(assets.animations) == [
        "robot/lean"
    ]
    (hat,) = assets.models.get("robot/hat").parts
    assert hat.material is assets.materials.get("robot/tin")
    assert hat.material.color_map is assets.textures.get("robot/paint")


def test_a_load_that_asks_for_itself_fails_and_does_not_hang(assets):
    future = assets.models.load("robot", pick=lambda kind, name: assets.models.get("robot"))
    with pytest.raises(RuntimeError, match="cannot wait for itself"):
        future.result(20)


@pytest.mark.parametrize("replacement", [None, sr.Mesh.cube()])
def test_a_load_that_was_overtaken_saves_nothing(assets, replacement):
    future = assets.models.load("hero", "models/robot.glb", pick=(gate := Gate()))
    assert gate.reached.wait(20)
    assets.models.save("hero", replacement) if replacement else assets.models.unload("hero")
    gate.opened.set()
    future.result()
    assert not assets.materials.has("robot/tin")
    assert assets.models.get("hero") is replacement if replacement else not assets.models.has("hero")


def test_a_cancelled_load_is_forgotten(assets):
    gates = Gate(), Gate()
    for at, gate in enumerate(gates):
        assets.models.load(f"busy{at}", "models/robot.glb", pick=gate)
        assert gate.reached.wait(20)
    assert assets.images.load("queued", "Images/logo.png").cancel() and not assets.images.has("queued")
    assert assets.images.load("logo").cancel() and assets.find(sr.Texture, "logo").size == (2, 2)
    for gate in gates:
        gate.opened.set()
    assert assets.wait(20) and assets.progress.fraction == 1


def test_a_failure_is_raised_by_the_future_by_wait_and_by_get_and_loses_nothing(assets, package):
    kept = assets.models.get("robot")
    for name in "robot", "new":
        assert isinstance(assets.models.load(name, "lost.glb").exception(), FileNotFoundError)
    with pytest.raises(FileNotFoundError, match=r"lost\.glb"):
        assets.wait()
    assert assets.wait() and assets.progress.failed == 1 and assets.models.get("robot") is kept
    for name, file in ("new", "lost"), ("broken", "broken"), ("broken", "broken"):
        with pytest.raises(sr.SerriedError, match=rf"{file}\.glb"):
            assets.models.get(name)
    robot().save(package / "models/broken.glb")
    assert assets.models.load("broken").result() is assets.models.get("broken")


def test_many_threads_get_one_copy(assets):
    found = []
    threads = [threading.Thread(target=lambda: found.append(assets.models.get("robot"))) for _ in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(found) == 8 and len(set(found)) == 1 == assets.progress.total


def test_worlds_share_a_library_and_their_names_follow_a_reload(gpu, assets):
    colours = []
    for world in sr.World(), sr.World():
        world.install(assets)
        world.spawn(sr.Sprite("logo", size=(9, 9)))
        world.spawn(sr.Camera(orthographic=True, height=1))
        renderer = sr.Renderer(world)
        for grey in 50, 200:
            assets.images.save("logo", sr.Texture(np.full((1, 1), grey)))
            colours.append(renderer.render((4, 4)).color[2, 2, 0])
        assert world.resource(sr.Assets) is assets
    assert colours == [50, 200, 50, 200]


def test_an_asset_with_two_names_keeps_the_other(assets):
    mesh = assets.models.save("b", assets.models.save("a", sr.Mesh.cube()))
    assets.models.unload("a")
    assert mesh.name == "b" and assets.find(sr.Mesh, "b") is mesh
    assets.models.unload("b")
    assert mesh.name is None


def test_groups_come_and_go_on_messages_and_keep_what_they_share(assets):
    assets.group("cave", models="cave/*", images=["logo"])
    assets.group("menu", images="*")
    (world := sr.World()).install(assets)
    world.send(sr.LoadGroup("cave"))
    assert not assets.is_group_loaded("cave")
    world.step()
    assert assets.wait() and assets.is_group_loaded("cave") and assets.progress == (2, 2, 0)
    logo, bat = assets.images.get("logo"), weakref.ref(assets.models.get("cave/bat"))
    world.send(sr.UnloadGroup("cave"))
    world.send(sr.LoadGroup("menu"))
    world.step()
    gc.collect()
    assert bat() is None and "cave/bat" in assets.models and assets.images.get("logo") is logo
    assets.group("bad", models=["robot", "broken"])
    with pytest.raises(ValueError, match=r"broken\.glb"):
        assets.load_group("bad").result(20)
    assert assets.models.is_loaded("robot")


@pytest.mark.parametrize("is_kept_by_the_user", [False, True])
def test_unloading_gives_back_every_buffer_and_texture(gpu, assets, is_kept_by_the_user):
    import wgpu

    def on_the_gpu():
        """What the driver's own registry holds, once it has finished with it."""
        renderer.render((8, 8))
        renderer.render((8, 8))
        counts = wgpu.diagnostics.wgpu_native_counts.get_dict()
        return counts["Buffer"]["count"], counts["Texture"]["count"]

    assets.group("cave", models="cave/*", images="logo")
    (world := sr.World()).install(assets)
    renderer, counts, kept = sr.Renderer(world, shadow_resolution=0), [], []
    gc.collect()
    for _ in range(4):
        assets.load_group("cave").result()
        ids = world.spawn(sr.Visual("cave/bat")), world.spawn(sr.Sprite("logo"))
        kept += [assets.models.get("cave/bat"), assets.images.get("logo")] if is_kept_by_the_user else []
        loaded = on_the_gpu()
        world.despawn(list(ids))
        world.send(sr.UnloadGroup("cave"))
        world.step()
        counts.append((loaded, on_the_gpu()))
    (loaded, unloaded), *later = counts[1:]
    assert later == [(loaded, unloaded)] * 2
    assert loaded[0] - unloaded[0] >= 5 and loaded[1] - unloaded[1] == 2


def test_a_world_forgets_only_names_that_no_column_and_no_shelf_has():
    assets, world, picture = sr.Assets(), sr.World(), sr.Texture(np.zeros((1, 1, 4), np.uint8))
    world.install(assets)
    assets.images.save("shelved", picture)
    sprites = world.spawn_batch(22, sr.Sprite(["shelved", "held", *map(str, range(20))]))
    ((view,),) = world.query(sr.Sprite)
    shelved, _, dropped = view.image[:3].tolist()
    world.despawn(np.delete(sprites, 1))
    for _ in range(32):
        world.step()
    assert world.assets[shelved] is picture and world.read(sprites[1], sr.Sprite).image == "held"
    with pytest.raises(sr.SerriedError, match="not the number of an asset"):
        world.assets[dropped]
