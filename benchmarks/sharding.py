"""A compute-bound stencil on single-threaded MPI ranks: time, memory and bytes sent.

It starts its own jobs, so run it without `mpiexec`. It needs Linux, and a free core for each rank.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from _harness import positive, print_table

import sot_runtime as sot
from sot_runtime._dist import traffic

ENVIRONMENT = {
    "SOT_NUM_THREADS": "1",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
}
CALLS = 3  # that are timed, in each job


@sot.jit(fullgraph=True)
def burn(u, steps):
    """Heat that spreads, is released by a reaction, and leaks away."""
    new = u.copy()
    for _ in range(steps):
        here = u[1:-1, 1:-1]
        around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
        released = np.exp(-1 / here) * np.sqrt(here) - np.tanh(here) * np.log1p(here)
        new[1:-1, 1:-1] = here + 0.2 * (around - 4 * here) + 0.01 * released
        u, new = new, u
    return u.max()


def memory_mib(field):
    return int(re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())[1]) / 1024


def plate(size, mesh, is_sharded):
    rows = np.array_split(np.arange(size), mesh.shape[0])[mesh.rank]
    block = np.outer(2 + np.sin(rows / 7), 2 + np.cos(np.arange(size) / 11))
    return sot.dist.from_local(block, mesh, [0, -1]) if is_sharded else block


def measure(size, steps, is_sharded):
    from mpi4py.MPI import COMM_WORLD as ranks

    mesh, sent, seconds = sot.dist.Mesh(), [], []
    burn(plate(64, mesh, is_sharded), 2)  # the compiler's own memory is not the arrays'
    Path("/proc/self/clear_refs").write_text("5")
    before = memory_mib("VmRSS")
    u = plate(size, mesh, is_sharded)
    with traffic.listening(lambda where, kind, count, why: sent.append((kind, count))):
        answer = burn(u, steps)
    for _ in range(CALLS):
        ranks.Barrier()
        started = time.perf_counter()
        burn(u, steps)
        ranks.Barrier()
        seconds.append(time.perf_counter() - started)
    peak = max(ranks.allgather(memory_mib("VmHWM") - before))
    halo = sum(count for kind, count in sent if kind == "halo exchange")
    other = sum(count for _, count in sent) - halo
    if mesh.rank == 0:
        print(json.dumps([min(seconds), peak, halo // steps, other, answer]))


def job(ranks, size, steps):
    """With no ranks, it is one process and an ordinary array."""
    arguments = [__file__, "--job", str(ranks), "--sizes", str(size), "--steps", str(steps)]
    command = ["mpiexec", "-n", str(ranks or 1), sys.executable, *arguments]
    done = subprocess.run(command, env=os.environ | ENVIRONMENT, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=positive(int), nargs="+", default=[2000, 4000])
    parser.add_argument("--ranks", type=positive(int), nargs="+", default=[2])
    parser.add_argument("--steps", type=positive(int), default=10)
    parser.add_argument("--rounds", type=positive(int), default=2)
    parser.add_argument("--job", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.job is not None:
        return measure(options.sizes[0], options.steps, options.job > 0)
    if not shutil.which("mpiexec"):
        return print("There is no mpiexec on PATH, so nothing was measured.")
    rows, counts = [], list(dict.fromkeys([0, 1, *options.ranks]))
    for size in options.sizes:
        rounds = [[job(n, size, options.steps) for n in counts] for _ in range(options.rounds)]
        best = [min(each) for each in zip(*rounds, strict=True)]
        if len({answer for *_, answer in best}) > 1:
            sys.exit(f"the answers differ at size {size}: {[answer for *_, answer in best]}")
        for ranks, (seconds, peak, halo, other, _) in zip(counts, best, strict=True):
            speed = f"{1e3 * seconds / options.steps:.1f}", f"{best[1][0] / seconds:.2f}x"
            rows.append(
                [f"{size} x {size}", ranks or "unsharded", *speed, f"{peak:.0f}", halo, other]
            )
    titles = "Grid", "Ranks", "ms a step", "Against one rank", "MiB a rank", "Halo bytes a step"
    return print_table([*titles, "Other bytes"], rows, 2)


if __name__ == "__main__":
    main()
