"""Bodies on their way from the tables to the solver and back, and their mass."""
