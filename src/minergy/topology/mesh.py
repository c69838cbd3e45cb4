"""Graphs on the vertices or the faces of a polygon mesh, with the lengths and angles that weights are made from.

Sorting the faces' sides (see `faces.py`) by the edge that they lie on brings neighbouring faces together.
"""

from collections.abc import Sequence
from itertools import chain
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from minergy._arrays import Array, as_numbers, first
from minergy.errors import InputError
from minergy.topology.faces import Faces, measure_faces, turns
from minergy.topology.geometry import (
    as_points,
    changes,
    copies,
    edge_lengths,
    pair_keys,
    pairs_of,
    run_starts,
    sort_keys,
    totals,
)
from minergy.topology.graph import Graph


class MeshGraph(NamedTuple):
    """A mesh's graph and its geometry.

    Attributes
    ----------
    graph : a node per vertex or per face, in the order given.
    lengths : per edge, the distance between its vertices, or between the centres of its faces.
    borders : per edge, the length of the line on the surface that separates its two nodes.
    angles : per edge, how far the surface bends there, in radians: 0 if flat, above if convex, below if concave.
    areas : per node, its share of the surface.
    """

    graph: Graph
    lengths: Array
    borders: Array
    angles: Array
    areas: Array


def _corners(faces: Any, n: int) -> tuple[Array, Array]:
    """The vertices of all faces end to end, and the number in each face."""
    if isinstance(faces, (list, tuple)) and all(hasattr(face, "__len__") for face in faces):
        sizes = np.fromiter(map(len, faces), np.int64, len(faces))
        corners = as_numbers(list(chain.from_iterable(faces)), "faces")
    else:
        corners = as_numbers(faces, "faces")
        if corners.ndim != 2 and corners.shape != (0,):
            raise InputError(f"faces has shape {corners.shape}; expected shape (f, 3), or a list of vertices per face")
        sizes, corners = np.full(len(corners), corners.shape[-1]), corners.ravel()
    if (sizes < 3).any():
        raise InputError(f"faces[{first(sizes < 3)[0]}] has {sizes[sizes < 3][0]} vertices; a face needs 3 or more")
    if corners.ndim != 1:
        raise InputError("faces holds coordinates or nested lists; each face must list the indices of its vertices")
    whole = corners.dtype.kind != "f" or corners == np.rint(corners)
    if (bad := ~((corners >= 0) & (corners < n) & whole)).any():
        hint = "; they seem to count from 1, so subtract 1" if (corners.min(), corners.max()) == (1, n) else ""
        face = np.searchsorted(np.cumsum(sizes), bad.argmax(), side="right")
        raise InputError(f"faces[{face}] holds {corners[bad][0]}; a vertex index must be from 0 to {n - 1}{hint}")
    return corners.astype(np.int64), sizes


def _neighbours(faces: Faces, sides: Array, edge: Array) -> tuple[Array, Array, Array]:
    """Pairs of sides whose faces follow each other around an edge, and that edge: a pair for two faces, else a ring.

    `sides` are sorted by `edge`, and then by number.
    """
    if not (counted := changes(edge) | changes(faces.face[sides])).all():  # a folded face counts once
        sides, edge = sides[counted], edge[counted]
    crowd = np.bincount(edge)[edge]
    pair, ring = np.flatnonzero(crowd == 2)[::2], np.flatnonzero(crowd > 2)
    own, starts = sides[ring], run_starts(changes(edge[ring]))
    own = own[np.lexsort((turns(faces, own[starts], own, opposed=False), edge[ring]))]
    following = np.arange(1, len(ring) + 1)
    other = own[np.where(following == starts + crowd[ring], starts, following)]
    a, b = np.append(sides[pair], np.minimum(own, other)), np.append(sides[pair + 1], np.maximum(own, other))
    return a, b, edge[np.append(pair, ring)]


def mesh_graph(
    vertices: ArrayLike, faces: ArrayLike | Sequence[Sequence[int]], nodes: Literal["vertices", "faces"] = "vertices"
) -> MeshGraph:
    """The graph of a mesh's vertices, or of its faces.

    Parameters
    ----------
    vertices : (n, 3) or (n, 2) coordinates.
    faces : (f, 3) vertex indices from 0, or a list of polygons of any sizes. Angles take their sign from faces that
        run anticlockwise seen from outside; their size does not depend on that.
    nodes : "vertices" joins the ends of each edge of the mesh. "faces" joins faces that share an edge, and takes
        vertices at the same position as one, so that seams and STL files are no obstacle.

    Examples
    --------
    >>> square = mesh_graph([(0, 0), (3, 0), (3, 4), (0, 4)], [(0, 1, 2), (0, 2, 3)], nodes="faces")
    >>> square.graph.edges.tolist(), square.borders.tolist(), square.areas.tolist()
    ([[0, 1]], [5.0], [6.0, 6.0])
    """
    if nodes not in ("vertices", "faces"):
        raise InputError(f"nodes is {nodes!r}; it must be 'vertices' or 'faces'")
    points = as_points(vertices, "vertices")
    if points.shape[1] not in (2, 3):
        raise InputError(f"vertices has shape {points.shape}; expected shape (n, 3) or (n, 2)")
    points = np.pad(points, ((0, 0), (0, 3 - points.shape[1])))
    n, (corners, sizes) = len(points), _corners(faces, len(points))
    mesh = measure_faces(points, copies(points)[0][corners] if nodes == "faces" else corners, sizes)
    real = np.flatnonzero(mesh.tail != mesh.head)
    keys, order = sort_keys(pair_keys(mesh.tail, mesh.head, n)[real])
    edges, sides, edge = pairs_of(keys, n), real[order], np.cumsum(changes(keys)) - 1
    a, b, shared = _neighbours(mesh, sides, edge)
    bends, lengths = turns(mesh, a, b, opposed=True), edge_lengths(points, edges)
    if nodes == "faces":
        order = sort_keys(pair_keys(mesh.face[a], mesh.face[b], len(sizes)))[1]
        graph = Graph(len(sizes), np.column_stack([mesh.face[a[order]], mesh.face[b[order]]]))
        return MeshGraph(
            graph, edge_lengths(mesh.centres, graph.edges), lengths[shared[order]], bends[order], mesh.areas
        )

    convex, concave = np.zeros((2, len(edges)))
    np.maximum.at(convex, shared, bends)
    np.minimum.at(concave, shared, bends)
    borders, shares = totals(edge, mesh.reach[sides], len(edges)), totals(mesh.tail, (mesh.areas / sizes)[mesh.face], n)
    return MeshGraph(Graph(n, edges), lengths, borders, np.where(convex >= -concave, convex, concave), shares)
