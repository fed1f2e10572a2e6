"""Many rays at once."""
