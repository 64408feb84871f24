"""The compiled modules: `_frames` knows CPython's internals, and `_machine` knows NumPy's."""
