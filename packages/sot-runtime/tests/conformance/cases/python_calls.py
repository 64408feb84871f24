"""Argument binding, and every kind of callable."""

import functools
import operator

import numpy as np


def vec(n=4):
    return np.arange(1.0, n + 1)


def attempt(fn, *args, **kwargs):
    try:
        return fn(*args, **kwargs)
    except Exception as error:
        return type(error).__name__, str(error)


def case_whole_same_values_under_swapped_keywords(jit):
    @jit
    def f(x, a=1.0, b=2.0):
        return x * a - b

    x = vec()
    return [f(x, a=3.0, b=5.0), f(x, b=3.0, a=5.0), f(x, 3.0), f(x, b=3.0), f(b=x, x=3.0), f(x)]


def case_whole_positional_only_name_reused_in_kwargs(jit):
    def inner(x, /, *rest, scale=1.0, **extra):
        return x * scale + sum(rest) + extra.get("x", 0.0), list(extra)

    f = jit(lambda *args, **kwargs: inner(*args, **kwargs))
    x = vec()
    return [f(x), f(x, x, 2.0), f(x, x=5.0, z=0), f(x, z=0, x=6.0, scale=2.0), f(x + 1)]


def case_whole_callee_gets_its_own_kwargs_dict(jit):
    def inner(x, **opts):
        opts["used"] = True
        return x * opts.pop("gain")

    @jit
    def f(x, opts):
        return inner(x, **opts) + inner(x, **opts)

    opts = {"gain": 3.0}
    return f(vec(), opts), f(vec() + 1, opts), opts


def case_whole_mutable_defaults_persist_between_calls(jit):
    def remember(x, total=np.zeros(4), sizes=[]):
        total += x
        sizes.append(x.size)
        return total * len(sizes)

    f = jit(lambda x: remember(x * 2))
    return [f(vec()) for _ in range(3)], remember.__defaults__


def case_bad_calls_raise_the_same_type_errors(jit):
    def blend(x, y, /, *, mix=0.5):
        return x * mix + y

    f, x = jit(blend), vec()
    g = jit(lambda x, extra: blend(x + 1, x, mix=0.1, **extra))
    bad = [attempt(f, x), attempt(f, x, x, 0.1), attempt(f, x, y=x), attempt(f, x, x, typo=1)]
    return f(x, x), bad, g(x, {}), attempt(g, x, {"mix": 0.2}), attempt(g, x, {"typo": 0})


def case_whole_keywords_named_like_wrapper_parameters(jit):
    @jit
    def f(x, self=0.0, fn=0.0, args=0.0, kwargs=0.0, fullgraph=0.0):
        return x * self + fn - args * kwargs + fullgraph

    return [f(vec() + k, self=2.0, fn=1.0, args=3.0, kwargs=4.0, fullgraph=5.0) for k in range(2)]


def case_whole_partial_keywords_overridden_and_edited(jit):
    def shift(a, x, *, by, gain=1.0):
        return (x + by) * gain - a

    bound = functools.partial(shift, 1.0, by=2.0)
    f = jit(lambda x: bound(x) + functools.partial(bound, gain=3.0)(x, by=0.5))
    seen = [f(vec()), f(vec() + 1)]
    bound.keywords["by"] = 10.0
    return seen + [f(vec())]


def case_whole_partial_and_callable_object_as_the_jit_target(jit):
    class Poly:
        def __init__(self, c):
            self.c = c

        def __call__(self, x, extra=0.0):
            return x * x * self.c + extra

    poly = Poly(2.0)
    f, g = jit(poly), jit(functools.partial(poly, extra=1.0))
    seen = [f(vec()), g(vec())]
    poly.c = -1.0
    return seen + [f(vec()), g(vec())]


def case_whole_lambdas_bind_late_and_defaults_bind_early(jit):
    @jit
    def f(x):
        late = [lambda: x * k for k in range(3)]
        early = [lambda k=k, x=x: x * k for k in range(3)]
        x = x + 10
        return [g() for g in late], [g() for g in early]

    return f(vec()), f(vec() * 2)


def case_whole_decorators_are_not_skipped_through_wrapped(jit):
    def times(k):
        def decorate(fn):
            @functools.wraps(fn)
            def wrapper(*args, **kwargs):
                return fn(*args, **kwargs) * k + 1

            return wrapper

        return decorate

    base = lambda x: x - 2
    f, g = jit(times(2)(times(3)(base))), jit(times(3)(times(2)(base)))
    return [f(vec()), g(vec()), f(vec() + 1), g(vec() + 1)]


def case_whole_recursion_through_the_jitted_name(jit):
    @jit
    def power(m, n):
        if n == 0:
            return np.eye(2, dtype=np.int64)
        half = power(m, n // 2)
        return half @ half @ m if n % 2 else half @ half

    m = np.array([[1, 1], [1, 0]])
    return [power(m, 10), power(m + 1, 10), power(m, 3), power(m, 0)]


def case_deep_recursion_works_and_endless_recursion_raises(jit):
    @jit
    def descend(x, n):
        return x if n == 0 else descend(x + 1, n - 1)

    return descend(vec(), 300), attempt(descend, vec(), -1)[0], descend(vec(), 2)


def case_whole_class_and_static_methods_see_the_right_class(jit):
    class Unit:
        factor = 1.0
        convert = classmethod(lambda cls, x: cls.tidy(x * cls.factor))
        tidy = staticmethod(lambda x: x + 0.5)

    class Kilo(Unit):
        factor = 1000.0
        tidy = staticmethod(np.negative)

    f = jit(lambda owner, x: owner.convert(x))
    return [f(owner, vec()) for owner in (Unit, Kilo, Unit(), Kilo(), Unit)]


def case_whole_super_follows_the_instance_mro(jit):
    class Root:
        def step(self, x):
            return x + 1

    class Left(Root):
        def step(self, x):
            return super().step(x) * 2

    class Right(Root):
        def step(self, x):
            return super().step(x * x)

    class Both(Left, Right):
        pass

    f = jit(lambda o, x: Left.step(o, x))
    return [f(o, vec()) for o in (Left(), Both(), Left(), Both())]


def case_whole_jitted_methods_bind_like_functions(jit):
    class Scaler:
        base = 10.0

        def __init__(self, k):
            self.k = k

        apply = jit(lambda self, x: x * self.k)
        offset = classmethod(jit(lambda cls, x: x + cls.base))
        square = staticmethod(jit(lambda x: x * x))
        ramp = property(jit(lambda self: np.arange(3) * self.k))

    a, b, x = Scaler(2.0), Scaler(3.0), vec()
    return [
        a.apply(x),
        b.apply(x),
        Scaler.apply(a, x),
        a.offset(x),
        a.square(x),
        a.ramp,
        b.ramp,
        a.apply.__self__ is a,
    ]


def case_whole_bound_methods_of_two_instances(jit):
    class Tank:
        def __init__(self, level):
            self.level = level

        def fill(self, x):
            self.level = self.level + x
            return self.level * 2

    a, b = Tank(vec()), Tank(-vec())
    f, g = jit(a.fill), jit(b.fill)
    return [f(1.0), g(1.0), f(1.0), g(1.0)], a.level, b.level


def case_whole_inner_jitted_function_goes_stale_inside_outer(jit):
    k = 2.0
    inner = jit(lambda x: x * k)
    outer = jit(jit(lambda x: inner(x) + inner(x[::-1])))
    seen = [inner(vec()), outer(vec()), outer(vec())]
    k = -1.0
    return seen + [outer(vec()), inner(vec())]


def case_lru_cache_keeps_its_hits_and_its_stale_values(jit):
    gain = [2.0]

    @functools.lru_cache(maxsize=2)
    def window(n):
        return np.arange(n) * gain[0]

    f = jit(lambda x: x * window(len(x)))
    seen = [f(vec()), f(vec())]
    gain[0] = 5.0
    seen += [f(vec()), f(vec(2)), f(vec(3)), f(vec())]
    return seen, tuple(window.cache_info())


def case_whole_reflected_and_in_place_operators_on_user_classes(jit):
    class Box:
        def __init__(self, v):
            self.v = v

        __add__ = lambda self, o: Box(self.v + o.v) if isinstance(o, Box) else NotImplemented
        __rmul__ = lambda self, k: Box(self.v * k)

    class Priority(Box):
        __radd__ = lambda self, o: Box(o.v - self.v)

    @jit
    def f(x):
        first = acc = Box(x)
        acc += 3 * Box(x)
        return first.v, acc.v, (acc + Priority(x)).v, acc is first

    return f(vec()), f(vec() + 1)


def case_returned_closures_keep_separate_live_cells(jit):
    @jit
    def make(x):
        total = x * 2

        def add(y):
            nonlocal total
            total = total + y
            return total

        return add, lambda: total

    (add1, peek1), (add2, peek2) = make(vec()), make(vec() + 1)
    return add1(1.0), add1(1.0), add2(5.0), peek1(), peek2()


def case_whole_reduce_and_operator_helpers(jit):
    @jit
    def f(rows, op):
        firsts = list(map(operator.itemgetter(0), rows))
        return (
            functools.reduce(op, rows),
            operator.methodcaller("sum", axis=0)(np.stack(rows)),
            firsts,
        )

    def run(op):
        rows = [vec(), vec() * 2, vec() + 5]
        return f(rows, op), rows

    return [run(op) for op in (operator.sub, operator.isub, operator.sub, operator.isub)]


def case_singledispatch_gains_an_implementation(jit):
    @functools.singledispatch
    def weigh(k, x):
        return x * k

    f = jit(lambda k, x: weigh(k, x + 1))
    seen = [f(2, vec()), f(2, vec())]
    weigh.register(int, lambda k, x: x**k)
    return seen + [f(2, vec()), f(2.0, vec())]
