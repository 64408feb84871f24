"""Whether compiling some code is likely to pay, judged from the values that it works on.

Loading the compiler takes longer than many programs do, so this uses neither it nor NumPy. It runs
none of the user's code.
"""

from __future__ import annotations

import builtins
import inspect
from collections.abc import Iterable, Iterator, Sequence
from types import BuiltinFunctionType, CellType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from sot_runtime._decode import Code, Opcode, decode
from sot_runtime._decode.regions import global_name
from sot_runtime._native import _frames
from sot_runtime._where import Where, is_library

_BUILTINS = frozenset(
    map(id, [abs, bool, divmod, enumerate, float, int, len, max, min, pow, range, reversed])
) | frozenset(map(id, [all, any, complex, list, round, sum, tuple, zip]))
_NUMBERS = (float, complex, bool, type(None), type(...), range, slice)
_ITERATORS: tuple[type, ...] = (
    type(iter(range(0))),
    type(iter([])),
    type(iter(())),
    zip,
    enumerate,
)
_NOT_ARITHMETIC = {
    Opcode.BUILD_DICT: "builds a dict",
    Opcode.BUILD_KEYED_DICT: "builds a dict",
    Opcode.BUILD_SET: "builds a set",
    Opcode.CONTAINS: "searches a container",
    Opcode.FORMAT: "formats text",
    Opcode.IMPORT: "imports",
    Opcode.UNKNOWN: "has a statement that is not compiled",
    Opcode.YIELD: "yields",
}
_MAX_DEPTH = 6


class Prospect(NamedTuple):
    has_arrays: bool
    obstacle: str | None  # what it does besides arithmetic
    where: Where | None  # it does that

    @property
    def is_good(self) -> bool:
        return self.has_arrays or self.obstacle is None


def _package_of(value: Any) -> str:
    if isinstance(value, ModuleType):
        name = vars(value).get("__name__")
    elif type(value) in (FunctionType, BuiltinFunctionType, type):
        name = value.__module__
    else:
        name = type(value).__module__
    return str(name).partition(".")[0]


def _has_users_class(value: Any) -> bool:
    methods = [each for each in vars(type(value)).values() if type(each) is FunctionType]
    return any(not is_library(method.__code__.co_filename) for method in methods)


def _steps(code: Code, indices: Iterable[int]) -> Iterator[tuple[Opcode, Any, int]]:
    """Leaves out what is never reached, and what a hot loop seldom does: raise, and print."""
    reached = (index for index in indices if index in code.rank)
    instructions = [code.instructions[index] for index in reached if index not in code.cold]
    printing = {each.line for each in instructions if global_name(each) == "print"}
    others = (each for each in instructions if each.line not in printing)
    return ((*step, each.line) for each in others for step in each.steps)


class _Survey:
    def __init__(self) -> None:
        self.has_arrays = False
        self.obstacles: list[str] = []
        self.where: Where | None = None  # of the first
        self._entered: list[Code] = []
        self._seen: set[Code] = set()

    def code(
        self, code: Code, indices: Iterable[int], namespace: dict[str, Any], slots: Sequence[Any]
    ) -> None:
        self._entered.append(code)
        steps = list(_steps(code, indices))
        attributes = {arg[0] for opcode, arg, _ in steps if opcode is Opcode.LOAD_ATTRIBUTE}
        for opcode, arg, line in steps:
            if opcode in _NOT_ARITHMETIC:
                self.obstacles.append(_NOT_ARITHMETIC[opcode])
            elif opcode is Opcode.LOAD_GLOBAL:
                value = namespace.get(arg[0], vars(builtins).get(arg[0]))
                self._value(value, attributes, 0)
            elif opcode in (Opcode.LOAD_LOCAL, Opcode.LOAD_CELL) and arg < len(slots):
                self._value(slots[arg], attributes, 0)
            elif opcode is Opcode.LOAD_CONST and not inspect.iscode(arg) and type(arg) is not tuple:
                self._value(arg, attributes, 0)
            if self.obstacles and self.where is None:
                self.where = Where(code.original, line)
        self._entered.pop()

    def _function(self, function: FunctionType, *parameters: Any) -> None:
        code = decode(function.__code__)
        if code in self._entered:
            self.obstacles.append("is recursive")
        elif code not in self._seen and len(self._entered) < _MAX_DEPTH:
            self._seen.add(code)
            own = [*parameters, *[None] * code.slots.first_free][: code.slots.first_free]
            slots = [*own, *(function.__closure__ or ())]
            self.code(code, range(len(code.instructions)), function.__globals__, slots)

    def _value(self, value: Any, attributes: set[str], depth: int) -> None:
        cls = type(value)
        if cls in _NUMBERS + _ITERATORS or id(value) in _BUILTINS or value is _frames.NULL:
            return
        if cls is int:
            self.obstacles += ["has ints of over 64 bits"] * (value.bit_length() > 63)
        elif (package := _package_of(value)) in ("numpy", "math"):
            self.has_arrays |= package == "numpy"
        elif depth > _MAX_DEPTH:
            self.obstacles.append("works on deeply nested objects")
        elif cls in (list, tuple):
            for item in value[:1] + value[-1:]:
                self.obstacles += ["works on a list of objects"] * _has_users_class(item)
                self._value(item, attributes, depth + 1)
        elif cls is CellType:
            self._value(value.cell_contents if value != CellType() else None, attributes, depth + 1)
        elif cls is _frames.JitFunction or cls is MethodType:
            inner = value.__func__ if cls is MethodType else value._function
            self._value(inner, attributes, depth + 1)
        elif cls is FunctionType and not is_library(value.__code__.co_filename):
            self._function(value)
        elif cls is ModuleType and not is_library(vars(value).get("__file__") or "<frozen >"):
            for name in attributes & vars(value).keys():
                self._value(vars(value)[name], attributes, depth + 1)
        elif _has_users_class(value):
            self._instance(value, attributes, depth)
        else:
            name = value.__name__ if cls in (FunctionType, BuiltinFunctionType, type) else None
            self.obstacles.append(
                f"uses {name or (package if cls is ModuleType else cls.__name__)}"
            )

    def _instance(self, value: Any, attributes: set[str], depth: int) -> None:
        for name in attributes:
            found = inspect.getattr_static(value, name, None)
            if inspect.ismemberdescriptor(found):
                try:
                    found = found.__get__(value)
                except AttributeError:
                    continue
            if type(found) is FunctionType:
                self._function(found, value)
            else:
                self._value(found, attributes, depth + 1)


def assess(
    code: Code, header: int | None, namespace: dict[str, Any], slots: Sequence[Any]
) -> Prospect:
    """Of the loop with this header, or of the whole code, and of the user's functions it calls."""
    survey = _Survey()
    indices = range(len(code.instructions)) if header is None else code.body_of(header)
    survey.code(code, indices, namespace, slots)
    return Prospect(survey.has_arrays, next(iter(survey.obstacles), None), survey.where)
