"""Bodies that began deep in each other are moved apart and given no speed.

Those moves press them into their other neighbours, and a spring there would fling the whole clump. So every
overlap of such a body counts as an initial one.
"""

from __future__ import annotations

from serried.kernels.kernel import driver, kernel
from serried.kernels.primitives import run
from serried.systems.collision.contacts.records import INITIAL_OVERLAP, Contacts, manifolds_of
from serried.systems.collision.narrow.dispatch import NarrowPhase, link_of
from serried.systems.physics.bodies.state import Bodies
from serried.systems.physics.solver.manifold_batches import least


@kernel
def _mark(bodies: Bodies, narrow: NarrowPhase, contacts: Contacts, begin: int, end: int) -> None:
    """Threads may mark one slot at once, since all write the same."""
    for row in range(begin, end):
        if contacts.loads[row].flags & INITIAL_OVERLAP:
            is_solved, link = link_of(narrow, contacts, row)
            if is_solved:
                bodies.is_in_clump[link.a], bodies.is_in_clump[link.b] = link.a != 0, link.b != 0


@kernel
def _spread(bodies: Bodies, narrow: NarrowPhase, contacts: Contacts, begin: int, end: int) -> None:
    """To the other contacts of the marked slots."""
    for row in range(begin, end):
        is_solved, link = link_of(narrow, contacts, row)
        if (
            is_solved
            and bodies.is_in_clump[link.a] | bodies.is_in_clump[link.b]
            and contacts.records[row].gap < 0.0
        ):
            contacts.loads[row].flags |= INITIAL_OVERLAP
            first, stop = manifolds_of(contacts, row)
            for at in range(first, stop):
                contacts.manifolds[at].initial_overlap = max(-least(contacts.manifolds[at].gaps), 0.0)


@driver
def spread_overlaps(bodies: Bodies, narrow: NarrowPhase, contacts: Contacts, begin: int, end: int) -> None:
    """Once the links name slots."""
    run(narrow.pool, _mark, bodies, narrow, contacts, end=contacts.count, grain=8192)
    run(narrow.pool, _spread, bodies, narrow, contacts, end=contacts.count, grain=8192)
