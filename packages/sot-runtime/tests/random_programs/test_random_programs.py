"""Seeded random programs. `nox -s fuzz` tries fresh ones, and shrinks those that fail."""

import itertools

import pytest
from planted_faults import FAULTS
from program_comparison import compare
from program_generator import FAMILIES, has_planted_break
from search import Judge, distinct_programs, shrink

import sot_runtime as sot


def seeded(count, family=None, first=0):
    return itertools.islice(distinct_programs(first, family), count)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_few_programs_of_each_family_behave_as_in_plain_python(family):
    verdicts = {source: compare(source) for _, source in seeded(4, family)}
    for source, verdict in verdicts.items():
        assert verdict.difference is None and verdict.compiles > 0, source
    assert any(verdict.interpreted for verdict in verdicts.values())


@pytest.mark.slow
@pytest.mark.parametrize("first", range(0, 600, 150))
def test_a_minute_of_programs_behave_as_in_plain_python_and_most_compile_whole(first):
    with Judge() as judge:
        verdicts = {source: judge(source) for _, source in seeded(150, first=first)}
    assert not {source: v.difference for source, v in verdicts.items() if v.difference}
    whole = [v.is_whole for source, v in verdicts.items() if not has_planted_break(source)]
    assert sum(whole) >= 0.8 * len(whole) > 0


def first_caught(judge, family):
    caught = (each for each in seeded(500, family) if judge(each[1]).difference)
    return next(caught, None) or pytest.fail("no program showed the fault")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "family"),
    list(zip(FAULTS, ["objects", "loops", "functions", "grids", "loops"], strict=True)),
)
def test_a_planted_fault_is_caught(fault, family):
    with Judge(fault) as judge:
        _, source = first_caught(judge, family)
    assert compare(source).difference is None, "it must be the planted fault that shows"


@pytest.mark.slow
def test_a_failing_program_shrinks():
    with Judge("off-by-one-tail") as judge:
        seed, source = first_caught(judge, "grids")
        simplest, difference = shrink(seed, judge, "grids", tries=60)
    assert difference and len(simplest) < len(source)


_ONE_CALL = """
def f(v, box):
    {body}
def call_0():
    return [array(3), Box(1.0)]
"""


@pytest.mark.parametrize(
    ("wrong", "fact"),
    [
        ("return v.copy()", "args[0]"),
        ("return v[:]", "args[0]"),
        ("v[0] += 1; return v", "result values"),
        ("v.base[0] += 1; return v", "BUFFERS[0] values"),
        ("box.s = 7; return v", "args[1].0"),
        ("print(); return v", "printed"),
        ("np.ones(1) / 0; return v", "warned"),
        ("RNG.random(); return v", "random state"),
        ("return v[3]", "raised"),
    ],
)
def test_the_comparison_sees_a_wrong_compiler(monkeypatch, wrong, fact):
    def miscompile(function, jit=sot.jit):
        made = {}
        exec(_ONE_CALL.format(body=wrong), function.__globals__, made)
        return jit(made["f"])

    monkeypatch.setattr(sot, "jit", miscompile)
    assert compare(_ONE_CALL.format(body="return v")).difference.startswith(f"call 0, {fact}:")
