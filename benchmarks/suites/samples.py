"""The main comparisons on the pictures that come with scikit-image. This suite needs no reference data."""

from functools import partial

import cv2
import numpy as np
from skimage import data, segmentation

import minergy as mg
from benchmarks.frustrated_problems import curvature, rounded
from benchmarks.graph_problems import region_scene
from benchmarks.grid_problems import from_strokes
from benchmarks.harness import Table, duration, mean_times, race, times
from benchmarks.suites.graphs import bkgco_solver
from benchmarks.suites.moves import Problem
from benchmarks.suites.pseudoflow import on_graph, on_grid
from benchmarks.suites.roof import beside_thinqpbo

# A box around an object in each picture, as (top, left, bottom, right).
BOXES = {"astronaut": (10, 140, 250, 310), "chelsea": (20, 40, 295, 400), "coffee": (10, 70, 395, 490)}


def _strokes(name):
    """The picture, with strokes on a cross in the middle of the box, and on a frame around it."""
    picture, (top, left, bottom, right) = getattr(data, name)(), BOXES[name]
    inside, outside = np.zeros((2, *picture.shape[:2]), bool)
    y, x, half = (top + bottom) // 2, (left + right) // 2, (bottom - top) // 4
    inside[y - half : y + half, x - 3 : x + 3] = inside[y - 3 : y + 3, x - half : x + half] = True
    outside[top - 4 : bottom + 4, left - 4 : right + 4] = True
    outside[top:bottom, left:right] = False
    return picture, inside, outside


def _cut_problem(name, connectivity, view=lambda array: array):
    picture, inside, outside = map(view, _strokes(name))
    bins = picture // 16 @ [256, 16, 1]
    return from_strokes(picture.astype(np.float32), bins, inside, outside, connectivity, 50, True)


def _panned(array):
    """A volume of 24 frames at a third of the resolution, each a pixel further along the diagonal."""
    return np.stack([np.roll(array, (shift, shift), (0, 1))[::3, ::3] for shift in range(24)])


def _region_ratio(name, seeds_only):
    picture, inside, outside = _strokes(name)
    scene = region_scene(segmentation.slic(picture, 20_000, start_label=0), picture, inside * 1 - outside)
    return on_graph(scene.problem(seeds_only).integers())[1:]


def _roof_ratio(name):
    return beside_thinqpbo(rounded(curvature(getattr(data, name)().mean(axis=-1), 22), 10))[:2]


def _cut(problem):
    return problem.network(1).solve(1).value


def _cut_ratio(problem):
    (ours, value), (theirs, (peers_value, _)) = race(partial(_cut, problem), bkgco_solver(*problem.listed()), seconds=1)
    assert abs(value - peers_value) <= 1e-9 * value
    return ours, theirs


def _colour_problem(name, on_superpixels):
    """Each pixel or superpixel takes one of eight of the picture's colours."""
    picture = getattr(data, name)()
    colours = picture.reshape(-1, 3)[np.random.default_rng(0).integers(picture[..., 0].size, size=8)]
    unary = np.abs(picture[..., None, :].astype(np.int32) - colours).sum(axis=-1, dtype=np.int32)
    if not on_superpixels:
        return Problem(unary, mg.Potts(), np.full((2, *picture.shape[:2]), 60, np.int32))
    regions = segmentation.slic(picture, 20_000, start_label=0)
    edges = np.column_stack(mg.superpixel_graph(regions).graph.edge_list()[1:]).astype(np.int32)
    some_pixel = np.unique(regions, return_index=True)[1]
    return Problem(unary.reshape(-1, 8)[some_pixel], mg.Potts(), np.full(len(edges), 40, np.int32), edges)


def _move_ratio(problem, solver):
    """Expansion starts from labels 0, as the peer does."""
    init = np.zeros(problem.unary.shape[:-1], np.int32) if solver == "expansion" else None
    (ours, result), (theirs, energy) = race(
        partial(problem.solve, solver, 1, init), problem.peer("expansion"), seconds=1
    )
    assert result.energy <= 1.01 * energy
    assert solver != "auto" or result.gap <= 0.01
    return ours, theirs


def _box_ratio(name):
    picture, (top, left, bottom, right) = getattr(data, name)(), BOXES[name]
    rectangle = left, top, right - left, bottom - top
    (ours, _), (theirs, _) = race(
        partial(mg.segment, picture, box=BOXES[name], threads=1),
        partial(cv2.grabCut, picture, None, rectangle, None, None, 5, cv2.GC_INIT_WITH_RECT),
        rounds=2,
    )
    return ours, theirs


JOBS = {
    ("Grid cut, 4 neighbours, integers", "bkgco"): lambda name: _cut_ratio(_cut_problem(name, 1).rounded(10)),
    ("Grid cut, 8 neighbours, integers", "bkgco"): lambda name: _cut_ratio(_cut_problem(name, 2).rounded(10)),
    ("Grid cut, 8 neighbours, float64", "bkgco"): lambda name: _cut_ratio(_cut_problem(name, 2)),
    ("Grid cut, 3-D, integers", "thinhpf"): lambda name: on_grid(_cut_problem(name, 1, _panned).rounded(10))[1:],
    ("Cut on superpixels", "thinhpf"): partial(_region_ratio, seeds_only=False),
    ("The same with seeds alone", "thinhpf"): partial(_region_ratio, seeds_only=True),
    ("Expansion on pixels", "bkgco"): lambda name: _move_ratio(_colour_problem(name, False), "expansion"),
    ("Expansion on superpixels", "bkgco"): lambda name: _move_ratio(_colour_problem(name, True), "expansion"),
    ("Plain `minimize` on pixels", "bkgco"): lambda name: _move_ratio(_colour_problem(name, False), "auto"),
    ("Roof duality on curvature", "thinqpbo"): _roof_ratio,
    ("Cut-out from a box", "OpenCV, five iterations"): _box_ratio,
}


def tables():
    cv2.setNumThreads(0)
    table = Table("scikit-image's samples, on one thread", ["Job", "Peer", *BOXES, "Geometric mean"])
    for (job, peer), measure in JOBS.items():
        pairs = [measure(name) for name in BOXES]
        cells = [f"{duration(ours)} ({times(theirs / ours)})" for ours, theirs in pairs]
        table.add(job, peer, *cells, mean_times([theirs / ours for ours, theirs in pairs]))
    yield table
