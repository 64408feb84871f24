"""Arrays of other classes give what they give in plain Python. Memory maps also compile."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from array_harness import function_of, python_calls, sample

import sot_runtime as sot

pytestmark = pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")


class Tagged(np.ndarray):
    def __array_finalize__(self, source):
        self.depth = getattr(source, "depth", 0) + 1


class Recording(np.lib.mixins.NDArrayOperatorsMixin):
    """Spells out what is done to it."""

    def __init__(self, text):
        self.text = text

    def __array_ufunc__(self, ufunc, how, *operands, **named):
        return self.__array_function__(ufunc, (), (how, *operands), named)

    def __array_function__(self, function, types, args, named):
        return Recording(f"{function.__name__}{args}{named}")

    def __getitem__(self, index):
        return Recording(f"{self}[{index}]")

    def __repr__(self):
        return self.text


def seen(value):
    if isinstance(value, tuple | list):
        return list(map(seen, value))
    data = None if isinstance(value, Recording) else np.asarray(value).tobytes()
    return type(value), repr(value), data, getattr(value, "depth", None)


def outcome(function, *args):
    try:
        return seen(function(*args)), seen(args)
    except Exception as error:
        return type(error), str(error)


OTHERS = {
    "subclass": lambda data: data.view(Tagged),
    "masked": lambda data: np.ma.masked_less(data, -9),
    "matrix": np.matrix,
    "frame": lambda data: pd.DataFrame(data, index=[3, 1, 2, 0]),
    "labelled": lambda data: xr.DataArray(data, dims=("y", "x")),
    "protocols": lambda data: Recording("a"),
}
PROGRAMS = [
    "return np.exp(-abs(a * a / 99)) + b, b - a, np.sum(a, axis=0), np.mean(a), a[1:]",
    "return np.where(b > 0, a, 0), np.concatenate([b, a]), np.clip(a, 0, 1), np.roll(a, 1)",
    "for _ in range(3):\n a += b * 2\n a = a / 2\nreturn a, np.add(b, a, out=b)",
]


@pytest.mark.parametrize("source", PROGRAMS)
@pytest.mark.parametrize("kind", OTHERS)
def test_another_class_keeps_its_meaning_after_plain_arrays_were_compiled(kind, source):
    function = function_of(source)
    compiled = sot.jit(function)
    for make in (np.asarray, OTHERS[kind], np.asarray):
        actual, expected = (
            outcome(each, make(sample(4, 4)), sample(4, 4, seed=1)) for each in (compiled, function)
        )
        assert actual == expected
        assert isinstance(expected[0], list), expected
    assert sot.stats(compiled).compiles and not sot.stats(compiled).fallbacks


def mapped(path, dtype="f8", mode="r+"):
    np.save(path, sample(20, 30).astype(dtype))
    return np.load(path, mmap_mode=mode)


@pytest.mark.parametrize(
    ("source", "calls"),
    [
        ("return np.sqrt(abs(a)) * b + a, a.sum(), a.std(0), np.max(a, 1), a @ b.T, -a", 0),
        ("return a[a > 0], a[[1, 2]], a[1, 2], a.shape, len(a), np.asarray(a), np.array(a)", 0),
        ("return np.where(b > 0, a, 0), np.diff(a), a.clip(0, 1), np.copy(a), a.any(), a**2", 0),
        ("x = a\na *= 2\na[0] = b[1]\nb[:] = a\nreturn x is a, np.add(a, 1, out=a)", 0),
        ("s = 0\nfor i in range(len(a)):\n s += a[i, 1]\n a[i, 0] = s\nreturn s", 0),
        ("x = np.array(a, copy=None)\nreturn x, x is a", 0),
        ("x = a[1:]\nx -= a[:-1] / 2\nreturn x, a[:0]", 3),
        ("return [row.mean() for row in a]", 1),
        ("return a.T, a.copy(), a.astype('f4'), a.argmax(0), np.zeros_like(a), a.flush()", 6),
    ],
)
def test_a_memory_map_compiles(source, calls, tmp_path):
    function = function_of(source)
    compiled = sot.jit(function, fullgraph=True)
    with python_calls() as made:
        actual = outcome(compiled, mapped(tmp_path / "a.npy"), sample(20, 30, seed=1))
    assert actual == outcome(function, mapped(tmp_path / "b.npy"), sample(20, 30, seed=1))
    assert (tmp_path / "a.npy").read_bytes() == (tmp_path / "b.npy").read_bytes()
    assert len({(each.stack[0].line, each.stack[0].site) for each in made}) <= calls


@pytest.mark.parametrize(("dtype", "mode"), [("f8", "r"), ("c16", "r+"), (">f8", "c")])
def test_unusual_memory_maps_are_left_to_numpy(dtype, mode, tmp_path):
    function = function_of("x = a * 2\na[1] = x[0]\nreturn x, a.real")
    compiled = sot.jit(function, fullgraph=True)
    actual = outcome(compiled, mapped(tmp_path / "a.npy", dtype, mode))
    assert actual == outcome(function, mapped(tmp_path / "b.npy", dtype, mode))
