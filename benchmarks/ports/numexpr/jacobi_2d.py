"""One expression for the sweep and one for the change."""

import numexpr as ne
import numpy as np


def run(u, max_sweeps, tolerance):
    new, gap = u.copy(), np.empty_like(u)
    change = np.inf
    for _ in range(max_sweeps):
        around = {"n": u[:-2, 1:-1], "s": u[2:, 1:-1], "w": u[1:-1, :-2], "e": u[1:-1, 2:]}
        ne.evaluate("0.25 * (n + s + w + e)", around, out=new[1:-1, 1:-1])
        change = ne.evaluate("abs(new - u)", out=gap).max()
        u, new = new, u
        if change < tolerance:
            break
    return u, change
