import numpy as np
import pytest

from sot_runtime._native import _machine


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=[1, 3], ids=lambda count: f"{count}threads")
def threads(request):
    before = _machine.get_threads()
    _machine.set_threads(request.param)
    yield request.param
    _machine.set_threads(before)
