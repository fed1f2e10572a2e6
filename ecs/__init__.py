"""Entities, components and systems. It knows nothing of space.

Its aims, in order: a world is never left corrupt; bulk work runs at memory speed; mistakes are named.
Read `store.py` for how data moves, `query.py` for how it is found and `schedule.py` for what a step does.
"""
