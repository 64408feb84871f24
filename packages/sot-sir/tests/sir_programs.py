"""Random programs with views, writes, loops, branches and exits, and arguments that overlap."""

import random

import numpy as np
from sir_writer import BOOL, FLOAT, INT, OBJECT, N, Writer, array

from sot_infermeta import DataLayout
from sot_sir import Branch, LayerStatement, Leave, MethodStatement, Reference

VECTOR = array(N, layout=DataLayout.ANY)
MATRIX = array(3, N)


def scale_in_place(x):
    x *= 0.5
    return x


class RandomProgram:
    """Each method that `weights` names writes one step of the program."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.w = w = Writer()
        self.vectors = [w.input(name, VECTOR) for name in "abc"]
        self.matrices = [w.input("m", MATRIX)]
        self.ints = [w.input("k", w.fresh_int())]
        self.floats = [w.input("t", FLOAT)]
        self.flag = w.input("flag", BOOL)
        self.log = w.input("log", OBJECT)
        self.depth = 0
        self.marks_often = self.random.random() < 0.5
        self.mark()
        weights = {
            self.arithmetic: 8,
            self.write: 7,
            self.augmented: 2,
            self.view: 4,
            self.shifted: 2,
            self.roll: 2,
            self.matrix: 2,
            self.allocate: 1,
            self.reduce: 1,
            self.element: 3,
            self.scalars: 3,
            self.guard: 1,
            self.opaque: 1,
            self.loop: 1.5,
            self.branch: 1.5,
            self.leave: 0.2,
        }
        # Leaving some kinds out makes the long runs of the others that fusion needs.
        self.weights = {
            step: weight * (self.random.random() < 0.6 or weight > 5)
            for step, weight in weights.items()
        }
        self.steps(self.random.randint(4, 22))
        results = self.sample(self.vectors, 3) + self.sample(self.ints + self.floats, 2)
        self.ir = w.finish(*results)

    def sample(self, pool, count):
        return self.random.choices(pool, k=self.random.randint(0, count))

    def pick(self, pool):
        return self.random.choice(pool[-3:] if self.random.random() < 0.6 else pool)

    def mark(self):
        self.w.mark(*self.sample(self.vectors + self.matrices + self.ints + self.floats, 3))

    def steps(self, count):
        for step in self.random.choices([*self.weights], [*self.weights.values()], k=count):
            step()
            if self.marks_often:
                self.mark()

    def nested(self, vectors, ints=()):
        """Write a few steps whose values go out of scope, and give two of their vectors."""
        pools = self.vectors, self.matrices, self.ints, self.floats
        self.vectors, self.matrices, self.ints, self.floats = map(list, pools)
        self.vectors += vectors
        self.ints += ints
        self.depth += 1
        self.steps(self.random.randint(0, 6))
        self.depth -= 1
        results = [self.pick(self.vectors), self.pick(self.vectors)]
        self.vectors, self.matrices, self.ints, self.floats = pools
        return results

    def size(self):
        return self.w("dim", self.pick(self.vectors), axis=0)

    def operand(self):
        return self.pick(self.vectors if self.random.random() < 0.75 else self.floats)

    def assign(self, target, source):
        self.w("check", self.w("writeable", target))
        self.w("assign", target, source)
        self.mark()

    def arithmetic(self):
        name = self.random.choice(["add", "subtract", "multiply", "maximum"])
        self.vectors.append(self.w(name, self.pick(self.vectors), self.operand()))

    def write(self):
        self.assign(self.pick(self.vectors), self.operand())

    def augmented(self):
        w, x = self.w, self.pick(self.vectors)

        def tail():
            return w("slice", x, 1, w("py_sub", self.size(), 1), 1, axis=0)

        view = tail()
        self.assign(view, w("add", view, self.pick(self.floats)))
        self.assign(tail(), view)

    def view(self):
        w, x, choice = self.w, self.pick(self.vectors), self.random.randrange(5)
        if choice == 0:
            view = w("alias", x)
        elif choice == 1:
            view = w("slice", x, 0, self.size(), 1, axis=0)
        elif choice == 2:
            view = w("slice", x, w("py_sub", self.size(), 1), self.size(), -1, axis=0)
        else:
            row = self.random.randrange(3) if choice == 3 else w("py_mod", self.pick(self.ints), 3)
            view = w("select", self.pick(self.matrices), row, axis=0)
        self.vectors.append(view)

    def shifted(self):
        w, length = self.w, self.w("py_sub", self.size(), 1)
        for _ in range(self.random.randint(1, 3)):
            target, left, right = (
                w("slice", self.pick(self.vectors), self.random.randrange(2), length, 1, axis=0)
                for _ in range(3)
            )
            self.assign(target, w("add", left, right))

    def roll(self):
        self.vectors.append(self.w("roll", self.pick(self.vectors), self.pick(self.ints)))

    def matrix(self):
        result = self.w("add", self.pick(self.matrices), self.pick(self.vectors))
        if self.random.random() < 0.5:
            self.assign(self.pick(self.matrices), result)
        else:
            self.matrices.append(result)

    def allocate(self):
        self.vectors.append(self.w("zeros", self.size(), dtype=np.dtype(float)))

    def reduce(self):
        w, choice = self.w, self.random.randrange(3)
        if choice == 0:
            self.vectors.append(w("reduce", self.pick(self.matrices), ufunc="add", axes=(0,)))
        elif choice == 1:
            self.floats.append(w("reduce", self.pick(self.vectors), ufunc="maximum", axes=(0,)))
        else:
            self.floats.append(w("matmul", self.pick(self.vectors), self.pick(self.vectors)))

    def element(self):
        w, x = self.w, self.pick(self.vectors)
        position = self.random.choice([0, -1, self.pick(self.ints)])
        position = w("index", position, w("dim", x, axis=0))
        if self.random.random() < 0.7:
            self.floats.append(w("load", x, position))
        else:
            w("check", w("writeable", x))
            w("store", x, self.pick(self.floats), position)
            self.mark()

    def scalars(self):
        w, choice = self.w, self.random.randrange(5)
        if choice == 0:
            constant = self.random.choice([0.0, -0.0, 2.0, np.float64(2.0)])
            self.floats.append(w(self.random.choice(["negative", "square"]), constant))
        elif choice == 1:
            self.floats.append(w("multiply", self.pick(self.floats), self.pick(self.floats)))
        elif choice == 2:
            self.ints.append(w("choose", self.condition(), self.pick(self.ints), self.size()))
        else:
            name = self.random.choice(["py_add", "py_sub", "py_min", "py_floordiv"])
            left, right = (self.random.choice([1, 2, self.pick(self.ints)]) for _ in range(2))
            self.ints.append(w(name, left, right))

    def condition(self):
        w, choice = self.w, self.random.randrange(4)
        if choice == 0:
            return self.flag
        if choice == 1:
            return w("same", self.pick(self.vectors), self.pick(self.vectors))
        right = self.size() if choice == 2 else self.pick(self.ints)
        return w(self.random.choice(["py_lt", "py_le", "py_ne"]), self.pick(self.ints), right)

    def guard(self):
        self.w("check", self.w("py_or", self.condition(), self.condition()))

    def opaque(self):
        w, choice = self.w, self.random.randrange(3)
        x = self.pick(self.vectors)
        if choice == 0:
            inputs = (self.log, w("box", x))
            w.builder.add_statement(MethodStatement("append", inputs, (), snapshot=w.snapshot))
        elif choice == 1:
            self.vectors.append(w.symbol(VECTOR))
            layer = Reference(scale_in_place)
            w.builder.add_statement(
                LayerStatement(layer, (x,), self.vectors[-1:], snapshot=w.snapshot)
            )
        else:
            result = w("call", w("object", value=scale_in_place), w("box", x))
            self.mark()
            self.vectors.append(w("unbox", result, like=VECTOR))
        self.mark()

    def loop(self):
        if self.depth < 2:
            self.vectors += self.w.loop(
                self.random.randrange(4),
                [self.pick(self.vectors), self.pick(self.vectors)],
                lambda index, *carried: self.nested(carried, [index]),
                [VECTOR, VECTOR],
            )

    def branch(self):
        if self.depth < 2:

            def arm():
                return [*self.nested([]), self.pick(self.ints)]

            types = [VECTOR, VECTOR, self.random.choice([INT, self.w.fresh_int()])]
            *vectors, number = self.w.either(self.condition(), arm, arm, types)
            self.vectors += vectors
            self.ints.append(number)

    def leave(self):
        builder = self.w.builder
        out, onward = builder.new_block(), builder.new_block()
        builder.terminate(Branch(self.condition(), out, onward))
        builder.switch_to(out)
        builder.terminate(Leave(self.w.snapshot))
        builder.switch_to(onward)


def arguments(seed):
    """The arguments, and the buffer that all the arrays lie in."""
    choices = random.Random(seed)
    n = choices.randint(2, 5)
    memory = np.random.default_rng(seed).uniform(-1, 1, 8 * n)
    matrix = memory[: 3 * n].reshape(3, n)
    vectors = [memory[start * n : (start + 1) * n] for start in (3, 4, 5)]
    if choices.random() < 0.5:
        overlapping = [vectors[0], vectors[0][::-1], vectors[1][:], matrix[1], memory[1 : n + 1]]
        overlapping.append(memory[3 * n + 1 : 5 * n + 1 : 2])
        for position in choices.sample(range(3), choices.randint(1, 2)):
            vectors[position] = choices.choice(overlapping)
    if choices.random() < 0.1:
        vectors[2].flags.writeable = False
    scalars = [choices.choice([-1, 0, 1, 1, 1, 4]), choices.uniform(-2, 2), choices.random() < 0.7]
    return [*vectors, matrix, *scalars, []], memory
