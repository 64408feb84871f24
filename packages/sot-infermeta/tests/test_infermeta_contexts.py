"""Contexts, schemas, the registries and dispatch."""

import copy
import pickle
from typing import Any

import numpy as np
import pytest
from numpy.typing import NDArray

from sot_infermeta import (
    Backend,
    DataLayout,
    DuplicateNameError,
    InferMetaContext,
    IntArray,
    Kernel,
    KernelContext,
    KernelFactory,
    KernelKey,
    MetaConfig,
    MetaFn,
    MetaFnFactory,
    MetaTensor,
    MissingNameError,
    Op,
    Out,
    Place,
    Scalar,
    SchemaError,
    SelectedRows,
    all_ops,
    get_op,
)

A, B, C = (MetaTensor("f4", (size,)) for size in (1, 2, 3))


def unchanged(x: MetaTensor, out: Out[MetaTensor]) -> None:
    out.set(x)


@pytest.mark.parametrize("cls", [InferMetaContext, KernelContext])
def test_slots_are_ranges(cls):
    context, outs = cls(), [Out(), Out(), Out()]
    context.emplace_back_input(A)
    context.emplace_back_inputs([B, C])
    context.emplace_back_inputs([])
    context.emplace_back_input(None)
    context.emplace_back_outputs(outs[:2])
    context.emplace_back_output(outs[2])
    assert [context.input_range_at(slot) for slot in range(4)] == [(0, 1), (1, 3), (3, 3), (3, 4)]
    assert [context.output_range_at(slot) for slot in range(2)] == [(0, 2), (2, 3)]
    assert (context.input_at(2), context.inputs_between(1, 3)) == (C, [B, C])
    assert context.optional_input_at(3) is context.optional_inputs_between(3, 4) is None
    assert context.mutable_output_between(0, 2) == outs[:2]
    assert context.mutable_output_at(2) is outs[2]
    with pytest.raises(ValueError, match="absent"):
        context.input_at(3)
    for read in (context.input_at, context.input_range_at, context.mutable_output_at):
        for index in (-1, 4):
            with pytest.raises(IndexError, match="out of range"):
                read(index)
    with pytest.raises(IndexError, match="out of range"):
        context.inputs_between(2, 9)
    with pytest.raises(SchemaError, match="Out"):
        context.emplace_back_output(A)


def test_attributes_are_typed():
    context = InferMetaContext()
    context.emplace_back_attrs([True, [1, 2]])
    assert (context.attr_at(0, bool), context.attr_at(1, list[int])) == (True, [1, 2])
    with pytest.raises(TypeError, match="expected int, got bool"):
        context.attr_at(0, int)
    with pytest.raises(TypeError, match=r"expected list\[str\], got list\[int\]"):
        context.attr_at(1, list[str])


@pytest.mark.parametrize(
    ("annotation", "given", "received"),
    [
        (bool, True, True),
        (int, np.int8(1), 1),
        (float, 1, 1.0),
        (str, "a", "a"),
        (Scalar, 2.5, Scalar(2.5)),
        (list[bool], (True,), [True]),
        (list[int], (), []),
        (list[float], [0.5], [0.5]),
        (list[str], ["a"], ["a"]),
        (list[Scalar], [1, 1.0], [Scalar(1), Scalar(1.0)]),
        (np.dtype, "f4", np.dtype("f4")),
        (Backend, Backend.GPU, Backend.GPU),
        (DataLayout, DataLayout.F, DataLayout.F),
        (Place, Place(), Place()),
        (IntArray, [1, 2], IntArray([1, 2])),
        (IntArray | None, None, None),
    ],
)
def test_each_attribute_type(annotation, given, received):
    seen = []

    def rule(value: annotation) -> None:
        seen.append(value)

    op = Op("probe", rule)
    op.infer([], {"value": given})
    assert repr(seen) == repr([received])
    with pytest.raises(SchemaError, match=r"probe: 'value'.* got bytes"):
        op.infer([], {"value": b""})


def test_a_signature_binds_a_context():
    def rule(
        first: "list[MetaTensor]",
        config: MetaConfig,
        bias: MetaTensor | None,
        pick: int,
        outs: list[Out[MetaTensor]],
        extra: Out[MetaTensor] | None,
    ) -> None:
        assert (config.is_runtime, bias, extra) == (True, None, None)
        for out in outs:
            out.set(first[pick])

    context, outs = InferMetaContext(MetaConfig(is_runtime=True)), [Out(), Out()]
    context.emplace_back_inputs([A, B])
    context.emplace_back_input(None)
    context.emplace_back_attr(1)
    context.emplace_back_outputs(outs)
    with pytest.raises(SchemaError, match=r"takes \(2, 1, 2\).* has \(2, 1, 1\)"):
        MetaFn(rule)(context)
    context.emplace_back_output(None)
    MetaFn(rule)(context)
    assert [out.get() for out in outs] == [B, B]
    with pytest.raises(TypeError, match="InferMetaContext"):
        MetaFn(rule)(KernelContext())


def input_after_attribute(axis: int, x: MetaTensor): ...
def attribute_after_output(out: Out[MetaTensor], axis: int): ...
def unannotated(x): ...
def variadic(*xs: MetaTensor): ...
def unsupported(table: dict[str, int]): ...
def takes_an_array(x: np.ndarray): ...


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (input_after_attribute, "input 'x' must come before attribute 'axis'"),
        (attribute_after_output, "attribute 'axis' must come before output 'out'"),
        (unannotated, "no annotation"),
        (variadic, "variadic"),
        (unsupported, "'table'"),
        (takes_an_array, "MetaTensor"),
        (None, "NoneType"),
    ],
)
def test_bad_rules_fail_at_registration(rule, message):
    factory = MetaFnFactory()
    with pytest.raises(SchemaError, match=message):
        factory.insert("bad", rule)
    assert not factory.contains("bad")


def test_an_output_must_be_set_to_its_declared_class():
    def forgetful(out: Out[MetaTensor]) -> None: ...

    def careless(out: Out[MetaTensor]) -> None:
        out.set(3)

    with pytest.raises(SchemaError, match="did not set"):
        Op("forgetful", forgetful).infer([])
    with pytest.raises(SchemaError, match="expected MetaTensor, got int"):
        Op("careless", careless).infer([])


@pytest.mark.parametrize(
    ("inputs", "attrs", "message"),
    [
        ([], {"axis": 0}, "input 'x' is missing"),
        ([A, A], {"axis": 0}, "takes 1 inputs, got 2"),
        ([None], {"axis": 0}, "expected MetaTensor, got NoneType"),
        ([A], {}, "attribute 'axis' is missing"),
        ([A], {"axis": 0, "axes": 0}, "no attribute 'axes'"),
    ],
)
def test_arguments_must_fit_the_schema(inputs, attrs, message):
    with pytest.raises(SchemaError, match=message):
        get_op("expand").infer(inputs, attrs)


def test_duplicate_and_missing_names_are_distinct():
    factory = MetaFnFactory()
    assert factory.register("copy")(unchanged) is unchanged
    assert factory.contains("copy")
    assert factory.get("copy").function is unchanged
    with pytest.raises(DuplicateNameError, match="copy"):
        factory.insert("copy", unchanged)
    with pytest.raises(MissingNameError, match="paste"):
        factory.get("paste")
    with pytest.raises(MissingNameError, match="paste"):
        get_op("paste")


def test_every_built_in_op_has_a_rule_and_a_reference_kernel():
    for op in all_ops():
        assert MetaFnFactory.instance().get(op.name) is op.rule
        assert op.select_kernel([np.ones(2)]).name == op.name
        assert pickle.loads(pickle.dumps(op)) is copy.deepcopy(op) is get_op(op.name)


def test_dispatch_picks_the_most_specific_kernel():
    keys = [
        KernelKey(),
        KernelKey(dtype=np.float32),
        KernelKey(layout=DataLayout.C),
        KernelKey(layout=DataLayout.ORDERED),
        KernelKey(Backend.GPU),
        KernelKey(selected_rows=True),
        KernelKey(dtype=np.float64),
    ]
    op = Op("copy", unchanged)
    for key in keys:

        @op.kernel(key)
        def kernel(x: NDArray[Any] | SelectedRows, out: Out[Any]) -> None:
            out.set(x)

    x = np.ones((4, 4), int)
    device = MetaTensor("f4", (2,), place=Place(Backend.GPU))
    calls = [x.T, x.astype("f4"), x, x[::2], device, SelectedRows([0], [1], 1), np.ones(1)]
    assert [op.select_kernel([value]).key for value in calls] == keys
    assert op.select_kernel([x, x[::2]]).key == keys[3]
    assert op.select_kernel([]).key == keys[0]
    with pytest.raises(DuplicateNameError, match="float32"):
        op.kernel(keys[1])(kernel)
    with pytest.raises(MissingNameError, match=r"'add' has no kernel for \(GPU"):
        get_op("add").select_kernel([device, device])


def test_a_kernel_must_fit_its_op():
    def wrong_name(y: np.ndarray, out: Out[np.ndarray]) -> None: ...
    def no_output(x: np.ndarray) -> None: ...

    op = Op("copy", unchanged)
    for kernel, message in [(wrong_name, "'y'"), (no_output, "every output"), (unchanged, "rule")]:
        with pytest.raises(SchemaError, match=message):
            op.kernel()(kernel)


def test_a_kernel_factory_works_alone():
    factory = KernelFactory()

    @factory.register("double")
    def double(x: np.ndarray, out: Out[np.ndarray]) -> None:
        out.set(x * 2)

    context, out = KernelContext(), Out()
    context.emplace_back_input(np.ones(1))
    context.emplace_back_output(out)
    kernel = factory.select("double", KernelKey.of([np.ones(1)]))
    assert isinstance(kernel, Kernel)
    kernel(context)
    assert out.get().tolist() == [2.0]
