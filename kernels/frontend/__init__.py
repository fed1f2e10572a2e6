"""From the source of `@kernel` and `@inline` functions to LLVM IR, in one pass.

Kernels are written in a small part of Python, which needs none of numba's bytecode analysis or constraint
solving. Those took two thirds of the time to compile. Types, and the meaning of operators, are still numba's.
"""
