"""What the package offers besides its classes: the C interface, the stubs and the README."""

import ast
import ctypes
import re
import sys
from ctypes import POINTER, c_int, c_ssize_t, c_void_p, py_object
from pathlib import Path

import numpy as np
import pytest

import sot_guards as sg

LOOKUP = ctypes.PYFUNCTYPE(
    c_int, py_object, POINTER(c_void_p), c_ssize_t, POINTER(c_void_p), POINTER(c_ssize_t)
)


class Api(ctypes.Structure):
    _fields_ = [
        ("version", c_int),
        ("lookup", LOOKUP),
        ("array_layout", ctypes.PYFUNCTYPE(c_int, py_object)),
    ]


@pytest.fixture
def api():
    signature = ctypes.PYFUNCTYPE(POINTER(Api), ctypes.c_char_p, c_int)
    return signature(("PyCapsule_Import", ctypes.pythonapi))(b"sot_guards._C_API", 0).contents


def test_lookup_from_c(api):
    x, y = sg.LocalVarExprNode("x", 0), sg.LocalVarExprNode("y", 1)
    tree = sg.GuardTree([[sg.DummyGuardNode(False)]])
    tree.add_guard_chain([sg.ExprGuardNode(y)], [sg.TupleItemExprNode(x, 0), y])
    item, flag = object(), [1]
    holder = (item,)
    slots, outputs, count = (c_void_p * 2)(id(holder), id(flag)), (c_void_p * 2)(), c_ssize_t()
    before = sys.getrefcount(item), sys.getrefcount(flag)

    assert api.version == 1
    assert api.lookup(tree, slots, 2, outputs, count) == 1
    assert (count.value, list(outputs)) == (2, [id(item), id(flag)])
    assert (sys.getrefcount(item), sys.getrefcount(flag)) == (before[0] + 1, before[1] + 1)
    for address in outputs:
        ctypes.PYFUNCTYPE(None, c_void_p)(("Py_DecRef", ctypes.pythonapi))(address)

    assert api.lookup(tree, slots, 1, outputs, count) == -1
    slots[1] = None
    assert api.lookup(tree, slots, 2, outputs, count) == -1
    with pytest.raises(TypeError, match="GuardTree"):
        api.lookup([], slots, 2, outputs, count)


def test_layouts_from_c(api):
    grid = np.zeros((4, 4))
    values = [grid, grid.T, grid[::2], grid[::2].T, grid.view(grid.dtype.newbyteorder()), None]
    assert [api.array_layout(value) for value in values] == [0, 1, 2, 3, 4, 4]


def test_exports_and_stubs_cover_the_native_module():
    package = Path(sg.__file__).parent
    stub = ast.parse((package / "_native.pyi").read_text())
    declared = {node.name for node in stub.body if isinstance(node, ast.ClassDef | ast.FunctionDef)}
    native = {name for name in vars(sg._native) if not name.startswith("_")}
    assert native == set(sg.__all__) == {name for name in declared if name[0] != "_"} | {"MISSING"}
    assert (package / "py.typed").exists()


def test_the_readme_example_runs():
    readme = (Path(__file__).parents[1] / "README.md").read_text()
    (example,) = re.findall(r"```python\n(.*?)```", readme, re.DOTALL)
    variables = {}
    exec(example, variables)
    assert variables["tree"].chain_count == 2
