import itertools

import pytest

from sot_symbolic import Answer, Broadcast, Constraints, ContradictionError, DimExpr, Max, Min

a, b, c, n = map(DimExpr.symbol, "abcn")


def at_least(lower, *exprs):
    facts = Constraints()
    for expr in exprs:
        facts.add_bounds(expr, lower)
    return facts


def test_a_symbol_is_any_integer():
    facts = Constraints()
    assert facts.less_equal(0, n) is Answer.UNKNOWN
    assert facts.equal(a, b) is Answer.UNKNOWN
    assert facts.simplify(Max(n, 0)) == Max(n, 0)


def test_identities_need_no_facts():
    facts = Constraints()
    assert facts.equal(n - Min(n, 4), Max(n - 4, 0)) is Answer.PROVED
    assert facts.equal(Max(a, b) + Min(a, b), a + b) is Answer.PROVED
    assert facts.equal(2 * (n // 2) + n % 2, n) is Answer.PROVED
    assert facts.equal(2 * a, 2 * b + 1) is Answer.REFUTED
    assert facts.less_equal(Min(a, b), Max(a, c)) is Answer.PROVED
    assert facts.less_equal(n + 1, n) is Answer.REFUTED


def test_equalities_chain_and_carry_bounds():
    facts = at_least(3, c)
    facts.add_equal(a, b + 1)
    facts.add_equal(c, 2 * b)
    assert facts.equal(2 * a, c + 2) is Answer.PROVED
    assert facts.range_of(a) == (3, None)
    facts.add_equal(a, 5)
    assert facts.simplify(c * n) == 8 * n


def test_an_equality_that_solves_no_symbol_is_still_used():
    facts = Constraints()
    facts.add_equal(a * b, 2 * c)
    assert facts.equal(a * b + n, n + 2 * c) is Answer.PROVED


def test_order_is_transitive():
    chain = [DimExpr.symbol(f"s{i}") for i in range(8)]
    facts = at_least(1, *(high - low for low, high in itertools.pairwise(chain)))
    assert facts.less_equal(chain[0] + 7, chain[-1]) is Answer.PROVED
    assert facts.less_equal(chain[0] + 8, chain[-1]) is Answer.UNKNOWN
    assert facts.equal(chain[1], chain[5]) is Answer.REFUTED


def test_bounds_decide_arms_and_divisions():
    facts = at_least(2, n, n - a + 1, a + 2)  # n >= 2, and 0 <= a < n
    assert facts.simplify(Max(Max(n - 1, 0) - Min(1, n), 0)) == n - 2
    assert facts.simplify(Max(n - 3, 0)) == Max(n - 3, 0)
    assert facts.simplify(Min(n // 2, n)) == n // 2
    assert facts.simplify(a % n + a // n) == a
    assert facts.simplify(Broadcast(b, n)) == n
    assert facts.less_equal(b % n, n - 1) is Answer.PROVED


def test_broadcasting_is_symmetric_but_not_transitive():
    facts = Constraints()
    facts.add_broadcastable(a, b)
    facts.add_broadcastable(b, c)
    assert facts.broadcastable(b, a) is Answer.PROVED
    assert facts.broadcastable(Broadcast(a, c), b) is Answer.PROVED
    assert facts.broadcastable(a, c) is Answer.UNKNOWN
    assert facts.broadcastable(n, 1) is Answer.PROVED
    assert facts.broadcastable(0, 2) is Answer.REFUTED
    for size in (a, c, b):
        facts.add_bounds(size, lower=2)
    assert facts.equal(a, c) is Answer.PROVED


def test_a_copy_is_independent():
    facts = at_least(0, n)
    twin = facts.copy()
    twin.add_equal(n, 3)
    twin.add_broadcastable(a, b)
    assert (facts.range_of(n), twin.range_of(n)) == ((0, None), (3, 3))
    assert facts.broadcastable(a, b) is Answer.UNKNOWN


@pytest.mark.parametrize(
    "add",
    [
        lambda facts: facts.add_bounds(n, upper=1),
        lambda facts: facts.add_equal(2 * n, 7),
        lambda facts: facts.add_broadcastable(n, 0),
        lambda facts: facts.add_equal(n, 4),
    ],
)
def test_a_contradiction_is_refused_and_changes_nothing(add):
    facts = at_least(2, n, a // (n - 4))
    with pytest.raises(ContradictionError, match=r"n.*cannot hold"):
        add(facts)
    assert facts.range_of(n) == (2, None)


def test_misuse_names_its_cause():
    with pytest.raises(TypeError, match="three values"):
        bool(Constraints().equal(a, b))
    with pytest.raises(TypeError, match="float"):
        Constraints().add_bounds(n, 0.5)
    with pytest.raises(TypeError, match="str"):
        Constraints().equal("n", 1)
    with pytest.raises(ValueError, match="above the upper"):
        Constraints().add_bounds(n, 2, 1)
