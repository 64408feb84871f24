"""All that a caller can see of one call, as a flat table of facts."""

import contextlib
import io
import itertools
import sys
import traceback
import types
import warnings
import weakref
from unittest import mock

import numpy as np

from sot_runtime._execute import driver

_MOST_ARRAYS = 12  # that are compared in pairs
_STATE = ("TOTAL", "LOG", "WEIGHTS", "BUFFERS")


class Numbers:
    """Elements, compared by their bits, except that all NaNs are alike."""

    def __init__(self, value):
        self.array = np.array(value, order="C", ndmin=1)
        if self.array.dtype.kind == "c":
            self.array = np.stack([self.array.real, self.array.imag], -1)
        if self.array.dtype.kind == "f":
            self.array[np.isnan(self.array)] = np.nan

    def __eq__(self, other):
        return isinstance(other, Numbers) and self.array.tobytes() == other.array.tobytes()

    def __str__(self):
        return repr(self.array.tolist())


def _describe(value, path, facts, seen):
    """`seen` holds each mutable object with its first path."""
    is_instance = hasattr(value, "__dict__") and not callable(value)
    if isinstance(value, np.ndarray | list | dict | set) or is_instance:
        if id(value) in seen:
            facts[path] = f"is {seen[id(value)][0]}"
            return
        seen[id(value)] = path, value
    facts[path] = type(value).__name__
    if isinstance(value, np.ndarray):
        strides = [s for s, size in zip(value.strides, value.shape, strict=True) if size > 1]
        facts[path] += f" {value.dtype.str} {value.dtype.char} {value.shape}"
        facts[f"{path} is writeable"] = value.flags.writeable
        facts[f"{path} strides"] = strides if value.size else None
        if value.dtype.hasobject:
            _describe(value.tolist(), f"{path} values", facts, seen)
        else:
            facts[f"{path} values"] = Numbers(value)
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            _describe(item, f"{path}[{index}]", facts, seen)
    elif isinstance(value, dict) or is_instance:
        entries = value if isinstance(value, dict) else vars(value)
        facts[f"{path} keys"] = repr(list(entries))
        for index, item in enumerate(entries.values()):
            _describe(item, f"{path}.{index}", facts, seen)
    elif isinstance(value, float | complex | np.inexact):
        facts[f"{path} value"] = Numbers(value)
    elif not isinstance(value, types.FunctionType):
        facts[path] += f" {value:#x}" if type(value) is int else f" {value!r}"


def _describe_sharing(arrays, facts):
    paths = {id(array): path for path, array in arrays}
    for path, array in arrays:
        facts[f"{path} base"] = array.base is not None and paths.get(id(array.base), "hidden")
    for (path, array), (other_path, other) in itertools.combinations(arrays[:_MOST_ARRAYS], 2):
        facts[f"{path} overlaps {other_path}"] = np.shares_memory(array, other)


def _describe_error(error, facts, label="raised"):
    frames = traceback.extract_tb(error.__traceback__)
    facts[label] = f"{type(error).__name__}: {error}"
    facts[f"{label} at"] = [(f.name, f.lineno) for f in frames if f.filename.startswith("<random")]
    for link in ("__cause__", "__context__"):
        if (earlier := getattr(error, link)) is not None and label == "raised":
            _describe_error(earlier, facts, link)


def observe(function, namespace, call):
    """The facts of `function` in call number `call`, and a weak reference to each array in them."""
    namespace["reset"](call)
    args, facts, result = namespace[f"call_{call}"](), {"raised": None}, None
    singles = (each for each in args if isinstance(each, np.ndarray) and each.shape == (1,))
    facts["has one element, reversed"] = any(each.strides[0] < 0 for each in singles)
    errors = namespace["ERRORS"]
    mode = "warn" if errors in ("error", "under") else errors
    under = "warn" if errors == "under" else "ignore"
    with (
        warnings.catch_warnings(record=True) as caught,
        contextlib.redirect_stdout(io.StringIO()) as printed,
        np.errstate(divide=mode, over=mode, invalid=mode, under=under),
        mock.patch.object(driver, "_OFTEN", 1 if namespace["EXITS"] == "often" else driver._OFTEN),
        mock.patch.object(sys, "unraisablehook", lambda lost: print(repr(lost.exc_value))),
    ):
        warnings.simplefilter("error" if errors == "error" else "always")
        try:
            result = function(*args)
        except Exception as error:
            _describe_error(error, facts)
        facts["error state"] = np.geterr()
    seen = {}
    visible = {"result": result, "args": args} | {name: namespace[name] for name in _STATE}
    for name, value in (visible | {"gain": namespace["Box"].gain}).items():
        _describe(value, name, facts, seen)
    arrays = [entry for entry in seen.values() if isinstance(entry[1], np.ndarray)]
    _describe_sharing(arrays, facts)
    facts["random state"] = namespace["RNG"].bit_generator.state
    facts["printed"] = printed.getvalue()
    facts["warned"] = [(w.category.__name__, str(w.message), w.filename, w.lineno) for w in caught]
    namespace["reset"](call)
    return facts, {path: weakref.ref(array) for path, array in arrays}
