"""Submodular tables that hold inf, by the exact penalty method.

Each inf is replaced by a finite cost that keeps the table submodular, and grows with a penalty. Invariant: the
penalised energy equals the true one wherever that is finite. So its minimum is a lower bound, and a minimiser that
meets no inf is a true optimum, and the lowest one if it is the lowest. Otherwise the penalty is raised.

A penalty that is large enough for any model would drown the other costs in rounding. One near the size of the costs
mostly does, and lets a limit on the jump between labels stay a convex prior, which is the fastest kind to cut.
"""

import math

import numpy as np

from minergy._arrays import Array
from minergy.errors import TooLargeError
from minergy.model import Computed, Model
from minergy.model.costs import read, weigh
from minergy.model.hard_constraints import finite_extension
from minergy.model.structure import convex_profile
from minergy.model.terms.spread import Spread
from minergy.solvers.layered.cells import site_windows
from minergy.topology.base import Window

GROWTH = 16
"""The factor from one penalty to the next, and from a typical cost to the first."""


def has_hard_tables(model: Model) -> bool:
    """Whether a weighted table holds inf. An infinite weight on a convex distance needs no penalty."""
    if model.pairwise_extent.infinite:
        return True
    return model.weights_extent.infinite and (model.pairs.distance is None or convex_profile(model) is None)


def penalised(model: Model, penalty: float, weighted: bool = False) -> Model:
    """The model with finite tables, which charge `penalty` for each step into their inf.

    The weights multiply that, unless they go into `weighted` tables, as they must if they hold inf.
    """
    if penalty > 2.0**900:
        raise TooLargeError("the costs are too large beside the weights to enforce the inf in the tables; rescale them")
    weighted |= model.weights_extent.infinite
    if not model.pairs.per_edge and not weighted:
        return model.replace(pairwise=finite_extension(model.pairs.tables(), penalty))

    def tables(window: Window) -> Array:
        slots = window[:-2]
        given = model.pairs.tables(slots)
        if weighted:
            given = weigh(read(model.weights, slots if model.weights.shape else ())[..., None, None], given)
        shape = (*(span.stop - span.start for span in slots), *given.shape[-2:])
        return np.broadcast_to(finite_extension(given, penalty), shape)[..., window[-2], window[-1]]

    computed = Computed((*model.topology.edge_shape, model.n_labels, model.n_labels), np.float64, tables)
    return model.replace(pairwise=computed, weights=1 if weighted else model.weights)


def first_penalty(model: Model, weighted: bool = False) -> float:
    """A power of two that outweighs typical costs. The median ignores huge unaries that stand in for inf."""
    window, mask = next(site_windows(model)), model.topology.mask
    unary = read(model.unary, window)[... if mask is None else mask[window]].astype(np.float64)
    above_least = unary - unary.min(axis=-1, keepdims=True)
    above_least = above_least[(above_least > 0) & (above_least < np.inf)]
    typical = float(np.quantile(above_least, 0.5, method="lower")) if above_least.size else 0.0
    weight, pairwise = model.weights_extent.magnitude, model.pairwise_extent.magnitude
    weighted |= model.weights_extent.infinite
    scale = max(typical, weight * pairwise) if weighted else max(typical / (weight or 1), pairwise)
    return GROWTH * 2.0 ** math.frexp(min(max(scale, model.integral), 2.0**800))[1]


def energy_ceiling(model: Model) -> float:
    """No finite energy is higher."""
    sites, edges = model.topology.size, math.prod(model.topology.edge_shape)
    spreads = sum(term.weights.sum(dtype=float) for term in model.terms if isinstance(term, Spread))
    pairs = model.weights_extent.magnitude * model.pairwise_extent.magnitude
    return float(sites * model.unary_extent.magnitude + edges * pairs + model.n_labels * spreads) * (1 + 2.0**-20)
