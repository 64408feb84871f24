"""What the short cuts on Python's containers must not change."""

import copy
import heapq
import random
from bisect import bisect_left, bisect_right
from collections import defaultdict, deque

import numpy as np
import pytest

from sot_runtime import jit, stats

ODD = [0, -1, 256, 257, 2**30 - 1, 2**30, -(2**30), 2**61 - 1, 2**61, -(2**63), 2**63 - 1]


def outcome(function, arguments):
    arguments = copy.deepcopy(arguments)
    try:
        return repr((function(*arguments), arguments))
    except Exception as error:
        return repr((error, arguments))


def agree(function, *calls):
    compiled = jit(function, fullgraph=True)
    for arguments in calls:
        assert outcome(compiled, arguments) == outcome(function, arguments)
    assert stats(compiled).compiles
    assert not stats(compiled).fallbacks


def test_a_shared_number_is_never_overwritten():
    def bump(items, table):
        before = items[:], dict.copy(table)
        for _ in range(40):
            for i in range(len(items)):
                items[i] += 7
                table[i] -= 9
        return before

    for start in (0.5, 250, 2**30 - 100, np.float32(1), np.int64(3)):
        agree(bump, ([start] * 70, dict.fromkeys(range(70), start + 400)))


def test_ints_of_every_size_are_read():
    agree(lambda items: [item // 2 for item in items], (ODD * 4,), ([*ODD * 4, 2**63, True],))


def test_equal_keys_of_other_classes_are_found():
    def look(table, members, keys):
        found = []
        for key in keys:
            found.append((table.get(key), key in table, key in members, (key, 1) in members))
            table[key, 2] = table.get((key, 2), 0) + 1
            members.add(key)
        return found

    stored = [*ODD, 5.0, True, np.int8(7), np.int64(9), (3, 1.0), (np.int64(4), 1), (8, 2), "a"]
    table, members = dict.fromkeys(stored + list(range(100, 170)), 1), set(stored)
    del table[120]
    members.remove(256)
    keys = [*ODD, *range(-3, 12), *range(110, 130)]
    agree(look, (table, members, keys), (table, members, np.array(keys)))


def test_heaps_and_searches_keep_cpythons_order():
    def shuffle(items):
        heap, taken = [], []
        for i, item in enumerate(items):
            heapq.heappush(heap, item)
            if i % 3 == 2:
                taken.append(
                    (heapq.heappop(heap), bisect_left(heap, item), bisect_right(heap, item))
                )
        return heap, taken

    rng = np.random.default_rng(0)
    numbers = [[int, float][i % 2](n) for i, n in enumerate(rng.integers(0, 9, 90))]
    numbers[40], numbers[50:52] = float("nan"), [2**53 + 1, 2.0**53]
    agree(shuffle, (numbers,), ([(n, "ab"[i % 2]) for i, n in enumerate(numbers)],))


@pytest.mark.parametrize(
    ("text", "container"),
    [
        ("c[i]", list(range(40))),
        ("c.pop(i - 20)", list(range(40))),
        ("c[-i], c[i : 2 * i - 30], ord(c[i]), c[i] < c[3], c[i] in 'é𝄞'", "aé𝄞z" * 10),
        ("c[i]", deque(range(40))),
        ("c[i, 1]", {(i, 1): i for i in range(70)}),
        ("c[i].append(i)", defaultdict(list)),
        ("heapq.heappop(c)", list(range(40))),
        ("c[i] + 1", [1, 2.5, np.float32(1)] * 13 + [None]),
        ("c[i - 3]", [(1, 2.0), (3, 4.0), (5, 6.0)]),
    ],
)
def test_errors_come_after_the_earlier_effects(text, container):
    source = f"def f(c, n, log):\n    for i in range(n): log.append(({text}))"
    exec(source, namespace := {"heapq": heapq})
    agree(namespace["f"], (container, 80, []))


def test_a_missing_key_is_caught_in_compiled_code():
    def count(items):
        counts = {}
        for item in items:
            try:
                counts[item] += 1
            except KeyError:
                counts[item] = 1
        return counts

    compiled, items = jit(count, fullgraph=True), [n * n % 11 for n in range(50)]
    assert compiled(items) == count(items)
    assert stats(compiled).side_exits == 0


def test_a_dict_in_a_list_may_be_known_by_another_route():
    def edit(rows, first):
        before = first.get(3), len(first)
        for i, row in enumerate(rows):
            row[3] = row.get(3, 0) + i + 1
        return before, first[3], len(first)

    rows = [{} for _ in range(40)]
    agree(edit, (rows, rows[5]))


def test_a_variable_that_never_settles_on_a_class():
    def best(items):
        high, last = 0, None
        for item in items:
            high = max(high, item)
            last = None if last == item else item
        return high, last

    items = [[int, float, float][n % 3](n // 2) for n in range(100)]
    agree(best, (items,), (items[:-1],))


def test_rounding_to_places():
    halves = [n / 200 for n in range(-300, 300)]
    items = [*halves, -1e-9, 2.0**52 / 100, 1e308, float("inf"), float("nan")]
    agree(lambda xs: [(round(x, 2), round(x, 0), round(x, 17)) for x in xs], (items,))


def test_the_random_module_gives_its_own_stream():
    def draw(own, count):
        total = 0.0
        for _ in range(count):
            total += random.random() * random.randint(1, 6) + own.gauss(0, 1) + own.choice((-1, 1))
        return total, own.getrandbits(63)

    results, compiled = [], jit(draw, fullgraph=True)
    for function in (compiled, draw):
        random.seed(0)
        results.append((function(random.Random(1), 101), random.random()))
    assert results[0] == results[1]
    assert stats(compiled).side_exits == 0
