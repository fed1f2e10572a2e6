"""The last defence against tunnelling.

Contacts are planes chosen for a body's path at the start of the step. A fast body that is deflected leaves
that path, so its actual move is checked against what is static or kinematic, and cut short at a surface.
"""

from serried.kernels.kernel import kernel
from serried.kernels.maths import dot
from serried.systems.collision.contacts import GUARD, NO_KEY, Contacts
from serried.systems.collision.geometry import SLOP
from serried.systems.collision.narrow_phase import Candidates, meet
from serried.systems.collision.shapes import DYNAMIC, Shapes
from serried.systems.physics.bodies import Bodies, packed, vector_of


@kernel
def guard(
    shapes: Shapes, candidates: Candidates, contacts: Contacts, bodies: Bodies, begin: int, end: int
) -> None:
    """Each body keeps the least share of its move that any contact allows, so order plays no part."""
    for slot in range(len(bodies.shares)):
        bodies.shares[slot] = 1.0
    for index in range(begin, end):
        if contacts.loads[index].flags & GUARD:
            pair, link = candidates.pairs[index], candidates.links[index]
            motion = vector_of(bodies.shift[link.b] - bodies.shift[link.a])
            normal, gap, _, _ = meet(shapes, pair.a, pair.b, NO_KEY, motion, candidates.up)
            closing, gap = -dot(normal, motion), max(gap, 0.0)
            if closing > gap + 2.0 * SLOP:
                slot = link.a if shapes.records[pair.a].flags & DYNAMIC else link.b
                bodies.shares[slot] = min(bodies.shares[slot], gap / closing)
    for slot in range(len(bodies.shares)):
        shift = bodies.shift[slot]
        bodies.shift[slot] = packed(vector_of(shift) * bodies.shares[slot], shift.w)
