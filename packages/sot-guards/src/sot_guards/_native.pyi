from collections.abc import Callable, Hashable, Iterable, Mapping
from types import FrameType, MemberDescriptorType, UnionType
from typing import Any, Final, Literal, Protocol, SupportsIndex, TypeAlias, final, overload

import numpy as np
from numpy.typing import DTypeLike

_Array: TypeAlias = np.ndarray[Any, Any]
_Layout: TypeAlias = Literal["C", "F", "ordered", "any", "unusable"]
_Shape: TypeAlias = Iterable[SupportsIndex | None]
_Variables: TypeAlias = Mapping[str, object]

class _Mesh(Protocol):
    @property
    def shape(self) -> Iterable[SupportsIndex]: ...
    @property
    def process_ids(self) -> Iterable[SupportsIndex]: ...

class _Distribution(Protocol):
    @property
    def mesh(self) -> _Mesh: ...
    @property
    def dims_mapping(self) -> Iterable[SupportsIndex]: ...
    @property
    def local_shape(self) -> Iterable[SupportsIndex]: ...

@final
class _Missing: ...

MISSING: Final[_Missing]
_C_API: Final[object]

def array_layout(array: _Array) -> _Layout: ...
def numpy_error_state() -> tuple[int, bool]: ...
def is_grad_enabled() -> bool: ...
def set_grad_enabled(enabled: bool) -> bool: ...

# Value guards

class GuardBase:
    def check(self, value: object, /) -> bool: ...
    def get_guard_name(self) -> str: ...

@final
class GuardGroup(GuardBase):
    def __init__(self, guards: Iterable[GuardBase]) -> None: ...
    @property
    def guards(self) -> list[GuardBase]: ...

@final
class LambdaGuard(GuardBase):
    def __init__(self, function: Callable[[Any], object]) -> None: ...

@final
class TypeMatchGuard(GuardBase):
    def __init__(self, type: type) -> None: ...

@final
class InstanceCheckGuard(GuardBase):
    def __init__(self, classes: type | UnionType | tuple[Any, ...]) -> None: ...

@final
class IdMatchGuard(GuardBase):
    def __init__(self, obj: object) -> None: ...

@final
class WeakRefMatchGuard(GuardBase):
    def __init__(self, obj: object) -> None: ...

@final
class LengthMatchGuard(GuardBase):
    def __init__(self, length: int) -> None: ...

@final
class IntRangeMatchGuard(GuardBase):
    def __init__(self, low: int | None = None, high: int | None = None) -> None: ...

@final
class ValueMatchGuard(GuardBase):
    def __init__(self, value: object) -> None: ...

@final
class AttributeMatchGuard(GuardBase):
    def __init__(self, obj: object, name: str) -> None: ...

@final
class LayerMatchGuard(GuardBase):
    def __init__(self, layer: object) -> None: ...

@final
class NumPyDtypeMatchGuard(GuardBase):
    def __init__(self, dtype: DTypeLike) -> None: ...

@final
class NumPyArrayShapeMatchGuard(GuardBase):
    def __init__(self, shape: _Shape, min_non_specialized_number: int = 2) -> None: ...

@final
class NumPyArrayLayoutMatchGuard(GuardBase):
    def __init__(self, layout: str) -> None: ...

@final
class NumPyArrayStridesMatchGuard(GuardBase):
    def __init__(self, strides: Iterable[SupportsIndex]) -> None: ...

@final
class NumPyArrayWriteableMatchGuard(GuardBase):
    def __init__(self, writeable: bool = True) -> None: ...

@final
class NumPyArrayValueMatchGuard(GuardBase):
    def __init__(self, array: _Array) -> None: ...

@final
class NumPyErrorStateMatchGuard(GuardBase):
    def __init__(self) -> None: ...

@final
class DtypeMatchGuard(GuardBase):
    def __init__(self, dtype: object) -> None: ...

@final
class ShapeMatchGuard(GuardBase):
    def __init__(self, shape: _Shape, min_non_specialized_number: int = 2) -> None: ...

@final
class IsNotDenseTensorHoldAllocationMatchGuard(GuardBase):
    def __init__(self) -> None: ...

# Expressions

@final
class FrameProxy:
    @overload
    def __init__(self, frame: FrameType, /) -> None: ...
    @overload
    def __init__(
        self,
        locals: _Variables,
        globals: _Variables | None = None,
        builtins: _Variables | None = None,
    ) -> None: ...
    @staticmethod
    def from_slots(values: Iterable[object], globals: _Variables | None = None) -> FrameProxy: ...

class ExprNodeBase:
    def eval(self, frame: FrameProxy) -> Any: ...
    def stringify(self) -> str: ...

@final
class ConstantExprNode(ExprNodeBase):
    def __init__(self, value: object) -> None: ...

@final
class ExternVarExprNode(ExprNodeBase):
    def __init__(self, name: str, value: object) -> None: ...

@final
class LocalVarExprNode(ExprNodeBase):
    def __init__(self, name: str, index: int | None = None) -> None: ...

@final
class GlobalVarExprNode(ExprNodeBase):
    def __init__(self, name: str) -> None: ...

@final
class AttributeExprNode(ExprNodeBase):
    def __init__(self, expr: ExprNodeBase, name: str) -> None: ...

@final
class ItemExprNode(ExprNodeBase):
    def __init__(self, expr: ExprNodeBase, key_expr: ExprNodeBase) -> None: ...

@final
class BinaryExprNode(ExprNodeBase):
    def __init__(self, lhs: ExprNodeBase, rhs: ExprNodeBase, op: str) -> None: ...

@final
class UnaryExprNode(ExprNodeBase):
    def __init__(self, expr: ExprNodeBase, op: str) -> None: ...

@final
class TypeExprNode(ExprNodeBase):
    def __init__(self, expr: ExprNodeBase) -> None: ...

@final
class ArrayDimExprNode(ExprNodeBase):
    def __init__(self, expr: ExprNodeBase, axis: int) -> None: ...

@final
class LengthExprNode(ExprNodeBase):
    def __init__(self, expr: ExprNodeBase) -> None: ...

@final
class DictLookupExprNode(ExprNodeBase):
    def __init__(self, dict_expr: ExprNodeBase, key: Hashable) -> None: ...

@final
class DictKeysExprNode(ExprNodeBase):
    def __init__(self, expr: ExprNodeBase) -> None: ...

@final
class TypeLookupExprNode(ExprNodeBase):
    def __init__(self, type_expr: ExprNodeBase, name: str) -> None: ...

@final
class InstanceDictExprNode(ExprNodeBase):
    def __init__(self, expr: ExprNodeBase) -> None: ...

@final
class CellExprNode(ExprNodeBase):
    def __init__(self, cell_expr: ExprNodeBase) -> None: ...

@final
class SlotExprNode(ExprNodeBase):
    def __init__(self, expr: ExprNodeBase, member_descriptor: MemberDescriptorType) -> None: ...

@final
class TupleItemExprNode(ExprNodeBase):
    def __init__(self, expr: ExprNodeBase, index: int) -> None: ...

# Guard nodes

class GuardNodeBase:
    next_guard_nodes: list[GuardNodeBase]
    return_cache_index: int | None
    def lookup(self, frame: FrameProxy) -> int | None: ...
    def stringify(self) -> str: ...

class CheckGuardNode(GuardNodeBase):
    @property
    def operands(self) -> list[ExprNodeBase]: ...

@final
class DummyGuardNode(GuardNodeBase):
    def __init__(
        self,
        answer: bool = True,
        next_guard_nodes: Iterable[GuardNodeBase] = (),
        return_cache_index: int | None = None,
    ) -> None: ...

@final
class ExprGuardNode(GuardNodeBase):
    def __init__(
        self,
        expr: ExprNodeBase,
        next_guard_nodes: Iterable[GuardNodeBase] = (),
        return_cache_index: int | None = None,
    ) -> None: ...

@final
class LegacyGuardNode(CheckGuardNode):
    def __init__(
        self,
        guard: GuardBase,
        expr: ExprNodeBase,
        next_guard_nodes: Iterable[GuardNodeBase] = (),
        return_cache_index: int | None = None,
    ) -> None: ...

@final
class DistinctGuardNode(CheckGuardNode):
    def __init__(
        self,
        exprs: Iterable[ExprNodeBase],
        next_guard_nodes: Iterable[GuardNodeBase] = (),
        return_cache_index: int | None = None,
    ) -> None: ...

@final
class IsGradEnabledGuardNode(CheckGuardNode):
    def __init__(
        self,
        enabled: bool,
        next_guard_nodes: Iterable[GuardNodeBase] = (),
        return_cache_index: int | None = None,
    ) -> None: ...

@final
class TensorDistMetaMatchGuardNode(CheckGuardNode):
    def __init__(
        self,
        distribution: _Distribution | None,
        tensor_expr: ExprNodeBase,
        function_expr: ExprNodeBase,
        next_guard_nodes: Iterable[GuardNodeBase] = (),
        return_cache_index: int | None = None,
    ) -> None: ...

@final
class GuardTree:
    def __init__(self, chains: Iterable[Iterable[GuardNodeBase]] = ()) -> None: ...
    def add_guard_chain(
        self, chain: Iterable[GuardNodeBase], outputs: Iterable[ExprNodeBase] = ()
    ) -> int: ...
    def lookup(self, frame: FrameProxy, /) -> int | None: ...
    def lookup_with_outputs(self, frame: FrameProxy) -> tuple[int, tuple[Any, ...]] | None: ...
    def explain(self, frame: FrameProxy) -> list[str | None]: ...
    def get_guard_nodes(self) -> list[GuardNodeBase]: ...
    def stringify(self) -> str: ...
    @property
    def chain_count(self) -> int: ...
