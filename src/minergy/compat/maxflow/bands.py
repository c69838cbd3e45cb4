"""Finds the grid in a list of edges.

Where the ends of the edges differ by only a few distinct steps, the graph is a one-dimensional `Grid` with those steps
as its offsets. That holds for periodic and masked grids, for several in one graph, and for one built edge by edge.
"""

import numpy as np

from minergy._arrays import INT64_MAX, Array, Number, flat_for_kernel
from minergy._jit import kernel
from minergy.compat.maxflow.stencil import SLOTS_PER_EDGE, Edges
from minergy.topology import Grid

MAX_STEPS = 200


def as_bands(parts: list[Edges], size: int) -> tuple[Grid, Array, Array] | None:
    """A grid with its capacities along and against; None if it would be too empty, or a capacity is out of range."""
    flat = [[flat_for_kernel(column) for column in part] for part in parts]
    rows = np.zeros(size, np.int32)
    count = sum(_mark_steps(tails, heads, rows) for tails, heads, _, _ in flat)
    steps = np.flatnonzero(rows)
    if not 0 < len(steps) <= min(MAX_STEPS, SLOTS_PER_EDGE * count // max(size, 1)):
        return None
    rows[steps] = np.arange(len(steps))
    planes = np.zeros((2, len(steps), size), parts[0][2].dtype)
    limit = np.inf if planes.dtype.kind == "f" else INT64_MAX
    if not all(_add_edges(rows, planes, limit, *part) for part in flat):
        return None
    return Grid(size, offsets=steps[:, None]), planes[0], planes[1]


@kernel
def _mark_steps(tails: Array, heads: Array, marks: Array) -> int:
    """Returns the number of edges, leaving out self-loops and those at node -1."""
    count = 0
    for edge in range(len(tails)):
        tail, head = tails[edge], heads[edge]
        if min(tail, head) >= 0 and tail != head:
            marks[abs(head - tail)] = 1
            count += 1
    return count


@kernel
def _add_edges(
    rows: Array, planes: Array, limit: Number, tails: Array, heads: Array, along: Array, against: Array
) -> bool:
    """Returns whether all capacities are 0 or more, and all sums within the limit."""
    for edge in range(len(tails)):
        tail, head = tails[edge], heads[edge]
        node = min(tail, head)
        if node < 0 or tail == head:
            continue
        row = rows[abs(head - tail)]
        up, down = (along[edge], against[edge]) if tail < head else (against[edge], along[edge])
        if not (up >= 0 and down >= 0) or up > limit - planes[0, row, node] or down > limit - planes[1, row, node]:
            return False
        planes[0, row, node] += up
        planes[1, row, node] += down
    return True
