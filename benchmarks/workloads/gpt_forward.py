"""Forward pass of a two-block float32 GPT with causal attention."""

import math

import numpy as np

KIND = "mixed"


def layer_norm(x, gain, shift, eps=1e-5):
    return gain * (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + eps) + shift


def gelu(x):
    return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


def attention(x, w_qkv, w_out, n_heads):
    batch, seq, width = x.shape
    q, k, v = (x @ w_qkv).reshape(batch, seq, 3, n_heads, -1).transpose(2, 0, 3, 1, 4)
    scores = q @ k.swapaxes(-1, -2) / math.sqrt(q.shape[-1])
    scores = np.where(np.tril(np.ones((seq, seq), dtype=bool)), scores, -np.inf)
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    weights /= weights.sum(axis=-1, keepdims=True)
    return (weights @ v).transpose(0, 2, 1, 3).reshape(batch, seq, width) @ w_out


def inputs(rng, scale):
    vocab, seq, width = 256, 64, 96

    def dense(rows, cols):
        return rng.standard_normal((rows, cols), dtype=np.float32) / math.sqrt(rows)

    def norm():
        gain, shift = 0.1 * rng.standard_normal((2, width), dtype=np.float32)
        return {"gain": 1 + gain, "shift": shift}

    def block():
        attn = {"w_qkv": dense(width, 3 * width), "w_out": dense(width, width)}
        return dict(
            ln1=norm(),
            attn=attn,
            ln2=norm(),
            up=dense(width, 4 * width),
            down=dense(4 * width, width),
        )

    params = dict(
        tokens=dense(vocab, width),
        positions=dense(seq, width),
        blocks=[block(), block()],
        ln=norm(),
    )
    return rng.integers(0, vocab, (max(1, round(10 * scale)), seq)), params, 4


def run(token_ids, params, n_heads):
    x = params["tokens"][token_ids] + params["positions"][: token_ids.shape[1]]
    for block in params["blocks"]:
        x = x + attention(layer_norm(x, **block["ln1"]), n_heads=n_heads, **block["attn"])
        x = x + gelu(layer_norm(x, **block["ln2"]) @ block["up"]) @ block["down"]
    return layer_norm(x, **params["ln"]) @ params["tokens"].T
