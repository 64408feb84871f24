"""Run one NumPy program plain and compiled, check that the results agree, and time both.

The program is the Fermi-Pasta-Ulam-Tsingou experiment: a chain of masses joined by slightly
nonlinear springs, integrated by the velocity Verlet method.
"""

import sys
import time

import numpy as np

import sot_runtime as sot


def forces(position, nonlinearity):
    stretch = position[1:] - position[:-1]
    tension = stretch + nonlinearity * stretch**2
    return tension[1:] - tension[:-1]


def simulate(position, steps, dt=0.05, nonlinearity=0.25):
    """Return the chain's final shape, and its kinetic energy at every hundredth step."""
    position = position.copy()
    velocity = np.zeros(len(position) - 2)  # both ends are fixed
    energies = []
    for step in range(steps):
        velocity += 0.5 * dt * forces(position, nonlinearity)
        position[1:-1] += dt * velocity
        velocity += 0.5 * dt * forces(position, nonlinearity)
        if step % 100 == 0:
            energies.append(0.5 * (velocity**2).sum())
    return position, np.array(energies)


def timed(function, *args):
    start = time.perf_counter()
    result = function(*args)
    return time.perf_counter() - start, result


def main():
    compiled = sot.jit(simulate, fullgraph=True)  # or write @sot.jit above the function
    args = np.sin(np.linspace(0.0, np.pi, 66)), 20_000

    first_call, _ = timed(compiled, *args)
    plain_times, compiled_times = [], []
    for _ in range(3):
        seconds, expected = timed(simulate, *args)
        plain_times.append(seconds)
        seconds, actual = timed(compiled, *args)
        compiled_times.append(seconds)
        if not all(map(np.array_equal, expected, actual)):
            sys.exit("The results differ.")

    plain, fast = min(plain_times), min(compiled_times)
    print("The results agree exactly.")
    print(f"plain NumPy  {plain * 1e3:8.1f} ms")
    print(f"compiled     {fast * 1e3:8.1f} ms  (the first call took {first_call * 1e3:.0f} ms)")
    print(f"ratio        {plain / fast:8.1f}x")


if __name__ == "__main__":
    main()
