"""Three or more classes: one cut for each proves most of its sites, and only the few that are left get messages.

Messages need about as many iterations as the smoothness has sites, and that grows with the picture. A cut does not mind
a high smoothness, and leaves undecided only the sites where three classes contend.

Invariant: every optimum has the proven labels. While they are held, the energy of the rest differs from the whole's by
a constant, and so does any bound on it.

Alahari, Kohli and Torr, "Reduce, reuse and recycle: efficiently solving multi-label MRFs", CVPR 2008.
"""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from minergy._arrays import Array
from minergy.model import Model
from minergy.model.restrict import restrict
from minergy.solvers.auto.many_labels import CHEAP_PROOF_COSTS, MOST_ITERATIONS
from minergy.solvers.auto.portfolio import Portfolio
from minergy.solvers.auto.solver import Auto
from minergy.solvers.base import Job, Solver, Step, Steps
from minergy.solvers.kovtun import Kovtun
from minergy.solvers.messages.trws import Trws
from minergy.solvers.moves.expansion import Expansion
from minergy.solvers.trivial_bound import trivial_bound

_MOST_UNDECIDED = 0.25  # of the sites; more are solved faster on the grid than as a graph
_STIFF = 2  # nats on one edge; under lighter ones, messages settle in a few iterations


def suits_cuts_first(model: Model, nat: float) -> bool:
    """Whether `CutsFirst` is likely to be faster than `auto`. `nat` is what one costs in the model."""
    is_large = model.n_labels > 2 and math.prod(model.unary.shape) > CHEAP_PROOF_COSTS
    return is_large and model.weights_extent.high > _STIFF * nat and CutsFirst().obstacle(model) is None


@dataclass(frozen=True)
class CutsFirst(Solver):
    """`kovtun`, and then the other sites until the whole is within the tolerance."""

    name: ClassVar[str] = "cuts-first"
    heeds_tolerance: ClassVar[bool] = True

    def obstacle(self, model: Model) -> str | None:
        return Kovtun().obstacle(model) or (None if model.integral else "its costs are not integers")

    def steps(self, model: Model, job: Job) -> Steps:
        whole = Portfolio(model, job)
        for step in whole.run(Kovtun()):  # it has no bound of its own
            yield step and step._replace(bound=whole.energy if whole.optimal else trivial_bound(model))
        topology, proven = model.topology, whole.narrowed.fixed
        if proven is not None and not whole.refusals:
            sites = np.flatnonzero((proven < 0) & (True if topology.mask is None else topology.mask))
            size = 3 * len(sites) * (8 * model.n_labels + 48 * topology.edge_shape[0]) + 8 * topology.size
            if len(sites) <= _MOST_UNDECIDED * topology.size and job.run.fits(size):
                with job.run.reserve(size, "the undecided sites"):
                    yield from _settle(whole, sites)
                return
        yield from Auto().steps(model, job)


def _settle(whole: Portfolio, sites: Array) -> Steps:
    """Solve these sites as a model of their own, while all others keep their labels."""
    held, job = whole.labels, whole.job
    assert held is not None
    model, place, _ = restrict(whole.model, sites, held=held)
    rest = Portfolio(model.trusted(), job._replace(init=held[place].astype(np.int32)))
    constant = whole.energy - rest.energy
    for step in _stages(rest):
        news = Step(bound=rest.bound + constant, optimal=rest.optimal, solver=step and step.solver)
        if rest.energy + constant < whole.energy:
            labels = held.copy()
            labels[place] = rest.labels
            news = news._replace(labels=labels, energy=rest.energy + constant)
        yield whole.take(news)
        if whole.done:
            return


def _stages(rest: Portfolio) -> Steps:
    """Moves give the labels, and messages the bound. The search for a proof is seldom needed."""
    yield from rest.run(Expansion())
    yield from rest.run(Trws(iterations=MOST_ITERATIONS))
    yield from rest.follow(Auto().steps(rest.model, rest.job._replace(init=rest.start())))
