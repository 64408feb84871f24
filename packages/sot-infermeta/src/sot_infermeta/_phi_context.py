"""Fills either kind of context from one use of an op and a scope."""

import re
from collections.abc import MutableMapping
from typing import Any, overload

import numpy as np

from sot_symbolic import DimExpr

from ._attributes import IntArray, Scalar, type_name
from ._context import InferMetaContext, KernelContext, Out
from ._errors import MissingNameError, SchemaError
from ._kernel import Kernel
from ._meta_fn import MetaFn
from ._meta_tensor import MetaTensor, ValueKind
from ._op import as_list, fill_context, get_op
from ._schema import Parameter
from ._scope import (
    FETCH_LIST,
    FromTensor,
    OperationLike,
    Scope,
    ScopeMap,
    TensorList,
    Variable,
    find_variable,
    flatten,
    is_group,
    own_name,
)

MAX_FETCH_COLUMNS = 1 << 16
MAX_UNKNOWN_ELEMENTS = 1 << 10
SlotIds = MutableMapping[str, list[int]]


@overload
def build_phi_context(
    context: InferMetaContext,
    operation: OperationLike,
    scope: Scope,
    names: ScopeMap | None = None,
    *,
    local_scope: Scope | None = None,
    input_ids: SlotIds | None = None,
    output_ids: SlotIds | None = None,
) -> MetaFn: ...
@overload
def build_phi_context(
    context: KernelContext,
    operation: OperationLike,
    scope: Scope,
    names: ScopeMap | None = None,
    *,
    local_scope: Scope | None = None,
    input_ids: SlotIds | None = None,
    output_ids: SlotIds | None = None,
    kernel: Kernel | None = None,
) -> Kernel: ...
def build_phi_context(
    context: InferMetaContext | KernelContext,
    operation: OperationLike,
    scope: Scope,
    names: ScopeMap | None = None,
    *,
    local_scope: Scope | None = None,
    input_ids: SlotIds | None = None,
    output_ids: SlotIds | None = None,
    kernel: Kernel | None = None,
) -> MetaFn | Kernel:
    """Fill an empty `context`, and return the rule or the kernel to call with it.

    Without `names`, a value's variable has the value's own name, and outputs are created as needed.
    `input_ids` and `output_ids` receive the ids of the variables in each slot, by slot name.
    """
    if not isinstance(context, InferMetaContext | KernelContext):
        raise TypeError(f"expected an InferMetaContext or KernelContext, got {type_name(context)}")
    if any(context.slot_counts):
        raise ValueError("the context has already been filled")
    op, schema = operation.op, operation.op.schema
    variables = _Variables(scope, local_scope, names)
    is_fetch = op is get_op("fetch")
    attrs = schema.bind_attrs(dict(operation.attrs))
    sources = schema.bind_inputs(operation.inputs)
    targets = schema.bind_outputs(operation.outputs or [None] * is_fetch)

    function: MetaFn | Kernel
    if isinstance(context, InferMetaContext):
        function = op.rule
        inputs = {p.name: variables.read(p, sources, as_type=True) for p in function.schema.inputs}
    else:
        inputs = {p.name: variables.read(p, sources, as_type=False) for p in schema.inputs}
        function = kernel or op.select_kernel(flatten(inputs.values()))
        if kernel is not None:
            schema.check_covers(kernel.schema)

    for parameter in function.schema.attributes:
        attr = attrs[parameter.name]
        if isinstance(attr, FromTensor) and parameter.type.item is not object:
            attrs[parameter.name] = _tensor_attribute(parameter, attr.source, variables)

    outputs = {p.name: variables.outs(p, targets[p.name]) for p in schema.outputs}
    if is_fetch:
        outputs["out"] = _FetchColumn(scope, attrs["col"], outputs["out"])

    fill_context(context, function, inputs, attrs, outputs)
    if input_ids is not None:
        for name, attr in dict(operation.attrs).items():
            if isinstance(attr, FromTensor):
                sources[name] = attr.source
        input_ids.update(variables.ids(sources))
    if output_ids is not None:
        output_ids.update(variables.ids(targets))
    return function


class _Variables:
    """Finds the variable of a value."""

    def __init__(self, scope: Scope, local_scope: Scope | None, names: ScopeMap | None) -> None:
        self._scope = scope
        self._local_scope = local_scope
        self._names = names

    def _name(self, value: Any) -> str:
        name = own_name(value) if self._names is None else self._names.name_of(value)
        if name is None:
            raise MissingNameError(f"{value!r} has no name, so it needs the map from build_scope")
        return name

    def find(self, value: Any) -> Variable:
        name = self._name(value)
        variable = find_variable(name, self._scope, self._local_scope)
        if variable is None:
            raise MissingNameError(f"no variable is named {name!r}")
        return variable

    def read(self, parameter: Parameter, sources: dict[str, Any], *, as_type: bool) -> Any:
        source = sources[parameter.name]
        if not parameter.is_list:
            if source is None and not parameter.optional:
                raise SchemaError(f"input {parameter.name!r} is required, but is absent")
            return None if source is None else self._content(source, as_type)
        members = list(flatten(source if is_group(source) else [source]))
        if parameter.optional and not members:
            return None
        if len(members) == 1 and self._is_tensor_list(members[0]):
            held = self.find(members[0]).get()
            return [_type_of(item) for item in held] if as_type else list(held)
        return [self._content(member, as_type) for member in members]

    def _is_tensor_list(self, value: Any) -> bool:
        variable = self.find(value)
        return variable.is_set and isinstance(variable.get(), TensorList)

    def _content(self, value: Any, as_type: bool) -> Any:
        variable = self.find(value)
        if not as_type:
            return variable.get()
        declared = getattr(value, "type", None)
        # Nothing in a boxed int says that it is an OBJECT; only its declaration does.
        if isinstance(declared, MetaTensor) and (
            declared.kind is ValueKind.OBJECT or not variable.is_set
        ):
            return declared
        return _type_of(variable.get())

    def outs(self, parameter: Parameter, target: Any) -> Any:
        if target is None:
            return None
        if parameter.is_list:
            return [self._out(value) for value in flatten(as_list(target))]
        return self._out(target)

    def _out(self, value: Any) -> Variable:
        if self._names is None:
            return (self._local_scope or self._scope).var(self._name(value))
        return self.find(value)

    def ids(self, slots: dict[str, Any]) -> dict[str, list[int]]:
        if self._names is None:
            raise ValueError("variable ids need the map from build_scope")
        return {
            slot: [self._names.ids[self._name(value)] for value in flatten(flatten([values]))]
            for slot, values in slots.items()
        }


def _type_of(content: object) -> MetaTensor:
    return content if isinstance(content, MetaTensor) else MetaTensor.of(content)


class _FetchColumn(Out[Any]):
    """An output that lands in one column of the scope's fetch list, and in `also` if given."""

    __slots__ = ("_also", "_column", "_scope")

    def __init__(self, scope: Scope, column: Any, also: Variable | None) -> None:
        super().__init__()
        if column not in range(MAX_FETCH_COLUMNS):
            raise ValueError(f"fetch: col must be in [0, {MAX_FETCH_COLUMNS}), got {column!r}")
        self._scope = scope
        self._column: int = column
        self._also = also

    def set(self, value: Any) -> None:
        super().set(value)
        variable = self._scope.var(FETCH_LIST)
        if not variable.is_set:
            variable.set([])
        columns = variable.get()
        columns.extend([None] * (self._column + 1 - len(columns)))
        columns[self._column] = value
        if self._also is not None:
            self._also.set(value)


def _tensor_attribute(parameter: Parameter, source: Any, variables: _Variables) -> object:
    """Read a `Scalar`, a list of them or an `IntArray` out of variables."""
    declared = parameter.type
    if declared.item not in (Scalar, IntArray):
        raise SchemaError(f"attribute {parameter.name!r} is {declared}, so no tensor can hold it")
    numbers: list[Any] = []
    for value in flatten([source]):
        variable = variables.find(value)
        content = variable.get()
        if isinstance(content, TensorList):
            for position, member in enumerate(content):
                numbers += _numbers(member, f"{variable.name}[{position}]", single=True)
        else:
            numbers += _numbers(content, variable.name, single=is_group(source))
    if declared.item is IntArray:
        return IntArray(numbers, from_tensor=True)
    scalars = [Scalar(number, from_tensor=True) for number in numbers]
    if declared.container is not None:
        return scalars
    if len(scalars) != 1:
        raise ValueError(f"attribute {parameter.name!r} needs one element, got {len(scalars)}")
    return scalars[0]


def _numbers(content: object, name: str, *, single: bool) -> list[Any]:
    """The elements of a tensor. Given only its type, they are symbols, or None if not integers."""
    meta = _type_of(content)
    if meta.kind in (ValueKind.OBJECT, ValueKind.SELECTED_ROWS):
        raise TypeError(f"{name!r} must be a dense tensor or a scalar to be an attribute")
    count = meta.shape[0].constant if meta.shape else 1
    if meta.ndim > 1 and all(size == 1 for size in meta.shape):
        count = 1
    elif meta.ndim > 1 or count is None or (single and count != 1):
        wanted = "one element" if single else "at most one axis, of a known size"
        raise ValueError(f"{name!r} must have {wanted} to be an attribute, got {meta}")
    if not isinstance(content, MetaTensor):
        return list(np.asarray(content).ravel().tolist())
    if meta.value is not None:
        return [meta.value]
    if count > MAX_UNKNOWN_ELEMENTS:
        raise ValueError(f"{name!r} has more than {MAX_UNKNOWN_ELEMENTS} unknown elements")
    if meta.dtype.kind not in "iu":
        return [None] * count
    # Escaping keeps the symbols of different variables apart.
    stem = re.sub(r"[^A-Za-z0-9]", lambda match: f"_{ord(match[0]):x}_", name)
    return [DimExpr.symbol(f"data_{stem}_{position}") for position in range(count)]
