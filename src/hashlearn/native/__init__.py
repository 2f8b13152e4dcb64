"""Everything that touches the machinery of Numba and LLVM. Nothing compiles at import."""
