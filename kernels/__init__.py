"""How plain Python becomes machine code, and how that code runs on several threads.

Only `backend/` imports numba, and only when something has to be compiled. With a warm cache a program
loads object code and never pays for the compiler.
"""
