"""The one table of what each op does with sharded arrays.

A rule takes the op's inputs and attributes, of which at least one input is sharded, and gives the
result with its sharding. Slices have run-time bounds, so this happens as the program runs. A rule
that returns NotImplemented has its operands gathered, as has an op that is listed as `GATHERS`.
"""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from sot_infermeta import DataLayout, MetaTensor, OpCategory, Refused, all_ops

from . import moving, picking, products, reducing, views
from .array import ShardedArray, is_sharded, may_overlap

__sot_hidden__ = True


class Way(enum.Enum):
    FUSED = "it runs in a fusion group, on each rank's block, with halos and collectives"
    CREATES = "its result is split like an input of its size"
    BLIND = "it reads no elements of an array, so every rank runs it as it is"
    GATHERS = "every rank runs it on the whole of its operands"


Rule: TypeAlias = Callable[..., Any]


def _contiguous(x: ShardedArray) -> ShardedArray:
    return x if x.has_layout(DataLayout.C) else in_c_order(x)


def in_c_order(x: ShardedArray) -> Any:
    return np.array(moving.in_boxes(x), order="C") if x._is_scattered else moving.copied(x)


def regroup(x: ShardedArray, *sizes: Any) -> Any:
    if (view := views.reshaped(x, *sizes)) is not None:
        return view
    return (
        views.reshaped(copy, *sizes) if is_sharded(copy := in_c_order(x)) else copy.reshape(*sizes)
    )


def _check_disjoint(a: Any, b: Any) -> None:
    if may_overlap(a, b):
        raise Refused("the arrays may share memory")


def _unbox(obj: ShardedArray, like: MetaTensor) -> ShardedArray:
    if not like.describes(obj):
        raise Refused(f"expected {like}, got {MetaTensor.of(obj)}")
    return obj


# These need no operand to be in blocks, and move nothing unless they have to copy.
OF_HEADER: dict[str, Rule] = {
    "alias": views.alias,
    "broadcast": views.broadcast,
    "check_disjoint": _check_disjoint,
    "contiguous": _contiguous,
    "diagonal": views.diagonal,
    "dim": lambda x, axis: x.shape[axis],
    "expand": views.expand,
    "has_class": lambda obj, cls: cls is np.ndarray,
    "load": picking.load,
    "read_only": views.read_only,
    "regroup": regroup,
    "reinterpret": views.reinterpret,
    "reshape": views.reshaped,
    "select": views.select,
    "slice": views.slice_,
    "store": picking.store,
    "stretch": views.stretch,
    "transpose": views.transpose,
    "unbox": _unbox,
    "windows": views.windows,
    "writeable": lambda x: x._writeable,
}

_BLIND = """access box box_complex box_either call cell check choose complex_of complex_part
    constant draw enter_error_state exit_error_state index modulus object pack per_item poll
    progression same scalar_power undefined"""
_FUSED = (OpCategory.ELEMENTWISE, OpCategory.REDUCTION)

RULES: dict[str, Rule | Way] = {
    **{op.name: Way.FUSED for op in all_ops() if op.category in _FUSED},
    **{op.name: Way.BLIND for op in all_ops() if op.name.startswith("py_")},
    **dict.fromkeys(_BLIND.split(), Way.BLIND),
    **dict.fromkeys(("arranged", "empty", "zeros"), Way.CREATES),
    **OF_HEADER,
    "accumulate": reducing.accumulate,
    "arg_reduce": reducing.arg_reduce,
    "bincount": reducing.bincount,
    "compress": picking.compress,
    "count_true": reducing.count_true,
    "fourier": reducing.fourier,
    "gather": picking.gather,
    "histogram": reducing.histogram,
    "interp": picking.interp,
    "matmul": products.matmul,
    "place": picking.place,
    "reduce_strided": reducing.reduce_strided,
    "scatter": picking.scatter,
    "searchsorted": picking.searchsorted,
    "sort": reducing.sort,
    "take": picking.take,
    **dict.fromkeys(
        ("correlate", "fetch", "linalg", "nonzero", "reduce_segments", "repeat"), Way.GATHERS
    ),
}
