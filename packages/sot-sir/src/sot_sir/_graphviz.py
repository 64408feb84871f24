"""Graphviz output."""

from __future__ import annotations

from collections.abc import Iterable

from ._factory import StatementIRFactory
from ._ir import Branch, StatementIR
from ._printer import Printer
from ._statements import CallStatement

_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
_MAX_PIECE = 2000  # Graphviz refuses very long strings, but joins pieces with `+`


def to_dot(ir: StatementIR, factory: StatementIRFactory | None = None) -> str:
    """The control-flow graph in the DOT language, with the IRs that it calls from `factory`."""
    lines = ["digraph sir {", '  node [shape=box, fontname="monospace"];']
    objects: list[object] = []
    programs = [ir]
    entries = {ir.name: _node(0, ir.blocks[0].label)}
    edges = []
    for number, program in enumerate(programs):  # grows as calls are found
        printer = Printer(objects, stacks=False)
        lines.append(f"  subgraph cluster_{number} {{")
        lines.append(f"    label={_label([printer.header(program)])};")
        for block in program.blocks:
            node, end = _node(number, block.label), block.terminator
            lines.append(f"    {node} [label={_label(printer.block(block))}];")
            styles = (' [label="true"]', ' [label="false"]') if isinstance(end, Branch) else ("",)
            for target, style in zip(end.successors, styles, strict=False):
                edges.append(f"  {node} -> {_node(number, target)}{style};")
            for name in [each.name for each in block.statements if isinstance(each, CallStatement)]:
                if factory is not None and name in factory:
                    if name not in entries:
                        entries[name] = _node(len(programs), factory[name].blocks[0].label)
                        programs.append(factory[name])
                    edges.append(f"  {node} -> {entries[name]} [style=dashed];")
        lines.append("  }")
    return "\n".join([*lines, *edges, "}"]) + "\n"


def _node(program: int, label: int) -> str:
    return f'"{program}.{label:d}"'


def _label(lines: Iterable[str]) -> str:
    """Left-aligned text. The printer has already reduced it to printable ASCII."""
    pieces = []
    for line in lines:
        for start in range(0, len(line), _MAX_PIECE):
            pieces.append(line[start : start + _MAX_PIECE].translate(_ESCAPES))
        pieces[-1] += "\\l"
    return " + ".join(f'"{piece}"' for piece in pieces)
