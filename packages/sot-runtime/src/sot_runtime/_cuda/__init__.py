"""The CUDA back end.

A `Program` walks the optimised IR on the host (`steps`) and launches kernels for its fusion groups
(`groups`), other array ops (`routines`) and independent scalar loops (`parallel_loops`). `memory`
knows which side holds each array. All work for the device goes through a `driver.Driver`.
"""

from .devices import describe_gpu, open_gpu
from .exchange import Exchange
from .program import Program
from .session import ON_CPU, Transfer, session_on

__all__ = ["ON_CPU", "Exchange", "Program", "Transfer", "describe_gpu", "open_gpu", "session_on"]
