"""Most likely volatility regimes and filtered probabilities for a return series."""

import numpy as np

KIND = "small"


def viterbi(log_start, log_trans, log_emit):
    n_obs, n_states = log_emit.shape
    backpointer = np.zeros((n_obs, n_states), dtype=int)
    score = log_start + log_emit[0]
    for t in range(1, n_obs):
        candidates = score[:, None] + log_trans
        backpointer[t] = candidates.argmax(axis=0)
        score = candidates.max(axis=0) + log_emit[t]
    path = np.empty(n_obs, dtype=int)
    path[-1] = score.argmax()
    for t in range(n_obs - 1, 0, -1):
        path[t - 1] = backpointer[t, path[t]]
    return path, score.max()


def forward_filter(start, trans, emit):
    filtered = np.empty_like(emit)
    prior, log_likelihood = start, 0.0
    for t, likelihood in enumerate(emit):
        joint = prior * likelihood
        evidence = joint.sum()
        filtered[t] = joint / evidence
        log_likelihood += np.log(evidence)
        prior = filtered[t] @ trans
    return filtered, log_likelihood


def inputs(rng, scale):
    n, k = int(6000 * scale), 5
    means, vols = np.linspace(0.001, -0.002, k), np.geomspace(0.004, 0.04, k)
    trans = rng.uniform(0.005, 0.02, (k, k)) + np.eye(k)
    trans /= trans.sum(axis=1, keepdims=True)
    regime = np.repeat(rng.integers(0, k, n // 30 + 1), 30)[:n]
    return (
        rng.normal(means[regime], vols[regime]),
        rng.dirichlet(np.full(k, 4.0)),
        trans,
        means,
        vols,
    )


def run(returns, start, trans, means, vols):
    log_emit = -0.5 * ((returns[:, None] - means) / vols) ** 2 - np.log(vols * np.sqrt(2 * np.pi))
    path, best_score = viterbi(np.log(start), np.log(trans), log_emit)
    filtered, log_likelihood = forward_filter(start, trans, np.exp(log_emit))
    return path, best_score, filtered, log_likelihood
