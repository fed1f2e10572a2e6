"""Objects that a higher layer offers to systems, compiled ones included."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

from serried.kernels.records import KernelArguments

if TYPE_CHECKING:
    from serried.ecs.world import World


class Service:
    """A parameter annotated `Subclass` or `Subclass[A, ...]` gets its own `Subclass(world, A, ...)`.

    Before each run it is refreshed. A system over columns then gets the object. A compiled one gets the
    argument struct, whose `@inline` methods it calls; threads share that, so they may only read it.
    """

    compiled_as: ClassVar[type[KernelArguments]]  # The class of what `for_compiled_code` returns.

    def __init__(self, world: World, *subjects: Any) -> None:
        """Raise if the subjects are unusable."""

    def refresh(self) -> None:
        """Catch up with the world."""
        raise NotImplementedError

    def finish(self) -> None:
        """Called after each run of the system, even one that raised, and before its commands apply."""

    def for_compiled_code(self, names: frozenset[str]) -> KernelArguments:
        """`names` holds every attribute that the system may use, so the rest need not be made ready."""
        raise NotImplementedError
