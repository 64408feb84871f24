"""Learn word vectors by skip-gram with negative sampling, with sparse gradients.

The text is the language reference that Python's `help` shows.
"""

import re
from collections import Counter
from pydoc_data.topics import topics

import numpy as np

import sot_runtime as sot
from sot_runtime import nn

WIDTH, BATCH, NEGATIVES, WINDOW, STEPS = 32, 256, 5, 3, 3000
SIGNS = np.array([-1.0] + [1.0] * NEGATIVES)  # a true neighbour, and then words drawn at random


class SkipGram(sot.Layer):
    def __init__(self, vocabulary, rng):
        self.words = nn.Embedding(vocabulary, WIDTH, sparse=True, rng=rng)
        self.contexts = nn.Embedding(vocabulary, WIDTH, sparse=True, rng=rng)
        self.words.weight *= 0.1
        self.contexts.weight *= 0.1

    def forward(self, words, candidates):
        return (self.words(words)[:, None] * self.contexts(candidates)).sum(axis=2)


def surprise(model, words, candidates):
    return np.log1p(np.exp(SIGNS * model(words, candidates))).mean()


def draw_batch(text, rng):
    places = rng.integers(WINDOW, len(text) - WINDOW, BATCH)
    others = rng.integers(0, len(text), (BATCH, 1 + NEGATIVES))
    others[:, 0] = places + rng.integers(1, WINDOW + 1, BATCH) * (2 * rng.integers(0, 2, BATCH) - 1)
    return text[places], text[others]


@sot.jit(fullgraph=True)
def train(model, optimiser, text, rng, steps):
    total = 0.0
    for _ in range(steps):
        loss, gradient = sot.value_and_grad(surprise)(model, *draw_batch(text, rng))
        optimiser.step(gradient)
        total += loss
    return total / steps


def read_text():
    """The vocabulary, without the commonest and the rarest words, and the text as numbers."""
    words = re.findall(r"[a-z]+", " ".join(topics.values()).lower())
    vocabulary = [word for word, count in Counter(words).most_common()[20:] if count >= 5]
    numbers = {word: number for number, word in enumerate(vocabulary)}
    return vocabulary, np.array([numbers[word] for word in words if word in numbers])


def main():
    rng = np.random.default_rng(0)
    vocabulary, text = read_text()
    model = SkipGram(len(vocabulary), rng)
    optimiser = nn.Adam(model, lr=0.01)
    print(f"loss at the start  {surprise(model, *draw_batch(text, rng)):.3f}")
    for _ in range(5):
        loss = train(model, optimiser, text, rng, STEPS // 5)
    print(f"loss at the end    {loss:.3f}")
    vectors = model.words.weight / np.linalg.norm(model.words.weight, axis=1, keepdims=True)
    for word in ("except", "tuple", "float"):
        nearest = np.argsort(-vectors @ vectors[vocabulary.index(word)])[1:5]
        print(f"near {word}: {', '.join(vocabulary[number] for number in nearest)}")


if __name__ == "__main__":
    main()
