"""Saved games, and rewinding the attributes of states."""
