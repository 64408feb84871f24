"""Sizes change between calls, and Python code looks at them."""

import numpy as np


def vec(n=4):
    return np.arange(1.0, n + 1)


def mat(rows, cols):
    return vec(rows * cols).reshape(rows, cols)


def attempt(fn, *args):
    try:
        return fn(*args)
    except Exception as error:
        return type(error).__name__, str(error)


def case_whole_many_sizes_passing_through_one_and_zero(jit):
    @jit
    def f(x):
        return (x[1:] - x[:-1]) * len(x), x[::2].sum(), x[-3:] + 1

    return [f(vec(n)) for n in (5, 6, 7, 2, 1, 0, 1, *range(8, 40))]


def case_whole_branch_on_size_after_sizes_went_dynamic(jit):
    @jit
    def f(x):
        if len(x) > 10:
            return x[:10] * 2
        if len(x) % 2:
            return x + len(x) // 2
        return -x

    return [f(vec(n)) for n in (2, 4, 6, 7, 10, 11, 3, 8)]


def case_whole_shape_arithmetic_returns_python_numbers(jit):
    @jit
    def f(m):
        y = np.concatenate((m, m * 2))
        rows, cols = y.shape
        return (
            y.sum(),
            y.shape,
            rows * cols - 1,
            (cols - rows) // 4,
            (cols - rows) % 4,
            rows / cols,
            rows > cols,
        )

    return [f(mat(*shape)) for shape in ((2, 3), (3, 4), (2, 9), (5, 2))]


def case_size_raised_to_a_power_exceeds_64_bits(jit):
    @jit
    def f(x):
        subsets = 2 ** len(x)
        return x / subsets, subsets, len(x) ** 12 % 1000

    return [f(vec(n)) for n in (3, 5, 62, 63, 64, 70)]


def case_whole_broadcasting_applies_only_on_some_calls(jit):
    @jit
    def f(a, b):
        return (a * b + 1).sum(axis=0)

    shapes = (
        ((3, 4), (3, 4)),
        ((2, 5), (2, 5)),
        ((2, 5), (1, 5)),
        ((2, 1), (2, 5)),
        ((1, 1), (0, 5)),
        ((4, 3), (4, 3)),
    )
    return [f(mat(*a), mat(*b)) for a, b in shapes]


def case_sizes_that_always_matched_stop_matching(jit):
    @jit
    def f(a, b):
        return a * 2 + b

    return [
        attempt(f, vec(n), vec(m))
        for n, m in ((3, 3), (4, 4), (5, 5), (5, 3), (3, 5), (0, 2), (6, 6))
    ]


def case_whole_sizes_equal_by_coincidence_are_not_tied(jit):
    @jit
    def f(m, k):
        return (m.T * k).reshape(-1)[:k], m.sum(axis=0) / m.shape[0], m.shape[1]

    return [f(mat(r, c), k) for r, c, k in ((3, 3, 3), (4, 4, 4), (4, 2, 4), (2, 5, 3), (3, 3, 20))]


def case_whole_rank_changes_between_calls(jit):
    @jit
    def f(x):
        while x.ndim > 1:
            x = x.sum(axis=-1) * x.ndim
        return x + 1, x.shape

    return [f(x) for x in (vec(8), mat(2, 4), vec(8).reshape(2, 2, 2), np.array(8.0), vec(8))]


def case_whole_slice_bounds_clamp_and_minus_zero_is_zero(jit):
    @jit
    def f(x, k):
        tail, head = x[-k:] * 2, x[:-k] + 1
        return tail, head, len(tail), len(head), x[k : len(x) - k].sum()

    return [f(vec(n), k) for n, k in ((6, 2), (7, 3), (7, 0), (3, 5), (6, -2), (0, 1))]


def case_whole_squeeze_changes_rank_only_when_a_size_is_one(jit):
    @jit
    def f(m):
        y = np.squeeze(m * 2)
        return (y.sum(axis=0) if y.ndim == 2 else y - 1), y.ndim

    return [f(mat(*shape)) for shape in ((2, 3), (3, 4), (1, 4), (3, 1), (1, 1), (4, 2))]


def case_whole_last_chunk_is_ragged(jit):
    @jit
    def f(x, width):
        out = np.zeros(-(-len(x) // width))
        for start in range(0, len(x), width):
            chunk = x[start : start + width]
            out[start // width] = chunk.sum() / len(chunk)
        return out

    return [f(vec(n), w) for n, w in ((8, 4), (9, 3), (10, 4), (3, 5), (0, 2))]


def case_branch_on_the_length_of_a_masked_selection(jit):
    @jit
    def f(x):
        kept = x[x > 2]
        if len(kept) == 0:
            return "none"
        return kept - kept.mean(), [0] * len(kept)

    return [f(vec() + k) for k in (0, 1, -1, -5, 0)]


def case_truth_of_an_array_depends_on_its_size(jit):
    @jit
    def f(x):
        return x * 2 if x > 1 else x - 1

    return [attempt(f, x) for x in (vec(1), vec(1) + 1, vec(2), mat(1, 1) + 1, vec(1))]
