"""A condition that keeps a system from running while it has no messages."""

from collections.abc import Callable
from typing import Any

from serried.ecs import Inbox


def any_sent(message: Any) -> Callable[..., bool]:
    def condition(inbox: Inbox[message]) -> bool:
        return len(inbox) > 0

    return condition
