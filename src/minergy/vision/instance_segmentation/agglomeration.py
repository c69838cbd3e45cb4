"""Objects from superpixels: a multicut of their graph, which seeds then split and join.

Seeds do not enter the multicut, whose cheapest way to part two of them is often to cut out one seed's superpixel.
They flood the cluster that they share instead. Last, clusters that are no object drain into their neighbours.
"""

from collections.abc import Generator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from minergy._arrays import Array
from minergy._finish import finish
from minergy._run import Run
from minergy.solvers import Result
from minergy.solvers.multicut.problem import seed_ties
from minergy.solvers.multicut.solver import multicut_within
from minergy.topology import Graph, Grid
from minergy.vision.instance_segmentation.maps import Crossings, log_odds
from minergy.vision.instance_segmentation.watershed import contacts, flooded, numbered, painted

CORE, SEED = 1, 2
"""Flags. Two clusters that both have a core never merge, and neither do two with seeds."""


class Regions(NamedTuple):
    """Superpixels and the multicut problem on them.

    Attributes
    ----------
    nodes : the superpixel of each pixel, and -1 outside the mask.
    edges, costs, lifted : as in `multicut`.
    passes : per edge, the lowest chance along it.
    has_core : per superpixel, whether it shows its cluster to be an object.
    """

    nodes: Array
    edges: Array
    costs: Array
    lifted: tuple[Array, Array] | None
    passes: Array
    has_core: Array


def split_by_seeds(grid: Grid, nodes: Array, seeds: Array) -> Generator[None, None, Array]:
    """Superpixels of which none has two seeds. One that had is shared out among the nearest ones."""
    from scipy import ndimage

    pairs = np.unique(np.column_stack([nodes[seeds > 0], seeds[seeds > 0]]), axis=0)
    shared = np.flatnonzero(np.bincount(pairs[:, 0]) > 1)
    if not len(shared):
        return nodes
    parts, count, boxes = nodes.copy(), int(nodes.max()) + 1, ndimage.find_objects(nodes + 1)
    for node in shared:
        inside, marks = nodes[boxes[node]] == node, seeds[boxes[node]]
        nearest = ndimage.distance_transform_edt(~inside | (marks == 0), grid.spacing, False, True)
        values, which = np.unique(marks[tuple(nearest)][inside], return_inverse=True)
        parts[boxes[node]][inside] = count + which
        count += len(values)
        yield
    return numbered(parts, nodes >= 0)


def regions_of(
    crossings: Crossings, nodes: Array, cores: Array, dips: Array, bias: float
) -> Generator[None, None, Regions]:
    """The graph of the superpixels `nodes`.

    `cores` is true at the pixels that show a cluster to be an object, and `dips` at those that do so within sure walls.
    """
    count, is_short = int(nodes.max(initial=-1)) + 1, crossings.is_short
    short = crossings if is_short.all() else crossings.along(is_short)
    near = yield from contacts(short.grid, nodes, short.chances)
    # Superpixels meet on ridges, where the mean makes a spot within an object a boundary; the least lets gaps leak.
    costs, lifted = near.counts * log_odds(near.lower_quartile, bias), None
    if not is_short.all():
        long = crossings.along(~is_short)
        far = yield from contacts(long.grid, nodes, long.chances)
        # An edge that is k pixels long crosses each piece of boundary k times as often.
        lifted = far.edges, far.counts * log_odds(far.median, bias) / np.abs(long.grid.offsets).max(axis=1).mean()
    has_core = np.bincount(nodes[dips], minlength=count) > 0
    has_core[near.edges[near.least < 1 - bias / 3]] = False
    has_core[nodes[cores]] = True
    return Regions(nodes, near.edges, costs, lifted, near.least, has_core)


def agglomerate(regions: Regions, seeds: Array | None, tolerance: float | None, run: Run) -> Result:
    """Cluster the superpixels, and give each pixel the number of its object."""
    nodes, edges, costs, lifted, passes, has_core = regions
    result = multicut_within(run, Graph(len(has_core), edges), costs, lifted=lifted, seeds=None, tolerance=tolerance)
    marks = np.zeros(len(has_core), np.int64)
    if seeds is not None:
        marks[nodes[seeds > 0]] = seeds[seeds > 0]
    rising = edges[np.argsort(passes, kind="stable")]
    labels = finish(_objects(result.labels, rising, has_core, marks))
    if not np.array_equal(labels, result.labels):
        scored = [(edges, costs)] if lifted is None else [(edges, costs), lifted]
        energy = sum(float(prices[labels[pairs[:, 0]] != labels[pairs[:, 1]]].sum()) for pairs, prices in scored)
        status = "converged" if result.status == "optimal" else result.status
        result = replace(result, energy=energy, bound=min(result.bound, energy), status=status)
    proven = (nodes >= 0) & (result.status == "optimal")
    return replace(result, labels=painted(nodes, labels), proven=proven, solver=f"watershed+{result.solver}")


def _objects(clusters: Array, rising: Array, has_core: Array, seeds: Array) -> Generator[None, None, Array]:
    """The object of each superpixel, given the edges between them from the lowest pass up."""
    firsts, ties = seed_ties(seeds)
    flags = np.zeros(len(clusters), np.uint8)
    flags[firsts] = SEED
    within = rising[clusters[rising[:, 0]] == clusters[rising[:, 1]]]
    parts = yield from flooded(np.concatenate([ties, within]), flags)
    flags = np.zeros(parts.max(initial=-1) + 1, np.uint8)
    flags[parts[has_core]] = CORE
    flags[parts[firsts]] |= SEED
    objects: Array = (yield from flooded(parts[rising], flags))[parts]
    return objects
