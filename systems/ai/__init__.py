"""Perception, choice, steering and paths, in bulk. See `serried.ai`."""
