"""The compiler: numba infers types and emits LLVM IR, and this package teaches it our values and memory.

Everything is lowered straight to instructions. An `@overload` per operation would run numba's whole
pipeline once for each, which multiplies compile time.
"""
