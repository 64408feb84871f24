"""Text to `DimExpr`, with Python's precedence.

Python's own parser will not do: `in` and `lambda` are valid names of symbols here.
"""

from __future__ import annotations

import re
from typing import NoReturn

from ._choice import Broadcast, Max, Min
from ._division import Div, Mod
from ._expr import (
    MAX_BITS,
    MAX_DEPTH,
    MAX_NODES,
    NAME,
    Add,
    DimExpr,
    ExpressionLimitError,
    Integer,
    Mul,
    Negative,
    Symbol,
    too_deep,
    too_wide,
)

MAX_TOKENS = 5 * MAX_NODES  # more than any expression prints as

_TOKEN = re.compile(rf"{NAME.pattern}|[0-9]+|//|\S")
_PRODUCTS: dict[str, type[DimExpr]] = {"*": Mul, "//": Div, "%": Mod}
_CALLS: dict[str, type[DimExpr]] = {
    kind.__name__: kind for kind in (Add, Broadcast, Div, Max, Min, Mod, Mul, Negative)
}
_ARITY = {"Div": 2, "Mod": 2, "Negative": 1}


def parse(text: str) -> DimExpr:
    if not isinstance(text, str):
        raise TypeError(f"expected text to parse, but got {type(text).__name__}")
    parser = _Parser(text)
    expr = parser.sum(0)
    if parser.token:
        parser.fail("an operator")
    return expr


class _Parser:
    def __init__(self, text: str) -> None:
        self._matches = _TOKEN.finditer(text)
        self._count = 0
        self._position = 0
        self.token = ""  # the next one; empty at the end
        self.take()

    def take(self) -> str:
        self._count += 1
        if self._count > MAX_TOKENS + 1:
            raise ExpressionLimitError(f"the text has more than {MAX_TOKENS} tokens")
        taken, match = self.token, next(self._matches, None)
        self.token, self._position = (match.group(), match.start()) if match else ("", 0)
        return taken

    def fail(self, expected: str) -> NoReturn:
        found = f"{self.token[:40]!r} at column {self._position + 1}" if self.token else "the end"
        raise ValueError(f"malformed expression: expected {expected}, but found {found}")

    def close(self) -> None:
        if self.token != ")":
            self.fail("')'")
        self.take()

    def sum(self, depth: int) -> DimExpr:
        if depth > MAX_DEPTH:
            raise too_deep()
        terms = [self.product(depth)]
        while self.token in ("+", "-"):
            terms.append(self.product(depth) if self.take() == "+" else -self.product(depth))
        return terms[0] if len(terms) == 1 else Add(*terms)

    def product(self, depth: int) -> DimExpr:
        expr = self.signed(depth)
        while self.token in _PRODUCTS:
            expr = _PRODUCTS[self.take()](expr, self.signed(depth))
        return expr

    def signed(self, depth: int) -> DimExpr:
        negate = False
        while self.token in ("+", "-"):
            negate ^= self.take() == "-"
        expr = self.primary(depth)
        return -expr if negate else expr

    def primary(self, depth: int) -> DimExpr:
        if self.token == "(":
            self.take()
            expr = self.sum(depth + 1)
            self.close()
            return expr
        if self.token.isascii() and self.token.isdigit():
            if len(self.token) > MAX_BITS:  # before int(), which is quadratic in the digits
                raise too_wide()
            return Integer(int(self.take()))
        if not NAME.fullmatch(self.token):
            self.fail("an integer, a name or '('")
        name = self.take()
        return self.call(name, depth) if self.token == "(" else Symbol(name)

    def call(self, name: str, depth: int) -> DimExpr:
        if name not in _CALLS:
            raise ValueError(f"unknown operation {name[:40]!r}; there are {', '.join(_CALLS)}")
        operands: list[DimExpr] = []
        while not operands or self.token == ",":
            self.take()
            operands.append(self.sum(depth + 1))
        self.close()
        if len(operands) != _ARITY.get(name, len(operands)):
            raise ValueError(f"{name} takes {_ARITY[name]} operand(s), but got {len(operands)}")
        return _CALLS[name](*operands)
