"""Each pass is a function from a checked IR to a new one."""

from .._factory import StatementIRFactory
from .._ir import StatementIR
from .._statements import ApiStatement
from .._values import SourceFrame
from .blocks import simplify_blocks
from .cse import eliminate_common_subexpressions
from .dce import eliminate_dead_code
from .fold import fold_constants
from .fuse import fuse
from .masked import merge_masked_updates

__all__ = [
    "eliminate_common_subexpressions",
    "eliminate_dead_code",
    "fold_constants",
    "fuse",
    "optimize",
    "simplify_blocks",
]


def optimize(
    ir: StatementIR,
    factory: StatementIRFactory,
    *,
    fuse_writes: bool = True,
    keep_warnings: bool = True,
    expect_overlap: bool = False,
    silent: SourceFrame | None = None,
) -> StatementIR:
    """Run every pass. The fused groups are added to `factory`.

    The options describe the error state on entry. A stricter block in the IR tightens them.
    """
    for statement in ir.statements:
        if isinstance(statement, ApiStatement) and statement.op.name == "enter_error_state":
            fuse_writes = fuse_writes and not statement.attr("interrupts")
            keep_warnings = keep_warnings or bool(statement.attr("watched"))
    ir = simplify_blocks(ir)
    ir = simplify_blocks(fold_constants(ir))
    ir = eliminate_common_subexpressions(ir)
    ir = merge_masked_updates(ir, keep_warnings=keep_warnings, silent=silent)
    ir = simplify_blocks(eliminate_dead_code(ir, keep_warnings=keep_warnings))
    return fuse(
        ir,
        factory,
        fuse_writes=fuse_writes,
        keep_warnings=keep_warnings,
        expect_overlap=expect_overlap,
        silent=silent,
    )
