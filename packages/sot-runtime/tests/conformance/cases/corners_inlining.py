"""Corners of inlined generators, handlers, builtins that call back, and run-time containers."""

import collections
import heapq
import itertools
import sys

import numpy as np


def vec(n=4):
    return np.arange(1.0, n + 1)


def outcome(function, *args):
    try:
        return function(*args)
    except Exception as error:
        return repr(error), repr(error.__context__), repr(error.__cause__)


def case_product_takes_its_inputs_at_once(jit):
    @jit
    def f(items):
        out = []
        for a, b in itertools.product(items, items):
            items[-1] += 1
            out.append((a, b))
        return out

    return f([1, 2])


def case_product_of_arrays_written_meanwhile(jit):
    @jit
    def f(x):
        total = 0.0
        for a, b in itertools.product(x, x):
            x[-1] += 1
            total += a * b
        return total

    return f(vec(20))


def case_generator_sum_does_not_write_its_start(jit):
    @jit
    def f(x, start):
        return sum((x * k for k in range(3)), start), start

    return f(vec(), vec())


def case_sum_of_strings_is_refused(jit):
    return outcome(jit(lambda items: sum((s for s in items), "")), ["a", "b"])


def case_finally_runs_once_after_a_failed_check(jit):
    @jit
    def f(x, i, log):
        try:
            try:
                x[0] += 1
                return x[i]
            finally:
                log.append(1)
        except IndexError as error:
            log.append(2)
            raise KeyError(i) from error

    x, log = vec(), []
    return [outcome(f, x, i, log) for i in (1, 9, 1, 9)], x, log


def case_handled_exception_is_the_context_of_a_failed_check(jit):
    @jit
    def f(x, i):
        try:
            raise ValueError("first")
        except ValueError:
            return x[i]

    return outcome(f, vec(), 1), outcome(f, vec(), 9)


def case_caught_exception_keeps_its_traceback(jit):
    def fail(x):
        raise ValueError(x)

    @jit
    def f(x):
        try:
            fail(x)
        except ValueError as error:
            return error

    tb = f(1.0).__traceback__
    return tb and (tb.tb_lineno, tb.tb_next and tb.tb_next.tb_lineno), 1


def case_exc_info_inside_a_handler(jit):
    @jit
    def f(table):
        try:
            return table["missing"]
        except KeyError as error:
            return repr(sys.exc_info()[1]), error.args, str(error)

    return f({})


def case_message_of_a_caught_builtin_error(jit):
    @jit
    def f(items):
        out = []
        try:
            items[5]
        except IndexError as error:
            out.append(str(error))
        try:
            items.missing  # noqa: B018
        except AttributeError as error:
            out.append((str(error), error.name))
        try:
            a, b, c = items
        except ValueError as error:
            out.append(error.args)
        return out

    return f([1, 2])


def case_generator_sees_writes_between_its_steps(jit):
    def rows(x):
        for i in range(len(x) - 1):
            yield x[i] + x[i + 1]

    @jit
    def f(x):
        for i, value in enumerate(rows(x)):
            x[i + 1] = value
            if i == 7:
                print(value)
        return x

    return f(vec(5)), f(vec(20))


def case_generator_escapes_half_used(jit):
    def count_up(n):
        try:
            yield from range(n)
        finally:
            print("closed")

    @jit
    def f(n):
        g = count_up(n)
        return next(g), g

    first, g = f(4)
    return first, list(g), g.__name__


def case_generator_left_by_break_is_closed_before_the_next_line(jit):
    def guarded(x, log):
        try:
            for value in x:  # noqa: UP028
                yield value
        finally:
            log.append("closed")

    @jit
    def f(x, log):
        for value in guarded(x, log):
            if value > 2:
                break
        log.append("after")
        return log

    return f(vec(), []), f(vec(40), [])


def case_run_time_dict_of_lists_keeps_aliases(jit):
    @jit
    def f(x):
        first, groups = [], {}
        groups[0] = first
        for value in x:
            groups.setdefault(int(value) % 3, []).append(value)
        return len(first), groups

    return f(vec(40))


def case_deque_holds_a_list_that_is_also_named(jit):
    @jit
    def f(x):
        row = [x]
        queue = collections.deque([row])
        queue.popleft().append(2.0)
        return len(row)

    return f(1.0)


def case_heap_is_a_list_read_before_and_after(jit):
    @jit
    def f(heap, x):
        before = heap[0], len(heap)
        heapq.heappush(heap, x)
        return before, heap[0], len(heap)

    return f([1.0, 2.0], 0.5), f([1.0, 2.0], 3.0)


def case_defaultdict_factory_has_effects(jit):
    made = []

    def factory():
        made.append(1)
        return 0

    @jit
    def f(table):
        before = len(made)
        table["a"] += 1
        return before, len(made)

    return f(collections.defaultdict(int)), f(collections.defaultdict(factory))


def case_one_dict_with_known_and_run_time_keys(jit):
    @jit
    def f(a, b, x):
        before = b[1]
        for value in x:
            a[int(value)] = value * 10
        return before, b[1]

    same = {1: 0.0}
    return f({1: 0.0}, {1: 0.0}, vec(20)), f(same, same, vec(20))


def case_max_by_key_keeps_the_first_and_nan(jit):
    f = jit(lambda x: (max(range(len(x)), key=lambda i: x[i]), min(v for v in x)))
    return f(np.array([1.0, 3, 3, 0])), f(np.array([np.nan, 1] * 20)), outcome(f, np.zeros(0))


def case_match_on_numpy_scalars_and_arrays(jit):
    @jit
    def f(value):
        match value:
            case bool():
                return "bool"
            case 0 | 1:
                return "small"
            case float(v):
                return v
            case [a, *rest]:
                return a, rest
            case _:
                return "other"

    values = True, np.True_, 1.0, np.float64(2), np.float32(2), (1, 2), "ab", vec(1) + 4, range(3)
    return [outcome(f, value) for value in values]


def case_errstate_is_restored_after_an_exit_inside(jit):
    @jit
    def f(x, i):
        with np.errstate(divide="ignore"):
            y = 1 / x
            y[i] = 0
            print(np.geterr()["divide"])
        return 2 / x

    return outcome(f, vec(20) - 1, 0), outcome(f, vec(20) - 1, 99), np.geterr()


def case_random_draws_are_not_repeated_by_an_exit(jit):
    @jit
    def f(rng, x, k):
        total = 0
        for _ in range(5):
            total += int(rng.integers(1, 9)) * k
            x[rng.integers(0, len(x))] += rng.normal() / x[0]
        return total

    rng, x = np.random.default_rng(0), vec(20) - 1
    return f(rng, x, 1), f(rng, x, 2**61), x, rng.random()


def case_scatter_with_a_late_bad_index_writes_nothing(jit):
    @jit
    def f(x, at):
        x[at] += 1
        np.add.at(x, at + 1, 1)

    x = vec(20)
    return (
        outcome(f, x, np.array([0, 0, 1])),
        outcome(f, x, np.array([0, 1, 19])),
        outcome(f, x, np.array([0, 1, 20])),
        x,
    )


def case_scatter_by_its_own_values(jit):
    @jit
    def f(x):
        x[x] = x[::-1]
        x[x > 3] = x[x > 3][::-1]
        return x

    return f(np.arange(20)[::-1].copy()), f(np.array([1, 2, 0, 3]))


def case_dead_reduction_along_an_axis(jit):
    @jit
    def f(m):
        unused = m.sum(axis=1)
        return 1

    return f(np.ones((20, 20)))


def case_row_assigned_from_a_column_of_the_same_matrix(jit):
    @jit
    def f(m, i):
        m[i] = m[:, -1]
        return m

    return [f(vec(n * n).reshape(n, n), i) for n in (4, 20) for i in (0, 1, 3)]
