"""The interpreter takes over in the middle of a function, and then hands back."""

import heapq
import struct
import sys
import zlib

import numpy as np


def vec(n=4):
    return np.arange(1.0, n + 1)


def attempt(fn, *args):
    try:
        return fn(*args)
    except Exception as error:
        return type(error).__name__, str(error)


def noisy(value):
    print("saw", value)
    return value


def case_print_shows_the_array_between_two_edits(jit):
    @jit
    def f(x):
        y = x * 2
        print("first", y)
        y += 1
        print("second", y, sep="|", end="!\n")
        y[0] = -1
        return y

    return f(vec()), f(vec() + 1)


def case_item_value_is_not_frozen_into_the_rest(jit):
    @jit
    def f(x):
        count = (x > 2).sum().item()
        peak = float(x.max())
        return np.ones(count) * peak, [x[0]] * count, count

    return [f(vec() + k) for k in (0, 0.5, 1, -9, 0)]


def case_opaque_c_call_reads_and_writes_an_intermediate(jit):
    @jit
    def f(x):
        y = x * 2
        before = y + 1
        checksum = zlib.crc32(y)
        struct.pack_into("d", y, 8, -7.0)
        return before, y + 1, checksum

    return f(vec()), f(vec() + 1), f(vec())


def case_break_with_operands_waiting_on_the_stack(jit):
    @jit
    def f(x):
        return {"a": x + 1, "b": [x * 2, (x - 1) * np.add(x * 3, noisy(x.sum())), -x], "c": x / 2}

    return f(vec()), f(vec() + 1)


def case_break_between_method_lookup_and_keyword_call(jit):
    class Scaler:
        def apply(self, x, *, gain):
            return x * gain

    def retarget(obj):
        print("patching")
        obj.apply = lambda x, gain: x - gain
        return 3.0

    @jit
    def f(x, obj):
        return obj.apply((x + 1).clip(2.5, max=noisy(4.0)), gain=retarget(obj))

    obj = Scaler()
    return f(vec(), obj), f(vec(), obj), f(vec(), Scaler())


def case_break_three_calls_deep_repeats_no_effects(jit):
    def inner(x, log):
        x += 1
        log.append("inner")
        return noisy(x.sum()) * x

    def middle(x, log):
        log.append("middle")
        kept = x * 2
        return inner(x, log) + kept

    @jit
    def f(x, log):
        x *= 3
        return middle(x, log) - x, log

    return f(vec(), []), f(vec() + 1, [])


def case_break_on_some_iterations_of_nested_loops(jit):
    @jit
    def f(x, n):
        for i, weight in enumerate((0.5, 2.0, 1.0)):
            for j in range(n):
                x = x * weight + j
                if (i + j) % 3 == 0:
                    print(i, j, x[0])
            x = x - i
        return x

    return f(vec(), 3), f(vec() + 1, 3), f(vec(), 0), f(vec(), 2)


def case_thousands_of_breaks_in_one_loop_do_not_deepen_the_stack(jit):
    @jit
    def f(x):
        digest = 0
        for i in range(3000):
            x = (x * 5 + i) % 101
            digest = zlib.crc32(x, digest)
        return x, digest

    return f(np.arange(4)), f(np.arange(4) + 1)


def case_handler_still_covers_code_after_a_break(jit):
    @jit
    def f(x, other):
        try:
            y = x * 2
            print("inside")
            y = y + other
        except ValueError:
            print("handling", sys.exc_info()[0].__name__)
            y = -y
        finally:
            print("leaving", sys.exc_info()[0])
        return y + 1

    return [f(vec(), vec(n)) for n in (4, 3, 4, 3)]


def case_with_block_is_entered_and_left_once_around_a_break(jit):
    log = []

    class Scope:
        def __enter__(self):
            log.append("enter")

        def __exit__(self, kind, error, tb):
            log.append(("exit", kind is None))

    @jit
    def f(x, other):
        with Scope():
            y = x * 2
            print(len(log))
            return y + other

    return [attempt(f, vec(), vec(n)) for n in (4, 4, 3)], log


def case_errstate_stays_in_force_across_a_break(jit):
    @jit
    def f(x):
        with np.errstate(divide="raise"):
            y = x - 1
            print(np.geterr()["divide"])
            return 1 / y

    return f(vec() + 1), f(vec() + 2), attempt(f, vec()), np.geterr()["divide"]


def case_locals_lists_dead_variables_and_no_helpers(jit):
    @jit
    def f(x, k=2):
        unused = x * k
        gone = x + 1
        print("break")
        y = gone * 2
        del gone
        return dict(sorted(locals().items()))

    return f(vec()), f(vec() + 1)


def case_callee_inspects_the_jitted_frame(jit):
    def peek():
        frame = sys._getframe(1)
        return (
            frame.f_code.co_name,
            frame.f_lineno,
            frame.f_locals["hidden"] + 0,
            frame.f_globals is globals(),
        )

    @jit
    def solver(x):
        hidden = x * 3
        first = peek()
        hidden = hidden + 1
        return first, peek(), eval("hidden * x")

    return solver(vec()), solver(vec() + 1)


def case_local_list_is_popped_between_two_breaks(jit):
    @jit
    def f(x):
        stack = [x - 1]
        same = stack
        stack.append(x * 2)
        print(len(stack))
        top = same.pop() + noisy(0) + stack[-1]
        print(len(stack))
        return top, stack, same is stack

    return f(vec()), f(vec() + 1)


def case_cell_is_shared_on_both_sides_of_a_break(jit):
    @jit
    def f(x):
        def double():
            nonlocal x
            x = x * 2

        read = lambda: x + 0.5
        double()
        print(read())
        x = x + 1
        double()
        return x, read()

    return f(vec()), f(vec() + 1)


def case_maybe_unbound_local_crosses_a_break(jit):
    @jit
    def f(x):
        if x.sum() > 0:
            y = x * 2
        print("break")
        return y + 1

    return [attempt(f, x) for x in (vec(), -vec(), vec() + 1, -vec())]


def case_break_inside_comprehension_and_generator(jit):
    def rows(m):
        for row in m:
            yield noisy(row * 2)

    @jit
    def f(m):
        row = m.sum()
        return [row + noisy(i) for i, row in enumerate(rows(m))], row

    return f(vec(6).reshape(3, 2)), f(vec(6).reshape(3, 2) + 1)


def case_opaque_call_reorders_a_list_the_trace_has_read(jit):
    @jit
    def f(x, heap):
        before = x * heap[0]
        heapq.heappush(heap, x.min().item())
        return before + heap[0] * len(heap)

    heap = [5.0, 7.0]
    return [f(vec() + k, heap) for k in (9, 2, 0, 4)], heap


def case_value_from_a_break_changes_type_between_calls(jit):
    @jit
    def f(x, text):
        y = x + 1
        return y * eval(text) + y

    return [
        attempt(f, np.arange(3), text)
        for text in ("2", "2.0", "[1, 2, 3]", "2j", "None", "True", "2")
    ]


def case_super_and_private_names_work_after_a_break(jit):
    class Base:
        def run(self, x):
            return x + 1

    class Child(Base):
        __gain = 3.0

        @jit
        def run(self, x):
            y = x * 2
            print("break")
            return super().run(y) * self.__gain

    return Child().run(vec()), Child().run(vec() + 1)
