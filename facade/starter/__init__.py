"""The game that `serried new` copies."""
