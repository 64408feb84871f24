import collections
import copy
import dataclasses
import enum
import math
import weakref
from types import SimpleNamespace

import numpy as np
import pytest

import sot_guards as sg


class Thing:
    pass


@dataclasses.dataclass
class Config:
    sizes: list


class Colour(enum.IntEnum):
    RED = 1
    BLUE = 2


Point = collections.namedtuple("Point", "x y")


def distinct_values():
    """Fresh objects, no two of which may match."""
    return [
        *(None, True, False, 0, 1, -1, -2, int("1000"), 2**70, 2**70 + 1, Colour.RED, Colour.BLUE),
        *(0.0, -0.0, 1.0, float("nan"), math.inf, 0j, complex(0.0, -0.0), complex("nan")),
        *("", "a", "\ud800", b"a", bytearray(b"a"), bytearray(b"b"), int, float, len, ...),
        *((), [], (1,), (1.0,), (True,), [1], ((0.0,),), ((-0.0,),), (1, 2), Point(1, 2)),
        *({}, {"a": 1}, {"a": 1.0}, {1: 0}, {1.0: 0}, {"a": 1, "b": 2}, {"b": 2, "a": 1}),
        *(set(), {1}, {1.0}, frozenset({1}), {1, "a", (2,)}, {float("nan"), float("nan")}),
        *({float("nan"), 5.0}, slice(1), slice(1.0), range(0), range(1, 1), range(3)),
        *(np.float64(0.0), np.float64(-0.0), np.float32(0.0), np.float32("nan"), np.True_),
        *(np.long(1), np.longlong(1), np.int8(1), np.int8(2), np.longdouble(1), np.longdouble(2)),
        *(np.timedelta64(1, "s"), np.timedelta64(1, "ms"), np.str_("a"), np.complex64(1j)),
        *(np.dtype("l"), np.dtype("q"), np.dtype(">f8"), np.dtype("<f8"), np.dtype("U3")),
        *(np.zeros(2), -np.zeros(2), np.zeros((2, 1)), np.zeros(2, "i8"), np.array(0.0)),
        *(np.array([[1], None], object), np.array([[1.0], None], object), np.array(["a"], "T")),
        *(Config([1]), Config([2]), collections.OrderedDict(a=1), collections.deque([1])),
    ]


def test_a_value_matches_its_equal_and_nothing_else():
    others = distinct_values()
    for index, value in enumerate(distinct_values()):
        guard = sg.ValueMatchGuard(value)
        assert [i for i, other in enumerate(others) if guard.check(other)] == [index], guard


def test_a_tree_finds_each_value_among_them_all():
    x = sg.LocalVarExprNode("x")
    tree = sg.GuardTree([sg.LegacyGuardNode(sg.ValueMatchGuard(v), x)] for v in distinct_values())
    found = [tree.lookup(sg.FrameProxy({"x": value})) for value in distinct_values()]
    assert found == list(range(tree.chain_count))


@pytest.mark.parametrize(
    ("value", "mutate"),
    [
        ([1, [2]], lambda v: v[1].append(3)),
        (({"a": 1},), lambda v: v[0].update(a=2)),
        ({1}, lambda v: v.add(2)),
        (bytearray(b"a"), lambda v: v.append(1)),
        (np.zeros(3), lambda v: v.fill(1)),
        (np.array([[1], None], object), lambda v: v[0].append(2)),
        (Config([1]), lambda v: v.sizes.append(2)),
    ],
)
def test_later_mutation_changes_nothing(value, mutate):
    guard, original = sg.ValueMatchGuard(value), copy.deepcopy(value)
    mutate(value)
    assert guard.check(original)
    assert not guard.check(value)


def test_objects_that_compare_by_identity_are_not_copied():
    thing = Thing()
    for value in (lambda t: [t], lambda t: Config([t]), lambda t: t.__repr__):
        guard = sg.ValueMatchGuard(value(thing))
        assert guard.check(value(thing))
        assert not guard.check(value(Thing()))


def test_eq_is_never_called_on_another_type():
    seen = []

    class Agreeable:
        def __eq__(self, other):
            seen.append(type(other))
            return True

    assert not sg.ValueMatchGuard(1).check(Agreeable())
    assert not sg.ValueMatchGuard([Agreeable()]).check([1])
    assert set(seen) == {Agreeable}


@pytest.mark.parametrize("container", [list, lambda items: dict(enumerate(items))])
def test_an_eq_that_empties_the_container_is_a_miss(container):
    victims = []

    class Clearing:
        def __eq__(self, other):
            for victim in victims:
                victim.clear()
            return True

    guard = sg.ValueMatchGuard(container([Clearing(), 1, 2]))
    victims.append(container([Clearing(), 1, 2]))
    assert not guard.check(victims[0])


@pytest.mark.parametrize(
    ("guard", "holds", "misses"),
    [
        (sg.LambdaGuard(lambda v: v[0]), [[1], "a"], [[0], [], None, [np.ones(2)]]),
        (sg.TypeMatchGuard(int), [1], [True, 1.0, int]),
        (sg.InstanceCheckGuard((int, str)), [1, True, ""], [1.0]),
        (sg.InstanceCheckGuard(int | None), [1, None], [""]),
        (sg.IdMatchGuard(None), [None], [0]),
        (sg.IdMatchGuard(Thing), [Thing], [Thing(), None]),
        (sg.LengthMatchGuard(2), ["ab", {1: 1, 2: 2}, np.ones((2, 3))], ["a", 2]),
        (sg.IntRangeMatchGuard(-1, 3), [-1, 3], [-2, 4, True, 1.0, np.int64(1), 2**64 - 1]),
        (sg.IntRangeMatchGuard(), [-(2**63), 2**63 - 1], [2**63, -(2**63) - 1]),
        (
            sg.AttributeMatchGuard(SimpleNamespace(a=1), "a"),
            [SimpleNamespace(a=1, b=2)],
            [SimpleNamespace(a=1.0), SimpleNamespace(a=2), None],
        ),
        (sg.GuardGroup([]), [None], []),
        (sg.GuardGroup([sg.TypeMatchGuard(str), sg.LengthMatchGuard(1)]), ["a"], ["ab", [1]]),
    ],
    ids=lambda value: value.get_guard_name() if isinstance(value, sg.GuardBase) else "",
)
def test_guard(guard, holds, misses):
    assert [guard.check(v) for v in holds + misses] == [True] * len(holds) + [False] * len(misses)
    assert guard.get_guard_name() == type(guard).__name__
    assert repr(guard).startswith(type(guard).__name__ + "(")


def test_groups_flatten():
    a, b, c = (sg.LengthMatchGuard(n) for n in range(3))
    assert sg.GuardGroup([sg.GuardGroup([a, sg.GuardGroup([b])]), c]).guards == [a, b, c]


def test_a_layer_must_be_the_same_and_in_the_same_mode():
    layer, twin = Thing(), Thing()
    layer.training = twin.training = True
    guard = sg.LayerMatchGuard(layer)
    assert guard.check(layer)
    assert not guard.check(twin)
    layer.training = False
    assert not guard.check(layer)


def test_a_weak_reference_stands_for_its_referent():
    thing = Thing()
    reference = weakref.ref(thing)
    guard = sg.WeakRefMatchGuard(reference)
    assert guard.check(thing)
    del thing
    assert not guard.check(None)
    assert not sg.WeakRefMatchGuard(reference).check(None)
    assert repr(guard) == "WeakRefMatchGuard(<dead>)"


@pytest.mark.parametrize("error", [KeyboardInterrupt, SystemExit])
def test_an_interrupt_passes_through(error):
    def interrupt(_):
        raise error

    with pytest.raises(error):
        sg.GuardGroup([sg.LambdaGuard(interrupt)]).check(1)
