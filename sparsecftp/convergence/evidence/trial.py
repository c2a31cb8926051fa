"""As many forward runs as an allowance of work pays for."""

import math

import numpy as np

from sparsecftp import limits
from sparsecftp.convergence.runs import Outcome, Runs, simulate
from sparsecftp.rng import key_of

_PURPOSE = 51
_PILOT_RUNS, _FEWEST_RUNS, MOST_RUNS = 4, 16, 2**14
_LOOKS_PER_DOUBLING = 6
_CAP_OVER_MEAN = 50


class Trial:
    """A pilot of a few runs settles how many to make, and how long. They are independent of it.

    Attributes
    ----------
    has_coalesced
        Whether a run of the pilot did. If none did, there are no runs but the pilot's.
    typical
        About how many steps a run takes.
    affordable
        The number of runs that the work pays for.
    looks
        The times at which the runs are looked at. The last is their cap.
    made
        All the runs so far.
    """

    def __init__(self, runs: Runs, seed: int, work: float, workers: int) -> None:
        self.runs, self._key, self._workers = runs, key_of(seed, _PURPOSE, 1), workers
        self.looks = _looks(runs, runs.cap(work / 2 / _PILOT_RUNS, limits.DEFAULT_STEPS))
        self.made = self._simulate(key_of(seed, _PURPOSE, 0), range(_PILOT_RUNS))
        has_met = np.isfinite(self.made.times)
        self.has_coalesced = bool(has_met.any())
        self.typical = max(float(np.minimum(self.made.times, self.looks[-1]).mean()), 1)
        paid_for = int(work / (self.typical * runs.ticks * runs.work))
        self.affordable = min(max(paid_for, _FEWEST_RUNS), MOST_RUNS)
        if self.has_coalesced:
            cap = math.ceil(self.typical * (_CAP_OVER_MEAN if has_met.all() else 2))
            self.looks = _looks(runs, cap)
            self.made = self._simulate(self._key, range(0))

    def outcome(self, count: int) -> Outcome:
        """The first `count` runs, or those of a pilot that did not coalesce."""
        if not self.has_coalesced:
            return self.made
        if missing := range(len(self.made.times), count):
            self.made = Outcome.joined([self.made, self._simulate(self._key, missing)])
        return Outcome(*(array[:count] for array in self.made))

    def _simulate(self, key: np.uint64, indices: range) -> Outcome:
        return simulate(self.runs, key, indices, self.looks, self._workers, height=True)


def _looks(runs: Runs, cap: int) -> np.ndarray:
    first = min(max(runs.sites // runs.ticks // 2, 1), cap)
    count = math.ceil(_LOOKS_PER_DOUBLING * math.log2(cap / first)) + 1
    return np.unique(np.geomspace(first, cap, count).round().astype(np.int64))
