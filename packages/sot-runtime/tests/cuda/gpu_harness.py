"""Comparing a function on the GPU with the plain one, and watching the driver."""

import copy
import dataclasses
import functools
import os
import subprocess
import tempfile
from collections import deque
from pathlib import Path

import numpy as np

import sot_runtime as sot

# The error allowed, in units of the last place of an array's largest element.
LAST_BITS = 64


class WatchedDriver:
    def __init__(self, driver):
        self.driver = driver
        self.kernels = {}  # the text of each, in the order of their first launches
        self.uploads, self.downloads = [], []  # sizes
        self.launches = self.products = self.graph_launches = 0

    def __getattr__(self, name):
        return getattr(self.driver, name)

    def upload(self, target, source, size):
        self.uploads.append(size)
        self.driver.upload(target, source, size)

    def download(self, target, source, size):
        self.downloads.append(size)
        self.driver.download(target, source, size)

    def launch(self, text, blocks, words):
        self.kernels[text] = None
        self.launches += 1
        self.driver.launch(text, blocks, words)

    def multiply(self, product):
        self.products += 1
        self.driver.multiply(product)

    def capture(self, issue):
        graph = self.driver.capture(issue)

        def launch_graph():
            self.graph_launches += 1
            graph()

        return launch_graph


@functools.cache
def _assemble(text):
    from cuda.pathfinder import find_nvidia_binary_utility

    from sot_runtime._cuda.codegen.ptx import to_ptx

    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "kernel.ptx")
        source.write_bytes(to_ptx(text))
        command = [find_nvidia_binary_utility("ptxas"), "-arch=sm_90", "-o", os.devnull, source]
        done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def assemble(texts):
    for text in texts:
        _assemble(text)


def _long_strides(array):
    return [stride for size, stride in zip(array.shape, array.strides, strict=True) if size > 1]


def assert_close(want, got, last_bits=LAST_BITS, at="result"):
    """All must be equal, down to the layouts, but for the last bits of floats."""
    assert repr(type(got)) == repr(type(want)), at  # by name: a case defines its classes anew
    if isinstance(want, np.ndarray | np.generic | float | complex):
        a, b = np.asarray(want), np.asarray(got)
        assert (b.dtype, b.shape) == (a.dtype, a.shape), at
        assert not a.size or _long_strides(b) == _long_strides(a), at
        if a.dtype.kind in "OV" or np.ma.isMaskedArray(want):
            assert_close(want.tolist(), got.tolist(), last_bits, at)
        elif a.dtype.kind in "fc" and last_bits:
            with np.errstate(all="ignore"):
                scale = float(np.abs(a[np.isfinite(a)]).max(initial=0))
                slack = last_bits * float(np.finfo(a.dtype).eps) * scale
                np.testing.assert_allclose(b, a, rtol=0, atol=slack, err_msg=at)
        else:
            np.testing.assert_array_equal(b, a, err_msg=at)
    elif isinstance(want, dict):
        assert_close(list(want.items()), list(got.items()), last_bits, f"{at}.items()")
    elif isinstance(want, list | tuple | deque):
        assert len(got) == len(want), at
        for index, pair in enumerate(zip(want, got, strict=True)):
            assert_close(*pair, last_bits, f"{at}[{index}]")
    elif dataclasses.is_dataclass(want):
        assert_close(vars(want), vars(got), last_bits, at)
    elif isinstance(want, np.random.Generator):
        assert got.bit_generator.state == want.bit_generator.state, at
    else:
        assert got == want, at


def work_on_cpu(compiled):
    """Why parts of the calls so far did not run on the GPU."""
    return {why for _, kind, why in compiled._driver.journal.transfers if kind == "on the CPU"}


def compare(function, *args, last_bits=0, cpu=False):
    """Check a call's result and its arguments afterwards. Unless `cpu`, all must run on the GPU."""
    compiled, plain_args = sot.jit(function, device="cuda"), copy.deepcopy(args)
    with np.errstate(all="ignore"):
        want, got = function(*plain_args), compiled(*args)
    assert_close((want, plain_args), (got, args), last_bits)
    counted = sot.stats(compiled)
    assert counted.compiles and not counted.fallbacks
    if not cpu:
        assert not (counted.breaks or counted.side_exits), counted
        assert not work_on_cpu(compiled), work_on_cpu(compiled)
    return compiled
