"""`SOT_TEST_GPU` says what these tests run on.

- `simulator`, the default, needs nothing from NVIDIA;
- `assembled` is the simulator, and `ptxas` must also accept every kernel that a test launches;
- `real` is the first GPU.
"""

import os

import pytest
from gpu_harness import WatchedDriver, assemble
from gpu_simulator import Simulator

from sot_runtime._cuda import devices

TARGET = os.environ.get("SOT_TEST_GPU", "simulator")
if TARGET not in ("simulator", "assembled", "real"):
    raise pytest.UsageError(f"SOT_TEST_GPU must be simulator, assembled or real, not {TARGET!r}")


@pytest.fixture
def gpu(monkeypatch):
    """Stands behind `device="cuda"`, and counts what it is asked to do."""
    driver = WatchedDriver(devices.open_gpu(0).driver if TARGET == "real" else Simulator())
    monkeypatch.setitem(devices.opened, 0, devices.Gpu(driver, TARGET))
    yield driver
    if TARGET == "assembled":
        assemble(driver.kernels)


@pytest.fixture
def simulator(gpu):
    if TARGET == "real":
        pytest.skip("only the simulator can be tampered with")
    return gpu.driver


@pytest.fixture
def real_gpu(gpu):
    if TARGET != "real":
        pytest.skip("needs a GPU")
    return gpu
