"""State machines whose states are objects."""

from __future__ import annotations

import collections
from typing import Any

from serried.ecs import Stage, World, component, entity_name, field, system
from serried.ecs.errors import InvalidState, InvalidType
from serried.kernels.records import Array
from serried.systems.callbacks.handles import Handles

_MAX_SWAPS = 1000


@component
class InState:
    """Which state a machine is in, for snapshots."""

    state: object = field(saved=False)


def _check(state: Any) -> None:
    if state is not None and (
        isinstance(state, type) or not all(hasattr(state, each) for each in ("enter", "update", "exit"))
    ):
        hint = f"; call the class, as in {state.__name__}()" if isinstance(state, type) else ""
        raise InvalidType(f"swap takes an instance of sr.State, not {state!r:.60}{hint}")


class Machine:
    """One entity's. It is in one state or none. A state has `enter`, `update` and `exit`, as `sr.State`."""

    def __init__(self, handles: Handles, entity: int, state: Any = None) -> None:
        self._handles, self._entity, self._handle, self._state = (
            handles,
            entity,
            handles.handle(entity),
            state,
        )
        self._waiting: collections.deque[Any] = collections.deque()
        self._is_ending = False

    def __repr__(self) -> str:
        return f"<machine of entity {entity_name(self._entity)}>"

    @property
    def state(self) -> Any:
        """The present state, or None."""
        return self._state

    def swap(self, state: Any) -> None:
        """`exit` the old state and `enter` the new, now. From within either, it follows when that returns."""
        _check(state)
        self._waiting.append(state)
        if len(self._waiting) > 1:
            return
        try:
            for _ in range(_MAX_SWAPS):
                leaving, self._state = self._state, None
                if leaving is not None:
                    self._call(leaving, "exit")
                # A destroyed entity enters nothing, since nothing would make it exit.
                if (entering := self._waiting[0]) is not None and self._is_active():
                    self._handles.introduce(entering, "entity", self._handle)
                    self._state = entering
                    self._call(entering, "enter")
                self._waiting.popleft()
                if not self._waiting:
                    return
            raise InvalidState(
                f"the states of entity {entity_name(self._entity)} swapped {_MAX_SWAPS:,} times with no end"
            )
        finally:
            self._waiting.clear()
            if self._is_active():
                self._handles.world.add(self._entity, InState(self._state))

    def call(self, method: str, *arguments: object) -> None:
        """Call a method of the present state, if there is one."""
        if self._state is not None and self._is_active():
            self._call(self._state, method, *arguments)

    def _is_active(self) -> bool:
        return not (self._is_ending or self._handles.is_leaving(self._handle))

    def _call(self, state: Any, method: str, *arguments: object) -> None:
        if getattr(state, "entity", self._handle) != self._handle:  # One state may serve many machines.
            self._handles.introduce(state, "entity", self._handle)
        self._handles.call(self._handle, state, method, *arguments)


class StateMachines:
    """The plugin that gives entities a `Machine` each, and updates their states in `Stage.PRE_UPDATE`.

    A state is given `entity`, which is an id, and `world`. Every area of a `Game` has this plugin already.

    >>> class Idle(sr.State):
    ...     def update(self):
    ...         print("idling")
    >>> world, machines = sr.World(), sr.StateMachines()
    >>> world.install(machines)
    >>> machines.of(world.spawn()).swap(Idle())
    >>> world.step()
    idling
    """

    def __init__(self) -> None:
        self._machines: dict[int, Machine] = {}
        self._seated: dict[int, tuple[Machine, Any]] = {}  # Those of a saved game that is being loaded.

    def __repr__(self) -> str:
        return "StateMachines()"

    def install(self, world: World) -> None:
        self._handles = Handles.of(self, world)
        world.set_resource(self)
        world.hooks.rewind(self._keep, self._rewind)
        if self._handles.is_plain:
            world.on_remove(InState, self._end)
            world.add_system(update_machines)

    def of(self, entity: int) -> Machine:
        """An entity's machine, which starts in no state."""
        machine, handles = self._machines.get(entity), Handles.installed(self)
        if machine is None or machine._handle != handles.handle(entity):
            machine = self._machines[entity] = Machine(handles, entity)
        return machine

    def forget(self, entity: int) -> None:
        """Exit an entity's state, and drop its machine. Despawning it does this."""
        if (machine := self._machines.pop(entity, None)) is not None:
            machine._is_ending = True
            machine.swap(None)

    def _end(self, world: World, ids: Array) -> None:
        for entity in ids.tolist():
            self.forget(entity)

    def _keep(self) -> dict[int, tuple[Machine, Any]]:
        """With their states, since an area's entity may lose its row before its state has exited."""
        return {entity: (machine, machine._state) for entity, machine in self._machines.items()}

    def _rewind(self, kept: dict[int, tuple[Machine, Any]] | None) -> None:
        """Nothing is called. A state that came from a file, or from another world, is dropped."""
        world, known, self._seated = self._handles.world, kept or self._seated, {}
        for machine in self._machines.values():
            machine._state, machine._is_ending = None, True
        self._machines = {}
        ids = world.query(InState).ids()
        world.remove([each for each in ids.tolist() if each not in known], InState)
        for entity, (machine, state) in known.items():
            machine._state, machine._is_ending = state, False
            self._machines[entity] = machine


def seat_machine(plugin: StateMachines, entity: int, state: Any) -> Machine:
    """Give an entity its machine again, once a load has filled the tables and before the plugin rewinds."""
    _check(state)
    world = plugin._handles.world
    plugin._seated[entity] = (machine := Machine(plugin._handles, entity, state)), state
    if world.is_alive(entity) and world.has(entity, InState):
        world.get(entity, InState).state = state
    return machine


def is_current(plugin: StateMachines, entity: int, machine: Machine | None) -> bool:
    """A machine that was made after a snapshot ends when that is restored."""
    return plugin._machines.get(entity) is machine


@system(stage=Stage.PRE_UPDATE)
def update_machines(machines: StateMachines) -> None:
    for machine in list(machines._machines.values()):
        machine.call("update")
