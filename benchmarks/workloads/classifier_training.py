"""One epoch of momentum SGD on a ReLU network with a hand-written backward pass."""

import numpy as np

KIND = "mixed"


def forward(x, weights, biases):
    activations = [x]
    for w, b in zip(weights[:-1], biases[:-1]):
        activations.append(np.maximum(0, activations[-1] @ w + b))
    return activations, activations[-1] @ weights[-1] + biases[-1]


def cross_entropy(logits, labels):
    rows = np.arange(len(labels))
    probs = np.exp(logits - np.max(logits, axis=1, keepdims=True))
    probs /= np.sum(probs, axis=1, keepdims=True)
    loss = -np.log(probs[rows, labels]).mean()
    probs[rows, labels] -= 1
    return loss, probs / len(labels)


def inputs(rng, scale):
    n, sizes = 128 * max(1, int(120 * scale)), [64, 128, 64, 10]
    labels = rng.integers(0, sizes[-1], n)
    features = rng.normal(0, 0.3, (sizes[-1], sizes[0]))[labels] + rng.standard_normal(
        (n, sizes[0])
    )
    weights = [rng.normal(0, np.sqrt(2 / a), (a, b)) for a, b in zip(sizes, sizes[1:])]
    biases = [rng.normal(0, 0.05, b) for b in sizes[1:]]
    return features, labels, rng.permutation(n), weights, biases


def run(features, labels, order, weights, biases, batch_size=128, lr=0.01, momentum=0.9, l2=1e-4):
    vel_w = [np.zeros_like(w) for w in weights]
    vel_b = [np.zeros_like(b) for b in biases]
    losses = []
    for start in range(0, len(order), batch_size):
        batch = order[start : start + batch_size]
        activations, logits = forward(features[batch], weights, biases)
        loss, grad = cross_entropy(logits, labels[batch])
        losses.append(loss)
        for layer in reversed(range(len(weights))):
            grad_w = activations[layer].T @ grad + l2 * weights[layer]
            vel_w[layer] = momentum * vel_w[layer] - lr * grad_w
            vel_b[layer] = momentum * vel_b[layer] - lr * grad.sum(axis=0)
            if layer > 0:
                grad = (grad @ weights[layer].T) * (activations[layer] > 0)
            weights[layer] += vel_w[layer]
            biases[layer] += vel_b[layer]
    return np.array(losses), weights, biases
