"""Constants, and the ops that move between typed values and Python objects."""

from typing import Any

from .._context import Out
from .._errors import Refused
from .._meta_tensor import BOOL, OBJECT, PYTHON_DTYPES, MetaTensor, ValueKind
from .._op import Effect, OpCategory, declare
from .._schema import Attr, Value
from .operands import ANYWHERE, is_scalar, require_bool, require_objects, wrong_operand

OTHER = OpCategory.OTHER
_CONTAINERS: dict[str, type] = {"tuple": tuple, "list": list}


@declare("constant", OpCategory.SCALAR)
def constant(value: Attr[object], out: Out[MetaTensor]) -> None:
    meta = MetaTensor.of(value)
    if type(value) is int and not is_scalar(meta):
        raise OverflowError("a constant int must fit in 64 bits")
    if not is_scalar(meta) or meta.dtype.kind not in "biufc":
        raise TypeError(f"a constant is a Python or NumPy number, not {type(value).__name__}")
    out.set(meta)


@declare("object", OTHER)
def object_(value: Attr[object], out: Out[MetaTensor]) -> None:
    out.set(OBJECT)


@constant.kernel()
@object_.kernel()
def _value(value: Attr[object], out: Out[Any]) -> None:
    out.set(value)


@declare("undefined", OTHER)
def undefined(like: Attr[MetaTensor], out: Out[MetaTensor]) -> None:
    out.set(like)


@undefined.kernel()
def _undefined(out: Out[Any]) -> None:
    out.set(None)


@declare("box", OTHER)
def box(x: MetaTensor, out: Out[MetaTensor]) -> None:
    out.set(OBJECT)


@box.kernel(ANYWHERE)
def _box(x: Value, out: Out[Any]) -> None:
    out.set(x)


@declare("box_either", OTHER)
def box_either(x: MetaTensor, is_numpy: MetaTensor, out: Out[MetaTensor]) -> None:
    if x.kind is not ValueKind.NUMPY_SCALAR or x.dtype not in PYTHON_DTYPES.values():
        raise wrong_operand("x", "a NumPy bool, int64 or float64", x)
    require_bool(is_numpy, "is_numpy")
    out.set(OBJECT)


@box_either.kernel()
def _box_either(x: Value, is_numpy: Value, out: Out[Any]) -> None:
    out.set(x if is_numpy else x.item())


@declare("unbox", OTHER, Effect.EXITS)
def unbox(obj: MetaTensor, like: Attr[MetaTensor], out: Out[MetaTensor]) -> None:
    require_objects([obj], "obj")
    out.set(like)


@unbox.kernel(ANYWHERE)
def _unbox(obj: Value, like: Attr[MetaTensor], out: Out[Any]) -> None:
    if not like.describes(obj):
        raise Refused(f"unbox: expected {like}, got {MetaTensor.of(obj)}")
    if like.kind is ValueKind.ARRAY and not obj.flags.aligned:
        raise Refused("unbox: the array is not aligned")
    out.set(obj)


def _container(name: str) -> type:
    if name not in _CONTAINERS:
        raise ValueError(f"container must be 'tuple' or 'list', not {name!r}")
    return _CONTAINERS[name]


@declare("pack", OTHER, Effect.ALLOCATES)
def pack(items: list[MetaTensor], container: str, out: Out[MetaTensor]) -> None:
    require_objects(items, "an item")
    _container(container)
    out.set(OBJECT)


@pack.kernel(ANYWHERE)
def _pack(items: list[Value], container: str, out: Out[Any]) -> None:
    out.set(_container(container)(items))


@declare("same", OpCategory.SCALAR)
def same(a: MetaTensor, b: MetaTensor, out: Out[MetaTensor]) -> None:
    if a.kind is not b.kind or a.kind not in (ValueKind.OBJECT, ValueKind.ARRAY):
        raise TypeError(f"same compares two OBJECTs or two arrays, not {a} and {b}")
    out.set(BOOL)


@same.kernel(ANYWHERE)
def _same(a: Value, b: Value, out: Out[bool]) -> None:
    out.set(a is b)


def _count_positional(args: list[Any], keywords: tuple[str, ...]) -> int:
    if len(keywords) > len(args) or len(set(keywords)) != len(keywords):
        raise ValueError(f"keywords {keywords} must be distinct and name the last of the arguments")
    return len(args) - len(keywords)


@declare("call", OTHER, Effect.OPAQUE)
def call(
    callee: MetaTensor,
    args: list[MetaTensor],
    keywords: tuple[str, ...] = (),
    traced: bool = False,
    *,
    out: Out[MetaTensor],
) -> None:
    require_objects([callee, *args], "a callee or an argument")
    _count_positional(args, keywords)
    out.set(OBJECT)


@call.kernel(ANYWHERE)
def _call(callee: Value, args: list[Value], keywords: tuple[str, ...], out: Out[Any]) -> None:
    split = _count_positional(args, keywords)
    out.set(callee(*args[:split], **dict(zip(keywords, args[split:], strict=True))))
