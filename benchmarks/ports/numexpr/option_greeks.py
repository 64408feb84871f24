"""An expression for each value that is used twice."""

import numexpr as ne
import numpy as np

TAIL = (
    "density * t * (0.319381530 + t * (-0.356563782 + t * (1.781477937"
    " + t * (-1.821255978 + t * 1.330274429))))"
)
FORMULAS = {
    "price": "side * (spot * carry * nd1 - strike * exp(-rate * expiry) * nd2)",
    "delta": "side * carry * nd1",
    "gamma": "carry * density / (spot * spread)",
    "vega": "spot * carry * density * spread / (100 * vol)",
}


def norm_cdf(x, density):
    terms = {"x": x, "density": density, "t": ne.evaluate("1 / (1 + 0.2316419 * abs(x))")}
    return ne.evaluate(f"0.5 + where(x >= 0, 1, -1) * (0.5 - {TAIL})", terms)


def norm_pdf(x):
    return ne.evaluate("exp(-0.5 * x**2) * peak", {"x": x, "peak": (2 * np.pi) ** -0.5})


def run(spot, strike, expiry, vol, is_call, position, rate, dividend=0.01):
    v = dict(locals())
    v["side"] = ne.evaluate("where(is_call, 1.0, -1.0)", v)
    v["spread"] = ne.evaluate("vol * sqrt(expiry)", v)
    drift = "(rate - dividend + 0.5 * vol**2) * expiry"
    v["d1"] = ne.evaluate(f"side * (log(spot / strike) + {drift}) / spread", v)
    d2 = ne.evaluate("d1 - side * spread", v)
    v["carry"], v["density"] = ne.evaluate("exp(-dividend * expiry)", v), norm_pdf(v["d1"])
    v["nd1"], v["nd2"] = norm_cdf(v["d1"], v["density"]), norm_cdf(d2, norm_pdf(d2))
    out = {name: ne.evaluate(formula, v) for name, formula in FORMULAS.items()}
    return out | {"book_value": position @ out["price"], "book_vega": position @ out["vega"]}
