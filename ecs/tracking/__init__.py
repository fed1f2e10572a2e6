"""Knowing what was written: for `Changed`, for indexes that plugins keep, and for filtered views."""
