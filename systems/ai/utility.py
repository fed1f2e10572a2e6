"""Choosing among actions by scoring each from the fields of an entity's components."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from serried.ecs import (
    NO_ENTITY,
    Asset,
    EntityId,
    Time,
    With,
    World,
    checks,
    component,
    entity_name,
    f32,
    field,
    i32,
    message,
    system,
)
from serried.ecs.errors import InvalidType, InvalidValue, Missing, SerriedError, suggest
from serried.ecs.plugin import ENTITY, Addressed, all_declared
from serried.kernels.records import Array
from serried.systems.ai.perception import Perception
from serried.systems.things.actions import NO_ACTION, ROUNDING, Actor, Cancel, Command, Urgency
from serried.systems.things.locality import Locality
from serried.systems.things.lookups import by_asset, having, values_of


class Factor(NamedTuple):
    """Goes from 0 where `source`, such as "Health.points", is at `low`, to 1 at `high`, raised to `power`."""

    source: str
    low: float = 0.0
    high: float = 1.0
    power: float = 1.0


class Option(NamedTuple):
    """An action's score is `weight` times all its factors."""

    action: int
    factors: Sequence[Factor] = ()
    weight: float = 1.0


def _records(subject: str, kind: Any, given: Any) -> list[Any]:
    try:
        if all(isinstance(each, list | tuple) for each in given):
            return [kind(*each) for each in given]
    except TypeError:
        pass
    raise InvalidType(f"{subject} must be a list of sr.ai.{kind.__name__}, not {given!r:.60}")


def _checked_factor(factor: Factor) -> Factor:
    source = checks.instance("Factor.source", factor.source, str)
    low, high = (checks.number(f"a limit of '{source}'", each) for each in (factor.low, factor.high))
    if "." not in source or low == high:
        raise InvalidValue(f"a Factor takes 'Component.field' and two limits that differ, not {factor}")
    return Factor(source, low, high, checks.number(f"the power of '{source}'", factor.power, 1e-3, 1e3))


class Choices(Asset):
    """The options among which a `Utility` picks. Of equals, the first wins."""

    options: Sequence[Option]

    def check(self) -> None:
        self.options = tuple(
            Option(
                int(checks.whole_number("Option.action", each.action, 0, 2**31 - 1)),
                tuple(map(_checked_factor, _records("Option.factors", Factor, each.factors))),
                checks.number("Option.weight", each.weight, 0, 1e30),
            )
            for each in _records("Choices.options", Option, self.options)
        )
        checks.whole_number("the number of options", len(self.options), 1, 1024)

    def scores(self, world: World, entities: Any) -> Array:
        """A row for each entity, and a column for each option."""
        ids = np.atleast_1d(checks.instance("the world", world, World).tables.living(entities))
        sources = dict.fromkeys(factor.source for option in self.options for factor in option.factors)
        values = {source: _measured(world, ids, source) for source in sources}
        scores = np.tile([option.weight for option in self.options], (len(ids), 1))
        for column, option in enumerate(self.options):
            for source, low, high, power in option.factors:
                # Unlike `clip`, these turn the NaN of a missing component into 0.
                share = np.fmin(np.fmax((values[source] - low) / (high - low), 0), 1)
                scores[:, column] *= share.astype(np.float64) ** power
        return scores


def _measured(world: World, ids: Array, source: str) -> Array:
    """A vector counts as its length, and a reference as 1 if it is alive."""
    label, _, name = source.rpartition(".")
    known = world.tables.schemas
    schema = known.get(("component", label)) or known.get(("component", f"serried.{label}"))
    schema = schema or next((each for each in all_declared("component") if each.label == label), None)
    if schema is None:
        labels = (each.label for each in all_declared("component"))
        raise Missing(f"the factor '{source}' names no component.{suggest(label, labels)}")
    if name not in schema.by_name:
        raise schema.unknown_field(name)
    kind = schema.by_name[name].type
    if kind.holds or kind.asset or (kind.shape and not kind.vector):
        raise InvalidType(f"the factor '{source}' needs a number, a vector or an entity, not {kind.name}")
    found = values_of(world, ids, schema.cls, name, 0)
    values = (
        world.is_alive(found) if kind is ENTITY else np.linalg.norm(found, axis=1) if kind.vector else found
    )
    return np.where(having(world, ids, schema.cls), values.astype(np.float64), np.nan)


@component
class Utility:
    """Keeps `choice` on the action that scores best, or at -1 while all score nothing.

    To be taken up, another must beat it by the share `inertia`, and it must have had `commitment` seconds.
    """

    choices: Choices | str | None = None
    inertia: f32 = field(0.25, min=0, max=1e6)
    commitment: f32 = field(0.5, min=0)
    interval: f32 = field(0.25, min=0)  # Seconds between scorings.
    choice: i32 = NO_ACTION
    held_for: f32 = 0.0


@message
class Chose(Addressed):
    """To an entity whose `Utility.choice` has changed."""

    choice: i32 = NO_ACTION
    previous: i32 = NO_ACTION


@system(when=With[Utility])
def choose_actions(world: World, locality: Locality, time: Time) -> None:
    for ids, utility, actor in world.query(EntityId, Utility, Actor | None):
        utility.held_for += time.dt
        is_due = locality.are_due(ids, utility.interval)
        is_due &= (utility.held_for >= utility.commitment - ROUNDING) | (utility.choice == NO_ACTION)
        if len(due := np.flatnonzero(is_due)):
            for choices, rows in by_asset(world, utility.choices[due]):
                _choose(world, choices, ids, utility, due[rows])
        if actor is not None and len(idle := np.flatnonzero((utility.choice >= 0) & (actor.queued == 0))):
            enemies = values_of(world, ids[idle], Perception, "enemy", NO_ENTITY)
            points = values_of(world, ids[idle], Perception, "last_seen", 0)
            world.send(Command(utility.choice[idle], enemies, points, Urgency.IF_READY), to=ids[idle])


def _choose(world: World, choices: Choices, ids: Array, utility: Any, rows: Array) -> None:
    try:
        scores = choices.scores(world, ids[rows])
    except SerriedError as error:
        raise type(error)(f"entity {entity_name(ids[rows[0]])}: {error}") from None
    actions, before = np.array([option.action for option in choices.options]), utility.choice[rows]
    scores *= 1 + (actions == before[:, None]) * utility.inertia[rows, None]
    after = np.where(scores.max(axis=1) > 0, actions[scores.argmax(axis=1)], NO_ACTION)
    if len(moved := rows[changes := after != before]):
        utility.choice[moved], utility.held_for[moved] = after[changes], 0
        world.send(Chose(after[changes], before[changes]), to=ids[moved])
        if (stops := changes & (before != NO_ACTION) & world.has(ids[rows], Actor)).any():
            world.send(Cancel(before[stops]), to=ids[rows[stops]])
