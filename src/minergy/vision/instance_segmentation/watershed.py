"""Superpixels that do not cross a boundary, even where it has a gap (Beier et al. 2017).

The landscape is the smoothed map, lowered with the distance from the nearest boundary, so that a gap becomes a pass.
Each pixel runs down to its lowest neighbour. Basins that lie wholly within a boundary then drain into the others.
"""

from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from minergy._arrays import Array
from minergy.solvers.multicut.mutex_watershed import mutex_watershed
from minergy.solvers.multicut.signed_graph import joined_by
from minergy.topology import Grid
from minergy.topology.constructors.pairs import distinct_pairs
from minergy.vision.instance_segmentation.distance import distances

SMOOTHING = 1.0
"""The standard deviation of the blur, in the shortest side of a pixel."""
DEPTH = 0.05
"""How far the landscape falls with the logarithm of the distance from a boundary."""


class Contacts(NamedTuple):
    """The pairs of regions that edges of a grid join; the number of those edges, and quantiles of their values."""

    edges: Array
    counts: Array
    least: Array
    lower_quartile: Array
    median: Array


def basins(grid: Grid, boundaries: Array, level: float) -> Generator[None, None, Array]:
    """A number from 0 for each pixel, and -1 outside the mask. Values above `level` count as boundary."""
    inside = np.ones(grid.shape, bool) if grid.mask is None else grid.mask
    spacing, is_clear = np.divide(grid.spacing, min(grid.spacing)), inside & (boundaries <= level)
    heights = np.where(inside, boundaries, np.float32(level))
    if not is_clear.all():
        heights -= DEPTH * np.log1p((yield from distances(is_clear, spacing)))
    heights = np.where(inside, (yield from blurred(grid, heights, SMOOTHING)), np.float32(np.inf))
    nodes = numbered((yield from _descend(grid, heights)), grid.mask)
    yield
    count = int(nodes.max(initial=-1)) + 1
    passes = yield from contacts(grid, nodes, between_neighbours(grid, heights))
    has_room = np.bincount(nodes[is_clear], minlength=count) > 0
    drained = yield from flooded(passes.edges[np.argsort(passes.median, kind="stable")], has_room)
    return painted(nodes, drained)


def blurred(grid: Grid, values: Array, width: float) -> Generator[None, None, Array]:
    """A Gaussian blur, whose standard deviation is given in the shortest side of a pixel."""
    from scipy.ndimage import gaussian_filter1d

    for axis, side in enumerate(grid.spacing):
        values = gaussian_filter1d(values, width * min(grid.spacing) / side, axis)
        yield
    return values


def flooded(edges: Array, flags: Array) -> Generator[None, None, Array]:
    """Merge nodes along each edge in turn, unless that would join two whose flags share a bit."""
    groups = yield from mutex_watershed(edges, np.ones(len(edges), bool), flags)
    return groups.of.astype(np.int32)


def painted(nodes: Array, values: Array) -> Array:
    """A value per node as a value per pixel, with -1 outside the mask."""
    pixels: Array = np.append(values, np.int8(-1))[nodes]
    return pixels


def _descend(grid: Grid, heights: Array) -> Generator[None, None, Array]:
    """The basin of each pixel. On a plateau, pixels run towards the start of the array."""
    lowest, steps = heights.copy(), np.zeros(grid.shape, np.int32)
    for k, step in enumerate(grid.steps):
        here, there = grid.edge_windows(k)
        for at, to, move, compare in (here, there, step, np.less), (there, here, -step, np.less_equal):
            is_lower = compare(heights[to], lowest[at]) & (heights[at] < np.inf)
            np.copyto(lowest[at], heights[to], where=is_lower)
            np.copyto(steps[at], move, where=is_lower)
            yield
    sites = np.arange(grid.size, dtype=np.int32)
    return joined_by(grid.size, sites, sites + steps.ravel()).of.reshape(grid.shape)


def numbered(ids: Array, mask: Array | None) -> Array:
    """Small whole numbers without their gaps, and -1 outside the mask."""
    used = np.bincount(ids.ravel() if mask is None else ids[mask], minlength=int(ids.max()) + 1) > 0
    ranks: Array = (np.cumsum(used, dtype=np.int32) - 1)[ids]
    return ranks if mask is None else np.where(mask, ranks, np.int32(-1))


def between_neighbours(grid: Grid, values: Array) -> Array:
    """Per edge, the greater of the values at its ends."""
    greater = np.zeros(grid.edge_shape, np.float32)
    for k, plane in enumerate(greater):
        here, there = grid.edge_windows(k)
        np.maximum(values[here], values[there], out=plane[here])
    return greater


def contacts(grid: Grid, nodes: Array, values: Array) -> Generator[None, None, Contacts]:
    found = []
    for k, plane in enumerate(values):
        here, there = grid.edge_windows(k)
        a, b = nodes[here], nodes[there]
        apart = (a != b) & (a >= 0) & (b >= 0)
        found.append((a[apart], b[apart], plane[here][apart]))
        yield
    a, b, crossing = (np.concatenate(part) for part in zip(*found, strict=True))
    edges, rows = distinct_pairs(a, b, int(nodes.max(initial=0)) + 1)
    yield
    counts = np.bincount(rows, minlength=len(edges))
    keys = (rows.astype(np.int64) << 32) + ordered_bits(crossing)  # ten times as fast to sort as two keys
    keys.sort()
    yield
    starts, rising = np.cumsum(counts) - counts, _mirrored(keys.astype(np.int32)).view(np.float32)
    return Contacts(edges, counts, rising[starts], rising[starts + counts // 4], rising[starts + counts // 2])


def ordered_bits(values: Array) -> Array:
    """Floats as int32 of the same order, to single precision."""
    return _mirrored(values.astype(np.float32, copy=False).view(np.int32))


def _mirrored(bits: Array) -> Array:
    """The negative ones in reverse order, since a float keeps its sign apart from its magnitude."""
    return np.asarray(bits ^ (bits >> 31 & np.int32(0x7FFFFFFF)))
