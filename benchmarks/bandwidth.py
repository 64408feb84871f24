"""Streaming kernels against the machine's memory bandwidth, measured in turn with them.

Bytes are counted as STREAM does: each array read or written, once. The bandwidth is that of the C
library's copy on every core, or for a kernel that only reads, of NumPy's maximum on every core.
"""

import argparse
import os
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from _harness import check, leaves, positive, print_table

import sot_runtime as sot

RUNS = 7
PAUSE_SECONDS = 0.01  # for the threads of the other side to fall asleep


def scale(a, b, out):
    return 3.0 * a


def triad(a, b, out):
    return a + 3.0 * b


def triad_into(a, b, out):
    out[:] = a + 3.0 * b


def update(a, b, out):
    out += 3.0 * a


def sum_of_products(a, b, out):
    return np.sum(a * b)


# The source, and how many arrays it reads and writes.
KERNELS = {
    scale: ("3.0 * a", 1, 1),
    triad: ("a + 3.0 * b", 2, 1),
    triad_into: ("out[:] = a + 3.0 * b", 2, 1),
    update: ("out += 3.0 * a", 2, 1),
    sum_of_products: ("np.sum(a * b)", 2, 0),
}


def least_times(*calls):
    def once(call):
        time.sleep(PAUSE_SECONDS)
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    return np.min([[once(call) for call in calls] for _ in range(RUNS)], axis=0)


def measure(kernel, arrays, pool, cores):
    source, reads, writes = KERNELS[kernel]
    a, b, out = arrays
    compiled, plain_out = sot.jit(kernel, fullgraph=True), out.copy()
    want = leaves((kernel(a, b, plain_out), plain_out))
    check(want, leaves((compiled(*arrays), out)), exact=True)
    del want, plain_out
    a_parts, b_parts, out_parts = (np.array_split(array, cores) for array in arrays)

    def copy():
        list(pool.map(np.copyto, out_parts, a_parts))

    def read():
        list(pool.map(np.max, a_parts + b_parts))

    machine, plain, ours = least_times(
        copy if writes else read, lambda: kernel(*arrays), lambda: compiled(*arrays)
    )
    gigabytes = a.nbytes / 1e9
    rates = 2 * gigabytes / machine, *((reads + writes) * gigabytes / t for t in (plain, ours))
    figures = [f"{rate:.1f}" for rate in rates]
    return [f"`{source}`", f"{a.nbytes / 2**20:.0f}", *figures, f"{rates[2] / rates[0]:.0%}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    text = "of each array; by default, one for the usual pool and one that counts as huge"
    parser.add_argument("--mib", type=positive(int), nargs="+", default=[100, 400], help=text)
    rows, cores = [], len(os.sched_getaffinity(0))
    with ThreadPoolExecutor(cores) as pool:
        for mib in parser.parse_args().mib:
            arrays = [np.random.default_rng(seed).random(mib << 17) for seed in range(3)]
            rows += [measure(kernel, arrays, pool, cores) for kernel in KERNELS]
    titles = ["Kernel", "Array, MiB", "Memory, GB/s", "NumPy, GB/s", "SOT, GB/s", "SOT's share"]
    print_table(titles, rows)


if __name__ == "__main__":
    main()
