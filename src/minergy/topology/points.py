"""Graphs on point clouds, by nearest neighbours or by distance, found with a k-d tree."""

from numbers import Integral, Real
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from minergy._arrays import Array
from minergy._run import require_memory
from minergy.errors import InputError
from minergy.topology.geometry import as_points, copies, edge_lengths, pair_keys, pairs_of
from minergy.topology.graph import Graph

PAIR_BYTES = 96
LEAF = 16  # points in a leaf of the tree
QUERIES_AT_ONCE = 2**14  # Ctrl-C is heard between them


class PointGraph(NamedTuple):
    """A point cloud's graph.

    Attributes
    ----------
    graph : a node per point, and each edge once as (lower, higher), sorted.
    lengths : per edge, the distance between its points.
    """

    graph: Graph
    lengths: Array


def _nearest(points: Array, k: int) -> tuple[Array, Array]:
    from scipy.spatial import KDTree

    n = len(points)
    require_memory(PAIR_BYTES * n * k, f"a graph of {n:,} points with k={k:,}")
    # A tree cannot split coinciding points, and scanners put all their misses at one. No query needs over k + 1.
    spare = copies(points)[1] > k
    kept = np.flatnonzero(~spare)
    tree, found = KDTree(points[kept], LEAF), np.empty((n, k + 1), np.int64)
    near_to_near = np.append(kept[tree.indices], np.flatnonzero(spare))
    for start in range(0, n, QUERIES_AT_ONCE):
        part = near_to_near[start : start + QUERIES_AT_ONCE]
        found[part] = kept[tree.query(points[part], k + 1)[1]]
    others = found != np.arange(n)[:, None]
    others[others.all(axis=1), -1] = False  # among its copies a point need not find itself
    return np.repeat(np.arange(n), k), found[others]


def _within(points: Array, radius: float) -> tuple[Array, Array]:
    from scipy.spatial import KDTree

    tree, sample = KDTree(points, LEAF), points[:: len(points) // 256 + 1]
    expected = int(tree.query_ball_point(sample, radius, return_length=True).mean() * len(points) / 2)
    require_memory(PAIR_BYTES * expected, f"radius={radius:g}, which joins some {expected:,} pairs of points,")
    pairs = tree.query_pairs(radius, output_type="ndarray")
    return pairs[:, 0], pairs[:, 1]


def point_graph(points: ArrayLike, k: int | None = None, *, radius: float | None = None) -> PointGraph:
    """Join each point to its `k` nearest others, or to all within `radius`, or to the nearest within `radius`.

    Parameters
    ----------
    points : (n, d) coordinates. Points that coincide are neighbours at length 0.
    k : two points are joined if either is among the other's k nearest.
    radius : the longest edge, inclusive.

    Examples
    --------
    >>> line = point_graph([[0], [1], [3]], k=1)
    >>> line.graph.edges.tolist(), line.lengths.tolist()
    ([[0, 1], [1, 2]], [1.0, 2.0])
    """
    cloud = as_points(points, "points")
    if k is None and radius is None:
        raise InputError("give k, the number of neighbours, or radius, the longest edge, or both")
    if not (k is None or (isinstance(k, (int, Integral)) and k >= 0)):
        raise InputError(f"k is {k!r}; it must be a whole number of neighbours, 0 or more (a distance goes in radius)")
    if not (radius is None or (isinstance(radius, (float, Real)) and radius >= 0)):
        raise InputError(f"radius is {radius!r}; it must be a distance, 0 or more")
    n, limit = len(cloud), np.inf if radius is None else float(radius)
    if n < 2 or k == 0:
        return PointGraph(Graph(n, []), np.empty(0))
    if abs(cloud).max() > 1e150:
        raise InputError(f"points reaches {abs(cloud).max():.3g}, whose square overflows; leave out such points")
    # The tree rounds distances in its own way, so it looks a little further and `lengths` has the last word.
    a, b = _within(cloud, limit * (1 + 1e-12)) if k is None else _nearest(cloud, min(int(k), n - 1))
    edges = pairs_of(np.sort(pair_keys(a, b, n)), n)
    lengths = edge_lengths(cloud, edges)
    if not (near := lengths <= limit).all():
        edges, lengths = edges[near], lengths[near]
    return PointGraph(Graph(n, edges), lengths)
