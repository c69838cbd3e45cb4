"""`lns`: a feasible labelling of low energy for a model with hard constraints, by large-neighbourhood search.

Backtracking finds a feasible labelling. Each step then frees some variables and solves for them exactly, so the
labelling stays feasible and never gets worse. The neighbourhoods widen whenever they stop paying. When the widest do
too, the search restarts, and each new local optimum is crossed with the best so far.

Shaw, "Using constraint programming and local search methods to solve vehicle routing problems", 1998.
"""

import math
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from minergy._arrays import Array
from minergy.model.factor_graph.crossover import absorb
from minergy.model.factor_graph.domains import Domains
from minergy.model.factor_graph.tables import FactorGraph
from minergy.solvers.base import Job, Step, Steps
from minergy.solvers.search.backtrack import EXHAUSTED, FOUND, backtrack
from minergy.solvers.search.consistency import all_alive, make_consistent
from minergy.solvers.search.local import NOISE, LocalSearch
from minergy.solvers.search.neighbourhoods import PATCH, VISIT, Neighbourhoods

LIMITS = 2.0**13, 2.0**16, 2.0**19
"""The table entries that one elimination may compute, per patch."""
PATIENCE = 16
"""Steps without a gain before the next limit."""
CONFIRMATIONS = 3
"""The search ends once so many fresh starts have led to the best labelling since it was found."""
INFEASIBLE = Step(bound=math.inf)


@dataclass(frozen=True)
class Lns(LocalSearch):
    """Search for models with hard constraints, with pairwise and `Factor` terms.

    Parameters
    ----------
    effort : the work to do, as a multiple of the default, which is at most about a second's, and less if the model is
        small or fresh starts agree. It is ten times that while nothing feasible is known. With inf, it finds
        a feasible labelling if there is one; give a `time_limit` or a callback.
    seed : chooses the random numbers.
    max_entries : refuse a model whose edges and factors have more table entries, each of which takes up to 40 bytes.
    bounded : first get a bound from a few iterations of TRW-S, so that the search can stop at the tolerance.

    Examples
    --------
    >>> from minergy import Graph, Model, minimize
    >>> ring = Graph(5, [(i, (i + 1) % 5) for i in range(5)])
    >>> colouring = Model(ring, [[0, 1, 5]] * 5, np.where(np.eye(3), np.inf, 0))
    >>> minimize(colouring, Lns()).energy
    7.0
    """

    name: ClassVar[str] = "lns"
    works_on_ranks: ClassVar[bool] = True

    def search(self, domains: Domains, tables: FactorGraph, typical: float, start: Array, job: Job) -> Steps:
        yield None
        alive = yield from all_alive(tables)
        yield None
        if not (alive.counts.all() and (yield from make_consistent(alive))):
            yield INFEASIBLE
            return
        budget = self.effort * max(min(4000 * len(alive.labels) ** 2, 1e9), 300 * len(tables.entries.items))
        neighbourhoods = Neighbourhoods(alive, np.random.default_rng(self.seed), job.run)
        yield None
        best = domains.choices(start)
        yield None
        if domains.model.score(domains.model.masked(start)) == math.inf:
            outcome = yield from _find_feasible(neighbourhoods, best, 1, 10 * budget + 1e7)
            if outcome != FOUND:
                yield INFEASIBLE if outcome == EXHAUSTED else None
                return
            yield Step(domains.labelling(best))
        if typical:  # else all feasible labellings are equally good
            search = _Restarts(neighbourhoods, best, NOISE * typical, budget)
            for gained in search.run(CONFIRMATIONS * max(self.effort, 1)):
                yield Step(domains.labelling(best)) if gained else None


def _find_feasible(
    neighbourhoods: Neighbourhoods, choices: Array, bias: Array | int, work: float
) -> Generator[None, None, int]:
    """Backtrack from scratch, and write what is found into `choices`. Variables of high `bias` are chosen early."""
    alive = neighbourhoods.alive
    neighbourhoods.release()
    outcome = yield from backtrack(alive, choices, (1 + neighbourhoods.degrees) * bias, work / VISIT)
    if outcome == FOUND:
        choices[:] = alive.labels[alive.tables.unary.first[:-1]]
    return outcome


class _Restarts:
    """Descents from ever new feasible labellings, which lower `best` in place. True is yielded after each gain."""

    def __init__(self, neighbourhoods: Neighbourhoods, best: Array, noise: float, budget: float) -> None:
        self.neighbourhoods, self.tables, self.best = neighbourhoods, neighbourhoods.alive.tables, best
        self.limits = [min(limit * (1 + len(best) / PATCH), 2**26) for limit in LIMITS]
        self.noise, self.last_work = noise, neighbourhoods.work + budget
        self.gain = 0.0  # since the latest restart

    @property
    def work_left(self) -> float:
        return self.last_work - self.neighbourhoods.work

    def run(self, confirmations: float) -> Iterator[bool | None]:
        """Go on until so many restarts have led back to `best` since it last gained, or the work is used up."""
        present, confirmed = self.best, 0
        while (end := (yield from self._descend(present))) != "optimum":
            if end == "elsewhere" and present is not self.best:
                yield from self._recombine(present)
            confirmed = 0 if self.gain > self.noise else confirmed + (end == "best")
            if confirmed >= confirmations or self.work_left <= 0:
                return
            present, self.gain = self.best.copy(), 0.0
            bias = self.neighbourhoods.rng.exponential(size=len(present)) + 0.01
            if (yield from _find_feasible(self.neighbourhoods, present, bias, self.work_left)) != FOUND:
                return

    def _descend(self, present: Array) -> Generator[bool | None, None, Literal["optimum", "best", "elsewhere"]]:
        """Improve `present` in ever wider neighbourhoods, and say where that ended."""
        for limit in self.limits:
            idle = 0
            while idle < PATIENCE and self.work_left > 0:
                better, were_all_free = yield from self.neighbourhoods.step(present, limit)
                saved = absorb(self.tables, present, better)
                idle = 0 if saved > self.noise else idle + 1
                if present is not self.best:
                    saved = absorb(self.tables, self.best, present)
                self.gain += saved
                yield saved > 0
                if were_all_free:
                    return "optimum"
                if present is not self.best and self.gain <= self.noise and np.array_equal(present, self.best):
                    return "best"
        return "elsewhere"

    def _recombine(self, present: Array) -> Iterator[bool | None]:
        """Solve exactly for the variables at which a local optimum differs from the best."""
        differing = np.flatnonzero(self.best != present)
        better, _ = yield from self.neighbourhoods.solve(self.best, differing, self.limits[-1])
        saved = absorb(self.tables, self.best, better)
        self.gain += saved
        yield saved > 0
