"""Elimination where the edges form a forest: from the leaves to the roots and back, without a table for each edge.

A site's *belief* is the least cost of its subtree, for each of its labels. Under a convex cost the best label of a
child never falls as its parent's rises, so bisection finds them all (Aggarwal and others, 1987); a cap adds one
candidate. That needs no rounding to integers, as the vector convolutions of message passing do.
"""

import math
from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from minergy._arrays import Array, for_kernel
from minergy._jit import inline, kernel, unsigned
from minergy._run import Run
from minergy.model import Model
from minergy.model.blocks import block_weights
from minergy.model.costs import BLOCK, read
from minergy.model.factor_graph.domains import edge_blocks
from minergy.model.factor_graph.tables import join
from minergy.solvers.search.buckets import Sums
from minergy.topology import Topology

BUDGET = 1 << 27  # table entries between yields


class Forest(NamedTuple):
    """The flat sites that take part, and the edges between them, each after all those of its child.

    `real` is true at those edges' slots. An edge's arc is twice its rank among them, plus 1 if its child is its second
    end.
    """

    sites: Array
    real: Array
    children: Array
    parents: Array
    arcs: Array
    weights: Array


class Pairs(NamedTuple):
    """An edge costs its weight times `entries[starts[edge] + stride * child's label + parent's label]`.

    If the stride is -1, these are a convex function of the difference up to `reach`, and the first entry beyond it.
    """

    entries: Array
    starts: Array
    stride: int
    reach: int


def find_forest(model: Model, run: Run) -> Generator[None, None, Forest | None]:
    """The edges that have a weight, or None if they close a cycle."""
    topology, found, count = model.topology, [], 0
    size = topology.size if topology.mask is None else int(np.count_nonzero(topology.mask))
    with run.reserve(math.prod(topology.edge_shape) + 16 * size, "elimination") as memory:
        real = topology.edge_mask()
        for block in topology.edge_blocks(BLOCK):
            weights = block_weights(model, block)
            here = real[block.slots]
            here &= weights != 0
            if (count := count + int(np.count_nonzero(here))) >= size:  # a forest has fewer edges than sites
                return None
            found.append(np.broadcast_to(weights, here.shape)[here])
            yield
        memory.resize(real.size + 128 * size)
        return (yield from _rooted(topology, size, real, join(found, np.float64)))


def _rooted(topology: Topology, size: int, real: Array, weights: Array) -> Generator[None, None, Forest | None]:
    """Order the edges from the leaves inwards, by taking off leaves. Edges that are left over lie on cycles."""
    count = len(weights)
    slots, sites = np.flatnonzero(real), np.arange(size) if topology.mask is None else np.flatnonzero(topology.mask)
    ends, (degrees, sums) = np.empty(2 * count, np.int64), np.zeros((2, size), np.int64)
    for start in range(0, count, BLOCK):
        yield
        some = np.stack(topology.edge_ends(slots[start : start + BLOCK]), axis=1).ravel()
        some = some if topology.mask is None else np.searchsorted(sites, some)
        ends[2 * start : 2 * (start + BLOCK)] = some
        np.add.at(degrees, some, 1)
        np.add.at(sums, some, 2 * start + np.arange(len(some)))
    children, parents, arcs = np.empty((3, count), np.int64)
    forest = Forest(sites, real.ravel(), children, parents, arcs, np.empty(count))
    leaves, done = np.flatnonzero(degrees == 1), 0
    while len(leaves):
        yield
        done, used = _peel(forest, ends, weights, degrees, sums, leaves, done, BLOCK)
        leaves = leaves[used:]
    return forest if done == count else None


@kernel
def _peel(
    forest: Forest, ends: Array, weights: Array, degrees: Array, sums: Array, leaves: Array, done: int, budget: int
) -> tuple[int, int]:
    """Take off each leaf, and put its parent in its place. Returns the edges done and the leaves used up.

    `sums` adds up the arcs that start at each site, so at a leaf it is the one that is left.
    """
    i, stop = 0, done + budget
    while i < len(leaves) and done < stop:
        child = leaves[i]
        if degrees[child] == 1:
            arc = sums[child]
            leaves[i] = parent = ends[arc ^ 1]
            degrees[child], degrees[parent], sums[parent] = 0, degrees[parent] - 1, sums[parent] - (arc ^ 1)
            forest.children[done], forest.parents[done] = child, parent
            forest.arcs[done], forest.weights[done] = arc, weights[arc >> 1]
            done += 1
        else:
            i += 1
    return done, i


def count_entries(model: Model, forest: Forest) -> int:
    """About how many sums of a belief and a pairwise cost it takes."""
    size = model.n_labels
    convex = int(np.count_nonzero(forest.weights > 0)) if model.pairs.distance else 0
    return size * (convex * size.bit_length() + (len(forest.weights) - convex) * size)


def footprint(model: Model, forest: Forest) -> int:
    """About the bytes that it takes to solve it."""
    size = model.n_labels
    tables = 0 if model.pairs.distance else len(forest.arcs) if model.pairs.per_edge else 2
    blocks = 8 * min(BLOCK, size * len(forest.sites))
    return forest.real.size + (8 * size + 132) * len(forest.sites) + 16 * tables * size**2 + blocks


def _beliefs(model: Model, forest: Forest) -> Generator[None, None, tuple[Array, float]]:
    """The unary costs that `fixed` leaves, less each site's least, and the sum of the negative least ones.

    A huge cost that a site cannot avoid would otherwise round away those of all sites between it and the root.
    """
    mask, size = model.topology.mask, model.n_labels
    beliefs, done, negative = np.empty((len(forest.sites), size)), 0, 0.0
    for window in model.topology.site_blocks(BLOCK // size + 1):
        costs = read(model.unary, window)
        costs = costs.reshape(-1, size) if mask is None else costs[mask[window]]
        rows = beliefs[(part := slice(done, done := done + len(costs)))]
        fixed = np.full(len(costs), -1) if model.fixed is None else model.fixed.flat[forest.sites[part]]
        chosen, held = costs.argmin(axis=1), np.flatnonzero(fixed >= 0)
        chosen[held] = fixed[held]
        least = costs.take(size * np.arange(len(costs)) + chosen)[:, None]
        if costs.dtype.kind == "f":
            with np.errstate(over="ignore"):
                np.subtract(costs, least, out=rows, dtype=np.float64)
        else:  # exact, however far apart they lie
            np.subtract(costs, least, out=rows, dtype=np.uint64, casting="unsafe")
        negative += least.clip(max=0).sum(dtype=np.float64)
        rows[held] = np.inf
        rows[held, fixed[held]] = 0
        yield
    return beliefs, float(negative)


def _pairs(model: Model, forest: Forest) -> Generator[None, None, tuple[Pairs, float]]:
    """The pairwise costs, and the sum of the edges' negative least entries."""
    size, count = model.n_labels, len(forest.arcs)
    if distance := model.pairs.distance:
        tables = distance(np.arange(-size, size), np.array(0))[None, None].astype(np.float64)
        which, starts, stride = np.zeros(count, np.int64), np.full(count, size), -1
        reach = int(np.count_nonzero(tables[0, 0, size + 1 :] < tables[0, 0, 0]))
    else:
        if not model.pairs.per_edge:
            tables, which = np.array([table := model.pairs.tables(), table.T], np.float64), forest.arcs & 1
        else:
            tables, which = (yield from _own_tables(model, forest)), forest.arcs >> 1
        starts, stride, reach = which * size**2, size, 0
    low = tables.min(axis=(1, 2))[which] if model.pairwise_extent.low < 0 else np.zeros(count)
    if (repelling := forest.weights < 0).any():
        low = np.where(repelling, tables.max(axis=(1, 2))[which], low)
    negative = repelling != (low < 0)
    with np.errstate(over="ignore"):
        return Pairs(for_kernel(tables.ravel()), starts, stride, reach), float(forest.weights[negative] @ low[negative])


def _own_tables(model: Model, forest: Forest) -> Generator[None, None, Array]:
    """The edges' tables in the order of their slots, each with the child's label first."""
    tables, done = np.empty((len(forest.arcs), model.n_labels, model.n_labels)), 0
    real, flipped = forest.real.reshape(model.topology.edge_shape), np.empty((len(tables), 1, 1), bool)
    flipped[forest.arcs >> 1, 0, 0] = forest.arcs & 1
    for block in edge_blocks(model):
        yield
        costs = model.pairs.tables(block.slots)[real[block.slots]]
        part = slice(done, done := done + len(costs))
        tables[part] = costs
        np.copyto(tables[part], costs.swapaxes(1, 2), where=flipped[part])
    return tables


@inline
def _weighed(weight: float, cost: float) -> float:
    return weight * cost if cost else 0.0


@inline
def _by_rows(pairs: Pairs, start: int, weight: float, beliefs: Array, child: int, message: Array) -> None:
    for j in range(len(message)):
        message[unsigned(j)] = np.inf
    for i in range(len(message)):
        belief, row = beliefs[child, i], start + i * pairs.stride
        for j in range(len(message) if belief < np.inf else 0):
            cost, least = belief + _weighed(weight, pairs.entries[unsigned(row + j)]), message[unsigned(j)]
            message[unsigned(j)] = cost if cost < least else least


@inline
def _by_bisection(pairs: Pairs, weight: float, beliefs: Array, child: int, message: Array, best: Array) -> None:
    """`best` lies one place on, between two bounds."""
    size, capped, step = len(message), np.inf, 1
    for i in range(size):
        capped = min(capped, beliefs[child, unsigned(i)])
    capped += _weighed(weight, pairs.entries[0])
    while 2 * step <= size:
        step *= 2
    best[0], best[size + 1] = 0, size - 1
    while step:
        for j in range(step - 1, size, 2 * step):
            least, label = np.inf, j
            low, high = best[unsigned(j + 1 - step)], best[unsigned(min(j + step, size) + 1)]
            for i in range(max(low, j - pairs.reach), min(high, j + pairs.reach) + 1):
                cost = beliefs[child, unsigned(i)] + _weighed(weight, pairs.entries[unsigned(size + j - i)])
                least, label = (cost, i) if cost < least else (least, label)
            message[unsigned(j)], best[unsigned(j + 1)] = min(least, capped), label
        step >>= 1


@kernel
def _upward(
    forest: Forest, pairs: Pairs, beliefs: Array, message: Array, best: Array, sums: Sums, start: int, stop: int
) -> None:
    """Each message counts from its least entry. A running total would round away the small costs further up."""
    for edge in range(start, stop):
        child, parent, weight = forest.children[edge], forest.parents[edge], forest.weights[edge]
        if pairs.stride < 0 < weight < np.inf and len(message) > 32:  # below, whole rows in vectors are quicker
            _by_bisection(pairs, weight, beliefs, child, message, best)
        else:
            _by_rows(pairs, pairs.starts[edge], weight, beliefs, child, message)
        low, high = np.inf, 0.0
        for j in range(len(message)):
            low = min(low, message[unsigned(j)])
        low = low if abs(low) < np.inf else 0.0
        for j in range(len(message)):
            rise = message[unsigned(j)] - low
            beliefs[parent, unsigned(j)] += rise
            high = max(high, rise if rise < np.inf else 0.0)
        sums.sizes[parent] += high
        sums.counts[parent] += 1


@kernel
def _downward(forest: Forest, pairs: Pairs, beliefs: Array, choices: Array, start: int, stop: int) -> None:
    for edge in range(stop - 1, start - 1, -1):
        child, column, least = forest.children[edge], pairs.starts[edge] + choices[forest.parents[edge]], np.inf
        for i in range(beliefs.shape[1]):
            cost = beliefs[child, i] + _weighed(forest.weights[edge], pairs.entries[column + i * pairs.stride])
            if cost < least:
                least, choices[child] = cost, i


def solve_forest(model: Model, forest: Forest) -> Generator[None, None, tuple[Array, float, Sums]]:
    """Optimal labels, the lowest on ties, the sum of all terms' negative least entries, and what was rounded."""
    size, count = model.n_labels, len(forest.arcs)
    beliefs, at_sites = yield from _beliefs(model, forest)
    pairs, at_edges = yield from _pairs(model, forest)
    step = BUDGET // (size + 16) ** 2 + 1
    spans = [(start, min(start + step, count)) for start in range(0, count, step)]
    message, best = np.empty(size), np.empty(size + 2, np.int64)
    sums = Sums(np.zeros(len(beliefs)), np.ones(len(beliefs)))  # the edge to the parent is added too
    for span in spans:
        yield
        _upward(forest, pairs, beliefs, message, best, sums, *span)
    choices = beliefs.argmin(axis=1)  # right at the roots
    for span in reversed(spans):
        yield
        _downward(forest, pairs, beliefs, choices, *span)
    labels = np.full(model.topology.size, -1, np.int32)
    labels[forest.sites] = choices
    return labels.reshape(model.topology.shape), at_sites + at_edges, sums
