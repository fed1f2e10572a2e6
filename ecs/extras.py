"""The error for an extra that is not installed."""

import importlib.util

from serried.ecs.errors import SerriedError


class MissingExtra(SerriedError, ModuleNotFoundError):
    pass


def require(package: str, *, extra: str) -> None:
    if importlib.util.find_spec(package) is None:
        raise MissingExtra(
            f'this needs {package}; install Serried with the extra "{extra}", as in serried[{extra}]'
        )
