"""Elementwise steps as expressions in one buffer. NumPy's reductions are the faster."""

import numexpr as ne
import numpy as np


def run(x, gain, bias):
    y = ne.evaluate("x - mean", {"x": x, "mean": x.mean(axis=1, keepdims=True)})
    scale = (np.vecdot(y, y)[:, None] / x.shape[1] + 1e-5) ** -0.5
    ne.evaluate("g * y * s + b", {"g": gain, "y": y, "s": scale, "b": bias}, out=y)
    ne.evaluate("exp(y - top)", {"y": y, "top": y.max(axis=1, keepdims=True)}, out=y)
    return ne.evaluate("y / total", {"y": y, "total": y.sum(axis=1, keepdims=True)}, out=y)
