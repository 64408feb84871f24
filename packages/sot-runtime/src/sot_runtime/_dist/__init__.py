"""Arrays that are spread over MPI ranks, and programs that work on them.

A `program` walks the optimised IR on every rank. `rules` says what each op does with sharded
operands, and `groups` runs the fused kernels on each rank's block. `placing` decides where results
lie, `moving` brings the operands there, and `world` is all that knows MPI. Outside compiled code
an `array` works through `eager`.
"""
