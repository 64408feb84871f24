"""Makes any access just outside one of NumPy's arrays a crash. ASan cannot see generated code."""

import ctypes
import functools
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np

SIDES = "start", "end"
_SET_HANDLER = 304  # its place in the table of NumPy's C API
_CAPSULE_NAME = b"mem_handler"


@functools.cache
def _allocator():
    with tempfile.TemporaryDirectory() as directory:
        source, built = Path(__file__).with_suffix(".c"), f"{directory}/guard_pages.so"

        subprocess.run(["cc", "-shared", "-fPIC", "-o", built, source], check=True)
        return ctypes.CDLL(built)


def _set_handler(capsule):
    pointer, anything = ctypes.c_void_p, ctypes.py_object
    unwrap = ctypes.PYFUNCTYPE(ctypes.POINTER(pointer), anything, pointer)
    table = unwrap(("PyCapsule_GetPointer", ctypes.pythonapi))(
        np._core._multiarray_umath._ARRAY_API, None
    )
    return ctypes.PYFUNCTYPE(anything, anything)(table[_SET_HANDLER])(capsule)


@contextmanager
def guarding(side):
    """Arrays that NumPy makes meanwhile, on this thread, have a guard page on that side."""
    ctypes.c_int.in_dll(_allocator(), "guards_the_end").value = side == "end"
    wrap = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)
    capsule = wrap(("PyCapsule_New", ctypes.pythonapi))(_allocator().handler, _CAPSULE_NAME, None)
    before = _set_handler(capsule)
    try:
        yield
    finally:
        _set_handler(before)
