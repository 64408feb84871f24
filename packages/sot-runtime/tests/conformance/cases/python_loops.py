"""Loops and branches keep Python's rules when they become native control flow."""

import numpy as np


def vec(n=4):
    return np.arange(1.0, n + 1)


def attempt(fn, *args):
    try:
        return fn(*args)
    except Exception as error:
        return type(error).__name__, str(error)


def case_whole_trip_count_differs_on_every_call(jit):
    @jit
    def f(x, n):
        for i in range(n):
            x = x * 0.5 + i
        return x

    return [f(vec(), n) for n in (3, 0, 1, -2, 5000, *range(4, 40))]


def case_whole_zero_trips_return_the_very_same_array(jit):
    @jit
    def f(x, n):
        for _ in range(n):
            x = x + 1
        return x

    x = vec()
    return [(out, out is x) for out in (f(x, n) for n in (2, 3, 0, 1))]


def case_whole_loop_variable_after_the_loop(jit):
    @jit
    def f(x, n):
        i = -1
        for i in range(0, n, 2):
            x = x + i
        return x * i, i

    return [f(vec(), n) for n in (5, 6, 7, 1, 0)]


def case_variable_is_unbound_after_zero_trips(jit):
    @jit
    def f(x, n):
        for i in range(n):
            last = x * i
        return last

    return [attempt(f, vec(), n) for n in (2, 3, 0, 1, 0)]


def case_whole_assigning_to_index_or_bound_does_not_steer_range(jit):
    @jit
    def f(x, n):
        out = np.zeros(8)
        for i in range(n):
            out[i] += x[i % 4]
            i += 2
            n -= 1
            out[i] -= n
        return out, i, n

    return f(vec(), 4), f(vec(), 6), f(vec(), 1)


def case_whole_for_else_runs_only_without_break(jit):
    @jit
    def find(x, target):
        skipped = 0
        for i in range(len(x)):
            if x[i] < 0:
                skipped += 1
                continue
            if x[i] * 2 > target:
                break
        else:
            i = -1
        return i, skipped

    x = np.array([1.0, -2.0, 3.0, 4.0])
    return [find(x, t) for t in (0.0, 5.0, 7.0, 99.0)], find(-np.abs(x), 0.0), find(x[:0], 0.0)


def case_whole_inner_else_continues_and_outer_breaks(jit):
    @jit
    def f(m):
        clean = np.zeros(m.shape[1])
        for i in range(m.shape[0]):
            for j in range(m.shape[1]):
                if m[i, j] % 7 == 0:
                    break
            else:
                clean += m[i]
                continue
            break
        return clean, i, j

    m = np.arange(1, 7).reshape(3, 2)
    return [f(m + k) for k in (0, 1, 4, 6)]


def case_whole_while_until_converged_with_else(jit):
    @jit
    def roots(a, budget):
        x, steps = a.copy(), 0
        while np.abs(x * x - a).max() > 1e-6:
            if steps == budget:
                status = -1
                break
            x, steps = (x + a / x) / 2, steps + 1
        else:
            status = 0
        return x, steps, status

    return [
        roots(a, n) for a, n in ((vec(), 50), (vec() * 100, 50), (vec() * 100, 2), (np.ones(4), 0))
    ]


def case_whole_nan_takes_neither_side_of_a_comparison(jit):
    @jit
    def f(x):
        counts = np.zeros(3, dtype=np.int64)
        for v in x:
            if not v >= 0:
                counts[0] += 1
            if v < 0:
                counts[1] += 1
            if v:
                counts[2] += 1
        return counts

    return f(np.array([1.0, -1.0, 0.0, 2.0])), f(np.array([np.nan, -1.0, -0.0, np.nan]))


def case_whole_accumulator_starts_as_python_int(jit):
    @jit
    def f(x):
        total = 0
        for i in range(len(x)):
            total += x[i] * 2
        return total

    small = np.arange(3, dtype=np.float32)
    return (
        f(small),
        f(small[:1]),
        f(small[:0]),
        f(np.arange(3, dtype=np.int8)),
        f(vec(6).reshape(3, 2)),
    )


def case_accumulator_type_depends_on_the_data(jit):
    @jit
    def f(x):
        best = None
        weight = 1
        for v in x * 2:
            if v > 4 and (best is None or v > best):
                best = v
            if v == 6:
                weight = weight / 2
        return best, weight

    return [f(vec() + k) for k in (0, 0.25, -9, 5)]


def case_whole_carried_array_changes_dtype_after_the_first_trip(jit):
    @jit
    def f(x, n):
        previous = x
        for _ in range(n):
            previous, x = x, x / 2 + 1
        return previous, x

    return [f(np.arange(4), n) for n in (3, 2, 1, 0)]


def case_whole_carried_array_grows_every_trip(jit):
    @jit
    def pascal(row, n):
        for _ in range(n):
            row = np.concatenate((row[:1], row[1:] + row[:-1], row[-1:]))
        return row

    return [pascal(np.ones(1, dtype=np.int64), n) for n in (4, 6, 0, 1)]


def case_whole_buffers_swap_roles_each_trip(jit):
    @jit
    def f(a, b, n):
        for _ in range(n):
            b[1:-1] = (a[:-2] + a[2:]) * 0.5
            a, b = b, a
        return a

    seen = []
    for n in (2, 3, 0, 5):
        a, b = vec(5) ** 2, np.zeros(5)
        out = f(a, b, n)
        seen.append((out is a, out is b, a, b))
    return seen


def case_whole_triangular_back_substitution(jit):
    @jit
    def solve(u, b):
        x = b.copy()
        for i in range(len(b) - 1, -1, -1):
            for j in range(i + 1, len(b)):
                x[i] -= u[i, j] * x[j]
            x[i] /= u[i, i]
        return x

    return [solve(np.triu(np.ones((n, n))) + 3 * np.eye(n), vec(n)) for n in (4, 5, 1, 0)]


def case_whole_range_step_changes_sign_between_calls(jit):
    @jit
    def f(x, start, stop, step):
        code = x[0] * 0
        for i in range(start, stop, step):
            code = code * 10 + x[i]
        return code, len(range(start, stop, step))

    x = np.arange(1, 8)
    return [
        f(x, *r)
        for r in ((0, 7, 2), (6, 0, -2), (6, -1, -3), (2, -4, -1), (0, 7, -1), (5, 2, 1), (0, 7, 9))
    ]


def case_range_rejects_zero_step_and_float_bounds(jit):
    @jit
    def f(x, stop, step):
        x += 1
        for i in range(0, stop, step):
            x *= 2
        return x.sum()

    x = vec()
    return [attempt(f, x, *r) for r in ((3, 1), (4, 2), (4, 0), (4.0, 2), (np.int8(2), True))], x


def case_whole_enumerate_zip_stop_at_the_shortest(jit):
    @jit
    def f(a, b, out):
        for i, (p, q) in enumerate(zip(a, reversed(b)), start=1):
            out[i] = p * q + i
        return out

    return [f(vec(n), vec(m), np.zeros(6)) for n, m in ((4, 4), (5, 3), (2, 5), (0, 3))]


def case_whole_iteration_sees_writes_made_ahead_of_it(jit):
    @jit
    def f(x):
        for i, v in enumerate(x):
            if i + 1 < len(x):
                x[i + 1] += v
            x[i] = v * 2 - x[i] / 2
        return x

    return f(vec()), f(vec() * 2), f(vec(6))


def case_whole_early_return_from_nested_loops_skips_later_writes(jit):
    @jit
    def f(m, limit):
        for i in range(m.shape[0]):
            for j in range(m.shape[1]):
                if m[i, j] > limit:
                    return i, j
                m[i, j] = -m[i, j]
        m *= 10
        return -1, -1

    return [(f(m, limit), m) for limit in (3.5, 0.0, 99.0, 5.0) for m in [vec(6).reshape(2, 3)]]


def case_python_int_grows_past_64_bits_inside_a_loop(jit):
    @jit
    def f(x, n):
        product = 1
        for i in range(1, n + 1):
            product *= i
            x[i % 4] += product % 1009
        return product

    x = np.zeros(4)
    return [f(x, n) for n in (5, 20, 21, 30, 6)], x


def case_only_an_intermediate_python_int_overflows(jit):
    @jit
    def fill(out, state):
        for i in range(len(out)):
            state = (state * 2862933555777941757 + 3037000493) % 1000000007
            out[i] = (state << 40) >> 45
        return out * 2, state

    return [fill(np.zeros(5, dtype=np.int64), seed) for seed in (0, 1, 12345)]


def case_python_zero_division_raises_where_numpy_would_not(jit):
    @jit
    def f(out, pole):
        for i in range(len(out)):
            out[i] = out[i] + 6.0 / (i - pole) + 7 // (i - pole)
        return out.sum()

    return [(attempt(f, out, pole), out) for pole in (9, -3, 2, 0) for out in [vec()]]


def case_whole_negative_floor_division_modulo_and_wraparound_index(jit):
    @jit
    def f(x, d):
        out = np.zeros((9, 4))
        for i in range(-4, 5):
            out[i + 4, 0] = i // d
            out[i + 4, 1] = i % d
            out[i + 4, 2] = (i * 0.75) % d + (i >> 1)
            out[i + 4, 3] = x[i % d] + x[i // 2]
        return out

    return [f(vec(), d) for d in (3, -3, 2, -1)]


def case_whole_untaken_branch_is_never_evaluated(jit):
    @jit
    def f(x, where, k):
        total = x[0] * 0
        for i in where:
            if i < len(x) and x[i] > 1:
                total += np.log(x[i] - 1)
            if k != 0:
                total += 1 / k
        return total

    return [
        f(vec(), np.array(w), k) for w, k in (([1, 2, 3], 2), ([0, 10**9, 3], 0), ([4, 4, 0], 0))
    ]


def case_whole_invariant_work_is_not_hoisted_out_of_an_empty_loop(jit):
    @jit
    def f(x, n, at, k):
        for _ in range(n):
            x = x + x[at] * (1 / k)
        return x * 2

    return [f(vec(), *args) for args in ((2, 1, 4), (3, 2, 2), (0, 10**9, 2), (0, 1, 0))]


def case_list_length_is_decided_by_the_data(jit):
    @jit
    def f(x):
        trail = []
        while x.max() > 1:
            x = np.where(x % 2, x - 1, x // 2)
            trail.append(x)
        return trail

    return [f(np.array(start)) for start in ([6, 3], [9, 2], [1, 0])]
