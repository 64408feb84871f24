"""The backward code runs on the GPU like any other."""

import numpy as np
import pytest

import sot_runtime as sot
from sot_runtime._grad import checkpoints

X = np.random.default_rng(0).uniform(0.2, 0.9, 40)
W = np.random.default_rng(1).uniform(-0.3, 0.3, (40, 40))


def network(w, x):
    hidden = np.tanh(w @ w.T + x)
    return np.where(hidden > 0, hidden, 0.1 * hidden)[np.arange(20) % 7].max(axis=1).mean()


def heat(rate, u):
    u = u.copy()
    for _ in range(40):
        u[1:-1] += rate[1:-1] * (u[2:] - 2 * u[1:-1] + u[:-2])
    return (u * u).sum()


def with_calls(w, x):
    x[1:] *= x[:-1]
    return np.median(np.einsum("ij,j->i", w, x)) + np.abs(np.fft.rfft(x)).sum()


@pytest.mark.parametrize(("function", "first"), [(network, W), (heat, X / 4), (with_calls, W)])
def test_gradients_match_the_cpus(gpu, monkeypatch, function, first):
    monkeypatch.setattr(checkpoints, "SHORTEST_STRETCH", 2000)
    function = type(function)(function.__code__.replace(), function.__globals__)
    expected = sot.grad(function, (0, 1))(first, X.copy())
    for compiled in (
        sot.grad(sot.jit(function, device="cuda"), (0, 1)),
        sot.jit(sot.grad(function, (0, 1)), device="cuda"),
    ):
        before = gpu.launches
        for found, wanted in zip(compiled(first, X.copy()), expected, strict=True):
            assert type(found) is np.ndarray
            np.testing.assert_allclose(found, wanted, rtol=1e-10, atol=1e-13)
        assert gpu.launches > before
