"""Run pure-Python functions of NumPy, SciPy and scikit-learn under `jit`.

Each must give its plain result. The report says how many compile whole, and why the rest do not.
"""

import copy
import importlib
import inspect
import re
import sys
import warnings
from collections import Counter

import numpy as np

import sot_runtime as sot

rng = np.random.default_rng(0)
x, y, unit = rng.normal(size=40), rng.normal(size=40), rng.uniform(0.1, 0.9, 40)
c, d = rng.normal(size=6), rng.normal(size=4)
flags, others = x > 0, y > 0
m, square = rng.normal(size=(20, 5)), rng.normal(size=(5, 5))
labels = rng.integers(0, 3, 40)


def cubic(v):
    return v**3 - 2 * v - 5


def slope(t, state):
    return -0.5 * state + t


def series(module, prefix):
    calls = {"val": (x, c), "der": (c,), "int": (c,), "add": (c, d), "mulx": (c,), "vander": (x, 4)}
    return [(f"numpy.polynomial.{module}", prefix + name, args) for name, args in calls.items()]


def each(module, names, *args):
    return [(module, name, args) for name in names.split()]


CALLS = [
    *series("polynomial", "poly"),
    *series("chebyshev", "cheb"),
    *series("legendre", "leg"),
    *series("hermite", "herm"),
    *series("laguerre", "lag"),
    *each("numpy", "bartlett blackman hamming hanning", 32),
    *each("numpy", "sinc i0 angle unwrap ediff1d flipud nan_to_num trim_zeros", x),
    *each("numpy", "polyval polyadd polysub kron", c, d),
    *each("numpy", "rot90 tril cov corrcoef", m),
    *each("numpy", "trapezoid", x, y),
    *each("numpy", "vander", x, 3),
    *each("numpy.fft", "fftfreq rfftfreq", 16, 0.1),
    *each("numpy.linalg", "matrix_power", square, 5),
    *each("scipy.optimize", "rosen rosen_der rosen_hess", x),
    *each("scipy.optimize._optimize", "vecnorm", x),
    *each("scipy.optimize", "newton", cubic, 2.0),
    *each(
        "scipy.optimize._dcsrch",
        "dcstep",
        0.0,
        1.0,
        -1.0,
        0.0,
        1.0,
        -1.0,
        1.0,
        2.0,
        3.0,
        False,
        0.0,
        5.0,
    ),
    *each("scipy.optimize._lsq.common", "in_bounds make_strictly_feasible", unit, 0 * x, 0 * x + 1),
    *each("scipy.optimize._lsq.common", "minimize_quadratic_1d", 1.0, -2.0, -3.0, 3.0),
    *each("scipy.optimize._lsq.common", "compute_grad", m, x[:20]),
    *each("scipy.optimize._lsq.common", "evaluate_quadratic", m, x[:5], y[:5]),
    *each("scipy.optimize._lsq.common", "update_tr_radius", 1.0, 0.5, 0.6, 0.9, True),
    *each("scipy.optimize._lsq.common", "intersect_trust_region", 0.01 * x, y, 2.0),
    *each("scipy.integrate._ivp.common", "norm", x),
    *each("scipy.integrate._ivp.bdf", "compute_R", 4, 0.5),
    *each("scipy.integrate._ivp.radau", "predict_factor", 0.1, 0.2, 0.5, 0.4),
    *each(
        "scipy.integrate._ivp.rk",
        "rk_step",
        slope,
        0.0,
        c,
        -0.5 * c,
        0.1,
        np.tril(square[:3, :3], -1),
        d[:3],
        unit[:3],
        np.zeros((4, 6)),
    ),
    *each("scipy.integrate", "trapezoid simpson cumulative_trapezoid", x),
    *each("scipy.spatial.distance", "euclidean sqeuclidean cityblock chebyshev cosine", x, y),
    *each("scipy.spatial.distance", "correlation braycurtis canberra", x, y),
    *each("scipy.spatial.distance", "hamming jaccard dice russellrao yule", flags, others),
    *each("scipy.spatial", "minkowski_distance minkowski_distance_p", m, m[::-1]),
    *each("scipy.linalg", "toeplitz hankel circulant fiedler", c),
    *each("scipy.linalg", "hilbert helmert", 5),
    *each("scipy.signal", "sawtooth square gausspulse", x),
    *each("scipy.signal", "kaiser_beta", 60.0),
    *each("scipy.signal", "kaiser_atten", 81, 0.1),
    *each("scipy.special", "softmax log_softmax", x),
    *each("scipy.constants", "lambda2nu nu2lambda", unit),
    *each("scipy.constants", "convert_temperature", x, "Celsius", "Kelvin"),
    *each("scipy.ndimage._filters", "_gaussian_kernel1d", 2.0, 0, 8),
    *each("sklearn.utils.extmath", "squared_norm row_norms softmax density", m),
    *each("sklearn.utils.extmath", "fast_logdet", square @ square.T),
    *each("sklearn.neural_network._base", "inplace_relu inplace_tanh inplace_softmax", m),
    *each("sklearn.neural_network._base", "inplace_relu_derivative inplace_tanh_derivative", x, y),
    *each(
        "sklearn.neural_network._base",
        "squared_loss binary_log_loss",
        unit[:, None],
        unit[::-1, None],
    ),
    *each("sklearn.decomposition._fastica", "_exp _cube", m, {}),
    *each("sklearn.decomposition._fastica", "_gs_decorrelation", x[:5], square, 3),
    *each("sklearn.decomposition._nmf", "trace_dot", m, m),
    *each(
        "sklearn.mixture._gaussian_mixture",
        "_estimate_gaussian_covariances_diag",
        unit.reshape(20, 2),
        m,
        unit[:2],
        m[:2],
        1e-6,
    ),
    *each("sklearn.metrics.cluster._supervised", "_generalized_average", 0.3, 0.6, "geometric"),
    *each("sklearn.ensemble._iforest", "_average_path_length", labels),
]


def observe(function, args):
    args = copy.deepcopy(args)
    return flatten((function(*args), args))


def flatten(value):
    if isinstance(value, list | tuple):
        return [type(value).__name__, *map(flatten, value)]
    if isinstance(value, np.ndarray | np.generic | float):
        array = np.asarray(value)
        return repr((type(value).__name__, array.dtype.str, array.shape, array.tobytes()))
    return getattr(value, "__name__", None) or repr(value)


def why_not_whole(function, args):
    compiled = sot.jit(function, fullgraph=True)
    try:
        observe(compiled, args)
    except sot.GraphBreakError as error:
        return str(error)
    return "side exit" if sot.stats(compiled).side_exits else None


def main() -> int:
    warnings.simplefilter("ignore")
    wrong, reasons, tried = [], Counter(), 0
    for module, name, args in CALLS:
        function = getattr(importlib.import_module(module), name, None)
        function = getattr(function, "_implementation", function)  # behind NumPy's dispatcher
        if not inspect.isfunction(function) or not re.search("|".join(sys.argv[1:]), name):
            continue
        tried += 1
        compiled = sot.jit(function)
        if any(observe(compiled, args) != observe(function, args) for _ in range(2)):
            wrong.append(name)
        if (why := why_not_whole(function, args)) is not None:
            reasons[why.splitlines()[-1].strip()] += 1
            print(f"{module}.{name}: {' '.join(why.split())}", flush=True)
    print(f"\n{tried} functions, {len(wrong)} wrong {wrong}, {tried - reasons.total()} whole")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
