"""StatementIR: a typed, immutable IR for array programs, with its passes and tools."""

from ._aliasing import AliasAnalysis, Overlap
from ._builder import StatementIRBuilder
from ._checker import check
from ._errors import IRError, ParseError
from ._factory import StatementIRFactory
from ._flow import Dominators, InductionVariable, Loop, loop_tree
from ._graphviz import to_dot
from ._interpreter import Left, interpret
from ._ir import Block, Branch, Jump, Leave, Return, StatementIR, Terminator
from ._parser import parse
from ._passes import (
    eliminate_common_subexpressions,
    eliminate_dead_code,
    fold_constants,
    fuse,
    optimize,
    simplify_blocks,
)
from ._printer import to_text
from ._runtime_cache import SIRRuntimeCache
from ._statements import ApiStatement, CallStatement, LayerStatement, MethodStatement, Statement
from ._values import Reference, Snapshot, SourceFrame, Symbol

__all__ = [
    "AliasAnalysis",
    "ApiStatement",
    "Block",
    "Branch",
    "CallStatement",
    "Dominators",
    "IRError",
    "InductionVariable",
    "Jump",
    "LayerStatement",
    "Leave",
    "Left",
    "Loop",
    "MethodStatement",
    "Overlap",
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
    "check",
    "eliminate_common_subexpressions",
    "eliminate_dead_code",
    "fold_constants",
    "fuse",
    "interpret",
    "loop_tree",
    "optimize",
    "parse",
    "simplify_blocks",
    "to_dot",
    "to_text",
]
