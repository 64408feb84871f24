"""Side effects happen once, on the right object, in program order."""

import collections
import types
import warnings

import numpy as np

CALLS = 0
STATE = None


def vec(n=4):
    return np.arange(1.0, n + 1)


def read_state():
    return STATE * 2 + 1


def case_whole_global_counter_goes_up_once_per_call(jit):
    @jit
    def f(x):
        global CALLS
        CALLS += 1
        return x * CALLS

    return [(f(vec()), CALLS) for _ in range(30)]


def case_whole_jitted_callee_reads_a_global_the_loop_rebinds(jit):
    advance = jit(read_state)

    @jit
    def f(x):
        global STATE
        STATE = x
        for _ in range(3):
            STATE = advance() - x
        return STATE + 1

    return f(vec()), STATE, f(vec() + 1), STATE, advance()


def case_whole_global_write_lands_in_the_helpers_own_module(jit):
    other = types.ModuleType("other")
    exec(
        "CALLS = 100\ndef tick(x):\n    global CALLS\n    CALLS += 1\n    return x + CALLS",
        vars(other),
    )

    @jit
    def f(x):
        return other.tick(x) * 2 + other.CALLS - CALLS

    return f(vec()), f(vec()), other.CALLS, CALLS


def case_whole_cell_written_by_one_closure_is_read_by_another(jit):
    level = vec()

    def bump(by):
        nonlocal level
        level = level + by

    @jit
    def f(x):
        before = level
        bump(x)
        return level * before

    return f(vec()), f(vec() * 2), level


def case_whole_attribute_swap_reads_old_values(jit):
    @jit
    def step(s):
        old = s.prev
        s.prev, s.cur = s.cur, s.cur * 2 - s.prev
        return old

    first = vec()
    s = types.SimpleNamespace(prev=first, cur=vec() ** 2)
    out = [step(s) for _ in range(3)]
    return out, out[0] is first, s.prev, s.cur


def case_whole_write_is_seen_through_a_second_path_to_the_object(jit):
    shared = {"k": 1.0}
    holder = types.SimpleNamespace(table=shared)

    @jit
    def f(x, table):
        table["k"] = x.sum()
        return x * holder.table["k"]

    return (
        f(vec(), {"k": 1.0}),
        f(vec(), shared),
        f(vec() + 1, {"k": 1.0}),
        f(vec() + 2, shared),
        shared,
    )


def case_whole_delete_and_reinsert_changes_dict_order(jit):
    @jit
    def f(x, table, obj):
        del table["a"], obj.a
        table["new"] = obj.new = x + 1
        table["a"] = obj.a = x * table["b"]
        table["b"] = obj.b = -1.0
        return x * len(table)

    seen = []
    for k in range(2):
        table, obj = {"a": 1.0, "b": 2.0}, types.SimpleNamespace(a=1.0, b=2.0)
        seen.append((f(vec() + k, table, obj), table, vars(obj)))
    return seen


def case_whole_append_to_an_ever_longer_history(jit):
    history = ["start"]
    alias = history

    @jit
    def f(x):
        history.append((x * x).sum())
        return x * 0.5

    x = vec()
    for k in range(40):
        x = f(x) + 1
        if k == 20:
            alias[0] = "edited"
    return x, alias


def case_whole_bounded_deque_drops_its_oldest_entry(jit):
    @jit
    def smooth(x, recent):
        recent.append(x * 2)
        return sum(recent) / len(recent)

    recent = collections.deque(maxlen=2)
    return [smooth(vec() + k, recent) for k in range(5)], list(recent)


def case_whole_object_built_inside_updates_captured_containers(jit):
    sizes, counts = [], {"made": 0}

    class Probe:
        def __init__(self, data):
            counts["made"] += 1
            self.data = data

        def finish(self):
            sizes.append(self.data.size)
            return self.data - 1

    f = jit(lambda x: Probe(x * 2).finish() * Probe(x[:1]).finish())
    return [f(vec() + k) for k in range(3)], sizes, counts


def case_whole_setattr_hook_and_init_are_not_run_twice(jit):
    log = []

    class Tracked:
        def __init__(self, v):
            self.v = v

        def __setattr__(self, name, value):
            log.append(name)
            object.__setattr__(self, name, value * 2)

    @jit
    def f(x, old):
        old.w = x
        old.w = old.w + 1
        return Tracked(old.w)

    old = Tracked(0.0)
    return [vars(f(vec() + k, old)) for k in range(2)], vars(old), log


def case_whole_operands_are_evaluated_in_source_order(jit):
    def note(log, tag, value):
        log.append(tag)
        return value

    @jit
    def f(x, log):
        y = x * 1
        note(log, "target", y)[note(log, "index", 0)] = note(log, "value", 9.0)
        note(log, "aug", y)[note(log, "at", 1)] += note(log, "by", 1.0)
        return np.clip(y, a_max=note(log, "max", 5.0), a_min=note(log, "min", 3.5)), log

    return f(vec(), []), f(vec() + 1, [])


def case_whole_attribute_plus_equals_edits_arrays_but_rebinds_floats(jit):
    @jit
    def f(s, x):
        s.total += x.sum()
        return x - s.total

    seen = []
    for start in (np.zeros(4), 0.0, np.zeros(4)):
        s = types.SimpleNamespace(total=start)
        seen.append((f(s, vec()), f(s, vec()), s.total is start, start))
    return seen


def case_whole_effects_only_on_the_branch_taken(jit):
    stats = types.SimpleNamespace(clipped=0, peak=np.float64(0))

    @jit
    def f(x):
        top = x.max()
        if top > 5:
            stats.clipped += 1
            stats.peak = top
            x = x * (5 / top)
        return x + 1

    return [(f(vec() * k), stats.clipped, stats.peak) for k in (1, 2, 1, 3, 1)]


def case_opaque_code_sees_earlier_writes_and_makes_its_own(jit):
    box = types.SimpleNamespace(k=1.0, items=[])

    @jit
    def f(x):
        box.k = 2.0
        box.items.append(x * box.k)
        exec("print(box.k, box.items); box.k = 7.0; box.items.clear()", {"box": box})
        return x * box.k + len(box.items)

    return f(vec()), f(vec() + 1), vars(box)


def case_effects_before_a_failing_array_op_stay_and_later_ones_do_not(jit):
    @jit
    def f(x, index, out, log):
        log.append("before")
        out[0] = x.sum()
        picked = x[index]
        out[1] = picked.sum()
        log.append("after")

    seen = []
    for index in ([0, 1], [1, 2], [1, 9], [2, 3]):
        out, log = np.zeros(2), []
        try:
            f(vec(), np.array(index), out, log)
        except IndexError as error:
            log.append(str(error))
        seen.append((out, log))
    return seen


def case_warning_is_issued_on_every_call_from_its_own_line(jit):
    @jit
    def f(x):
        y = x * 2
        warnings.warn("old spelling", DeprecationWarning)
        return y + 1

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        out = [f(vec()) for _ in range(3)]
    return out, [
        (w.category.__name__, str(w.message), w.lineno, w.filename == __file__) for w in caught
    ]


def case_class_defined_inside_is_new_each_call_and_shares_cells(jit):
    log = []

    @jit
    def f(x):
        class Local:
            base = x * 2

            def use(self):
                log.append(self.base.sum())
                return self.base + x

        return Local().use(), Local

    (a, first), (b, second) = f(vec()), f(vec() + 1)
    return a, b, first is second, first.base, first().use(), log
