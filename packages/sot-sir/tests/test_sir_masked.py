import numpy as np
import pytest
from sir_writer import N, Writer, array, outline

from sot_sir import StatementIRFactory, check, interpret, optimize


@pytest.mark.parametrize(("op", "merges"), [("reciprocal", True), ("log", False)])
def test_a_cheap_update_under_a_mask_is_one_group_that_ignores_the_rest(op, merges):
    w, factory = Writer(), StatementIRFactory()
    x = w.input("x", array(N))
    w.mark(x)
    mask = w("greater", x, np.float64(0))
    count = w("count_true", mask)
    w("place", x, w(op, w("compress", x, mask, count)), mask, count)
    ir = optimize(w.finish(x), factory)
    check(ir, factory)
    steps = [each for each in outline(ir, factory) if each != "constant"]
    assert (steps == [["greater", "where", op, "where", "assign"]]) == merges
    assert ("place" in steps) != merges
    values = np.array([0.0, -2.0, 4.0])
    with np.errstate(all="raise"):
        interpret(ir, [values], factory)
    assert values.tolist() == [0, -2, getattr(np, op)(4.0)]
