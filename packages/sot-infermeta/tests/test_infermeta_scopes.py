"""Scopes, and contexts built from them."""

from dataclasses import dataclass, field

import numpy as np
import pytest

from sot_infermeta import (
    FromTensor,
    InferMetaContext,
    IntArray,
    KernelContext,
    KernelKey,
    MetaTensor,
    MissingNameError,
    Op,
    Out,
    Scalar,
    Schema,
    SchemaError,
    Scope,
    SelectedRows,
    TensorList,
    ValueKind,
    build_phi_context,
    build_scope,
    get_op,
)


@dataclass
class Use:
    op: Op
    inputs: list
    outputs: list
    attrs: dict = field(default_factory=dict)


@dataclass
class Block:
    params: list
    statements: list


def execute(use, scope, names=None, cls=KernelContext, **options):
    context = cls()
    build_phi_context(context, use, scope, names, **options)(context)
    return context


def scope_of(**values):
    scope = Scope()
    for name, value in values.items():
        scope[name] = value
    return scope


def scale_schema(x: MetaTensor, bias: MetaTensor | None, factor: Scalar, out: Out[MetaTensor]): ...


def scale_rule(x: MetaTensor, out: Out[MetaTensor]) -> None:
    out.set(x)


SCALE = Op("scale", scale_rule, schema=Schema(scale_schema, "scale"))


@SCALE.kernel()
def scale_dense(x: np.ndarray, bias: np.ndarray | None, factor: Scalar, out: Out[np.ndarray]):
    out.set(x * factor.value + (0 if bias is None else bias))


@SCALE.kernel(KernelKey(selected_rows=True))
def scale_sparse(x: SelectedRows, factor: Scalar, out: Out[SelectedRows]):
    out.set(SelectedRows(x.rows, x.value * factor.value, x.height))


def fill_rule(shape: IntArray, out: Out[MetaTensor]) -> None:
    out.set(MetaTensor("f8", shape))


FILL = Op("fill", fill_rule)


@FILL.kernel()
def fill(shape: IntArray, out: Out[np.ndarray]) -> None:
    assert shape.from_tensor
    out.set(np.ones(shape.values))


def shift_rule(xs: list[MetaTensor], by: MetaTensor, outs: list[Out[MetaTensor]]) -> None:
    for x, out in zip(xs, outs, strict=True):
        out.set(x)


SHIFT = Op("shift", shift_rule)


@SHIFT.kernel()
def shift(xs: list[np.ndarray], by: np.ndarray, outs: list[Out[np.ndarray]]) -> None:
    for x, out in zip(xs, outs, strict=True):
        out.set(x + by)


def test_children_see_and_shadow():
    parent = scope_of(a=1, b=2)
    child = parent.new_scope()
    child["a"] = None
    assert (child["a"], child["b"], parent["a"]) == (None, 2, 1)
    assert child.find_local_var("b") is None
    assert child.local_var_names() == ["a"]
    child.erase("a")
    assert child["a"] == 1
    for action in (child.erase, child.__getitem__):
        with pytest.raises(MissingNameError, match="'c'"):
            action("c")
    with pytest.raises(ValueError, match="'unset'"):
        child.var("unset").get()


def test_scopes_nest_to_any_depth():
    scope = scope_of(a=1)
    for _ in range(100_000):
        scope = scope.new_scope()
    assert scope["a"] == 1
    assert "b" not in scope


def test_build_scope_gives_each_value_one_variable():
    @dataclass(eq=False)
    class Named:
        name: str

    anonymous, twin = object(), Named("x")
    first = Block(["x"], [Use(SCALE, ["x", None], [anonymous], {"factor": FromTensor("k")})])
    second = Block([], [Use(SHIFT, [["x", anonymous], "x"], [twin, "y"])])
    scope, local = scope_of(x=1, y=2), Scope()
    names = build_scope(first, scope, local_scope=local)
    assert build_scope(second, scope, names, local_scope=local) is names
    assert list(names.names) == ["x", "k", anonymous, twin, "y"]
    assert names.ids == {variable.name: i for i, variable in enumerate(names.variables)}
    assert len(names.ids) == 5
    assert names["x"] is scope.find_var("x")
    assert names["y"] is local.find_var("y")
    with pytest.raises(MissingNameError, match="never saw"):
        names.name_of("z")


def test_one_block_is_both_typed_and_run():
    block = Block(
        ["x"],
        [
            Use(get_op("constant"), [], ["half"], {"value": 0.5}),
            Use(get_op("multiply"), ["x", "half"], ["y"]),
            Use(get_op("reduce"), ["y"], ["z"], (("ufunc", "add"), ("axes", (0,)))),
            Use(get_op("fetch"), ["z"], [], {"col": 0}),
        ],
    )
    x = np.ones((4, 2), "f4")
    results = []
    for cls, given in [(InferMetaContext, MetaTensor.of(x)), (KernelContext, x)]:
        scope = scope_of(x=given)
        names = build_scope(block, scope)
        for use in block.statements:
            execute(use, scope, names, cls)
        results += scope.fetch_list
    assert results[0] == MetaTensor.of(results[1])
    assert results[1].tolist() == [2, 2]


def test_each_context_takes_its_own_parameters():
    use, scope = Use(SCALE, ["x"], ["y"], {"factor": 3}), scope_of(x=np.ones(2))
    assert execute(use, scope, cls=InferMetaContext).slot_counts == (1, 0, 1)
    assert scope["y"] == MetaTensor("f8", (2,))
    context = execute(use, scope)
    assert context.slot_counts == (2, 1, 1)
    assert context.optional_input_at(1) is None
    assert scope["y"].tolist() == [3, 3]


def test_the_local_scope_comes_first():
    scope, local = scope_of(x=np.ones(1), bias=np.ones(1)), scope_of(x=np.full(1, 10.0))
    execute(Use(SCALE, ["x", "bias"], ["y"], {"factor": 2}), scope, local_scope=local)
    assert local["y"].tolist() == [21]
    assert "y" not in scope


def test_selected_rows():
    scope = scope_of(x=SelectedRows([1, 1], [1.0, 2.0], 3), k=np.array([2.0]))
    use = Use(SCALE, ["x"], ["y"], {"factor": FromTensor("k")})
    execute(use, scope, cls=InferMetaContext)
    assert scope["y"] == MetaTensor("f8", (3,), kind=ValueKind.SELECTED_ROWS)
    assert execute(use, scope).attr_at(0, Scalar).from_tensor
    assert scope["y"].to_dense().tolist() == [0, 6, 0]


@pytest.mark.parametrize("xs", [["a", "b"], "both"])
def test_lists_of_inputs_and_outputs(xs):
    a, b = np.ones(1), np.ones(2)
    scope = scope_of(a=a, b=b, both=TensorList([a, b]))
    use = Use(SHIFT, [xs, "a"], ["p", "q"])
    execute(use, scope, cls=InferMetaContext)
    assert [scope["p"].shape, scope["q"].shape] == [(1,), (2,)]
    assert execute(use, scope).input_range_at(1) == (2, 3)
    assert [scope["p"].tolist(), scope["q"].tolist()] == [[2], [2, 2]]
    assert len(SHIFT.run([[a, b], a], n_outputs=2)) == 2


def test_a_plain_list_is_one_object():
    scope = scope_of(items=[1, 2])
    execute(Use(get_op("pack"), ["items"], ["packed"], {"container": "tuple"}), scope)
    assert scope["packed"] == ([1, 2],)


@pytest.mark.parametrize("source", ["sizes", ["rows", "columns"], "both"])
def test_int_array_from_tensors(source):
    rows = np.array([2])
    scope = scope_of(sizes=np.array([2, 3]), rows=rows, columns=3, both=TensorList([rows, 3]))
    use = Use(FILL, [], ["y"], {"shape": FromTensor(source)})
    for cls in (InferMetaContext, KernelContext):
        execute(use, scope, cls=cls)
        assert scope["y"].shape == (2, 3)


def test_sizes_held_in_tensors_are_symbols_until_run_time():
    one = MetaTensor("i8", (1,))
    scope = scope_of(**{"a.b": one, "a_b": one, "known": MetaTensor.of(5)})
    use = Use(FILL, [], ["y"], {"shape": FromTensor(["a.b", "a_b", "a.b", "known"])})
    execute(use, scope, cls=InferMetaContext)
    first, second, again, known = scope["y"].shape
    assert first.constant is None
    assert first == again != second
    assert known == 5


@pytest.mark.parametrize(
    ("use", "error", "message"),
    [
        (Use(SCALE, ["nowhere"], ["y"], {"factor": 1}), MissingNameError, "nowhere"),
        (Use(SCALE, [None], ["y"], {"factor": 1}), SchemaError, "'x' is required"),
        (Use(SCALE, ["x"], [], {"factor": 1}), SchemaError, "'out' is missing"),
        (Use(SCALE, ["x"], ["y"], {"factor": FromTensor("x")}), ValueError, "one element"),
        (Use(FILL, [], ["y"], {"shape": FromTensor("x")}), TypeError, "integers"),
        (Use(get_op("dim"), ["x"], ["y"], {"axis": FromTensor("x")}), SchemaError, "no tensor"),
        (Use(get_op("fetch"), ["x"], [], {"col": 10**12}), ValueError, "col must be"),
        (Use(get_op("fetch"), ["x"], [], {"col": "0"}), ValueError, "col must be"),
    ],
)
def test_misuse_names_its_cause(use, error, message):
    with pytest.raises(error, match=message):
        execute(use, scope_of(x=np.ones(2)))


def test_a_context_is_filled_once():
    use, scope = Use(get_op("alias"), ["x"], ["y"]), scope_of(x=np.ones(2))
    with pytest.raises(ValueError, match="already"):
        build_phi_context(execute(use, scope), use, scope)


def test_fetch_copies_into_its_column():
    scope = scope_of(x=np.ones(1))
    execute(Use(get_op("fetch"), ["x"], [], {"col": 2}), scope, local_scope=scope.new_scope())
    scope["x"][0] = 5
    execute(Use(get_op("fetch"), ["x"], ["y"], {"col": 0}), scope)
    assert [None if x is None else x.item() for x in scope.fetch_list] == [5, None, 1]
    assert scope["y"] is scope.fetch_list[0]


def test_slots_map_to_variable_ids():
    uses = [
        Use(SHIFT, [["a", "b"], "a"], ["p", "q"]),
        Use(SCALE, ["q", None], ["y"], {"factor": FromTensor("a")}),
    ]
    scope = scope_of(a=np.ones(1), b=np.ones(2))
    names = build_scope(Block(["a", "b"], uses), scope)
    inputs, outputs = {}, {}
    for use in uses:
        execute(use, scope, names, input_ids=inputs, output_ids=outputs)
    assert inputs == {"xs": [0, 1], "by": [0], "x": [3], "bias": [], "factor": [0]}
    assert outputs == {"outs": [2, 3], "out": [4]}
