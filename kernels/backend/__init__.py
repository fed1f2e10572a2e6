"""The compiler: our values, memory and primitives as numba's types, and the way from LLVM IR to object code.

Everything is lowered straight to instructions. An `@overload` per operation would run numba's whole
pipeline once for each, which multiplies compile time.
"""
