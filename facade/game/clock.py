"""A game's time: its count of ticks, its pause and its speed."""

from __future__ import annotations

import math
from dataclasses import dataclass

from serried.systems.timers.pace import Pace

MAX_TIME_SCALE = 100.0


@dataclass
class GameClock:
    """Slow motion shortens the ticks, and so stays smooth. Fast motion takes more, none of them longer."""

    ticks: int = 0
    paused: bool = False
    time_scale: float = 1.0
    carry: float = 0.0  # The part of a whole tick that has passed since the timers last counted.

    @property
    def ticks_per_beat(self) -> int:
        """A beat is `1 / rate` of the player's seconds."""
        return 1 if self.paused or self.time_scale <= 1 else math.ceil(self.time_scale)

    @property
    def share(self) -> float:
        """A tick's length, against that of one at normal speed."""
        return self.time_scale if self.time_scale <= 1 else self.time_scale / math.ceil(self.time_scale)

    def advance(self, pace: Pace, beat: float) -> float:
        """Prepare for a step, and return its `dt`."""
        if self.time_scale == 1 and not self.paused:
            pace.is_paused, pace.scale, pace.real_dt, pace.counts_timers = False, 1.0, None, True
            return beat
        share = 0.0 if self.paused else self.share
        pace.is_paused, pace.scale = self.paused, 0.0 if self.paused else self.time_scale
        pace.real_dt = real_dt = beat / self.ticks_per_beat
        pace.lead += real_dt - beat * share
        # The allowance lets ten tenths make a whole.
        pace.counts_timers = self.carry + share >= 1 - 1e-9
        self.carry = max(self.carry + share - pace.counts_timers, 0.0)
        return beat if self.paused else beat * share
