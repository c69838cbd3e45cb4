"""`lns`: backtracking finds a feasible labelling, and large-neighbourhood search (Shaw, 1998) improves it.

The neighbourhoods widen whenever they stop paying. When the widest do too, the search starts afresh, and each new
local optimum is crossed with the best so far.
"""

import math
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from minergy._arrays import Array
from minergy.solvers.base import TICK, Job, Step
from minergy.solvers.common import ticking
from minergy.solvers.search.backtrack import EXHAUSTED, FOUND, backtrack
from minergy.solvers.search.consistency import all_alive, make_consistent
from minergy.solvers.search.crossover import absorb
from minergy.solvers.search.domains import Domains
from minergy.solvers.search.local import LocalSearch
from minergy.solvers.search.neighbourhoods import PATCH, VISIT, Neighbourhoods
from minergy.solvers.search.tables import Tables

LIMITS = 2.0**13, 2.0**16, 2.0**19
"""The table entries that one elimination may compute, per patch."""
PATIENCE = 16
"""Steps without a gain before the next limit."""
INFEASIBLE = Step(bound=math.inf)


@dataclass(frozen=True)
class Lns(LocalSearch):
    """Search for models with hard constraints, with pairwise and `Factor` terms. It gives no bound.

    Parameters
    ----------
    effort : the work to do, as a multiple of the default, which is about a second's for all but small models, and ten
        times that while nothing feasible is known. With inf, it finds a feasible labelling if there is one; give
        a `time_limit` or a callback.
    seed : chooses the random numbers.
    max_entries : refuse a model whose edges and factors have more table entries, each of which takes up to 40 bytes.

    Examples
    --------
    >>> from minergy import Graph, Model, minimize
    >>> ring = Graph(5, [(i, (i + 1) % 5) for i in range(5)])
    >>> colouring = Model(ring, [[0, 1, 5]] * 5, np.where(np.eye(3), np.inf, 0))
    >>> minimize(colouring, Lns()).energy
    7.0
    """

    name: ClassVar[str] = "lns"

    def search(self, domains: Domains, tables: Tables, typical: float, start: Array, job: Job) -> Iterator[Step]:
        yield TICK
        alive = yield from ticking(all_alive(tables))
        yield TICK
        if not (alive.counts.all() and (yield from ticking(make_consistent(alive)))):
            yield INFEASIBLE
            return
        budget = self.effort * max(min(4000 * len(alive.labels) ** 2, 1e9), 300 * len(tables.entries.items))
        around = Neighbourhoods(alive, np.random.default_rng(self.seed))
        yield TICK
        best = domains.choices(start)
        yield TICK
        if domains.model.score(domains.model.masked(start)) == math.inf:
            outcome = yield from ticking(_dive(around, best, 1, 10 * budget + 1e7))
            if outcome != FOUND:
                yield INFEASIBLE if outcome == EXHAUSTED else TICK
                return
            yield Step(domains.labelling(best))
        if typical:  # else all feasible labellings are equally good
            room = (job.run.memory_limit or math.inf) / 64
            limits = [min(limit * (1 + len(best) / PATCH), room, 2**26) for limit in LIMITS]
            for gained in _improve(around, best, limits, 2.0**-24 * typical, around.work + budget):
                yield Step(domains.labelling(best)) if gained else TICK


def _dive(around: Neighbourhoods, choices: Array, factors: Array | int, work: float) -> Generator[None, None, int]:
    """Backtrack from scratch, and write what is found into `choices`. `factors` multiply the first weights."""
    alive = around.alive
    around.release()
    outcome = yield from backtrack(alive, choices, (1 + around.degrees) * factors, work / VISIT)
    if outcome == FOUND:
        choices[:] = alive.labels[alive.tables.unary.first[:-1]]
    return outcome


def _improve(
    around: Neighbourhoods, best: Array, limits: list[float], noise: float, stop: float
) -> Iterator[bool | None]:
    """Lower `best` in place until the work reaches `stop`, yielding True after each gain.

    Gains up to `noise` may be rounding, and do not count as progress.
    """
    tables, present = around.alive.tables, best
    while True:
        for limit in limits:
            idle = 0
            while idle < PATIENCE and around.work < stop:
                better, whole = yield from around.step(present, limit)
                saved = absorb(tables, present, better)
                idle = 0 if saved > noise else idle + 1
                yield (saved if present is best else absorb(tables, best, present)) > 0
                if whole:
                    return
        if present is not best:
            better, _ = yield from around.solve(best, np.flatnonzero(best != present), limits[-1])
            yield absorb(tables, best, better) > 0
        present, factors = best.copy(), around.rng.exponential(size=len(best)) + 0.01
        if around.work >= stop or (yield from _dive(around, present, factors, stop - around.work)) != FOUND:
            return
