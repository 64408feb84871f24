"""Responsibilities and log-likelihood of samples under a diagonal Gaussian mixture."""

from dataclasses import dataclass

import numpy as np

KIND = "fusion"


def logsumexp(a, axis=None, keepdims=False):
    peak = np.max(a, axis=axis, keepdims=True)
    out = peak + np.log(np.sum(np.exp(a - peak), axis=axis, keepdims=True))
    return out if keepdims else np.squeeze(out, axis=axis)


@dataclass
class Mixture:
    weights: np.ndarray
    means: np.ndarray
    variances: np.ndarray

    @property
    def n_features(self):
        return self.means.shape[1]

    def log_joint(self, x):
        z2 = (x[:, np.newaxis, :] - self.means) ** 2 / self.variances
        log_norm = self.n_features * np.log(2 * np.pi) + np.log(self.variances).sum(axis=1)
        return np.log(self.weights) - 0.5 * (z2.sum(axis=2) + log_norm)


def inputs(rng, scale):
    n, k, d = int(60_000 * scale), 12, 6
    model = Mixture(
        rng.dirichlet(np.full(k, 5.0)), rng.normal(0, 1.5, (k, d)), rng.uniform(0.6, 2.0, (k, d))
    )
    component = rng.choice(k, size=n, p=model.weights)
    x = rng.normal(model.means[component], np.sqrt(model.variances[component]))
    return x, model


def run(x, model):
    if x.ndim != 2 or x.shape[1] != model.n_features:
        raise ValueError(f"expected samples with {model.n_features} features, got shape {x.shape}")
    log_joint = model.log_joint(x)
    log_evidence = logsumexp(log_joint, axis=1)
    log_resp = log_joint - log_evidence[:, None]
    resp = np.exp(log_resp)
    entropy = -np.mean(np.sum(resp * log_resp, axis=1))
    return resp, resp.argmax(axis=1), float(log_evidence.mean()), float(entropy)
