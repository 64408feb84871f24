"""The benchmarks' programs, unedited, with their large inputs sharded."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from rank_harness import SIZE, agree

import sot_runtime as sot

BENCHMARKS = Path(__file__).parents[5] / "benchmarks"
STENCILS = ["game_of_life", "gray_scott", "jacobi_2d", "jacobi_3d"]
OTHERS = """cholesky csr_product floyd_warshall kmeans lattice_boltzmann mandelbrot nbody
    percolation_clusters plasma_pic seismic_shot softmax_layer_norm window_convolution"""
# Each job takes the stencils, and its own share of the others.
NAMES = [*STENCILS, *OTHERS.split()[SIZE % 4 :: 4]] if BENCHMARKS.exists() else []


@pytest.mark.parametrize("name", NAMES)
def test_program(name, grid):
    def split(x):
        return sot.dist.shard(x, grid, [1, 0, *[-1] * x.ndim][: x.ndim]) if x.size > 64 else x

    (path,) = BENCHMARKS.glob(f"[wc]*/{name}.py")
    program = runpy.run_path(str(path))
    args = program["inputs"](np.random.default_rng(0), 0.1)
    agree(program["run"], split, *args, exact=False, gathers=name not in STENCILS)
