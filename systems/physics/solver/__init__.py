"""Substeps with soft contacts, warm starts and speculative contacts (Catto, "Solver2D", 2024)."""
