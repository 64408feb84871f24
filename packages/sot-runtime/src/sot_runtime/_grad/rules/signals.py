"""Rules for Fourier transforms and correlation."""

from __future__ import annotations

import numpy as np

from ..step import Step
from ..terms import Size, Term
from .table import derivative

_TRANSPOSES = {"fft": "ifft", "ifft": "fft", "rfft": "ifft", "irfft": "rfft"}


def _add_run(target: Term, source: Term, axis: int, start: int, stop: Size) -> None:
    w = target.writer
    length = w.emit("py_max", w.emit("py_sub", w.emit("py_min", stop, target.size(axis)), start), 0)
    part = target.sliced(axis, start, length)
    w.assign(part, part + source.sliced(axis, start, length).astype(target.dtype))


@derivative("fourier")
def _fourier(step: Step) -> None:
    """The input was cut or padded to the number of points."""
    w, (_, factor, points), name, axis = step.w, step.operands, step.attr("name"), step.attr("axis")
    g = step.g if name == "irfft" else step.g.astype(np.result_type(step.g.dtype, 1j))
    back = w.emit("fourier", g.in_c_order(), factor, points, name=_TRANSPOSES[name], axis=axis)
    with step.accumulating(0) as target:
        _add_run(target, back, axis, 0, back.size(axis))
        if name == "irfft":  # each of these stood for its mirror image too
            _add_run(target, back, axis, 1, w.emit("py_floordiv", w.emit("py_add", points, 1), 2))


@derivative("correlate")
def _correlate(step: Step) -> None:
    """y[i] is the sum over j of x[i + j - before] * window[j]."""
    w, (x, window, before, _), g = step.w, step.operands, step.g.in_c_order()
    if step.wanted[0]:
        lead = w.emit("py_sub", w.emit("py_sub", step.sizes(1)[0], 1), before)
        step.add(0, _correlated(g, window.flipped(0), lead, step.sizes(0)[0]))
    if step.wanted[1]:
        step.add(1, _correlated(x, g, before, step.sizes(1)[0]))


def _correlated(x: Term, window: Term, before: Term, count: Size) -> Term:
    """Padded, since the op takes only NumPy's own modes."""
    w = x.writer
    length = w.emit("py_sub", w.emit("py_add", count, window.size(0)), 1)
    padded = w.emit("zeros", length, dtype=x.dtype)
    w.assign(padded.sliced(0, before, x.size(0)), x)
    return w.emit("correlate", padded, window.in_c_order(), 0, count)
