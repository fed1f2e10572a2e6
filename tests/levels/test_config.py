import json

import pytest

import serried as sr
from serried.cli import main
from tests.levels.cast import Bolted, Lantern, new_world


@sr.message
class Nudge:
    by: sr.vec3 = (0, 0, 0)


@pytest.fixture
def config(write, tmp_path):
    (tmp_path / "My levels").mkdir()
    write("Post Bolted", "types.txt")
    write("Old : Post", "old.txt")
    write("New : [Lamp]", "My levels/new.txt")
    write("Lamp : Light\n\tCLantern", "prefabs.txt")
    write("CNudge 500\n", "pools.txt")
    text = """
        level old.txt
        blueprints types.txt
        level_evolved_plus my levels\\New.txt
        archetypes_evolved_plus prefabs.txt
        MESSAGES   pools.txt
        controlled_delta_time 0.03
        game_loop_max_repetitions 2
    """
    return write(text, "game.txt")


def test_the_newest_variant_is_loaded_and_the_pools_are_sized(config):
    world = new_world()
    level = sr.Config(config).load(world, aliases={"CLantern": Lantern, "CNudge": Nudge})
    assert world.has(level["New"], Lantern)
    channel = world._messages.channel(Nudge.__schema__)
    memory = channel.column_list[0].array
    for _ in range(4):
        world.send(Nudge(), count=500)
        world.step()
    assert channel.column_list[0].array is memory
    level = sr.Config(config, variant="classic").load(world, keep_unknown=True)
    assert world.has(level["Old"], Bolted)


def test_an_unknown_message_changes_nothing(config):
    with pytest.raises(sr.SerriedError, match=r"pools\.txt:1: .* 'CNudge'\. Did you mean 'Nudge'"):
        sr.Config(config).load(world := new_world(), aliases={"CLantern": Lantern})
    assert len(world) == 0


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("levle a.txt", "game.txt:2: a config has no key 'levle'. Did you mean 'level'"),
        ("level old.txt", "game.txt:2: 'level' is already set on line 1"),
        ("archetypes prefab.txt", "game.txt:2: cannot find 'prefab.txt'. Did you mean 'prefabs.txt'"),
        (
            "controlled_delta_time 0,03",
            "game.txt:2: controlled_delta_time takes seconds, with a decimal point",
        ),
        ("game_loop_max_repetitions 1.5", "game.txt:2: game_loop_max_repetitions takes a whole number"),
        ("messages old.txt", "old.txt:1: 'Old' needs a count"),
    ],
)
def test_a_mistake_in_a_config_is_named(line, message, config, write):
    with pytest.raises(sr.SerriedError, match=message):
        sr.Config(write(f"level old.txt\n{line}", "game.txt")).load(new_world())


def test_the_command_follows_a_config(config, capsys):
    assert main(["level", str(config), "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == {
        "entities": [{"name": "New", "type": "Light", "components": {"CLantern": {}}}],
        "config": {"variant": "evolved_plus", "controlled_delta_time": 0.03, "game_loop_max_repetitions": 2},
        "messages": {"CNudge": 500},
    }
    assert main(["level", str(config.with_name("types.txt")), "--kind", "blueprints"]) == 0
    assert capsys.readouterr().out == "Post Bolted\n"


def test_a_game_starts_from_a_config(config, write):
    class Street(sr.AreaState):
        def on_create(self, area):
            self.found = area.world.resource(sr.Level)["New"]

    write("New : [Lamp]\nEye : View\n\tserried.Camera", "My levels/new.txt")
    state, aliases = Street(), {"CLantern": Lantern, "CNudge": Nudge}
    with sr.start_game(config, state, aliases=aliases, headless=True, ticks=10) as game:
        world = game.current_area.world
        assert world.has(state.found, Lantern) and world.resource(sr.Time).elapsed == pytest.approx(0.3)
        assert world.query(sr.Camera).ids().tolist() == [world.resource(sr.Level)["Eye"]]
        assert game._pacer.due(1.0) == 2
