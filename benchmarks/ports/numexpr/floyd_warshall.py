"""One expression for each intermediate node, in place."""

import numexpr as ne


def run(lengths):
    dist = lengths.copy()
    for k in range(len(dist)):
        terms = {"dist": dist, "to": dist[:, k, None].copy(), "onward": dist[k].copy()}
        ne.evaluate("minimum(dist, to + onward)", terms, out=dist)
    return dist
