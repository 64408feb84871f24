"""Compares gradients with central differences of the plain function."""

import copy

import numpy as np

import sot_runtime as sot

RNG = np.random.default_rng(5)


def _moved(value, direction, step):
    if isinstance(value, dict):
        return {key: _moved(each, direction[key], step) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_moved(a, b, step) for a, b in zip(value, direction, strict=True))
    if isinstance(value, np.ndarray):
        moved = value.copy("K")
        moved += step * direction
        return moved
    return value + step * float(direction)


def _like(value, make):
    if isinstance(value, dict):
        return {key: _like(each, make) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_like(each, make) for each in value)
    return make(np.shape(value))


def _flat(value):
    if isinstance(value, dict | list | tuple):
        parts = value.values() if isinstance(value, dict) else value
        return np.concatenate([np.zeros(0), *map(_flat, parts)])
    return np.ravel(value)


def slope(function, args, position, direction, step=1e-4):
    """By the five-point formula, whose error is far below 1e-6."""

    def at(distance):
        given = list(copy.deepcopy(args))
        given[position] = _moved(args[position], direction, distance)
        with np.errstate(all="ignore"):
            return function(*given)

    return (8 * (at(step) - at(-step)) - (at(2 * step) - at(-2 * step))) / (12 * step)


def agrees(function, *args, argnums=None, step=1e-4):
    """Along random directions, in each argument that is made of floats."""
    if argnums is None:
        argnums = tuple(
            i for i, each in enumerate(args) if np.asarray(_first(each)).dtype.kind == "f"
        )
    value, gradients = sot.value_and_grad(function, argnums)(*copy.deepcopy(args))
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(value, function(*copy.deepcopy(args)), rtol=1e-12)
    rng = np.random.default_rng(0)
    for position, gradient in zip(argnums, gradients, strict=True):
        assert _like(gradient, tuple) == _like(args[position], tuple)
        for _ in range(2):
            direction = _like(args[position], rng.standard_normal)
            expected = slope(function, args, position, direction, step)
            found = _flat(gradient) @ _flat(direction)
            assert abs(found - expected) <= 1e-6 * max(1, abs(expected)), (
                position,
                found,
                expected,
            )
    return gradients


def _first(value):
    while isinstance(value, dict | list | tuple):
        value = next(iter(value.values() if isinstance(value, dict) else value))
    return value


def mixed(result):
    """A scalar that depends on every element of a result, on each in its own way."""
    flat = np.ravel(result)
    weights = np.cos(np.arange(flat.size) + 0.5)
    if flat.dtype.kind == "c":
        return (flat.real * weights + flat.imag * weights**2).sum()
    return (flat * weights).sum()
