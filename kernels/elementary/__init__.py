"""The C library's maths functions, written so that they give the same bits on every platform.

They use only the operations that IEEE 754 defines exactly. The linker puts them in place of the platform's.
"""
