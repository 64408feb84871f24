"""A script that has never heard of SOT. Compare `python no_decorator.py` with `sot run` on it.

It finds where the logistic map, x -> r x (1 - x), turns chaotic: there its Lyapunov exponent, the
rate at which nearby orbits part, first rises above zero.
"""

import math
import sys

import numpy as np


def lyapunov_exponent(rate, steps):
    x, total = 0.3, 0.0
    for _ in range(1000):  # let the orbit settle
        x = rate * x * (1 - x)
    for _ in range(steps):
        x = rate * x * (1 - x)
        total += math.log(abs(rate * (1 - 2 * x)) + 1e-300)
    return total / steps


rates = np.linspace(3.4, 4.0, int(sys.argv[1]) if len(sys.argv) > 1 else 2000)
exponents = np.empty(len(rates))
for i in range(len(rates)):
    exponents[i] = lyapunov_exponent(rates[i], 10_000)

chaotic = exponents > 1e-3
print(
    f"Chaos begins near r = {rates[chaotic][0]:.3f}, and fills {chaotic.mean():.0%} of the range."
)
