"""A 2D game on a Tiled map. Run it as `python -m examples.platformer`."""
