"""What every random program can use. Each program runs in a fresh copy of this module."""

# ruff: noqa: F821  (`reset` makes the globals)
import collections
import contextlib
import functools  # noqa: F401
import itertools  # noqa: F401
import math
import operator  # noqa: F401
import sys

import numpy as np

Pair = collections.namedtuple("Pair", "first second")


def reset(seed):
    """Put back all that a program may change, and choose the data for the inputs."""
    globals().update(TOTAL=0.5, LOG=[], BUFFERS=[], ERRORS="warn", EXITS="rare")
    globals().update(WEIGHTS=None, SCALE=None)
    globals().update(DATA=np.random.default_rng(seed), RNG=np.random.default_rng(seed))
    Box.gain = 0.5


# Inputs


def _elements(count, dtype, values):
    made = DATA.integers(-4, 9, count) if values == "whole" else DATA.normal(1, 3, count)
    if dtype.kind == "c":
        made = made + 1j * made[::-1]
    made = (abs(made) if dtype.kind == "u" else made > 1 if dtype.kind == "b" else made).astype(
        dtype
    )
    if values == "extreme" and dtype.kind in "iufc":
        limits = np.iinfo(dtype) if dtype.kind in "iu" else np.finfo(dtype)
        others = [1] if dtype.kind in "iu" else [np.nan, np.inf, -np.inf, -0.0, limits.tiny]
        pool = np.array([limits.min, limits.max, 0, *others], dtype)
        made[DATA.integers(count, size=3)] = DATA.choice(pool, 3)
    return made


def array(shape, dtype="f8", layout="C", values="real"):
    """An array inside a larger buffer, which is compared too, so that a stray write shows."""
    dtype, shape = np.dtype(dtype), shape if isinstance(shape, tuple) else (shape,)
    stored = [2 * size for size in shape] if layout == "strided" else shape
    buffer = _elements(math.prod(stored) + 2, dtype, values)
    if layout == "swapped":
        buffer = buffer.astype(dtype.newbyteorder())
    BUFFERS.append(buffer)
    made = buffer[1:-1].reshape(stored, order="F" if layout == "F" else "C")
    if layout in ("strided", "reversed"):
        made = made[(*[slice(None, None, 2 if layout == "strided" else -1)] * len(shape), ...)]
    elif layout == "permuted" and shape:
        made = np.moveaxis(made.reshape(*shape[1:], shape[0]), -1, 0)
    elif layout == "repeated" and shape:
        made = np.broadcast_to(made[:1], shape)
    made.flags.writeable &= layout != "frozen"
    return made.copy() if layout == "owned" else made


def shifted(inner):
    """An array like `inner`, which is in C order, that starts one element later in its buffer."""
    is_inside = inner.flags.c_contiguous and np.shape(inner.base) == (inner.size + 2,)
    return inner.base[2:].reshape(inner.shape) if is_inside else inner[...]


def number(cls=float):
    return cls(DATA.choice([*DATA.normal(0, 3, 2), 0.0, 2.0]))


def integer(low=-2, high=3):
    return int(DATA.integers(low, high))


# Helpers


class Box:
    def __init__(self, s, v=None):
        self.s, self.v = s, v

    def step(self, by=1.0):
        self.s = self.s * self.gain + by
        return self.s

    @property
    def head(self):
        return self.v[0]

    def __add__(self, other):
        return Box(self.s + other, self.v)

    def __getitem__(self, at):
        return (self.s, self.gain)[at]


class Crate(Box):
    def step(self, by=2.0):
        return super().step(by) - 1


class Scope:
    def __init__(self, name, swallows=()):
        self.name, self.swallows = name, swallows

    def __enter__(self):
        LOG.append(("enter", self.name))
        return self.name

    def __exit__(self, cls, error, trace):
        LOG.append(("exit", cls is None))
        return isinstance(error, self.swallows)


@contextlib.contextmanager
def noted(name):
    try:
        yield name
    finally:
        LOG.append(name)


def blend(a, b, weight=0.25):
    return a * weight + b * (1 - weight)


def clamp(s, low=-2, *, high=3.0):
    if s < low:
        return low
    return high if s > high else s


def bump(v, at, by):
    v[at] += by
    return v


def find(v, limit):
    for at in range(len(v)):
        if v[at] > limit:
            return at
    return -1


def add_all(*terms):
    total = terms[0]
    for term in terms[1:]:
        total = total + term
    return total


def positive(s):
    if s < -1:
        raise ValueError("too small", s)
    return s


def count(s):
    global TOTAL
    TOTAL = TOTAL * 0.5 + s
    return TOTAL


def note(value):
    LOG.append(value)
    return value


def shout(value):
    """A graph break inside an inlined call."""
    sys.stdout.write("!")
    return value


def halves(v, limit):
    for at in range(limit):
        yield v[at] / 2


def ticks(limit):
    try:
        for at in range(limit):
            yield note(at)
    finally:
        LOG.append("closed")


def scaler(factor):
    return lambda value: value * factor
