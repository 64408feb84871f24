"""A small producer of IR, for the tests."""

import itertools

import numpy as np

from sot_infermeta import DataLayout, Effect, MetaTensor, ValueKind, get_op
from sot_sir import (
    ApiStatement,
    Branch,
    CallStatement,
    Jump,
    Return,
    Snapshot,
    SourceFrame,
    StatementIRBuilder,
    Symbol,
    check,
)
from sot_symbolic import DimExpr

N = DimExpr.symbol("n")
INT = MetaTensor(np.int64, kind=ValueKind.PYTHON_SCALAR)
BOOL = MetaTensor(np.bool_, kind=ValueKind.PYTHON_SCALAR)
FLOAT = MetaTensor(np.float64, kind=ValueKind.PYTHON_SCALAR)
OBJECT = MetaTensor(object, kind=ValueKind.OBJECT)


def array(*shape, dtype=np.float64, layout=DataLayout.C):
    return MetaTensor(dtype, shape, layout)


class Writer:
    """Types each statement by its rule, and gives it the latest snapshot."""

    def __init__(self, name="main"):
        self.builder = StatementIRBuilder(name)
        self.snapshot = Snapshot((), "start")
        self._numbers = itertools.count()

    def symbol(self, meta):
        return Symbol(f"v{next(self._numbers)}", meta)

    def input(self, name, meta):
        return self.builder.add_input(Symbol(name, meta))

    def fresh_int(self):
        return INT.replace(value=DimExpr.symbol(f"i{next(self._numbers)}"))

    def mark(self, *values):
        self.snapshot = Snapshot(values, f"snapshot {next(self._numbers)}")
        return self.snapshot

    def __call__(self, name, *operands, **attrs):
        op = get_op(name)
        inputs = [x if isinstance(x, Symbol) else self("constant", value=x) for x in operands]
        outputs = [self.symbol(meta) for meta in op.infer([x.type for x in inputs], attrs)]
        stack = (SourceFrame("program.py", next(self._numbers), "main"),)
        snapshot = self.snapshot if op.effects & ~Effect.READS else None
        self.builder.add_statement(ApiStatement(op, inputs, outputs, attrs, stack, snapshot))
        return outputs[0] if outputs else None

    def loop(self, count, initial, body, types=None):
        """Run `body(i, *values) -> values` for each i below `count`, and give the last values."""
        builder = self.builder
        index = self.symbol(self.fresh_int())
        params = [self.symbol(meta) for meta in types or [x.type for x in initial]]
        header, inside, after = (builder.new_block(p) for p in ([index, *params], (), ()))
        builder.terminate(Jump(header, (self("constant", value=0), *initial)))
        builder.switch_to(header)
        self.mark(index, *params)
        self("poll")
        builder.terminate(Branch(self("py_lt", index, count), inside, after))
        builder.switch_to(inside)
        updated = body(index, *params)
        builder.terminate(Jump(header, (self("py_add", index, 1), *updated)))
        builder.switch_to(after)
        self.mark(*params)
        return params

    def either(self, condition, if_true, if_false, types):
        builder, before = self.builder, self.snapshot
        params = [self.symbol(meta) for meta in types]
        arms, join = (builder.new_block(), builder.new_block()), builder.new_block(params)
        builder.terminate(Branch(condition, *arms))
        for label, arm in zip(arms, (if_true, if_false), strict=True):
            builder.switch_to(label)
            self.snapshot = before
            builder.terminate(Jump(join, arm()))
        builder.switch_to(join)
        self.mark(*params)
        return params

    def finish(self, *outputs):
        self.builder.terminate(Return(outputs))
        ir = self.builder.build()
        check(ir)
        return ir


def outline(ir, factory=None):
    """The names of the ops in order, without constants. A group is a list of its own."""
    return [
        outline(factory[each.name]) if isinstance(each, CallStatement) else each.op.name
        for each in ir.statements
        if isinstance(each, CallStatement) or each.op.name != "constant"
    ]
