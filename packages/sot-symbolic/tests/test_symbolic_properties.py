"""Random expression trees, checked against plain integer arithmetic at every point of a grid."""

import itertools
import operator
import random
from types import SimpleNamespace

import pytest

from sot_symbolic import (
    Answer,
    ArgSourceCtx,
    Broadcast,
    Constraints,
    ContradictionError,
    DimExpr,
    Max,
    Min,
)

NAMES = ("a", "b", "c")
GRID = [dict(zip(NAMES, p, strict=True)) for p in itertools.product(range(-3, 5), repeat=3)]
seeds = pytest.mark.parametrize("seed", range(8))


def broadcast(x, y):
    if x != y and 1 not in (x, y):
        raise ValueError
    return y if x == 1 else x


ARITHMETIC = [operator.add, operator.sub] * 2 + [operator.mul, operator.floordiv, operator.mod]
OPERATIONS = [(op, op) for op in ARITHMETIC] + [(max, Max), (min, Min), (broadcast, Broadcast)]


def random_expr(rng, depth):
    """An expression, and its unsimplified value at each point (None where undefined)."""
    if depth == 0 or rng.random() < 0.15:
        if rng.random() < 0.4:
            value = rng.randint(-4, 6)
            return DimExpr.of(value), [value] * len(GRID)
        name = rng.choice(NAMES)
        return DimExpr.symbol(name), [point[name] for point in GRID]
    plain, symbolic = rng.choice(OPERATIONS)
    (x, xs), (y, ys) = random_expr(rng, depth - 1), random_expr(rng, rng.randrange(depth))
    if rng.random() < 0.2:
        x, xs, y, ys = y, ys, x, xs
    values = [attempt(plain, *pair) for pair in zip(xs, ys, strict=True)]
    if all(value is None for value in values):
        return x, xs
    return symbolic(x, y), values


def attempt(operation, x, y):
    try:
        return None if x is None or y is None else operation(x, y)
    except (ZeroDivisionError, ValueError):
        return None


def defined(values, points=None):
    return [i for i in (range(len(GRID)) if points is None else points) if values[i] is not None]


def random_constraints(rng):
    """Constraints, and the points of the grid that satisfy them."""
    facts, points = Constraints(), range(len(GRID))
    for _ in range(rng.randrange(5)):
        (x, xs), (y, ys) = random_expr(rng, rng.randrange(3)), random_expr(rng, rng.randrange(2))
        candidates = defined(xs, defined(ys, points))
        low = rng.randint(-3, 3)
        high = rng.choice([None, low + rng.randrange(5)])
        kind = rng.choice(["bounds", "bounds", "equal", "broadcastable"])
        arguments = (x, low, high) if kind == "bounds" else (x, y)
        if kind == "bounds":
            kept = [i for i in candidates if low <= xs[i] and (high is None or xs[i] <= high)]
        elif kind == "equal":
            kept = [i for i in candidates if xs[i] == ys[i]]
        else:
            kept = [i for i in candidates if xs[i] == ys[i] or 1 in (xs[i], ys[i])]
        trial = facts.copy()
        try:
            getattr(trial, f"add_{kind}")(*arguments)
        except ContradictionError:
            assert not kept, (kind, arguments)
        if kept:
            facts, points = trial, kept
    return facts, points


def within(bounds, value):
    lower, upper = bounds
    return (lower is None or lower <= value) and (upper is None or value <= upper)


def some(rng, points):
    return rng.sample(points, min(len(points), 40))


@seeds
def test_the_canonical_form_keeps_values_and_parses_back(seed):
    rng = random.Random(seed)
    for _ in range(150):
        expr, values = random_expr(rng, 4)
        parsed = DimExpr.parse(str(expr))
        assert parsed == expr
        assert hash(parsed) == hash(expr)
        printed = compile(str(expr), "<printed>", "eval")
        functions = {"Max": max, "Min": min, "Broadcast": lambda *x: Broadcast(*x).constant}
        bounds = expr.range(dict.fromkeys(NAMES, (-3, 4)))
        for i in some(rng, defined(values)):
            assert expr.evaluate(GRID[i]) == values[i], (expr, GRID[i])
            assert eval(printed, functions, GRID[i]) == values[i], (expr, GRID[i])
            assert within(bounds, values[i]), (expr, GRID[i])


@seeds
def test_substituting_in_steps_keeps_values(seed):
    rng = random.Random(seed)
    for _ in range(40):
        expr, values = random_expr(rng, 4)
        for i in some(rng, defined(values))[:5]:
            partial = expr
            for name, value in GRID[i].items():
                partial = partial.substitute({name: value})
            assert partial == values[i], (expr, GRID[i])


@seeds
def test_ring_and_lattice_laws_hold_structurally(seed):
    rng = random.Random(seed)
    for _ in range(40):
        x, y, z = (random_expr(rng, 2)[0] for _ in range(3))
        assert (x + y) + z == x + (z + y)
        assert (x * y) * z == x * (z * y)
        assert x * (y - z) == x * y - z * x
        assert Max(Max(x, y), z) == Max(x, Max(z, y))
        assert Min(Min(x, y), x) == Min(y, x)


@seeds
def test_answers_are_never_wrong(seed):
    rng = random.Random(seed)
    claims = {
        "equal": operator.eq,
        "less_equal": operator.le,
        "broadcastable": lambda x, y: x == y or 1 in (x, y),
    }
    seen = set()
    for _ in range(120):
        facts, points = random_constraints(rng)
        (x, xs), (y, ys) = random_expr(rng, rng.randrange(4)), random_expr(rng, rng.randrange(3))
        points = defined(xs, defined(ys, points))
        for question, claim in claims.items():
            answer = getattr(facts, question)(x, y)
            truths = {claim(xs[i], ys[i]) for i in points}
            assert answer is not Answer.PROVED or False not in truths, (question, x, y)
            assert answer is not Answer.REFUTED or True not in truths, (question, x, y)
            seen.add(answer)
    assert seen == set(Answer)


@seeds
def test_simplifying_keeps_values_and_ranges_hold_them(seed):
    rng = random.Random(seed)
    for _ in range(120):
        facts, points = random_constraints(rng)
        expr, values = random_expr(rng, 3)
        if points := defined(values, points):
            simple, bounds = facts.simplify(expr), facts.range_of(expr)
            assert all(within(bounds, values[i]) for i in points), (expr, bounds)
            for i in some(rng, points):
                assert simple.evaluate(GRID[i]) == values[i], (expr, simple, GRID[i])


@seeds
def test_recipes_give_the_true_size(seed):
    rng = random.Random(seed)
    solved = 0
    for _ in range(100):
        sizes = [random_expr(rng, rng.randrange(3)) for _ in range(5)]
        wanted, values = random_expr(rng, 2)
        points = defined(values)
        for _, size_values in sizes:
            points = defined(size_values, points)
        if not points:
            continue
        shape = [size for size, _ in sizes]
        recipe = ArgSourceCtx([("x", shape[:3])], [("y", shape[3:])]).get_dim_expr_recipe(wanted)
        if recipe is None:
            continue
        solved += wanted not in shape and wanted.constant is None
        for i in some(rng, points):
            real = [size_values[i] for _, size_values in sizes]
            x, y = SimpleNamespace(shape=real[:3]), SimpleNamespace(shape=real[3:])
            assert recipe.evaluate([x], [y]) == values[i], (shape, wanted, GRID[i])
    assert solved >= 10
