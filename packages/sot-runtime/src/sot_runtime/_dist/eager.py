"""Sharded arrays outside compiled code, one operation at a time.

Views, ufuncs, reductions, products and rolls stay on the ranks that hold the elements. The rest
runs on gathered copies. An operation that may communicate first checks that all ranks are at it.
"""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from sot_infermeta import Refused

from . import moving, picking, products, reducing, views, world
from .array import ShardedArray, describe, is_sharded, may_overlap
from .mirror import call_on_whole, sharded_in
from .moving import Request
from .placing import broadcasting, choose
from .rules import in_c_order, regroup
from .world import Array

__sot_hidden__ = True

Keywords: TypeAlias = dict[str, Any]

_NUMBERS = (int, float, complex, np.number, np.bool_)
_ALIGNED = "an operand's elements lie on other ranks than the result's"


def _agree(name: str, *operands: Any) -> None:
    if world.SIZE > 1:
        arrays = (each for each in operands if isinstance(each, np.ndarray))
        world.agree(f"{name} of {', '.join(map(describe, [*sharded_in(operands), *arrays]))}")


def _by_rule(rule: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    try:
        return rule(*args, **kwargs)
    except Refused as refusal:
        if refusal.__cause__ is None:
            return NotImplemented
        raise refusal.__cause__ from None


def on_whole(name: str, function: Callable[..., Any], args: Any, kwargs: Keywords) -> Any:
    _agree(name, *args, *kwargs.values())
    return call_on_whole(function, args, kwargs, f"{name} has no rule for sharded arrays here")


def _is_in_blocks(value: Any) -> bool:
    return is_sharded(value) and not value._is_scattered and value.size > 0 and value.ndim > 0


def _is_operand(value: Any) -> bool:
    return _is_in_blocks(value) or type(value) is np.ndarray or isinstance(value, _NUMBERS)


def _elementwise(
    name: str, function: Callable[..., Any], operands: Sequence[Any], outs: Sequence[Any] = ()
) -> Any:
    """`function` takes a block of each operand, and then of each array that it writes."""
    everything = [*operands, *outs]
    if not (all(map(_is_operand, everything)) and any(map(is_sharded, everything))):
        return NotImplemented
    try:
        shape = np.broadcast_shapes(*(getattr(each, "shape", ()) for each in everything))
    except ValueError:
        return NotImplemented
    fits = all(is_sharded(out) and out._writeable and out.shape == shape for out in outs)
    if 0 in shape or not fits or any(out.sharding != outs[0].sharding for out in outs):
        return NotImplemented
    _agree(name, *everything)
    uses = [(x, broadcasting(x.shape, shape)) for x in operands if getattr(x, "ndim", 0)]
    space = outs[0].sharding if outs else choose(shape, uses)
    moved = iter([moving.block_for(space, x, axes, _ALIGNED) for x, axes in uses])
    blocks = [next(moved) if getattr(x, "ndim", 0) else x for x in operands]
    made = world.together(lambda: function(*blocks, *(out.local for out in outs)))
    results = outs or [
        ShardedArray._of(space, x) for x in (made if type(made) is tuple else [made])
    ]
    return results[0] if len(results) == 1 else tuple(results)


# Ufuncs


def _reduce(
    ufunc: np.ufunc, x: Any, axis: Any = 0, dtype: Any = None, keepdims: bool = False, **others: Any
) -> Any:
    is_plain = others.get("where", True) is True and others.keys() <= {"where"}
    is_numpys = getattr(np, ufunc.__name__, None) is ufunc
    if not (is_plain and is_numpys and _is_in_blocks(x) and x.dtype.kind in "biufc"):
        return NotImplemented
    dtype = ufunc.reduce(np.ones([1] * x.ndim, x.dtype), axis, dtype).dtype
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim)
    _agree(f"{ufunc.__name__}.reduce along {list(axes)}", x)
    attrs = {"ufunc": ufunc.__name__, "axes": axes, "keepdims": keepdims, "dtype": dtype}
    return _by_rule(reducing.reduce_strided, x, **attrs)


def _product(a: Any, b: Any, as_dot: bool = False) -> Any:
    if not all(_is_operand(x) and 0 < getattr(x, "ndim", 0) <= 2 for x in (a, b)):
        return NotImplemented
    if a.shape[-1] != b.shape[0]:
        return NotImplemented
    _agree("a product", a, b)
    dtype = np.result_type(a.dtype, b.dtype)
    return _by_rule(products.matmul, *(x.astype(dtype, copy=False) for x in (a, b)), as_dot)


def call_ufunc(ufunc: np.ufunc, method: str, args: Sequence[Any], kwargs: Keywords) -> Any:
    result, name = NotImplemented, ufunc.__name__
    named = {key: value for key, value in kwargs.items() if key != "out"}
    if method == "reduce":
        result = _reduce(ufunc, *args, **kwargs)
    elif method == "__call__" and ufunc is np.matmul and not kwargs:
        result = _product(*args)
    elif method == "__call__" and ufunc.signature is None and "where" not in kwargs:
        result = _elementwise(name, functools.partial(ufunc, **named), args, kwargs.get("out", ()))
    if result is not NotImplemented:
        return result
    return on_whole(f"{name}()", getattr(ufunc, method), args, kwargs)


# Methods and attributes


def _get_item(x: ShardedArray, index: Any) -> Any:
    if (view := views.by_index(x, index)) is not None:
        is_view = view.ndim or any(
            each is ... for each in (index if type(index) is tuple else [index])
        )
        if is_view:
            return view
        _agree("an element", view)
        return picking.load(view)
    if _is_mask_of(x, index):
        _agree("a selection", x, index)
        count = reducing.count_true(index) if is_sharded(index) else np.count_nonzero(index)
        return _by_rule(picking.compress, x, index, count)
    return NotImplemented


def _is_mask_of(x: ShardedArray, index: Any) -> bool:
    is_array = _is_in_blocks(x) and _is_operand(index) and np.ndim(index) > 0
    return bool(is_array and index.dtype == bool and index.shape == x.shape[: index.ndim])


def _set_item(x: ShardedArray, index: Any, value: Any) -> Any:
    def assign(source: Any, target: Array) -> None:
        target[...] = source

    def assign_where(mask: Array, target: Array) -> None:
        target[mask] = value

    if (view := views.by_index(x, index)) is None:
        if not (_is_mask_of(x, index) and index.ndim == x.ndim and isinstance(value, _NUMBERS)):
            return NotImplemented
        done = _elementwise("an assignment", assign_where, [index], [x])
    elif not view.ndim and view._writeable and isinstance(value, _NUMBERS):
        (cell := np.empty(1, x.dtype))[0] = value
        return picking.store(view, cell[0])
    else:
        done = _elementwise("an assignment", assign, [value], [view])
        if done is NotImplemented and view.ndim:
            return on_whole("an assignment", operator.setitem, (view, ..., value), {})
    return done if done is NotImplemented else None


def _astype(x: ShardedArray, dtype: Any, *, copy: bool = True) -> Any:
    if np.dtype(dtype) == x.dtype:
        return _copy(x) if copy else x
    if np.dtype(dtype).kind not in "biufc":
        return NotImplemented
    return _elementwise("astype", lambda block: block.astype(dtype), [x])


def _copy(x: ShardedArray, order: str = "C") -> Any:
    return NotImplemented if order == "F" or x._is_scattered else in_c_order(x)


def _reshape(x: ShardedArray, *sizes: Any, order: str = "C") -> Any:
    return NotImplemented if order != "C" or x._is_scattered else regroup(x, *sizes)


def _transpose(x: ShardedArray, *axes: Any) -> ShardedArray:
    order = np.empty(range(x.ndim), bool).transpose(*axes).shape  # each size names its axis
    return views.transpose(x, order)


def _mean(
    x: ShardedArray, axis: Any = None, dtype: Any = None, out: Any = None, *, keepdims: bool = False
) -> Any:
    if dtype is not None or out is not None or x.dtype.kind not in "biufc" or x.dtype.char == "e":
        return NotImplemented
    total = _reduce(np.add, x, axis, float if x.dtype.kind in "biu" else None, keepdims)
    return total if total is NotImplemented else total / (x.size // total.size)


def _reducer(ufunc: np.ufunc) -> Callable[..., Any]:
    def reduce(x: ShardedArray, axis: Any = None, **named: Any) -> Any:
        given = {key: value for key, value in named.items() if value is not None}
        return _reduce(ufunc, x, axis, **given)

    return reduce


def _arg_reducer(largest: bool) -> Callable[..., Any]:
    def reduce(
        x: ShardedArray, axis: Any = None, out: Any = None, *, keepdims: bool = False
    ) -> Any:
        if out is not None or not _is_in_blocks(x) or (axis is None and x.ndim > 1):
            return NotImplemented
        (axis,) = normalize_axis_tuple(axis or 0, x.ndim)
        _agree(f"a search along {axis}", x)
        return reducing.arg_reduce(x, largest, axis, keepdims)

    return reduce


_METHODS: dict[str, Callable[..., Any]] = {
    "__getitem__": _get_item,
    "__ipow__": lambda x, y: _elementwise("**=", lambda b, a: a.__ipow__(b), [y], [x]),
    "__pow__": lambda x, y: _elementwise("**", operator.pow, [x, y]),
    "__setitem__": _set_item,
    "all": _reducer(np.logical_and),
    "any": _reducer(np.logical_or),
    "argmax": _arg_reducer(True),
    "argmin": _arg_reducer(False),
    "astype": _astype,
    "clip": lambda x, low, high: _elementwise("clip", np.clip, [x, low, high]),
    "copy": _copy,
    "dot": lambda a, b: _product(a, b, True),
    "fill": lambda x, value: (
        _set_item(x, ..., value) if isinstance(value, _NUMBERS) else NotImplemented
    ),
    "max": _reducer(np.maximum),
    "mean": _mean,
    "min": _reducer(np.minimum),
    "prod": _reducer(np.multiply),
    "ravel": lambda x: _reshape(
        x if x.flags.c_contiguous or x._is_scattered else in_c_order(x), -1
    ),
    "reshape": _reshape,
    "sum": _reducer(np.add),
    "transpose": _transpose,
}

_signature = functools.cache(inspect.signature)


def _tried(rule: Callable[..., Any] | None, args: Sequence[Any], kwargs: Keywords) -> Any:
    """NotImplemented too if the rule does not take these arguments."""
    if rule is None:
        return NotImplemented
    try:
        _signature(rule).bind(*args, **kwargs)
    except TypeError:
        return NotImplemented
    return rule(*args, **kwargs)


def call_method(x: ShardedArray, name: str, args: Sequence[Any], kwargs: Keywords) -> Any:
    def method(whole: Array, /, *others: Any, **named: Any) -> Any:
        return getattr(whole, name)(*others, **named)

    if name in ("resize", "setflags"):
        raise TypeError(f"a sharded array cannot {name}")
    result = _tried(_METHODS.get(name), (x, *args), kwargs)
    shown = "indexing" if name.endswith("item__") else f"{name}()"
    return on_whole(shown, method, (x, *args), kwargs) if result is NotImplemented else result


class _Flat:
    def __init__(self, array: ShardedArray) -> None:
        self.base = array

    def __len__(self) -> int:
        return self.base.size

    def __iter__(self) -> Iterator[Any]:
        return as_ndarray(self.base).flat

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(as_ndarray(self.base).ravel(), dtype)

    def __getitem__(self, index: Any) -> Any:
        return on_whole(".flat", lambda x, at: x.flat[at], (self.base, index), {})

    def __setitem__(self, index: Any, value: Any) -> None:
        on_whole(".flat", lambda x, *item: x.flat.__setitem__(*item), (self.base, index, value), {})


def attribute(x: ShardedArray, name: str) -> Any:
    if name == "T":
        return _transpose(x)
    if name in ("real", "imag") and x.dtype.kind == "c":
        part = np.finfo(x.dtype).dtype
        return views.reinterpret(x, part, part.itemsize * (name == "imag"))
    if name == "real":
        return x
    if name in ("ctypes", "data"):
        raise AttributeError(f"a sharded array has no {name}: its .local has")
    if name == "flat":
        return _Flat(x)
    return on_whole(f".{name}", operator.attrgetter(name), (x,), {})


def as_ndarray(x: ShardedArray, *, limited: bool = True) -> Array:
    _agree("a gather", x)
    why = "it is converted to an ndarray" if limited else "the program asks for it"
    whole: Array = moving.gathered(x, why, limited=limited)
    return (
        whole.copy()
        if np.may_share_memory(whole, x._memory.block)
        else np.asarray(whole, order="C")
    )


# Functions


def _roll(a: Any, shift: Any, axis: Any = None) -> Any:
    if not _is_in_blocks(a) or (axis is None and a.ndim > 1):
        return NotImplemented
    shifts = [0] * a.ndim
    for by, k in np.broadcast(shift, normalize_axis_tuple(axis or 0, a.ndim, allow_duplicate=True)):
        shifts[k] = (shifts[k] + operator.index(by)) % a.shape[k]
    _agree(f"a roll by {shifts}", a)
    (pieces,) = moving.fetch([Request(a, a.sharding, tuple(shifts))], _ALIGNED)
    block = moving.block_of(pieces, a.sharding, a.dtype)
    return ShardedArray._of(
        a.sharding, block if block.base is None and len(pieces) > 1 else block.copy()
    )


def _full_like(a: Any, fill_value: Any, dtype: Any = None) -> Any:
    if not (_is_in_blocks(a) and isinstance(fill_value, _NUMBERS)):
        return NotImplemented
    return ShardedArray._of(a.sharding, np.full_like(a.local, fill_value, dtype, order="C"))


def _of_first(name: str) -> Callable[..., Any]:
    def function(a: Any, /, *args: Any, **kwargs: Any) -> Any:
        return _tried(_METHODS[name], (a, *args), kwargs) if is_sharded(a) else NotImplemented

    return function


_AS_METHODS = "all any argmax argmin clip max mean min prod ravel reshape sum transpose"
_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **{getattr(np, name): _of_first(name) for name in _AS_METHODS.split()},
    np.amax: _of_first("max"),
    np.amin: _of_first("min"),
    np.copy: _of_first("copy"),
    np.dot: _METHODS["dot"],
    np.empty_like: lambda prototype, dtype=None: _full_like(prototype, 0, dtype),
    np.full_like: _full_like,
    np.imag: lambda val: val.imag,
    np.may_share_memory: may_overlap,
    np.ndim: lambda a: a.ndim,
    np.ones_like: lambda a, dtype=None: _full_like(a, 1, dtype),
    np.real: lambda val: val.real,
    np.result_type: lambda *args: np.result_type(*(x.dtype if is_sharded(x) else x for x in args)),
    np.roll: _roll,
    np.shape: lambda a: a.shape,
    np.size: lambda a: a.size,
    np.where: lambda condition, x, y: _elementwise("where", np.where, [condition, x, y]),
    np.zeros_like: lambda a, dtype=None: _full_like(a, 0, dtype),
}


def call_function(function: Any, args: Sequence[Any], kwargs: Keywords) -> Any:
    result = _tried(_FUNCTIONS.get(function), args, kwargs)
    if result is not NotImplemented:
        return result
    if next(sharded_in([args, kwargs]), None) is None:  # it is where a mirror does not look
        return function._implementation(*args, **kwargs)
    return on_whole(f"{function.__name__}()", function, args, kwargs)
