"""Iterated conditional modes (Besag, 1986).

Problem: minimise E(x) = sum of D_p(x_p) + sum of V_pq(x_p, x_q), for any V.

A sweep visits the sites in order, and gives each its best label given all the others. A site is visited again only
once a neighbour has changed.

Invariant: every change lowers the energy. At the end no change of a single site does.
"""

import math
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from minergy._arrays import Array
from minergy._jit.vector import LANES
from minergy.model import Model
from minergy.solvers.base import Job, Step, Steps
from minergy.solvers.moves.base import Cycles, MoveMaker, Start, has_only_factors
from minergy.solvers.moves.best_label import visit_sites
from minergy.solvers.moves.descent import Descent
from minergy.solvers.moves.move_graph import EXPAND, Move
from minergy.solvers.moves.penalties import NO_TALLIES
from minergy.solvers.moves.quantise import Quantiser
from minergy.solvers.search.factor_icm import FactorIcm

SLICE = 1 << 23
"""Costs that are looked up between two pauses."""


@dataclass(frozen=True)
class Icm(MoveMaker):
    """Each site in turn takes its best label. `cycles` limits the number of sweeps."""

    name: ClassVar[str] = "icm"
    works_on_ranks: ClassVar[bool] = True
    makes_cuts: ClassVar[bool] = False

    def obstacle(self, model: Model) -> str | None:
        return None if has_only_factors(model) else super().obstacle(model)

    def steps(self, model: Model, job: Job) -> Steps:
        if has_only_factors(model):
            return FactorIcm(cycles=self.cycles).steps(model, job)
        return super().steps(model, job)

    def descend(self, descent: Descent, cycles: Iterator[int]) -> Cycles:
        active = np.ones(descent.topology.size, bool)
        for _ in cycles:
            if not (yield from sweep(descent, active)):
                return True
            yield Step(descent.labels)
        return False

    def start(self, costs: Quantiser, job: Job) -> Start:
        return repaired(costs, None if job.init is None else costs.allowed(job.init))


def sweep(descent: Descent, active: Array) -> Generator[None, None, bool]:
    """Visit the `active` sites, and return whether any changed. Those that need another visit stay active."""
    sites, units, tallies = descent.sites, descent.units, NO_TALLIES
    per_site = sites.n_labels * (1 + 2 * math.prod(descent.topology.edge_shape) // max(sites.size, 1))
    if descent.penalties is not None:
        tallies = descent.penalties.tallies(sites.labels, units.scale, units.top)
        per_site += descent.penalties.counted.size
        active[:] = True  # through a clique or a label cost, any change can matter to any site
    energy, costs = (sites, descent.pairs, descent.neighbours, tallies), np.empty(sites.n_labels + LANES, units.lane)
    changed, step = False, max(SLICE // per_site, 1)
    for start in range(0, sites.size, step):
        changed |= visit_sites(*energy, active, costs, units.rounding_error, start, min(start + step, sites.size))
        yield
    return changed


def repaired(costs: Quantiser, labels: Array | None) -> Start:
    """A start from these labels, with as few forbidden pairs as sweeps and expansions can leave.

    Both are needed. Single sites cannot leave a region that infinite weights hold together, and an expansion cannot
    part two neighbours that must differ.
    """
    units = costs.units_for(labels)
    if not units.repair:
        return labels, units
    descent, lowered = Descent(costs, units), True
    yield from descent.load(labels)
    while lowered and costs.slack(descent.labels) == math.inf:
        lowered = False
        for alpha in range(descent.n_labels):
            lowered |= yield from descent.make(Move(EXPAND, alpha, alpha), keep_flow=False)
        lowered |= yield from sweep(descent, np.ones(descent.topology.size, bool))
    return descent.labels, costs.units_for(descent.labels)
