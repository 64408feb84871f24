"""Ordinary Python that must compile whole. Each program takes a float array and its length."""

import bisect
import collections
import contextlib
import dataclasses
import enum
import functools
import heapq
import itertools
import math
import numbers
import operator

import numpy as np

PROGRAMS = []


def program(function):
    PROGRAMS.append(function)
    return function


# Generators and iterators


def positives(x):
    for value in x:
        if value > 0:
            yield value


def doubled(items):
    count = yield from (2 * item for item in items)
    yield 0.5 if count is None else count


@program
def generator_with_a_filter(x, n):
    total = 0.0
    for value in positives(x):
        total += value * value
    return total


@program
def delegating_generator(x, n):
    return list(doubled(positives(x)))


@program
def generator_expressions(x, n):
    return (
        sum(x[i] * x[i - 1] for i in range(n)),
        max(abs(v) for v in x),
        any(v > 1.5 for v in x),
        all(v < 9 for v in x),
        min((i for i in range(n) if x[i] > 0), default=-1),
    )


@program
def sum_of_python_floats(x, n):
    return sum(0.1 * i for i in range(n)), sum([1e100, float(n), -1e100])


@program
def generator_left_half_used(x, n):
    source = positives(x)
    first = next(source, None)
    for index, value in enumerate(source):
        if index == 2:
            return first, value, next(source, -1.0)
    return first


@program
def generator_dropped_inside_try(x, n):
    log = []

    def guarded():
        try:
            yield from x
        finally:
            log.append("closed")

    total = 0.0
    for value in guarded():
        total += value
    return total, log


@program
def mapped_and_zipped(x, n):
    low, high = map(abs, (x[0], x[1]))
    pairs = [a * b for a, b in zip(map(math.exp, x), filter(None, range(n)), strict=False)]
    return low, high, pairs


@program
def with_itertools(x, n):
    total = 0.0
    for i, j in itertools.product(range(n), range(3)):
        total += x[i] * j
    for i, j in itertools.combinations(range(n), 2):
        total += x[i] * x[j]
    steps = [b - a for a, b in itertools.pairwise(x)]
    running = list(itertools.accumulate(itertools.chain(x[:2], x[-2:]), max))
    return total, steps, running, list(itertools.islice(itertools.count(n, 2), 1, 7, 2))


class Countdown:
    def __init__(self, start):
        self.left = start

    def __iter__(self):
        return self

    def __next__(self):
        if self.left == 0:
            raise StopIteration
        self.left -= 1
        return self.left


@program
def iterator_class(x, n):
    total = 0.0
    for i in Countdown(n):
        total += x[i] * i
    return total


# Containers


@program
def breadth_first(x, n):
    seen, queue, order = {0}, collections.deque([0]), []
    while queue:
        node = queue.popleft()
        order.append(node)
        for other in ((2 * node + 1) % n, (3 * node + 2) % n):
            if other not in seen:
                seen.add(other)
                queue.append(other)
    return order, sorted(seen)


@program
def heap_of_tuples(x, n):
    heap = []
    for i in range(n):
        heapq.heappush(heap, (float(x[i]), i))
    total = 0
    while heap:
        _, index = heapq.heappop(heap)
        total = (total * 3 + index) % 1009
    return total


@program
def sorted_insertion(x, n):
    items = []
    for value in x:
        bisect.insort(items, float(value))
    return items, bisect.bisect_left(items, 0.0)


@program
def histogram_in_a_dict(x, n):
    counts = {}
    for value in x:
        key = int(value * 2)
        counts[key] = counts.get(key, 0) + 1
    weighted = 0
    for key, count in counts.items():
        weighted += key * count
    return counts, weighted, len(counts), 0 in counts


@program
def groups_in_a_defaultdict(x, n):
    groups = collections.defaultdict(list)
    for i in range(n):
        groups[i % 3].append(x[i])
    return {key: len(members) for key, members in groups.items()}


@program
def table_of_lists(x, n):
    table = [[0.0] * 3 for _ in range(n)]
    first = table[0]
    for i in range(n):
        for j in range(3):
            table[i][j] = x[i] * j + table[i - 1][j - 1]
    return table, first[1], first is table[0]


@program
def sorting_by_key(x, n):
    pairs = [(i, x[i]) for i in range(n)]
    pairs.sort(key=lambda pair: -pair[1])
    best = max(pairs, key=operator.itemgetter(0))
    return pairs, best, sorted(range(n), key=lambda i: x[i], reverse=True)


@program
def set_comprehension(x, n):
    return sorted({i * i % 7 for i in range(n)} | {1, 2})


# Classes


@dataclasses.dataclass(frozen=True, order=True)
class Vector:
    a: float
    b: float

    def __add__(self, other):
        return Vector(self.a + other.a, self.b + other.b)

    def __rmul__(self, factor):
        return Vector(factor * self.a, factor * self.b)

    def __neg__(self):
        return -1.0 * self

    def __abs__(self):
        return math.sqrt(self.a**2 + self.b**2)

    def __bool__(self):
        return bool(self.a > 0)


@program
def operator_methods(x, n):
    total, count = Vector(0.0, 1.0), 0
    for i in range(n):
        total += 0.5 * -Vector(float(x[i]), float(i))
        if total:
            count += 1
    return total.a, abs(total), count, total == Vector(1.0, 2.0), total != total


class Shape(enum.Enum):
    ROUND = 1
    FLAT = 2


class Base:
    __slots__ = ("gain",)

    def __init__(self, gain):
        self.gain = gain

    def apply(self, x):
        return x * self.gain


class Child(Base):
    __slots__ = ("_offset",)

    def __init__(self, gain):
        super().__init__(gain)
        self.offset = 1.0

    @property
    def offset(self):
        return self._offset

    @offset.setter
    def offset(self, value):
        self._offset = 2 * value

    def apply(self, x):
        return super().apply(x) + self.offset

    def __len__(self):
        return 3

    def __contains__(self, item):
        return item > self.gain


@program
def inheritance(x, n):
    child = Child(n)
    is_number = isinstance(n, numbers.Integral), isinstance(x, int | float)
    return child.apply(x), len(child), 99 in child, is_number, Shape.FLAT.value, Shape.ROUND.name


@program
def matching(x, n):
    out = []
    for item in (Vector(1.0, x[0]), (n, 2, 3), {"k": n}, Shape.FLAT, 2.5, None):
        match item:
            case Vector(a, b=b) if a > 0:
                out.append(a + b)
            case (first, *rest):
                out.append(first + len(rest))
            case {"k": value}:
                out.append(value)
            case Shape.FLAT | None:
                out.append(-1)
            case float(value):
                out.append(value)
    return out


def factorial(k):
    return 1 if k < 2 else k * factorial(k - 1)


@program
def callables(x, n):
    scaled = functools.partial(np.multiply, 2.0)
    return scaled(x), functools.reduce(operator.add, x, 0.0), factorial(6), f"{x[0]:.2f} of {n}"


# Exceptions


class Rejected(ValueError):
    pass


def checked(value):
    if value < 0:
        raise Rejected("negative", value)
    return value


@program
def exceptions_as_control_flow(x, n):
    total, rejected, visits = 0.0, 0, 0
    for value in x:
        try:
            total += checked(value)
        except Rejected as error:
            rejected += len(error.args)
            continue
        finally:
            visits += 1
    return total, rejected, visits


@contextlib.contextmanager
def noted(log):
    log.append("in")
    try:
        yield 2.0
    except Rejected:
        log.append("caught")
    finally:
        log.append("out")


@program
def context_managers(x, n):
    log = []
    with noted(log) as gain, contextlib.suppress(KeyError):
        x = x * gain
        x = x + {}["missing"]
    return x, log


@program
def chained_exceptions(x, n):
    try:
        try:
            checked(-abs(x[0]) - 1)
        except Rejected as error:
            raise KeyError(n) from error
    except KeyError as outer:
        caught = outer
    lines = []
    for error in (caught, caught.__cause__):
        lines.append(error.args)
    return lines, caught.__context__ is caught.__cause__


# Lifetimes


@program
def maybe_unbound_and_tagged(x, n):
    best = 0.0
    for i in range(n):
        if x[i] > best:
            best, where = x[i], i
    return best, where
