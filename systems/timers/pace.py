"""How a world's time runs against the player's, under a pause or in slow motion."""

from __future__ import annotations

from serried.ecs import World


class Pace:
    """A resource that a `Game` sets before each step, and no part of the state."""

    def __init__(self) -> None:
        self.is_paused = False
        self.scale = 1.0  # The world's seconds in one of the player's; 0 in a pause.
        self.real_dt: float | None = None  # The player's seconds in this step, if that is not `Time.dt`.
        self.lead = 0.0  # How far the player's clock has run ahead of `Time.elapsed`.
        self.counts_timers = True  # In slow motion, they sit some steps out.

    @staticmethod
    def of(world: World) -> Pace:
        if not world.has_resource(Pace):
            world.set_resource(Pace())
        return world.resource(Pace)
