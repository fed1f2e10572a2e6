"""The order in which systems run."""

from __future__ import annotations

import heapq
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from serried.ecs.errors import InvalidType, InvalidValue, Missing, suggest
from serried.ecs.scheduling.system import Stage, System
from serried.kernels import machine_code

if TYPE_CHECKING:
    from serried.ecs.world import World


class Schedule:
    """Stages run in turn. Within one, `before` and `after` decide, then priority, then order of adding."""

    __all__ = "add", "found", "order", "remove", "run"

    def __init__(self) -> None:
        self.systems: dict[str, System] = {}
        self._order: list[System] | None = []

    def unused_name(self, function: Any, chosen: str | None) -> str:
        name = chosen or getattr(function, "__name__", type(function).__name__)
        if not isinstance(name, str):
            raise InvalidType(f"a system's `name` cannot be {name!r}")
        if name in self.systems and (chosen or self.systems[name].function == function):
            raise InvalidValue(f"system '{name}' is already on this world; give the second another `name`")
        stem, number = name, 1
        while name in self.systems:
            name = f"{stem}#{(number := number + 1)}"
        return name

    def add(self, world: World, function: Any, options: dict[str, Any]) -> System:
        """It may name systems that are yet to come, but must not complete a cycle."""
        if not callable(function):
            raise InvalidType(f"a system is a function, not {function!r:.80}")
        chosen = options.get("name") or getattr(function, "__system__", [{}])[0].get("name")
        system = System(world, function, self.unused_name(function, chosen), options)
        self.systems[system.name], self._order = system, None
        if any(each._before or each._after for each in self.systems.values()):
            try:
                self._sorted(strict=False)
            except InvalidValue:
                self.remove(system)
                raise
        return system

    def run(self, world: World, dt: float) -> None:
        """Each system that is due. An error says which it was."""
        order = self.order()
        try:
            for running in order:
                if running._is_always_due and running.enabled:
                    running._run()
                else:
                    running._step(dt)
        except Exception as error:
            world._blame(error, f"system '{running.name}'")
            raise

    @staticmethod
    def step_paused(world: World, dt: float, messages: Collection[type]) -> None:
        """Deliver only these messages, and run only the systems marked `while_paused`. The clock stays."""
        world.require_idle("step")
        order, bus, earlier = world._schedule.order(), world._messages, world._dt[0]
        world._stepping, world._dt[0], culprit = True, dt, "a subscriber"
        try:
            for channel in [each for each in bus.channels.values() if each.schema.cls in messages]:
                channel.deliver()
                if listeners := [inbox for inbox in channel.inboxes if inbox._callback]:
                    bus._call(channel, listeners)
            for system in (each for each in order if each.while_paused):
                culprit = f"system '{system.name}'"
                system._step(dt)
        except Exception as error:
            world._blame(error, culprit)
            raise
        finally:
            world._stepping, world._dt[0] = False, earlier

    @staticmethod
    def unordered(world: World) -> list[System]:
        """A world's systems, even while they cannot be put in order."""
        return list(world._schedule.systems.values())

    @staticmethod
    def listeners(world: World) -> list[tuple[Any, str, type, Any, int | None]]:
        """Each of a world's subscribers and hooks, with the method that made it and its arguments."""
        found: list[tuple[Any, str, type, Any, int | None]] = [
            (inbox, "subscribe", schema.cls, inbox._callback, inbox._entity)
            for schema, channel in sorted(world._messages.channels.items(), key=lambda each: each[0].name)
            for inbox in channel.inboxes
            if inbox._system is None
        ]
        for kind, hooks in ("on_add", world._store.on_add), ("on_remove", world._store.on_remove):
            found += [(hook, kind, of.cls, hook._callback, None) for of in hooks for hook in hooks[of]]
        return found

    def found(self, reference: Any) -> list[System]:
        """As `matching`, but it raises if there is none."""
        if found := self.matching(reference):
            return found
        raise Missing(self.not_found(reference))

    def remove(self, system: System) -> None:
        """Take one off."""
        del self.systems[system.name]
        self._order = None
        system._close()

    def matching(self, reference: Any) -> list[System]:
        """A reference is a name, a function or a `System`."""
        if isinstance(reference, str):
            return [self.systems[reference]] if reference in self.systems else []
        return [each for each in self.systems.values() if reference is each or reference == each.function]

    def not_found(self, reference: Any) -> str:
        name = reference if isinstance(reference, str) else getattr(reference, "__name__", repr(reference))
        return f"'{name}' is not a system of this world.{suggest(name, self.systems)}"

    def order(self) -> list[System]:
        """The systems, as they run."""
        if self._order is None:
            self._order = self._sorted(strict=True)
            # A system whose condition first holds in the middle of a game must not stall it.
            machine_code.prepare(filter(None, (each._runner.unit_to_load() for each in self._order)))
        return self._order

    def _predecessors(self, strict: bool) -> dict[System, list[System]]:
        waits_for: dict[System, list[System]] = {system: [] for system in self.systems.values()}
        for system in waits_for:
            for word, references in ("before", system._before), ("after", system._after):
                for reference in references:
                    if not (others := self.matching(reference)) and strict:
                        raise Missing(
                            f"system '{system.name}' runs {word} another, but {self.not_found(reference)}"
                        )
                    for other in others:
                        first, second = (system, other) if word == "before" else (other, system)
                        if first.stage > second.stage:
                            raise InvalidValue(
                                f"system '{system.name}' in stage {_stage_name(system)} cannot run {word} "
                                f"'{other.name}' in stage {_stage_name(other)}; give them the same `stage`"
                            )
                        waits_for[second].append(first)
        return waits_for

    def _sorted(self, strict: bool) -> list[System]:
        waits_for = self._predecessors(strict)
        rank = {system: (system.stage, system._priority, at) for at, system in enumerate(waits_for)}
        followers: dict[System, list[System]] = {system: [] for system in waits_for}
        for system, earlier in waits_for.items():
            for other in earlier:
                followers[other].append(system)
        ready = sorted((rank[system], system) for system, earlier in waits_for.items() if not earlier)
        order = []
        while ready:
            order.append(heapq.heappop(ready)[1])
            for system in followers[order[-1]]:
                waits_for[system].remove(order[-1])
                if not waits_for[system]:
                    heapq.heappush(ready, (rank[system], system))
        if len(order) < len(waits_for):
            chain = [next(system for system, earlier in waits_for.items() if earlier)]
            while chain[-1] not in chain[:-1]:
                chain.append(waits_for[chain[-1]][0])
            cycle = " -> ".join(system.name for system in reversed(chain[chain.index(chain[-1]) :]))
            raise InvalidValue(f"these systems must each run before the next, which is a cycle: {cycle}")
        return order


def _stage_name(system: System) -> str:
    return next((stage.name for stage in Stage if stage == system.stage), str(system.stage))
