"""PyMaxflow's expansion and swap on grids.

`unary` has shape (*shape, L). Neighbours along an axis pay `binary[later label, earlier label]`.
"""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from minergy._arrays import Array, Number, as_numbers, exact_sum
from minergy.compat._moves import descend, move_once, scalar
from minergy.compat.maxflow.graph import Graph, GraphFloat, GraphInt
from minergy.flow.engine import Engine
from minergy.model import Model
from minergy.model.costs import add_up, read
from minergy.solvers import Expansion, Swap
from minergy.solvers.moves.builder import EXPAND, SWAP, Move
from minergy.solvers.moves.descent import Descent
from minergy.topology import Grid, Topology

Outcome = tuple[Number, GraphInt | GraphFloat]


def aexpansion_grid(
    unary: ArrayLike, binary: ArrayLike, max_cycles: int | None = None, labels: Array | None = None
) -> Array:
    """Labels from at most `max_cycles` cycles of expansions. `labels` is the start, and is overwritten."""
    return _minimized(Expansion, unary, binary, max_cycles, labels)


def abswap_grid(
    unary: ArrayLike, binary: ArrayLike, max_cycles: int | None = None, labels: Array | None = None
) -> Array:
    """Labels from at most `max_cycles` cycles of swaps. `labels` is the start, and is overwritten."""
    return _minimized(Swap, unary, binary, max_cycles, labels)


def energy_of_grid_labeling(unary: ArrayLike, binary: ArrayLike, labels: ArrayLike) -> Any:
    """The energy of the labels, as a NumPy scalar."""
    return scalar(_model(unary, binary).energy(labels))


def aexpansion_grid_step(alpha: int, D: Array, V: Array, labels: Array) -> Outcome:
    """Make the best expansion of `alpha` in `labels`. Returns the new energy, and the graph that was cut."""
    model = _model(D, V)
    descent = move_once(model, labels, Move(EXPAND, alpha, alpha))
    return _outcome(model.score(labels), descent, labels != alpha, mirrored=False)


def abswap_grid_step(alpha: int, beta: int, D: Array, V: Array, labels: Array) -> Outcome:
    """Make the best swap of `alpha` and `beta` in `labels`.

    Returns the part of the new energy that involves sites with these labels, and the graph that was cut.
    """
    model = _model(D, V)
    descent = move_once(model, labels, Move(SWAP, alpha, beta))
    moving = (labels == alpha) | (labels == beta)
    sites, now = np.flatnonzero(moving), labels.astype(np.intp)
    parts = [read(model.unary).take(sites * model.n_labels + now.take(sites))]
    for edges in model.topology.edge_blocks(2**20):
        involved = np.flatnonzero(moving[edges.tails] | moving[edges.heads])
        parts.append(np.asarray(V).take((now[edges.heads] * model.n_labels + now[edges.tails]).take(involved)))
    return _outcome(add_up(map(exact_sum, parts)), descent, labels == alpha, mirrored=alpha > beta)


def _outcome(energy: Number, descent: Descent, segments: Array, mirrored: bool) -> Outcome:
    """`mirrored` says that the segments have the cut's two sides exchanged."""
    fill = partial(_add_residual, descent.engine, descent.topology, descent.units.scale, energy, mirrored)
    return energy, Graph[float if isinstance(energy, float) else int]._already_cut(segments, fill)


def _add_residual(
    engine: Engine | None, grid: Topology, scale: float, energy: Number, mirrored: bool, graph: GraphInt | GraphFloat
) -> None:
    """What the maximum flow has left of a move's capacities, and a path that carries the value of that flow."""
    nodes = np.arange(grid.size)
    graph.add_grid_tedges(nodes[:1], energy, energy)
    if engine is not None:
        slots, tails, heads = grid.edge_list()
        flow = engine.flow.astype(np.int64)
        along, against = ((room / scale).take(slots) for room in (engine.capacity - flow, engine.reverse + flow))
        balance = engine.excess / scale
        if mirrored:
            along, against, balance = against, along, -balance
        graph.add_edges(tails, heads, along, against)
        graph.add_grid_tedges(nodes, balance.clip(min=0), (-balance).clip(min=0))


def _model(unary: ArrayLike, binary: ArrayLike) -> Model:
    costs = as_numbers(unary, "unary")
    return Model(Grid(costs.shape[:-1]), costs, as_numbers(binary, "binary").T)


def _minimized(
    method: type[Expansion | Swap], unary: ArrayLike, binary: ArrayLike, cycles: int | None, labels: Array | None
) -> Array:
    costs = as_numbers(unary, "unary")
    model = _model(costs, binary)
    if cycles is not None and cycles <= 0:
        found = costs.argmin(axis=-1) if labels is None else labels
    else:
        found = descend(model, method(cycles=cycles), labels)
    if labels is None:
        return found.astype(np.int8 if costs.shape[-1] <= 127 else np.int64)
    labels[...] = found
    return labels
