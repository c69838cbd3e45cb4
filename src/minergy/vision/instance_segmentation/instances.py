"""`instances`: from a map of boundaries or affinities to a number for each object."""

import math
from collections.abc import Generator
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from minergy._arrays import Array, as_indices, as_numbers, check_shape
from minergy._run import Callback, Run, check_amount
from minergy.errors import InputError
from minergy.solvers import Result
from minergy.solvers.base import Step, Steps
from minergy.solvers.incumbent import Incumbent
from minergy.solvers.multicut.mutex_watershed import mutex_watershed
from minergy.solvers.multicut.problem import checked_seeds, seed_ties
from minergy.topology import Grid
from minergy.topology.constructors.geometry import sort_keys
from minergy.vision.instance_segmentation.agglomeration import Regions, agglomerate, regions_of, split_by_seeds
from minergy.vision.instance_segmentation.maps import (
    Crossings,
    as_chances,
    from_affinities,
    from_boundaries,
    grid_of,
    log_odds,
    stretched,
)
from minergy.vision.instance_segmentation.watershed import basins, blurred, flooded, numbered, ordered_bits

METHODS = "multicut", "mutex"
CORE_BLUR = 1.5
"""Cores are sought in the map blurred by so many pixels, which fills the holes that noise makes in a wall."""


def instances(
    probabilities: ArrayLike,
    *,
    offsets: ArrayLike | None = None,
    bias: float = 0.5,
    seeds: ArrayLike | None = None,
    only_seeded: bool = False,
    method: str = "multicut",
    superpixels: ArrayLike | None = None,
    core: float | None = None,
    mask: ArrayLike | None = None,
    spacing: ArrayLike | None = None,
    tolerance: float | None = None,
    time_limit: float | None = None,
    memory_limit: float | None = None,
    threads: int | None = None,
    callback: Callback | None = None,
) -> Result:
    """Split a picture or a volume into any number of objects, such as cells, from a map of their boundaries.

    The labels count from 1. The energy and the bound are those of the multicut on the superpixels; for the mutex
    watershed, which has no bound, the energy is that of the multicut on the pixels.

    Parameters
    ----------
    probabilities : per pixel, the chance of a boundary. With `offsets`, affinities of shape (K, *shape): [k][p] is the
        chance that p and p + offsets[k] lie in one object. Values of uint8 or uint16 span 255 or 65,535. A map of
        boundaries is stretched until its usual low value is 0.
    offsets : (K, ndim) integers, among them a nearest neighbour along each axis.
    bias : between 0 and 1. Higher values give more objects: a boundary counts from a chance of 1 - bias.
    seeds : a whole number per pixel, 0 for none. Each seed lies in an object of its own, which takes its number.
    only_seeded : every object has a seed, so whatever has none joins a neighbour, as in a seeded watershed.
    method : "multicut" clusters superpixels. "mutex" is the mutex watershed on the pixels, which needs affinities.
    superpixels : an id per pixel, in place of the basins of the map.
    core : a cluster in which the slightly blurred map is nowhere this low is no object, and joins a neighbour. By
        default it lies a third of the way from the map's usual low value to 1 - bias. With 1, all are kept.
    mask : pixels where it is false, such as the background, get label -1.
    spacing : the size of a voxel along each axis, which shapes the superpixels.
    tolerance, time_limit, memory_limit, threads, callback : as in `multicut`. A run that is stopped before it has its
        superpixels gives one object beside the seeds, and an energy of inf.

    Examples
    --------
    >>> walls = np.zeros((9, 19))
    >>> walls[:, 9] = 0.9
    >>> walls[4, 9] = 0  # a gap, through which a threshold would leak
    >>> instances(walls).labels[4, ::6].tolist()
    [1, 1, 2, 2]
    """
    run = Run(threads, time_limit, memory_limit, callback)
    _check_choices(method, bias, core, offsets, superpixels)
    if tolerance is not None:
        check_amount(tolerance, "tolerance", "a relative gap")
    values = as_numbers(probabilities, "probabilities")
    grid = grid_of(values, offsets, spacing, mask)
    marks = None if (flat := checked_seeds(seeds, grid)) is None else flat.reshape(grid.shape)
    if only_seeded and (marks is None or not marks.any()):
        raise InputError("only_seeded needs seeds, and there are none")
    per_edge = 110 if method == "mutex" else 40
    with run.reserve(grid.size * (70 + per_edge * len(grid.offsets)), f"the instances of shape {grid.shape}"):
        if offsets is None:
            boundaries = stretched(as_chances(values, grid.mask), grid.mask)
            crossings = from_boundaries(grid, boundaries)
        else:
            boundaries, crossings = None, from_affinities(grid, values)
        if method == "mutex":
            result = Incumbent(None).drive(_mutex_steps(crossings, marks, only_seeded, bias), run, "mutex-watershed")
        else:
            work = _regions(crossings, boundaries, superpixels, marks, -1 if only_seeded else core, bias)
            regions = _unless_stopped(work, run)
            result = _unfinished(grid, marks, run) if regions is None else agglomerate(regions, marks, tolerance, run)
        return replace(result, labels=_named(result.labels, marks))


def _check_choices(method: Any, bias: Any, core: Any, offsets: Any, superpixels: Any) -> None:
    if method not in METHODS:
        raise InputError(f"method is {method!r}; choose from {', '.join(METHODS)}")
    if not (isinstance(bias, Real) and 0 < float(bias) < 1):
        raise InputError(f"bias is {bias!r}; it must lie between 0 and 1")
    if core is not None and not (isinstance(core, Real) and 0 <= float(core) <= 1):
        raise InputError(f"core is {core!r}; it must be a probability from 0 to 1")
    if method == "mutex" and (superpixels is not None or core is not None):
        raise InputError('superpixels and core are for the method "multicut"; the mutex watershed works on pixels')
    if method == "mutex" and offsets is None:
        raise InputError("the mutex watershed needs affinities and their offsets, some of them long")


def _regions(
    crossings: Crossings, boundaries: Array | None, given: Any, seeds: Array | None, core: float | None, bias: float
) -> Generator[None, None, Regions]:
    grid = Grid(crossings.grid.shape, spacing=crossings.grid.spacing, mask=crossings.grid.mask)
    if boundaries is None:
        boundaries = crossings.along(crossings.is_short).at_pixels()
    if given is None:
        nodes = yield from basins(grid, boundaries, 1 - bias)
    else:
        ids = as_indices(given, "superpixels", -(2**53), 2**53)
        check_shape(ids, "superpixels", grid.shape)
        nodes = numbered(np.unique(ids, return_inverse=True)[1].reshape(grid.shape), grid.mask)
    if seeds is not None:
        nodes = yield from split_by_seeds(grid, nodes, seeds)
    smooth, inside = (yield from blurred(grid, boundaries, CORE_BLUR)), nodes >= 0
    if core is None:
        clear = smooth[inside & (boundaries <= 1 - bias)]
        core = (2 * float(np.median(clear)) + 1 - bias) / 3 if len(clear) else 1
    cores, dips = (inside & (values <= np.float32(core)) for values in (smooth, boundaries))
    return (yield from regions_of(crossings, nodes, cores, dips, bias))


def _unless_stopped(work: Generator[None, None, Regions], run: Run) -> Regions | None:
    try:
        while True:
            next(work)
            if run.interrupts("watershed"):
                return None
    except StopIteration as end:
        regions: Regions = end.value
        return regions


def _unfinished(grid: Grid, seeds: Array | None, run: Run) -> Result:
    """The pixels of each seed, and all others as one object."""
    ids = np.zeros(grid.shape, int) if seeds is None else np.searchsorted(np.unique(seeds[seeds > 0]), seeds, "right")
    labels, status = numbered(ids, grid.mask), run.interruption or "stopped"
    return Result(labels, math.inf, -math.inf, np.zeros(grid.shape, bool), status, "watershed", ())


def _mutex_steps(crossings: Crossings, seeds: Array | None, only_seeded: bool, bias: float) -> Steps:
    """Edges to nearest neighbours attract by their affinity, and the others repel by one minus theirs."""
    grid = crossings.grid
    if crossings.is_short.all() and seeds is None:
        raise InputError("the mutex watershed needs seeds or long offsets, as nothing else keeps objects apart")
    slots, *ends = grid.edge_list()
    edges, chances = np.column_stack(ends).astype(np.int32), crossings.chances.reshape(-1)[slots]
    attracts, costs = crossings.is_short[slots // grid.size], log_odds(chances, bias)
    del slots, ends
    labels = numbered(np.arange(grid.size).reshape(grid.shape), grid.mask)
    firsts, ties = seed_ties(np.zeros(0) if seeds is None else seeds.ravel())
    flags = np.zeros(grid.size, bool)
    flags[firsts] = True
    labels.flat[ties[:, 1]] = labels.flat[ties[:, 0]]

    def scored() -> Step:
        sides = labels.take(edges)
        return Step(labels, float(costs.sum(dtype=np.float64, where=sides[:, 0] != sides[:, 1])))

    yield scored()
    order = sort_keys(ordered_bits(np.where(attracts, -costs, costs)).astype(np.int64) + 2**31)[1]
    attracts, ordered = attracts[order], np.concatenate([ties.astype(np.int32), edges[order]])
    yield None
    attracts = np.concatenate([np.ones(len(ties), bool), attracts])
    clusters = (yield from mutex_watershed(ordered, attracts, flags)).of
    if only_seeded:
        seeded = np.bincount(clusters[firsts], minlength=grid.size) > 0
        clusters = (yield from flooded(clusters[ordered[attracts]], seeded))[clusters]
    labels[...] = numbered(clusters.reshape(grid.shape), grid.mask)
    yield scored()


def _named(clusters: Array, seeds: Array | None) -> Array:
    """Each cluster as the number of its seed, and the others counted on from the highest seed."""
    names = np.zeros(clusters.max() + 2, np.int64)
    if seeds is not None:
        names[clusters[seeds > 0]] = seeds[seeds > 0]
    names[names == 0] = names.max() + 1 + np.arange(np.count_nonzero(names == 0))
    names[-1] = -1
    return np.asarray(names.astype(np.int32 if names.max() < 2**31 else np.int64)[clusters])
