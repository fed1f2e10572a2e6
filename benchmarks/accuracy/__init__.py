"""Scenes whose right answer is known, in Serried and in Rapier: ``python -m benchmarks.accuracy``."""
