"""Systems written for one entity, and run as a loop in machine code.

`runner`, `frame`, `command_log`, `reductions` and `raising` drive the loop. The rest generates it, imports
numba, and is loaded only when the cache lacks the system.
"""
