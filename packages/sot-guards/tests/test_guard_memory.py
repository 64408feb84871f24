import gc
import sys
import tracemalloc
import weakref
from types import SimpleNamespace

import numpy as np
import pytest

import sot_guards as sg

X = sg.LocalVarExprNode("x", 0)


class Thing:
    training = True

    def __call__(self, *_):
        return None


HOLDERS = {
    "lambda": sg.LambdaGuard,
    "group": lambda thing: sg.GuardGroup([sg.LambdaGuard(thing)]),
    "value": lambda thing: sg.ValueMatchGuard({"k": [{thing}]}),
    "attribute": lambda thing: sg.AttributeMatchGuard(SimpleNamespace(a=thing), "a"),
    "id": lambda thing: sg.IdMatchGuard([thing]),
    "object array": lambda thing: sg.NumPyArrayValueMatchGuard(np.array([thing])),
    "expression": lambda thing: sg.TypeExprNode(sg.ExternVarExprNode("v", thing)),
    "key": lambda thing: sg.DictLookupExprNode(X, thing),
    "frame": lambda thing: sg.FrameProxy({"x": thing}),
    "slots": lambda thing: sg.FrameProxy.from_slots([thing]),
    "link": lambda thing: sg.DummyGuardNode(True, [sg.ExprGuardNode(sg.ConstantExprNode(thing))]),
    "tree": lambda thing: sg.GuardTree([[sg.LegacyGuardNode(sg.LambdaGuard(thing), X)]]),
}


@pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)
def test_a_reference_is_released_and_a_cycle_is_collected(hold):
    thing = Thing()
    before = sys.getrefcount(thing)
    holder = hold(thing)
    assert sys.getrefcount(thing) > before
    del holder
    assert sys.getrefcount(thing) == before

    thing.holder = hold(thing)
    alive = weakref.ref(thing)
    del thing
    gc.collect()
    assert alive() is None


def test_cycles_with_no_python_link_are_broken():
    witness = Thing()
    before = sys.getrefcount(witness)
    tree, node = sg.GuardTree(), sg.DummyGuardNode()
    tree.add_guard_chain([sg.DummyGuardNode()], map(sg.ConstantExprNode, (tree, witness)))
    node.next_guard_nodes = [sg.DistinctGuardNode(map(sg.ConstantExprNode, (node, witness)))]
    assert tree.lookup(sg.FrameProxy({})) == 0
    del tree, node
    gc.collect()
    assert sys.getrefcount(witness) == before


def test_a_lookup_keeps_no_argument():
    tree = sg.GuardTree()
    tree.add_guard_chain([sg.DummyGuardNode()], [sg.AttributeExprNode(X, "base")])
    array = np.zeros(3)
    alive = weakref.ref(array)
    assert tree.lookup(sg.FrameProxy({"x": array[1:]})) == 0
    del array
    assert alive() is None


@pytest.mark.parametrize("kind", [sg.IdMatchGuard, sg.WeakRefMatchGuard, sg.LayerMatchGuard])
def test_a_reused_address_never_matches_a_dead_object(kind):
    tree, addresses = sg.GuardTree(), set()
    for index in range(50):
        thing = Thing()
        addresses.add(id(thing))
        assert tree.lookup(sg.FrameProxy.from_slots([thing])) is None
        tree.add_guard_chain([sg.LegacyGuardNode(kind(thing), X)])
        assert tree.lookup(sg.FrameProxy.from_slots([thing])) == index
        del thing
    if len(addresses) == 50:
        pytest.skip("this allocator reused no address")


def test_building_and_using_trees_leaves_memory_flat():
    def use():
        value = {"a": np.ones(300)[::2], "s": {1.5, "b"}, "r": range(900), "t": np.longdouble(1)}
        item = sg.DictLookupExprNode(X, "a")
        tree = sg.GuardTree(
            [sg.LegacyGuardNode(guard, expr)]
            for guard, expr in [
                (sg.LambdaGuard(lambda _: 1 / 0), sg.DictKeysExprNode(X)),
                (sg.LengthMatchGuard(1), sg.AttributeExprNode(X, "absent")),
                (sg.ShapeMatchGuard([1]), item),
                (sg.IsNotDenseTensorHoldAllocationMatchGuard(), X),
            ]
        )
        guard = sg.GuardGroup([sg.ValueMatchGuard(value), sg.NumPyErrorStateMatchGuard()])
        tree.add_guard_chain([sg.LegacyGuardNode(guard, X)], [item, sg.ArrayDimExprNode(item, 0)])
        frame = sg.FrameProxy({"x": value})
        with np.errstate():
            assert tree.lookup(frame) == tree.lookup_with_outputs(frame)[0] == 4
        assert tree.explain(frame)[4] is None
        assert tree.stringify()
        with pytest.raises(TypeError):
            sg.LegacyGuardNode(guard, item, [None])

    def traced_after(repeats):
        for _ in range(repeats):
            use()
        gc.collect()
        sys._clear_type_cache()  # it keeps the names that were looked up
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        settled = traced_after(30)
        growth = traced_after(200) - settled
    finally:
        tracemalloc.stop()
    assert growth < 16 * 200  # less than the smallest object each time
