"""Rays, shape casts, overlaps and neighbours."""
