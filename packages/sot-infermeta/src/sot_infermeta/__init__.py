"""Types, op schemas, meta rules and kernel dispatch for array compilers."""

from . import _ops  # noqa: F401 (fills the op table)
from ._attributes import IntArray, Scalar
from ._context import InferMetaContext, KernelContext, Out
from ._errors import DuplicateNameError, MissingNameError, Refused, SchemaError
from ._kernel import Kernel, KernelFactory, KernelKey
from ._layout import DataLayout
from ._meta_fn import MetaFn, MetaFnFactory
from ._meta_tensor import MetaConfig, MetaTensor, ValueKind
from ._op import Effect, Op, OpCategory, all_ops, get_op
from ._phi_context import build_phi_context
from ._place import Backend, Place
from ._schema import Attr, Schema, Value
from ._scope import (
    BlockLike,
    FromTensor,
    OperationLike,
    Scope,
    ScopeMap,
    TensorList,
    Variable,
    build_scope,
)
from ._selected_rows import SelectedRows
from ._sharding import DistTensor, ProcessMesh, Sharding

__all__ = [
    "Attr",
    "Backend",
    "BlockLike",
    "DataLayout",
    "DistTensor",
    "DuplicateNameError",
    "Effect",
    "FromTensor",
    "InferMetaContext",
    "IntArray",
    "Kernel",
    "KernelContext",
    "KernelFactory",
    "KernelKey",
    "MetaConfig",
    "MetaFn",
    "MetaFnFactory",
    "MetaTensor",
    "MissingNameError",
    "Op",
    "OpCategory",
    "OperationLike",
    "Out",
    "Place",
    "ProcessMesh",
    "Refused",
    "Scalar",
    "Schema",
    "SchemaError",
    "Scope",
    "ScopeMap",
    "SelectedRows",
    "Sharding",
    "TensorList",
    "Value",
    "ValueKind",
    "Variable",
    "all_ops",
    "build_phi_context",
    "build_scope",
    "get_op",
]
