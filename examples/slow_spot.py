"""A filter that `jit` cannot speed up as it is written, the report that says why, and the fix."""

import time

import numpy as np

import sot_runtime as sot


def track(readings, gain):
    """Follow a noisy level, and note when each sample was done."""
    estimates, finished = np.empty(len(readings)), []
    level = readings[0]
    for i in range(len(readings)):
        level += gain * (readings[i] - level)
        estimates[i] = level
        finished.append(time.perf_counter())
    return estimates - estimates.mean(), finished[-1]


def track_whole(readings, gain):
    """The same, with the clock left to the caller."""
    estimates = np.empty(len(readings))
    level = readings[0]
    for i in range(len(readings)):
        level += gain * (readings[i] - level)
        estimates[i] = level
    return estimates - estimates.mean()


if __name__ == "__main__":
    readings = np.random.default_rng(0).normal(size=200_000)
    for function in (track, track_whole):
        print(sot.explain(function, readings, 0.05), end="\n\n")
