"""AdamW steps with global-norm clipping over a dictionary of float32 parameters."""

import math

import numpy as np

KIND = "fusion"


class AdamW:
    def __init__(self, params, lr=1e-3, betas=(0.9, 0.999), eps=1e-8, weight_decay=0.0):
        self.params = params
        self.lr, self.betas, self.eps, self.weight_decay = lr, betas, eps, weight_decay
        self.m = {name: np.zeros_like(p) for name, p in params.items()}
        self.v = {name: np.zeros_like(p) for name, p in params.items()}
        self.t = 0

    def step(self, grads):
        self.t += 1
        beta1, beta2 = self.betas
        for name, p in self.params.items():
            g = grads[name]
            self.m[name] = beta1 * self.m[name] + (1 - beta1) * g
            self.v[name] = beta2 * self.v[name] + (1 - beta2) * np.square(g)
            m_hat = self.m[name] / (1 - beta1**self.t)
            v_hat = self.v[name] / (1 - beta2**self.t)
            if not name.endswith("bias"):
                p *= 1 - self.lr * self.weight_decay
            p -= self.lr * m_hat / (np.sqrt(v_hat) + self.eps)


def clip_by_global_norm(grads, max_norm):
    norm = math.sqrt(sum(np.sum(g * g) for g in grads.values()))
    if norm > max_norm:
        grads = {name: g * (max_norm / norm) for name, g in grads.items()}
    return grads, np.float32(norm)


def inputs(rng, scale):
    hidden = int(1024 * scale)
    shapes = {"embed": (2 * hidden, 256), "up.weight": (256, hidden), "up.bias": (hidden,)}
    shapes.update({"down.weight": (hidden, 256), "down.bias": (256,)})

    def draw(std):
        return {
            name: std * rng.standard_normal(shape, dtype=np.float32)
            for name, shape in shapes.items()
        }

    config = {"max_norm": 1.0, "optimizer": {"lr": 3e-4, "weight_decay": 0.1}}
    return draw(0.02), [draw(std) for std in (2e-2, 1e-2, 1e-4, 5e-3, 2e-4, 1e-2)], config


def run(params, grad_batches, config):
    optimizer = AdamW(params, **config["optimizer"])
    norms = []
    for grads in grad_batches:
        grads, norm = clip_by_global_norm(grads, config["max_norm"])
        optimizer.step(grads)
        norms.append(norm)
    return params, np.array(norms)
