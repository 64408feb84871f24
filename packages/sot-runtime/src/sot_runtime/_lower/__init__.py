"""Lowering: optimised StatementIR to machine code, as a host function and its kernels."""
