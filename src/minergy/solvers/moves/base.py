"""What the move-making solvers share: the option `cycles`, and the integer costs on which their loops run."""

import math
from abc import abstractmethod
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import count, islice
from typing import ClassVar

import numpy as np

from minergy._arrays import Array, frozen
from minergy.errors import InfeasibleError
from minergy.model import Distance, Factor, Model
from minergy.model.costs import read
from minergy.model.terms.robust_pn import RobustPn
from minergy.solvers.base import Job, Solver, Step, Steps, extras_obstacle
from minergy.solvers.common import check_count
from minergy.solvers.moves import small
from minergy.solvers.moves.descent import Descent
from minergy.solvers.moves.factors import descend_with_factors
from minergy.solvers.moves.move_graph import Move
from minergy.solvers.moves.quantise import Quantiser, Units, folded
from minergy.solvers.qpbo.binary_problem import qpbo_obstacle

Start = Generator[Step | None, None, tuple[Array | None, Units]]
"""Work that returns the first labels, or None for the cheapest, and the units in which to move from them."""
Cycles = Generator[Step | None, None, bool]
"""A method's loop, which returns whether it converged."""


@dataclass(frozen=True)
class MoveMaker(Solver):
    """A method that repeats a cycle of moves. It gives no bound."""

    at_home_on_graphs: ClassVar[bool] = True
    makes_cuts: ClassVar[bool] = True
    cycles: int | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if self.cycles is not None:
            check_count(self.cycles, "cycles", "None for no limit, or else", low=1)

    def obstacle(self, model: Model) -> str | None:
        if has_only_factors(model):
            return qpbo_obstacle(model)
        return extras_obstacle(model, RobustPn, label_costs=True)

    @property
    def is_published(self) -> bool:
        """Whether moves are truncated, and their ties broken, as by Schmidt and Alahari."""
        return False

    def moves(self, n_labels: int, cycle: int) -> list[Move]:
        """The cuts of one cycle, each of which offers a site at most one other label."""
        return []

    @abstractmethod
    def start(self, costs: Quantiser, job: Job) -> Start:
        """Find the labels to begin from."""

    def opening(self, descent: Descent) -> Steps:
        """Cheap moves before the first cycle, where the caller gave no labels."""
        yield from ()

    @abstractmethod
    def descend(self, descent: Descent, cycles: Iterator[int]) -> Cycles:
        """Make cycles of moves until none lowers the energy or `cycles` runs out, and report each cycle's labels."""

    def schedule(self, n_labels: int) -> small.Schedule | None:
        """`opening` and `descend` as a list, if every cycle has the same L moves. A small model then takes one call."""
        return None

    def steps(self, model: Model, job: Job) -> Steps:
        if has_only_factors(model):
            yield from descend_with_factors(model, job, self.moves, islice(count(), self.cycles))
            return
        try:
            costs = Quantiser(folded(model), job.run)
        except InfeasibleError:
            return
        labels, units = yield from self.start(costs, job)
        if units.repair:  # the start still holds a forbidden pair
            yield Step(labels)
            return
        is_opening, left = job.init is None, self.cycles or math.inf
        if _is_small_and_plain(costs) and (schedule := self.schedule(model.n_labels)) is not None:
            schedule = schedule if is_opening else schedule.resumed()
            outcome, found, left = yield from self._descend_at_once(costs, labels, schedule, left)
            if outcome == small.TOO_COARSE:
                labels, units, is_opening = found, costs.units_for(found), False
            elif outcome != small.DECLINED:
                return
        cycles = count() if self.cycles is None else iter(range(self.cycles - int(left), self.cycles))
        # As the energy falls, costs that were rounded away come to decide. The descent then goes on in finer units.
        while True:
            descent = Descent(costs, units, self.makes_cuts, self.is_published)
            yield from descent.load(labels)
            if is_opening:
                yield from self.opening(descent)
            yield Step(descent.labels, solver=self.name)
            converged = yield from self.descend(descent, cycles)
            if not converged or (finer := descent.finer_units()) is None:
                return
            labels, units, is_opening = descent.labels, finer, False
            del descent  # its memory is needed for the next one

    def _descend_at_once(
        self, costs: Quantiser, start: Array | None, schedule: small.Schedule, cycles: float
    ) -> Generator[Step | None, None, tuple[int, Array, float]]:
        """Returns the outcome of a small descent, its labels, and how many of the cycles are left."""
        model, topology = costs.model, costs.topology
        with costs.run.reserve(small.small_bytes(topology, model.n_labels), "this descent"):
            descents = small.small_descents(topology, model.n_labels)
            weights = np.broadcast_to(read(model.weights), topology.edge_shape).take(descents.slots)
            given = read(model.unary), _table(model), weights
            labels = np.full(topology.shape, -1, np.int32) if start is None else start.astype(np.int32, order="C")
            yield Step(start, math.inf)  # the driver scores these labels only if the run ends here
            while True:
                outcome, made = descents.descend(*given, labels.reshape(-1), schedule, cycles)
                if outcome == small.DECLINED:
                    return outcome, labels, cycles
                if len(schedule.opening):
                    yield Step(labels, math.inf, solver=small.OPENING)
                yield Step(labels, solver=self.name)
                schedule, cycles = schedule.resumed(), cycles - made
                if outcome != small.UNFINISHED or not cycles:
                    return outcome, labels, cycles


def has_only_factors(model: Model) -> bool:
    """Whether there are `Factor` terms, and neither other terms nor label costs."""
    return bool(model.terms) and extras_obstacle(model, Factor) is None


def _table(model: Model) -> Array:
    distance = model.pairs.distance
    return model.pairs.tables() if distance is None else _table_of(distance, model.n_labels)


@lru_cache(8)
def _table_of(distance: Distance, n_labels: int) -> Array:
    """With hundreds of labels, making the table would take as long as a cycle."""
    return frozen(distance.table(n_labels).astype(np.float64))


def _is_small_and_plain(costs: Quantiser) -> bool:
    model = costs.model
    has_extras = costs.penalties or costs.infinite or model.pins is not None or model.pairs.per_edge
    return not has_extras and small.is_small(model.topology, model.n_labels)
