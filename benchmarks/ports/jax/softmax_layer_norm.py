"""JAX's own layers."""

import jax


@jax.jit
def run(x, gain, bias):
    return jax.nn.softmax(gain * jax.nn.standardize(x, epsilon=1e-5) + bias)
