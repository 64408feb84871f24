"""Randomness, clocks, threads, object lifetime and function metadata."""

import copy
import gc
import inspect
import pickle
import random
import threading
import time
import weakref

import numpy as np


def vec(n=4):
    return np.arange(1.0, n + 1)


def run_threads(count, work):
    """Start `work(k)` in `count` threads at once, and return the results in order of k."""
    gate, results = threading.Barrier(count), [None] * count

    def run(k):
        gate.wait()
        results[k] = work(k)

    threads = [threading.Thread(target=run, args=(k,)) for k in range(count)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return results


def published(x):
    return x * 2 + 1


def case_global_numpy_stream_advances_even_for_unused_draws(jit):
    @jit
    def f(x):
        np.random.rand(3)
        return x + np.random.rand(4) - np.random.rand(4) * np.random.randn()

    np.random.seed(7)
    return [f(vec()) for _ in range(3)], np.random.rand()


def case_generator_draws_only_on_the_branch_taken(jit):
    @jit
    def f(x, rng):
        for i in range(len(x)):
            if x[i] > 2:
                x[i] += rng.normal()
        return x * rng.integers(1, 100)

    a, b = np.random.default_rng(1), np.random.default_rng(2)
    return (
        [f(vec() + k, rng) for k, rng in ((0, a), (-9, a), (0, b), (5, a))],
        a.random(),
        b.random(),
    )


def case_compiling_draws_nothing_from_the_global_streams(jit):
    random.seed(3)
    np.random.seed(3)
    f = jit(lambda x: np.tanh(x * 0.375).sum() + x)
    return f(vec()), f(vec(5).astype(np.float32)), random.random(), np.random.rand()


def case_shuffle_and_sample_differ_on_each_call(jit):
    @jit
    def f(x):
        order = list(range(len(x)))
        random.shuffle(order)
        return x[order] * 2, x[random.sample(range(len(x)), 2)]

    random.seed(11)
    return [f(vec(6)) for _ in range(4)], random.random()


def case_seeding_inside_takes_effect_on_the_first_call(jit):
    @jit
    def f(x, seed):
        before = random.random()
        random.seed(seed)
        np.random.seed(seed)
        return x * random.uniform(1, 2) + np.random.rand(4) + before

    random.seed(0)
    return f(vec(), 5), f(vec(), 5), f(vec(), 6), random.random(), np.random.rand()


def case_random_instance_keeps_advancing_while_shapes_change(jit):
    source = random.Random(21)
    f = jit(lambda x: x * 2 + source.randrange(1000))
    shapes = ((2,), (3,), (3, 2), (2, 4), (5, 4), (5, 4), (4,))
    return [f(np.ones(shape)) for shape in shapes], source.random()


def case_clock_is_read_at_call_time_and_in_order(jit):
    @jit
    def f(x):
        start = time.monotonic_ns()
        y = np.sqrt(x) + 1
        time.sleep(0.002)
        return y, start, time.monotonic_ns()

    seen = []
    for _ in range(3):
        before = time.monotonic_ns()
        y, start, stop = f(vec())
        seen.append((y, before <= start < stop <= time.monotonic_ns(), stop - start >= 10**6))
    return seen


def case_whole_threads_race_to_the_first_compile(jit):
    @jit
    def f(x, k):
        y = x * k
        return (y - y.mean()) * y.max()

    kinds = (np.float64, np.float32, np.int64, np.float64)
    return run_threads(4, lambda k: [f(vec(8).astype(kinds[k]), k + 1) for _ in range(20)])


def case_whole_threads_do_not_share_scratch_buffers(jit):
    @jit
    def f(x):
        for _ in range(20):
            x = (np.cumsum(x)[::-1] + x) % 1009
        return x.sum()

    f(np.arange(2000))
    return run_threads(4, lambda k: [f(np.arange(2000) + k * 31 + i) for i in range(10)])


def case_whole_thread_local_setting_is_read_per_thread(jit):
    local = threading.local()
    f = jit(lambda x: x * local.gain + 1)
    local.gain = -1.0

    def work(k):
        local.gain = float(k)
        return [f(vec()) for _ in range(3)]

    return f(vec()), run_threads(3, work), f(vec())


def case_lock_protects_a_read_modify_write(jit):
    lock, shared = threading.Lock(), {"total": np.zeros(4), "calls": 0}

    @jit
    def add(x):
        with lock:
            updated = shared["total"] + x * 2
            time.sleep(0)
            shared["total"] = updated
            shared["calls"] += 1

    run_threads(4, lambda k: [add(vec() + k) for _ in range(25)])
    return shared, lock.locked()


def case_whole_inputs_and_outputs_die_with_the_callers_reference(jit):
    f = jit(lambda x, extras: (x * 2 + extras["bias"], x.sum()))
    seen = []
    for k in range(3):
        x, bias = vec() + k, vec()
        out, total = f(x, {"bias": bias})
        refs = [weakref.ref(item) for item in (x, bias, out)]
        del x, bias, out
        seen.append((total, [ref() is None for ref in refs]))
    return seen


def case_whole_guards_do_not_keep_an_instance_alive(jit):
    class Model:
        def __init__(self, w):
            self.w = w

        @jit
        def predict(self, x):
            return x * self.w

    seen = []
    for k in range(3):
        model = Model(vec() + k)
        out, refs = model.predict(vec()), [weakref.ref(model), weakref.ref(model.w)]
        del model
        seen.append((out, [ref() is None for ref in refs]))
    return seen


def case_whole_dropping_the_function_frees_what_it_captured(jit):
    def make(table):
        return jit(lambda x: x * table + 1)

    table = vec()
    f, ref = make(table), weakref.ref(table)
    out = f(vec()), f(vec() + 1)
    del table, f
    gc.collect()
    return out, ref() is None


def case_del_after_a_break_frees_the_array_at_once(jit):
    @jit
    def f(x):
        big = x * 2
        ref = weakref.ref(big)
        print("break")
        total = big.sum()
        alive = ref() is not None
        del big
        return total + x, alive, ref() is None

    return f(vec()), f(vec() + 1)


def case_finalizer_runs_when_the_last_reference_goes(jit):
    log = []

    class Handle:
        def __del__(self):
            log.append("closed")

    @jit
    def f(x):
        handle = Handle()
        log.append("open")
        y = x * len(log)
        handle = None
        return y + len(log)

    return f(vec()), f(vec()), log


def case_whole_name_doc_signature_and_attributes_survive(jit):
    def smooth(x: np.ndarray, /, width: int = 2, *rest, edge: str = "keep") -> np.ndarray:
        """Average neighbours."""
        return (x[1:] + x[:-1]) / width

    smooth.unit = "m"
    f = jit(smooth)
    f.checked = True
    names = f.__name__, f.__qualname__, f.__module__, f.__doc__, f.unit, f.checked
    return (
        f(vec()),
        names,
        str(inspect.signature(f)),
        list(f.__annotations__),
        inspect.unwrap(f) is smooth,
        inspect.getsource(f),
    )


def case_whole_jitted_function_pickles_copies_and_hashes(jit):
    global published
    published = f = jit(published)
    first = f(vec())
    again = pickle.loads(pickle.dumps(f))
    return first, again(vec()), again is f, copy.deepcopy(f) is f, {f: 1}[f], weakref.ref(f)() is f


def case_original_function_is_left_untouched(jit):
    def plain(x):
        return x * 2 + 1

    code, raw = plain.__code__, plain.__code__.co_code
    f = jit(plain)
    out = f(vec()), f(vec() + 1), plain(vec())
    return out, plain.__code__ is code, code.co_code == raw, dict(vars(plain))


def case_module_globals_gain_no_visible_names(jit):
    @jit
    def f(x):
        y = x * 2
        print("break")
        return y + 1

    before = set(globals())
    return f(vec()), f(vec(5)), sorted(set(globals()) - before - {"__warningregistry__"})
