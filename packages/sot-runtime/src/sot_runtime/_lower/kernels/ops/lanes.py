"""Writing LLVM instructions on one value or on a vector of them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from sot_runtime._lower.llvm import FunctionText

DType: TypeAlias = np.dtype[Any]

BOOL, INT = np.dtype(bool), np.dtype(np.int64)
HALF, SINGLE, DOUBLE = map(np.dtype, "efd")
_RARELY = '!prof !{!"branch_weights", i32 1, i32 2000}'


def llvm_type(dtype: DType) -> str:
    """The type of one element in a register. A bool is `i1` there and `i8` in memory."""
    if dtype.kind == "f" and dtype.itemsize > 2:
        return "float" if dtype.itemsize == 4 else "double"
    return "i1" if dtype.kind == "b" else f"i{8 * dtype.itemsize}"


def literal(value: object, dtype: DType) -> str:
    if dtype.kind == "f" and dtype != HALF:  # LLVM spells a float as the double of the same value
        return f"0x{np.float64(dtype.type(value)).view(np.uint64):016X}"
    number = np.array(value, dtype)
    if dtype.kind == "b":
        return str(int(number))
    return str(int.from_bytes(number.tobytes(), "little", signed=True))


class Lanes:
    """Writes instructions on values of one dtype and width."""

    def __init__(self, out: FunctionText, dtype: DType, width: int, strict: bool) -> None:
        self.out, self.dtype, self.width, self.strict = out, dtype, width, strict
        self.bits = 8 * dtype.itemsize
        self.signed = dtype.kind == "i"
        self.element = llvm_type(dtype)
        self.type = self.element if width == 1 else f"<{width} x {self.element}>"
        element_suffix = f"f{self.bits}" if dtype.kind == "f" else self.element
        self.suffix = element_suffix if width == 1 else f"v{width}{element_suffix}"

    def of(self, dtype: DType) -> Lanes:
        return Lanes(self.out, dtype, self.width, self.strict)

    def constant(self, value: float | str) -> str:
        return str(value) if self.width == 1 else f"splat ({self.element} {value})"

    def binary(self, instruction: str, a: str, b: str) -> str:
        return self.out.value(f"{instruction} {self.type} {a}, {b}")

    def invert(self, a: str) -> str:
        return self.binary("xor", a, self.constant(-1))

    def select(self, condition: str, a: str, b: str) -> str:
        mask = self.of(BOOL).type
        return self.out.value(f"select {mask} {condition}, {self.type} {a}, {self.type} {b}")

    def convert(self, instruction: str, a: str, target: Lanes) -> str:
        return self.out.value(f"{instruction} {self.type} {a} to {target.type}")

    def call(self, name: str, result: Lanes, operands: Sequence[str], *metadata: str) -> str:
        types = [self.type] * len(operands) + ["metadata"] * len(metadata)
        values = [*operands, *(f'!"{text}"' for text in metadata)]
        self.out.declare(f"declare {result.type} @llvm.{name}({', '.join(types)})")
        arguments = ", ".join(f"{kind} {value}" for kind, value in zip(types, values, strict=True))
        attribute = " strictfp" * self.strict
        return self.out.value(f"call {result.type} @llvm.{name}({arguments}){attribute}")

    def intrinsic(self, name: str, *operands: str) -> str:
        return self.call(f"{name}.{self.suffix}", self, operands)

    def constrained(self, name: str, result: Lanes, operands: Sequence[str], *modes: str) -> str:
        name = f"experimental.constrained.{name}"
        return self.call(name, result, operands, *modes, "fpexcept.strict")

    def arithmetic(self, instruction: str, a: str, b: str) -> str:
        if not self.strict:
            return self.binary(instruction, a, b)
        return self.constrained(f"{instruction}.{self.suffix}", self, (a, b), "round.tonearest")

    def math(self, name: str, a: str, *, rounds: bool = False) -> str:
        if not self.strict:
            return self.intrinsic(name, a)
        modes = ["round.tonearest"] * rounds
        return self.constrained(f"{name}.{self.suffix}", self, (a,), *modes)

    def convert_float(self, instruction: str, a: str, target: Lanes) -> str:
        if not self.strict:
            return self.convert(instruction, a, target)
        modes = ["round.tonearest"] * (instruction in ("sitofp", "uitofp", "fptrunc"))
        name = f"{instruction}.{target.suffix}.{self.suffix}"
        return self.constrained(name, target, (a,), *modes)

    def fcmp(self, predicate: str, a: str, b: str) -> str:
        if not self.strict:
            return self.binary(f"fcmp {predicate}", a, b)
        return self.constrained(f"fcmp.{self.suffix}", self.of(BOOL), (a, b), predicate)

    def compare(self, relation: str, a: str, b: str) -> str:
        if self.dtype.kind == "f":
            return self.fcmp("une" if relation == "ne" else f"o{relation}", a, b)
        sign = "" if relation in ("eq", "ne") else "s" if self.signed else "u"
        return self.binary(f"icmp {sign}{relation}", a, b)

    def truth(self, a: str) -> str:
        return a if self.dtype.kind == "b" else self.compare("ne", a, "zeroinitializer")

    def negative(self, a: str) -> str:
        return self.compare("lt", a, "zeroinitializer")

    def number(self, value: float) -> str:
        return self.constant(literal(value, self.dtype))

    def integers(self) -> Lanes:
        """Signed integers of the same size."""
        return self.of(np.dtype(f"i{self.dtype.itemsize}"))

    def either(self, a: str, b: str) -> str:
        return self.of(BOOL).binary("or", a, b)

    def both(self, a: str, b: str) -> str:
        return self.of(BOOL).binary("and", a, b)

    def negated(self, a: str) -> str:
        return self.out.value(f"fneg {self.type} {a}")

    def fma(self, a: str, b: str, c: str) -> str:
        if not self.strict:
            return self.intrinsic("fma", a, b, c)
        return self.constrained(f"fma.{self.suffix}", self, (a, b, c), "round.tonearest")

    def shuffle(self, a: str, b: str, order: Sequence[int]) -> str:
        lanes = f"<{len(order)} x i32> <{', '.join(f'i32 {lane}' for lane in order)}>"
        return self.out.value(f"shufflevector {self.type} {a}, {self.type} {b}, {lanes}")

    def libm(self, name: str, *operands: str, exponent: str | None = None) -> str:
        """A call of the C library on one lane, with an `int` last if `exponent` is given."""
        name += "f" * (self.dtype == SINGLE)
        arguments = [f"{self.type} {operand}" for operand in operands]
        arguments += [f"i32 {exponent}"] * (exponent is not None)
        types = ", ".join(argument.split()[0] for argument in arguments)
        self.out.declare(f"declare {self.type} @{name}({types})")
        # Without `nobuiltin`, LLVM rewrites such calls in ways that change the last bit.
        effects = "strictfp" if self.strict else "nounwind willreturn memory(none)"
        call = f"call {self.type} @{name}({', '.join(arguments)})"
        return self.out.value(f"{call} nobuiltin {effects}")

    def phi(self, *arms: tuple[str, str]) -> str:
        listed = ", ".join(f"[{value}, %{label}]" for value, label in arms)
        return self.out.value(f"phi {self.type} {listed}")

    def _mask_bits(self, mask: str) -> str:
        if self.width == 1:
            return mask
        return self.out.value(f"bitcast {self.of(BOOL).type} {mask} to i{self.width}")

    def repeated(self, step: Callable[..., tuple[list[str], str]], *first: str) -> list[str]:
        """Apply `step` to the values, and again while any lane of the mask that it gives is set."""
        out, before = self.out, self.out.current_label
        loop, latch, done = (out.new_label() for _ in range(3))
        following = [out.new_name() for _ in first]
        out.line(f"br label %{loop}")
        out.start_block(loop)
        pairs = zip(first, following, strict=True)
        values, goes_on = step(*[self.phi((start, before), (name, latch)) for start, name in pairs])
        out.line(f"br label %{latch}")
        out.start_block(latch)
        for name, value in zip(following, values, strict=True):
            out.line(f"{name} = bitcast {self.type} {value} to {self.type}")
        more = out.value(f"icmp ne i{self.width} {self._mask_bits(goes_on)}, 0")
        out.line(f"br i1 {more}, label %{loop}, label %{done}")
        out.start_block(done)
        return values

    def branch(self, mask: str, rare: Callable[[], str], usual: Callable[[], str]) -> str:
        """The value that `rare` writes if any lane of `mask` is set, and else that of `usual`."""
        if mask == "1":
            return rare()
        out = self.out
        *labels, done = (out.new_label() for _ in range(3))
        is_set = out.value(f"icmp ne i{self.width} {self._mask_bits(mask)}, 0")
        out.line(f"br i1 {is_set}, label %{labels[0]}, label %{labels[1]}, {_RARELY}")
        arms = []
        for label, write in zip(labels, (rare, usual), strict=True):
            out.start_block(label)
            arms.append((write(), out.current_label))
            out.line(f"br label %{done}")
        out.start_block(done)
        return self.phi(*arms)

    def patched(
        self, value: str, mask: str, redo: Callable[..., str], *operands: tuple[Lanes, str]
    ) -> str:
        """`value`, but in each lane of `mask` what `redo` makes of one lane and its operands."""
        out, one, bits = self.out, Lanes(self.out, self.dtype, 1, self.strict), f"i{self.width}"

        def each_lane() -> str:
            if self.width == 1:
                return redo(one, *(operand for _, operand in operands))
            first, before = self._mask_bits(mask), out.current_label
            loop, latch, after = (out.new_label() for _ in range(3))
            rest, updated = out.new_name(), out.new_name()
            out.line(f"br label %{loop}")
            out.start_block(loop)
            left = out.value(f"phi {bits} [{first}, %{before}], [{rest}, %{latch}]")
            so_far = self.phi((value, before), (updated, latch))
            out.declare(f"declare {bits} @llvm.cttz.{bits}({bits}, i1)")
            count = f"call {bits} @llvm.cttz.{bits}({bits} {left}, i1 true)"
            lane = f"{bits} {out.value(count + ' strictfp' * self.strict)}"
            picked = [out.value(f"extractelement {x.type} {v}, {lane}") for x, v in operands]
            redone = f"{self.element} {redo(one, *picked)}"
            out.line(f"br label %{latch}")
            out.start_block(latch)
            out.line(f"{updated} = insertelement {self.type} {so_far}, {redone}, {lane}")
            out.line(f"{rest} = and {bits} {left}, {out.value(f'add {bits} {left}, -1')}")
            more = out.value(f"icmp ne {bits} {rest}, 0")
            out.line(f"br i1 {more}, label %{loop}, label %{after}")
            out.start_block(after)
            return updated

        return self.branch(mask, each_lane, lambda: value)
