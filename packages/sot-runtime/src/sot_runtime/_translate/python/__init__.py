"""Rules for Python's own objects, operators, calls and builtins."""
