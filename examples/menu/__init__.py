"""A settings menu."""
