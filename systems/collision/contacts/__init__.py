"""The contacts that last from step to step, as the solver, users and saves see them."""
