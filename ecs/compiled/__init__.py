"""Systems written for one entity, and run as a loop in machine code.

`runner`, `frame` and `command_log` drive the loop. The rest generates it, imports numba, and is loaded only
when the cache lacks the system.
"""
