from types import SimpleNamespace

import pytest

from sot_symbolic import (
    ArgSourceCtx,
    DataDimSource,
    DimExpr,
    InTensorSource,
    Max,
    NativeIrValueSource,
    OutTensorSource,
    Packed,
    PackedIrValueSource,
    ShapeDimSource,
)

k, m, n = map(DimExpr.symbol, "kmn")
FIRST = NativeIrValueSource(0)


def tensor(*shape):
    return SimpleNamespace(shape=shape)


def test_tensors_are_found_by_key():
    ctx = ArgSourceCtx([("x", [n]), Packed([("p", []), ("q", [2, m])]), ("x", [n])], [("y", [k])])
    assert ctx.get_input_tensor_source("x") == FIRST
    assert ctx.get_input_tensor_source("q") == PackedIrValueSource(1, 1)
    assert ctx.get_input_tensor_source("y") is None
    assert ctx.get_output_tensor_source("y") == FIRST
    assert ctx.get_dim_expr_source(m) == ShapeDimSource(
        InTensorSource(PackedIrValueSource(1, 1)), 1
    )
    assert ctx.get_dim_expr_source(k) == ShapeDimSource(OutTensorSource(FIRST), 0)
    assert ctx.get_dim_expr_source(m + n) is None
    recipe = ctx.get_dim_expr_recipe(m * n + k)
    assert recipe.evaluate([tensor(3), [tensor(), tensor(2, 5)]], [tensor(1)]) == 16


def test_sources_of_different_kinds_differ():
    place = InTensorSource(FIRST)
    assert len({place, InTensorSource(NativeIrValueSource(0)), OutTensorSource(FIRST)}) == 2
    assert ShapeDimSource(place, 0) != DataDimSource(place, 0)


def test_sizes_in_contents():
    ctx = ArgSourceCtx([("sizes", [2], [m, n]), ("count", [], [k]), ("x", [m])], [("y", [n])])
    assert ctx.get_dim_expr_source(n) == DataDimSource(InTensorSource(FIRST), 1)
    assert isinstance(ctx.get_dim_expr_source(m), ShapeDimSource)
    assert ctx.get_dim_expr_recipe(k * n).evaluate([[2, 3], 7, tensor(2)]) == 21


def test_a_recipe_prefers_solving_from_inputs_to_reading_an_output():
    recipe = ArgSourceCtx([("x", [n + 2])], [("y", [n])]).get_dim_expr_recipe(n)
    assert str(recipe.formula) == "in0_shape0 - 2"
    assert recipe.sources == (("in0_shape0", ShapeDimSource(InTensorSource(FIRST), 0)),)


@pytest.mark.parametrize(
    ("shape", "wanted"),
    [
        ([], DimExpr.of(5)),
        ([2 * n + 1], n),
        ([10 - 3 * n], Max(n, 1)),
        ([m + n, m - n], m * n),
        ([m + n], 2 * m + 2 * n - 1),
        ([m * n + k, m, n + 1], k),
        ([n // 2 + 1], n // 2 * 3),
    ],
)
def test_solvable(shape, wanted):
    ctx, values = ArgSourceCtx([("x", shape)]), {"k": 7, "m": 5, "n": 3}
    assert ctx.has_direct_or_indirect_dim_expr_source(wanted)
    x = tensor(*(size.evaluate(values) for size in shape))
    assert ctx.get_dim_expr_recipe(wanted).evaluate([x]) == wanted.evaluate(values)


@pytest.mark.parametrize("shape", [[], [m + n], [n // 2], [Max(n, 0)], [m * n, m], [n + n // 2]])
def test_unsolvable(shape):
    assert not ArgSourceCtx([("x", shape)]).has_direct_or_indirect_dim_expr_source(n + 1)


@pytest.mark.parametrize(
    ("misuse", "error", "cause"),
    [
        (lambda: NativeIrValueSource(-1), ValueError, "index must not be negative"),
        (lambda: PackedIrValueSource(0, None), TypeError, "member must be an int"),
        (lambda: InTensorSource(0), TypeError, "NativeIrValueSource or PackedIrValueSource"),
        (lambda: ShapeDimSource(FIRST, 0), TypeError, "InTensorSource or OutTensorSource"),
        (lambda: ArgSourceCtx(["x"]), TypeError, r"argument 0 must be \(key, shape\)"),
        (lambda: ArgSourceCtx([("x", []), ("y", [1.5])]), TypeError, "argument 1 .* float"),
    ],
)
def test_misuse_names_its_cause(misuse, error, cause):
    with pytest.raises(error, match=cause):
        misuse()
