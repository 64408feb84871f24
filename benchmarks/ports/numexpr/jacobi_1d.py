"""One expression a sweep, between two buffers."""

import numexpr as ne


def run(u, source, sweeps):
    a, b = (u.copy(), u) if sweeps % 2 else (u, u.copy())
    for _ in range(sweeps):
        terms = {"left": a[:-2], "right": a[2:], "heat": source[1:-1]}
        ne.evaluate("0.5 * (left + right + heat)", terms, out=b[1:-1])
        a, b = b, a
    return u
