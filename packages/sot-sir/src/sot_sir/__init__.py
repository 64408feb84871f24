"""StatementIR: a typed, immutable IR for array programs, with its passes and tools."""

from ._builder import StatementIRBuilder
from ._errors import IRError, ParseError
from ._factory import StatementIRFactory
from ._ir import Block, Branch, Jump, Leave, Return, StatementIR, Terminator
from ._runtime_cache import SIRRuntimeCache
from ._statements import ApiStatement, CallStatement, LayerStatement, MethodStatement, Statement
from ._values import Reference, Snapshot, SourceFrame, Symbol

__all__ = [
    "ApiStatement",
    "Block",
    "Branch",
    "CallStatement",
    "IRError",
    "Jump",
    "LayerStatement",
    "Leave",
    "MethodStatement",
    "ParseError",
    "Reference",
    "Return",
    "SIRRuntimeCache",
    "Snapshot",
    "SourceFrame",
    "Statement",
    "StatementIR",
    "StatementIRBuilder",
    "StatementIRFactory",
    "Symbol",
    "Terminator",
]
