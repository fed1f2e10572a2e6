"""A whole game from a config file."""

from __future__ import annotations

from typing import Any

from serried.ecs import Stage, checks
from serried.ecs.files import PathLike
from serried.game.area import Area
from serried.game.game import Game
from serried.game.states import AreaState, require
from serried.levels.config import Config
from serried.levels.vocabulary import Aliases
from serried.render.cameras.camera import Camera
from serried.systems.audio import Listener

__all__ = ["start_game"]


def start_game(
    config: Config | PathLike,
    state: AreaState | None = None,
    *,
    aliases: Aliases | None = None,
    keep_unknown: bool = False,
    watch: bool = True,
    ticks: int | None = None,
    **options: Any,
) -> Game:
    """Run a config's level until the game stops, or for so many `ticks`. `options` go to `Game`, and win.

    The level is loaded before the state's `on_create`, and is `area.world.resource(sr.Level)`. A camera in
    the level takes the place of the area's. The game is returned stopped, and closed only if its window was.
    """
    config = config if isinstance(config, Config) else Config(config)
    state = AreaState() if state is None else state
    require("start_game", state, AreaState)
    last_tick = None if ticks is None else checks.whole_number("`ticks`", ticks, 1, 1 << 62) - 1
    settings = {
        "title": config.title,
        "assets": config.assets,
        "rate": config.controlled_delta_time and 1 / config.controlled_delta_time,
        "max_catch_up": config.game_loop_max_repetitions,
    }
    given: dict[str, Any] = {name: value for name, value in settings.items() if value is not None}
    game = Game(**given | options)

    def load(area: Area) -> None:
        level = config.load(area.world, aliases=aliases, keep_unknown=keep_unknown)
        area.world.set_resource(level)
        if len(cameras := level.entities[area.world.is_enabled(level.entities, Camera)]):
            area.camera.destroy()
            area.camera = area.entity(cameras[0])
            if not area.world.query(Listener).count():
                area.camera.components.add(Listener)
        if watch:
            level.watch()

    def stop_when_due() -> None:
        if game.ticks == last_tick:
            game.stop()

    if last_tick is not None:
        game.add_system(stop_when_due, stage=Stage.LAST)
    game._furnish, game._furnishes_next = load, True
    try:
        game.start(state)
    except BaseException:
        game.speakers.close()
        raise
    return game
