"""Corners of fusion and ownership: writes between reads, views that outlive their base, reuse."""

import numpy as np

SIZES = 3, 20, 100_003


def vec(n):
    return np.sin(np.arange(1.0, n + 1))


def outcome(function, *args):
    try:
        return function(*args)
    except Exception as error:
        return repr(error)


def case_whole_write_between_two_reads_of_a_view(jit):
    @jit
    def f(x):
        back = x[::-1]
        before = back * 2
        x += before
        middle = back + before
        x[1:] = middle[:-1]
        return before, middle, back.sum()

    return [f(vec(n)) for n in SIZES]


def case_whole_buffers_swap_and_one_escapes_each_trip(jit):
    @jit
    def f(a, trips):
        b, kept = np.empty_like(a), []
        for _ in range(trips):
            b[:] = np.roll(a, 1) * 0.5 + a
            a, b = b, a
            kept.append(a[:2])
        return a, kept

    return [f(vec(n), 3) for n in SIZES]


def case_whole_view_outlives_its_base_across_trips(jit):
    @jit
    def f(x, trips):
        tail = x[1:]
        for i in range(trips):
            y = x * i
            x = x + tail[0] + y[-1]
            if i % 3 == 0:
                tail = y[1:]
        return tail, tail.base, x

    return [f(vec(n), 6) for n in SIZES]


def case_whole_array_is_scaled_by_its_own_element_and_row(jit):
    @jit
    def f(m):
        m /= m[0, 0]
        m -= m[1]
        m += m.T
        m[:] = m - m.mean(axis=0)
        m *= m[:, :1]
        return m

    return [f(vec(n * n).reshape(n, n)) for n in (3, 20, 317)]


def case_whole_two_names_for_one_new_array_after_a_branch(jit):
    @jit
    def f(x, shared):
        a = x * 2
        b = a if shared > 0 else x * 3
        c = a + 1
        b[:] = b[::-1] + c
        return a + b, a is b

    return [f(vec(n), shared) for n in SIZES for shared in (0, 1)]


def case_whole_element_is_read_again_after_a_write_through_an_alias(jit):
    @jit
    def f(a, b):
        total = 0.0
        for i in range(len(a)):
            total += a[0]
            b[0] = i
            total += a[0]
        return total

    x = vec(20)
    return f(vec(20), vec(20)), f(x, x), f(x, x.view(np.int64)), f(x, x.view(np.uint8)[7:])


def case_whole_bools_that_are_not_zero_or_one(jit):
    f = jit(lambda b: (b.sum(), ~b, b == b[::-1], b * 1.0, b[0] + 0, np.where(b, 1, 2), b.all()))
    return [f(np.full(n, 2, np.uint8).view(bool)) for n in SIZES]


def case_write_to_a_broadcast_or_self_overlapping_array(jit):
    @jit
    def f(x):
        x += 1
        return x.sum()

    def overlapping(n):
        return np.lib.stride_tricks.as_strided(vec(2 * n), (n, n), (8, 8))

    return [(f(overlapping(n)), outcome(f, np.broadcast_to(1.0, (n, n)))) for n in (3, 20)]


def case_error_in_a_late_tile_leaves_numpys_writes(jit):
    @jit
    def f(x, y, z):
        z += 1
        x /= y
        z += x

    seen = []
    for n in SIZES:
        x, y, z = vec(n), vec(n), vec(n)
        y[-1] = 0
        with np.errstate(divide="raise"):
            seen.append((outcome(f, x, y, z), x, z))
    return seen


def case_whole_empty_arrays_through_a_loop(jit):
    @jit
    def f(m):
        total = np.zeros(m.shape[1])
        for row in m:
            total += row[::-1]
        return total, m[1:].sum(axis=0), m.T @ m, m[:, 1:].cumsum(axis=1)

    return [f(np.ones(shape)) for shape in ((20, 20), (0, 20), (20, 0), (1, 1), (0, 0))]


def case_whole_array_grows_by_concatenation(jit):
    @jit
    def f(trips):
        x = np.zeros(0)
        for i in range(trips):
            x = np.concatenate([x[::-1], [i], x[:1] + x[-1:]])
        return x

    return f(0), f(1), f(40)


def case_whole_integer_scalars_wrap_and_warn(jit):
    @jit
    def f(x):
        total = x[0]
        for value in x:
            total = total * 3 + value
        return total, -total, abs(total), total // -1 if total < 0 else total >> 1

    return [f(np.arange(60).astype(dtype)) for dtype in ("i1", "u1", "i4", "i8", "u8")]
