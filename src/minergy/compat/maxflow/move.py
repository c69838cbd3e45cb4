"""One expansion or swap and nothing more, as a cut of a graph that the caller may look at.

Reference: Kolmogorov and Zabih (2004).
"""

import numpy as np

from minergy._arrays import Array, Number
from minergy.compat.maxflow.graph import Graph, GraphFloat, GraphInt
from minergy.model import Model
from minergy.model.costs import read

Outcome = tuple[Number, GraphInt | GraphFloat]
"""The new energy, and the graph that was cut."""


def expand(model: Model, labels: Array, alpha: int) -> Outcome:
    """Make the best expansion of `alpha` in `labels`."""
    return _choose(model, labels, np.full_like(labels, alpha), labels)


def swap(model: Model, labels: Array, alpha: int, beta: int) -> Outcome:
    """Make the best swap of `alpha` and `beta` in `labels`."""
    moving = (labels == alpha) | (labels == beta)
    return _choose(model, np.where(moving, beta, labels), np.where(moving, alpha, labels), labels)


def _choose(model: Model, first: Array, second: Array, out: Array) -> Outcome:
    """Give each site its label in `first` (the source's side) or in `second`, whichever is best for the whole."""
    before, unary = model.energy(out), read(model.unary)
    model.checked_labels(second, "alpha"), model.checked_labels(first, "beta")
    number = float if isinstance(before, float) else int
    graph = Graph[number]()
    ids = graph.add_grid_nodes(out.shape)
    graph.add_grid_tedges(ids, *(np.take_along_axis(unary, side[..., None], -1)[..., 0] for side in (second, first)))
    for block in model.topology.edge_blocks(2**20):
        here, there, sides = block.tails, block.heads, (first, second)
        a, b, c, d = (model.pair_costs(block, p[here], q[there]).astype(number) for p in sides for q in sides)
        graph.add_grid_tedges(ids[here], c, a)
        graph.add_grid_tedges(ids[there], d - c, 0)
        # Where the move is not submodular, this raises one mixed entry: an upper bound, as in truncated expansion.
        graph.add_edges(ids[here], ids[there], np.maximum(b + c - a - d, 0), 0)
    graph.maxflow()
    chosen = np.where(graph.get_grid_segments(ids), second, first)
    after = model.energy(chosen)
    if after <= before:
        out[...] = chosen
    return min(before, after), graph
