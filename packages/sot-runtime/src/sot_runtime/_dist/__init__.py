"""Arrays that are sharded over MPI ranks, and programs that run on them."""
