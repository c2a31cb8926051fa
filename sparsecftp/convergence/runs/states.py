"""Runs that follow whole states: by a table, by independent moves, or by the user's function."""

import numpy as np

from sparsecftp.chains import Chain, SiteChain, SweepChain, UpdateRule
from sparsecftp.chains.matrix import next_state
from sparsecftp.chains.site_update import site_at
from sparsecftp.convergence import moves as rules
from sparsecftp.convergence.moves import Moves
from sparsecftp.convergence.order import ends_of, is_monotone, order_matrix
from sparsecftp.convergence.runs.batch import Batch, Runs
from sparsecftp.jit import kernel
from sparsecftp.rng import word
from sparsecftp.sampling.all_states import AllStates, move_all
from sparsecftp.sampling.shared_number import SharedNumber

_NUMBERS_IN_A_CALL = 64


class TableRuns(Runs):
    """The copies of a listed chain, which all read the same site and number."""

    def __init__(self, chain: SiteChain | UpdateRule) -> None:
        self._moves, monotone = rules.moves_of(chain), is_monotone(chain)
        copies = ends_of(order_matrix(chain)) if monotone else range(self._moves.n_states)
        self.name = rules.rule_name(chain, rules.PAIR if monotone else rules.SURVIVORS)
        self.sites, self.systematic = self._moves.n_tables, isinstance(chain, SweepChain)
        self.first = (np.unique(copies).astype(np.int32),)
        self.undecided = len(self.first[0]) - 1
        self.spacing = chain.pieces.spacing if isinstance(chain, UpdateRule) else None
        self.work = 20 + 4 * self.undecided**0.7

    def advance(self, batch: Batch, state: tuple[np.ndarray, ...], end: int) -> None:
        _by_table(self._moves, self.systematic, batch, state[0], end)


class IndependentRuns(Runs):
    """The copies of a chain that is only a matrix."""

    def __init__(self, chain: Chain) -> None:
        coupling = AllStates(chain)
        self._table, self.work = coupling.table, coupling.costs.alone
        self.name, self.sites, self.systematic = rules.INDEPENDENT, 1, False
        self.first, self.undecided = (np.arange(chain.n_states, dtype="i4"),), chain.n_states - 1

    def advance(self, batch: Batch, state: tuple[np.ndarray, ...], end: int) -> None:
        _independently(self._table, batch, state[0], end)


class FunctionRuns(Runs):
    """The copies of a rule that is called in Python. It meets the numbers that its table would."""

    def __init__(self, rule: UpdateRule) -> None:
        self._coupling = SharedNumber(rule)
        copies = self._coupling.start(np.uint64(0), np.arange(1)).copies[0]
        self.name = rules.rule_name(rule, rules.PAIR if rule.is_monotone else rules.SURVIVORS)
        self.sites, self.systematic, self.work = 1, False, self._coupling.costs.alone
        is_one_state = rule.is_monotone and rule.leq(rule.top, rule.bottom)
        self.first = (np.fromiter([copies], object, 1),)
        self.undecided = 0 if is_one_state else len(copies) - 1

    def advance(self, batch: Batch, state: tuple[np.ndarray, ...], end: int) -> None:
        numbers = np.empty(_NUMBERS_IN_A_CALL)
        for k in np.flatnonzero(batch.left):
            copies, time = state[0][k, 0], int(batch.clock[k])
            while len(copies) > 1 and time < end:
                _fill_numbers(batch.origins[k], time, numbers)
                for u in numbers[: end - time].tolist():
                    copies, time = self._coupling.move(copies, u), time + 1
                    if len(copies) == 1:
                        break
            state[0][k, 0], batch.clock[k], batch.left[k] = copies, time, len(copies) - 1


@kernel
def _fill_numbers(origin: np.uint64, time: int, out: np.ndarray) -> None:
    for i in range(len(out)):
        out[i] = site_at(origin, time + i, 1, False)[1]


@kernel
def _by_table(moves: Moves, systematic: bool, batch: Batch, states: np.ndarray, end: int) -> None:
    rows, taken = (moves.starts, moves.targets, moves.upto), np.zeros(moves.n_states, np.bool_)
    for k, origin in enumerate(batch.origins):
        copies, time, count = states[k], batch.clock[k], batch.left[k] + 1
        while count > 1 and time < end:
            table, u = site_at(origin, time, moves.n_tables, systematic)
            kept = 0
            for i in range(count):
                x = next_state(rows, table * moves.n_states + copies[i], u)
                copies[kept], kept, taken[x] = x, kept + (not taken[x]), True
            for i in range(kept):
                taken[copies[i]] = False
            count, time = kept, time + 1
        batch.clock[k], batch.left[k] = time, count - 1


@kernel
def _independently(table: tuple, batch: Batch, states: np.ndarray, end: int) -> None:
    taken = np.zeros(states.shape[1], np.bool_)
    for k, origin in enumerate(batch.origins):
        copies, time, count = states[k], batch.clock[k], batch.left[k] + 1
        while count > 1 and time < end:
            count, time = move_all(table, copies, count, word(origin, time), taken), time + 1
        batch.clock[k], batch.left[k] = time, count - 1
