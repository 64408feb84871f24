"""Train a small network on handwritten digits.

The data are the UCI optical digits of E. Alpaydin and C. Kaynak, as scikit-learn ships them.
"""

import numpy as np
from sklearn.datasets import load_digits

import sot_runtime as sot
from sot_runtime import nn

BATCH, EPOCHS, HELD_OUT = 64, 20, 360


class Classifier(sot.Layer):
    def __init__(self, rng):
        self.hidden, self.norm = nn.Linear(64, 128, rng=rng), nn.LayerNorm(128)
        self.dropout, self.output = nn.Dropout(0.1, rng=rng), nn.Linear(128, 10, rng=rng)

    def forward(self, images):
        return self.output(self.dropout(np.maximum(self.norm(self.hidden(images)), 0)))


def cross_entropy(model, images, labels):
    scores = model(images)
    scores = scores - scores.max(axis=1, keepdims=True)
    chosen = scores[np.arange(len(labels)), labels]
    return np.mean(np.log(np.exp(scores).sum(axis=1)) - chosen)


@sot.jit(fullgraph=True)
def train_epoch(model, optimiser, images, labels, order):
    total = 0.0
    for batch in order.reshape(-1, BATCH):
        loss, gradient = sot.value_and_grad(cross_entropy)(model, images[batch], labels[batch])
        optimiser.step(gradient)
        total += loss
    return total * BATCH / len(order)


def shuffled_digits(rng):
    images, labels = load_digits(return_X_y=True)
    order = rng.permutation(len(labels))
    return images[order] / 16, labels[order]


def main():
    rng = np.random.default_rng(0)
    images, labels = shuffled_digits(rng)
    model = Classifier(rng)
    optimiser, count = nn.Adam(model, lr=3e-3), len(labels) - HELD_OUT
    for epoch in range(1, EPOCHS + 1):
        order = rng.permutation(count)[: count - count % BATCH]
        loss = train_epoch(model, optimiser, images, labels, order)
        if epoch % 5 == 0:
            print(f"epoch {epoch:2}  loss {loss:.4f}")
    guesses = model.eval()(images[count:]).argmax(axis=1)
    print(f"accuracy on {HELD_OUT} unseen digits  {np.mean(guesses == labels[count:]):.3f}")


if __name__ == "__main__":
    main()
