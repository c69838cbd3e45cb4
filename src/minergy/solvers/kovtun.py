"""`kovtun`: labels that hold in every optimum, from one cut per label against all others.

With z_p = 1 for "x_p is a", a submodular function g of z is built so that turning any set of sites to a changes the
energy by no more than it changes g. Where the lowest minimiser of g has z_p = 1, every optimum has x_p = a.

Kovtun, "Partial optimal labeling search for a NP-hard subclass of (max, +) problems", 2003.
"""

import math
from collections.abc import Generator
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from minergy._arrays import Array, Number
from minergy.model import Model, Potts
from minergy.model.blocks import block_weights
from minergy.model.costs import BLOCK, read, weigh
from minergy.solvers.base import Job, Solver, Step, Steps, extras_obstacle
from minergy.solvers.common import hub_rounding, largest_cost, overflow_obstacle
from minergy.solvers.incumbent import best_of
from minergy.solvers.mincut.cut import MinCut
from minergy.solvers.rerun import with_margin


@dataclass(frozen=True)
class Kovtun(Solver):
    """Any pairwise model. It proves much where unary costs are decisive; other sites keep their initial labels.

    Examples
    --------
    >>> from minergy import Grid, Model, minimize
    >>> result = minimize(Model(Grid(3), [[0, 9, 9], [5, 5, 5], [9, 9, 0]], weights=2), Kovtun())
    >>> result.proven.tolist()
    [True, False, True]
    """

    name: ClassVar[str] = "kovtun"

    def obstacle(self, model: Model) -> str | None:
        return extras_obstacle(model) or overflow_obstacle(model, 63 if _is_potts(model) else 58)

    def loss(self, model: Model) -> float:
        return 0.0  # each of its cuts allows for its own

    def steps(self, model: Model, job: Job) -> Steps:
        topology = model.topology
        labels = model.cheapest_labels() if job.init is None else job.init.copy()
        proven = np.full(topology.shape, model.n_labels == 1)
        if topology.mask is not None:
            proven |= ~topology.mask
        if model.n_labels > 1:
            with job.run.reserve(48 * topology.size + 40 * math.prod(topology.edge_shape), "one-against-all"):
                cheapest, ceiling = _two_cheapest(model), 0 if model.integral else model.score(model.masked(labels))
                for label in range(model.n_labels):
                    auxiliary = yield from _one_against_all(model, label, cheapest)
                    sites = yield from _persistent(auxiliary, ceiling, job._replace(init=None))
                    labels[sites], proven = label, proven | sites
                    if label % 4 == 3:  # not after each, since scoring costs as much as a cut
                        yield Step(labels.copy(), proven=proven)
        yield Step(labels, proven=proven, optimal=bool(proven.all()))


def _persistent(auxiliary: Model, ceiling: Number, job: Job) -> Generator[None, None, Array]:
    """The sites at 1 in the lowest minimiser of g, given an energy that the model's optimum does not exceed.

    That optimum is at least the minimum of g. If it may be too near 0 to hide the rounding, 1 is made dearer by a
    margin that outweighs the rounding, and the sites that take it all the same are safe.
    """
    cut = yield from best_of(auxiliary, MinCut().steps(auxiliary, job), hub_rounding(auxiliary))
    margin = 2 * (cut.energy - cut.bound)
    if not cut.optimal or margin > 2 * auxiliary.precision * max(cut.bound, -ceiling, 0):
        dearer = with_margin(auxiliary, np.ones(auxiliary.topology.shape, np.int8), margin)
        cut = yield from best_of(dearer, MinCut().steps(dearer, job), hub_rounding(dearer))
        if not cut.energy - cut.bound < margin:
            return np.zeros(auxiliary.topology.shape, bool)
    return np.asarray(cut.labels == 1)


class _Cheapest(NamedTuple):
    """Each site's cheapest label, its cost, and that of the next."""

    label: Array
    first: Array
    second: Array


def _one_against_all(model: Model, label: int, cheapest: _Cheapest) -> Generator[None, None, Model]:
    """g. A site's 0 costs what its cheapest other label does."""
    own = read(model.unary, (*(slice(None),) * len(model.topology.shape), label))
    unary = np.stack([np.where(cheapest.label == label, cheapest.second, cheapest.first), own], axis=-1)
    fixed = None if model.fixed is None else np.where(model.fixed < 0, -1, model.fixed == label)
    pairwise, weights = yield from _edges_of_g(model, label)
    return Model(model.topology, unary, pairwise, weights, fixed=fixed)


def _is_potts(model: Model) -> bool:
    return model.pairs.distance == Potts() and model.weights_extent.low == 0


def _two_cheapest(model: Model) -> _Cheapest:
    shape = model.topology.shape
    best, least = np.empty(shape, np.int32), np.empty((2, *shape), model.unary.dtype)
    for window in model.topology.site_blocks(BLOCK // model.n_labels + 1):
        block = read(model.unary, window)
        best[window], least[(slice(None), *window)] = block.argmin(-1), np.moveaxis(np.sort(block)[..., :2], -1, 0)
    return _Cheapest(best, *least)


def _edges_of_g(model: Model, label: int) -> Generator[None, None, tuple[Any, Any]]:
    """Its pairwise costs and weights. Infinite costs count as more than any finite energy."""
    if _is_potts(model):
        return Potts(), model.weights
    count, topology = model.n_labels, model.topology
    hard = model.pairwise_extent.infinite or model.weights_extent.infinite
    if not model.pairs.per_edge and model.weights_extent.low == 0 and not hard:
        return _against_all(weigh(np.array(1), model.pairs.tables()), label), model.weights
    floating = any(np.dtype(costs.dtype).kind == "f" for costs in (model.pairs, model.weights))
    tables = np.zeros((*topology.edge_shape, 2, 2), np.float64 if floating else np.int64)
    forbidding = 4.0 * (largest_cost(model) or 1) * (topology.size + math.prod(topology.edge_shape))
    for block in topology.edge_blocks(BLOCK // count**2 + 1):
        weights = block_weights(model, block)
        costs = weigh(weights[..., None, None], model.pairs.tables(block.slots))
        if block.real is not None:
            costs = np.where(block.real[..., None, None], costs, 0)
        tables[block.slots] = _against_all(np.minimum(costs, forbidding) if hard else costs, label)
        yield
    return tables, 1


def _against_all(costs: Array, label: int) -> Array:
    """The 2 x 2 tables of g from finite (..., L, L) tables."""
    others = np.delete(np.arange(costs.shape[-1]), label)
    row, column, both = costs[..., label, others], costs[..., others, label], costs[..., label, label]
    first_only, second_only = row.min(axis=-1), column.min(axis=-1)
    saving = np.minimum((first_only[..., None] - row)[..., None, :], (second_only[..., None] - column)[..., None])
    neither = (costs[..., others[:, None], others] + saving).min(axis=(-2, -1))
    neither = np.minimum(neither, first_only + second_only - both)
    return np.stack([neither, second_only, first_only, both], axis=-1).reshape(*both.shape, 2, 2)
