"""A model on a sparse mask, such as the vessels of a scan, as the same model on the graph of its sites."""

import numpy as np

from minergy._arrays import Array
from minergy.model.model import Model
from minergy.model.potentials import Distance
from minergy.topology import Graph, Grid

FILL = 1 / 10  # a site of a graph takes about ten times as long as one of a grid
LEAST = 1 << 12  # on smaller grids nothing is gained


class MaskGraph(Graph):
    """The sites of a grid's mask, in their order.

    Attributes
    ----------
    sites, slots : where its nodes and edges lie in the grid.
    """

    def __init__(self, grid: Grid) -> None:
        assert grid.mask is not None
        self.grid, self.sites = grid, np.flatnonzero(grid.mask)
        numbers = np.empty(grid.size, np.int32)
        numbers[self.sites] = np.arange(len(self.sites))
        self.slots, tails, heads = grid.edge_list()
        super().__init__(len(self.sites), np.stack([numbers[tails], numbers[heads]], axis=1))

    def site_name(self, site: int) -> str:
        return self.grid.site_name(int(self.sites[site]))

    def gather(self, values: Array) -> Array:
        """A value per site of the grid, or an array for each, as one per node."""
        return _at(values, self.sites, self.grid.shape)

    def scatter(self, values: Array, outside: int | bool) -> Array:
        """A value per node as one per site of the grid."""
        whole = np.full(self.grid.shape, outside, values.dtype)
        whole.reshape(-1)[self.sites] = values
        return whole


def compacted(model: Model) -> Model | None:
    """The model on a `MaskGraph`, if its mask is sparse and its costs are in memory."""
    grid, unary, pairwise, weights = model.topology, model.unary, model.pairwise, model.weights
    if not isinstance(grid, Grid) or grid.mask is None or grid.size < LEAST or model.terms:
        return None
    if not (isinstance(unary, np.ndarray) and isinstance(weights, np.ndarray)):
        return None
    if not isinstance(pairwise, (Distance, np.ndarray)) or np.count_nonzero(grid.mask) > FILL * grid.size:
        return None
    graph = MaskGraph(grid)
    if isinstance(pairwise, np.ndarray) and pairwise.ndim > 2:
        pairwise = _at(pairwise, graph.slots, grid.edge_shape)
    return model.replace(
        topology=graph,
        unary=graph.gather(unary),
        pairwise=pairwise,
        weights=_at(weights, graph.slots, grid.edge_shape) if weights.ndim else weights,
        fixed=None if model.fixed is None else graph.gather(model.fixed),
    )


def _at(values: Array, places: Array, shape: tuple[int, ...]) -> Array:
    """The entries at flat indices into the leading axes, which have this shape."""
    if values.flags.c_contiguous:
        return values.reshape(-1, *values.shape[len(shape) :]).take(places, axis=0)
    return np.ascontiguousarray(values[np.unravel_index(places, shape)])
