"""`range`: moves that give each site a whole range of labels, for truncated convex priors.

All sites whose labels lie in a range too narrow for the cap to act choose anew, by one layered cut. They may go
a little beyond it, where the prior without its cap overstates the energy, so that no move can raise it.

Veksler, "Graph cut based optimization for MRFs with truncated convex priors", 2007.
"""

import math
from collections.abc import Generator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from minergy._arrays import Array
from minergy._run import Run
from minergy.model import Linear, Model, Quadratic
from minergy.model.costs import read, weigh
from minergy.model.structure import convex_profile, edge_weights
from minergy.solvers.base import Job, Solver, Step, Steps, extras_obstacle
from minergy.solvers.common import check_count, largest_cost, overflow_obstacle
from minergy.solvers.incumbent import Incumbent
from minergy.solvers.layered.base import range_obstacle
from minergy.solvers.layered.solver import Layered, layered_cut
from minergy.solvers.moves.expansion import Expansion
from minergy.topology.windows import whole


@dataclass(frozen=True)
class RangeMoves(Solver):
    """Improves `init`, or else the result of expansion, under `Linear(cap)` or `Quadratic(cap)`.

    Parameters
    ----------
    margin : how many labels a move may reach beyond its range.
    cycles : the most passes over all ranges; by default, until none gains.
    """

    name: ClassVar[str] = "range"
    margin: int = 2
    cycles: int | None = None

    def __post_init__(self) -> None:
        check_count(self.margin, "margin", "a number of labels")
        if self.cycles is not None:
            check_count(self.cycles, "cycles", "a number of passes")

    def obstacle(self, model: Model) -> str | None:
        if model.pairs.distance is None:
            return "its pairwise costs are a table, not Linear or Quadratic"
        if model.weights_extent.low < 0 or model.weights_extent.infinite:
            return "it has a negative or infinite weight"
        return extras_obstacle(model) or range_obstacle(model) or overflow_obstacle(model, 44)

    def steps(self, model: Model, job: Job) -> Steps:
        if convex_profile(model) is not None:  # one range holds all labels
            yield Step(solver=Layered.name)
            yield from Layered().steps(model, job)
            return
        start = Incumbent(model, job.init)
        if start.energy == math.inf:
            yield from start.follow(Expansion().steps(model, job))
        yield Step(solver=self.name)
        labels = model.masked(model.cheapest_labels() if start.labels is None else start.labels).astype(np.int32)
        mover, energy, idle, turn = _RangeMover(model, job.run), model.score(labels), 0, 0
        starts = range(0, model.n_labels - 1, (mover.width + 1) // 2)
        while idle < len(starts) and turn < len(starts) * (math.inf if self.cycles is None else self.cycles):
            moved = yield from mover.move(labels, starts[turn % len(starts)], self.margin)
            value = energy if np.array_equal(moved, labels) else model.score(moved)
            turn, idle = turn + 1, idle + 1
            if value < energy:
                labels, energy, idle = moved, value, 0
            yield None if idle else Step(labels, energy, scored=True)


class _RangeMover:
    """`width` is the largest difference of labels at which the cap does not act."""

    def __init__(self, model: Model, run: Run) -> None:
        assert model.pairs.distance is not None
        self.model, self.run, self.prior = model, run, model.pairs.distance
        self.convex = Linear() if self.prior.power == 1 else Quadratic()
        self.width = max(int(self.prior.largest(model.n_labels) ** (1 / self.prior.power)), 1)
        self._memory = run.reserve(50 * math.prod(model.topology.edge_shape), "a range move")
        self.slots, self.tails, self.heads = model.topology.edge_list()
        self.weights = edge_weights(model, self.slots)
        self.dtype = np.int64 if isinstance(largest_cost(model), int) else np.float64

    def move(self, labels: Array, start: int, margin: int) -> Generator[None, None, Array]:
        """The best labels for the sites that now lie in the range from `start` on."""
        model = self.model
        active = (labels >= start) & (labels <= start + self.width) & (True if model.fixed is None else model.fixed < 0)
        if not active.any():
            return labels
        choices = np.arange(max(start - margin, 0), min(start + self.width + margin + 1, model.n_labels))
        with self.run.reserve(labels.size * len(choices) * 24, "a range move"):
            low, high = np.zeros_like(labels), active * np.int32(len(choices) - 1)
            found, _ = yield from layered_cut(self._move_energy(labels, active, choices), low, high, False, self.run)
        return np.where(active, found + np.int32(choices[0]), labels)

    def _move_energy(self, labels: Array, active: Array, choices: Array) -> Model:
        """Edges between active sites lose their cap. An edge to any other site keeps it, as a unary cost."""
        model, everywhere = self.model, whole(labels.shape)
        unary = np.zeros((*labels.shape, len(choices)), self.dtype)
        unary[active] = read(model.unary, (*everywhere, slice(choices[0], choices[-1] + 1)))[active]
        at_tail, at_head = active.ravel()[self.tails], active.ravel()[self.heads]
        leaving = (at_tail & ~at_head, self.tails, self.heads), (at_head & ~at_tail, self.heads, self.tails)
        for edges, inside, outside in leaving:
            costs = weigh(self.weights[edges, None], self.prior(choices, labels.ravel()[outside[edges], None]))
            np.add.at(unary.reshape(-1, len(choices)), inside[edges], costs.astype(self.dtype))
        weights = np.zeros(model.topology.edge_shape, self.dtype)
        weights.reshape(-1)[self.slots] = self.weights * (at_tail & at_head) * min(self.prior.largest(2), 1)
        return Model(model.topology, unary, self.convex, weights)
