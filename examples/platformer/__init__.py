"""A 2D game whose levels are pictures. Run it as `python -m examples.platformer`."""
