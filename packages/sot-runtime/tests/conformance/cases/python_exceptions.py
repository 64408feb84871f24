"""Exceptions: who catches them, what they carry, and what they leave behind."""

import contextlib
import sys
import traceback

import numpy as np


def vec(n=4):
    return np.arange(1.0, n + 1)


def attempt(fn, *args):
    try:
        return fn(*args)
    except Exception as error:
        return type(error).__name__, str(error)


def frames(fn, *args):
    """The name and line of each traceback entry that lies in this file."""
    try:
        return fn(*args)
    except Exception as error:
        entries = traceback.extract_tb(error.__traceback__)
        own = [(e.name, e.lineno) for e in entries if e.filename == __file__]
        return type(error).__name__, own, (entries[-1].name, entries[-1].lineno)


def case_whole_try_except_else_finally_order(jit):
    @jit
    def f(x, table, log):
        try:
            x = x + 1
            x = x * table["k"]
        except (IndexError, KeyError) as error:
            log.append(error.args)
            x = -x
        else:
            log.append("else")
        finally:
            log.append("finally")
            x = x * 2
        return x, log

    return [f(vec(), table, []) for table in ({"k": 3.0}, {}, {"k": 3.0}, {})]


def case_whole_user_exception_carries_an_array_out_of_a_helper(jit):
    class Early(ArithmeticError):
        def __init__(self, best):
            super().__init__("stopped")
            self.best = best

    def search(x):
        raise Early(x * 2)

    @jit
    def f(x):
        try:
            return search(x + 1)
        except LookupError:
            return x * 0
        except ArithmeticError as error:
            return error.best - x, error.args

    return f(vec()), f(vec() + 1)


def case_whole_finally_runs_after_the_return_value_is_chosen(jit):
    @jit
    def f(x):
        edited, rebound = x * 2, x * 3
        try:
            return edited, rebound, edited + 0
        finally:
            edited += 100
            rebound = rebound + 100

    return f(vec()), f(vec() + 1)


def case_whole_finally_runs_on_break_and_continue(jit):
    @jit
    def f(x, limit):
        acc = np.zeros(2)
        for i in range(len(x)):
            try:
                if x[i] < 0:
                    continue
                if x[i] > limit:
                    break
                acc[0] += x[i]
            finally:
                acc[1] += 1
        return acc

    return [f(np.array(v), 5.0) for v in ([1.0, -1, 2, 3], [1.0, 9, 2, 3], [-1.0, -1, -1, 9])]


def case_whole_shape_error_from_numpy_is_caught_inside(jit):
    @jit
    def f(a, b):
        try:
            return "sum", a + b
        except ValueError:
            return "outer", a[:, None] + b

    return [f(vec(n), vec(m)) for n, m in ((3, 3), (3, 2), (3, 1), (3, 2))]


def case_whole_exit_receives_the_exception_and_may_swallow_it(jit):
    class Scope:
        def __init__(self, log, swallow):
            self.log, self.swallow = log, swallow

        def __enter__(self):
            return 2.0

        def __exit__(self, kind, error, tb):
            self.log.append((self.swallow, kind and kind.__name__))
            return self.swallow

    @jit
    def f(x, table, log):
        with Scope(log, False), Scope(log, True) as k, Scope(log, 0):
            x = x * k
            x = x + table["bias"]
        return x - 1, log

    return [f(vec(), table, []) for table in ({"bias": 5.0}, {}, {"bias": 6.0}, {})]


def case_whole_contextmanager_restores_a_setting_after_a_failure(jit):
    settings = {"gain": 1.0}

    @contextlib.contextmanager
    def boosted(gain):
        old, settings["gain"] = settings["gain"], gain
        try:
            yield old
        finally:
            settings["gain"] = old

    @jit
    def f(x, key):
        with contextlib.suppress(KeyError), boosted(4.0) as old:
            x = x * settings["gain"] + old
            x = x * settings[key]
        return x * settings["gain"]

    return [f(vec(), key) for key in ("gain", "absent", "gain", "absent")], settings


def case_whole_cause_and_context_are_linked(jit):
    def lookup(table):
        try:
            return table["k"]
        except KeyError as error:
            if table:
                raise ValueError("no k") from error
            raise ValueError("empty")

    @jit
    def f(x, table):
        try:
            return x * lookup(table)
        except ValueError as e:
            return (
                x + 1,
                e.args,
                type(e.__cause__).__name__,
                type(e.__context__).__name__,
                e.__suppress_context__,
            )

    return [f(vec(), table) for table in ({"k": 2.0}, {"j": 2.0}, {}, {"j": 2.0})]


def case_whole_validation_raises_out_of_the_function(jit):
    @jit
    def f(x, mode):
        y = x * 2
        if y.ndim != 1:
            raise ValueError(f"need a vector, got shape {y.shape}")
        assert mode in ("up", "down"), mode
        return y + 1 if mode == "up" else y - 1

    m = vec().reshape(2, 2)
    return [
        attempt(f, *args)
        for args in ((vec(), "up"), (m, "up"), (m, "up"), (vec(), "left"), (vec(), "down"))
    ]


def case_assert_on_array_data_is_checked_every_call(jit):
    @jit
    def f(x):
        y = x - 1
        assert (y >= 0).all(), f"lowest is {y.min()}"
        return np.sqrt(y)

    return [attempt(f, vec() + k) for k in (0, 1, -2, 3, -5)]


def case_unused_result_still_raises(jit):
    @jit
    def f(x, index, k):
        x[index]
        1 / k
        return x * 2

    good, bad = np.array([0, 1]), np.array([0, 7])
    return [
        attempt(f, vec(), index, k)
        for index, k in ((good, 1), (good, 2), (bad, 2), (good, 0), (bad, 0))
    ]


def case_whole_data_dependent_index_error_is_caught_inside(jit):
    @jit
    def f(x, where):
        y = x * 2
        try:
            y += 1
            y = y * x[where[0]]
        except IndexError:
            y = -y
        return y

    return [f(vec(), np.array([i])) for i in (0, 3, 4, -4, -5, 1)]


def case_traceback_names_inlined_helpers_and_their_lines(jit):
    def pick(x, index):
        doubled = x * 2
        return doubled[index]

    def middle(x, index):
        return pick(x + 1, index) - 1

    @jit
    def top(x, index):
        y = np.sqrt(x)
        return middle(y, index)

    return [frames(top, vec(), np.array([i])) for i in (0, 1, 9)]


def case_traceback_after_a_break_has_one_entry_per_call(jit):
    @jit
    def solve(x, other):
        y = x * 2
        print("halfway")
        z = y + 1
        print("nearly")
        return z + other

    return [frames(solve, vec(), vec(n)) for n in (4, 4, 3)]


def case_exception_mid_loop_leaves_earlier_iterations_done(jit):
    @jit
    def scatter(out, where, progress):
        for i in range(len(where)):
            progress[0] = i
            out[where[i]] += i + 1
        return out.sum()

    seen = []
    for where in ([0, 1, 2, 1], [2, 2, 0, 1], [0, 2, 8, 1], [-9, 0, 0, 0]):
        out, progress = np.zeros(3), [None]
        seen.append((attempt(scatter, out, np.array(where), progress), out, progress))
    return seen


def case_except_target_is_unbound_after_the_handler(jit):
    @jit
    def f(x, table):
        problem = x * 2
        try:
            x = x * table["k"]
        except KeyError as problem:
            x = x + 1
        return x + problem

    return [attempt(f, vec(), table) for table in ({"k": 2.0}, {}, {"k": 3.0})]


def case_bare_raise_rethrows_the_callers_active_exception(jit):
    @jit
    def f(x, out):
        out += x * 2
        if sys.exc_info()[0] is not None:
            raise
        return out.sum()

    out, original = np.zeros(4), KeyError("outer")
    seen = [f(vec(), out), f(vec(), out)]
    try:
        raise original
    except KeyError:
        try:
            f(vec(), out)
        except KeyError as again:
            seen.append(again is original)
    return seen, out


def case_escaping_exception_has_no_foreign_context(jit):
    @jit
    def f(m):
        return np.linalg.inv(m * 2) + 1

    seen = [f(np.eye(2)), f(np.eye(2) * 2)]
    for bad in (np.ones((2, 2)), np.ones((2, 3)), None):
        try:
            f(bad)
        except Exception as e:
            seen.append(
                (
                    type(e).__name__,
                    str(e),
                    repr(e.__context__),
                    repr(e.__cause__),
                    getattr(e, "__notes__", []),
                )
            )
    return seen


def case_base_exception_passes_through_except_exception(jit):
    def interrupt():
        raise KeyboardInterrupt("stop")

    @jit
    def f(x, hook):
        try:
            x += 1
            hook()
        except Exception:
            x += 100
        finally:
            x *= 2

    x, seen = vec(), []
    for hook in (lambda: 0, interrupt, lambda: 1 / 0, interrupt):
        try:
            f(x, hook)
        except KeyboardInterrupt as error:
            seen.append((error.args, x.copy()))
    return seen, x


def case_except_star_splits_a_group(jit):
    @jit
    def f(x, errors):
        try:
            x += 1
            raise ExceptionGroup("batch", errors)
        except* KeyError as group:
            x *= 10 * len(group.exceptions)
        except* ValueError:
            x -= 3
        return x

    kinds = ([KeyError(), KeyError()], [ValueError(), KeyError()], [KeyError(), OSError()])
    return [(attempt(f, x, errors), x) for errors in kinds for x in [vec()]]
