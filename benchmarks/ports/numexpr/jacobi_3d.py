"""One expression a sweep, between two buffers."""

import numexpr as ne


def run(u, alpha, steps):
    a, b = (u.copy(), u) if steps % 2 else (u, u.copy())
    c = slice(1, -1)
    for _ in range(steps):
        terms = {"n": a[2:, c, c], "s": a[:-2, c, c], "e": a[c, 2:, c], "w": a[c, :-2, c]}
        terms |= {"f": a[c, c, 2:], "b": a[c, c, :-2], "u": a[c, c, c], "alpha": alpha}
        ne.evaluate("u + alpha * (n + s + e + w + f + b - 6 * u)", terms, out=b[c, c, c])
        a, b = b, a
    return u
