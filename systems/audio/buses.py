"""Groups of sounds that are turned down or filtered together."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from serried.ecs import checks
from serried.ecs.errors import InvalidValue, Missing, suggest
from serried.kernels.records import Array, Record, allocate
from serried.kernels.scalars import f32, i32
from serried.systems.audio.components import HIGHEST_CUTOFF
from serried.systems.audio.sound import LOUDEST

MAX_BUSES = 32


class Knobs(Record):
    """The mixer reads these as they stand, so a change is heard even while no world steps."""

    volume: f32
    muted: bool
    low_pass: f32
    high_pass: f32
    reverb: f32
    parent: i32  # Always a lower number. The master is 0.


def _knob(name: str, highest: float) -> Any:
    def read(bus: Bus) -> float:
        return float(str(bus._buses.knobs[name][bus._number]))  # By way of text, so that 0.3 stays 0.3.

    def turn(bus: Bus, value: float) -> None:
        bus._turn(name, checks.number(f"the {name} of bus '{bus.name}'", value, 0, highest))

    return property(read, turn)


class Bus:
    """`speakers.buses[name]`. Its settings act on the sum of its sounds and of the buses under it."""

    __slots__ = ("_buses", "_name", "_number")
    volume: float = _knob("volume", LOUDEST)
    reverb: float = _knob("reverb", 1.0)
    low_pass: float = _knob("low_pass", HIGHEST_CUTOFF)
    high_pass: float = _knob("high_pass", HIGHEST_CUTOFF)

    def __init__(self, buses: Buses, name: str) -> None:
        self._buses, self._name, self._number = buses, name, buses.numbers[name]

    def __repr__(self) -> str:
        return f"<bus '{self._name}' at volume {self.volume:g}{', muted' * self.muted}>"

    @property
    def name(self) -> str:
        """What `Audio.bus` calls it."""
        return self._name

    @property
    def muted(self) -> bool:
        """Set it to silence the bus and all that is under it."""
        return bool(self._buses.knobs["muted"][self._number])

    @muted.setter
    def muted(self, value: bool) -> None:
        self._turn("muted", checks.instance("Bus.muted", value, bool))

    def _turn(self, knob: str, value: float) -> None:
        self._buses.knobs[knob][self._number] = value
        self._buses.refresh_gains()


class Buses(Mapping[str, Bus]):
    def __init__(self) -> None:
        self.knobs: Array = allocate(Knobs, MAX_BUSES)
        self.knobs["volume"], self.knobs["parent"] = 1, -1  # The mixer passes over a bus with no parent.
        self.gains: Array = np.ones(MAX_BUSES, np.float32)  # Each one's volume, with those above it.
        self.keeps_real_time: Array = np.zeros(MAX_BUSES, np.bool_)  # Through a pause and in slow motion.
        self.numbers = {"master": 0}
        for name in "effects", "music", "speech", "interface":
            self.add(name, "master")

    def __getitem__(self, name: str) -> Bus:
        if not isinstance(name, str) or name not in self.numbers:
            raise self.unknown(name)
        return Bus(self, name)

    def __iter__(self) -> Iterator[str]:
        return iter(self.numbers)

    def __len__(self) -> int:
        return len(self.numbers)

    def unknown(self, name: Any, subject: str = "") -> Missing:
        advice = suggest(str(name), self) or f" There are {', '.join(self)}; speakers.add_bus() makes more."
        return Missing(f"{subject}there is no bus {name!r:.60}.{advice}")

    def add(self, name: str, parent: str) -> Bus:
        above = self[parent]._number
        if checks.instance("a bus's name", name, str) not in self.numbers:
            if len(self) == MAX_BUSES:
                raise InvalidValue(f"cannot add bus '{name}': the limit is {MAX_BUSES}")
            self.knobs["parent"][len(self)] = above
            self.keeps_real_time[len(self)] = name in ("music", "interface") or self.keeps_real_time[above]
            self.numbers[name] = len(self)
            self.refresh_gains()
        elif self.knobs["parent"][self.numbers[name]] != above:
            raise InvalidValue(f"there is already a bus '{name}', and it is not under '{parent}'")
        return self[name]

    def refresh_gains(self) -> None:
        own = np.where(self.knobs["muted"], 0, self.knobs["volume"])
        for number, parent in enumerate(self.knobs["parent"][: len(self)].tolist()):
            self.gains[number] = min(own[number] * (self.gains[parent] if number else 1), LOUDEST)
