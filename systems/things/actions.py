"""Actors, the interactors that they act through, and the commands that players and AI send them."""

from __future__ import annotations

import enum
from typing import Annotated, Any

from serried.ecs import (
    NO_ENTITY,
    Commands,
    EntityId,
    Lookup,
    Read,
    Time,
    With,
    array,
    component,
    f32,
    field,
    i32,
    message,
    system,
    vec3,
)
from serried.ecs.errors import InvalidValue
from serried.ecs.plugin import Addressed
from serried.kernels.vectors import Vec3
from serried.systems.things.ancestry import Ancestry, holder
from serried.systems.things.conditions import any_sent
from serried.systems.transform.components import Transform

MOST_INTERACTORS, MOST_QUEUED = 32, 8
NO_ACTION = -1
ROUNDING = 1e-5  # Seconds. A wait of a whole number of steps must not take one more.


class Urgency(enum.IntEnum):
    """Where a command goes in the queue."""

    QUEUE = 0  # After what is already there.
    INTERRUPT = 1  # In place of all that is there.
    IF_READY = 2  # Only if it can start at once; otherwise it is dropped with no report.


class Outcome(enum.IntEnum):
    """How a command began or ended."""

    STARTED = 0
    DONE = 1
    CANCELLED = 2
    TARGET_LOST = 3
    NO_INTERACTOR = 4
    QUEUE_FULL = 5


@component
class Interactor:
    """Lets the nearest `Actor` at or above it do `action`, which is any number that the game chooses."""

    action: i32 = field(0, min=0)
    duration: f32 = field(0.0, min=0)
    cooldown: f32 = field(0.0, min=0)
    actor: EntityId = NO_ENTITY
    active: bool = False
    done: bool = False  # In the one step in which the action takes effect.
    wait: f32 = 0.0  # What is left of the cooldown.
    target: EntityId = NO_ENTITY
    point: vec3 = (0.0, 0.0, 0.0)


@component
class Actor:
    """Does one command at a time. Its queue has `queued` rows in use, with the current one first."""

    interactors: Annotated[Any, array(EntityId, MOST_INTERACTORS)] = NO_ENTITY  # The first `count`, by id.
    count: i32 = field(0, min=0, max=MOST_INTERACTORS)
    revision: i32 = 0  # Rises with each change to the list.
    queued: i32 = field(0, min=0, max=MOST_QUEUED)
    actions: Annotated[Any, array(i32, MOST_QUEUED)] = 0
    targets: Annotated[Any, array(EntityId, MOST_QUEUED)] = NO_ENTITY
    points: Annotated[Any, array(f32, MOST_QUEUED, 3)] = 0.0
    busy: bool = False
    remaining: f32 = 0.0


@message
class Command(Addressed):
    """To an actor, or to anything below one."""

    action: i32 = field(0, min=0)
    target: EntityId = NO_ENTITY
    point: vec3 = (0.0, 0.0, 0.0)
    urgency: Urgency = Urgency.QUEUE


@message
class Cancel(Addressed):
    """Ends an actor's commands for one action or, by default, for all."""

    action: i32 = NO_ACTION


@message
class Acted(Addressed):
    """To an actor, when a command starts and when it ends."""

    action: i32 = 0
    outcome: Outcome = Outcome.DONE
    target: EntityId = NO_ENTITY
    point: vec3 = (0.0, 0.0, 0.0)


def _point(actor: Actor, at: int) -> Vec3:
    return Vec3(actor.points[at, 0], actor.points[at, 1], actor.points[at, 2])


def _report(me: int, actor: Actor, at: int, outcome: Outcome, commands: Commands) -> None:
    commands.send(Acted(actor.actions[at], outcome, actor.targets[at], _point(actor, at)), to=me)


def _end(me: int, actor: Actor, at: int, outcome: Outcome, interactors: Any, commands: Commands) -> None:
    _report(me, actor, at, outcome, commands)
    if at == 0 and actor.busy:
        actor.busy, actor.remaining = False, 0.0
        for slot in range(actor.count):
            if actor.interactors[slot] in interactors:
                each = interactors[actor.interactors[slot]]
                if each.active and outcome == Outcome.DONE:
                    each.done, each.wait = True, each.cooldown
                each.active = False
    actor.queued -= 1
    for row in range(at, actor.queued):
        actor.actions[row], actor.targets[row] = actor.actions[row + 1], actor.targets[row + 1]
        for axis in range(3):
            actor.points[row, axis] = actor.points[row + 1, axis]


def _tally(actor: Actor, action: int, interactors: Any) -> tuple[int, int, int]:
    """How many interactors offer an action, how many of those are ready, and how many are at work."""
    offering = ready = active = 0
    for slot in range(actor.count):
        each = interactors[actor.interactors[slot]]
        if each.action == action:
            offering += 1
            ready += each.wait <= ROUNDING and not each.done
            active += each.active
    return offering, ready, active


@system(compiled=True, when=With[Actor])
def drop_interactors(
    me: EntityId,
    actor: Actor,
    interactors: Lookup[Read[Interactor]],
    actors: Lookup[Read[Actor]],
    ancestry: Ancestry,
) -> None:
    kept = 0
    for slot in range(actor.count):
        each = actor.interactors[slot]
        if each in interactors and holder(each, actors, ancestry) == me:
            actor.interactors[kept] = each
            kept += 1
    if kept < actor.count:
        for slot in range(kept, actor.count):
            actor.interactors[slot] = NO_ENTITY
        actor.count, actor.revision = kept, actor.revision + 1


@system(compiled=True, when=With[Interactor])
def enlist_interactors(
    me: EntityId, interactor: Interactor, actors: Lookup[Actor], ancestry: Ancestry, time: Time
) -> None:
    interactor.done, interactor.wait = False, max(interactor.wait - time.dt, 0.0)
    interactor.actor = holder(me, actors, ancestry)
    if interactor.actor == NO_ENTITY:
        interactor.active = False
        return
    actor, at = actors[interactor.actor], 0
    while at < actor.count and actor.interactors[at] < me:
        at += 1
    if at == actor.count or actor.interactors[at] != me:
        if actor.count == MOST_INTERACTORS:
            raise InvalidValue("an Actor has at most 32 interactors; give a part of it an Actor of its own")
        for slot in range(actor.count, at, -1):
            actor.interactors[slot] = actor.interactors[slot - 1]
        actor.interactors[at], interactor.active = me, False
        actor.count, actor.revision = actor.count + 1, actor.revision + 1


@system(compiled=True, when=any_sent(Cancel))
def cancel_commands(
    cancel: Cancel,
    actors: Lookup[Actor],
    interactors: Lookup[Interactor],
    ancestry: Ancestry,
    commands: Commands,
) -> None:
    me = holder(cancel.to, actors, ancestry)
    if me != NO_ENTITY:
        actor = actors[me]
        for at in range(actor.queued - 1, -1, -1):
            if cancel.action == NO_ACTION or cancel.action == actor.actions[at]:
                _end(me, actor, at, Outcome.CANCELLED, interactors, commands)


@system(compiled=True, when=any_sent(Command))
def queue_commands(
    command: Command,
    actors: Lookup[Actor],
    interactors: Lookup[Interactor],
    ancestry: Ancestry,
    commands: Commands,
) -> None:
    me = holder(command.to, actors, ancestry)
    if me == NO_ENTITY:
        return
    actor = actors[me]
    while command.urgency == Urgency.INTERRUPT and actor.queued:
        _end(me, actor, 0, Outcome.CANCELLED, interactors, commands)
    at = actor.queued
    if command.urgency == Urgency.IF_READY and (at or not _tally(actor, command.action, interactors)[1]):
        return
    if at == MOST_QUEUED:
        commands.send(Acted(command.action, Outcome.QUEUE_FULL, command.target, command.point), to=me)
        return
    actor.actions[at], actor.targets[at], actor.queued = command.action, command.target, at + 1
    for axis in range(3):
        actor.points[at, axis] = command.point[axis]


@system(compiled=True, when=With[Actor])
def perform_actions(
    me: EntityId,
    actor: Actor,
    interactors: Lookup[Interactor],
    places: Lookup[Read[Transform]],
    time: Time,
    commands: Commands,
) -> None:
    while actor.queued:
        action, target = actor.actions[0], actor.targets[0]
        offering, ready, active = _tally(actor, action, interactors)
        if target != NO_ENTITY and target not in places:
            outcome = Outcome.TARGET_LOST
        elif not (active if actor.busy else offering):
            outcome = Outcome.NO_INTERACTOR
        elif actor.busy:
            actor.remaining -= time.dt
            if actor.remaining > ROUNDING:
                return
            outcome = Outcome.DONE
        elif not ready:
            return
        else:
            actor.busy = True
            for slot in range(actor.count):
                each = interactors[actor.interactors[slot]]
                if each.action == action and each.wait <= ROUNDING and not each.done:
                    each.active, each.target, each.point = True, target, _point(actor, 0)
                    actor.remaining = max(actor.remaining, each.duration)
            _report(me, actor, 0, Outcome.STARTED, commands)
            if actor.remaining > ROUNDING:
                return
            outcome = Outcome.DONE
        _end(me, actor, 0, outcome, interactors, commands)
