"""What happens when a call is not simply a hit: compiling, and going on from an exit.

A driver's code runs with signals held; see `_signals`. `entry` imports neither the translator nor
LLVM, so that a function can be wrapped without them.
"""
