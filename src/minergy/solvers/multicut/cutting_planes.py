"""A tight bound and a proof by cutting planes (Andres et al. 2011; Lange, Karrenbauer and Andres 2018).

The best clustering disobeys the cheapest set of edges that meets every conflicted cycle. HiGHS solves that covering
problem for the cycles found so far, which gives a bound; the cycles that its answer misses are added, and so on. Shares
may be fractions at first. Once no cycle is missed, they must be 0 or 1.
"""

import math
from collections.abc import Callable, Generator
from functools import partial
from typing import Any

import numpy as np

from minergy._arrays import Array
from minergy._run import Run, in_background
from minergy.solvers.multicut.conflicts import Conflicts
from minergy.solvers.multicut.process import in_a_process
from minergy.solvers.multicut.separation import short_cycles

TURN, MOST_ENTRIES = 1.0, 200_000
"""HiGHS cannot be stopped in a thread, so there it gets only so many seconds, and only a small matrix."""
BRIEF = 20_000
"""The simplex iterations of a search that is not patient."""
LIMITED = 1
"""The status of an answer that ran out of time or iterations."""
RANGE = 1e5
"""HiGHS has absolute tolerances of up to a millionth, so costs are scaled until the best clustering pays this much."""


class CuttingPlanes:
    """The covering problem so far. Unless it is `patient`, it ends after a brief effort on fractional shares.

    Attributes
    ----------
    shares : the latest answer: how far each edge is disobeyed.
    bound : the highest lower bound on the energy, in units.
    """

    def __init__(self, conflicts: Conflicts, seeded: Array, run: Run, patient: bool) -> None:
        self._conflicts, self._seeded, self._run, self._patient = conflicts, seeded, run, patient
        self._held = run.reserve(64 * len(conflicts.sizes) + 48 * len(seeded), "the cutting planes of a multicut")
        self._base = self._held.size
        self.shares, self.bound = np.zeros(len(conflicts.sizes)), conflicts.floor
        self._cycles = np.empty(0, np.int32)
        self._whole, self._unfinished, self._is_slow, self._iterations = False, False, False, 0
        # An edge that repels more than all others attract is cut in every optimum.
        self._is_free = conflicts.sizes <= conflicts.sizes[: conflicts.attractive].sum()

    def tighten(self, energy: float) -> Generator[None, None, bool]:
        """Add the cycles that the latest answer misses, and solve again. Says whether anything was left to do.

        `energy` is that of the best clustering so far.
        """
        if self._unfinished:  # only the time limit cuts a patient turn short, so this one lasts until then
            return (yield from self._solve(energy - self._conflicts.floor))
        missed = yield from short_cycles(self._conflicts, self.shares, self._seeded)
        if not len(missed):
            if self._whole or not self._patient or not len(self._cycles):
                return False
            self._whole, self._is_slow = True, False
        self._cycles = np.concatenate([self._cycles, missed[(missed < 0) | self._is_free[missed]]])
        self._held.resize(self._base + (1 << 22) + 600 * len(self._cycles))
        return (yield from self._solve(energy - self._conflicts.floor))

    def _solve(self, most_paid: float) -> Generator[None, None, bool]:
        from scipy.sparse import csr_array

        is_end = self._cycles < 0
        edges, columns = np.unique(self._cycles[~is_end], return_inverse=True)
        starts = np.append(0, np.cumsum(~is_end)[is_end])
        matrix = csr_array((np.ones(len(columns)), columns.astype(np.int32), starts.astype(np.int32)))
        # No optimum disobeys an edge that costs more than the best clustering pays. A lower cost keeps a bound true.
        unit = max(most_paid, 1) / RANGE
        sizes = np.minimum(self._conflicts.sizes[edges] / unit, 2 * RANGE)
        answer, paid = yield from (self._in_whole_shares if self._whole else self._in_fractions)(sizes, matrix)
        self.bound = max(self.bound, self._conflicts.floor + math.ceil(paid * unit * (1 - 1e-11) - 0.01))
        self._unfinished = answer.status == LIMITED
        if answer.status == 0:
            self.shares[edges] = np.rint(answer.x) if self._whole else answer.x.clip(0, 1)
        return answer.status in (0, LIMITED) and (self._patient or self._iterations < BRIEF)

    def _in_fractions(self, sizes: Array, matrix: Any) -> Generator[None, None, tuple[Any, float]]:
        """The bound comes from the prices of the cycles, and so holds however accurate those are."""
        from scipy.optimize import linprog

        call = partial(linprog, sizes, -matrix, -np.ones(matrix.shape[0]), method="highs-ds")
        answer = yield from self._highs(call, {} if self._patient else {"maxiter": BRIEF - self._iterations})
        self._iterations += answer.nit
        if answer.status:
            return answer, 0.0
        prices = np.maximum(-answer.ineqlin.marginals, 0)
        return answer, float(prices.sum() + np.minimum(sizes - matrix.T @ prices, 0).sum())

    def _in_whole_shares(self, sizes: Array, matrix: Any) -> Generator[None, None, tuple[Any, float]]:
        from scipy.optimize import milp

        call = partial(milp, sizes, integrality=1, bounds=(0, 1), constraints=(matrix, 1, np.inf))
        answer = yield from self._highs(call, {"mip_rel_gap": 0})
        return answer, max(answer.mip_dual_bound or 0, 0)

    def _highs(self, call: Callable[..., Any], options: dict[str, Any]) -> Generator[None, None, Any]:
        """One short turn in a thread. If that is too short, this programme and the later, larger ones get a process."""
        if not self._is_slow and len(self._cycles) <= MOST_ENTRIES:
            turn = TURN if (left := self._run.time_left) is None else min(TURN, left)
            answer = yield from in_background(partial(call, options={**options, "time_limit": turn}))
            if answer.status != LIMITED or answer.get("nit", 0) >= options.get("maxiter", math.inf):
                return answer
            self._is_slow = True
        if self._whole and (left := self._run.time_left) is not None and left > 2 * TURN:
            options["time_limit"] = 0.95 * left - TURN  # an unfinished search still gives a bound, if it comes in time
        return (yield from in_a_process(partial(call, options=options)))
