"""The world: entities, resources, messages and systems, and the step that runs them."""

from __future__ import annotations

import math
import numbers
import weakref
from collections.abc import Callable
from time import perf_counter
from typing import Any, TypeVar, Unpack

import numpy as np

from serried.ecs import checks
from serried.ecs.access import EntityAccess
from serried.ecs.errors import InvalidState, InvalidType, InvalidValue, SerriedError
from serried.ecs.files import PathLike
from serried.ecs.messages import Inbox, MessageBus
from serried.ecs.queries.query import Query
from serried.ecs.queries.terms import Terms
from serried.ecs.resources import ResourceStore, Time
from serried.ecs.saving import api as saving
from serried.ecs.saving.snapshots import Snapshots
from serried.ecs.scheduling.schedule import Schedule
from serried.ecs.scheduling.system import Options, System
from serried.ecs.schema.asset_table import AssetTable
from serried.ecs.schema.declarations import Schema, role_of, schema_of
from serried.ecs.storage.hooks import Hook, Hooks, Kept
from serried.ecs.storage.structure import Structure
from serried.ecs.tables import Tables
from serried.kernels.cores import default_threads
from serried.kernels.index import engine_index
from serried.kernels.records import Array
from serried.kernels.thread_pool import ThreadPool

T = TypeVar("T")
_MAX_THREADS = 256
_STEPS_BETWEEN_SWEEPS = 32


class World(EntityAccess):
    """All the state of one simulation. Worlds share nothing; use each from one thread at a time.

    `threads` defaults to `NUMBA_NUM_THREADS`, or the number of cores, and never changes a result.
    `seed` decides the numbers that systems draw from `sr.Random`.
    """

    def __init__(self, *, threads: int | None = None, seed: int = 0) -> None:
        threads = min(default_threads(), _MAX_THREADS) if threads is None else threads
        if not isinstance(threads, numbers.Integral) or not 1 <= int(threads) <= _MAX_THREADS:
            raise InvalidValue(f"`threads` must be a whole number from 1 to {_MAX_THREADS}, not {threads!r}")
        if not isinstance(seed, numbers.Integral):
            raise InvalidType(f"`seed` must be a whole number, not {seed!r}")
        engine_index()  # If the kernels have to be compiled, that is now, and not in the middle of a game.
        self.thread_pool: ThreadPool = ThreadPool(int(threads))  # For plugins, as are `tables` and `hooks`.
        self._seed: int = int(seed)
        super().__init__(Structure(self.thread_pool))
        self._store.world = weakref.ref(self)
        self.assets: AssetTable = self._store.assets
        self._messages: MessageBus = MessageBus(self._store)
        self._resources: ResourceStore = ResourceStore(self._store)
        self.tables: Tables = Tables(self._store, self._resources, self._messages)
        self.hooks: Hooks = self._store.hooks
        self._schedule: Schedule = Schedule()
        self._queries: dict[tuple[Any, ...], Query[Any]] = {}
        self._plugins: dict[Any, Any] = {}
        # The cells of `Time`. A resource's row never moves.
        clock = self._resources.row(schema_of(Time, "resource")).column_list
        self._dt: Any = clock[0].items
        self._elapsed: Any = clock[1].items
        self._steps: Any = clock[2].items
        self._snapshots: Snapshots = Snapshots()
        self._kept_with_saves: dict[str, tuple[bytes, Kept]] = {}  # By path, with each save's preamble.
        self._stepping: bool = False
        # True while a rollback rewinds and takes steps again. What is not state must not then be repeated.
        self.is_replaying: bool = False

    def __len__(self) -> int:
        return len(self._store)

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        systems = len(self._schedule.systems)
        return f"<world of {len(self):,} entities and {systems} systems, step {self._store.step}>"

    @property
    def index_limit(self) -> int:
        """The length of an array with an element for each entity, indexed by the low 32 bits of its id."""
        return self._store.directory.used

    @property
    def seed(self) -> int:
        """As it was given, or as the last state that was loaded had it."""
        return self._seed

    @property
    def step_count(self) -> int:
        """How many steps are complete: the same as `Time.step`."""
        return self._store.step

    @property
    def is_deferring(self) -> bool:
        """Whether spawning, despawning, adding and removing wait, as inside a loop over a query or a hook."""
        return self._store.open_loops > 0

    def defer(self, entity: int, function: Callable[[], object]) -> None:
        """Call a function in its turn among the changes that wait, if the entity is alive then; else now."""
        self._store.directory.require(entity, or_reserved=self.is_deferring)
        if self.is_deferring:
            self._store.call_in_turn(entity, function)
        else:
            function()

    def on_add(self, component_type: type, callback: Callable[[World, Array], object]) -> Hook:
        """Call `callback(world, ids)` whenever entities have gained a component, be it by being spawned.

        >>> world, seen = sr.World(), []
        >>> hook = world.on_add(sr.Velocity, lambda world, ids: seen.append(len(ids)))
        >>> ids = world.spawn_batch(3, sr.Velocity)
        >>> seen
        [3]
        """
        return self._hook(self._store.on_add, component_type, callback)

    def on_remove(self, component_type: type, callback: Callable[[World, Array], object]) -> Hook:
        """Call `callback(world, ids)` just before entities lose a component, be it by being despawned."""
        return self._hook(self._store.on_remove, component_type, callback)

    def _hook(self, hooks: dict[Schema, list[Hook]], component_type: type, callback: Any) -> Hook:
        if not callable(callback):
            raise InvalidType(f"a hook is a function that takes the world and the ids, not {callback!r:.80}")
        self._store.register(schema := schema_of(component_type))
        self._store.observe(schema)
        return Hook(callback, hooks.setdefault(schema, []))

    def query(self, *terms: Any) -> Query[*tuple[Any, ...]]:
        """The entities that match: components, `A | None`, `sr.Read[A]`, `sr.EntityId`, and filters.

        >>> world = sr.World()
        >>> ids = world.spawn_batch(2, sr.Transform(), sr.Velocity(linear=(0, 3, 0)))
        >>> for transform, velocity in world.query(sr.Transform, sr.Velocity):
        ...     transform.position += velocity.linear * 0.5
        >>> world.read(ids, sr.Transform).position[:, 1]
        array([1.5, 1.5], dtype=float32)
        """
        try:
            return self._queries[terms]
        except (KeyError, TypeError):
            parsed = Terms.parse(terms)
        return self._queries.setdefault(terms, Query(self._store, parsed, parsed.describe()))

    def register(self, *classes: type) -> None:
        """Say which classes a save's names stand for, when several in the program have the same name."""
        for cls in classes:
            self._store.register(schema_of(cls, role_of(cls) or "component"))

    def resource(self, cls: type[T]) -> T:
        """The world's one `cls`. A `@resource` is live, and starts at its defaults."""
        return self._resources.get(cls)

    def set_resource(self, value: object) -> None:
        """Set a `@resource`, or keep any other object, for systems to find by its class."""
        self._resources.set(value)
        self._store.step = self._steps[0]

    def has_resource(self, cls: type) -> bool:
        """Whether `set_resource` has been given an object of this class that is not a `@resource`."""
        return cls in self._resources.objects

    def send(self, message: Any, to: Any = None, *, count: int | None = None) -> None:
        """Send a message to everyone, to one entity, or to each of many. It arrives in the next step.

        For many, or with `count` to everyone, each field is one value for all or one for each.
        """
        self._messages.accept(self._messages.letter(message, to, count))

    def subscribe(
        self,
        message_type: type[T],
        callback: Callable[[T], object] | None = None,
        *,
        entity: int | None = None,
    ) -> Inbox[T]:
        """Listen for messages: in the inbox that is returned, or by a call for each at the start of a step.

        With `entity`, only for those sent to it or to everyone, and only while it lives.
        """
        if callback is not None and not callable(callback):
            raise InvalidType(f"a subscriber is a function that takes the message, not {callback!r:.80}")
        entity = None if entity is None else self._one(entity)
        inbox = Inbox(self._messages.channel(schema_of(message_type, "message")), None, callback, entity)
        inbox._began_in_step = self._stepping
        return inbox

    def pending(self, message_type: type[T]) -> T:
        """A copy of the messages that will arrive in the next step, with an array for each field."""
        channel = self._messages.channel(schema_of(message_type, "message"))
        return channel.schema.instance(channel.rows_of(np.arange(channel.due - channel.first, channel.count)))

    def count_pending(self, message_type: type) -> int:
        """How many such messages will arrive in the next step."""
        channel = self._messages.channels.get(schema_of(message_type, "message"))
        return 0 if channel is None else channel.first + channel.count - channel.due

    def has_subscribers(self, message_type: type) -> bool:
        """Whether anything listens, for a sender whose messages are costly to make."""
        channel = self._messages.channels.get(schema_of(message_type, "message"))
        return channel is not None and bool(channel.inboxes)

    def reserve_messages(self, message_type: type, count: int) -> None:
        """Make room now for so many in each step. More can still be sent."""
        channel = self._messages.channel(schema_of(message_type, "message"))
        channel.make_room(
            2 * checks.whole_number("`count`", count, 0, 1 << 28)
        )  # One step's are read while the next one's are sent.

    def install(self, plugin: Any) -> None:
        """Add a feature: an object with a method `install(world)`, or a function of the world.

        If it raises, the systems and plugins that it had added are taken off again.
        """
        install = getattr(plugin, "install", plugin)
        if isinstance(plugin, type) or not callable(install):
            hint = f"; call it, as in {plugin.__name__}()" if isinstance(plugin, type) else ""
            raise InvalidType(f"{plugin!r:.80} is not a plugin{hint}")
        key = plugin if install is plugin else type(plugin)
        if key in self._plugins:
            raise InvalidValue(f"{getattr(key, '__name__', key)} is already installed on this world")
        systems, plugins = set(self._schedule.systems.values()), dict(self._plugins)
        try:
            install(self)
        except BaseException:
            for system in set(self._schedule.systems.values()) - systems:
                self._schedule.remove(system)
            self._plugins = plugins
            raise
        self._plugins[key] = plugin

    def has_plugin(self, plugin: Any) -> bool:
        """Whether a plugin of this class, or this function, is installed."""
        return plugin in self._plugins

    def add_system(self, function: Callable[..., Any], **options: Unpack[Options]) -> System:
        """Run a function in each step. The options are those of `@sr.system`."""
        return self._schedule.add(self, function, dict(options))

    def has_system(self, system: Any) -> bool:
        """Whether it has one, given its function, its name or its `System`."""
        return bool(self._schedule.matching(system))

    def remove_system(self, system: Any) -> None:
        """Take a system off, given its function, its name or its `System`."""
        for each in self._schedule.found(system):
            self._schedule.remove(each)

    def run_system(self, system: Any) -> None:
        """Run a system of this world now, whatever its rate and condition."""
        for each in self._schedule.found(system):
            self._store.copies.store()
            try:
                each._run_by_hand()
            except Exception as error:
                self._blame(error, f"system '{each.name}'")
                raise
            finally:
                self._store.copies.agree()

    @property
    def systems(self) -> dict[str, System]:
        """The systems by name, in the order in which they run, with their timings."""
        return {system.name: system for system in self._schedule.order()}

    def step(self, dt: float = 1 / 60) -> None:
        """Deliver messages, run every system that is due, and advance the clock by `dt` seconds.

        If a system raises, its commands are dropped, the rest of the step is skipped and the clock stays.
        What earlier systems did, and what this one wrote into columns, remains.
        """
        if not isinstance(dt, (float, numbers.Real)) or not 0 <= dt < math.inf:
            raise InvalidValue(f"`dt` must be a finite number of seconds, zero or more, not {dt!r}")
        store = self._store
        if self._stepping or store.open_loops:
            self.require_idle("step")
        self._schedule.order()  # If it cannot be put in order, no message has been delivered.
        self._stepping, started, dt = True, perf_counter(), float(dt)
        try:
            self._dt[0] = dt
            try:
                self._messages.deliver()
            except Exception as error:
                self._blame(error, "a subscriber")
                raise
            self._schedule.run(self, dt)
        finally:
            self._stepping = False
        if self.hooks.on_span:
            self.hooks.on_span(("step", "step", started, perf_counter() - started, store.step))
        self._elapsed[0] += dt
        self._steps[0] = store.step = store.step + 1
        if store.step % _STEPS_BETWEEN_SWEEPS == 0:
            self._sweep()
        for follower in self.hooks.after_step:
            follower(self)

    def _sweep(self) -> None:
        self._snapshots.sweep()
        if self.assets.limit > 1:
            tables = self._store.occupancy.settled()
            owners = *tables, *self._resources.rows.values(), *self._messages.channels.values()
            self.assets._release_unused(each.expose(f) for each in owners for f in each.columns if f.asset)

    def _set_dt(self, dt: float) -> None:
        self._dt[0] = dt

    def _blame(self, error: Exception, culprit: str) -> None:
        where = f"{culprit}, step {self._store.step}"
        if isinstance(error, SerriedError):
            error.args = (f"{where}: {error}",)
        else:
            error.add_note(f"in {where}")

    def require_idle(self, action: str) -> None:
        """Raise an error that names the action, inside a step, a loop over a query or a hook."""
        if self._stepping or self._store.open_loops:
            inside = "a step" if self._stepping else "a loop over a query or a hook"
            raise InvalidState(f"cannot {action} inside {inside}; do it when that has ended")

    def snapshot(self) -> bytes:
        """The whole state, for `restore`. Systems and plugins are not state.

        Python objects that are not plain data go by reference, so such a snapshot serves this process only.
        """
        self.require_idle("take a snapshot")
        return saving.snapshot(self)

    def restore(self, snapshot: bytes) -> None:
        """Return to a snapshot. Steps from there give the same bits as they did before."""
        self.require_idle("restore")
        saving.restore(self, snapshot)

    def save(self, path: PathLike) -> None:
        """Write the state to a file. If that fails halfway, the file that was there is untouched."""
        self.require_idle("save")
        saving.save(self, path)

    def load(self, path: PathLike, *, skip_unknown: bool = False) -> None:
        """Replace the state with a file's, or raise and change nothing.

        A class that the file names and the program lacks is an error, unless `skip_unknown` is set.
        """
        self.require_idle("load")
        saving.load(self, path, skip_unknown)

    def to_bytes(self, place: str | None = None) -> bytes:
        """What `save` would write. `place` names where it is to be kept, if this world may load it again."""
        self.require_idle("save")
        return saving.as_bytes(self, place)

    def from_bytes(self, data: bytes, source: str = "the save", *, skip_unknown: bool = False) -> None:
        """As `load`, from what `to_bytes` returned. Errors call it `source`."""
        self.require_idle("load")
        saving.from_bytes(self, checks.instance("a save", data, bytes), source, skip_unknown)

    def state_hash(self) -> str:
        """A digest of the entities, components, resources and messages, whatever the order of rows."""
        return saving.state_hash(self)
