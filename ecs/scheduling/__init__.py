"""Systems, their parameters, and the order in which they run."""
