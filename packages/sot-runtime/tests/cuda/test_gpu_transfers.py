"""Data on its way to the GPU and back: calls, breaks, exits, device arrays and full memory."""

import gc
import logging
import sys
import threading

import numpy as np
import pytest
from gpu_harness import compare, work_on_cpu

import sot_runtime as sot
from sot_runtime._cuda import steps

rng = np.random.default_rng(10)


def test_a_call_gets_only_the_arrays_that_it_is_given(gpu):
    def with_calls(a, b, history):
        a, b = a * 2, b * 3
        history.append(a)
        b.partition(5)
        return np.fft.fft(b).real[:1] + a, b + 1

    a, b = rng.random(500), rng.random(30)
    compiled = compare(with_calls, a, b, [], cpu=True)
    assert "partition() has no GPU kernel" in work_on_cpu(compiled)
    assert gpu.uploads.count(a.nbytes) == 1
    assert gpu.downloads.count(a.nbytes) == 2  # at the end: the one in the list, and the result


def test_explain_shows_transfers_and_work_on_the_cpu(gpu):
    def spectrum(a):
        return np.fft.rfft(a * 2)

    report = str(sot.explain(sot.jit(spectrum, device="cuda"), np.ones(1000)))
    place = f":{spectrum.__code__.co_firstlineno + 1} in spectrum(): "
    for title in ("transfer to the GPU", "transfer from the GPU", "work on the CPU"):
        assert place + title in report
    assert "8,000 bytes in all (1 time)" in report


def test_a_caller_on_the_cpu_does_not_inline_it(gpu):
    inner = sot.jit(lambda a: a + 1, device="cuda")
    assert (sot.jit(lambda a: inner(a) * 2)(np.zeros(50)) == 2).all() and gpu.launches == 1
    compare(lambda a: inner(a) * 2, np.zeros(50))


def test_a_function_that_cannot_be_compiled_says_that_it_runs_on_the_cpu(gpu):
    def halve(a):
        return halve(a / 2) if a.max() > 1 else a

    with pytest.warns(UserWarning, match="runs on the CPU, not on CUDA: .*calls itself"):
        assert (sot.jit(halve, device="cuda")(np.full(50, 8.0)) == 1).all()


def test_a_break_and_a_side_exit_see_current_data(gpu, capsys):
    def interrupted(a, n):
        a += 1
        print(a[:2], file=sys.stdout, flush=True)
        a *= 3
        return a + 1, int(a[0]) * n * n

    compiled = compare(interrupted, np.zeros(40), 2**40, cpu=True)
    assert capsys.readouterr().out == "[1. 1.]\n" * 2
    assert sot.stats(compiled).side_exits == 1 and gpu.launches


def test_an_exception_from_a_call_keeps_earlier_writes_and_its_traceback(gpu):
    def failing(a):
        a += 1
        return np.linalg.eigvals(a)

    a = np.zeros((20, 30))
    with pytest.raises(np.linalg.LinAlgError) as raised:
        sot.jit(failing, device="cuda")(a)
    assert (a == 1).all() and gpu.launches
    assert [entry.name for entry in raised.traceback][1:3] == ["failing", "eigvals"]


def test_errors_that_numpy_is_told_to_raise_are_raised(gpu):
    def divide(a, b):
        a[...] = a / b

    compiled, a = sot.jit(divide, device="cuda"), np.ones(50)
    with np.errstate(divide="raise"):
        compiled(a, np.full(50, 2.0))
        with pytest.raises(FloatingPointError, match="divide by zero"):
            compiled(a, np.arange(50.0))
    assert (a == 0.5).all() and sot.stats(compiled).side_exits == 1


def test_only_a_views_own_elements_are_written_back(gpu, monkeypatch):
    whole, download = np.zeros((30, 40)), gpu.download

    def download_while_another_thread_writes(*arguments):
        whole[:, 20:] = 7
        download(*arguments)

    monkeypatch.setattr(gpu, "download", download_while_another_thread_writes)
    sot.jit(lambda part: np.add(part, 1, out=part), device="cuda")(whole[:, :20])
    assert (whole[:, :20] == 1).all() and (whole[:, 20:] == 7).all()


def test_arguments_that_overlap_share_their_device_memory(gpu):
    def both(a, b):
        a += 1
        b *= a[0] + 1
        return a.sum()

    want, got = np.arange(90), np.arange(90)
    assert both(want[:60], want[30:]) == sot.jit(both, device="cuda")(got[:60], got[30:])
    np.testing.assert_array_equal(got, want)


def test_an_array_that_is_only_overwritten_or_zero_is_not_sent(gpu):
    def fill(out, a):
        out[...] = a + np.zeros(len(a))

    compare(fill, np.ones(100), np.ones(100, np.float32))
    assert (gpu.uploads, gpu.downloads) == ([400], [800])


def test_the_log_shows_each_transfer_by_its_line(gpu, caplog):
    def double(a):
        a *= 2

    with caplog.at_level(logging.INFO, "sot_runtime.transfers"):
        sot.jit(double, device="cuda")(np.ones(1000))
    line = double.__code__.co_firstlineno
    assert [message.removeprefix(f"{__file__}:") for message in caplog.messages] == [
        f"{line + 1} in double(): 8,000 bytes to the GPU, because a kernel needs it",
        f"{line} in double(): 8,000 bytes from the GPU, because the call is over",
    ]


def test_it_stays_on_the_gpu_under_a_debugger(gpu):
    compiled, before = sot.jit(lambda a: a + 1, device="cuda"), sys.gettrace()
    sys.settrace(lambda *_: None)
    try:
        result = compiled(np.zeros(50))
    finally:
        sys.settrace(before)
    assert (result == 1).all() and gpu.launches == 1


def test_a_loop_sees_what_another_thread_sets(gpu, monkeypatch):
    class Switch:
        def __init__(self):
            self.is_on = True

    def spin(a, switch):
        for _ in range(10**6):
            if not switch.is_on:
                break
            a += 1

    def turn_off():
        while not gpu.launches:
            pass
        switch.is_on = False
        done.wait()

    monkeypatch.setattr(steps, "REVALIDATION_PERIOD", 0.01)
    switch, done, a = Switch(), threading.Event(), np.zeros(40)
    (thread := threading.Thread(target=turn_off)).start()
    try:
        sot.jit(spin, device="cuda")(a, switch)
    finally:
        done.set()
        thread.join()
    assert 0 < a[0] < 10**6


def test_running_out_of_memory_is_an_error_that_passes(simulator):
    def grow(a, n):
        a += 1
        return (a[:, None] * np.ones(n)).cumsum(axis=0)[-1].max()

    simulator.capacity, compiled, a = 1 << 20, sot.jit(grow, device="cuda"), np.zeros(100)
    with pytest.raises(MemoryError, match="CUDA: the GPU has no room"):
        compiled(a, 10_000)
    assert (a == 1).all()
    assert compiled(a, 100) == 200
    gc.collect()
    assert simulator.used == 0


def test_a_long_loop_reuses_its_memory(simulator):
    def iterate(a, count):
        for step in range(count):
            a = np.sqrt(a + step)
        return a

    simulator.capacity = 3 * 8192
    compare(iterate, np.ones(1000), 50)


def test_device_arrays_come_and_go_without_a_copy(gpu, simulator):
    def update(state, a, again):
        a += 1
        state["sum"] = state["sum"] + again
        return a, a[::2], (a * 2).sum()

    a, total = simulator.to_device(np.arange(50.0)), simulator.to_device(np.ones(50))
    state = {"sum": total}
    same, view, scalar = sot.jit(update, device="cuda")(state, a, a)
    assert (gpu.uploads, gpu.downloads) == ([], [8])
    assert same is a and view.strided.address == a.strided.address and scalar == 2550
    np.testing.assert_array_equal(view.get(), np.arange(1.0, 51, 2))
    np.testing.assert_array_equal(state["sum"].get(), np.arange(2.0, 52))
    assert (total.get() == 1).all()


def test_what_the_cpu_does_to_a_device_array_reaches_the_device(simulator):
    def shuffled(a):
        a *= -1
        print(end="", flush=True)
        a.partition(0)
        return np.fft.fft(a)

    a = simulator.to_device(np.arange(20.0))
    spectrum = sot.jit(shuffled, device="cuda")(a)
    assert a.get()[0] == -19
    np.testing.assert_array_equal(spectrum.get(), np.fft.fft(a.get()))


@pytest.mark.parametrize("name", ["cupy", "torch"])
def test_real_device_arrays_in_the_order_of_their_stream(real_gpu, name):
    def update(a):
        a += 1
        return a[::2] * 2

    library, size = pytest.importorskip(name), 1 << 26
    compiled, where = sot.jit(update, device="cuda"), {"device": "cuda"} if name == "torch" else {}
    stream = library.cuda.Stream() if where else library.cuda.Stream(non_blocking=True)
    with library.cuda.stream(stream) if where else stream:
        for _ in range(2):  # the first call compiles for so long that any pending work is over
            a = library.zeros(size, **where)
            for _ in range(50):
                a += 1
            result = compiled(a)
            assert type(result) is type(a) and bool((a == 51).all() and (result == 102).all())
    assert (real_gpu.uploads, real_gpu.downloads) == ([], [])


def test_a_real_gpu_that_is_full(real_gpu):
    compiled = sot.jit(lambda a: (a[:, None] * a).cumsum(axis=0).max(), device="cuda")
    with pytest.raises(MemoryError):
        compiled(np.ones(200_000))
    assert compiled(np.ones(100)) == 100
