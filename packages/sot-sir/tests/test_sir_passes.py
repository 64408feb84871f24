import numpy as np
import pytest
from sir_writer import BOOL, FLOAT, INT, OBJECT, N, Writer, array, outline

from sot_infermeta import DataLayout
from sot_sir import (
    Jump,
    Left,
    StatementIRFactory,
    check,
    eliminate_common_subexpressions,
    eliminate_dead_code,
    fold_constants,
    interpret,
    optimize,
    simplify_blocks,
)
from sot_symbolic import DimExpr


@pytest.fixture
def w():
    return Writer()


def test_folding_follows_constants_through_checks_and_branches(w):
    x = w.input("x", array(4))
    w("check", w("py_lt", w("dim", x, axis=0), 5))
    condition = w("py_gt", w("py_mul", 2.0, 3.0), 1.0)
    (y,) = w.either(condition, lambda: [x], lambda: [w("exp", x)], [x.type])
    ir = optimize(w.finish(y), StatementIRFactory())
    assert (len(ir), len(ir.blocks), ir.outputs) == (0, 1, (x,))


@pytest.mark.parametrize(
    ("name", "operands"),
    [
        ("py_floordiv", (1, 0)),
        ("py_add", (2**62, 2**62)),
        ("index", (5, 3)),
        ("divide", (np.float64(1), np.float64(0))),
        ("add", (np.int8(127), np.int8(1))),
    ],
)
def test_a_statement_that_exits_is_neither_folded_nor_dropped(w, name, operands):
    w(name, *operands)
    with pytest.raises(Left):
        interpret(optimize(w.finish(), StatementIRFactory()), [])


def test_a_known_result_does_not_hide_an_exit(w):
    size = w.input("size", w.fresh_int())
    ir = optimize(w.finish(w("index", 2, size)), StatementIRFactory())
    assert interpret(ir, [3]) == (2,)
    with pytest.raises(Left):
        interpret(ir, [2])


def test_sizes_that_differ_by_a_constant_compare_when_compiling(w):
    size = w("dim", w.input("x", array(N)), axis=0)
    ir = fold_constants(w.finish(w("py_lt", w("py_sub", size, 1), size), w("py_lt", size, 9)))
    assert outline(ir) == ["dim", "py_sub", "py_lt"]
    assert interpret(ir, [np.zeros(10)]) == (True, False)


def test_equal_constants_of_other_types_or_bits_stay_apart(w):
    values = (1, 1.0, True, np.float64(1), np.float32(1), 0.0, -0.0)
    ir = eliminate_common_subexpressions(w.finish(*[w("constant", value=v) for v in values * 2]))
    assert len(ir) == len(values)
    assert list(map(repr, interpret(ir, []))) == list(map(repr, values * 2))


def test_equal_objects_and_fresh_values_keep_their_identities(w):
    first, second = (tuple(range(3)) for _ in range(2))
    x = w.input("x", array(N))
    makers = [lambda: w("pack", container="list"), lambda: w("exp", x), lambda: w("alias", x)]
    results = [w("object", value=first), w("object", value=second)]
    results += [make() for make in makers for _ in range(2)]
    factory = StatementIRFactory()
    values = interpret(optimize(w.finish(*results), factory), [np.ones(2)], factory)
    assert len({id(value) for value in values}) == 8


def test_a_subexpression_is_reused_only_where_it_dominates(w):
    t, flag = w.input("t", FLOAT), w.input("flag", BOOL)
    w("py_neg", t)

    def arm():
        return [w("py_abs", w("py_neg", t))]

    w.either(flag, arm, arm, [FLOAT])
    ir = eliminate_common_subexpressions(w.finish(*arm()))
    assert outline(ir) == ["py_neg", "py_abs", "py_abs", "py_abs"]


def test_an_int_that_may_be_undefined_stands_in_for_nothing(w):
    x, flag = w.input("x", array(N)), w.input("flag", BOOL)
    size = INT.replace(value=N)
    w.either(flag, lambda: [w("dim", x, axis=0)], lambda: [w("undefined", like=size)], [size])
    w("undefined", like=size)
    ir = optimize(w.finish(w("dim", x, axis=0)), StatementIRFactory())
    assert interpret(ir, [np.zeros(3), False]) == (3,)


def test_flags_are_read_again_after_opaque_code(w):
    x = w("zeros", 3, dtype=np.dtype(float))
    before = w("writeable", x)
    w("call", w("object", value=lambda a: a.setflags(write=False)), w("box", x))
    y = w.input("y", array(N))
    first = w("writeable", y)
    w("call", w("object", value=lambda a: a.setflags(write=False)), w("box", y))
    ir = optimize(
        w.finish(before, w("writeable", x), first, w("writeable", y)), StatementIRFactory()
    )
    assert interpret(ir, [np.zeros(2)]) == (True, False, True, False)


def test_augmented_assignment_to_a_slice_writes_once(w):
    x = w.input("x", array(N))

    def tail():
        return w("slice", x, 1, w("py_sub", w("dim", x, axis=0), 1), 1, axis=0)

    view = tail()
    w("assign", view, w("add", view, 1.0))
    w("assign", tail(), view)
    factory = StatementIRFactory()
    assert outline(optimize(w.finish(), factory), factory) == [
        *("dim", "py_sub", "slice"),
        ["add", "assign"],
    ]


def test_dead_code_keeps_warnings_on_request_and_inputs_always(w):
    x, unused = w.input("x", array(N)), w.input("unused", FLOAT)
    w("less", w("log", x), 0.0)
    ir = w.finish()
    assert outline(eliminate_dead_code(ir)) == ["log"]
    quiet = eliminate_dead_code(ir, keep_warnings=False)
    assert (outline(quiet), quiet.inputs) == ([], (x, unused))


@pytest.mark.parametrize(
    ("write", "argument"),
    [
        (lambda w, x: w("power", x, x), np.array([-1])),
        (lambda w, x: w("reduce", x, ufunc="maximum", axes=(0,)), np.zeros(0, int)),
        (
            lambda w, x: w("zeros", w("py_neg", w("dim", x, axis=0)), dtype=np.dtype(int)),
            np.arange(2),
        ),
    ],
)
def test_dead_code_that_numpy_would_reject_stays(w, write, argument):
    write(w, w.input("x", array(N, dtype=int)))
    with pytest.raises(Left):
        interpret(eliminate_dead_code(w.finish(), keep_warnings=False), [argument])


def test_a_snapshot_keeps_values_alive_only_where_it_can_be_used(w):
    t, flag = w.input("t", FLOAT), w.input("flag", BOOL)
    w.mark(w("py_neg", t))
    total = w("py_add", t, t)
    w.mark(w("py_abs", t))
    w("check", flag)
    ir = eliminate_dead_code(w.finish(total))
    check(ir)
    assert outline(ir) == ["py_add", "py_abs", "check"]


def test_parameters_that_only_feed_each_other_die(w):
    t, a, b = w.input("t", FLOAT), w.symbol(FLOAT), w.symbol(FLOAT)
    header = w.builder.new_block([a, b])
    w.builder.terminate(Jump(header, (t, t)))
    w.builder.switch_to(header)
    w.builder.terminate(Jump(header, (w("py_neg", b), a)))
    ir = eliminate_dead_code(w.builder.build())
    check(ir)
    assert (len(ir), ir.block(header).params) == (0, ())


def test_a_value_carried_unchanged_through_nested_loops_needs_no_parameter(w):
    x = w.input("x", array(N))
    (y,) = w.loop(2, [x], lambda i, outer: w.loop(2, [outer], lambda j, inner: [inner]))
    ir = simplify_blocks(w.finish(y))
    check(ir)
    assert ir.outputs == (x,)
    assert [len(block.params) for block in ir.blocks if block.params] == [1, 1]


@pytest.mark.parametrize(
    ("meta", "blocks"),
    [(array(N, layout=DataLayout.ANY), 1), (array(DimExpr.symbol("m")), 2)],
)
def test_a_parameter_stays_while_it_names_a_size(w, meta, blocks):
    x, param = w.input("x", array(N)), w.symbol(meta)
    label = w.builder.new_block([param])
    w.builder.terminate(Jump(label, (x,)))
    w.builder.switch_to(label)
    assert len(simplify_blocks(w.finish(w("exp", param))).blocks) == blocks


def test_renaming_keeps_a_shared_snapshot_shared(w):
    k, callee = w.input("k", INT), w.input("callee", OBJECT)
    first = w("py_invert", k)
    token = w.mark(w("py_invert", k)).token
    w("call", callee)
    w("call", callee)
    _, one, other = eliminate_common_subexpressions(w.finish()).statements
    assert one.snapshot is other.snapshot
    assert (one.snapshot.values, one.snapshot.token) == ((first,), token)


def test_repeated_views_are_not_the_same_object(w):
    x = w.input("x", array(N))
    first, second = w("alias", x), w("alias", x)
    ir = w.finish(w("same", first, second), w("same", first, x), w("same", first, first))
    assert interpret(optimize(ir, StatementIRFactory()), [np.zeros(2)]) == (False, False, True)


@pytest.mark.parametrize(("missing", "expected"), [(0, [1, 1, 1]), (1, [1, 1, 0])])
def test_only_a_whole_slice_is_its_array(w, missing, expected):
    x = w.input("x", array(N))
    length = w("py_sub", w("dim", x, axis=0), missing)
    view = w("slice", x, 0, length, 1, axis=0)
    w("assign", view, 1.0)
    ir, values = eliminate_common_subexpressions(w.finish(w("dim", view, axis=0))), np.zeros(3)
    assert interpret(ir, [values]) == (3 - missing,)
    assert values.tolist() == expected
    assert any(view in each.inputs for each in ir.statements) == bool(missing)


def test_assigning_an_array_its_own_prefix_is_kept(w):
    x = w.input("x", array(N))
    w("assign", x, w("slice", x, 0, 1, 1, axis=0))
    values = np.arange(1.0, 4.0)
    interpret(eliminate_common_subexpressions(w.finish()), [values])
    assert values.tolist() == [1, 1, 1]
