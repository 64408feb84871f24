"""Corners of the translator: iterators, identity, dead locals, aliases and hidden user code."""

import collections
import math
import warnings
import weakref

import numpy as np

GAIN = 2.0


def vec(n=4):
    return np.arange(1.0, n + 1)


def outcome(function, *args):
    try:
        return function(*args)
    except Exception as error:
        return repr(error)


def case_exhausted_iterator_stays_exhausted(jit):
    @jit
    def f(x):
        items = [x, x + 1]
        it = iter(items)
        total = sum(it)
        items.append(x + 2)
        return total, next(it, None)

    return f(1.0)


def case_dict_grows_under_a_named_iterator(jit):
    @jit
    def f(x):
        table = {"a": x}
        it = iter(table)
        table["b"] = x
        return next(it), next(it)

    return outcome(f, 1.0)


def case_dict_grows_under_enumerate(jit):
    @jit
    def f(table):
        for i, key in enumerate(table):
            if i < 2:
                table[key + "x"] = i
        return table

    return outcome(f, {"a": 1})


def case_dict_shrinks_at_a_break_in_its_loop(jit):
    @jit
    def f(table):
        seen = []
        for key in table:
            seen.append(key)
            table.popitem()
        return seen

    return outcome(f, {"a": 1, "b": 2, "c": 3})


def case_list_shrinks_under_reversed_at_a_break(jit):
    @jit
    def f(items):
        seen = []
        for item in reversed(items):
            seen.append(item)
            items.remove(items[0])
            items.remove(items[0])
        return seen

    return outcome(f, [1, 2, 3, 4, 5, 6])


def case_one_iterator_in_two_places_across_a_break(jit):
    @jit
    def f(x):
        out = []
        for a, b in zip(*[iter(x)] * 2):
            print(a)
            out.append(a * b)
        return out

    return f(vec(6)), f(vec(40))


def case_locals_after_a_branch(jit):
    @jit
    def f(x):
        if x[0] > 0:
            sign = 1.0
        else:
            sign = -1.0
        return "{sign}".format(**locals())

    return outcome(f, vec()), outcome(f, -vec())


def case_eval_after_a_loop(jit):
    @jit
    def f(x):
        for i in range(len(x)):
            last = x[i]
        return eval("last + i")

    return outcome(f, vec(40))


def case_locals_after_a_side_exit(jit):
    @jit
    def f(n):
        name = "kept"
        big = n * n
        return sorted(locals().items())

    return f(3), f(2**62)


def case_unused_local_keeps_its_object_alive_after_a_branch(jit):
    class Resource:
        pass

    @jit
    def f(x):
        held = Resource()
        ref = weakref.ref(held)
        if x[0] > 0:
            x = x + 1
        return x, ref() is not None

    return f(vec())


def case_unused_local_with_a_finaliser_outlives_a_branch(jit):
    log = []

    class Guard:
        def __del__(self):
            log.append("released")

    @jit
    def f(x):
        guard = Guard()
        for i in range(len(x)):
            if x[i] > 2:
                x[i] = 0
        print(log)
        return x

    return f(vec(40)), log


def case_nan_is_found_by_identity(jit):
    @jit
    def f(x):
        y = x * 2.0
        return y in [y], [y] == [y], (y, 1) == (y, 1), [1.0, y].count(y)

    return f(math.nan), f(1.0)


def case_tuple_keeps_its_identity_through_a_merge(jit):
    @jit
    def f(a, b, x):
        chosen = a if x > 0 else b
        return chosen is a, chosen is b, chosen

    a, b = (1.0, 2.0), (3.0, 4.0)
    return f(a, b, 1.0), f(a, b, -1.0), f(a, b, 1.0)[2] is a


def case_tuple_made_here_is_itself(jit):
    @jit
    def f(x):
        best = start = (x, x + 1)
        if x > 3:
            best = (x, x + 2)
        return best is start

    return f(1.0), f(5.0)


def case_string_argument_keeps_its_identity(jit):
    f = jit(lambda a, b: (a is b, a == b))
    one, other = "".join(["a", "b"]), "".join(["a", "b"])
    return f(one, one), f(one, other)


def case_equal_keys_of_unlike_types(jit):
    @jit
    def f(table, key):
        table[key] = 5
        return list(table), [type(k).__name__ for k in table]

    return f({1: 0}, 1.0), f({1.0: 0}, 1.0), f({True: 0}, 1), f({1: 0}, 1), f({}, 0.0), f({}, -0.0)


def case_dict_keys_are_guarded_by_type(jit):
    f = jit(lambda table: [key * 2 for key in table])
    return f({1: 0}), f({1.0: 0}), f({True: 0}), f({np.int8(1): 0})


def case_shape_assigned_through_an_alias(jit):
    @jit
    def f(a, b):
        before = b.shape
        a.shape = (2, 2)
        return before, b.shape, b * 2

    x = vec()
    return outcome(f, x, x)


def case_overwriting_an_entry_runs_a_finaliser(jit):
    state = {"closed": 0}

    class Handle:
        def __del__(self):
            state["closed"] += 1

    @jit
    def f(table):
        before = state["closed"]
        table["h"] = None
        return before, state["closed"]

    return f({"h": Handle()})


def case_list_chosen_at_run_time_is_the_same_list(jit):
    @jit
    def f(x):
        low, high = [], []
        for value in x:
            (low, high)[int(value > 2)].append(value)
        return len(low), len(high), low

    return f(vec(40)), f(vec(3))


def case_list_returned_by_max_is_the_same_list(jit):
    @jit
    def f(x):
        a, b = [x], [x + 1]
        max(a, b).append(7.0)
        return len(a), len(b)

    return f(1.0)


def case_dict_reached_through_a_long_list(jit):
    @jit
    def f(rows, first, i):
        before = first["n"]
        rows[i]["n"] += 1
        return before, first["n"]

    rows = [{"n": k} for k in range(40)]
    return f(rows, rows[0], 0), f(rows, rows[0], 1), f(rows, rows[0], 0)


def case_list_reached_through_a_long_list(jit):
    @jit
    def f(rows, first, i):
        before = len(first)
        rows[i].append(1)
        return before, len(first)

    rows = [[k] for k in range(40)]
    return f(rows, rows[0], 0), f(rows, rows[0], 1), f(rows, rows[0], 0)


def case_instance_dict_passed_beside_its_instance(jit):
    class Point:
        pass

    @jit
    def f(point, table):
        table["x"] = 5.0
        return point.x

    p = Point()
    p.x = 1.0
    return f(p, {"x": 0.0}), f(p, vars(p))


def case_globals_passed_as_a_dict(jit):
    @jit
    def f(table):
        before = GAIN
        table["GAIN"] = 9.0
        return before, GAIN

    return f({}), f(globals())


def case_instance_made_here_and_its_vars(jit):
    class Point:
        def __init__(self, x):
            self.x = x

    @jit
    def f(x):
        p = Point(x)
        p.__dict__["x"] = 3.0
        return p.x

    return f(1.0)


def case_class_assigned_to_an_instance(jit):
    class A:
        k = 1

    class B:
        k = 2

    @jit
    def f(a):
        before = a.k
        a.__class__ = B
        return before, a.k

    return f(A())


def case_init_returns_a_value(jit):
    class Odd:
        def __init__(self, x):
            return x

    return outcome(jit(lambda x: Odd(x) and 1), 1.0)


def case_property_raises_attribute_error_into_getattr(jit):
    class Lazy:
        @property
        def value(self):
            return self.missing_part.real

        def __getattr__(self, name):
            if name == "value":
                return 4.0
            raise AttributeError(name)

    return outcome(jit(lambda o: o.value * 2), Lazy())


def case_named_tuple_subclass_overrides_operators(jit):
    class Vector(collections.namedtuple("Vector", "x y")):
        __slots__ = ()

        def __add__(self, other):
            return Vector(self.x + other.x, self.y + other.y)

        def __mul__(self, k):
            return Vector(self.x * k, self.y * k)

        def __bool__(self):
            return bool(self.x or self.y)

    f = jit(lambda a, b: (a + b, a * 2, bool(b)))
    return f(Vector(1.0, 2.0), Vector(0.0, 0.0))


def case_isinstance_honours_a_class_property(jit):
    class Proxy:
        @property
        def __class__(self):
            return float

    return jit(lambda p: (isinstance(p, float), p.__class__.__name__))(Proxy())


def case_reflected_operator_of_a_subclass_goes_first(jit):
    class Metres(float):
        def __radd__(self, other):
            return "reflected"

    return jit(lambda a, b: a + b)(1.0, Metres(2.0))


def case_extremes_keep_the_first_of_equals(jit):
    f = jit(lambda a, b: (max(a, b), min(a, b), max([b, a]), sum([a, b])))
    pairs = (
        (0, 0.0),
        (0.0, -0.0),
        (True, 1),
        (math.nan, 1.0),
        (np.float32(1), 1.0),
        (2**53 + 1, 2.0**53),
    )
    return [f(*pair) for pair in pairs]


def case_large_ints_against_floats(jit):
    f = jit(lambda a, b: (a == b, a < b, a > b, a / 3, a / (a - 2), float(a), a * 1.0, a // b))
    return f(2**53 + 1, 2.0**53), f(2**63 - 1, 2.0**63), f(-(2**63), -(2.0**63))


def case_divmod_warns_once(jit):
    f = jit(lambda a, b: divmod(a, b))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        got = f(np.float64(1), np.float64(0)), f(np.int64(1), np.int64(0))
    return got, [str(w.message) for w in caught]


def case_ranges_at_the_ends_of_64_bits(jit):
    @jit
    def f(start, stop, step):
        r = range(start, stop, step)
        return [i for i in r], [i for i in reversed(r)], len(r)

    top = 2**63 - 1
    return f(0, 5, 2), f(top - 3, top, 2), f(-top + 2, -top - 1, -2), f(-top, top, top)


def case_list_extended_by_itself_and_by_an_array(jit):
    @jit
    def f(items, x):
        items += items
        items.extend(x)
        items.extend(iter(items[:2]))
        return items

    return f([1, 2], vec(2)), f([1], vec(20))


def case_closures_made_in_a_loop_share_a_cell(jit):
    @jit
    def f(n):
        made = []
        for i in range(n):
            made.append(lambda k=i: (i, k))
        i = -1
        return [g() for g in made]

    return f(3), f(40)


def case_previous_trips_int_is_not_this_trips(jit):
    @jit
    def f(x):
        previous, same = -1, 0
        for i in range(len(x)):
            count = len(np.nonzero(x > x[i])[0])
            same += count == previous
            same += 10 * (count + 1 == previous)
            previous = count
        return same

    return f(np.array([1.0, 1, 2, 3, 3] * 8))


def case_previous_trips_array_has_its_own_size(jit):
    @jit
    def f(x):
        previous, total = x[x > 38], 0.0
        for i in range(len(x)):
            current = x[x > 39 - i % 2]
            total += (current + previous).sum() + len(previous)
            previous = current
        return total

    return f(vec(40))


def case_array_shrinks_until_it_broadcasts(jit):
    @jit
    def f(x, y):
        out = []
        while len(x):
            x = x[1:]
            if len(x) in (1, len(y)):
                out.append(x + y)
        return out

    return f(vec(20), vec(18)), f(vec(5), vec(3))


def case_small_arrays_of_earlier_trips_stay_distinct(jit):
    @jit
    def f(n):
        older = old = np.zeros(3)
        rows = []
        for i in range(n):
            new = old + older[::-1] + i
            rows.append(new[1:])
            older, old = old, new
            older[0] += 1
        return older, old, rows

    return f(0), f(1), f(5)


def case_small_array_escapes_and_is_written_later(jit):
    @jit
    def f(table, x):
        y = np.zeros(3)
        view = y[1:]
        table["y"] = y
        view[0] = x
        table["y"][2] = 7.0
        return view.sum(), view.base is y

    table = {}
    return f(table, 2.0), table


def case_library_call_returns_its_argument(jit):
    @jit
    def f(x):
        y = x * 2
        before = y + 1
        np.atleast_1d(y)[0] = 50.0
        np.squeeze(y)[1] = 60.0
        y.real[2] = 70.0
        y.flat[3] = 80.0
        return before, y + 1

    return f(vec()), f(vec(40))


def case_flags_change_between_writes(jit):
    @jit
    def f(x):
        x[0] = 5.0
        x.flags.writeable = False
        x[1] = 6.0

    x = vec()
    return outcome(f, x), x


def case_error_state_changes_inside(jit):
    @jit
    def f(x):
        a = 1 / x
        old = np.seterr(divide="raise")
        try:
            return a, 2 / x
        finally:
            np.seterr(**old)

    return outcome(f, vec(20) - 1)


def case_text_of_a_constant_follows_the_print_options(jit):
    f = jit(lambda: repr(np.float64(0.5)))
    first = f()
    with np.printoptions(legacy="1.25"):
        return first, f()


def case_star_call_with_bad_keywords(jit):
    def g(a, **rest):
        return a, rest

    f = jit(lambda first, second: g(**first, **second))
    return (
        outcome(f, {"a": 1}, {"a": 2}),
        outcome(f, {"a": 1}, {3: 2}),
        f({"z": 1}, {"a": 2, "b": 3}),
    )


def case_default_list_is_shared_between_calls(jit):
    def collect(x, into=[]):
        into.append(x)
        return len(into)

    f = jit(lambda x: collect(x) + collect(x))
    return [f(1.0) for _ in range(5)]


def case_unbound_after_an_empty_loop(jit):
    @jit
    def f(n):
        for i in range(n):
            last = i
        del last
        return n

    return f(2), outcome(f, 0)


def case_unpacking_too_many_consumes_one_more(jit):
    @jit
    def f(items):
        it = iter(items)
        try:
            a, b = it
        except ValueError:
            return list(it)

    return f([1, 2, 3, 4, 5])


def case_zip_stops_after_taking_from_the_first(jit):
    @jit
    def f(x, y):
        it = iter(x)
        total = 0.0
        for a, b in zip(it, y):
            total += a * b
        return total, next(it)

    return f(vec(40), vec(20)), f(vec(5), vec(2))


def case_error_in_the_second_of_two_writes(jit):
    @jit
    def f(x, y, log):
        x += 1
        log.append(1)
        y += x
        log.append(2)

    x, y, log = vec(20), vec(20), []
    f(x, y, log)
    y.flags.writeable = False
    return outcome(f, x, y, log), outcome(f, x, vec(19), log), x, log


def case_sum_of_arrays_fails_halfway(jit):
    f = jit(lambda a, b, c: sum([a, b, c]))
    big = np.full(20, 1e308)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        got = f(big, big, vec(20)), outcome(f, big, big, vec(21))
    return got, len(caught)


def case_zero_dimensional_array_is_updated_in_place(jit):
    @jit
    def f(a):
        b = a
        b += 1
        c = a * 1
        c += 1
        return a, b is a, c, a[()], a[...]

    return f(np.array(1.0))


def case_mutable_tuple_member_after_a_failed_update(jit):
    @jit
    def f(pair):
        pair[0] += 1

    pair = (vec(), 2)
    return outcome(f, pair), pair


def case_bools_do_arithmetic_as_ints(jit):
    @jit
    def f(x):
        a, b = x > 0, x > 5
        return a + b, -a, a & b, a | 2, a * 1.5, a**b, a // True, abs(a), +a, [4, 5][a], a << a

    return f(1.0), f(7)


def case_scalar_changes_class_in_a_loop(jit):
    @jit
    def f(x, y):
        total = 0
        for i in range(len(x)):
            if x[i] > 30:
                total += x[i]
        return total, y * total, type(total).__name__

    small = vec().astype(np.float32)
    return f(vec(20), small), f(vec(40), small), f(vec(40).astype(int), small.astype(np.int8))


def case_tagged_scalar_divides_by_zero_in_its_own_way(jit):
    @jit
    def f(x, k):
        s = 1.0 if k > 0 else x[0]
        return s / (k - k)

    return outcome(f, vec(), 1.0), outcome(f, vec(), -1.0)


def case_bound_method_of_a_list_outlives_a_merge(jit):
    @jit
    def f(x):
        a, b = [], []
        add = a.append
        for value in x:
            add(value)
            if value > 20:
                add = b.append
        return len(a), len(b)

    return f(vec(40))


def case_two_lists_swap_in_a_loop(jit):
    @jit
    def f(a, b, n):
        for i in range(n):
            a.append(i)
            a, b = b, a
        return a, b

    same = [0]
    return f([0], [1], 5), f(same, same, 4), f([0], [1], 2)


def case_list_holds_itself(jit):
    @jit
    def f(x, n):
        items = [x]
        pair = (items, x)
        items.append(pair)
        for _ in range(n):
            x += 1
        return pair

    pair = f(1.0, 3)
    return pair[0][1] is pair, pair[1]


def case_slices_of_odd_kinds(jit):
    f = jit(lambda x, a, b, c: x[a:b:c] * 2)
    bounds = (
        (1, 3, 1),
        (-99, 99, -1),
        (99, -99, -2),
        (2**63 - 1, -(2**63), -(2**63)),
        (0, 4, 0),
        (True, 3, 2**62),
    )
    return [outcome(f, vec(20), *bound) for bound in bounds]
