"""Two chemicals that react and diffuse (the Gray-Scott model) grow a maze. Needs Pillow.

Run it as `python patterns.py picture.png`.
"""

import sys

import numpy as np
from PIL import Image

import sot_runtime as sot


def laplacian(field):
    neighbours = field[:-2, 1:-1] + field[2:, 1:-1] + field[1:-1, :-2] + field[1:-1, 2:]
    return neighbours - 4 * field[1:-1, 1:-1]


@sot.jit(fullgraph=True)
def evolve(u, v, steps, feed=0.037, kill=0.06):
    inner_u, inner_v = u[1:-1, 1:-1], v[1:-1, 1:-1]
    for _ in range(steps):
        reaction = inner_u * inner_v * inner_v
        inner_u += 0.16 * laplacian(u) - reaction + feed * (1 - inner_u)
        inner_v += 0.08 * laplacian(v) + reaction - (feed + kill) * inner_v


def main(path="patterns.png"):
    u, v = np.ones((160, 320)), np.zeros((160, 320))
    for row, column in np.random.default_rng(0).integers(10, [140, 300], size=(14, 2)):
        patch = np.s_[row : row + 8, column : column + 8]
        u[patch], v[patch] = 0.5, 0.25
    evolve(u, v, 5000)
    Image.fromarray((255 * (1 - v / v.max())).astype(np.uint8)).save(path)
    print(f"Wrote {path}")


if __name__ == "__main__":
    main(*sys.argv[1:])
