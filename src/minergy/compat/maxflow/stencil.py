"""The edges that one call of `add_grid_edges` describes, as planes of a `Grid` or as a list."""

import math
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np

from minergy._arrays import INT64_MAX, Array, Number, magnitude
from minergy.topology import Grid
from minergy.topology.grid import MAX_OFFSETS

Offset = tuple[int, ...]
Edges = tuple[Array, Array, Array, Array]
"""First ends, second ends, and the capacities along and against."""
SLOTS_PER_EDGE = 5  # with emptier planes than this, a list is as fast and smaller


def moore_structure(ndim: int = 2, directed: bool = False) -> Array:
    """A structure of all 3**ndim - 1 neighbours, or with `directed` of one from each opposite pair."""
    return _structure(ndim, directed, ndim)


def vonNeumann_structure(ndim: int = 2, directed: bool = False) -> Array:
    """A structure of the neighbours along the axes, or with `directed` of one from each opposite pair."""
    return _structure(ndim, directed, 1)


def factors_of(pattern: Array) -> dict[Offset, Number]:
    """The entries of a structure that give arcs, by their offset from its centre."""
    offsets = (np.argwhere(pattern) - np.array(pattern.shape) // 2).tolist()
    return {tuple(o): f for o, f in zip(offsets, pattern[pattern != 0].tolist(), strict=True) if any(o)}


@cache
def default_factors(ndim: int, symmetric: bool) -> dict[Offset, Number]:
    """Those of the structure that `add_grid_edges` takes if it gets none."""
    return factors_of(vonNeumann_structure(ndim, symmetric).astype(int))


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

    def arcs(self) -> Iterator[tuple[Offset, Number]]:
        """Offsets and factors that need no wrapping: an arc that wraps round is a long one the other way."""
        if not any(self.periodic):
            yield from self.factors.items()
            return
        for offset, factor in self.factors.items():
            axes = zip(offset, self.shape, self.periodic, strict=True)
            ways = [
                (step % n, step % n - n)[: 1 + bool(step % n)] if wraps and n else (step,) for step, n, wraps in axes
            ]
            yield from ((way, factor) for way in product(*ways) if any(way))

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
    if any(s.ids is not None or s.shape != shape for s in stencils):
        return None
    kind = stencils[0].weights.dtype
    arcs = [(s, o, factor) for s in stencils for o, factor in s.arcs()]
    if kind.kind == "i" and sum(magnitude(s.weights) for s in stencils) * sum(arc[2] for arc in arcs) > INT64_MAX:
        return None  # in a list, parallel edges need not be added up
    if (layout := _layout(shape, tuple(o for _, o, _ in arcs), sum(len(s.factors) for s in stencils))) is None:
        return None
    (grid, places), count = layout, 1 if all(s.symmetric for s in stencils) else 2
    uniform = not any(s.weights.ndim for s in stencils)
    planes = np.zeros((count, len(grid.steps), *(() if uniform else shape)), kind)
    for (stencil, _, factor), (k, against) in zip(arcs, places, strict=True):
        values, tails = stencil.weights if stencil.weights.ndim else stencil.weights.item(), tuple[slice, ...]()
        if not uniform:
            windows = grid.edge_windows(k)
            values, tails = np.broadcast_to(values, shape)[windows[against]], windows[0]
        for side in range(count) if stencil.symmetric else [against]:
            planes[side, k, ...][tails] += values if factor == 1 else values * factor
    if not uniform:
        sides = list(planes)
    elif len(set(planes.ravel().tolist())) == 1:
        sides = [planes[0, 0, ...]]
    else:
        sides = [np.broadcast_to(side.reshape(-1, *(1,) * len(shape)), grid.edge_shape) for side in planes]
    return grid, sides[0], sides[-1]


@lru_cache(16)
def _layout(shape: tuple[int, ...], arcs: tuple[Offset, ...], given: int) -> tuple[Grid, list[tuple[int, int]]] | None:
    """The grid for the arcs of so many `given` offsets. For each, its row there, and 1 if it runs against that."""
    lines = [max(offset, _opposite(offset)) for offset in arcs]
    offsets = sorted(set(lines), key=lambda line: (line.count(0), line), reverse=True)
    if not 0 < len(offsets) <= min(MAX_OFFSETS, SLOTS_PER_EDGE * given):
        return None
    places = [(offsets.index(line), int(line != offset)) for line, offset in zip(lines, arcs, strict=True)]
    return Grid(shape, offsets=offsets), places
