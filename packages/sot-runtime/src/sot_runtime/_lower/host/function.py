"""The host function while it is written: its values, its slots and its exits."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias, TypeVar

from sot_infermeta import DataLayout, MetaTensor, ValueKind
from sot_runtime._lower.kernels import FloatPolicy, llvm_type
from sot_runtime._lower.kernels.ops import DType
from sot_runtime._lower.llvm import FunctionText
from sot_runtime._options import Options
from sot_runtime._queries import is_array, is_object, type_of
from sot_sir import AliasAnalysis, ApiStatement, Snapshot, StatementIR, StatementIRFactory, Symbol

from .float_errors import FloatWatch
from .ownership import Ownership
from .references import decrement, increment

Leaf: TypeAlias = tuple[str | int, ...]
MAX_SMALL_ELEMENTS = 64
LIKELY = "!prof !0"
METADATA = '!0 = !{!"branch_weights", i32 100000, i32 1}'
RAISE = "raise"  # the label at which a pending exception leaves the function
PYTHON_KINDS = {"b": "bool", "i": "int", "f": "float"}

# Offsets of the fields of the native `Array`.
_DATA, WRITEABLE_FIELD, _SHAPE, _STRIDES = 8, 16, 24, 88

Lowering: TypeAlias = Callable[["HostFunction", ApiStatement], str | None]
LOWERINGS: dict[str, Lowering] = {}
_Lowering = TypeVar("_Lowering", bound=Lowering)


def lowers(*names: str) -> Callable[[_Lowering], _Lowering]:
    """Register the code for ops. It returns the result's value, unless it has defined it."""

    def register(lowering: _Lowering) -> _Lowering:
        LOWERINGS.update(dict.fromkeys(names, lowering))
        return lowering

    return register


def lower_statement(h: HostFunction, statement: ApiStatement) -> None:
    if (value := LOWERINGS[statement.op.name](h, statement)) is not None:
        h.values[statement.outputs[0]] = value


@dataclass(frozen=True, slots=True)
class ArrayValue:
    """An array in registers. A view that owns nothing has its base's handle."""

    handle: str
    data: str
    shape: tuple[str, ...]
    strides: tuple[str, ...]
    writeable: str
    offset: str = "0"  # of a view that owns nothing, from its owner's data


def value_type(type_: MetaTensor) -> str:
    return "ptr" if type_.kind in (ValueKind.ARRAY, ValueKind.OBJECT) else llvm_type(type_.dtype)


def memory_type(dtype: DType) -> str:
    return "i8" if dtype.kind == "b" else llvm_type(dtype)


def known_strides(type_: MetaTensor) -> list[str | None]:
    """The strides that the type alone decides."""
    strides: list[str | None] = [None] * type_.ndim
    stride = type_.dtype.itemsize if type_.layout is DataLayout.C else None
    for axis in reversed(range(type_.ndim)):
        strides[axis] = None if stride is None else str(stride)
        size = type_.shape[axis].constant
        stride = stride * size if stride and size else None
    return strides


class HostFunction:
    def __init__(
        self, ir: StatementIR, factory: StatementIRFactory, policy: FloatPolicy, options: Options
    ) -> None:
        self.out = FunctionText()
        self.ir, self.factory, self.options = ir, factory, options
        self.ownership = Ownership(ir)
        self.in_loop = False  # whether the block being written is inside a loop
        self.policies: tuple[FloatPolicy, ...] = (policy,)  # and one per open `errstate` block
        self.launched: list[object] = []  # kernels, which must live as long as this code
        # By a group's id, so that the copies of a loop share what each compiles when launched.
        self.launchers: dict[int, tuple[str, int]] = {}
        self.values: dict[Symbol, str] = {}
        self.arrays: dict[Symbol, ArrayValue] = {}
        self.given: dict[Symbol, Leaf] = {}  # what an exit finds among the inputs or constants
        self.on_stack: dict[Symbol, int] = {}  # arrays with no handle, and their sizes in bytes
        self.unbacked: dict[Symbol, int] = {}  # a chain's temporaries, and their numbers in it
        self.constants: list[object] = []
        self.stack_space: list[str] = []
        self.exit_labels: dict[Snapshot, str] = {}
        self.watch = FloatWatch(self.out, policy.watched, options.fastmath)
        self.diversion: str | None = None  # where an express loop goes instead of any exit
        self.watch_snapshot: Snapshot | None = None
        self._constant_indices: dict[int, int] = {}

    @cached_property
    def aliases(self) -> AliasAnalysis:
        return AliasAnalysis(self.ir)

    @property
    def policy(self) -> FloatPolicy:
        return self.policies[-1]

    def use_policies(self, policies: tuple[FloatPolicy, ...]) -> None:
        self.settle_floats()
        self.policies = policies
        self.watch.watched = self.policy.watched

    # Instructions

    def call(self, result: str, name: str, *arguments: str) -> str:
        """Call a C function. Each argument is written with its type."""
        types = ", ".join(argument.split()[0] for argument in arguments)
        self.out.declare(f"declare {result} @{name}({types})")
        text = f"call {result} @{name}({', '.join(arguments)})"
        if result != "void":
            return self.out.value(text)
        self.out.line(text)
        return ""

    def offset(self, pointer: str, bytes_: str | int) -> str:
        if str(bytes_) == "0":
            return pointer
        return self.out.value(f"getelementptr i8, ptr {pointer}, i64 {bytes_}")

    def word(self, pointer: str, bytes_: int, type_: str = "i64") -> str:
        return self.out.value(f"load {type_}, ptr {self.offset(pointer, bytes_)}")

    def multiply(self, a: str, b: str) -> str:
        if not a.startswith("%") and not b.startswith("%"):
            return str((int(a) * int(b) + 2**63) % 2**64 - 2**63)
        return self.out.value(f"mul i64 {a}, {b}")

    def reserve(self, bytes_: int, fill: int | None = None) -> str:
        """Stack space for the whole call. Each byte is `fill` on entry, if that is given."""
        name = self.out.new_name()
        self.stack_space.append(f"  {name} = alloca [{max(bytes_, 8)} x i8], align 16")
        if fill is not None:
            self.fill_on_entry(name, bytes_, fill)
        return name

    def fill_on_entry(self, space: str, bytes_: int, fill: int) -> None:
        self.out.declare("declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)")
        arguments = f"ptr {space}, i8 {fill}, i64 {bytes_}, i1 0"
        self.stack_space.append(f"  call void @llvm.memset.p0.i64({arguments})")

    def store_words(self, pointer: str, words: Sequence[str]) -> str:
        for index, word in enumerate(words):
            self.out.line(f"store {word}, ptr {self.offset(pointer, 8 * index)}")
        return pointer

    def words(self, words: Sequence[str]) -> str:
        """An array on the stack of these typed values, eight bytes apart."""
        return self.store_words(self.reserve(8 * len(words)), words)

    def to_memory(self, value: str, dtype: DType) -> str:
        """A scalar with its type, as it is stored."""
        if dtype.kind == "b":
            value = self.out.value(f"zext i1 {value} to i8")
        return f"{memory_type(dtype)} {value}"

    def from_memory(self, pointer: str, dtype: DType) -> str:
        value = self.out.value(f"load {memory_type(dtype)}, ptr {pointer}")
        return self.out.value(f"icmp ne i8 {value}, 0") if dtype.kind == "b" else value

    def stored(self, symbol: Symbol) -> str:
        return self.to_memory(self.values[symbol], type_of(symbol).dtype)

    def constant_index(self, value: object) -> int:
        if id(value) not in self._constant_indices:
            self._constant_indices[id(value)] = len(self.constants)
            self.constants.append(value)
        return self._constant_indices[id(value)]

    def object_constant(self, value: object) -> str:
        return self.word("%constants", 8 * self.constant_index(value), "ptr")

    # Exits

    def exit_label(self, snapshot: Snapshot | None) -> str:
        if self.diversion is not None:
            return self.diversion
        if snapshot is None:
            raise ValueError("a statement that can leave has no snapshot")
        if snapshot not in self.exit_labels:
            self.exit_labels[snapshot] = self.out.new_label()
        return self.exit_labels[snapshot]

    def unless(self, condition: str, label: str) -> None:
        onward = self.out.new_label()
        self.out.line(f"br i1 {condition}, label %{onward}, label %{label}, {LIKELY}")
        self.out.start_block(onward)

    def require(self, condition: str, snapshot: Snapshot | None) -> None:
        self.unless(condition, self.exit_label(snapshot))

    def non_null(self, pointer: str, snapshot: Snapshot | None = None) -> str:
        """Leave by the snapshot if `pointer` is null, or without one raise what is pending."""
        label = RAISE if snapshot is None else self.exit_label(snapshot)
        self.unless(self.out.value(f"icmp ne ptr {pointer}, null"), label)
        return pointer

    def settle_floats(self) -> None:
        """Leave if any of the float operations since the last time would have warned."""
        if self.watch.pending:
            self.watch.emit(self.exit_label(self.watch_snapshot))

    # References

    def _set_slot(self, symbol: Symbol, pointer: str) -> None:
        slot = self.offset("%slots", 8 * self.ownership.slots[symbol])
        self.out.line(f"store ptr {pointer}, ptr {slot}")

    def pointer(self, symbol: Symbol) -> str:
        return self.arrays[symbol].handle if is_array(symbol) else self.values[symbol]

    def own(self, symbol: Symbol, pointer: str) -> None:
        """Define an array or an object by a reference that it takes over."""
        self._set_slot(symbol, pointer)
        if is_object(symbol):
            self.values[symbol] = pointer
            return
        type_ = type_of(symbol)
        shape = [
            self.size(pointer, axis) if size.constant is None else str(size.constant)
            for axis, size in enumerate(type_.shape)
        ]
        strides = [
            known or self.word(pointer, _STRIDES + 8 * axis)
            for axis, known in enumerate(known_strides(type_))
        ]
        data, writeable = self.word(pointer, _DATA, "ptr"), self.word(pointer, WRITEABLE_FIELD)
        self.arrays[symbol] = ArrayValue(pointer, data, tuple(shape), tuple(strides), writeable)

    def size(self, handle: str, axis: int) -> str:
        return self.word(handle, _SHAPE + 8 * axis)

    def disown(self, symbol: Symbol) -> None:
        self._set_slot(symbol, "null")

    def retain(self, symbol: Symbol) -> str:
        pointer = self.pointer(symbol)
        if is_object(symbol):
            increment(self.out, pointer)
        else:
            count = self.out.value(f"add i64 {self.word(pointer, 0)}, 1")
            self.out.line(f"store i64 {count}, ptr {pointer}")
        return pointer

    def release(self, symbols: Sequence[Symbol]) -> None:
        symbols = [symbol for symbol in symbols if symbol not in self.on_stack]
        if symbols:
            self.settle_floats()  # its snapshot may name them
        for symbol in symbols:
            self.disown(symbol)
            if is_object(symbol) and self.in_loop:
                decrement(self.out, self.pointer(symbol))
                continue
            name = "Py_DecRef" if is_object(symbol) else "sot_array_release"
            self.call("void", name, f"ptr {self.pointer(symbol)}")

    def pass_on(self, live: set[Symbol], target: int, args: Sequence[Symbol]) -> list[str]:
        """A block's arguments, each with a reference of its own: a dying one, or a new one."""
        dying = live - self.ownership.live_in[target]
        for arg in args:
            if arg in dying:
                dying.remove(arg)
                self.disown(arg)
            elif is_array(arg) or is_object(arg):
                self.retain(arg)
        self.release(self.ownership.in_order(dying))
        return [self.pointer(arg) for arg in args]

    def allocate(
        self, symbol: Symbol, shape: Sequence[str], snapshot: Snapshot | None, zeroed: bool = False
    ) -> None:
        """Define a fresh array in C order. A small one that nothing else holds is on the stack."""
        type_ = type_of(symbol)
        count = math.prod(size.constant or 0 for size in type_.shape)
        if symbol in self.ownership.shared or not 0 < count <= MAX_SMALL_ELEMENTS:
            self.own(symbol, self._new_array(symbol, shape, snapshot, zeroed))
            return
        size = self.on_stack[symbol] = count * type_.dtype.itemsize
        # The spare room lets `lanes` move it whole as a padded vector.
        data, strides = self.reserve(2 * size), tuple(map(str, known_strides(type_)))
        self.arrays[symbol] = ArrayValue("null", data, tuple(map(str, type_.shape)), strides, "1")
        if zeroed:
            self.call("void", "llvm.memset.p0.i64", f"ptr {data}", "i8 0", f"i64 {size}", "i1 0")

    def copy_bytes(self, target: str, source: str, count: int) -> None:
        ends = f"ptr {target}", f"ptr {source}"
        self.call("void", "llvm.memcpy.p0.p0.i64", *ends, f"i64 {count}", "i1 0")

    def table(self, integers: Sequence[str]) -> str:
        """Like `words`, for a function that only reads them. Constants take no instructions."""
        if not integers or any("%" in integer for integer in integers):
            return self.words(integers)
        name = "@table." + ".".join(integer.split()[1] for integer in integers)
        items = f"[{len(integers)} x i64] [{', '.join(integers)}]"
        self.out.declare(f"{name} = private unnamed_addr constant {items}")
        return name

    def _new_array(
        self, symbol: Symbol, shape: Sequence[str], snapshot: Snapshot | None, zeroed: bool
    ) -> str:
        sizes = self.table([f"i64 {size}" for size in shape])
        arguments = f"i64 {type_of(symbol).dtype.num}", f"i64 {len(shape)}", f"ptr {sizes}"
        if symbol in self.unbacked:
            array = self.call(
                "ptr", "sot_array_unbacked", *arguments, f"i64 {self.unbacked[symbol]}"
            )
        else:
            array = self.call("ptr", "sot_array_new", *arguments, f"i64 {int(zeroed)}")
        return self.non_null(array, snapshot)

    def describe(self, symbol: Symbol) -> list[str]:
        """An array as the words that native functions take: data, shape and strides."""
        array = self.arrays[symbol]
        return [f"ptr {array.data}", *(f"i64 {n}" for n in (*array.shape, *array.strides))]
