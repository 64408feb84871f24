"""Something the compiled code relied on changes between calls."""

import builtins
import collections
import dataclasses
import enum
import types

import numpy as np

GAIN = 2.0
WEIGHTS = np.ones(4)
LIMITS = [1.0, 2.0, 3.0]


def vec(n=4):
    return np.arange(1.0, n + 1)


def attempt(fn, *args):
    try:
        return fn(*args)
    except Exception as error:
        return type(error).__name__, str(error)


def activation(x):
    return np.maximum(x, 2.0)


def layer(x):
    return activation(x * 1.5) + 1


def case_whole_global_scalar_rebound_to_other_value_and_type(jit):
    global GAIN
    f = jit(lambda x: x * GAIN + 1)
    seen = []
    for GAIN in (2.0, 3.0, 3, np.float32(0.5), vec(), 2.0):
        seen.append(f(np.arange(4)))
    return seen


def case_whole_global_array_edited_then_replaced(jit):
    global WEIGHTS
    f = jit(lambda x: x * (WEIGHTS / WEIGHTS.sum()))
    seen = [f(vec()), f(vec())]
    WEIGHTS[1] = 5.0
    seen.append(f(vec()))
    WEIGHTS = np.full((2, 1), 3, dtype=np.int32)
    return seen + [f(vec())]


def case_whole_global_helper_two_calls_deep_replaced(jit):
    global activation
    f = jit(lambda x: layer(x) * 2)
    seen = [f(vec()), f(vec())]
    activation = np.tanh
    seen.append(f(vec()))
    activation = lambda x: -x
    return seen + [f(vec())]


def case_global_deleted_after_compile_raises_name_error(jit):
    global GAIN
    f = jit(lambda x: x * GAIN)
    seen = [f(vec()), f(vec())]
    del GAIN
    seen.append(attempt(f, vec()))
    GAIN = 7.0
    return seen + [f(vec())]


def case_whole_argument_is_a_global_list_only_at_first(jit):
    @jit
    def f(x, bounds):
        return np.clip(x, bounds[0], LIMITS[-1]) * len(bounds)

    return [f(vec(), LIMITS), f(vec(), LIMITS), f(vec(), [2.5, 0.0, 9.0]), f(vec(), [1.0])]


def case_whole_same_code_with_other_globals(jit):
    def scaled(x):
        return x * GAIN + 1

    twin = types.FunctionType(scaled.__code__, {"GAIN": -5.0, "__name__": "twin"})
    f, g = jit(scaled), jit(twin)
    both = jit(lambda x: scaled(x) - twin(x))
    return [f(vec()), g(vec()), f(vec()), g(vec()), both(vec()), both(vec() + 1)]


def case_whole_closures_share_code_but_not_cells(jit):
    def make(power, op):
        return jit(lambda x: op(x**power, x))

    fns = [make(2, np.add), make(3, np.add), make(2, np.subtract)]
    return [f(vec()) for f in fns + fns]


def case_whole_closure_cell_rebound(jit):
    axis = 0
    f = jit(lambda m: (m * m).sum(axis=axis))
    m = vec(6).reshape(2, 3)
    seen = [f(m)]
    for axis in (1, None, (0, 1), 0):
        seen.append(f(m))
    return seen


def case_whole_defaults_of_inlined_helper_reassigned(jit):
    def affine(x, slope=2.0, *, offset=1.0):
        return x * slope + offset

    f = jit(lambda x: affine(x) ** 2)
    seen = [f(vec()), f(vec())]
    affine.__defaults__ = (5.0,)
    seen.append(f(vec()))
    affine.__kwdefaults__["offset"] = -3.0
    return seen + [f(vec())]


def case_whole_code_of_inlined_helper_swapped(jit):
    def helper(x):
        return x + 1

    f = jit(lambda x: helper(x) * 2)
    seen = [f(vec()), f(vec())]
    helper.__code__ = (lambda x: x * x - 4).__code__
    return seen + [f(vec())]


def case_whole_class_attribute_changed_then_shadowed_by_instance(jit):
    class Base:
        rate = 0.5

    class Child(Base):
        pass

    f, obj = jit(lambda x, o: x * o.rate + 1), Child()
    seen = [f(vec(), obj)]
    for owner, rate in ((Base, 2.0), (Child, 3.0), (obj, 4.0)):
        owner.rate = rate
        seen.append(f(vec(), obj))
    del obj.rate, Child.rate
    return seen + [f(vec(), obj)]


def case_whole_middle_of_attribute_chain_replaced(jit):
    space = types.SimpleNamespace
    cfg = space(grid=space(step=0.5, order=2))
    f = jit(lambda x: (x / cfg.grid.step) ** cfg.grid.order)
    seen = [f(vec())]
    old, cfg.grid = cfg.grid, space(step=0.25, order=1)
    seen.append(f(vec()))
    old.order = 9
    cfg.grid.step = 2.0
    return seen + [f(vec())]


def case_whole_module_attribute_rebound(jit):
    settings = types.ModuleType("settings")
    settings.floor, settings.squash = 2.0, np.sqrt
    f = jit(lambda x: settings.squash(np.maximum(x, settings.floor)))
    seen = [f(vec())]
    settings.floor = 3.0
    seen.append(f(vec()))
    vars(settings)["squash"] = np.square
    return seen + [f(vec())]


def case_whole_method_patched_on_class_then_instance(jit):
    class Filter:
        def apply(self, x):
            return x + 1

    f, obj = jit(lambda o, x: o.apply(x) * 2), Filter()
    seen = [f(obj, vec())]
    Filter.apply = lambda self, x: x - 10
    seen.append(f(obj, vec()))
    obj.apply = lambda x: x * x
    return seen + [f(obj, vec()), f(Filter(), vec())]


def case_whole_numpy_function_patched_and_restored(jit):
    f = jit(lambda x: np.sinh(x) + 1)
    seen, original = [f(vec()), f(vec())], np.sinh
    np.sinh = lambda x: x * 100
    try:
        seen.append(f(vec()))
    finally:
        np.sinh = original
    return seen + [f(vec())]


def case_whole_builtin_shadowed_by_new_global(jit):
    f = jit(lambda x: abs(x - 3) / len(x))
    seen = [f(vec()), f(vec())]
    globals()["abs"] = np.negative
    seen.append(f(vec()))
    del globals()["abs"]
    return seen + [f(vec())]


def case_whole_name_in_builtins_module_rebound(jit):
    f = jit(lambda x: x * site_wide_unit + 1)  # noqa: F821
    seen = []
    try:
        for builtins.site_wide_unit in (2.0, 2.0, 8.0):
            seen.append(f(vec()))
    finally:
        del builtins.site_wide_unit
    return seen


def case_whole_equal_dicts_in_different_order(jit):
    @jit
    def horner(x, terms):
        out = np.zeros_like(x)
        for coefficient in terms.values():
            out = out * x + coefficient
        return out, list(terms)

    terms = {"a": 1.0, "b": 2.0, "c": 3.0}
    seen = [horner(vec(), terms), horner(vec(), dict(reversed(terms.items())))]
    terms["a"] = terms.pop("a")
    return seen + [horner(vec(), terms)]


def case_whole_absent_key_and_attribute_appear(jit):
    opts, obj = {"other": 0}, types.SimpleNamespace()

    @jit
    def f(x):
        x = x * opts.get("scale", 1.0)
        return x + obj.bias if hasattr(obj, "bias") else x

    seen = [f(vec())]
    opts["scale"] = opts.pop("other") + 3.0
    seen.append(f(vec()))
    obj.bias = 0.5
    return seen + [f(vec())]


def case_whole_list_of_functions_grows_and_is_edited(jit):
    stages = [np.sqrt]

    @jit
    def f(x):
        for stage in stages:
            x = stage(x)
        return x + len(stages)

    seen = [f(vec())]
    for edit in (
        lambda: stages.append(np.negative),
        lambda: stages.__setitem__(0, np.square),
        stages.reverse,
        stages.clear,
    ):
        edit()
        seen.append(f(vec()))
    return seen


def case_whole_one_as_int_float_bool_and_complex(jit):
    @jit
    def f(flags, k):
        return (flags + k, k + k, k)

    flags = np.array([True, False, True])
    return [f(flags, k) for k in (1, 1.0, True, 1 + 0j, 1, True)]


def case_whole_equal_tuples_with_different_element_types(jit):
    @jit
    def f(x, pair):
        return x * pair[0] + pair[1][0]

    x = np.arange(4, dtype=np.int16)
    return [f(x, pair) for pair in ((2, (0,)), (2.0, (0,)), (2, (0.0,)), (2, (False,)))]


def case_whole_zero_and_negative_zero(jit):
    zero = 0.0
    f = jit(lambda x, z: (np.copysign(x, z), np.signbit(x * zero), np.arctan2(z, -x)))
    seen = [f(vec(), 0.0), f(vec(), -0.0), f(vec(), 0.0)]
    zero = -0.0
    return seen + [f(vec(), 0.0)]


def case_whole_fresh_nan_argument_every_call(jit):
    @jit
    def f(x, fill):
        if fill != fill:
            return np.where(x > 2, fill, -x)
        return np.where(x > 2, fill, x)

    return [f(vec(), float(text)) for text in ["nan"] * 40 + ["1.5", "inf", "nan"]]


def case_whole_values_with_equal_hashes(jit):
    @jit
    def f(m, axis, k):
        return (m + k).sum(axis=axis)

    m = np.arange(6).reshape(2, 3)
    return [f(m, -1, 0), f(m, -2, 0), f(m[:1, :1], -1, 0), f(m[:1, :1], -1, 2**61 - 1)]


def case_freed_callable_has_its_address_reused(jit):
    f = jit(lambda op, x: op(x) + 1)
    seen = []
    for k in range(12):
        op = eval(f"lambda x: x * {k}")
        seen.append(f(op, vec()))
        del op
    return seen


def case_whole_same_list_twice_versus_equal_lists(jit):
    @jit
    def f(x, a, b):
        a.append(2.0)
        return x * len(b) + b[-1], a is b

    def shared():
        one = [1.0]
        return f(vec(), one, one), one

    return [f(vec(), [1.0], [1.0]), shared(), f(vec(), [1.0], [1.0]), shared()]


def case_whole_subclass_overrides_and_class_is_reassigned(jit):
    class Shape:
        def weight(self):
            return 1.0

        def mass(self, x):
            return x * self.weight()

    class Heavy(Shape):
        def weight(self):
            return 9.0

    f, obj = jit(lambda s, x: s.mass(x) + isinstance(s, Heavy)), Shape()
    seen = [f(obj, vec()), f(Heavy(), vec()), f(obj, vec())]
    obj.__class__ = Heavy
    return seen + [f(obj, vec())]


def case_whole_property_runs_once_per_read(jit):
    class Meter:
        reads = 0

        @property
        def value(self):
            self.reads += 1
            return self.reads * 0.5

    f, meter = jit(lambda m, x: x * m.value + m.value), Meter()
    return [(f(meter, vec()), meter.reads) for _ in range(4)]


def case_whole_getattr_fallback_until_real_attribute_exists(jit):
    class Params:
        def __init__(self):
            self.table, self.asked = {"k": 2.0}, []

        def __getattr__(self, name):
            self.asked.append(name)
            return self.table[name]

    f, p = jit(lambda p, x: x * p.k), Params()
    seen = [f(p, vec())]
    p.table["k"] = 3.0
    seen.append(f(p, vec()))
    p.k = 4.0
    return seen, f(p, vec()), p.asked


def case_whole_slot_set_changed_and_deleted(jit):
    class Body:
        __slots__ = ("drag",)

    f, body = jit(lambda b, v: v - v * getattr(b, "drag", 0.0)), Body()
    seen = [f(body, vec())]
    for body.drag in (0.25, 0.5):
        seen.append(f(body, vec()))
    del body.drag
    return seen + [f(body, vec())]


def case_whole_enum_members_that_equal_each_other(jit):
    Norm = enum.IntEnum("Norm", "L1 L2")
    Edge = enum.IntEnum("Edge", "WRAP CLAMP")

    @jit
    def f(x, kind):
        if kind is Norm.L1:
            return np.abs(x).sum(), kind.name
        return (x * kind.value).max(), kind.name

    return [f(vec(), kind) for kind in (Norm.L1, Edge.WRAP, Norm.L2, Edge.CLAMP, Norm.L1)]


def case_whole_namedtuples_with_swapped_fields(jit):
    LoHi = collections.namedtuple("Span", "lo hi")
    HiLo = collections.namedtuple("Span", "hi lo")

    @jit
    def f(x, span):
        return span._replace(lo=(x - span.lo) / (span.hi - span.lo))

    outs = [f(vec(), s) for s in (LoHi(1.0, 5.0), HiLo(1.0, 5.0), LoHi(0.0, 2.0))]
    return [(out._fields, tuple(out)) for out in outs]


def case_whole_dataclass_field_left_out_of_equality(jit):
    @dataclasses.dataclass(frozen=True)
    class Config:
        order: int
        method: str = dataclasses.field(default="up", compare=False)

    @jit
    def f(x, cfg):
        return x**cfg.order if cfg.method == "up" else -(x**cfg.order)

    return [f(vec(), cfg) for cfg in (Config(2), Config(2, "down"), Config(3), Config(2))]


def case_whole_guards_never_call_user_eq_hash_or_repr(jit):
    log = []

    class Loud:
        k = 2.0
        __eq__ = lambda self, other: log.append("eq") or True
        __hash__ = lambda self: log.append("hash") or 1
        __repr__ = lambda self: log.append("repr") or "Loud"
        __bool__ = lambda self: log.append("bool") or True

    f, a, b = jit(lambda o, x: x * o.k), Loud(), Loud()
    b.k = 3.0
    return [f(o, vec()) for o in (a, a, b, a)], log


def case_call_that_touched_no_array_is_still_guarded(jit):
    @jit
    def f(a, b):
        return a * b + a

    return [f(2, 3), f(2, 4), f("ab", 2), f(vec(), 3), f([1], 2), f(2, 3), f(vec(), vec())]
