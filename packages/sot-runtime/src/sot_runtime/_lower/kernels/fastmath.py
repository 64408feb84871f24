"""Rewrites a loop nest for `fastmath`. Every node keeps its place and its meaning."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from sot_runtime._lower.kernels.nest import LoopNest, Node
from sot_runtime._lower.kernels.ops import fast
from sot_sir import Symbol


def _faster(nest: LoopNest, node: Node, constants: Mapping[Symbol, float]) -> Node:
    if not node.operands:
        return node
    operands = [nest.nodes[index] for index in node.operands]
    by_scalar = operands[-1].op == "scalar"
    exponent = nest.constant(node.operands[-1], constants)
    dtypes = [operand.dtype for operand in operands]
    return replace(node, op=fast.faster(node.op, dtypes, exponent, by_scalar))


def _fuse_products(nest: LoopNest, nodes: list[Node]) -> None:
    """A product that is used twice stays rounded, so that `p - p` is still zero."""
    uses = Counter(operand for node in nodes for operand in node.operands)
    uses.update(index for _, index in (*nest.results, *nest.stores))
    for index, node in enumerate(nodes):
        for side, operand in enumerate(node.operands):
            fused, product = fast.FUSED.get((node.op, side)), nodes[operand]
            is_product = product.op in ("multiply", "square") and uses[operand] == 1
            if fused and is_product and fast.applies_to([node.dtype, product.dtype]):
                factors = product.operands[0], product.operands[-1]
                nodes[index] = replace(node, op=fused, operands=(*factors, node.operands[1 - side]))
                nodes[operand] = replace(product, op=fast.SPARE_PRODUCT, operands=factors)
                break


def relaxed(nest: LoopNest, constants: Mapping[Symbol, float]) -> LoopNest:
    """`constants` holds the values of those scalars that are known."""
    nodes = [_faster(nest, node, constants) for node in nest.nodes]
    _fuse_products(nest, nodes)
    return replace(nest, nodes=tuple(nodes))
