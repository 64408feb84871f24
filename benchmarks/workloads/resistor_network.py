"""Node voltages of a leaky resistor network by matrix-free preconditioned conjugate gradients."""

import numpy as np

KIND = "mixed"


def conjugate_gradient(matvec, b, precondition, rtol=1e-11, max_iter=400):
    x = np.zeros_like(b)
    r = b.copy()
    p = z = precondition(r)
    rz = np.dot(r, z)
    target = rtol * np.linalg.norm(b)
    iterations = 0
    while iterations < max_iter:
        Ap = matvec(p)
        alpha = rz / np.dot(p, Ap)
        x += alpha * p
        r -= alpha * Ap
        iterations += 1
        if np.linalg.norm(r) < target:
            break
        z = precondition(r)
        rz, rz_old = np.dot(r, z), rz
        p = z + (rz / rz_old) * p
    return x, iterations


def inputs(rng, scale):
    n = int(25_000 * scale)
    tail = np.repeat(np.arange(n), 4)
    head = (tail + rng.integers(1, 200, tail.size)) % n
    edges = np.column_stack([tail, head])
    return (
        edges,
        rng.uniform(0.5, 2.0, len(edges)),
        rng.uniform(0.2, 0.6, n),
        rng.normal(1.0, 1.0, n),
    )


def run(edges, conductance, leakage, injected):
    n = len(injected)
    tail, head = edges[:, 0], edges[:, 1]
    diagonal = leakage.copy()
    np.add.at(diagonal, tail, conductance)
    np.add.at(diagonal, head, conductance)

    def net_current(v):
        flow = conductance * (v[tail] - v[head])
        return (
            leakage * v
            + np.bincount(tail, flow, minlength=n)
            - np.bincount(head, flow, minlength=n)
        )

    voltage, iterations = conjugate_gradient(
        net_current, injected, precondition=lambda r: r / diagonal
    )
    dissipated = conductance @ (voltage[tail] - voltage[head]) ** 2
    return voltage, dissipated, iterations
