"""Binary segmentation problems on meshes, nearest neighbours, Delaunay cells and superpixels, as plain arrays."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.spatial import Delaunay, KDTree

from benchmarks.grid_problems import labelled_scan
from benchmarks.harness import DATA


class Problem(NamedTuple):
    n: int
    edges: np.ndarray
    capacity: np.ndarray
    source: np.ndarray
    sink: np.ndarray

    def integers(self):
        return Problem(self.n, self.edges, *(np.rint(100 * values).astype(np.int32) for values in self[2:]))


class Scene(NamedTuple):
    """A graph with edge weights up to 1, a noisy score per node that is positive on the object, and seeds of +-1."""

    edges: np.ndarray
    weights: np.ndarray
    score: np.ndarray
    seeds: np.ndarray

    def problem(self, seeds_only):
        terminal = 1000.0 * self.seeds if seeds_only else self.score
        edges = np.ascontiguousarray(self.edges, np.int32)
        return Problem(len(terminal), edges, self.weights, np.maximum(terminal, 0), np.maximum(-terminal, 0))


def _unique_edges(pairs):
    """The distinct pairs in sorted order, and where each given pair is among them."""
    keys, inverse = np.unique(pairs.min(axis=1).astype(np.int64) << 32 | pairs.max(axis=1), return_inverse=True)
    return np.column_stack([keys >> 32, keys & 0xFFFFFFFF]), inverse


def _face_edges(faces):
    return _unique_edges(faces[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2))


@cache
def _mesh(name, subdivisions):
    rows = [line.split() for line in (DATA / "meshes" / f"{name}.obj").read_text().splitlines()]
    points = np.array([row[1:] for row in rows if row[:1] == ["v"]], float)
    faces = np.array([[corner.split("/")[0] for corner in row[1:]] for row in rows if row[:1] == ["f"]], int) - 1
    for _ in range(subdivisions):
        edges, which = _face_edges(faces)
        corners = np.hstack([faces, len(points) + which.reshape(-1, 3)])
        points = np.vstack([points, points[edges].mean(axis=1)])
        faces = corners[:, [0, 3, 5, 1, 4, 3, 2, 5, 4, 3, 4, 5]].reshape(-1, 3)
    return (points - points.mean(axis=0)) / points.std(), faces


def _shape_scene(points, edges):
    """Wavy regions seen through noise; the seeds are the two ends of the longest axis."""
    truth = np.where(np.sin(2.5 * points).sum(axis=1) > 0, 1.0, -1.0)
    observed = truth + np.random.default_rng(0).normal(size=len(points))
    weights = 0.1 + 0.9 * np.exp(-(np.diff(observed[edges]).ravel() ** 2) / 4)
    along = points[:, points.std(axis=0).argmax()]
    low, high = np.quantile(along, [0.05, 0.95])
    return Scene(edges, weights, 2 * observed, (along > high) * 1 - (along < low))


def mesh_vertices(name, subdivisions):
    points, faces = _mesh(name, subdivisions)
    return _shape_scene(points, _face_edges(faces)[0])


def mesh_faces(name, subdivisions):
    points, faces = _mesh(name, subdivisions)
    return _shape_scene(
        points[faces].mean(axis=1), np.argsort(_face_edges(faces)[1], kind="stable").reshape(-1, 2) // 3
    )


def _near_surface(name, n):
    """Points scattered near a mesh's surface, in the order of its faces."""
    rng = np.random.default_rng(1)
    corners, faces = _mesh(name, 0)
    triangles = corners[faces[np.sort(rng.integers(len(faces), size=n))]]
    return np.einsum("nc,ncd->nd", rng.dirichlet(np.ones(3), n), triangles) + rng.normal(0, 0.005, (n, 3))


def _nearest_edges(points, neighbours):
    nearest = KDTree(points).query(points, neighbours + 1)[1][:, 1:]
    pairs = np.column_stack([np.arange(len(points)).repeat(neighbours), nearest.ravel()])
    return _unique_edges(pairs[pairs[:, 0] != pairs[:, 1]])[0]


def _similarity(features, edges):
    squares = np.square(features[edges[:, 0]] - features[edges[:, 1]]).sum(axis=1)
    return 0.05 + np.exp(-squares / (2 * squares.mean()))


def _log_odds(bins, seeds):
    """How much more common each node's bin is among the object's seeds than among the background's."""
    inside, outside = (np.bincount(bins[seeds == side], minlength=bins.max() + 1) + 0.5 for side in (1, -1))
    return np.log(inside / inside.sum() * outside.sum() / outside)[bins]


def point_cloud(name, n, neighbours):
    points = _near_surface(name, n)
    return _shape_scene(points, _nearest_edges(points, neighbours))


def delaunay_cells(name, n):
    """The tetrahedra between points near a surface, joined across their faces, as in surface reconstruction."""
    points = _near_surface(name, n)
    cells = Delaunay(points)
    pairs = np.column_stack([np.arange(len(cells.simplices)).repeat(4), cells.neighbors.ravel()])
    return _shape_scene(points[cells.simplices].mean(axis=1), pairs[pairs[:, 0] < pairs[:, 1]])


def two_classes(dimensions, n, neighbours):
    """Samples of two overlapping Gaussian mixtures, in no order. One in a hundred has its class as a seed."""
    rng = np.random.default_rng(dimensions)
    centres, component = rng.normal(0, 1.6, (12, dimensions)), rng.integers(12, size=n)
    points, truth = centres[component] + rng.normal(size=(n, dimensions)), component % 2 * 2 - 1
    edges = _nearest_edges(points, neighbours)
    return Scene(edges, _similarity(points, edges), 2 * (truth + rng.normal(size=n)), truth * (rng.random(n) < 0.01))


def _photograph(name):
    """A picture of the GrabCut database, and its strokes as +-1."""
    from imageio.v3 import imread

    image = imread(next((DATA / "grabcut" / "images").glob(f"{name}.*")), mode="RGB")
    strokes = imread(next((DATA / "grabcut" / "scribbles-2").glob(f"{name}*")), mode="RGB")
    return image, np.select([strokes[..., 1] > 128, strokes[..., 0] > 128], [1, -1])


def nearest_pixels(name, neighbours):
    """Each pixel of a photograph joined to those nearest in place and colour."""
    image, strokes = _photograph(name)
    colours, seeds = image.reshape(-1, 3), strokes.ravel()
    features = np.column_stack([np.indices(strokes.shape).reshape(2, -1).T, colours / 4])
    edges = _nearest_edges(features, neighbours)
    return Scene(edges, _similarity(features, edges), _log_odds(colours // 32 @ [64, 8, 1], seeds) / 8, seeds)


def region_scene(regions, image, strokes):
    """The regions of an image with channels last. The score compares the colours of those under its strokes."""
    flat, sizes = regions.ravel(), np.bincount(regions.ravel())
    colours = np.column_stack([np.bincount(flat, channel) / sizes for channel in image.reshape(len(flat), -1).T])
    seeds = np.sign(np.bincount(flat, strokes.ravel()))
    along_axes = [np.moveaxis(regions, axis, 0) for axis in range(regions.ndim)]
    pairs = np.concatenate([np.column_stack([x[1:].ravel(), x[:-1].ravel()]) for x in along_axes])
    edges, which = _unique_edges(pairs[pairs[:, 0] != pairs[:, 1]])
    border = np.bincount(which)
    bins = (colours // 32).astype(int) @ 8 ** np.arange(colours.shape[1])
    return Scene(edges, border / border.mean() * _similarity(colours, edges), _log_odds(bins, seeds), seeds)


def superpixels(name, count):
    from skimage.segmentation import slic

    image, strokes = _photograph(name)
    return region_scene(slic(image, count, max_num_iter=3, start_label=0), image, strokes)


def supervoxels(name, zoom, count):
    from skimage.segmentation import slic

    image, inside, outside = labelled_scan(name, zoom)
    image = (image - image.min()) * (255 / np.ptp(image))
    regions = slic(image, count, compactness=0.05, max_num_iter=3, start_label=0, channel_axis=None)
    return region_scene(regions, image[..., None], inside * 1 - outside)


TUNING = {
    "Mesh vertices": lambda: mesh_vertices("spot", 3),
    "Mesh faces": lambda: mesh_faces("fandisk", 2),
    "Point cloud, 8 nearest": lambda: point_cloud("spot", 150_000, 8),
    "Pixels, 8 nearest in 5-D": lambda: nearest_pixels("124080", 8),
    "Samples, 10 nearest in 8-D": lambda: two_classes(8, 50_000, 10),
    "Samples, 6 nearest in 3-D": lambda: two_classes(3, 100_000, 6),
    "Delaunay cells": lambda: delaunay_cells("spot", 25_000),
    "Superpixels": lambda: superpixels("banana1", 30_000),
    "Supervoxels": lambda: supervoxels("hippocampus_001", 3, 40_000),
}
"""The scenes on which the engine's constants were chosen."""

HELD_OUT = {
    "Mesh vertices": lambda: mesh_vertices("fandisk", 2),
    "Mesh faces": lambda: mesh_faces("spot", 2),
    "Point cloud, 12 nearest": lambda: point_cloud("fandisk", 100_000, 12),
    "Pixels, 6 nearest in 5-D": lambda: nearest_pixels("376043", 6),
    "Samples, 8 nearest in 7-D": lambda: two_classes(7, 60_000, 8),
    "Samples, 10 nearest in 4-D": lambda: two_classes(4, 80_000, 10),
    "Delaunay cells": lambda: delaunay_cells("fandisk", 20_000),
    "Superpixels": lambda: superpixels("person2", 25_000),
    "Supervoxels": lambda: supervoxels("hippocampus_003", 3, 50_000),
}
"""The scenes that are reported."""
