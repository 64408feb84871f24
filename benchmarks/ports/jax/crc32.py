"""One scan, with the eight steps of a byte from a table."""

import jax
import jax.numpy as jnp
from jax import lax


@jax.jit
def run(message, polynomial=0xEDB88320):
    table = jnp.arange(256)
    for _ in range(8):
        table = (table >> 1) ^ (polynomial & -(table & 1))

    def absorb(crc, byte):
        return (crc >> 8) ^ table[(crc ^ byte) & 0xFF], None

    return lax.scan(absorb, jnp.int64(0xFFFFFFFF), message)[0] ^ 0xFFFFFFFF
