"""Which energies are submodular, as they stand or once each site's labels are put in another order.

`tables.py` looks at single tables. The problem of finding an order that suits them all is from Schlesinger, "Exact
solution of permuted submodular MinSum problems", 2007.
"""

import math
from collections.abc import Generator, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from minergy._arrays import Array, Number, first
from minergy._finish import finish
from minergy.model.blocks import by_rows, real_weights, row_blocks
from minergy.model.costs import BLOCK, locate, read, weigh
from minergy.model.memo import once
from minergy.model.model import Model
from minergy.model.potentials import Distance, Linear, Potts, Quadratic
from minergy.model.tables import ROUNDING, permuted, signs, sorting_keys, wide
from minergy.topology.base import EdgeBlock
from minergy.topology.components import two_colours
from minergy.topology.constructors.geometry import changes, pair_keys, pairs_of, sort_keys
from minergy.topology.parts import gather
from minergy.topology.sums import add_rows

ON_EDGES = "topology", "pairwise", "weights"
"""What a finding about the edges alone depends on."""

_SMALL = 2**20  # entries in all tables, up to which no shortcut is taken


class PairTables(NamedTuple):
    """A model's edges with one weighted table for each pair of sites, and its unaries with the self-loops added."""

    unary: Array
    tails: Array
    heads: Array
    tables: Array


@once(*ON_EDGES)
def scaled_distance(model: Model) -> tuple[Distance, Number] | None:
    """A distance and a positive factor whose product is the pairwise costs, even where those are given as a table."""
    pairs, count = model.pairs, model.n_labels
    if pairs.distance is not None:
        return pairs.distance, 1
    if pairs.per_edge or count < 2 or not 0 < (factor := (table := pairs.tables())[0, 1].item()) < math.inf:
        return None
    cap = table.max().item() / factor
    for distance in (Potts(), Linear(cap), Quadratic(cap)) if cap < 2**31 and cap % 1 == 0 else ():
        if np.array_equal(weigh(distance.table(count), np.array(factor)), table):
            return distance, factor
    return None


@once(*ON_EDGES)
def convex_profile(model: Model) -> Array | None:
    """The pairwise costs at distances 0 to L - 1, if they are convex in a - b, symmetric, and no weight is negative."""
    if model.weights_extent.low < 0 or model.pairwise_extent.infinite:
        return None
    if (costs := model.pairs.by_difference()) is None or not np.array_equal(costs, costs[::-1]):
        return None
    costs = wide(costs)
    return costs[model.n_labels - 1 :] if is_convex(costs) else None


def is_convex(costs: Array) -> bool:
    """Whether all rows are convex along the last axis, up to rounding. Only their ends may hold inf."""
    if costs.dtype.kind != "f":
        slopes = np.diff(costs.astype(np.int32 if costs.itemsize < 4 else np.int64, copy=False))
        return bool((slopes[..., 1:] >= slopes[..., :-1]).all())
    costs = costs.astype(np.float64, copy=False)
    finite, middle = costs < np.inf, costs[..., 1:-1]
    if (finite[..., 0] + (finite[..., 1:] > finite[..., :-1]).sum(axis=-1) > 1).any():
        return False
    with np.errstate(invalid="ignore"):
        return not (costs[..., 2:] + costs[..., :-2] - 2 * middle < -ROUNDING * abs(middle)).any()


@once(*ON_EDGES)
def frustrated_edge(model: Model) -> int | None:
    """The slot of an edge whose weighted table is not submodular in the labels' own order; None if there is none."""
    if convex_profile(model) is not None:
        return None
    shared = None if model.pairs.per_edge else signs(model.pairs.tables())
    for block, weights in _weighted_blocks(model):
        up, down = shared or signs(model.pairs.tables(block.slots))
        bad = ((weights > 0) & ~up) | ((weights < 0) & ~down)
        if (hard := weights == np.inf).any():  # such a weight only tells the table's zeros from the rest
            bad = np.where(hard, ~signs(weigh(np.array(np.inf), model.pairs.tables(block.slots)))[0], bad)
        if bad.any():
            return int(np.ravel_multi_index(locate(block.slots, first(bad)), model.topology.edge_shape))
    return None


def submodular_order(model: Model) -> Array | None:
    """An order of each site's labels that makes all edges submodular; None if there is none.

    Edges between the same two sites are summed first. A large model is turned down as soon as one table has no
    order of its own, and so is a model whose tables hold inf, unless it is submodular as it stands.

    Returns
    -------
    order : (*shape, L), where order[p] lists the labels of site p from lowest to highest. Its reverse serves as well.

    Examples
    --------
    >>> from minergy import Grid, Linear
    >>> submodular_order(Model(Grid(2), np.zeros((2, 3)), Linear().table(3)[[1, 0, 2]])).tolist()
    [[2, 0, 1], [2, 1, 0]]
    """
    return _submodular_order(model.refreshed())


@once(*ON_EDGES)
def _submodular_order(model: Model) -> Array | None:
    shape, count = model.unary.shape, model.n_labels
    if (slot := frustrated_edge(model)) is None:
        return np.broadcast_to(np.arange(count), shape)
    if model.pairwise_extent.infinite or model.weights_extent.infinite:
        return None
    is_large = math.prod(model.topology.edge_shape) * count**2 > _SMALL
    if not _each_has_order(model, slot) and (is_large or not _repeats_pairs(model)):
        return None
    _, tails, heads, tables = finish(pair_tables(model))
    if not (coupled := ~np.logical_and(*signs(tables))).all():
        tails, heads, tables = tails[coupled], heads[coupled], tables[coupled]
    sites, keys = np.concatenate([tails, heads]), sorting_keys(tables).reshape(-1, count)
    # Two keys of one site rise together or against each other. Their covariance tells which.
    reference, sums = np.zeros((2, model.topology.size, count))
    reference[sites] = keys
    against = (np.einsum("ek,ek->e", keys, reference.take(sites, axis=0)) < 0).reshape(2, -1)
    if (flips := finish(two_colours(model.topology.size, tails, heads, against[0] != against[1]))) is None:
        return None
    keys *= np.where(against.ravel() != flips[sites], -1.0, 1.0)[:, None]
    add_rows(sums, sites, keys)
    order = np.argsort(sums, axis=1, kind="stable")
    passed = by_rows(lambda some, p, q: signs(permuted(some, order[p], order[q]))[0], tables, tails, heads)
    return order.reshape(shape) if finish(passed).all() else None


def pair_tables(model: Model, dtype: DTypeLike | None = None) -> Generator[None, None, PairTables]:
    """A model's unaries and edges spelled out, with 0 outside the mask; by default in a type that holds them."""
    topology, count, per_edge = model.topology, model.n_labels, model.pairs.per_edge
    given = model.pairs.tables().reshape(-1, count, count)
    slots, tails, heads = topology.edge_list()
    weights = edge_weights(model, slots)
    if dtype is None:
        largest = model.weights_extent.magnitude * model.pairwise_extent.magnitude * topology.degree
        dtype = np.float64 if "f" in (weights.dtype.kind, given.dtype.kind) else np.int64 if largest < 2**63 else object
    unary = read(model.unary).reshape(-1, count)
    unary = unary.astype(np.result_type(unary, dtype), order="C")
    if topology.mask is not None:
        unary[~topology.mask.ravel()] = 0
    yield
    keys, order = sort_keys(pair_keys(tails, heads, topology.size))
    yield
    numbers, (lows, highs) = np.cumsum(changes(keys)) - 1, pairs_of(keys, topology.size).T.astype(np.int64)
    summed = np.zeros((len(lows), count, count), dtype)
    for rows in row_blocks(np.broadcast_to(0, (len(order), count, count))):
        yield
        at, p, q, factors = (array[order[rows]] for array in (slots, tails, heads, weights))
        tables = weigh(factors[:, None, None], given.take(at, axis=0) if per_edge else given).astype(dtype, copy=False)
        add_rows(unary, p[p == q], tables[p == q].diagonal(axis1=1, axis2=2))
        tables[p > q] = tables[p > q].swapaxes(1, 2)
        if len(lows) == len(order):
            summed[rows] = tables
        else:
            add_rows(summed, numbers[rows], tables)
    apart = slice(None) if (lows != highs).all() else lows != highs
    return PairTables(unary, lows[apart], highs[apart], summed[apart])


def edge_weights(model: Model, slots: Array) -> Array:
    """The weights at these slots."""
    weights = model.weights
    return gather(weights, weights.shape, slots) if weights.shape else np.full(len(slots), read(weights))


def _weighted_blocks(model: Model) -> Iterator[tuple[EdgeBlock, Array]]:
    """Blocks of edges and their weights, 0 where there is no edge."""
    for block in model.topology.edge_blocks(max(BLOCK // model.n_labels**2, 1) if model.pairs.per_edge else BLOCK):
        shape = [part.stop - part.start for part in block.slots if isinstance(part, slice)]
        yield block, np.broadcast_to(real_weights(model, block), shape)


def _repeats_pairs(model: Model) -> bool:
    """Whether some edges are loops or share both ends. Tables without an order can then add up to one that has."""
    _, tails, heads = model.topology.edge_list()
    pairs = np.sort(pair_keys(tails, heads, model.topology.size))
    return bool((tails == heads).any() or (pairs[1:] == pairs[:-1]).any())


def _each_has_order(model: Model, slot: int) -> bool:
    """Whether every table has an order of its own. The one at `slot` is the likeliest to have none."""

    def have_order(tables: Array) -> bool:
        orders = (np.argsort(keys, axis=1) for keys in sorting_keys(tables))
        return bool(signs(permuted(tables, *orders))[0].all())

    if not have_order(model.pairs.tables_at(np.array([slot]))):
        return False
    blocks = _weighted_blocks(model) if model.pairs.per_edge else ()
    return all(have_order(model.pairs.tables(block.slots)[weights != 0]) for block, weights in blocks)
