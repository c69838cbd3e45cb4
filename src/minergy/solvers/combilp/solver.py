"""`combilp`: the proven optimum of a model with pairwise costs and factors.

Message passing settles most of a model, and `confinement.py` searches the rest. A pairwise model takes its messages
from TRW-S. One with factors, or without a feasible labelling so far, is written out in tables as a single piece.
"""

import itertools
import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from minergy._arrays import Array
from minergy.errors import InfeasibleError
from minergy.model import Factor, Model
from minergy.model.factor_graph.open_sites import OpenSites
from minergy.model.factor_graph.tables import owners
from minergy.solvers.base import Job, Solver, Step, Steps, extras_obstacle
from minergy.solvers.combilp.branch_and_bound import solve
from minergy.solvers.combilp.confinement import Confinement
from minergy.solvers.combilp.message_slack import MessageSlack
from minergy.solvers.combilp.piece import Piece
from minergy.solvers.common import is_negligible, largest_cost, overflow_obstacle
from minergy.solvers.incumbent import Incumbent
from minergy.solvers.messages.clusters import Clusters
from minergy.solvers.messages.srmp import FORBIDDEN
from minergy.solvers.messages.trws import Relaxation, TrwsMessages
from minergy.solvers.moves.polish import polish_and_fuse

FIRST_ITERATIONS, MOST_ITERATIONS = 16, 4000
SETTLED, STILL = 0.1, 0.02
"""The search starts once as many iterations again would close less than the first share of the gap. If it is slow,
it starts again after those, until they would close less than the second."""
SPARE_BITS = 9
"""The sums of `Clusters` have so many more bits than those of a piece may."""
TINY = 2**16
"""With so few entries, counting 32 more for each edge, a confined search takes longer than one of the whole."""
FEW_ENTRIES = 2**24
"""A model is written out in tables to overcome rounding only if they have at most so many entries."""


@dataclass(frozen=True)
class CombiLp(Solver):
    """Exact for any pairwise costs and `Factor` terms, and quick where `trws` leaves a narrow gap.

    It runs until it has a proof, which on a hard model takes for ever. Give it a `time_limit`: it has labels and a
    true bound at all times.

    Examples
    --------
    >>> from minergy import Graph, Model, minimize
    >>> odd_ring = Model(Graph(3, [(0, 1), (1, 2), (2, 0)]), np.zeros((3, 2), int), np.eye(2, dtype=int))
    >>> result = minimize(odd_ring, CombiLp())
    >>> result.energy, result.bound, result.status
    (1, 1, 'optimal')
    """

    name: ClassVar[str] = "combilp"
    exact: ClassVar[bool] = True
    reruns: ClassVar[bool] = True
    at_home_on_graphs: ClassVar[bool] = True
    works_on_ranks: ClassVar[bool] = True

    def obstacle(self, model: Model) -> str | None:
        return extras_obstacle(model, Factor) or overflow_obstacle(model, 53)

    def steps(self, model: Model, job: Job) -> Steps:
        return Proof(Relaxation(model, job.run, spare=math.inf), job.init).steps()


class Proof:
    """The course of `combilp`, which goes on from a relaxation and perhaps a labelling.

    Attributes
    ----------
    best : the best labels and bound so far. Better labels may be put in after a pause.
    work : about how many table entries the search has visited.
    search : the latest confined search, whose slack and pieces are the certificate of its bound.
    """

    def __init__(self, relaxation: Relaxation, init: Array | None) -> None:
        self.relaxation, self.model, self.run = relaxation, relaxation.model, relaxation.run
        self.best, self.work = Incumbent(self.model, init), 0.0
        self.search: Confinement | None = None
        self._moved_at, self._polished = relaxation.iterations, init
        self._certain: Array = np.array(-1)  # flat labels that every optimum has, and -1 elsewhere

    def steps(self) -> Steps:
        """Go on until the best labels are optimal."""
        model, best, before = self.model, self.best, None
        if not suits_tables(model) and not _is_tiny(model):
            yield from best.follow(self._by_messages())
            if best.energy < math.inf and math.prod(model.topology.edge_shape) * model.n_labels**2 > FEW_ENTRIES:
                return
        while not best.optimal and best.energy != before:  # better labels allow finer units
            before = best.energy
            yield from best.follow(self._search_in_tables())

    def _by_messages(self) -> Steps:
        """TRW-S, and then the search. That starts again if it is slow, and more iterations would leave it less."""
        relaxation, best, least = self.relaxation, self.best, FIRST_ITERATIONS
        if relaxation.labels is not None:
            yield Step(relaxation.labels, bound=relaxation.bound)
        yield from relaxation._accelerate()
        while True:
            while not best.optimal and (relaxation.iterations < least or self._is_rising(SETTLED)):
                yield from self._iterate()
            if best.optimal or best.energy == math.inf:
                return
            patience = self.work + relaxation.iterations * math.prod(self.model.unary.shape)
            for step in self._search_by_messages():
                yield step
                if step is not None and self.work > patience and self._is_rising(STILL):
                    break
            else:
                return
            least = 2 * relaxation.iterations

    def _iterate(self) -> Steps:
        """Some iterations, and better labels whenever their number has doubled and they have read off new ones."""
        relaxation = self.relaxation
        yield from relaxation.iterate(relaxation.iterations // 3 + 4)
        is_due = relaxation.iterations >= max(2 * self._moved_at, FIRST_ITERATIONS) and not self.best.optimal
        if is_due and relaxation.labels is not self._polished:
            self._moved_at, self._polished = relaxation.iterations, relaxation.labels
            yield from polish_and_fuse(self.model, relaxation.labels, self.best.labels, self._move)

    def _move(self, solver: Solver, start: Array | None = None) -> Steps:
        labels = self.best.labels if start is None else start
        if labels is not None and not solver.obstacle(self.model):
            for step in solver.steps(self.model, Job(labels.astype(np.int32), 0, self.run)):
                yield step and step._replace(solver=None)

    def _is_rising(self, share: float) -> bool:
        """Whether as many iterations again would close this share of the gap, or add a tenth to their gains."""
        relaxation, gap = self.relaxation, self.best.energy - self.relaxation.bound
        expected = relaxation.gain * relaxation.iterations
        has_promise = expected > share * gap or expected > max(relaxation.rise / 10, gap / 100)
        return has_promise and relaxation.iterations < MOST_ITERATIONS

    def _flat_labels(self) -> Array:
        assert self.best.labels is not None
        return np.maximum(self.best.labels.ravel(), 0).astype(np.int64)

    def _tolerance(self, scale: float, is_exact: bool) -> float:
        """The units by which a bound may fall short, and still prove a labelling optimal."""
        if is_exact:
            return 0.99 * scale
        return self.model.precision * max(self.best.scale, 0) * scale / 2 if self.best.energy < math.inf else 0

    def _must_be_exact(self) -> bool:
        """Whole numbers are owed an exact answer, unless they are floats too large to tell neighbours apart."""
        return self.model.integral and (abs(self.best.energy) < 2**53 or isinstance(largest_cost(self.model), int))

    def _may_overlook(self, amount: float) -> bool:
        """Whether so much is within the precision of the optimum, which may lie as far down as the bound."""
        best = self.best
        return amount <= self.model.precision * (best.scale - (best.energy - best.bound)) and not self._must_be_exact()

    def _proving(self, known: Array) -> Step:
        """The news that some optimum has these flat labels, which are -1 elsewhere."""
        labels = self.best.labels
        assert labels is not None
        proven = (known == labels.ravel()) | (self._certain == labels.ravel())
        return Step(labels, self.best.energy, proven=proven.reshape(labels.shape))

    def _search_by_messages(self) -> Steps:
        best, messages, labels = self.best, self.relaxation.state, self._flat_labels()
        assert isinstance(messages, TrwsMessages)
        slack, work, energy = MessageSlack(messages), self.work, best.energy
        yield from slack.load(labels, energy)
        noise = 8 * len(slack.scopes.items)  # rounded shifts turn ties into differences of some units
        search = Confinement(slack, labels, max(self._tolerance(slack.scale, slack.is_exact), noise), solve, self.run)
        self.search = search
        for has_news in search.rounds():
            if not has_news:
                yield None
                continue
            self.work = work + search.work
            if best.energy < energy:  # some other method has found better labels
                search.keep_gains(self._flat_labels())
            found = None if search.labels is labels else search.labels.reshape(self.model.topology.shape)
            yield Step(None if found is None else found.astype(np.int32), bound=slack.bound(search.bound))
            labels, energy = search.labels, best.energy
            known = slack.sole_labels(search.gap_outside + slack.rounding, search.untouched())
            if (known > self._certain).any():
                self._certain = np.maximum(known, self._certain)
                yield self._proving(self._certain)

    def _search_in_tables(self) -> Steps:
        model, best, work, before = self.model, self.best, self.work, self.best.energy
        clusters = Clusters(model, self.run)
        yield from clusters.load(self._flat_labels() if before < math.inf else None, uses=2**30)
        entries, domains, scale = clusters.g.entries, clusters.domains, clusters.scale / 2**SPARE_BITS
        tables = clusters.as_tables(np.where(entries < FORBIDDEN, entries >> SPARE_BITS, np.inf))
        start = domains.choices(self._flat_labels() if before < math.inf else domains.decided)
        is_exact = model.integral and scale >= 1
        piece = Piece(tables, start, self._tolerance(scale, is_exact), self.run)
        cost, bound, energy, alive = math.inf, -math.inf, before, len(piece.alive)
        for _ in itertools.chain(solve(piece, is_whole=True), [None]):
            if best.energy < energy:
                piece.offer(domains.choices(self._flat_labels()))
            found = domains.labelling(piece.choices) if piece.cost < cost else None
            is_news = found is not None or piece.bound > bound
            cost, bound, energy, self.work = piece.cost, piece.bound, best.energy, work + piece.work
            yield Step(found, bound=clusters.bound_from(bound * 2**SPARE_BITS)) if is_news else None
            is_sharp = is_exact or self._may_overlook((len(clusters.scopes) + piece.tolerance / 4) / scale)
            if is_sharp and best.energy < math.inf and np.count_nonzero(piece.alive) < alive:
                alive, known = int(np.count_nonzero(piece.alive)), domains.decided.copy()
                variables = owners(piece.first)[piece.alive]
                known[domains.sites[variables]] = domains.labels.items[piece.alive]
                known[domains.sites[piece.counts(piece.alive) != 1]] = -1
                yield self._proving(known)
        if best.labels is None or best.energy == math.inf:
            raise InfeasibleError("infeasible: every labelling is forbidden by some edge or factor; allow more")
        # Where float costs cancel, no bound comes within a share of the energy. The units must then be fine instead.
        error = 2 * len(clusters.scopes) / scale if cost else 0
        is_fine = best.energy == before and error * scale <= model.precision * cost and not self._must_be_exact()
        if is_exact or (is_fine and is_negligible(error, model, best.labels, best.energy)):
            yield Step(best.labels, best.energy, optimal=True)


def _is_tiny(model: Model) -> bool:
    """Whether to search the whole at once. With very few sites, one piece would soon cover them all.

    With two labels, tables are no dearer than messages.
    """
    entries = math.prod(model.topology.edge_shape) * (model.n_labels**2 + 32)
    return entries <= TINY * (32 if model.topology.size <= 128 or model.n_labels == 2 else 1)


def suits_tables(model: Model) -> bool:
    """Whether it has factors, or forbids so many labels that tables over the others beat TRW-S on all."""
    if model.terms:
        return True
    if not (model.unary_extent.infinite and model.pairs.per_edge):
        return False
    sites = OpenSites(model)
    return 3 * sites.labels < sites.count * model.n_labels
