"""Serried against its peers, side by side: run ``python -m benchmarks``."""
