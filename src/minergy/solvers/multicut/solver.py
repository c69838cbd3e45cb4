"""`multicut`: the quick methods, and then the slow ones until the gap is within a tolerance, if one is given."""

import math
from collections.abc import Generator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from minergy._arrays import Array
from minergy._run import Callback, Run, check_amount
from minergy.solvers.base import Step, Steps
from minergy.solvers.incumbent import Incumbent
from minergy.solvers.multicut.conflicts import Conflicts, conflicts_of, parts_under
from minergy.solvers.multicut.cutting_planes import CuttingPlanes
from minergy.solvers.multicut.cycle_packing import pack_cycles
from minergy.solvers.multicut.fusion import fused
from minergy.solvers.multicut.multilevel import cycle
from minergy.solvers.multicut.problem import PRECISION, Problem
from minergy.solvers.multicut.reductions import reduced
from minergy.solvers.multicut.signed_graph import NODE, SignedGraph, cut_cost
from minergy.solvers.result import Result
from minergy.topology.base import Topology

PACKING, MULTILEVEL, FUSION, PLANES = "cycle-packing", "multilevel", "multicut-fusion", "cutting-planes"
EFFORT = 8
MOST_CYCLES, WIDE_GAP, SMALL_GAIN = 6, 0.05, 0.005
"""Cycles go on while the gap and the last gain are above these shares of what the disobeyed edges cost."""
FRUITLESS_FUSIONS = 4


def multicut(
    topology: Topology,
    costs: ArrayLike,
    *,
    lifted: tuple[Topology | ArrayLike, ArrayLike] | None = None,
    seeds: ArrayLike | None = None,
    tolerance: float | None = None,
    time_limit: float | None = None,
    memory_limit: float | None = None,
    threads: int | None = None,
    callback: Callback | None = None,
) -> Result:
    """Split the sites into any number of clusters, so that the edges between clusters cost least.

    The labels number the clusters from 0 in the order of their first sites. Each cluster is connected.

    Parameters
    ----------
    topology : a `Graph` or a `Grid`, which may have long offsets.
    costs : per edge, the cost of cutting it, so positive ones attract and negative ones repel. An edge of inf is never
        cut and one of -inf always is; neither adds to the energy.
    lifted : a pair (edges, costs) of further edges that carry a cost but do not connect a cluster. The edges are an
        (m, 2) array of flat indices, or a `Graph` or `Grid` on the same sites.
    seeds : a whole number per site, 0 for none. Sites with equal seeds share a cluster, and unequal ones never do.
    tolerance : go on with slower methods until the gap is this small; 0 asks for a proof. That can take very long, so
        set a `time_limit` too. By default only the quick methods run.
    time_limit, memory_limit, threads, callback : as in `minimize`. The work takes one thread.

    Examples
    --------
    >>> from minergy import Graph
    >>> result = multicut(Graph(4, [(0, 1), (1, 2), (0, 2), (2, 3)]), [5, 1, -3, 2])
    >>> result.labels.tolist(), result.energy, result.status
    ([0, 0, 1, 1], -2, 'optimal')
    """
    run = Run(threads, time_limit, memory_limit, callback)
    return multicut_within(run, topology, costs, lifted=lifted, seeds=seeds, tolerance=tolerance)


def multicut_within(
    run: Run, topology: Topology, costs: ArrayLike, *, lifted: Any, seeds: ArrayLike | None, tolerance: float | None
) -> Result:
    """`multicut` as one part of a longer call, whose clock, callback and reserved memory it shares."""
    if tolerance is not None:
        check_amount(tolerance, "tolerance", "a relative gap")
    problem = Problem(topology, costs, lifted, seeds, run)
    result = Incumbent(None).drive(multicut_steps(problem, run, tolerance), run, MULTILEVEL)
    return result if topology.mask is None else replace(result, proven=result.proven & topology.mask)


def multicut_steps(problem: Problem, run: Run, tolerance: float | None, patient: bool = True) -> Steps:
    """Labels and bounds in the user's terms. Unless `patient`, the slow methods make only a brief effort."""
    labels = problem.groups.of
    yield Step(problem.shaped(labels), problem.energy(labels), problem.negative)
    graph, places = yield from reduced(problem.graph, 0.1 if tolerance is None else 0.01)
    best, energy = _Search(graph, problem.floor, run), math.inf
    for step in best.steps(tolerance is not None, patient):
        if step is None:
            yield None
            continue
        if is_news := step.labels is not None and step.labels is best.labels:
            labels = best.clusters.take(places).take(problem.groups.of)
            energy = problem.energy(labels)
        bound, is_closed = problem.true_bound(int(best.bound)), best.is_closed(problem.integral)
        if best.labels is not None:
            bound = max(bound, problem.bound_below(energy, int(best.energy - best.bound)))
        optimal = is_closed and energy - bound <= problem.slack(energy)  # rounding to units may have hidden a gap
        shown = problem.shaped(labels) if is_news or optimal else None
        yield Step(shown, energy, energy if optimal else bound, optimal=optimal, solver=step.solver)
        scale = min(abs(energy), energy - problem.negative)
        if optimal or best.is_closed(exactly=True) or (tolerance and energy - bound <= tolerance * scale < math.inf):
            return


class _Search(Incumbent):
    """The best clustering of a graph and its bound, in units, and the methods that improve them."""

    def __init__(self, graph: SignedGraph, floor: int, run: Run) -> None:
        super().__init__(None)
        self.graph, self.floor, self.run = graph, floor, run

    @property
    def clusters(self) -> Array:
        return np.arange(self.graph.n, dtype=NODE) if self.labels is None else self.labels

    @property
    def paid(self) -> float:
        """What the disobeyed edges cost."""
        return self.energy - self.floor

    def is_closed(self, exactly: bool) -> bool:
        return self.labels is not None and self.energy - self.bound <= (0 if exactly else PRECISION * self.paid)

    def steps(self, goes_on: bool, patient: bool) -> Steps:
        conflicts = conflicts_of(self.graph)
        bound, parts = yield from pack_cycles(conflicts, EFFORT)
        self.take(Step(bound=bound))
        yield Step(solver=PACKING)
        yield from self._offer(cycle(self.graph, parts, self.run), MULTILEVEL)
        for seed in range(1, MOST_CYCLES):
            if self.energy - self.bound <= WIDE_GAP * self.paid:
                break
            gain = yield from self._offer(cycle(self.graph, self.clusters, self.run, seed), MULTILEVEL)
            if gain <= SMALL_GAIN * self.paid:
                break
        if goes_on:
            yield from self._fuse()
            yield from self._cut_planes(conflicts, patient)

    def _offer(self, work: Generator[None, None, Array], name: str) -> Generator[Step | None, None, float]:
        """Take the clustering that some work returns, and return the gain."""
        before, labels = self.energy, (yield from work)
        yield self.take(Step(labels, cut_cost(self.graph, labels), solver=name))
        return before - self.energy

    def _fuse(self) -> Steps:
        seed, fruitless = MOST_CYCLES, 0
        while fruitless < FRUITLESS_FUSIONS:
            proposal = yield from cycle(self.graph, None, self.run, seed := seed + 1)
            gain = yield from self._offer(fused(self.graph, self.clusters, proposal, self.run), FUSION)
            fruitless = 0 if gain > SMALL_GAIN * (self.energy - self.bound) else fruitless + 1

    def _cut_planes(self, conflicts: Conflicts, patient: bool) -> Steps:
        planes, goes_on = CuttingPlanes(conflicts, self.graph.seeded, self.run, patient), True
        while goes_on:
            goes_on = yield from planes.tighten(self.energy)
            yield self.take(Step(bound=planes.bound, solver=PLANES))
            proposal = yield from cycle(self.graph, parts_under(conflicts, planes.shares < 0.25), self.run)
            yield from self._offer(fused(self.graph, self.clusters, proposal, self.run), PLANES)
