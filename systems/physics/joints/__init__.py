"""Joints: their components, the records that are kept of them, and their part in the solver."""
