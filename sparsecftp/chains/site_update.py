"""The update of one site, for kernels: conditional log-weights → a law of moves → a value.

The value is chosen by the inverse CDF in the order of the values. So chains that share u stay
ordered wherever Gibbs, or Metropolis with laziness ½ or more, is monotone.
"""

from typing import NamedTuple

import numpy as np

from sparsecftp.jit import inline
from sparsecftp.rng import below, uniform


class SiteRule(NamedTuple):
    """How a site with q values moves: by Metropolis or by the heat bath, unless it lazily stays."""

    metropolis: bool
    laziness: float
    q: int


@inline
def site_at(origin: np.uint64, time: int, n_sites: int, systematic: bool) -> tuple[int, float]:
    """The site to update at `time` of the stream at `origin`, and the u to update it with."""
    site = time % n_sites if systematic else below(origin, 2 * time, n_sites)
    return site, uniform(origin, 2 * time + 1)


@inline
def conditional(law: tuple[np.ndarray, ...], codes: np.ndarray, v: int, out: np.ndarray) -> None:
    """Set out[a] to the log-weight of value a at v, given the rest. `law` is `Pairwise.arrays`."""
    starts, neighbours, weights, interaction, activity, row = law
    for a in range(len(out)):
        out[a] = activity[row[v], a]
    for k in range(starts[v], starts[v + 1]):
        other = codes[neighbours[k]]
        for a in range(len(out)):
            out[a] += weights[k] * interaction[other, a]


@inline
def move_law(rule: SiteRule, current: int, weights: np.ndarray, count: int) -> None:
    """Turn the first `count` log-weights into the probabilities of moving there from `current`.

    Values that are left out are forbidden. No probability comes from a subtraction, so small
    ones, and zeros, are right.
    """
    if rule.metropolis:
        here, proposals = weights[current], max(rule.q - 1, 1)
        refused = float(proposals - (count - 1))
        for a in range(count):
            rise = min(weights[a] - here, 0.0)
            weights[a] = np.exp(rise) if rise else 1.0
            refused += 1 - weights[a] if rise == 0 or rise < -0.5 else -np.expm1(rise)
        weights[current], total = refused, float(proposals)
    else:
        top, total = weights[current], 0.0
        for a in range(count):
            top = max(top, weights[a])
        for a in range(count):
            weights[a] = np.exp(weights[a] - top) if weights[a] < top else 1.0
            total += weights[a]
    for a in range(count):
        weights[a] *= (1 - rule.laziness) / total
    weights[current] += rule.laziness


@inline
def choose(rule: SiteRule, current: int, weights: np.ndarray, u: float) -> int:
    """The next value of a site whose values have the log-weights `weights`, which are spent."""
    move_law(rule, current, weights, rule.q)
    for a in range(rule.q):
        u -= weights[a]
        if u < 0:
            return a
    return current  # the probabilities fell short of 1 by rounding


@inline
def update(
    law: tuple[np.ndarray, ...],
    rule: SiteRule,
    codes: np.ndarray,
    v: int,
    u: float,
    scratch: np.ndarray,
) -> None:
    """Update site v of `codes` under a pairwise law. `scratch` has room for q numbers."""
    conditional(law, codes, v, scratch)
    codes[v] = choose(rule, codes[v], scratch, u)
