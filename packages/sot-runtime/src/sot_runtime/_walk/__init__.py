"""Running an IR from Python, a statement at a time, as the GPU and sharded arrays need."""
