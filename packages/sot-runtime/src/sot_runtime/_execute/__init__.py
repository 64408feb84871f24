"""What happens when a call is not simply a hit: compiling, and going on from an exit."""

from .driver import Counters, Driver
from .errors import GraphBreakError

__all__ = ["Counters", "Driver", "GraphBreakError"]
