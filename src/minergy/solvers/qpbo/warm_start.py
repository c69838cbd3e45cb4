"""A nearly maximal flow as an exact start for the max-flow engine.

Diffusion leaves a little excess everywhere, and each bit would cost the engine an augmenting path. So excess is swept
towards the roots of a breadth-first forest, where opposite signs cancel. That makes the engine's part 10 to 50 times
shorter.
"""

from collections.abc import Generator

import numpy as np

from minergy._arrays import Array
from minergy._jit import inline, kernel
from minergy.solvers.qpbo.ising import Ising
from minergy.solvers.qpbo.persistency import FloatFlow, exact_flow
from minergy.topology import Graph
from minergy.topology.graph import Adjacency

_SPARE_BITS = 6
"""The forest uses the edges that have at least 2**-6 of their capacity left."""


def warm_start(form: Ising, flow: Array, scale: int) -> Generator[None, None, tuple[Ising, Array, Array]]:
    """`scale` times a function on a graph, an exact flow near this one, and the excess that it leaves."""
    graph = form.topology
    assert isinstance(graph, Graph)
    scaled = Ising(graph, form.field * scale, form.coupling * scale, form.constant * scale)
    exact, excess = np.empty_like(scaled.coupling), -scaled.field
    _round_flow(graph.ends, FloatFlow(form.coupling, flow, scale), exact, excess)
    adjacency, (order, place) = graph.adjacency, np.full((2, graph.n), -1, np.int32)
    yield
    _order_by_residual_paths(adjacency, scaled.coupling, exact, order, place)
    yield
    _sweep_excess(adjacency, scaled.coupling, exact, excess, order, place)
    return scaled, exact, excess


@kernel
def _round_flow(ends: Array, flows: FloatFlow, flow: Array, excess: Array) -> None:
    for edge in range(len(flow)):
        flow[edge] = exact_flow(flows, edge)
        excess[ends[2 * edge]] -= flow[edge]
        excess[ends[2 * edge + 1]] += flow[edge] if flows.coupling[edge] > 0 else -flow[edge]


@inline
def _has_room(weight: int, flow: int) -> bool:
    return abs(weight) - abs(flow) > abs(weight) >> _SPARE_BITS


@kernel
def _order_by_residual_paths(adjacency: Adjacency, coupling: Array, flow: Array, order: Array, place: Array) -> None:
    """Breadth-first, over the edges that have room. `place` is the inverse of `order`."""
    first, neighbours = adjacency
    found = done = 0
    for root in range(len(order)):
        if place[root] < 0:
            place[root], order[found], found = found, root, found + 1
        while done < found:
            v, done = order[done], done + 1
            for i in range(first[v], first[v + 1]):
                w, edge = neighbours[i].node, neighbours[i].arc >> 1
                if place[w] < 0 and _has_room(coupling[edge], flow[edge]):
                    place[w], order[found], found = found, w, found + 1


@kernel
def _sweep_excess(
    adjacency: Adjacency, coupling: Array, flow: Array, excess: Array, order: Array, place: Array
) -> None:
    """From the last node to the first, each sends its excess to earlier neighbours, as far as its edges allow.

    Full edges count too: they may lead out of a small tree, whose excess would else be left for the engine.
    """
    first, neighbours = adjacency
    for turn in range(len(order) - 1, -1, -1):
        v = order[turn]
        for i in range(first[v], first[v + 1]):
            w, edge, is_head = neighbours[i].node, neighbours[i].arc >> 1, neighbours[i].arc & 1
            weight, before = coupling[edge], flow[edge]
            if place[w] < turn:
                sign = 1 if weight > 0 else -1
                way = -sign if is_head else 1
                flow[edge] = min(max(before + way * excess[v], -abs(weight)), abs(weight))
                sent = way * (flow[edge] - before)
                excess[v] -= sent
                excess[w] += sign * sent
                if excess[v] == 0:
                    break
