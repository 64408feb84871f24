"""The NumPy conformance cases on the GPU, where floats' last bits and warnings may differ."""

import runpy
from pathlib import Path

import pytest
from gpu_harness import assert_close

import sot_runtime as sot

_suite = runpy.run_path(str(Path(__file__).parents[1] / "conformance/test_conformance.py"))
# These observe what the GPU is documented to do otherwise.
_FLOAT_WARNINGS = """
    warning_follows_the_data_of_each_call warning_names_the_operation_and_line
    unselected_where_branch_still_warns caller_errstate_is_read_on_every_call
    errstate_block_covers_only_its_own_operations warning_does_not_repeat_an_in_place_update
    narrowing_cast_warns integer_division_by_zero_gives_zero most_negative_over_minus_one
    softmax_rows_with_infinities"""
_UNDERFLOW = "errstate_raise_inside_is_restored"
_ORDER_OF_SUMS = "float32_cumsum_is_sequential float32_column_sums_add_row_by_row"
_DIFFERENT = tuple(f"{_FLOAT_WARNINGS} {_UNDERFLOW} {_ORDER_OF_SUMS}".split())
CASES = [c for c in _suite["CASES"] if c.startswith("numpy_") and not c.endswith(_DIFFERENT)]

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("case", CASES)
def test_case(case, gpu, monkeypatch):
    want = _suite["observe"](case, lambda function: function, monkeypatch)
    got = _suite["observe"](case, sot.jit(device="cuda"), monkeypatch)
    assert_close(want["result"], got["result"])
    assert got["printed"] == want["printed"]
