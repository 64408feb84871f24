"""What needs no MPI. Each runs in a process of its own, since the rules would start it."""

import os
import subprocess
import sys
import textwrap


def run(script):
    without_mpi = "import sys; sys.modules['mpi4py'] = None\n"
    command = [sys.executable, "-c", without_mpi + textwrap.dedent(script)]
    subprocess.run(command, env=os.environ, check=True)  # less what MPI may have set from C


def test_every_op_has_a_rule():
    run("""
        from sot_infermeta import Effect, all_ops
        from sot_runtime._dist.rules import RULES, Way

        assert {op.name for op in all_ops()} ^ RULES.keys() == set()
        reading = [op.name for op in all_ops() if Effect.READS in op.effects]
        assert [name for name in reading if RULES[name] in (Way.BLIND, Way.CREATES)] == []
    """)


def test_a_machine_without_mpi_is_one_rank():
    run("""
        import numpy as np, sot_runtime as sot

        assert sot.jit(lambda x: x + 1)(np.ones(3)).sum() == 6
        assert "sot_runtime._dist.world" not in sys.modules
        u = sot.dist.shard(np.arange(40.0), sot.dist.Mesh(), [0])
        steps = sot.jit(lambda u: u[1:] - u[:-1], fullgraph=True)(u)
        assert steps.mesh.shape == (1,) and sot.dist.gather(steps).tolist() == [1] * 39
    """)
