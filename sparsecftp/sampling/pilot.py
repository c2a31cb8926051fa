"""A forward run that decides whether a coupling is accepted, and guesses its first horizon.

Its randomness is fixed and its effort is counted in work, so the decision depends on the model
alone and cannot bias a draw.
"""

import math

import numpy as np

from sparsecftp import limits
from sparsecftp.rng import PILOT_KEY
from sparsecftp.sampling.coupling import Costs, Coupling
from sparsecftp.sampling.driver import FromThePast, advance

# Times count down, so a forward run starts far enough back never to reach 0.
_START = 2**60
# Several draws make a better pilot. They are taken if a step then costs no more than this, or
# little more than it would for one.
_STEP_WORK = 10_000
# Counts below this are too noisy to show a rate of decay.
_ENOUGH = 40
# What the driver spends on a draw, however small.
_DRAW_WORK = 100


class Pilot:
    """A run of a few draws of `coupling`, which the caller extends until it `is_over`."""

    def __init__(
        self, method: str, coupling: Coupling, step: Costs, max_work: float | None
    ) -> None:
        self.method, self._coupling, self._step = method, coupling, step
        affordable = min(max(_STEP_WORK, 3 * step.alone), 100 * _STEP_WORK)
        self._size = next((k for k in (64, 16, 4) if step.work(k) <= affordable), 1)
        self._work = step.work(self._size)
        if max_work is not None:
            self._allowance = max_work / self._work
        elif step.certain:
            self._allowance = math.inf
        else:
            self._allowance = max(limits.DEFAULT_WORK / self._work, limits.DEFAULT_STEPS)
        self._state = coupling.start(PILOT_KEY, np.arange(self._size))
        # At each look: the time, how much is undecided, and in how many draws.
        self._looks: list[tuple[int, int, int]] = []
        self._look(0)

    @property
    def time(self) -> int:
        """The number of steps so far."""
        return self._looks[-1][0]

    @property
    def accepted(self) -> bool:
        """Whether nothing is undecided; or so little, where the rest provably follows."""
        first, last = self._looks[0][1], self._looks[-1][1]
        enough = self._step.certain and self._allowance == math.inf and last <= first / 2000
        return last == 0 or enough

    @property
    def is_over(self) -> bool:
        """Whether the coupling is accepted, or has used up its allowance."""
        return self.accepted or self.time + 1 > self._allowance

    def extend(self) -> None:
        """Run a quarter as long again."""
        time = int(min(self.time + 1 + self.time // 4, self._allowance))
        advance(self._coupling, self._state, _START - self.time, _START - time, self._work)
        self._look(time)

    def _look(self, time: int) -> None:
        undecided = np.asarray(self._coupling.undecided(self._state))
        self._looks.append((time, int(undecided.sum()), int((undecided != 0).sum())))

    def steps_needed(self) -> float:
        """The first horizon once accepted. Until then, a hopeful guess at it."""
        if self.accepted:
            return self._horizon()
        (then, before, _), (now, left, _) = (
            self._looks[max(0, len(self._looks) - 4)],
            self._looks[-1],
        )
        if now < 4 or left < _ENOUGH:
            return now + 1
        # Decay mostly slows down. Allow for noise, which could hide some of it.
        rate = (max(math.log(before / left), 0) + max(0.05, 4 / math.sqrt(left))) / (now - then)
        return now + 0.6 * math.log(left / self._size + 1) / rate

    def _horizon(self) -> int:
        """The horizon at which a step more costs as much as the retries that it saves."""
        enough = min(_ENOUGH, self._looks[0][1] / 8)
        now, left, pending = [look for look in self._looks if look[1] >= enough][-1]
        most_done = 1 + max((t for t, _, k in self._looks if k > self._size // 16), default=0)
        then, before, _ = [self._looks[0], *(x for x in self._looks if x[1] >= 16 * left)][-1]
        if before <= left:
            return max(self.time, 1)
        relaxation = (now - then) / math.log(before / left)
        # The last undecided sites of a draw come in clumps, which are larger if they die slowly.
        clumps = left / (self._size * min(max(relaxation, 1), 8))
        if pending < self._size:
            clumps = min(clumps, -math.log1p(-pending / self._size))
        # A retry costs this many draws: it runs alone, or with what else a batch has left over.
        retry = 1.5 * min(self._step.alone / self._step.shared, 8 + 4096 / self._step.batch)
        risk = relaxation / (retry * (now + relaxation * (3 + math.log1p(clumps))))
        return max(math.ceil(now + relaxation * math.log(clumps / risk)), most_done)

    def cost(self) -> float:
        """The work of one draw in a full batch, by `steps_needed`, retries and all."""
        return _DRAW_WORK + self.steps_needed() * self._step.shared

    def sampler(self) -> FromThePast:
        """The sampler for an accepted coupling."""
        return FromThePast(self.method, self._coupling, self._step, self._horizon())

    def failure(self) -> str:
        """Why the coupling was refused."""
        percent = float(f"{100 * self._looks[-1][1] / self._looks[0][1]:.2g}")
        return (
            f"{percent:g}% was still undecided after {self.time:,} steps "
            f"(max_work={max(self.time, 1) * self._work:.2g})"
        )
