"""Each reason for which there is no GPU gives one clear error, before any argument is changed."""

import sys

import numpy as np
import pytest

import sot_runtime as sot
from sot_runtime._cuda import devices


@pytest.fixture(autouse=True)
def nothing_opened(monkeypatch):
    monkeypatch.setattr(devices, "opened", {})


def assert_refused(cause, fix, device="cuda"):
    def increment(a):
        a += 1

    compiled, a = sot.jit(increment, device=device), np.zeros(30)
    for _ in range(2):
        with pytest.raises(
            RuntimeError, match=f"^CUDA is not available: .*{cause}.* {fix}"
        ) as info:
            compiled(a)
        assert info.value.__cause__ is None
    assert not a.any()


def raising(error):
    def fail(*_):
        raise error

    return fail


@pytest.fixture
def nvidia():
    pytest.importorskip("cuda.core")
    from sot_runtime._cuda import nvidia

    return nvidia


def test_without_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "cuda.pathfinder", None)
    assert_refused("cuda-core cannot be imported", "install sot-runtime with its `cuda` extra")


def test_without_a_driver(nvidia, monkeypatch):
    from cuda.pathfinder import DynamicLibNotFoundError

    monkeypatch.setattr(nvidia, "count_devices", raising(DynamicLibNotFoundError()))
    assert_refused("no NVIDIA driver", "install one")


def test_without_a_gpu(nvidia, monkeypatch):
    monkeypatch.setattr(nvidia, "count_devices", raising(Exception("CUDA_ERROR_NO_DEVICE")))
    assert_refused("CUDA_ERROR_NO_DEVICE", "CUDA_VISIBLE_DEVICES")


def test_a_gpu_that_is_not_there(nvidia, monkeypatch):
    monkeypatch.setattr(nvidia, "count_devices", lambda: 2)
    assert_refused("there is no GPU 5", "'cuda:0' to 'cuda:1'", device="cuda:5")


def test_after_a_fork():
    devices.opened[0] = devices.Gpu(None, "the parent's", process=-1)
    assert_refused("forked", "'spawn'")


@pytest.mark.parametrize("device", ["gpu", "CUDA", "cuda:", "cuda:-1", "cuda:0 ", 0])
def test_an_unknown_device(device):
    with pytest.raises(RuntimeError, match="'cuda' or 'cuda:N' for a CUDA GPU"):
        sot.jit(device=device)
