"""Dispatch to the GPU's kernels."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from sot_infermeta import Backend, Kernel, KernelFactory, KernelKey, MissingNameError, Place
from sot_runtime._queries import is_array, type_of
from sot_sir import ApiStatement

F = TypeVar("F", bound=Callable[..., None])

_KERNELS = KernelFactory()
_GPU = Place(Backend.GPU)


def on_gpu(op: str) -> Callable[[F], F]:
    return _KERNELS.register(op, KernelKey(Backend.GPU))


def kernel_for(statement: ApiStatement) -> Kernel | None:
    """The kernel for the statement's arrays when their place is the GPU, if it has one.

    A kernel that does not know of every input and attribute would compute something else.
    """
    arrays = filter(is_array, (*statement.inputs, *statement.outputs))
    key = KernelKey.of(type_of(symbol).replace(place=_GPU) for symbol in arrays)
    try:
        kernel = _KERNELS.select(statement.op.name, key)
    except MissingNameError:
        return None
    schema, known = statement.op.schema, {each.name for each in kernel.schema.parameters}
    settings = schema.bind_attrs(dict(statement.attrs))
    changed = [each for each in schema.attributes if settings[each.name] != each.default]
    return kernel if all(each.name in known for each in (*schema.inputs, *changed)) else None
