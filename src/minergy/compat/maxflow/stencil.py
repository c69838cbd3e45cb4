"""The edges that one call of `add_grid_edges` describes, as planes of a `Grid` or as a list."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from minergy._arrays import INT64_MAX, Array, Number, magnitude
from minergy.topology import Grid
from minergy.topology.grid import MAX_OFFSETS

Offset = tuple[int, ...]
Edges = tuple[Array, Array, Array, Array]
"""First ends, second ends, and the capacities along and against."""


def moore_structure(ndim: int = 2, directed: bool = False) -> Array:
    """A structure of all 3**ndim - 1 neighbours, or with `directed` of one from each opposite pair."""
    return _structure(ndim, directed, ndim)


def vonNeumann_structure(ndim: int = 2, directed: bool = False) -> Array:
    """A structure of the neighbours along the axes, or with `directed` of one from each opposite pair."""
    return _structure(ndim, directed, 1)


def _structure(ndim: int, directed: bool, reach: int) -> Array:
    distance = np.abs(np.indices((3,) * ndim) - 1).sum(axis=0)
    structure: Array = ((distance > 0) & (distance <= reach)).astype(np.float64)
    if directed:
        structure.flat[: structure.size // 2] = 0
    return structure


class Stencil(NamedTuple):
    """Arcs of capacity `weights[p] * factor` from each p to p + offset. No `ids` stands for 0, 1, 2... in `shape`."""

    shape: tuple[int, ...]
    ids: Array | None
    weights: Array
    factors: dict[Offset, Number]
    symmetric: bool
    periodic: tuple[bool, ...]

    def edges(self) -> Iterator[Edges]:
        """The edges along each offset, with opposite arcs joined. One that leaves the grid ends at node -1."""
        ids, weights = self._nodes(), np.broadcast_to(self.weights, self.shape)
        for offset, factor in self.factors.items():
            opposite = _opposite(offset)
            paired = not self.symmetric and opposite in self.factors
            if paired and opposite > offset:
                continue
            along = against = (weights * factor).ravel()
            if paired:
                against = (_ahead(weights, offset) * self.factors[opposite]).ravel()
            elif not self.symmetric:
                against = np.zeros_like(along)
            yield ids.ravel(), self._heads(ids, offset).ravel(), along, against

    def edge_count(self) -> int:
        """The number of edges, as PyMaxflow makes them: one for each node and offset."""
        ids = self._nodes()
        return sum(int(is_edge(ids, self._heads(ids, offset)).sum()) for offset in self.factors)

    def _nodes(self) -> Array:
        return np.arange(math.prod(self.shape)).reshape(self.shape) if self.ids is None else self.ids

    def _heads(self, ids: Array, offset: Offset) -> Array:
        heads = _ahead(ids, offset)
        for axis, step in enumerate(offset):
            if step and not self.periodic[axis]:
                heads.swapaxes(0, axis)[slice(-step, None) if step > 0 else slice(-step)] = -1
        return heads


def is_edge(tails: Array, heads: Array) -> Array:
    """False for self-loops, and at node -1."""
    real: Array = (tails >= 0) & (heads >= 0) & (tails != heads)
    return real


def _opposite(offset: Offset) -> Offset:
    return tuple(-step for step in offset)


def _ahead(values: Array, offset: Offset) -> Array:
    """A new array of the values at p + offset, wrapping round."""
    return np.roll(values, _opposite(offset), tuple(range(values.ndim)))


def as_grid(stencils: list[Stencil], size: int) -> tuple[Grid, Array, Array] | None:
    """A grid with its capacities along and against, if all stencils lie on one grid of all `size` nodes."""
    if not stencils or math.prod(shape := stencils[0].shape) != size:
        return None
    if any(s.ids is not None or s.shape != shape or any(s.periodic) for s in stencils):
        return None
    kind = stencils[0].weights.dtype
    if kind.kind == "i" and sum(magnitude(s.weights) * sum(s.factors.values()) for s in stencils) > INT64_MAX:
        return None  # in a list, parallel edges need not be added up
    arcs = [(s, max(o, _opposite(o)), o, factor) for s in stencils for o, factor in s.factors.items()]
    offsets = sorted({line for _, line, _, _ in arcs}, key=lambda line: (line.count(0), line), reverse=True)
    if not 0 < len(offsets) <= MAX_OFFSETS:
        return None
    grid, uniform = Grid(shape, offsets=offsets), not any(s.weights.ndim for s in stencils)
    symmetric = all(s.symmetric for s in stencils)
    planes = np.zeros((1 if symmetric else 2, len(offsets), *((1,) * len(shape) if uniform else shape)), kind)
    for stencil, line, offset, factor in arcs:
        k, against = offsets.index(line), int(line != offset)
        windows, values = grid.edge_windows(k), stencil.weights
        if values.ndim:
            values = np.broadcast_to(values, shape)[windows[against]]
        for side in planes if stencil.symmetric else [planes[against]]:
            side[k][() if uniform else windows[0]] += values if factor == 1 else values * factor
    if uniform and (planes == planes.flat[0]).all():
        value = np.asarray(planes.flat[0])
        return grid, value, value
    sides = [np.broadcast_to(side, grid.edge_shape) if uniform else side for side in planes]
    return grid, sides[0], sides[-1]
