import copy
import pickle

import numpy as np
import pytest

from sot_infermeta import (
    Backend,
    DataLayout,
    IntArray,
    MetaConfig,
    MetaTensor,
    Place,
    Scalar,
    SelectedRows,
    ValueKind,
    get_op,
)
from sot_symbolic import Broadcast, DimExpr

N, M = DimExpr.symbol("n"), DimExpr.symbol("m")


def test_meta_tensors_compare_by_value():
    x = MetaTensor("f4", (N, 3))
    assert len({x, MetaTensor(np.float32, [N + 0, DimExpr.of(3)])}) == 1
    assert x.ndim == 2
    changes = [{"dtype": "f8"}, {"shape": (M, 3)}, {"layout": DataLayout.F}]
    for change in [*changes, {"place": Place(Backend.GPU)}, {"kind": ValueKind.SELECTED_ROWS}]:
        assert x.replace(**change) != x
    assert MetaTensor("l") != MetaTensor("q")
    assert pickle.loads(pickle.dumps(x)) == copy.deepcopy(x) == x
    with pytest.raises(AttributeError):
        x.shape = ()


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"shape": (-1,)}, ValueError, "negative"),
        ({"shape": (1.5,)}, TypeError, "float"),
        ({"shape": [1] * 100_000}, ValueError, "at most 64"),
        ({"layout": "C"}, TypeError, "DataLayout"),
        ({"shape": (2,), "kind": ValueKind.NUMPY_SCALAR}, ValueError, "no axes"),
        ({"kind": ValueKind.PYTHON_SCALAR}, ValueError, "float32"),
        ({"kind": ValueKind.OBJECT}, ValueError, "dtype object"),
        ({"value": 1}, ValueError, "Python int"),
    ],
)
def test_impossible_types_are_refused(arguments, error, message):
    with pytest.raises(error, match=message):
        MetaTensor("f4", **arguments)


def test_types_of_real_values():
    class Subclass(np.float64):
        pass

    assert MetaTensor.of(7).value == 7
    assert MetaTensor.of(np.array(1.0)).kind is ValueKind.ARRAY
    assert MetaTensor.of(np.float64(1)).kind is ValueKind.NUMPY_SCALAR
    assert MetaTensor.of(1.0).kind is ValueKind.PYTHON_SCALAR
    for value in (None, 2**63, [1], Subclass(1), np.ma.ones(2)):
        assert MetaTensor.of(value).kind is ValueKind.OBJECT


def test_layouts():
    x = np.ones((4, 6))
    views = [x, x.T, x[:, ::2], x[::-1], x[0, ::2], x[::2].T, np.broadcast_to(x[0], (4, 6))]
    names = ["C", "F", "ORDERED", "ORDERED", "ORDERED", "ANY", "ANY"]
    assert [DataLayout.of(view).name for view in views] == names


@pytest.mark.parametrize(
    ("layout", "axis", "step", "expected"),
    [
        ("C", 0, 1, "C"),
        ("C", 1, 1, "ORDERED"),
        ("C", 1, 2, "ORDERED"),
        ("ORDERED", 0, 2, "ORDERED"),
        ("ORDERED", 1, 1, "ORDERED"),
        ("ORDERED", 1, 2, "ANY"),
        ("F", 1, 1, "F"),
        ("F", 0, 1, "ANY"),
    ],
)
def test_slices_keep_the_strongest_claim(layout, axis, step, expected):
    x = MetaTensor("f8", (N, M), DataLayout[layout])
    (view,) = get_op("slice").infer([x, *map(MetaTensor.of, (0, 2, step))], {"axis": axis})
    assert view.layout.name == expected


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        (MetaTensor("f8", (N, M), DataLayout.ORDERED), DataLayout.C),
        (MetaTensor("f8", (M,)), DataLayout.ANY),
    ],
)
def test_an_ordered_operand_decides_the_layout_if_it_spans_the_result(other, expected):
    (result,) = get_op("add").infer([MetaTensor("f8", (N, M), DataLayout.F), other])
    assert result.layout is expected


def test_unknown_sizes_are_checked_only_at_run_time():
    operands = [MetaTensor("f8", (N,)), MetaTensor("f8", (M,))]
    assert get_op("add").infer(operands)[0].shape == (Broadcast(N, M),)
    for name in ("add", "matmul", "assign"):
        get_op(name).infer(operands, config=MetaConfig(is_runtime=False))
        with pytest.raises(ValueError, match="known at run time"):
            get_op(name).infer(operands, config=MetaConfig(is_runtime=True))
    with pytest.raises(ValueError, match="inner sizes"):
        get_op("matmul").infer([MetaTensor("f8", (N,)), MetaTensor("f8", (N + 1,))])


def test_places_propagate_and_must_agree():
    device = MetaTensor("f8", (2,), place=Place(Backend.GPU, 1))
    assert get_op("add").infer([MetaTensor.of(1.0), device]) == (device,)
    with pytest.raises(ValueError, match="gpu:1 and cpu:0"):
        get_op("add").infer([device, MetaTensor("f8", (2,))])
    with pytest.raises(ValueError, match="device_id"):
        Place(Backend.GPU, -1)


def test_scalars_compare_by_type_and_bits():
    assert len({Scalar(1), Scalar(1.0), Scalar(True), Scalar(0.0), Scalar(-0.0)}) == 5
    assert Scalar(np.array([np.nan])) == Scalar(float("nan"))
    assert (int(Scalar(2.5)), float(Scalar(DimExpr.of(2)))) == (2, 2.0)
    with pytest.raises(ValueError, match="not known"):
        int(Scalar(N))
    with pytest.raises(ValueError, match="one element"):
        Scalar(np.ones(2))
    with pytest.raises(TypeError, match="str"):
        Scalar("1")


def test_int_arrays():
    assert list(IntArray(np.array([2, 3]))) == [2, 3]
    assert IntArray([DimExpr.of(2)]).is_known
    assert not IntArray([2, N]).is_known
    with pytest.raises(TypeError, match="float"):
        IntArray([1.0])


def test_duplicate_rows_sum():
    sparse = SelectedRows([2, 0, 2], [[1, 2], [3, 4], [10, 20]], height=4)
    assert sparse.to_dense().tolist() == [[3, 4], [0, 0], [11, 22], [0, 0]]
    merged = sparse.merged()
    assert (merged.rows, merged.value.tolist(), merged.height) == ((0, 2), [[3, 4], [11, 22]], 4)
    assert SelectedRows([], np.ones((0, 2)), 1).merged().to_dense().tolist() == [[0, 0]]
    assert MetaTensor.of(sparse) == MetaTensor(int, (4, 2), kind=ValueKind.SELECTED_ROWS)


def test_bad_rows_are_refused():
    with pytest.raises(IndexError, match="row 4"):
        SelectedRows([4], [1.0], 4)
    with pytest.raises(ValueError, match="2 rows"):
        SelectedRows([0, 1], [1.0], 4)
