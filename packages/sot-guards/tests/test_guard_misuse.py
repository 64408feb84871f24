import itertools
import sys

import numpy as np
import pytest

import sot_guards as sg

X = sg.LocalVarExprNode("x")
FRAME = sg.FrameProxy({"x": 1})
DEEP = 100_000


def blank(kind):
    return kind.__new__(kind)


class NeverEqual:
    def __eq__(self, other):
        return False


@pytest.mark.parametrize(
    ("misuse", "error", "cause"),
    [
        (lambda: sg.GuardTree([[]]), ValueError, "cannot be empty"),
        (lambda: sg.GuardTree([[None]]), TypeError, "GuardNodeBase, not None"),
        (lambda: sg.GuardTree([sg.DummyGuardNode()]), TypeError, "chain must be iterable"),
        (lambda: sg.GuardTree([[sg.DummyGuardNode(True, [], 1)]]), ValueError, "own links"),
        (lambda: sg.GuardTree([itertools.repeat(sg.DummyGuardNode())]), ValueError, "65536"),
        (lambda: sg.GuardTree().lookup({}), TypeError, "FrameProxy, not dict"),
        (lambda: sg.GuardTree().lookup(blank(sg.FrameProxy)), TypeError, "uninitialised"),
        (lambda: blank(sg.GuardTree).lookup(FRAME), TypeError, "uninitialised"),
        (lambda: blank(sg.ValueMatchGuard).check(1), TypeError, "uninitialised"),
        (lambda: blank(sg.DummyGuardNode).lookup(FRAME), TypeError, "uninitialised"),
        (lambda: sg.ExprGuardNode(blank(sg.TypeExprNode)), TypeError, "uninitialised"),
        (lambda: sg.ExprGuardNode(None), TypeError, "ExprNodeBase, not None"),
        (lambda: sg.LegacyGuardNode(X, X), TypeError, "GuardBase, not LocalVarExprNode"),
        (lambda: sg.DummyGuardNode(True, [None]), TypeError, "not None"),
        (lambda: sg.DummyGuardNode(True, [], -1), ValueError, "negative"),
        (lambda: sg.TensorDistMetaMatchGuardNode(1, X, X), AttributeError, "mesh"),
        (lambda: sg.GuardBase(), TypeError, "no constructor"),
        (lambda: sg.GuardGroup([None]), TypeError, "not None"),
        (lambda: sg.LambdaGuard(1), TypeError, "callable"),
        (lambda: sg.TypeMatchGuard(1), TypeError, "needs a type"),
        (lambda: sg.InstanceCheckGuard(1), TypeError, "must be a type"),
        (lambda: sg.WeakRefMatchGuard(1), TypeError, "weakly"),
        (lambda: sg.LengthMatchGuard(-1), ValueError, "negative"),
        (lambda: sg.IntRangeMatchGuard(1, 0), ValueError, "empty"),
        (lambda: sg.IntRangeMatchGuard(0, 2**63), OverflowError, "64 bits"),
        (lambda: sg.ValueMatchGuard(NeverEqual()), ValueError, "no copy"),
        (lambda: sg.LayerMatchGuard(1), AttributeError, "training"),
        (lambda: sg.NumPyDtypeMatchGuard(None), TypeError, "None"),
        (lambda: sg.NumPyDtypeMatchGuard("nonsense"), TypeError, "nonsense"),
        (lambda: sg.DtypeMatchGuard(None), TypeError, "None"),
        (lambda: sg.NumPyArrayShapeMatchGuard([1.5]), TypeError, "integer, not float"),
        (lambda: sg.NumPyArrayLayoutMatchGuard("K"), ValueError, "unknown layout 'K'"),
        (lambda: sg.NumPyArrayValueMatchGuard([1]), TypeError, "ndarray"),
        (lambda: sg.array_layout([1]), TypeError, "ndarray"),
        (lambda: sg.BinaryExprNode(X, X, "<>"), ValueError, "unknown operator '<>'"),
        (lambda: sg.UnaryExprNode(X, "*"), ValueError, "unknown operator"),
        (lambda: sg.LocalVarExprNode(1), TypeError, "name must be a str"),
        (lambda: sg.LocalVarExprNode("x", -1), ValueError, "out of range"),
        (lambda: sg.DictLookupExprNode(X, []), TypeError, "unhashable"),
        (lambda: sg.SlotExprNode(X, property()), TypeError, "member descriptor"),
        (lambda: sg.FrameProxy(None), TypeError, "not None"),
        (lambda: sg.FrameProxy([1]), TypeError, "mapping, not list"),
        (lambda: sg.FrameProxy(sys._getframe(), {}), TypeError, "own globals"),
        (lambda: X.eval(None), TypeError, "not None"),
    ],
)
def test_misuse_names_its_cause(misuse, error, cause):
    with pytest.raises(error, match=cause):
        misuse()


def test_a_refused_chain_leaves_the_tree_as_it_was():
    tree = sg.GuardTree()
    with pytest.raises(TypeError, match="an output"):
        tree.add_guard_chain([sg.DummyGuardNode()], [None])
    assert (tree.chain_count, tree.lookup(FRAME), tree.stringify()) == (0, None, "")


def test_a_cycle_of_nodes_is_refused():
    last = sg.DummyGuardNode()
    first = sg.DummyGuardNode(True, [sg.DummyGuardNode(True, [last])])
    for node in (first, last):
        with pytest.raises(ValueError, match="cycle"):
            node.next_guard_nodes = [first]
    last.return_cache_index = 3
    assert first.lookup(FRAME) == 3


def nest(wrap, innermost, depth):
    for _ in range(depth):
        innermost = wrap(innermost)
    return innermost


def test_expressions_nest_up_to_the_limit():
    def negate(expr):
        return sg.UnaryExprNode(expr, "-")

    assert nest(negate, X, 499).eval(FRAME) == -1
    with pytest.raises(ValueError, match="limit of 500"):
        nest(negate, X, DEEP)


def test_expected_values_nest_up_to_the_limit():
    guard = sg.ValueMatchGuard(nest(lambda v: [v], 1, 499))
    assert guard.check(nest(lambda v: [v], 1, 499))
    assert not guard.check(nest(lambda v: [v], 1, DEEP))
    cyclic, cyclic_array = [], np.empty(1, object)
    cyclic.append(cyclic)
    cyclic_array[0] = cyclic_array
    for value in (nest(lambda v: (v,), 1, DEEP), cyclic, cyclic_array):
        with pytest.raises(ValueError, match="limit of 500"):
            sg.ValueMatchGuard(value)
    cyclic_array[0] = None
    with pytest.raises(ValueError, match="limit of 1048576"):
        sg.ValueMatchGuard(nest(lambda v: (v, v), 1, 100))


def test_groups_nest_freely_but_have_a_size_limit():
    guard = sg.TypeMatchGuard(int)
    assert nest(lambda g: sg.GuardGroup([g]), guard, DEEP).guards == [guard]
    with pytest.raises(ValueError, match="limit of 4096"):
        nest(lambda g: sg.GuardGroup([g, g]), guard, DEEP)


def test_the_longest_chain_works():
    tree = sg.GuardTree([[sg.ExprGuardNode(X)] * 65536])
    assert tree.lookup(FRAME) == tree.get_guard_nodes()[0].lookup(FRAME) == 0
    assert len(tree.stringify().splitlines()) == 65536


def test_nodes_linked_past_the_limit_are_refused_and_freed():
    def append(tail):
        tail.next_guard_nodes = [sg.DummyGuardNode()]
        return tail.next_guard_nodes[0]

    downwards = sg.DummyGuardNode()
    nest(append, downwards, DEEP)
    upwards = nest(lambda node: sg.DummyGuardNode(True, [node]), sg.DummyGuardNode(), DEEP)
    for node in (downwards, upwards):
        with pytest.raises(ValueError, match="limit of 65536"):
            node.lookup(FRAME)
        with pytest.raises(ValueError, match="limit of 65536"):
            node.stringify()


def test_nesting_through_python_objects_does_not_overflow_the_stack():
    assert nest(sg.ConstantExprNode, 1, DEEP).stringify()
    assert not nest(lambda g: sg.LambdaGuard(g.check), sg.TypeMatchGuard(int), DEEP).check(1)


def test_unprintable_things_are_still_described():
    class UnprintableError(Exception):
        def __repr__(self):
            raise UnprintableError

        __str__ = __repr__

    tree = sg.GuardTree([[sg.LegacyGuardNode(sg.LambdaGuard(str), sg.LocalVarExprNode("\ud800"))]])
    (why,) = tree.explain(sg.FrameProxy({"\ud800": UnprintableError()}))
    assert why.endswith("\\ud800) raised UnprintableError")
    assert "UnprintableError" in sg.ConstantExprNode(UnprintableError()).stringify()
