"""The simulator catches the faults that a GPU might hide."""

import numpy as np
import pytest
from gpu_simulator import KernelFault

import sot_runtime as sot

FAULTS = {
    "races": ("  call void @llvm.nvvm.barrier0()\n", ""),
    "outside device memory": ("add i64 %p0,", "sub i64 %p0,"),
    "less than a warp": ("i32 -1, i32", "i32 65535, i32"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_caught(simulator, fault):
    total, a = sot.jit(lambda a: a.sum(), device="cuda"), np.arange(5000)
    assert total(a) == a.sum()
    simulator.edit = lambda text: text.replace(*FAULTS[fault])
    with pytest.raises(KernelFault, match=fault):
        total(a)
