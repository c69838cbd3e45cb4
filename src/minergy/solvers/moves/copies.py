"""Topologies side by side, so that one cut does the work of many small ones."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from minergy._arrays import Array
from minergy.topology import Graph, Grid, Topology


def side_by_side(parts: Sequence[Topology], mask: Array | None = None) -> Topology:
    """Grids of one kind along a new first axis that has no edges, or graphs as their disjoint union."""
    if isinstance(first := parts[0], Grid):
        return Grid((len(parts), *first.shape), offsets=np.insert(first.offsets, 0, 0, axis=1), mask=mask)
    graphs = [part for part in parts if isinstance(part, Graph)]
    starts = list(accumulate((graph.n for graph in graphs), initial=0))
    return Graph(starts[-1], np.concatenate([graph.edges + n for graph, n in zip(graphs, starts, strict=False)]))
