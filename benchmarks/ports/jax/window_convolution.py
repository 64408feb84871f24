"""XLA's own convolution."""

import jax
import jax.numpy as jnp
from jax import lax


@jax.jit
def run(images, weights, bias):
    layouts = "NHWC", "HWIO", "NHWC"
    out = lax.conv_general_dilated(images, weights, (1, 1), "VALID", dimension_numbers=layouts)
    return jnp.maximum(out + bias, 0)
