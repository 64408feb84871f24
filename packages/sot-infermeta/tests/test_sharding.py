import numpy as np
import pytest

from sot_infermeta import DataLayout, DistTensor, MetaTensor, ProcessMesh, Sharding, ValueKind

GRID = ProcessMesh((2, 3), (5, 4, 3, 2, 1, 0))


def spread(shape, dims_mapping, steps):
    tensor = DistTensor()
    tensor.dtype, tensor.steps = np.dtype("f4"), steps
    tensor.sharding = Sharding.even(GRID, shape, dims_mapping)
    return tensor


@pytest.mark.parametrize("size", [0, 2, 3, 7, 8])
def test_blocks_are_those_of_array_split(size):
    sharding = Sharding.even(GRID, (size, 4), (1, -1))
    for process, (_, column) in GRID.positions.items():
        rows, columns = sharding.box(process)
        assert list(range(*rows)) == list(np.array_split(np.arange(size), 3)[column])
        assert columns == (0, 4)


def test_processes_are_listed_in_c_order():
    assert GRID.positions[3] == (0, 2)
    assert all(GRID.process_at(position) == each for each, position in GRID.positions.items())


@pytest.mark.parametrize(
    ("dims_mapping", "message"),
    [((0,), "each of 2 axes"), ((2, -1), "-1 or an axis"), ((-2, 0), "-1 or"), ((1, 1), "twice")],
)
def test_bad_mappings(dims_mapping, message):
    with pytest.raises(ValueError, match=message):
        Sharding.even(GRID, (4, 4), dims_mapping)


@pytest.mark.parametrize(("shape", "ids"), [((), ()), ((0,), ()), ((2,), (0,)), ((2,), (1, 1))])
def test_bad_meshes(shape, ids):
    with pytest.raises(ValueError, match="mesh"):
        ProcessMesh(shape, ids)


def test_sharding_is_part_of_the_type():
    by_rows, by_columns = spread((4, 6), (0, -1), (6, 1)), spread((4, 6), (-1, 0), (1, 4))
    meta, anywhere = MetaTensor.of(by_rows), MetaTensor("f4", (4, 6))
    assert meta != anywhere == meta.replace(sharding=None)
    assert repr(meta) == "MetaTensor(float32, [4, 6], C, [0, -1] on mesh (2, 3))"
    assert meta.describes(by_rows) and anywhere.describes(by_rows)
    assert not meta.describes(np.zeros((4, 6), "f4"))
    assert not meta.replace(layout=DataLayout.ANY).describes(by_columns)
    assert MetaTensor.of(by_columns).layout is DataLayout.F
    assert not anywhere.describes(by_columns)


def test_only_an_array_of_the_same_rank_has_a_sharding():
    with pytest.raises(ValueError, match="sharding"):
        MetaTensor("f4", (4,), sharding=Sharding.even(GRID, (4, 4), (0, 1)))
    with pytest.raises(ValueError, match="sharding"):
        MetaTensor("f4", kind=ValueKind.NUMPY_SCALAR, sharding=Sharding.even(GRID, (), ()))
