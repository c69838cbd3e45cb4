"""`anneal`: a labelling of low energy for a frustrated model, by simulated annealing in ever longer runs.

A first quick cooling finds the range of temperatures in which the model freezes, and each run cools through it. The
best labelling takes over each piece of a run's result that is no worse, so it never gets worse, and
on a sparse graph different runs can be right in different places.

Kirkpatrick, Gelatt and Vecchi, "Optimization by simulated annealing", 1983.
"""

from collections.abc import Generator
from dataclasses import dataclass
from itertools import count
from typing import ClassVar

import numpy as np

from minergy._arrays import Array
from minergy.model.factor_graph.crossover import absorb
from minergy.model.factor_graph.domains import Domains
from minergy.model.factor_graph.tables import FactorGraph
from minergy.solvers.base import Job, Step, Steps
from minergy.solvers.search.local import NOISE, LocalSearch
from minergy.solvers.search.sweeps import Chain

HOT, COLD = 0.15, 0.001
"""The shares of variables that climb in one sweep, at the start of a run and at its end."""
FIRST_SWEEPS, GROWTH = 16, 1.2
"""The length of the first run, and the factor by which each is longer than the last."""
PATIENCE, LEAST_WORK = 4, 2_000_000
"""The search ends once so many runs have ended in the best labelling, and the work is so many times what found it.
Runs that only come near it do not count, as a hub can hold them all in the same poor local minimum."""
QUENCH = np.zeros(6)
"""Sweeps at temperature zero, which end each run in a local minimum."""
HUB, REHEATING, REHEATED_RUNS = 8, np.array([256, 16, 4]), 16
"""A variable of HUB times the mean degree would keep its label from run to run, so the first runs begin with sweeps
that are REHEATING times as hot. Later runs go on from the best labelling without, as they gain from what they keep."""
HUGE, FORBIDDEN = 2.0**16, 2.0**22
"""What the largest costs and inf count for, in typical costs. Larger ones would round the running sums away."""


@dataclass(frozen=True)
class Anneal(LocalSearch):
    """Local search for frustrated models with few labels, with pairwise and `Factor` terms.

    Parameters
    ----------
    effort : the work to do, as a multiple of the default, which is at most about a second's, and less if the model is
        small or the runs agree. More effort continues the same search, so it is never worse. With inf, give
        a `time_limit` or a callback.
    seed : chooses the random numbers.
    max_entries : refuse a model whose edges and factors have more table entries, each of which takes up to 40 bytes.
    bounded : first get a bound from a few iterations of TRW-S, so that the search can stop at the tolerance.

    Examples
    --------
    >>> from minergy import Graph, Model, minimize
    >>> ring = Model(Graph(5, [(i, (i + 1) % 5) for i in range(5)]), [[0, 0]] * 5, weights=-1)
    >>> minimize(ring, Anneal()).energy
    -4
    """

    name: ClassVar[str] = "anneal"
    works_on_ranks: ClassVar[bool] = True

    def search(self, domains: Domains, tables: FactorGraph, typical: float, start: Array, job: Job) -> Steps:
        best = domains.choices(start)
        _normalise(tables, typical)
        yield None
        chain = Chain(tables, self.seed)
        yield from chain.start(best)
        yield from chain.run(QUENCH)
        absorb(tables, best, chain.choices)
        yield Step(domains.labelling(best))

        hot, cold = yield from _freezing_range(chain)
        reheated_runs = REHEATED_RUNS if _has_hub(tables) else 0
        budget = self.effort * min(2000 * int(domains.sizes.sum()) ** 2, 1e6 * len(best), 5e8)
        patience, confirmed, gained_at = PATIENCE * max(self.effort, 1), 0, 0
        for run in count():
            if run and run == reheated_runs:
                yield from chain.start(best)
            cooling = np.geomspace(hot, cold, round(FIRST_SWEEPS * GROWTH**run))
            yield from chain.run(np.concatenate([hot * REHEATING if run < reheated_runs else [], cooling, QUENCH]))
            saved, agrees = _take_over(tables, best, chain.choices)
            if saved:
                yield Step(domains.labelling(best))
            confirmed, gained_at = (0, chain.work) if saved > NOISE else (confirmed + agrees, gained_at)
            is_settled = confirmed >= patience and chain.work >= max(patience * gained_at, LEAST_WORK)
            if is_settled or chain.work >= budget:
                return


def _has_hub(tables: FactorGraph) -> bool:
    degrees = np.bincount(tables.scopes.items, minlength=len(tables.unary.first) - 1)
    return bool(degrees.max() > HUB * degrees.mean())


def _take_over(tables: FactorGraph, best: Array, found: Array) -> tuple[float, bool]:
    """Cross a run's result into `best`. Returns the energy saved, and whether `best` is now that result."""
    saved, agrees = 0.0, False
    is_binary = len(tables.unary.items) == 2 * len(best)
    # Two labels without unary costs are symmetric, so a run may as well end with all labels flipped.
    for labels in (found, 1 - found) if is_binary else (found,):
        saved += absorb(tables, best, labels)
        agrees |= np.array_equal(best, labels)
    return saved, agrees


def _normalise(tables: FactorGraph, typical: float) -> None:
    """Make the costs finite, in units of a typical one. Without any, it is the forbidden entries that are counted."""
    for _, costs in (tables.unary, tables.entries):
        forbidden = costs == np.inf
        with np.errstate(over="ignore"):
            np.minimum(np.divide(costs, typical or 1, out=costs), HUGE, out=costs)
        costs[forbidden] = FORBIDDEN if typical else 1


def _freezing_range(chain: Chain) -> Generator[None, None, tuple[float, float]]:
    """The temperatures at which shares `HOT` and `COLD` climb, from one quick cooling over a far wider range."""
    ladder: Array = 2.0 ** np.arange(9, -7, -0.5)
    repeats = 2 + min(4000 // len(chain.choices), 8 * len(chain.choices))
    climbs = (yield from chain.run(np.repeat(ladder, repeats))).reshape(-1, repeats)[:, 1:].mean(axis=1)
    shares = np.maximum.accumulate(climbs[::-1]) / len(chain.choices)
    mobility = min(1, shares[-1] / 0.25) or 1  # in some models few variables climb at any temperature
    hot, cold = np.interp(np.log([HOT, COLD]) + np.log(mobility), np.log(shares + 1e-9), ladder[::-1])
    return hot, cold
