"""Elementwise arithmetic on complex and float16 arrays, which kernels hold but registers do not.

To every other rule such an array is `Opaque`, so NumPy is called for it. The rules here unbox their
operands, and leave a result unboxed until something needs the object, so that they fuse.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from sot_infermeta import MetaTensor, ValueKind
from sot_runtime._lower.kernels import WIDE_DTYPES, can_cast, find_loop

from . import arithmetic, elementwise, indexing, numbers, registry
from .formulas import Rule, all_or_nothing, needed
from .kinds import ANY_SIZE, kind_of_type
from .registry import FUNCTIONS, METHODS
from .tracer import Tracer
from .values import (
    MAX_RANK,
    NONE,
    Composite,
    Const,
    DType,
    Opaque,
    Traced,
    Value,
    is_array,
    is_native,
    is_none,
    is_python,
    is_tuple,
    python_class,
    scalar_type,
)

_SCALAR_DTYPES: dict[type | None, DType] = {dtype.type: dtype for dtype in WIDE_DTYPES}
_SCALAR_DTYPES[complex] = np.dtype(complex)


def _is_held(dtype: DType) -> bool:
    return is_native(dtype) or (dtype in WIDE_DTYPES and dtype.metadata is None)


def _expected(t: Tracer, value: Value) -> MetaTensor | None:
    """The type that a complex or float16 array is expected to have."""
    if not isinstance(value, Opaque) or value.cls is not np.ndarray:
        return None
    kind = t.graph.kinds.get(value.symbol)
    if not isinstance(kind, MetaTensor) or not 0 < kind.ndim <= MAX_RANK:
        return None
    return kind if _is_held(kind.dtype) and not is_native(kind.dtype) else None


def _number_class(value: Value) -> type | None:
    """The class of a complex or float16 number."""
    cls = type(value.value) if isinstance(value, Const) else getattr(value, "cls", None)
    return cls if isinstance(value, Const | Opaque) and cls in _SCALAR_DTYPES else None


def _opened(t: Tracer, value: Value) -> Value:
    """An array as `Traced`, which no rule outside this module may be given."""
    kind = _expected(t, value)
    if kind is None:
        return t.untag(value)
    assert isinstance(value, Opaque) and value.symbol.type is not None
    if value.symbol.type.kind is ValueKind.ARRAY:
        return Traced(value.symbol)
    facts, key = t.state.facts, ("opened", value.symbol)
    if key not in facts:
        shape = [t.graph.new_size() if size == ANY_SIZE else size for size in kind.shape]
        facts[key] = t.emit("unbox", value.symbol, like=kind.replace(shape=shape))
    return Traced(facts[key])


def _closed(t: Tracer, value: Value | None) -> Value | None:
    if value is None or not is_array(value) or is_native(value.type.dtype):
        return value
    t.graph.kinds[value.symbol] = kind_of_type(value.type)
    return Opaque(value.symbol, np.ndarray)


def _promotes_as(value: Value) -> Any:
    if (cls := _number_class(value)) is not None:
        return complex if cls is complex else _SCALAR_DTYPES[cls]
    type_ = needed(elementwise.type_of(value))
    return python_class(type_) if is_python(type_) and type_.dtype.kind != "b" else type_.dtype


def _operand(t: Tracer, value: Value, dtype: DType) -> Value:
    """A number that no register holds becomes an array of one element, which broadcasts."""
    if is_array(value) or is_native(dtype):
        return needed(None if _number_class(value) else value)
    if isinstance(value, Const):
        try:
            with np.errstate(all="raise"):
                number = t.graph.constant(dtype.type(value.value), boxed=True)
        except (ArithmeticError, TypeError):
            return needed(None)
    elif isinstance(value, Opaque):
        number = needed(value.symbol if _SCALAR_DTYPES[value.cls] == dtype else None)
    else:
        part = needed(np.finfo(dtype).dtype if dtype.kind == "c" else None)
        number = needed(elementwise.cast_scalar(t, value, part))
    return Traced(t.emit("cell", number, dtype=dtype))


def _concerns(t: Tracer, values: Sequence[Value]) -> bool:
    """Whether these are numbers and arrays, with some array and something wide among them."""
    wide_arrays = [_expected(t, value) is not None for value in values]
    wide = [
        is_wide or bool(_number_class(v)) for is_wide, v in zip(wide_arrays, values, strict=True)
    ]
    known = all(w or elementwise.type_of(v) for w, v in zip(wide, values, strict=True))
    return known and any(wide) and (any(wide_arrays) or any(map(is_array, values)))


def _combine(
    t: Tracer, op: str, values: Sequence[Value], dtypes: Sequence[DType], onto: Traced | None = None
) -> Traced:
    operands = [_operand(t, value, dtype) for value, dtype in zip(values, dtypes, strict=True)]
    return needed(elementwise.combine(t, op, operands, dtypes, onto))


@all_or_nothing
def _apply(function: np.ufunc, t: Tracer, /, *operands: Value, out: Value = NONE) -> Value | None:
    values, target = [_opened(t, value) for value in operands], _opened(t, out)
    if len(values) != function.nin or not any(map(is_array, values)):
        return None
    try:
        loop = function.resolve_dtypes((*map(_promotes_as, values), None))
    except TypeError:
        return None
    if not all(map(_is_held, loop)) or not find_loop(function, loop):
        return None
    if is_none(out):
        return _closed(t, _combine(t, function.__name__, values, loop[:-1]))
    if not is_array(target) or not np.can_cast(loop[-1], target.type.dtype):
        return None
    result = _combine(t, function.__name__, values, loop[:-1], target)
    return out if elementwise.assign(t, target, result) else None


def _ufunc(function: np.ufunc, t: Tracer, /, *operands: Value, out: Value = NONE) -> Value | None:
    concerned = operands if is_none(out) else (*operands, out)
    return _apply(function, t, *operands, out=out) if _concerns(t, concerned) else None


def _operator(name: str, in_place: bool, t: Tracer, /, *operands: Value) -> Value | None:
    function, first = arithmetic.UFUNCS[name], operands[0]
    kind = _expected(t, first)
    out = first if in_place and (kind is not None or is_array(first)) else NONE
    if not _concerns(t, operands):
        return None
    if name == "pow" and kind is not None and (type_ := scalar_type(operands[1])):
        # NumPy has short cuts for a few exponents, which round differently.
        known = t.specialise(operands[1]) if is_python(type_) else operands[1]
        if known is None or (isinstance(known, Traced) and known.tag):
            return None
        if shortcut := arithmetic.power_shortcut(known):
            function, operands = shortcut, (first,)
    return _apply(function, t, *operands, out=out)


@all_or_nothing
def _blend(t: Tracer, condition: Value, a: Value, b: Value) -> Value | None:
    values = [_opened(t, a), _opened(t, b)]
    classes = map(_promotes_as, values)
    dtype = np.result_type(*(cls() if isinstance(cls, type) else cls for cls in classes))
    return _closed(t, _combine(t, "where", [condition, *values], [np.dtype(bool), dtype, dtype]))


def _where(t: Tracer, condition: Value, a: Value, b: Value, /) -> Value | None:
    fits = is_array(condition) and _concerns(t, [condition, a, b])
    return _blend(t, condition, a, b) if fits else None


def _is_slices(t: Tracer, index: Value) -> bool:
    parts = map(t.read, index.parts) if is_tuple(index) else [index]
    return all(
        part.value is None or part.value is ...
        if isinstance(part, Const)
        else isinstance(part, Composite) and part.cls is slice
        for part in parts
    )


def _view(t: Tracer, array: Value, index: Value) -> Traced | None:
    if _expected(t, array) is None or not _is_slices(t, index):
        return None
    whole = _opened(t, array)
    assert isinstance(whole, Traced)
    view = indexing.get_item(t, whole, index)
    return view if isinstance(view, Traced) else None


def _get_item(t: Tracer, array: Value, index: Value, /) -> Value | None:
    return _closed(t, _view(t, array, index))


@all_or_nothing
def _fill(t: Tracer, target: Traced, value: Value) -> Value | None:
    source = _operand(t, _opened(t, value), target.type.dtype)
    return NONE if elementwise.assign(t, target, source) else None


def _set_item(t: Tracer, array: Value, index: Value, value: Value, /) -> Value | None:
    if _expected(t, array := t.read(array)) is None:
        return None
    value = t.read(value)
    is_number = isinstance(value, Const | Opaque) and not _expected(t, value)
    if not _concerns(t, [array, value]) or (is_number and not _fits(t, array, value)):
        return None
    target = _view(t, array, t.read(index))
    return target and _fill(t, target, value)


def _fits(t: Tracer, array: Value, number: Value) -> bool:
    """NumPy complains of a complex number that is stored in a real array."""
    cls = _number_class(number)
    return cls is None or np.can_cast(
        _SCALAR_DTYPES[cls], needed(_expected(t, array)).dtype, "same_kind"
    )


def _astype(t: Tracer, array: Value, /, dtype: Value) -> Value | None:
    if not isinstance(dtype, Const) or not isinstance(dtype.value, type | np.dtype):
        return None
    source, target = _expected(t, array) or elementwise.type_of(array), np.dtype(dtype.value)
    if source is None or target.kind != "c" or not can_cast(source.dtype, target):
        return None
    return _closed(t, Traced(t.emit("cast", t.operand(_opened(t, array)), dtype=target)))


def _conjugate(t: Tracer, array: Value, /) -> Value | None:
    kind = _expected(t, array)  # the method of a real array returns that array
    return _apply(np.conjugate, t, array) if kind and kind.dtype.kind == "c" else None


def _either(first: registry.Rule | None, rule: Rule) -> registry.Rule:
    """A rule that tries `rule` on the calls that `first` declines."""
    second = registry.Rule(rule, lazy=first is not None and first.lazy)

    def either(t: Tracer, /, *args: Value, **kwargs: Value) -> registry.Result | None:
        found = None if first is None else first(t, args, kwargs)
        return second(t, args, kwargs) if found is None else found

    return registry.Rule(either, lazy=True)


def _extend_function(function: object, rule: Rule) -> None:
    FUNCTIONS[id(function)] = _either(FUNCTIONS.get(id(function)), rule)


def _extend_method(name: str, rule: Rule) -> None:
    METHODS[np.ndarray, name] = _either(METHODS.get((np.ndarray, name)), rule)


def register() -> None:
    """Call this once the rules for real arrays have been registered."""
    for each in elementwise.declared_ufuncs():
        if each.signature is None:
            _extend_function(each, partial(_ufunc, each))
    for name in arithmetic.UFUNCS:
        is_unary = arithmetic.UFUNCS[name].nin == 1
        plain = getattr(operator, name if is_unary else f"__{name}__")
        _extend_function(plain, partial(_operator, name, False))
        if not is_unary and name not in numbers.COMPARISONS:
            _extend_function(getattr(operator, f"i{name}"), partial(_operator, name, True))
    _extend_function(abs, partial(_operator, "abs", False))
    _extend_function(np.where, _where)
    _extend_function(operator.getitem, _get_item)
    _extend_function(operator.setitem, _set_item)
    _extend_method("astype", _astype)
    _extend_method("conj", _conjugate)
    _extend_method("conjugate", _conjugate)
