"""Conway's Game of Life on a bounded board, tracking cell age and population."""

import numpy as np

KIND = "stencil"


def count_neighbours(board):
    rows, cols = board.shape
    padded = np.pad(board, 1, mode="constant")
    return sum(
        padded[i : i + rows, j : j + cols] for i in range(3) for j in range(3) if (i, j) != (1, 1)
    )


def inputs(rng, scale):
    n = int(640 * scale**0.5)
    return (rng.random((n, n)) < 0.3).astype(np.uint8), 40


def run(board, generations):
    age = np.zeros(board.shape, dtype=np.uint16)
    population = []
    for _ in range(generations):
        neighbours = count_neighbours(board)
        alive = (neighbours == 3) | ((board == 1) & (neighbours == 2))
        if np.array_equal(alive, board):
            break
        board = alive.astype(np.uint8)
        age += 1
        age[~alive] = 0
        population.append(np.count_nonzero(board))
    return board, age, np.array(population)
