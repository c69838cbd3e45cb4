"""Minimum-cut problems on grids, built from the reference pictures and scans."""

from dataclasses import dataclass, replace
from functools import cache

import maxflow
import numpy as np
from PIL import Image
from scipy import ndimage

import minergy as mg
from benchmarks.harness import DATA

SEED = 1e5  # outweighs every neighbourhood below


@dataclass(frozen=True)
class GridProblem:
    connectivity: int
    capacity: np.ndarray
    source: np.ndarray
    sink: np.ndarray

    def rounded(self, scale):
        """The same problem in integers, with `scale` steps to the unit."""
        arrays = {name: getattr(self, name) for name in ("capacity", "source", "sink")}
        return replace(self, **{name: np.rint(scale * array).astype(np.int32) for name, array in arrays.items()})

    def single(self):
        """The same problem in float32."""
        return replace(
            self, **{name: getattr(self, name).astype(np.float32) for name in ("capacity", "source", "sink")}
        )

    def listed(self):
        """For a peer that knows no grids: the edges, their capacities, and the flat terminal capacities."""
        slots, *ends = mg.Grid(self.source.shape, self.connectivity).edge_list()
        edges = np.column_stack(ends).astype(np.int32)
        return edges, self.capacity.ravel()[slots], self.source.ravel(), self.sink.ravel()

    def network(self, threads=None):
        grid = mg.Grid(self.source.shape, self.connectivity)
        return mg.Network(grid, capacity=self.capacity, source=self.source, sink=self.sink, threads=threads)


def contrast(image, connectivity, strength):
    """strength * exp(-|difference|² / (2 mean |difference|²)) / length, for an image with channels last."""
    grid = mg.Grid(image.shape[:-1], connectivity)
    weights = np.zeros(grid.edge_shape)
    for k, offset in enumerate(grid.offsets):
        here, there = grid.edge_windows(k)
        squares = np.square(image[here] - image[there]).sum(axis=-1)
        weights[k][here] = strength * np.exp(-squares / (2 * squares.mean())) / np.linalg.norm(offset)
    return weights


def from_strokes(image, bins, inside, outside, connectivity, strength, data):
    """Boykov-Jolly: hard strokes, and if `data`, the log-likelihoods of the strokes' histograms."""
    terminals = []
    for own, other in ((inside, outside), (outside, inside)):
        counts = np.bincount(bins[other], minlength=bins.max() + 1) + 0.1
        terminals.append(np.where(own, SEED, np.where(other, 0, data * -np.log(counts / counts.sum())[bins])))
    return GridProblem(connectivity, contrast(image, connectivity, strength), *terminals)


def photograph(name, connectivity, data=True, size=None):
    """A picture of the GrabCut database with its dense strokes, resampled to `size` (width, height) if given."""
    picture, strokes = (
        Image.open(next((DATA / "grabcut" / folder).glob(f"{name}[.-]*"))).convert("RGB")
        for folder in ("images", "scribbles-2")
    )
    if size:
        picture, strokes = picture.resize(size, Image.BICUBIC), strokes.resize(size, Image.NEAREST)
    image, strokes = np.asarray(picture).astype(np.float32), np.asarray(strokes)
    bins = (np.asarray(picture) // 16) @ np.array([256, 16, 1])
    return from_strokes(image, bins, strokes[..., 0] == 255, strokes[..., 0] == 219, connectivity, 50, data)


def stereo_step(name, threshold):
    """Is the disparity above `threshold`? Each side costs its best match."""
    left, right = (
        np.asarray(Image.open(DATA / f"middlebury-mrf/stereo/{name}-im{side}.png")).astype(float) for side in "LR"
    )
    costs = np.stack([np.minimum(np.abs(left - np.roll(right, d, axis=1)).sum(-1), 60) for d in range(2 * threshold)])
    return GridProblem(1, contrast(left, 1, 20), costs[:threshold].min(0), costs[threshold:].min(0))


def labelled_scan(name, zoom):
    """An MRI scan with two sets of strokes: the core of its labelled region, and some lines well outside it."""
    if name == "brain":
        import nrrd

        image, truth = (
            nrrd.read(str(DATA / f"volumes/brain1_{kind}.nrrd"), index_order="C")[0] for kind in ("image", "label")
        )
    else:
        import nibabel

        image, truth = (nibabel.load(DATA / f"volumes/{name}{kind}.nii.gz").get_fdata() for kind in ("", "_label"))
    inside, outside = ndimage.binary_erosion(truth > 0), ~ndimage.binary_dilation(truth > 0, iterations=4)
    outside &= (np.indices(truth.shape)[:2] % 8 == 4).all(axis=0)
    image = ndimage.zoom(image.astype(np.float32), zoom, order=1)
    inside, outside = (ndimage.zoom(part, zoom, order=0) for part in (inside, outside))
    image += np.random.default_rng(0).normal(0, 0.02 * image.std(), image.shape)  # resampling smooths the noise away
    return image, inside, outside


def scan(name, connectivity, data=True, zoom=1):
    image, inside, outside = labelled_scan(name, zoom)
    bins = ((image - image.min()) * (63 / np.ptp(image))).astype(int)
    return from_strokes(image[..., None], bins, inside, outside, connectivity, 4 if connectivity == 1 else 1.5, data)


@cache
def _structures(ndim, connectivity):
    offsets = mg.Grid((3,) * ndim, connectivity).offsets
    structures = np.zeros((len(offsets), *(3,) * ndim))
    structures[(range(len(offsets)), *(offsets + 1).T)] = 1
    return list(structures)


def pymaxflow_labels(problem):
    """The peer's way from the same arrays to a value and labels; True is its sink side."""
    kind = float if problem.capacity.dtype.kind == "f" else int
    graph = maxflow.Graph[kind](problem.source.size, problem.capacity.size)
    nodes = graph.add_grid_nodes(problem.source.shape)
    for structure, weights in zip(_structures(nodes.ndim, problem.connectivity), problem.capacity, strict=True):
        graph.add_grid_edges(nodes, weights, structure, symmetric=True)
    graph.add_grid_tedges(nodes, problem.source, problem.sink)
    return graph.maxflow(), graph.get_grid_segments(nodes)
