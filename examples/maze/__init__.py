"""A first-person game: find the keys, open the doors, and get out before the drones get you."""
