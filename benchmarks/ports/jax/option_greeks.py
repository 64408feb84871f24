"""The same formulas, compiled by XLA."""

import jax
import jax.numpy as jnp
import numpy as np

CDF_COEFFS = np.array([1.330274429, -1.821255978, 1.781477937, -0.356563782, 0.319381530, 0])


def norm_pdf(x):
    return jnp.exp(-0.5 * x * x) / np.sqrt(2 * np.pi)


def norm_cdf(x):
    tail = norm_pdf(x) * jnp.polyval(CDF_COEFFS, 1 / (1 + 0.2316419 * jnp.abs(x)))
    return jnp.where(x >= 0, 1 - tail, tail)


@jax.jit
def run(spot, strike, expiry, vol, is_call, position, rate, dividend=0.01):
    sign, root = jnp.where(is_call, 1.0, -1.0), jnp.sqrt(expiry)
    d1 = (jnp.log(spot / strike) + (rate - dividend + 0.5 * vol**2) * expiry) / (vol * root)
    carry = jnp.exp(-dividend * expiry)
    delta, density = sign * carry * norm_cdf(sign * d1), carry * norm_pdf(d1)
    owed = sign * strike * jnp.exp(-rate * expiry) * norm_cdf(sign * (d1 - vol * root))
    price, vega = spot * delta - owed, spot * density * root / 100
    greeks = {"delta": delta, "gamma": density / (spot * vol * root), "vega": vega}
    return {"price": price, **greeks, "book_value": position @ price, "book_vega": position @ vega}
