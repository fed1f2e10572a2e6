"""Conditions that keep a system from running, and so from being compiled, in a game that never uses it."""

from collections.abc import Callable
from typing import Any

from serried.ecs import Inbox, World


def any_with(component: type) -> Callable[..., bool]:
    def condition(world: World) -> bool:
        return world.query(component).count() > 0

    return condition


def any_sent(message: Any) -> Callable[..., bool]:
    def condition(inbox: Inbox[message]) -> bool:
        return len(inbox) > 0

    return condition
