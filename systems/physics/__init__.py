"""Moving bodies, and keeping them apart.

The solver takes substeps with soft contacts, warm starts and speculative contacts (Catto, "Solver2D", 2024).
`graph` colours the contacts so that those of one colour share no body, `batches` packs each colour into
lanes, `passes` holds the arithmetic, `bodies` moves data from and to the tables, and `solver` runs it all.
"""

from serried.systems.physics.plugin import Physics
from serried.systems.physics.settings import PhysicsSettings

__all__ = ["Physics", "PhysicsSettings"]
