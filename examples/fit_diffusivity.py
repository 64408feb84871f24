"""Find how well heat spreads along a rod, from a few sensors, with SciPy and an exact gradient.

The simulation is an ordinary loop that writes in place.
"""

import numpy as np
from scipy.optimize import minimize

import sot_runtime as sot

CELLS, STEPS = 200, 2000
SENSORS = np.arange(10, CELLS, 20)
PLACE = np.linspace(0, 1, CELLS - 1)  # of each face between two cells
SHAPES = np.stack([np.ones_like(PLACE), np.cos(np.pi * PLACE), np.cos(2 * np.pi * PLACE)], axis=1)
TRUTH = np.array([0.3, 0.6, -0.4])


def simulate(coefficients, steps):
    """Each sensor's reading at each step."""
    diffusivity = 0.45 / (1 + np.exp(-SHAPES @ coefficients))  # below 0.5, so it is stable
    u = np.sin(np.linspace(0, 5 * np.pi, CELLS)) ** 2
    readings = np.empty((steps, len(SENSORS)))
    for step in range(steps):
        flux = diffusivity * (u[1:] - u[:-1])
        u[1:-1] += flux[1:] - flux[:-1]
        readings[step] = u[SENSORS]
    return readings


def misfit(coefficients, measured):
    return np.sum((simulate(coefficients, len(measured)) - measured) ** 2)


def measurements():
    clean = simulate(TRUTH, STEPS)
    return clean + np.random.default_rng(0).normal(0, 1e-3, clean.shape)


def main():
    fit = minimize(sot.value_and_grad(misfit), np.zeros(3), (measurements(),), "L-BFGS-B", jac=True)
    print(f"true coefficients    {TRUTH}")
    print(f"fitted coefficients  {fit.x.round(4)}, after {fit.nfev} runs")
    print(f"largest error        {np.abs(fit.x - TRUTH).max():.4f}")


if __name__ == "__main__":
    main()
