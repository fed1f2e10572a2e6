"""A third-person game: light a castle's three beacons, and get out before the guards get you."""
