"""Call rules for Fourier transforms and convolution."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from .shadows import Array
from .table import NotCovered, pulls_back

_OPPOSITE_NORMS = {None: "forward", "backward": "forward", "ortho": "ortho", "forward": "backward"}


def _along(name: str, g: Array, length: int, n: int | None, axis: int, norm: Any) -> Array:
    """The adjoint of one transform's input, which had this length."""
    points = n or (g.shape[axis] if name == "irfft" else length)
    opposite: Any = {"ifft": np.fft.fft, "irfft": np.fft.rfft}.get(name, np.fft.ifft)
    back = np.moveaxis(
        opposite(g.real if name == "irfft" else g, points, axis, _OPPOSITE_NORMS[norm]), axis, 0
    )
    if name == "irfft":
        back[1 : (points + 1) // 2] *= 2
    fitted = np.zeros((length, *back.shape[1:]), back.dtype)
    fitted[: len(back)] = back[:length]
    return np.moveaxis(fitted, 0, axis)


def _transform(
    name: str, g: Any, y: Any, a: Any, n: Any = None, axis: int = -1, norm: Any = None
) -> Sequence[Any]:
    return [_along(name, g, np.shape(a)[axis], n, axis, norm)]


def _transforms(
    name: str, usual: Any, g: Any, y: Any, a: Any, s: Any = None, axes: Any = None, norm: Any = None
) -> Sequence[Any]:
    axes = list(axes or usual or range(-(np.ndim(a) if s is None else len(s)), 0))
    names = [*[name.replace("r", "")] * (len(axes) - 1), name]
    if s is None:
        s = [None] * len(axes)
    elif len({axis % np.ndim(a) for axis in axes}) < len(axes):  # its length changes on the way
        raise NotCovered
    s = [np.shape(a)[axis] if n == -1 else n for n, axis in zip(s, axes, strict=True)]
    steps = list(zip(names, s, axes, strict=True))
    for each, n, axis in reversed(steps) if name == "irfft" else steps:
        g = _along(each, g, np.shape(a)[axis], n, axis, norm)
    return [g]


for _name in ("fft", "ifft", "rfft", "irfft"):
    pulls_back(getattr(np.fft, _name))(partial(_transform, _name))
    pulls_back(getattr(np.fft, f"{_name}2"))(partial(_transforms, _name, (-2, -1)))
    pulls_back(getattr(np.fft, f"{_name}n"))(partial(_transforms, _name, None))


@pulls_back(np.convolve)
def _convolve(g: Any, y: Any, a: Any, v: Any, mode: str = "full") -> Sequence[Any]:
    shorter, full = min(len(a), len(v)), np.zeros(len(a) + len(v) - 1, g.dtype)
    start = {"full": 0, "same": (shorter - 1) // 2, "valid": shorter - 1}[mode]
    full[start : start + len(g)] = g
    return np.correlate(full, v, "valid"), np.correlate(full, a, "valid")


@pulls_back(np.fft.fftfreq, np.fft.rfftfreq)
def _frequencies(g: Any, y: Any, n: int, d: Any = 1.0) -> Sequence[Any]:
    return None, -g * np.conj(y / d)
