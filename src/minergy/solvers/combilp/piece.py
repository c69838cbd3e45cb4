"""A piece: an energy in explicit tables that is to be minimised exactly, and what is known about it so far."""

import math
from collections.abc import Generator

import numpy as np

from minergy._arrays import Array
from minergy._run import Run
from minergy.model.factor_graph.crossover import absorb
from minergy.model.factor_graph.tables import FactorGraph, cost_of
from minergy.solvers.combilp.merging import restricted
from minergy.solvers.messages.cluster_tables import ClusterTables
from minergy.solvers.messages.frustrated_cycles import new_triangles
from minergy.solvers.messages.srmp import CEILING, FORBIDDEN
from minergy.solvers.search.buckets import eliminate, make_plan
from minergy.solvers.search.ordering import choose_order

Work = Generator[None, None, None]

CALL, PER_VARIABLE = 50_000, 500
"""Work is counted in table entries visited. So many take as long as a step's Python, and as ordering a variable."""
QUICK, LARGEST = 2**18, 2**30
"""Elimination may compute entries for a quarter of all work so far, within these limits."""
ROUND = 10
"""Iterations between two readings of labels."""
PATIENCE, MANY_VARIABLES = 4, 400
"""Tightening stops when so many rounds together close less than a tenth of the gap. With many variables, branching
seldom helps, so it goes on until the later half of all its rounds do that little."""


class Piece:
    """Tables without negative entries, and a labelling to start from.

    Attributes
    ----------
    choices, cost : the best labelling so far, and what it costs.
    bound : a lower bound on the optimum. It never falls.
    tolerance : the piece is finished when the bound is so near to the cost.
    alive : per label of each variable, false if some optimum does without it and all other such labels.
    support : the labels that a converged relaxation mixes, if it has failed to finish the piece.
    work : about how many table entries have been visited.
    clusters : the tables of the relaxation, after `relax`.
    """

    clusters: ClusterTables

    def __init__(self, tables: FactorGraph, choices: Array, tolerance: float, run: Run) -> None:
        self.tables, self.choices, self.tolerance, self.run = tables, choices.copy(), math.floor(tolerance), run
        self.first, self.sizes = tables.unary.first, np.diff(tables.unary.first)
        self.entries = len(tables.unary.items) + len(tables.entries.items)
        self.cost, self.bound, self.work = cost_of(tables, choices), 0.0, 0.0
        self.alive = (tables.unary.items <= self.cost) & (tables.unary.items < np.inf)
        self.support: Array | None = None
        self._loss = 0  # by how much the optimum on the living labels may be dearer
        self._rivals = len(self.sizes) / 4 + 10  # the labels that `search_near` takes beside the best
        self._too_wide = math.inf, 0.0  # the labels that were alive when elimination last failed, and its limit

    @property
    def finished(self) -> bool:
        """Whether nothing better than the best labelling is left to find."""
        return self.bound >= self.cost - self.tolerance

    @property
    def gap(self) -> float:
        """The cost less the bound. Without a feasible labelling, the bound stands in for that."""
        return self.cost - self.bound if self.cost < math.inf else self.bound

    def raise_bound(self, bound: float) -> None:
        """Take note of a bound on the labellings of living labels that are better than the best."""
        self.bound = max(self.bound, min(bound, self.cost) - self._loss)

    def forbid(self, labels: Array, loss: int) -> None:
        """Rule out labels without which the optimum is dearer by at most `loss`, a part of the tolerance."""
        self.alive, self._loss = self.alive & ~labels, self._loss + loss

    @property
    def enough(self) -> float:
        """The bound on the living labels that finishes the piece."""
        return self.cost - self.tolerance + self._loss

    @property
    def spare(self) -> int:
        """The part of the tolerance that has not been spent on ruling out labels."""
        return self.tolerance - self._loss

    def offer(self, choices: Array) -> None:
        """Keep the parts of a labelling that are no worse than the best."""
        if self.cost < math.inf:
            choices, found = self.choices.copy(), choices
            absorb(self.tables, choices, found)
        if (cost := cost_of(self.tables, choices)) < self.cost:
            self.choices, self.cost = choices, cost

    def offer_ranks(self, alive: Array, variables: Array, ranks: Array) -> None:
        """Offer the labelling in which these variables have these ranks among some labels, and the others the first."""
        living = np.flatnonzero(alive)
        places = np.searchsorted(living, self.first[:-1])
        places[variables] += ranks
        self.offer(living[places] - self.first[:-1])

    def counts(self, alive: Array) -> Array:
        """The living labels of each variable."""
        counts: Array = np.add.reduceat(alive, self.first[:-1], dtype=np.int64)
        return counts

    def excess(self, beliefs: Array) -> Array:
        """By how much each label's belief is above the least of its variable."""
        own = beliefs[: self.first[-1]]
        excess: Array = own - np.repeat(np.minimum.reduceat(own, self.first[:-1]), self.sizes)
        return excess

    def least_cost(self, alive: Array, limit: float) -> Generator[None, None, float | None]:
        """The optimum on some labels by elimination, which is offered; None if that would pass `limit` entries."""
        if not self.counts(alive).all():
            return math.inf
        with self.run.reserve(40 * self.entries + 1000 * len(self.tables.scopes.items), "elimination"):
            tables, constant, variables = restricted(self.tables, alive)
            sizes, ranks = np.diff(tables.unary.first), np.zeros(0, np.int64)
            self.work += 4 * CALL + self.entries + PER_VARIABLE * len(sizes)
            if len(sizes):
                if (order := (yield from choose_order(sizes, tables.scopes, limit))) is None:
                    return None
                plan = make_plan(sizes, order)
                with self.run.reserve(plan.footprint, "elimination"):
                    ranks = yield from eliminate(plan, tables)
                self.work += order.work.sum()
        self.offer_ranks(alive, variables, ranks)
        return constant + cost_of(tables, ranks)

    def eliminate(self) -> Work:
        """Finish by elimination if that is cheap. After a failure, it waits for fewer labels or a higher limit."""
        labels, limit = int(self.alive.sum()) - len(self.sizes), min(max(QUICK, self.work / 4), LARGEST)
        if not self.finished and (labels <= 0.8 * self._too_wide[0] or limit >= 4 * self._too_wide[1]):
            self._too_wide = labels, limit
            if (least := (yield from self.least_cost(self.alive, limit))) is not None:
                self.raise_bound(least)

    def iterate(self, clusters: ClusterTables, count: int) -> Generator[None, None, Array]:
        """Pass messages. Returns the last beliefs, of which the variables' own are bounds on the whole cost."""
        beliefs = np.zeros_like(clusters.g.entries)
        for left in reversed(range(count)):
            before = clusters.total
            yield from clusters.sweep(0, None if left else beliefs)
            yield from clusters.sweep(1)
            self.work += 2 * clusters.effort + CALL // 10
            if clusters.effort > 20 * CALL:
                yield
        beliefs[: self.first[-1]] += before
        return beliefs

    def relax(self) -> Work:
        """Solve the local relaxation, until a round closes less than a tenth of the gap."""
        self.clusters = ClusterTables(self.sizes, self.run.reserve(0, "message passing on tables"))
        yield from self.clusters.fill(self.tables, self._ceiling())
        self.work += 10 * CALL + 10 * self.entries
        bounds = [0.0]
        while not self.finished:
            yield from self._round()
            bounds.append(self.bound)
            # Poor labels make the gap wide, so the gains must also have fallen off.
            gain, rise = bounds[-1] - bounds[-2], bounds[-1] - bounds[1]
            if gain <= self.gap / 30 or (gain <= self.gap / 10 and gain * len(bounds) <= rise / 2):
                return

    def tighten(self) -> Work:
        """Add triangles along frustrated cycles, for as long as that closes the gap (Sontag and others, 2008)."""
        history = [(self.bound, self.cost)]
        while not self.finished:
            beliefs = yield from self._round()
            rounds = max(PATIENCE, len(history) // 2 * (len(self.sizes) > MANY_VARIABLES))
            bound, cost = history[-min(rounds, len(history))]
            progress = self.bound - bound + (cost - self.cost if self.cost < cost else 0)
            if self.finished or (len(history) >= PATIENCE and progress <= self.gap / 10):
                return
            if self.bound - history[-1][0] <= self.gap / 2:  # until then the beliefs are too raw
                beliefs[: self.first[-1]] = self.excess(beliefs)
                triangles = new_triangles(self.clusters, beliefs, self.gap)
                yield from self.clusters.add(triangles)
                self.work += 10 * CALL + 2000 * len(triangles) + 2 * self.clusters.effort
            history.append((self.bound, self.cost))

    def _ceiling(self) -> int:
        """No labelling that matters costs more."""
        if self.cost < math.inf:
            return int(self.cost)
        parts = self.tables.unary, self.tables.entries
        return int(sum(np.maximum.reduceat(np.where(x < np.inf, x, 0), first[:-1]).sum() for first, x in parts))

    def _round(self) -> Generator[None, None, Array]:
        """Iterate, read off labels, rule out those that are too dear, and see whether elimination can finish."""
        clusters, tally = self.clusters, self.clusters.g.tally
        beliefs = yield from self.iterate(clusters, ROUND)
        self.offer((yield from clusters.choose()))
        tally[CEILING] = min(tally[CEILING], self.cost)
        self.raise_bound(clusters.total if clusters.total <= tally[CEILING] else math.inf)
        self.alive &= beliefs[: self.first[-1]] <= tally[CEILING]
        self.work += CALL + clusters.effort
        yield
        yield from self.eliminate()
        if not self.finished:
            yield from self.search_near(beliefs)
        return beliefs

    def search_near(self, beliefs: Array) -> Work:
        """Eliminate on the best labelling and the labels of lowest belief, as many as one round's work allows."""
        excess, present = self.excess(beliefs), self.first[:-1] + self.choices
        excess[present] = FORBIDDEN
        near = np.zeros_like(self.alive)
        near[np.argsort(excess, kind="stable")[: int(self._rivals)]] = True
        near &= self.alive
        near[present] = True
        least = yield from self.least_cost(near, max(QUICK, 2 * ROUND * self.clusters.effort))
        self._rivals = min(self._rivals * (0.6 if least is None else 1.2), len(near)) + 1
