"""Confidence bounds that hold at every sample size. `risk` is the chance that one is wrong."""

import math

import numpy as np
from scipy.special import betainccinv, logsumexp

_STAKES = 1 / (1 + 2.0 ** np.linspace(-10, 8, 13))[:, None]
_BISECTIONS = 30


def mean_at_least(values: np.ndarray, risk: float) -> float:
    """A lower bound on the mean of independent values that are never negative.

    If the mean is m, a bet of the share s of one's capital on each value / m is fair, so by
    Markov's inequality the capital rarely reaches 1 / risk. Any m at which it does is wrong.
    """
    low, high = 0.0, float(values.mean())
    for _ in range(_BISECTIONS if high > 0 else 0):
        middle = (low + high) / 2
        capitals = np.log1p(_STAKES * (values / middle - 1)).sum(axis=1)
        is_ruled_out = logsumexp(capitals) - math.log(len(capitals)) >= -math.log(risk)
        low, high = (middle, high) if is_ruled_out else (low, middle)
    return low


def tail_at_most(rank: int | np.ndarray, count: int, risk: float) -> np.ndarray:
    """An upper bound on P(T > t), where t is the `rank`-th largest of `count` values of T."""
    return np.asarray(betainccinv(rank, count + 1 - np.asarray(rank), risk))
