"""Corners of Python's data model. Compiled code may leave them to CPython, but must not differ."""

import collections.abc
import copy
import functools
import operator
import sys
import threading
import warnings
from collections import Counter, OrderedDict, defaultdict
from typing import NamedTuple

import numpy as np
import pytest

import sot_runtime as sot
from sot_runtime._translate.core import in_graph
from sot_runtime._translate.core.muting import muted
from sot_runtime._translate.core.values import Const

CASES = []
X = np.arange(3.0)


def case(*calls):
    def register(function):
        CASES.append(pytest.param(function, calls or [()], id=function.__name__))
        return function

    return register


def outcome(function, arguments):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = function(*copy.deepcopy(arguments))
        except (TypeError, ValueError, OverflowError) as error:
            result = error
    return repr(result), [str(each.message) for each in caught]


class Thing:
    def __repr__(self):
        return "Thing()"

    def __radd__(self, other):
        return "reflected"

    def __iter__(self):
        yield 1


# Operators


@case((X,), (X[1],), (X * 1j,), (Thing(),), (np.str_("ab"),), ("ab",))
def a_reflected_sum_comes_before_extending_a_list(other):
    items = before = [1.0, 2.0, 3.0]
    items += other
    return items, len(before)


@case((2,))
def iconcat_edits_its_list(n):
    items = [1]
    operator.iconcat(items, [n])
    return len(items)


@case((1.0,))
def inverting_a_bool_may_warn(x):
    return ~(x > 0)


@case((1,))
def a_float_start_compensates_a_sum_of_ints(n):
    return sum([2**60, n, -(2**60)], 1.0)


class Flag(NamedTuple):
    level: int

    def __bool__(self):
        return self.level != 0


class Scaled(NamedTuple):
    size: int

    def __rmul__(self, factor):
        return factor * self.size


class Lenient(NamedTuple):
    size: int

    def __getattr__(self, name):
        return 1


@case((0,), (3,))
def named_tuples_keep_their_hooks(n):
    return "on" if Flag(n) else "off", 2 * Scaled(n), hasattr(Lenient(n), "anything")


class Wrapped(NamedTuple):
    size: int

    def __array__(self, dtype=None, copy=None):
        return np.ones(self.size)


@case((3,))
def a_named_tuple_may_say_what_array_it_is(n):
    return np.asarray(Wrapped(n)), np.sum(Wrapped(n))


@case((1,))
def str_takes_no_format(n):
    return str(ValueError(n), "")


# Classes


class Chained:
    @classmethod
    @property
    def size(cls):
        return 3


@case()
def a_class_method_may_wrap_a_property():
    return Chained.size == 3


class Open(type):
    def __subclasscheck__(cls, other):
        return True

    def __len__(cls):
        return len(cls.members)


class Registry(metaclass=Open):
    members = ()


@case()
def a_metaclass_decides_subclasses():
    return issubclass(int, Registry)


def test_a_metaclass_decides_truth_on_every_call(monkeypatch):
    compiled = sot.jit(lambda: 1 if Registry else 0)
    assert compiled() == 0
    monkeypatch.setattr(Registry, "members", (1,))
    assert compiled() == 1


class Bunch(dict):
    def __init__(self, **entries):
        super().__init__(entries)
        self.__dict__ = self


SETTINGS = Bunch(rate=2.0)


@case((X,))
def an_object_may_be_its_own_dict(x):
    return x * SETTINGS.rate


class Proxy:
    __class__ = int


PROXY = Proxy()


@case()
def a_pattern_believes_a_proxy():
    match PROXY:
        case int():
            return "int"
    return "other"


# Dicts and lists


@case((1.0,), (-1.0,))
def equal_keys_keep_their_classes(x):
    table = {1: 0} if x > 0 else {1.0: 0}
    return list(table)


@case((1.0, {}), (-1.0, {}))
def a_key_is_added_on_one_path(x, table):
    if x > 0:
        table["fit"] = np.polyfit(X, X, 1)
    return "fit" in table


@case((1.0, {}), (-1.0, {}))
def keys_are_added_in_two_orders(x, table):
    if x > 0:
        table["a"], table["b"] = 1, 2
    else:
        table["b"], table["a"] = 2, 1
    return list(table)


class Fives(collections.abc.Mapping):
    def __getitem__(self, key):
        return 5

    def __iter__(self):
        yield "ab"

    def __len__(self):
        return 1


@case((Fives(),))
def tables_take_a_mappings_entries(mapping):
    return Counter(mapping), OrderedDict(mapping)


@case(("ab",))
def a_dict_is_made_of_a_defaultdict_of_objects(key):
    table = defaultdict(int)
    table[key] = Thing()
    return dict(table)


BUCKETS = {key: [Thing()] for key in range(70)}


@case((BUCKETS[1], BUCKETS, np.array([1])))
def a_list_of_objects_is_edited_by_another_route(bucket, buckets, keys):
    buckets[keys[0]].append(bucket[0])
    return len(bucket)


# Iterators and callables


@case((range(2**70, 2**70 + 2),))
def a_range_may_pass_64_bits(span):
    return [n + 1 for n in span], len(span), list(reversed(span))


@case()
def closing_a_generator_may_give_its_result():
    def items():
        try:
            yield 1
        except GeneratorExit:
            return 5

    generator = items()
    next(generator)
    return generator.close()


@case((2,), (3,), (1,))
def unpacking_an_iterator_does_not_count_it(n):
    first, second = (2 * i for i in range(n))
    return first, second


@case(({1},))
def an_iterator_has_its_class(members):
    return type(iter(members))


@case()
def an_ellipsis_is_a_default_like_any_other():
    return max([], key=abs, default=...), functools.reduce(max, [], ...)


if hasattr(functools, "Placeholder"):
    SECOND_GIVEN = functools.partial(lambda *given: given, functools.Placeholder, 2)

    @case((1,))
    def a_placeholder_is_filled(n):
        return SECOND_GIVEN(n), functools.partial(divmod, functools.Placeholder, 2)(n)


# Exceptions


@case()
def a_cause_suppresses_the_context():
    error = ValueError()
    error.__cause__ = KeyError()
    return error.__suppress_context__


@case((1,))
def raising_again_makes_no_cycle_of_contexts(n):
    try:
        try:
            raise KeyError(n)
        except KeyError as first:
            try:
                raise ValueError
            except ValueError:
                raise first  # noqa: B904
    except KeyError as error:
        return error.__context__, error.__context__.__context__


class Detailed(Exception):
    @sot.jit
    def __init__(self, detail):
        self.detail = detail


class Done(StopIteration):
    def __init__(self, detail):
        self.detail = detail


class Terse(Exception):
    args = ()


@case((1,))
def exceptions_keep_their_overrides(n):
    return hasattr(Detailed(n), "detail"), Done(n).value, Terse(n).args


class Sized:
    def __init__(self, size):
        self.size = size

    def __len__(self):
        return self.size


@case((3,), (sys.maxsize,), (sys.maxsize + 1,), (-(2**70),))
def a_length_must_fit_an_index(n):
    return len(Sized(n))


@case((3,), (2**70,))
def so_must_a_length_that_decides_truth(n):
    return not Sized(n)


class Slotted:
    __slots__ = ("x", "y")

    def __init__(self, x):
        self.x, self.y = x, -x


class Aliased(Slotted):
    __slots__ = ()
    alias = Slotted.x


class Borrowing:
    x = Slotted.x


@case((Aliased(1),))
def a_slot_may_have_a_second_name(outside):
    seen = []
    for each in (outside, Aliased(2)):
        each.alias = 5
        seen.append(each.x)
        each.x = 7
        seen.append(each.alias)
    return seen


@case((1,))
def a_slot_of_another_class_does_not_apply(n):
    made = Borrowing()
    made.x = n
    return made.x


def test_a_slot_that_is_rebound_is_noticed():
    class Rebound(Slotted):
        __slots__ = ()

    compiled = sot.jit(lambda each: each.x)
    assert compiled(Rebound(1)) == 1
    assert not sot.stats(compiled).breaks
    Rebound.x = Slotted.y
    assert compiled(Rebound(1)) == -1


@pytest.mark.parametrize(("function", "calls"), CASES)
def test_it_does_what_cpython_does(function, calls):
    compiled = sot.jit(function)
    for arguments in calls:
        assert outcome(compiled, arguments) == outcome(function, arguments)
    assert sot.stats(compiled).compiles


# What the translator tries for itself


def test_the_time_is_not_a_constant():
    assert in_graph.fold(np.datetime64, [Const("now")], {}) is None
    assert in_graph.fold(np.datetime64, [Const("2020-01-01")], {}) is not None


def test_compiling_does_not_repeat_a_warning_that_was_shown():
    compiled = sot.jit(lambda x: np.cov(x) + abs(-1))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        for _ in range(2):
            warnings.warn("once", stacklevel=1)
            compiled(X)
    assert sot.stats(compiled).compiles == len(caught) == 1


@pytest.mark.parametrize("errors", ["raise", "ignore"])
def test_a_trial_leaves_the_warnings_of_other_threads_alone(errors):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        before = list(warnings.filters)
        with muted(errors):
            other = threading.Thread(target=warnings.warn, args=("theirs",))
            other.start()
            other.join()
        assert warnings.filters == before
    assert [str(each.message) for each in caught] == ["theirs"]
