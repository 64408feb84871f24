"""What happens when a call is not simply a hit: compiling, and going on from an exit.

Only `compiler` and `frames` import the translator and LLVM, which wait for the first miss.
"""
