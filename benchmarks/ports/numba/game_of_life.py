"""One parallel pass a generation, in bytes, between two padded boards."""

import numpy as np
from numba import njit, prange, uint8, uint16

u8, u16 = np.uint8, np.uint16


@njit
def advance_row(above, row, below, out):
    for j in range(len(out)):
        around = above[j] + above[j + 1] + above[j + 2] + below[j] + below[j + 1] + below[j + 2]
        out[j] = u8((around + row[j] + row[j + 2]) | row[j + 1]) == u8(3)


@njit
def grow_older(alive, ages, new_ages):
    for j in range(len(ages)):
        new_ages[j] = (ages[j] + u16(1)) * alive[j]


@njit(locals={"living": uint16, "changed": uint8})
def tally(before, alive):
    living, changed = 0, 0
    for j in range(len(alive)):
        living += alive[j]
        changed |= alive[j] ^ before[j]
    return living, changed


@njit(parallel=True)
def advance(board, new, age, new_age):
    population = changes = 0
    for i in prange(len(age)):
        alive = new[i + 1, 1:-1]
        advance_row(board[i], board[i + 1], board[i + 2], alive)
        grow_older(alive, age[i], new_age[i])
        living, changed = tally(board[i + 1, 1:-1], alive)
        population += np.int64(living)
        changes += np.int64(changed)
    return population, changes


def run(board, generations):
    board = np.pad(board, 1)
    new = np.zeros_like(board)
    age, new_age = np.zeros((2, board.shape[0] - 2, board.shape[1] - 2), u16)
    population = []
    for _ in range(generations):
        living, changes = advance(board, new, age, new_age)
        if not changes:
            break
        board, new, age, new_age = new, board, new_age, age
        population.append(living)
    return board[1:-1, 1:-1], age, np.array(population)
