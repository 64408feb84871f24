import sys

import numpy as np
import pytest
from sir_writer import BOOL, OBJECT, N, Writer, array, outline

from sot_infermeta import DataLayout
from sot_sir import (
    AliasAnalysis,
    CallStatement,
    Left,
    Overlap,
    SourceFrame,
    StatementIRFactory,
    check,
    interpret,
    optimize,
)
from sot_symbolic import DimExpr

VECTOR = array(N)
FLOAT64 = np.dtype(float)


@pytest.fixture
def w():
    return Writer()


def optimized(ir, **options):
    factory = StatementIRFactory()
    result = optimize(ir, factory, **options)
    check(result, factory)
    return result, factory


def groups(ir, **options):
    return outline(*optimized(ir, **options))


def test_temporaries_named_only_by_inner_snapshots_are_no_outputs(w):
    x, flag = w.input("x", VECTOR), w.input("flag", BOOL)
    start = w.mark(x)
    y = w("exp", x)
    w.mark(y)
    w("check", flag)
    z = w("add", y, x)
    ir, factory = optimized(w.finish(z))
    assert outline(ir, factory) == ["check", ["exp", "add"]]
    assert [each.snapshot for each in ir.statements] == [start, start]
    assert (ir.statements[1].inputs, ir.statements[1].outputs) == ((x,), (z,))


def test_a_later_snapshot_makes_an_output(w):
    y = w("exp", w.input("x", VECTOR))
    z = w("negative", y)
    w.mark(y)
    w("poll")
    ir, _ = optimized(w.finish(z))
    assert ir.statements[0].outputs == (y, z)


def test_asking_about_a_result_does_not_close_its_group(w):
    rows = DimExpr.symbol("rows")
    y = w("add", w.input("column", array(rows, 1)), w.input("x", VECTOR))
    sizes = [w("dim", y, axis=axis) for axis in (0, 1)]
    w("check", w("writeable", y))
    w("assign", y, w("exp", y))
    ir, factory = optimized(w.finish(y, *sizes))
    assert outline(ir, factory) == ["dim", "dim", ["add", "exp", "assign"]]
    assert interpret(ir, [np.zeros((2, 1)), np.zeros(3)], factory)[1:] == (2, 3)


def test_another_shape_a_reduction_and_a_roll_of_a_result_close_the_group(w):
    x, m = w.input("x", VECTOR), w.input("m", array(3, N))
    y = w("add", w("roll", x, 1), x)
    z = w("add", m, w("roll", y, 1))
    total = w("reduce", z, ufunc="add", axes=(0, 1))
    assert groups(w.finish(w("divide", z, total))) == [
        ["roll", "add"],
        ["roll"],
        ["add", "reduce"],
        ["divide"],
    ]


def two_writes(w, first, second):
    w("assign", first, w("exp", first))
    w("assign", second, w("negative", second))
    return w.finish()


def test_writes_to_two_inputs_fuse_behind_one_check(w):
    ir, factory = optimized(two_writes(w, w.input("a", VECTOR), w.input("b", VECTOR)))
    assert outline(ir, factory) == ["check_disjoint", ["exp", "assign", "negative", "assign"]]
    x = np.zeros(3)
    with pytest.raises(Left):
        interpret(ir, [x, x[::-1][::-1]], factory)
    assert not x.any()


def test_without_a_snapshot_nothing_is_checked_at_run_time(w):
    w.snapshot = None
    ir = two_writes(w, w.input("a", VECTOR), w.input("b", VECTOR))
    assert groups(ir) == [["exp", "assign"], ["negative", "assign"]]


def test_each_assign_stands_alone_on_request(w):
    ir = two_writes(w, w.input("a", VECTOR), w.input("b", VECTOR))
    assert groups(ir, fuse_writes=False) == [["exp"], ["assign"], ["negative"], ["assign"]]


@pytest.mark.parametrize(
    ("layout", "checks"), [(DataLayout.C, []), (DataLayout.ORDERED, ["check_disjoint"])]
)
def test_rows_are_disjoint_unless_the_array_could_overlap_itself(w, layout, checks):
    m = w.input("m", array(2, N, layout=layout))
    ir = two_writes(w, w("select", m, 0, axis=0), w("select", m, 1, axis=0))
    assert groups(ir) == ["select", "select", *checks, ["exp", "assign", "negative", "assign"]]


def test_a_row_and_a_column_may_overlap(w):
    m = w.input("m", array(N, N))
    ir = two_writes(w, w("select", m, 0, axis=0), w("select", m, 1, axis=1))
    assert groups(ir)[2:] == [["exp", "assign"], ["negative", "assign"]]


def test_a_read_moves_ahead_of_a_write_only_to_other_memory(w):
    x, other = w.input("x", array(4)), w("zeros", 4, dtype=FLOAT64)
    w("assign", x, 1.0)
    before = w("load", other, 0)
    w("assign", x, before)
    assert groups(w.finish(w("load", x, 0))) == ["zeros", "load", ["assign", "assign"], "load"]


def test_warnings_keep_their_order(w):
    x = w.input("x", VECTOR)
    ir = w.finish(w("add", w("log", x), w("matmul", x, x)))
    assert groups(ir) == [["log"], "matmul", ["add"]]
    assert groups(ir, keep_warnings=False) == ["matmul", ["log", "add"]]


def test_roots_flow_through_loops(w):
    a, b, c = (w.input(name, VECTOR) for name in "abc")
    unknown = w("unbox", w.input("boxed", OBJECT), like=VECTOR)
    made = []

    def body(index, first, second):
        made.append(w("exp", first))
        return second, made[0]

    first, second = w.loop(3, [a, w("alias", b)], body)
    aliases = AliasAnalysis(w.finish())
    assert aliases.roots(first) == {a, b, made[0]}
    assert aliases.roots(second) == {b, made[0]}
    assert aliases.roots(unknown) is None
    assert aliases.overlap(first, second) is Overlap.POSSIBLE
    assert aliases.overlap(first, c) is Overlap.CALLER_DECIDES
    assert aliases.overlap(unknown, c) is Overlap.POSSIBLE
    assert aliases.overlap(second, made[0]) is Overlap.NEVER


def test_groups_are_capped(w):
    x = w.input("x", VECTOR)
    for _ in range(600):
        x = w("negative", x)
    assert list(map(len, groups(w.finish(x)))) == [256, 256, 88]

    w = Writer()
    x = w.input("x", VECTOR)
    ir, _ = optimized(w.finish(*[w("add", x, w.input(f"y{i}", VECTOR)) for i in range(50)]))
    calls = [each for each in ir.statements if isinstance(each, CallStatement)]
    assert [len(each.inputs) + len(each.outputs) for each in calls] == [47, 47, 9]


def long_program(length):
    w = Writer()
    x, y, flag = w.input("x", VECTOR), w.input("y", VECTOR), w.input("flag", BOOL)

    def body(index, u, v):
        w("assign", u, w("add", u, v))
        return w.either(flag, lambda: [w("exp", v), u], lambda: [u, v], [VECTOR, VECTOR])

    for _ in range(length):
        x, y = w.loop(3, [x, y], body)
    return w.finish(x)


def test_the_work_of_the_passes_grows_linearly():
    def lines_run(ir):
        count = 0

        def trace(frame, event, argument):
            nonlocal count
            count += 1
            return trace

        previous = sys.gettrace()
        sys.settrace(trace)
        try:
            optimize(ir, StatementIRFactory())
        finally:
            sys.settrace(previous)
        return count

    assert lines_run(long_program(200)) < 10.5 * lines_run(long_program(20))


def test_inputs_that_are_expected_to_overlap_are_not_checked(w):
    ir = two_writes(w, w.input("a", VECTOR), w.input("b", VECTOR))
    assert groups(ir, expect_overlap=True) == [["exp", "assign"], ["negative", "assign"]]


SILENT = SourceFrame("<silent>", 0, "<silent>")


def scaled_rows(w):
    x, scale = w.input("x", array(3, N)), w.input("scale", array(3, 1))
    start = w.mark(x, scale)
    y = w("exp", x)
    w.mark(y, scale)
    return w.finish(w("divide", y, w("sqrt", w("log", scale)))), start


def test_a_smaller_array_moves_ahead_only_if_its_warnings_cannot_show(w):
    ir, start = scaled_rows(w)
    assert groups(ir) == [["exp"], ["log", "sqrt"], ["divide"]]
    assert groups(ir, keep_warnings=False) == [["log", "sqrt"], ["exp", "divide"]]
    ir, factory = optimized(ir, silent=SILENT)
    assert outline(ir, factory) == [["log", "sqrt"], ["exp", "divide"]]
    assert [each.snapshot for each in ir.statements] == [start, start]
    ahead, behind = (factory[each.name].statements for each in ir.statements)
    assert all(each.stack[-1] is SILENT for each in ahead)
    assert not any(SILENT in each.stack for each in behind)


def test_nothing_moves_ahead_of_a_group_that_would_not_go_on(w):
    x, scale = w.input("x", array(3, N)), w.input("scale", array(3, 1))
    w.mark(x, scale)
    ir = w.finish(w("exp", x), w("log", scale))
    assert groups(ir, silent=SILENT) == [["exp"], ["log"]]
