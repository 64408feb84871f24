"""Derivative rules. A view needs none, since its adjoint is that view of its base's."""

from . import elementwise, indexing, linear_algebra, reductions, signals  # noqa: F401
from .table import CONSTANT_OPS, RULES, is_constant

__all__ = ["CONSTANT_OPS", "RULES", "is_constant"]
