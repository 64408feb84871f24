"""The host lowering covers the op registry, and agrees with the IR's reference interpreter."""

import numpy as np
import pytest

import sot_runtime as sot
from sot_guards import DummyGuardNode, FrameProxy, GuardTree
from sot_infermeta import OpCategory, all_ops
from sot_runtime._execute.compiler import _without_unused_inputs
from sot_runtime._lower.host.function import LOWERINGS
from sot_runtime._translate import Experience, translate_call
from sot_sir import interpret, optimize


def test_every_op_has_a_lowering_and_every_lowering_an_op():
    names = {op.name for op in all_ops()}
    fused = {OpCategory.ELEMENTWISE, OpCategory.REDUCTION}
    only_in_kernels = {op.name for op in all_ops() if op.category in fused and op.ufunc is None}
    # The translator has no use for `fetch`, which writes a scope's fetch list.
    assert names - set(LOWERINGS) - only_in_kernels == {"fetch"}
    assert set(LOWERINGS) <= names


def fused(x, m, k):
    y = np.where(x > 0, np.sqrt(abs(x)), x * k) + np.roll(x, 2)
    return y, (m * y).sum(axis=1), y.max()


def overlapping_writes(x, m, k):
    x[1:] += x[:-1]
    m[:, 0] = x[::-1]
    m.T[1:] *= k
    return m[2]


def scalar_loop(x, m, k):
    total, steps = 0, 0
    for i in range(1, len(x)):
        if x[i] < x[i - 1]:
            x[i], x[i - 1] = x[i - 1], x[i]
            total += m[i, i // 2] * k
            continue
        steps += i % 3
    return total, steps


def array_loop(x, m, k):
    history = []
    while len(history) < 4:
        x = np.tanh(m @ x) * k
        history.append(x.sum())
    return x, history


def library_calls(x, m, k):
    order = np.argsort(x)
    return np.median(m, axis=0) + x[order], np.cumsum(x.astype(np.float32))


def arguments(n):
    rng = np.random.default_rng(n)
    return rng.normal(size=n), rng.normal(size=(n, n)), 0.75


def interpreted(function, args, optimised):
    translation = translate_call(function, args, Experience())
    ir = optimize(translation.ir, translation.factory) if optimised else translation.ir
    ir = _without_unused_inputs(ir, set())
    tree = GuardTree()
    tree.add_guard_chain([DummyGuardNode()], [translation.sources[s] for s in ir.inputs])
    _, inputs = tree.lookup_with_outputs(FrameProxy.from_slots(args))
    (result,) = interpret(ir, inputs, translation.factory)
    return result


@pytest.mark.parametrize("n", [4, 50], ids=["small", "symbolic"])
@pytest.mark.parametrize(
    "function", [fused, overlapping_writes, scalar_loop, array_loop, library_calls]
)
def test_the_interpreter_agrees_with_native_code(function, n):
    def outcome(run):
        args = arguments(n)
        with np.printoptions(floatmode="unique", threshold=10_000):
            return repr((run(*args), args))

    native = outcome(sot.jit(function, fullgraph=True))
    assert outcome(lambda *args: interpreted(function, args, optimised=False)) == native
    assert outcome(lambda *args: interpreted(function, args, optimised=True)) == native
    assert outcome(function) == native


def test_items_of_a_small_array_that_were_never_set_may_be_computed_with():
    def unset(x):
        t = np.empty(3, np.int64)
        t[0] = x
        return t[0], (t[1] + t[2]) * 0, abs(t[1]) * 0

    compiled = sot.jit(unset, fullgraph=True)
    assert compiled(3) == (3, 0, 0)
    assert sot.stats(compiled).side_exits == 0
