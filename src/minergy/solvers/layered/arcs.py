"""The arcs between the columns of a layered graph, from any submodular table.

Each cell of a site but the first has a node that says "this cell or a higher one". Two cells cost the least that any
of their labels do, which keeps the table submodular. Each mixed second difference of that table is the capacity of one
arc, directed so that it is cut only when the labels lie apart. What is left of the table depends on one label at a
time, and goes to the cells' own costs.

Schlesinger and Flach, "Transforming an arbitrary MinSum problem into a binary one", 2006.
"""

from typing import Any, NamedTuple

import numpy as np

from minergy._arrays import Array
from minergy._jit import inline, kernel, signed
from minergy.solvers.layered.cells import Cells

Span = tuple[Any, Any]
"""The first and last label of a cell."""

_BUDGET = 4_000_000  # table entries between two pauses


class Edges(NamedTuple):
    """Edges, whose costs are distance ** `power`, else `tables` (one, or one each), else `profile` by distance.

    Beyond an edge's `reach` its profile goes on in a straight line, which needs no arcs and never overstates.
    `tilts` is empty, or has an m for each edge: at a difference t of labels it then costs |t| - m t, or (t - m)².
    """

    tails: Array
    heads: Array
    weights: Array
    tables: Array
    profile: Array
    power: int
    reach: Array
    tilts: Array


class Arcs(NamedTuple):
    """Edge e gives the arcs first[e]..first[e + 1], sorted by their ends. `flow` is what they carry already."""

    first: Array
    ends: Array
    flow: Array


class Capacities(NamedTuple):
    """What `write_arcs` fills in.

    Attributes
    ----------
    capacity, reverse : per arc, the residual capacity along it and against it.
    costs : per cell, its unary cost plus its share of the tables.
    outflow : per cell, the flow that its node sends along the arcs already.
    through : per site, the capacity of all its arcs.
    """

    capacity: Array
    reverse: Array
    costs: Array
    outflow: Array
    through: Array


@inline
def _span(cells: Cells, cell: int) -> Span:
    return cells.start[np.uint64(cell)], cells.end[np.uint64(cell)]


@inline
def _cost(edges: Edges, edge: int, a: Span, b: Span) -> Any:
    """The least unweighted cost of two cells. Under a negative weight it is that of the negated table."""
    gap = max(a[0] - b[1], b[0] - a[1], 0)
    if edges.tilts.size:
        tilt, above, below = edges.tilts[edge], a[0] - b[1], b[0] - a[1]
        gap = max(above * (1 - tilt), below * (1 + tilt), 0) if edges.power == 1 else max(above - tilt, below + tilt, 0)
    if edges.power:
        return gap if edges.power == 1 else gap * gap
    if edges.tables.size == 0:
        within = signed(min(gap, edges.reach[edge]))
        return edges.profile[within] + (gap - within) * (edges.profile[within] - edges.profile[max(within - 1, 0)])
    table, sign = edge if len(edges.tables) > 1 else 0, 1 if edges.weights[edge] >= 0 else -1
    least = sign * edges.tables[table, signed(a[0]), signed(b[0])]
    for i in range(signed(a[0]), signed(a[1]) + 1):
        for j in range(signed(b[0]), signed(b[1]) + 1):
            least = min(least, sign * edges.tables[table, i, j])
    return least


@inline
def _times(weight: Any, amount: Any) -> Any:
    """A product in which inf times 0 is 0."""
    return weight * amount if amount != 0 else amount


@inline
def _last_below(cells: Cells, cell: int, stop: int, level: Any) -> int:
    """The last cell from `cell` up to `stop` that starts below `level`, or else `cell`."""
    while cell + 1 < stop and _span(cells, cell + 1)[0] < level:
        cell += 1
    return cell


@inline
def _find_slopes(edges: Edges, cells: Cells, edge: int, at_tail: Array, at_head: Array) -> None:
    """What each step up a column costs beyond its arcs to the other column's lower nodes.

    That is the cost of the step while the other site has its highest lower cell. Subtracting the arcs one by one
    would give the same, but with the rounding of far larger costs.
    """
    u, v = edges.tails[edge], edges.heads[edge]
    a0, a1, b0, b1 = cells.first[u], cells.first[u + 1], cells.first[v], cells.first[v + 1]
    below = b0
    for a in range(a0 + 1, a1):
        below = _last_below(cells, below, b1, _span(cells, a)[0])
        head = _span(cells, below)
        at_tail[a] = _cost(edges, edge, _span(cells, a), head) - _cost(edges, edge, _span(cells, a - 1), head)
    below = a0
    for b in range(b0 + 1, b1):
        below = _last_below(cells, below, a1, _span(cells, b)[0])
        tail = _span(cells, below)
        at_head[b] = _cost(edges, edge, tail, _span(cells, b)) - _cost(edges, edge, tail, _span(cells, b - 1))


@inline
def _add_slopes(costs: Array, slopes: Array, start: int, stop: int, weight: Any) -> None:
    """Sum a column's slopes into its costs. The sums are first shifted to a least of 0, since the weight may be inf.

    They run outwards from about their least, as a sum that came down a steep prior would round away the small steps.
    """
    slopes[start] = 0
    foot, height, lowest = start, slopes[start], slopes[start]
    for cell in range(start + 1, stop):
        height += slopes[cell]
        if height < lowest:
            foot, lowest = cell, height
    height = lowest = slopes[start]
    for cell in range(foot, start - 1, -1):
        slopes[cell], height = height, height - slopes[cell]
        lowest = min(lowest, slopes[cell])
    for cell in range(foot + 1, stop):
        slopes[cell] += slopes[cell - 1]
        lowest = min(lowest, slopes[cell])
    for cell in range(start, stop):
        costs[cell] += _times(weight, slopes[cell] - lowest)


@inline
def _old_flow(old: Arcs, arc: int, stop: int, tail: int, head: int, zero: Any) -> tuple[int, Any]:
    """Advance through an edge's old arcs to the one between two nodes. Returns that place, and its flow or 0."""
    while arc < stop and (old.ends[arc, 0], old.ends[arc, 1]) < (tail, head):
        arc += 1
    return arc, old.flow[arc] if arc < stop and old.ends[arc, 0] == tail and old.ends[arc, 1] == head else zero


@kernel
def write_arcs(
    edges: Edges, cells: Cells, arcs: Arcs, out: Capacities, old: Arcs, at_tail: Array, at_head: Array, edge: int
) -> int:
    """Write the arcs of some edges from `edge` on, or only count them if `out` is empty. Returns the next edge.

    Arcs that are also in `old` take over its flow. `at_tail` and `at_head` are scratch space, one entry per cell.
    """
    writing, budget = out.costs.size > 0, _BUDGET
    while edge < len(edges.tails) and budget > 0:
        u, v, weight, arc = edges.tails[edge], edges.heads[edge], abs(edges.weights[edge]), arcs.first[edge]
        a0, a1, b0, b1 = cells.first[u], cells.first[u + 1], cells.first[v], cells.first[v + 1]
        old_arc, old_stop = (old.first[edge], old.first[edge + 1]) if old.first.size else (0, 0)
        if writing:
            _find_slopes(edges, cells, edge, at_tail, at_head)
        near, straight = b0 + 1, edges.reach[edge] - 1
        for a in range(a0 + 1, a1 if weight else 0):
            under, over = _span(cells, a - 1), _span(cells, a)
            while near < b1 and under[0] - _span(cells, near)[1] >= straight:
                near += 1
            for b in range(near, b1):
                left, right = _span(cells, b - 1), _span(cells, b)
                if left[0] - over[1] >= straight:
                    break
                budget -= 1
                rise = _cost(edges, edge, over, left) - _cost(edges, edge, under, left)
                mixed = rise + (_cost(edges, edge, under, right) - _cost(edges, edge, over, right))
                if mixed > 0 and writing:
                    # The arc leads from the higher node to the lower. Nodes at one level share it both ways.
                    zero = mixed - mixed
                    along = mixed if over[0] > right[0] else zero
                    if over[0] == right[0]:
                        along = min(max(rise, zero), mixed)
                        at_tail[a] -= along
                        at_head[b] -= mixed - along
                    tail, head = a - u - 1, b - v - 1  # the first cell of each site has no node
                    capacity, reverse = _times(weight, along), _times(weight, mixed - along)
                    old_arc, flow = _old_flow(old, old_arc, old_stop, tail, head, zero)
                    flow = min(max(flow, -reverse), capacity)
                    arcs.ends[arc, 0], arcs.ends[arc, 1], arcs.flow[arc] = tail, head, flow
                    out.capacity[arc], out.reverse[arc] = capacity - flow, reverse + flow
                    out.outflow[a] += flow
                    out.outflow[b] -= flow
                    out.through[u] += capacity + reverse
                    out.through[v] += capacity + reverse
                arc += mixed > 0
        if writing and weight:
            _add_slopes(out.costs, at_tail, a0, a1, weight)
            _add_slopes(out.costs, at_head, b0, b1, weight)
        edge, budget = edge + 1, budget - (a1 - a0) - (b1 - b0) - edges.tables.shape[1] ** 2
        arcs.first[edge] = arc
    return edge


@kernel
def chosen_costs(edges: Edges, cells: Cells, chosen: Array, out: Array) -> None:
    """The cost of each edge, given a cell for each site."""
    for edge in range(len(out)):
        cost = _cost(edges, edge, _span(cells, chosen[edges.tails[edge]]), _span(cells, chosen[edges.heads[edge]]))
        out[edge] = _times(abs(edges.weights[edge]), cost) if edges.weights[edge] else 0
