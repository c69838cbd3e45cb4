"""The trivial lower bound of an energy: the sum of each term's own minimum."""

from collections.abc import Iterator
from functools import reduce
from itertools import chain

import numpy as np

from minergy._arrays import Array, Number, exact_sum
from minergy.model import Factor, Model
from minergy.model.blocks import block_weights, edge_block_size, edge_parts, fixed_in, site_parts
from minergy.model.costs import add_up, read, weigh
from minergy.model.memo import once


@once()
def trivial_bound(model: Model) -> Number:
    """It is not rounded down. Label costs, and terms other than a `Factor`, count as 0."""
    factors = (term.table.min().item() for term in model.terms if isinstance(term, Factor))
    return add_up([*_least_unaries(model), *map(exact_sum, _least_pair_costs(model)), *factors])


@once()
def negative_mass(model: Model) -> float:
    """The most that can cancel in a sum of costs, which its rounding is a share of."""
    return -sum(float(costs.sum(dtype=np.float64)) for costs in negative_costs(model))


def negative_costs(model: Model, mildest: bool = False) -> Iterator[Array]:
    """The negative costs of sites and factors, and the lowest or else the mildest of each edge, some at a time."""
    parts = site_parts(model, 1 / 8) if model.unary_extent.low < 0 else ()
    unaries = (read(model.unary, window)[... if real is None else real] for window, real in parts)
    factors = (term.table for term in model.terms if isinstance(term, Factor))
    for costs in chain(unaries, _least_pair_costs(model, mildest), factors):
        if (negative := costs[costs < 0]).size:
            yield negative


def _along_rows(extreme: np.ufunc, rows: Array) -> Array:
    """The minimum or maximum of the last axis. NumPy pays so much per row that short ones are faster by columns."""
    by_columns = rows.shape[-1] <= 8
    return np.asarray(reduce(extreme, np.moveaxis(rows, -1, 0)) if by_columns else extreme.reduce(rows, axis=-1))


def _least_unaries(model: Model) -> Iterator[Number]:
    for window, real in site_parts(model, 1 / 8):
        least = _along_rows(np.minimum, costs := read(model.unary, window))
        if model.pins is not None:
            fixed = fixed_in(model, window, real)
            chosen = np.take_along_axis(costs, fixed[..., None].astype(np.intp), axis=-1)[..., 0]
            least = np.where(fixed >= 0, chosen, least)
        yield exact_sum(least if real is None else least[real])


def _least_pair_costs(model: Model, mildest: bool = False) -> Iterator[Array]:
    """Each edge's least cost, or with `mildest` its negative cost nearest to 0 if it has one."""
    pairs = model.pairs.named

    def extremes(slots: tuple[object, ...] = ()) -> tuple[Array, Array]:
        if distance := pairs.distance:  # its table could be huge
            return np.asarray(0), np.asarray(distance.largest(min(pairs.n_labels, 2) if mildest else pairs.n_labels))
        tables = pairs.tables(slots)
        entries = tables.reshape(*tables.shape[:-2], pairs.n_labels**2)
        if mildest:
            low = _along_rows(np.maximum, np.where(entries < 0, entries, -np.inf))
            high = _along_rows(np.minimum, np.where(entries > 0, entries, np.inf))
            return np.nan_to_num(low, neginf=0), np.nan_to_num(high, posinf=0)
        low = _along_rows(np.minimum, entries)
        return low, _along_rows(np.maximum, entries) if model.weights_extent.low < 0 else low

    shared = None if pairs.per_edge else extremes()
    if shared and shared[0] == 0 and model.weights_extent.low >= 0:
        return
    for block in edge_parts(model, edge_block_size(model) // 8 + 1):
        (low, high), weights = shared or extremes(block.slots), block_weights(model, block)
        shape = np.broadcast_to(0, model.topology.edge_shape)[block.slots].shape
        costs = np.broadcast_to(weigh(weights, np.where(weights < 0, high, low)), shape)
        yield costs if block.real is None else costs[block.real]
