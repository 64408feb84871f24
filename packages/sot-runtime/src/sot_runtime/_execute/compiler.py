"""The pipeline from a translation to a program that a cache can select."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from sot_runtime._lower.host import compile_program
from sot_runtime._lower.kernels import INSIDE_NUMPY
from sot_runtime._lower.late import CompiledLate
from sot_runtime._native import _frames, _machine
from sot_runtime._options import Options
from sot_runtime._signals import allow_interruption
from sot_runtime._translate import ExitPlan, Translation
from sot_sir import CallStatement, Leave, StatementIR, StatementIRFactory, Symbol, check, optimize

if TYPE_CHECKING:
    from sot_runtime._cuda import Program as GpuProgram
    from sot_runtime._dist.program import Program as ShardedProgram

# The tests set this, so that a fault in the compiler fails them instead of costing speed.
strict = False


class Compiled(NamedTuple):
    ir: StatementIR
    factory: StatementIRFactory  # holds the fusion groups that the IR calls
    program: _machine.Program | GpuProgram | ShardedProgram

    @property
    def text(self) -> str:
        groups = [each.name for each in self.ir.statements if isinstance(each, CallStatement)]
        return "\n".join(map(str, [self.ir, *(self.factory[name] for name in groups)]))

    def assembly(self) -> str:
        """Of the host function, and of each kernel in the forms in which it has been launched."""
        if not isinstance(self.program, _machine.Program):
            return self.program.assembly()
        host, *others = self.program.keep.code
        modules = [host, *(module for each in others for module in getattr(each, "modules", ()))]
        return "\n".join(module.assembly() for module in dict.fromkeys(modules))


def breaks_in(ir: StatementIR) -> Iterator[ExitPlan]:
    for block in ir.blocks:
        if isinstance(block.terminator, Leave):
            plan = block.terminator.snapshot.token
            if isinstance(plan, ExitPlan) and plan.reason is not None:
                yield plan


def _without_unused_inputs(ir: StatementIR, held: set[Symbol]) -> StatementIR:
    used = set(held)
    for block in ir.blocks:
        used.update(block.terminator.operands)
        for statement in block.statements:
            used.update(statement.inputs, statement.snapshot.values if statement.snapshot else ())
    return StatementIR(ir.name, tuple(filter(used.__contains__, ir.inputs)), ir.blocks)


def install(
    translation: Translation,
    cache: _frames.Cache,
    options: Options,
    on_fault: Callable[[Exception], None],
) -> Compiled:
    """Compile, and add the program to `cache` only once every stage has succeeded.

    `on_fault` hears of a kernel that cannot be compiled when it is launched.
    """
    allow_interruption()
    policy, factory = translation.policy, translation.factory
    ir = optimize(
        translation.ir,
        factory,
        fuse_writes=not policy.interrupts,
        keep_warnings=bool(policy.watched),
        expect_overlap=translation.overlapping,
        silent=INSIDE_NUMPY,
    )
    ir = _without_unused_inputs(ir, translation.held)
    if strict:
        check(ir, factory)
    allow_interruption()
    program: _machine.Program | GpuProgram | ShardedProgram
    if translation.is_sharded:
        from sot_runtime._dist import program as sharded

        program = sharded.Program(ir, factory, policy, options)
    elif options.gpu is None:
        program = compile_program(ir, factory, policy, options, translation.hints)
        for kernel in program.keep.code:
            if isinstance(kernel, CompiledLate):
                kernel.on_fault = on_fault
    else:
        from sot_runtime import _cuda

        program = _cuda.Program(ir, factory, policy, options)
    cache.add(program, translation.chain, [translation.sources[each] for each in ir.inputs])
    return Compiled(ir, factory, program)
