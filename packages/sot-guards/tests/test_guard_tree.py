import random
import threading
import time
from types import SimpleNamespace

import numpy as np
import pytest

import sot_guards as sg

X, Y = sg.LocalVarExprNode("x"), sg.LocalVarExprNode("y")


def equals(value, expr=X):
    return sg.LegacyGuardNode(sg.ValueMatchGuard(value), expr)


def frame(**variables):
    return sg.FrameProxy(variables)


# -1 and -2 hash alike, as do the two dicts, so their guards meet in one case of a switch.
PLAIN = [-1, -2, 0, 1, 2, 1.0, "a", (1, 2), (2, 1), [1], {1: 1}, {2: 2}, None, True, False, int]
ARRAYS = [np.zeros(shape, dtype) for shape in [(), 1, 2, (2, 1)] for dtype in "fdlq"]


def random_expr(rng):
    """A fresh expression, and a Python function of the slots that means the same."""
    slot = rng.randrange(2)
    local = sg.LocalVarExprNode("xy"[slot], slot)
    roll = rng.random()
    if roll < 0.8:
        return local, lambda slots: slots[slot]
    k = rng.randrange(2)
    if roll < 0.9:
        return sg.ItemExprNode(local, sg.ConstantExprNode(k)), lambda slots: slots[slot][k]
    return sg.BinaryExprNode(local, sg.ConstantExprNode(k), "+"), lambda slots: slots[slot] + k


def random_guard(rng):
    value, array = rng.choice(PLAIN), rng.choice(ARRAYS)
    return rng.choice(
        [
            lambda: sg.ValueMatchGuard(value),
            lambda: sg.ValueMatchGuard(value),
            lambda: sg.IdMatchGuard(value),
            lambda: sg.TypeMatchGuard(type(value)),
            lambda: sg.IntRangeMatchGuard(rng.randrange(-2, 2), 2),
            lambda: sg.LengthMatchGuard(rng.randrange(3)),
            lambda: sg.NumPyDtypeMatchGuard(array.dtype),
            lambda: sg.NumPyArrayShapeMatchGuard(array.shape),
            lambda: sg.NumPyArrayShapeMatchGuard([None], rng.randrange(3)),
            lambda: sg.GuardGroup([random_guard(rng), random_guard(rng)]),
        ]
    )()


def random_node(seed):
    """Equal seeds give fresh nodes of one structure."""
    rng = random.Random(seed)
    (expr, read), (other, read_other) = random_expr(rng), random_expr(rng)
    roll = rng.random()
    if roll < 0.05:
        return sg.DummyGuardNode(roll < 0.04), lambda slots: roll < 0.04
    if roll < 0.15:
        return sg.ExprGuardNode(expr), read
    if roll < 0.2:
        both = [sg.TypeExprNode(expr), sg.TypeExprNode(other)]
        return sg.DistinctGuardNode(both), lambda s: type(read(s)) is not type(read_other(s))
    guard = random_guard(rng)
    return sg.LegacyGuardNode(guard, expr), lambda slots: guard.check(read(slots))


def holds(checks, outputs, slots):
    try:
        return all(check(slots) for check in checks) and bool([[read(slots) for read in outputs]])
    except Exception:
        return False


@pytest.mark.parametrize("seed", range(40))
def test_the_tree_agrees_with_trying_each_chain_in_turn(seed):
    rng = random.Random(seed)
    pool = [rng.getrandbits(32) for _ in range(rng.choice([12, 40, 150]))]
    tree, chains, paths, answers = sg.GuardTree(), [], [[]], set()
    for _ in range(120):
        path = rng.choice(paths)[: rng.randrange(4)]
        path += rng.choices(pool, k=rng.randrange(not path, 3))
        paths.append(path)
        nodes, checks = zip(*map(random_node, path), strict=True)
        outputs = [random_expr(rng) for _ in range(rng.randrange(3))]
        assert tree.add_guard_chain(nodes, [expr for expr, _ in outputs]) == len(chains)
        chains.append((checks, [read for _, read in outputs]))

        for _ in range(6):
            slots = rng.choices(PLAIN + ARRAYS, k=2)
            proxy = sg.FrameProxy.from_slots(slots)
            expected = next((i for i, chain in enumerate(chains) if holds(*chain, slots)), None)
            assert tree.lookup(proxy) == expected
            answers.add(expected)
            if expected is not None:
                values = tuple(read(slots) for read in chains[expected][1])
                assert repr(tree.lookup_with_outputs(proxy)) == repr((expected, values))
    assert [why is None for why in tree.explain(proxy)] == [holds(*c, slots) for c in chains]
    assert len(answers) > 1


def test_an_earlier_chain_beats_one_that_is_nearer_in_the_tree():
    tree = sg.GuardTree([[equals(1), equals(1, Y)], [equals(2, Y)], [equals(1), equals(2, Y)]])
    assert tree.lookup(frame(x=1, y=2)) == 1


def test_prefixes_are_shared_by_structure():
    def chain(last):
        x = sg.LocalVarExprNode("x")
        item = sg.ItemExprNode(x, sg.ConstantExprNode(int("1000")))
        return [
            sg.LegacyGuardNode(sg.TypeMatchGuard(dict), x),
            equals([0.5], item),
            equals(last, Y),
        ]

    tree = sg.GuardTree([chain(1), chain(2), chain(2)[:2]])
    assert tree.stringify() == (
        "LegacyGuardNode(TypeMatchGuard(dict), x)\n"
        "LegacyGuardNode(ValueMatchGuard(list(0.5)), x[1000]) -> 2\n"
        "- LegacyGuardNode(ValueMatchGuard(1), y) -> 0\n"
        "- LegacyGuardNode(ValueMatchGuard(2), y) -> 1"
    )
    (root,) = tree.get_guard_nodes()
    (middle,) = root.next_guard_nodes
    assert [node.return_cache_index for node in middle.next_guard_nodes] == [0, 1]
    root.next_guard_nodes = []
    assert tree.lookup(frame(x={1000: [0.5]}, y=2)) == 1


def test_equal_constants_stay_apart_where_identity_shows():
    a, b = int("1000000"), int("1000000")  # too large for any CPython to share
    tree = sg.GuardTree()
    for constant in map(sg.ConstantExprNode, (a, b)):
        tree.add_guard_chain([sg.ExprGuardNode(sg.BinaryExprNode(X, constant, "is"))], [constant])
    index, (output,) = tree.lookup_with_outputs(frame(x=b))
    assert index == 1
    assert output is b


def test_large_arrays_that_differ_at_the_end_are_not_merged():
    arrays = [np.append(np.zeros(5000), last) for last in range(3)]
    tree = sg.GuardTree([sg.LegacyGuardNode(sg.NumPyArrayValueMatchGuard(a), X)] for a in arrays)
    assert [tree.lookup(frame(x=array)) for array in arrays] == [0, 1, 2]


@pytest.mark.parametrize("divisor", [1, 0])
def test_an_expression_is_evaluated_once_a_lookup(divisor):
    reads = []

    class Counting:
        @property
        def size(self):
            reads.append(None)
            return 7 // divisor

    tree = sg.GuardTree(
        [sg.LegacyGuardNode(sg.IntRangeMatchGuard(n, n), sg.AttributeExprNode(X, "size"))]
        for n in range(5)
    )
    proxy = frame(x=Counting())
    assert [tree.lookup(proxy), tree.lookup(proxy)] == [None, None]
    assert len(reads) == 2
    assert all(tree.explain(proxy))
    assert len(reads) == 3


def test_siblings_are_chosen_by_hash_and_not_tried_in_turn():
    tried = []
    spy = sg.LambdaGuard(lambda value: not tried.append(value))
    groups = (sg.GuardGroup([spy, sg.ValueMatchGuard(n)]) for n in range(64))
    tree = sg.GuardTree([sg.LegacyGuardNode(group, X)] for group in groups)
    assert [tree.lookup(frame(x=63)), tree.lookup(frame(x=64))] == [63, None]
    assert tried == [63]


def test_explain_says_why_each_chain_missed():
    absent = sg.AttributeExprNode(X, "size")
    tree = sg.GuardTree(
        [
            [equals(1.5), equals(2)],
            [equals(1, absent)],
            [sg.ExprGuardNode(sg.UnaryExprNode(absent, "-"))],
            [sg.LegacyGuardNode(sg.LengthMatchGuard(1), X)],
            [sg.DummyGuardNode(False)],
            [sg.DummyGuardNode()],
        ]
    )
    tree.add_guard_chain([sg.DummyGuardNode()], [Y])
    no_size = "raised AttributeError: 'float' object has no attribute 'size'"
    assert tree.explain(frame(x=1.5)) == [
        "LegacyGuardNode(ValueMatchGuard(2), x) is false for 1.5",
        f"LegacyGuardNode(ValueMatchGuard(1), x.size) {no_size}",
        f"ExprGuardNode((-x.size)) {no_size}",
        "LegacyGuardNode(LengthMatchGuard(1), x) raised TypeError: "
        "object of type 'float' has no len()",
        "DummyGuardNode(False) is false",
        None,
        "output y raised NameError: local variable 'y' is not bound",
    ]


def test_an_interrupt_passes_through_and_leaves_the_tree_usable():
    class Interrupting:
        @property
        def real(self):
            raise KeyboardInterrupt

    node = equals(1, sg.AttributeExprNode(X, "real"))
    tree = sg.GuardTree([[node], [sg.DummyGuardNode()]])
    for ask in (tree.lookup, tree.lookup_with_outputs, tree.explain, node.lookup):
        with pytest.raises(KeyboardInterrupt):
            ask(frame(x=Interrupting()))
    assert [tree.lookup(frame(x=1)), tree.lookup(frame(x=None))] == [0, 1]


def test_a_check_may_look_up_and_grow_its_own_tree():
    tree, inner = sg.GuardTree(), []

    def meddle(n):
        if n > 0:
            for _ in range(50):
                tree.add_guard_chain([equals(tree.chain_count, Y)])
            inner.append(tree.lookup(frame(x=n - 1)))
        return False

    tree.add_guard_chain([sg.LegacyGuardNode(sg.LambdaGuard(meddle), X)])
    for n in range(4):
        tree.add_guard_chain([equals(n)])
    assert tree.lookup(frame(x=3)) == 4
    assert inner == [1, 2, 3]
    assert tree.lookup(frame(x=0, y=100)) == 1
    assert tree.lookup(frame(x=-1, y=100)) == 100
    n_chains = tree.chain_count
    assert len(tree.explain(frame(x=1))) == n_chains


def test_threads_that_switch_in_mid_lookup_keep_their_own_values():
    pause = sg.LegacyGuardNode(sg.LambdaGuard(lambda _: not time.sleep(0)), X)
    tree = sg.GuardTree([pause, equals(n)] for n in range(4))
    found = {}

    def work(n):
        found[n] = {tree.lookup(frame(x=n)) for _ in range(200)}

    threads = [threading.Thread(target=work, args=(n,)) for n in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert found == {n: {n} for n in range(4)}


def test_nodes_linked_by_hand():
    leaves = [sg.ExprGuardNode(Y, return_cache_index=5), sg.DummyGuardNode(return_cache_index=0)]
    root = sg.ExprGuardNode(X, next_guard_nodes=leaves)
    assert root.next_guard_nodes == leaves
    assert [root.lookup(frame(x=x, y=y)) for x, y in [(1, 1), (1, 0), (0, 1)]] == [5, 0, None]
    assert (
        root.stringify() == "ExprGuardNode(x)\n- ExprGuardNode(y) -> 5\n- DummyGuardNode(True) -> 0"
    )
    root.return_cache_index = 9
    assert root.lookup(frame(x=1, y=1)) == 9


def test_a_node_reached_many_ways_is_tried_once():
    node = sg.DummyGuardNode(False)
    for _ in range(200):
        node = sg.DummyGuardNode(True, [node, node])
    assert node.lookup(frame()) is None
    assert len(node.stringify().splitlines()) == 401


@pytest.mark.parametrize("count", [0, 3, 40])
def test_distinct(count):
    node = sg.DistinctGuardNode(sg.LocalVarExprNode("v", i) for i in range(count + 2))
    tree = sg.GuardTree([[node]])
    lists = [[] for _ in range(count + 1)]
    assert tree.lookup(sg.FrameProxy.from_slots([*lists, []])) == 0
    assert tree.lookup(sg.FrameProxy.from_slots([*lists, lists[0]])) is None


def test_the_gradient_mode_belongs_to_the_thread():
    tree = sg.GuardTree([[sg.IsGradEnabledGuardNode(True)], [sg.IsGradEnabledGuardNode(False)]])
    elsewhere = []
    assert sg.set_grad_enabled(False) is True
    try:
        assert (sg.is_grad_enabled(), tree.lookup(frame())) == (False, 1)
        thread = threading.Thread(target=lambda: elsewhere.append(tree.lookup(frame())))
        thread.start()
        thread.join()
    finally:
        sg.set_grad_enabled(True)
    assert elsewhere == [0]


def test_distributions_match_in_every_field():
    def sharded(mesh=(2,), ids=(0, 1), mapping=(0, -1), local=(4, 3)):
        mesh = SimpleNamespace(shape=mesh, process_ids=ids)
        return SimpleNamespace(mesh=mesh, dims_mapping=mapping, local_shape=local)

    kinds = [None, sharded(), sharded(mesh=(1, 2)), sharded(ids=(1, 0))]
    kinds += [sharded(mapping=(-1, 0)), sharded(local=(3, 3))]
    function = sg.ConstantExprNode(lambda tensor: tensor.distribution)
    nodes = [sg.TensorDistMetaMatchGuardNode(kind, X, function) for kind in kinds]
    assert nodes[0].operands == [X, function]
    tree = sg.GuardTree([node] for node in nodes)
    kinds += [sharded(ids=np.arange(2), local=[4, 3]), sharded(local=(5, 3)), "malformed"]
    found = [tree.lookup(frame(x=SimpleNamespace(distribution=kind))) for kind in kinds]
    assert found == [0, 1, 2, 3, 4, 5, 1, None, None]
