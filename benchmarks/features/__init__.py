"""Targets of features that have no peer. Each module has `figures()`, and checks its own answers."""
