"""Containers, comprehensions, builtins, unpacking and expression syntax."""

import collections
import dataclasses
import math

import numpy as np


def vec(n=4):
    return np.arange(1.0, n + 1)


def attempt(fn, *args):
    try:
        return fn(*args)
    except Exception as error:
        return type(error).__name__, str(error)


def case_whole_returned_literals_are_fresh_each_call(jit):
    @jit
    def f(x):
        return x + 1, [1, 2, 3], {"tags": []}, np.zeros(2)

    _, items, table, zeros = f(vec())
    for _ in range(2):
        items.append(4)
        table["tags"].append("old")
        zeros += 1
        _, items, table, zeros = f(vec())
    return items, table, zeros


def case_whole_sharing_and_cycles_in_the_result_survive(jit):
    @jit
    def f(x, given):
        y = x * 2
        row = [y]
        out = {"rows": [row] * 2, "y": y, "twin": x * 2, "given": given}
        out["self"] = out
        return out

    seen = []
    for given in ([1], [1]):
        o = f(vec(), given)
        seen.append(
            [
                o["rows"][0] is o["rows"][1],
                o["rows"][0][0] is o["y"],
                o["twin"] is o["y"],
                o["given"] is given,
                o["self"] is o,
                o["y"],
            ]
        )
    return seen


def case_whole_comprehension_variable_does_not_leak(jit):
    @jit
    def f(x):
        i = x * 100
        grid = [x[i] * j for i in range(3) for j in range(i + 1) if (i + j) % 2 == 0]
        named = {f"p{x}": i + x for x in (1, 2)}
        return grid, named, i, x

    return f(vec()), f(vec() + 1)


def case_whole_walrus_escapes_the_comprehension(jit):
    @jit
    def f(x, n):
        run = x * 0
        steps = [(run := run * 2 + x) for _ in range(n)]
        return steps, run, (y := run + 1) * y

    return f(vec(), 3), f(vec() + 1, 3), f(vec(), 0)


def case_whole_dict_keys_that_compare_equal_collapse(jit):
    @jit
    def f(x):
        table = {1: x, "a": x + 1, 1.0: x * 2, True: x * 3}
        merged = {"a": -x, **table} | {"z": x, 1: x * 4}
        merged.setdefault("z", x * 9)
        return table, merged, merged.popitem()

    return f(vec()), f(vec() + 1)


def case_whole_starred_and_nested_unpacking(jit):
    @jit
    def f(m, extra):
        head, *middle, (a, b) = m * 2
        first, *rest = *extra, a - b
        return head, middle, first, rest, (*middle, *head)

    m = vec(8).reshape(4, 2)
    return f(m, (1.0,)), f(m + 1, (1.0,)), f(m[:2], ())


def case_unpacking_the_wrong_number_of_rows(jit):
    @jit
    def f(m):
        xs, ys = m * 2
        return xs - ys

    return [attempt(f, vec(2 * n).reshape(n, 2)) for n in (2, 2, 3, 1, 0, 2)]


def case_whole_assignment_targets_bind_left_to_right(jit):
    @jit
    def f(x):
        slots, i = [x, x + 1, x + 2], 0
        i, slots[i] = 2, x * 10
        slots[0], slots[1] = slots[1], slots[0]
        j = slots[j] = 1
        y = x * 2
        y[0], y[3] = y[3], y[0]
        return slots, i, y

    return f(vec()), f(vec() + 1)


def case_whole_list_plus_equals_aliases_but_tuple_does_not(jit):
    @jit
    def f(x, items):
        before = items
        items += (x * 2,)
        return len(before), before is items, np.stack(items)

    mine, fixed = [vec()], (vec(),)
    return f(vec(), mine), f(vec(), fixed), f(vec(), [vec()]), mine, fixed


def case_whole_list_slice_assignment_and_deletion(jit):
    @jit
    def f(x):
        items = [x * k for k in range(6)]
        snapshot = items[:]
        items[1:3] = [-x]
        del items[::2]
        items.insert(-1, x + 0.5)
        items.insert(99, items.pop(0))
        return items, snapshot[-1:1:-2], snapshot[10:]

    return f(vec()), f(vec() + 1)


def case_whole_and_or_return_operands_and_short_circuit(jit):
    log = []

    def note(tag, value):
        log.append(tag)
        return value

    @jit
    def f(x, scale, names):
        inside = note("a", 0) < note("b", len(names)) < note("c", 2)
        return x * (scale or note("default", 5)), names and x + 1, inside

    return [f(vec(), 0, []), f(vec(), 0.5, ["n"]), f(vec(), None, ["n", "m"]), f(vec(), 0, [])], log


def case_whole_python_min_max_keep_first_tie_and_order_nan(jit):
    @jit
    def f(x):
        y = x * 2
        return (
            max(y[0], y[1]),
            max(y[1], y[0]),
            min(y[0], y[1]),
            min(y[1], y[0]),
            x * max(1, 1.0, True),
        )

    return [f(np.array(pair)) for pair in ([1.0, 2.0], [np.nan, 2.0], [3.0, np.nan])], f(
        np.arange(2)
    )


def case_whole_python_rounding_on_scalar_arguments(jit):
    @jit
    def f(x, t):
        return x * round(t), int(t), math.floor(t), math.ceil(t), t % 2, t // 2, divmod(t, -2)

    return [f(np.arange(3), t) for t in (0.5, 1.5, 2.5, -2.5)]


def case_sorting_by_an_array_valued_key_is_stable(jit):
    @jit
    def f(parts):
        order = sorted(parts, key=lambda name: (parts[name] * 2).sum(), reverse=True)
        return order, np.concatenate([parts[name] for name in order])

    a, b = vec(2), vec(2)[::-1]
    return (
        f({"p": a, "q": b, "r": a * 3}),
        f({"p": a, "q": b * 9, "r": b}),
        f({"p": a, "q": a, "r": a}),
    )


def case_fstring_shows_this_calls_values(jit):
    @jit
    def f(x, width):
        mean = (x * 2).mean()
        return f"{mean=:.2f}|{x.shape}|{mean:>{width}.1f}|{mean!r}|{x + 1}", "%d:%s" % (
            mean,
            x.dtype,
        )

    return f(vec(), 6), f(vec() + 1, 6), f(vec(3), 9)


def case_whole_match_on_sequences_mappings_and_classes(jit):
    @dataclasses.dataclass
    class Shift:
        by: float

    @jit
    def f(x, op):
        match op:
            case Shift(by) if by > 0:
                return x + by
            case ["scale", k, *more]:
                return x * k + len(more)
            case {"power": p, **others}:
                return x**p - len(others)
            case True:
                return -x
            case _:
                return x * 0

    return [
        f(vec(), op)
        for op in (Shift(1.0), Shift(-1.0), ("scale", 2, 0), {"power": 2, "z": 0}, True, 1)
    ]


def case_whole_defaultdict_read_inserts_the_key(jit):
    @jit
    def f(x, groups, name):
        groups[name].append(x * 2)
        return x * len(groups["unused"]) + len(groups) + ("never" in groups)

    groups = collections.defaultdict(list)
    return [f(vec(), groups, name) for name in "aba"], dict(groups)


def case_whole_dict_and_list_subclass_overrides_are_honoured(jit):
    class Doubling(dict):
        def __getitem__(self, key):
            return dict.__getitem__(self, key) * 2

    class Backwards(list):
        def __iter__(self):
            return iter(self[::-1])

    @jit
    def f(x, table, items):
        a, b = items
        return x * table["k"] + table.get("k") + a - b

    return (
        f(vec(), {"k": 3.0}, [1, 2]),
        f(vec(), Doubling(k=3.0), [1, 2]),
        f(vec(), {"k": 3.0}, Backwards([1, 2])),
    )


def case_set_iteration_order_matches_the_interpreter(jit):
    @jit
    def f(x, picks):
        for k in {8, 1, 16, 3} | picks:
            x = x * 2 + k
        return x, [k for k in picks]

    return f(vec(), set([0, 8])), f(vec(), set([8, 0])), f(vec(), set([0, 8]))


def case_membership_tests_identity_before_array_equality(jit):
    @jit
    def f(x, items):
        return x * 2 if x in items else x * 3

    x = vec()
    return f(x, [x]), f(x, []), attempt(f, x, [vec()]), f(vec(1), [vec(1)]), f(vec(1), [-vec(1)])
