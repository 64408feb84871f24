"""Faults to put in the compiler, to show that random programs find them. None can be undone."""

import numpy as np

from sot_runtime._lower.kernels import tile
from sot_runtime._translate.arrays import elementwise
from sot_runtime._translate.core.inputs import Inputs
from sot_runtime._translate.core.tracer import Tracer
from sot_sir import AliasAnalysis, Overlap


def _wraps(owner, name):
    """Replace `owner.name` by a function that takes the original first."""

    def replace(wrong):
        right = getattr(owner, name)
        setattr(owner, name, lambda *args, **kwargs: wrong(right, *args, **kwargs))

    return replace


def _dropped_guard():
    @_wraps(Inputs, "_assume")
    def _(assume, inputs, key, guard, aspect, *about):
        """A function that is read from a global or an attribute is taken never to change."""
        if aspect != "identity":
            assume(inputs, key, guard, aspect, *about)


def _missed_overlap():
    @_wraps(AliasAnalysis, "overlap")
    def _(overlap, aliases, first, second):
        """Two arguments are taken never to share memory."""
        found = overlap(aliases, first, second)
        return Overlap.NEVER if found is Overlap.CALLER_DECIDES else found


def _wrong_promotion():
    @_wraps(elementwise, "_promotes_as")
    def _(promotes_as, value, weak):
        """A Python float counts as a float64, and so widens a float32."""
        found = promotes_as(value, weak)
        return np.dtype(float) if found is float else found


def _off_by_one_tail():
    @_wraps(tile._StageWriter, "row")
    def _(row, writer):
        """A row that does not fill its last vector stops one element short."""
        out, columns = writer.out, writer.columns
        rest = out.value(f"urem i64 {columns}, {writer.width}")
        has_tail = out.value(f"zext i1 {out.value(f'icmp ne i64 {rest}, 0')} to i64")
        writer.columns = out.value(f"sub i64 {columns}, {has_tail}")
        row(writer)
        writer.columns = columns


def _stale_snapshot():
    @_wraps(Tracer, "emit")
    def _(emit, tracer, name, /, *inputs, **attrs):
        """An exit after a store of one element goes back to before it, so it is done twice."""
        before = tracer.state.checkpoint
        result = emit(tracer, name, *inputs, **attrs)
        if name == "store":
            tracer.state.checkpoint = before
        return result


FAULTS = {
    "dropped-guard": _dropped_guard,
    "missed-overlap": _missed_overlap,
    "wrong-promotion": _wrong_promotion,
    "off-by-one-tail": _off_by_one_tail,
    "stale-snapshot": _stale_snapshot,
}
