"""Layer normalisation and then softmax along the rows of a batch."""

import numpy as np

KIND = "fusion"


def inputs(rng, scale):
    width = 512
    x = rng.standard_normal((int(12_000 * scale), width), dtype=np.float32)
    gain = rng.uniform(0.5, 1.5, width).astype(np.float32)
    return x, gain, rng.standard_normal(width, dtype=np.float32)


def layer_norm(x, gain, bias, eps=1e-5):
    mean = x.mean(axis=-1, keepdims=True)
    variance = x.var(axis=-1, keepdims=True)
    return gain * (x - mean) / np.sqrt(variance + eps) + bias


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def run(x, gain, bias):
    return softmax(layer_norm(x, gain, bias))
