"""Value and gradient of the three examples beside Autograd and eager PyTorch, a sparse step as its
table grows, and the memory of a long loop. It needs Linux."""

import re
import sys
import timeit
from pathlib import Path

import numpy as np
from _harness import ROOT, in_new_process, load, print_table

import sot_runtime as sot
from sot_runtime import nn

rod, digits, words = (
    load(ROOT.resolve().parent / f"examples/{name}.py")
    for name in ("fit_diffusivity", "classify_digits", "embed_words")
)
ROUNDS, RUNS, RUN_SECONDS, LIMIT = 3, 3, 0.2, 600
TABLES = (10_000, 100_000, 1_000_000)
LONG_STEPS, LONG_CELLS = 10_000, 10_000


def least(call):
    call()
    number = max(1, round(RUN_SECONDS / timeit.timeit(call, number=1)))
    return min(timeit.repeat(call, number=number, repeat=RUNS)) / number


# The same three functions for a library `xp` that cannot write in place, or would rather not.


def ported_misfit(xp, coefficients, shapes, u, sensors, measured):
    diffusivity, readings = 0.45 / (1 + xp.exp(-shapes @ coefficients)), []
    for _ in range(len(measured)):
        flux = diffusivity * (u[1:] - u[:-1])
        u = xp.concatenate([u[:1], u[1:-1] + (flux[1:] - flux[:-1]), u[-1:]])
        readings.append(u[sensors])
    return xp.sum((xp.stack(readings) - measured) ** 2)


def rod_inputs():
    start = np.sin(np.linspace(0, 5 * np.pi, rod.CELLS)) ** 2
    return np.zeros(3), rod.SHAPES, start, rod.SENSORS, rod.measurements()


def digit_inputs():
    images, labels = digits.shuffled_digits(np.random.default_rng(0))
    model = digits.Classifier(np.random.default_rng(0))
    return model, images[: digits.BATCH], labels[: digits.BATCH]


def word_inputs(rows=None):
    rng, (vocabulary, text) = np.random.default_rng(0), words.read_text()
    text = text if rows is None else rng.integers(0, rows, len(text))
    return words.SkipGram(rows or len(vocabulary), rng), *words.draw_batch(text, rng)


def with_sot():
    """Each contender gives, for each example, a call that takes whether to train, and that returns
    the value and the gradient of the first parameter."""
    start, *_, measured = rod_inputs()
    (network, *batch), (table, *pairs) = digit_inputs(), word_inputs()
    fit, classify, embed = map(
        sot.value_and_grad, (rod.misfit, digits.cross_entropy, words.surprise)
    )

    def on_digits(training):
        network.dropout.training = training
        value, gradient = classify(network, *batch)
        return value, gradient["hidden"]["weight"]

    def on_words(_):
        value, gradient = embed(table, *pairs)
        return value, gradient["words"]["weight"]

    return lambda _: fit(start, measured), on_digits, on_words


def with_autograd():
    import autograd
    import autograd.numpy as xp

    (network, images, labels), (table, centres, candidates) = digit_inputs(), word_inputs()
    rng, rod_arguments = np.random.default_rng(0), rod_inputs()

    def cross_entropy(parameters, training):
        w, b, scale, shift, v, c = parameters
        centred = (hidden := images @ w + b) - xp.mean(hidden, axis=1, keepdims=True)
        hidden = centred / xp.sqrt(xp.mean(centred**2, axis=1, keepdims=True) + 1e-5)
        hidden = xp.maximum(hidden * scale + shift, 0)
        hidden = hidden * ((rng.random(hidden.shape) >= 0.1) / 0.9) if training else hidden
        scores = (scores := hidden @ v + c) - xp.max(scores, axis=1, keepdims=True)
        chosen = scores[np.arange(len(labels)), labels]
        return xp.mean(xp.log(xp.sum(xp.exp(scores), axis=1)) - chosen)

    def surprise(tables, _):
        scores = xp.sum(tables[0][centres][:, None] * tables[1][candidates], axis=2)
        return xp.mean(xp.log1p(xp.exp(words.SIGNS * scores)))

    def first_gradient(function, parameters):
        both = autograd.value_and_grad(function)
        return lambda training: (lambda value, all_: (value, all_[0]))(*both(parameters, training))

    return (
        first_gradient(lambda p, _: ported_misfit(xp, *p, *rod_arguments[1:]), rod_arguments[:1]),
        first_gradient(cross_entropy, list(network.state_dict().values())),
        first_gradient(surprise, list(table.state_dict().values())),
    )


def with_pytorch():
    import torch
    from torch.nn import functional

    (network, *batch), (table, *pairs) = digit_inputs(), word_inputs()
    start, *constants = map(torch.tensor, rod_inputs())
    images, labels, centres, candidates, signs = map(torch.tensor, (*batch, *pairs, words.SIGNS))

    def cross_entropy(parameters, training):
        w, b, scale, shift, v, c = parameters
        hidden = functional.layer_norm(torch.addmm(b, images, w), b.shape, scale, shift).relu()
        scores = torch.addmm(c, functional.dropout(hidden, 0.1, training), v)
        return functional.cross_entropy(scores, labels)

    def surprise(tables, _):
        ours, theirs = (
            functional.embedding(index, each, sparse=True)
            for index, each in zip((centres, candidates), tables, strict=True)
        )
        return functional.softplus(signs * (ours[:, None] * theirs).sum(2)).mean()

    def first_gradient(function, arrays):
        parameters = [torch.as_tensor(each).requires_grad_() for each in arrays]

        def both(training):
            value = function(parameters, training)
            return value.item(), torch.autograd.grad(value, parameters)[0]

        return both

    return (
        first_gradient(lambda p, _: ported_misfit(torch, *p, *constants), [start]),
        first_gradient(cross_entropy, network.state_dict().values()),
        first_gradient(surprise, table.state_dict().values()),
    )


CONTENDERS = {"SOT": with_sot, "Autograd": with_autograd, "PyTorch": with_pytorch}


def measure(name):
    """For each example: the seconds in training mode, and the results without dropout."""
    found = []
    for call in CONTENDERS[name]():
        value, gradient = call(False)
        dense = np.asarray(gradient.to_dense() if hasattr(gradient, "to_dense") else gradient)
        found.append((least(lambda call=call: call(True)), np.append(dense, value)))
    return found


def sparse_step(rows):
    model, *pairs = word_inputs(rows)
    optimiser, gradient = nn.Adam(model), sot.grad(words.surprise)
    text, rng = np.random.default_rng(1).integers(0, rows, 1_000_000), np.random.default_rng(2)
    one_batch = least(lambda: optimiser.step(gradient(model, *pairs)))
    words.train(model, optimiser, text, rng, 5000)  # so that the moments' pages exist
    return one_batch, least(lambda: words.train(model, optimiser, text, rng, 100)) / 100


def diffuse(rate, u, steps):
    for _ in range(steps):
        u[1:-1] += rate * (u[2:] - 2 * u[1:-1] + u[:-2])
    return np.sum(u * u)


def long_loop_bytes():
    def peak():
        return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])

    u = np.sin(np.linspace(0, 90, LONG_CELLS))
    sot.grad(diffuse)(0.2, u.copy(), 2)
    Path("/proc/self/clear_refs").write_text("5")
    before = peak()
    sot.grad(diffuse)(0.2, u, LONG_STEPS)
    return peak() - before


def alone(function, *args):
    return in_new_process(function, *args, limit=LIMIT, environment={})


def in_turns(function, cases):
    """For each case, what `function` gave in each round. Turns spread a slow spell over all."""
    return zip(*([alone(function, case) for case in cases] for _ in range(ROUNDS)), strict=True)


def main():
    rows, names = [], ("`fit_diffusivity`", "`classify_digits`", "`embed_words`")
    best = [
        [min(tries, key=lambda each: each[0]) for tries in zip(*rounds, strict=True)]
        for rounds in in_turns(measure, CONTENDERS)
    ]
    for name, (ours, expected), *others in zip(names, *best, strict=True):
        if not all(np.allclose(each, expected, rtol=1e-7, atol=1e-10) for _, each in others):
            sys.exit(f"The gradients of {name} differ.")
        rows.append([name, f"{ours * 1e3:.3g}", *(f"{each / ours:.1f}x" for each, _ in others)])
    print_table(["Example", "SOT, ms", "Against Autograd", "Against PyTorch"], rows)

    steps = [
        [f"{size:,}", *(f"{seconds * 1e6:.0f}" for seconds in np.min(rounds, axis=0))]
        for size, rounds in zip(TABLES, in_turns(sparse_step, TABLES), strict=True)
    ]
    print_table(["Rows", "One batch again, µs", "New batches, µs"], steps)

    used, every_step = alone(long_loop_bytes), 8 * LONG_STEPS * LONG_CELLS
    print(f"{LONG_STEPS:,} steps take {used / 2**20:.0f} MiB, {used / every_step:.1%} of them all.")


if __name__ == "__main__":
    main()
