"""Finding the pairs of shapes that may touch."""
