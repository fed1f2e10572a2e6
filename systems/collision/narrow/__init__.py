"""Turning pairs of shapes into contacts."""
