"""The few layers and optimisers that a small model needs. Each is ordinary NumPy."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from sot_infermeta import SelectedRows

from ._api import jit
from ._layer import Array, Layer, named_parameters

__all__ = ["SGD", "Adam", "Dropout", "Embedding", "LayerNorm", "Linear", "SelectedRows"]

Seed = np.random.Generator | int | None


class Linear(Layer):
    """`x @ weight + bias`. Both start uniform within one over the root of `in_features`."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        *,
        rng: Seed = None,
        dtype: DTypeLike = float,
    ) -> None:
        draw, bound = np.random.default_rng(rng).uniform, max(in_features, 1) ** -0.5
        self.weight = draw(-bound, bound, (in_features, out_features)).astype(dtype)
        self.bias = draw(-bound, bound, out_features).astype(dtype) if bias else None

    def forward(self, x: Any) -> Any:
        return x @ self.weight if self.bias is None else x @ self.weight + self.bias


class Embedding(Layer):
    """`weight[indices]`. With `sparse`, the gradient of `weight` is a `SelectedRows`."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        sparse: bool = False,
        *,
        rng: Seed = None,
        dtype: DTypeLike = float,
    ) -> None:
        shape = num_embeddings, embedding_dim
        self.weight = np.random.default_rng(rng).standard_normal(shape).astype(dtype, copy=False)
        self.sparse_parameters = ("weight",) if sparse else ()

    def forward(self, indices: Any) -> Any:
        if np.ndim(indices) == 0:  # only a look-up by an array is sparse
            return self.weight[np.full(1, indices)][0]
        return self.weight[indices]


class LayerNorm(Layer):
    """Gives the last axis mean 0 and variance 1, and then scales and shifts it."""

    def __init__(self, features: int, eps: float = 1e-5, *, dtype: DTypeLike = float) -> None:
        self.weight, self.bias, self.eps = np.ones(features, dtype), np.zeros(features, dtype), eps

    def forward(self, x: Any) -> Any:
        centred = x - x.mean(axis=-1, keepdims=True)
        variance = (centred * centred).mean(axis=-1, keepdims=True)
        return centred / np.sqrt(variance + self.eps) * self.weight + self.bias


class Dropout(Layer):
    """In training, zeroes each element with probability `p` and scales the others to make up."""

    def __init__(self, p: float = 0.5, *, rng: Seed = None) -> None:
        if not 0 <= p < 1:
            raise ValueError(f"p must be at least 0 and less than 1, not {p!r}")
        self.p, self._rng = float(p), np.random.default_rng(rng)

    def forward(self, x: Any) -> Any:
        if not self.training:
            return x
        return x * (self._rng.random(x.shape) >= self.p) / (1 - self.p)


def _merged(gradient: SelectedRows) -> tuple[Array, Array]:
    """Its distinct rows, and the sum for each."""
    order = np.argsort(gradient.index, kind="stable")
    ordered = gradient.index[order]
    is_first = np.ones(len(order), bool)
    is_first[1:] = ordered[1:] != ordered[:-1]
    rows = ordered[is_first]
    sums = np.zeros((len(rows), *gradient.value.shape[1:]), gradient.value.dtype)
    np.add.at(sums, np.cumsum(is_first) - 1, gradient.value[order])
    return rows, sums


class _Optimiser:
    def __init__(self, parameters: Any, lr: float, arrays_of_state: int) -> None:
        if not lr >= 0:
            raise ValueError(f"lr must not be negative, got {lr!r}")
        found = named_parameters(parameters)
        if not found:
            raise ValueError("there is no floating-point array among the parameters")
        self.lr = lr
        # Untouched pages of zeros take no memory, which suits a large sparse table.
        self._slots: list[tuple[Any, ...]] = [
            (path, each, *(np.zeros(each.shape, each.dtype) for _ in range(arrays_of_state)))
            for path, each in found.items()
        ]

    def _gradients(self, gradients: Any) -> list[Any]:
        """One for each parameter. All are checked before any parameter changes."""
        found = []
        for slot in self._slots:
            gradient = gradients
            for key in slot[0]:
                gradient = gradient[key]
            if gradient.shape != slot[1].shape:
                name, shapes = ".".join(map(str, slot[0])), (gradient.shape, slot[1].shape)
                raise ValueError(
                    f"the gradient of {name!r} has the shape {shapes[0]}, not {shapes[1]}"
                )
            found.append(gradient)
        return found


class SGD(_Optimiser):
    """Gradient descent on a layer, or on arrays in any nesting, which it updates in place."""

    def __init__(self, parameters: Any, lr: float = 1e-2, momentum: float = 0.0) -> None:
        super().__init__(parameters, lr, arrays_of_state=1 if momentum else 0)
        self.momentum = momentum

    @jit
    def step(self, gradients: Any) -> None:
        """A `SelectedRows` moves only its rows, and only their momentum."""
        for slot, g in zip(self._slots, self._gradients(gradients), strict=True):
            parameter, velocity = slot[1], slot[-1]
            if isinstance(g, SelectedRows) and len(slot) == 2:
                np.subtract.at(parameter, g.index, self.lr * g.value)
            elif isinstance(g, SelectedRows):
                rows, sums = _merged(g)
                velocity[rows] = moved = self.momentum * velocity[rows] + sums
                parameter[rows] -= self.lr * moved
            elif len(slot) == 2:
                parameter -= self.lr * g
            else:
                velocity[...] = self.momentum * velocity + g
                parameter -= self.lr * velocity


class Adam(_Optimiser):
    """Adam on a layer, or on arrays in any nesting, which it updates in place."""

    def __init__(
        self,
        parameters: Any,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
    ) -> None:
        if not (0 <= betas[0] < 1 and 0 <= betas[1] < 1):
            raise ValueError(f"betas must be at least 0 and less than 1, not {betas!r}")
        super().__init__(parameters, lr, arrays_of_state=2)
        self.betas, self.eps, self._steps = betas, eps, 0

    def _advanced(self, mean: Array, square: Array, g: Array) -> tuple[Array, Array, Array]:
        """The new moments, and what to take from the parameter."""
        first, second = self.betas
        rate = self.lr / (1 - first**self._steps)
        scale = 1 / (1 - second**self._steps)
        mean, square = first * mean + (1 - first) * g, second * square + (1 - second) * g * g
        return mean, square, rate * mean / (np.sqrt(scale * square) + self.eps)

    @jit
    def step(self, gradients: Any) -> None:
        """A `SelectedRows` moves only its rows, and only their moments."""
        found = self._gradients(gradients)
        self._steps += 1
        for (_, parameter, mean, square), g in zip(self._slots, found, strict=True):
            if isinstance(g, SelectedRows):
                rows, sums = _merged(g)
                mean[rows], square[rows], change = self._advanced(mean[rows], square[rows], sums)
                parameter[rows] -= change
            else:
                mean[...], square[...], change = self._advanced(mean, square, g)
                parameter -= change
