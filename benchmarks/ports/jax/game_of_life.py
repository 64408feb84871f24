"""One compiled while loop, in bytes."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax


@jax.jit(static_argnames="generations")
def simulate(board, generations):
    def advance(board):
        p = jnp.pad(board, 1)
        columns = p[:-2] + p[1:-1] + p[2:]
        neighbours = columns[:, :-2] + columns[:, 1:-1] + columns[:, 2:] - board
        return ((neighbours | board) == 3).astype(jnp.uint8)

    def unfinished(state):
        done, board, new, _, _ = state
        return (done < generations) & (board != new).any()

    def generation(state):
        done, _, new, age, population = state
        population = population.at[done].set(new.sum(dtype=jnp.int32))
        return done + 1, new, advance(new), (age + 1) * new, population

    state = 0, board, advance(board), jnp.zeros_like(board, jnp.uint16), jnp.zeros(generations, int)
    return lax.while_loop(unfinished, generation, state)


def run(board, generations):
    done, board, _, age, population = simulate(board, generations)
    return board, age, np.asarray(population)[: int(done)]
