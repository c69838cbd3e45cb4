"""Exact total-variation denoising on a grid, by proving what a nearly optimal flow suggests.

Freeze the saturated edges of a flow. The others join the sites into groups, each of which is then a problem of its own.
A group is flat, at the mean of its values, if a spanning tree has room for the flow that makes it so. The other groups
get a parametric cut. The result is optimal if no frozen edge carries its flow uphill. Where one does, its two groups
are joined and cut together. Groups only grow, so this ends.
"""

from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from minergy._arrays import INT32, Array
from minergy._jit import inline, kernel, signed, unsigned
from minergy._run import Run
from minergy.errors import TooLargeError
from minergy.flow.fixed_point import DOWN, finest_shift, fixed_format, load_edges, load_terminals
from minergy.flow.parametric import thresholds
from minergy.topology import Graph, Grid
from minergy.topology.components import find_leader
from minergy.vision.denoising.relaxation import Relaxation

_LIMIT = 2**28  # units, for the image and for a site's edges together
_WIDEST, _OUTLYING = 2.0**14, 64  # weights, and median deviations; the relaxation clips values beyond both
_UNEVEN = 2**10  # flow on edges so much stronger than a quarter of all would round away what those decide
_SETTLED, _PASSES = 4e-4, 96  # in weights; more sweeps would cost more than the cuts that they save
_FIRM = 1 / 8  # edges with this share of their weight to spare enter the trees first
_MOST_CUT, _ROUNDS = 0.6, 16  # of the sites, in all rounds; beyond either, one cut of the whole grid is cheaper


class _Groups(NamedTuple):
    """`weights` and `flow` have a row for each of `steps`. A group goes by its first site, the leader.

    Attributes
    ----------
    values : the image, less the flow that leaves each site.
    levels : the answer so far.
    is_open : at a leader, whether the group needs a cut.
    """

    steps: Array
    weights: Array
    flow: Array
    values: Array
    levels: Array
    leader: Array
    is_open: Array


class _Trees(NamedTuple):
    """For each site, the number of its edges in the spanning tree and the exclusive or of their names.

    So a leaf knows its one edge. An edge's name has its row in the high 32 bits, and its tail in the low ones.
    """

    degrees: Array
    names: Array


def plateaus(grid: Grid, weight: Array, image: Array, run: Run) -> Generator[None, None, Array | None]:
    """The minimiser in float64, or None if a parametric cut of the whole grid is the better way to it.

    The image is ignored outside the grid's mask. `weight` is a scalar, or has one value per edge.
    """
    if not (min(grid.steps, default=0) >= 0 and any(grid.steps) and grid.size < 2**32):
        return None
    callers = weight.nbytes + 8 * grid.size  # its copy of the weights, and its result
    try:
        with run.reserve(callers + grid.size * (21 + 16 * len(grid.steps)), "denoising"):
            g = yield from _first_groups(grid, weight, image, run)
            return g.levels.reshape(grid.shape) if g is not None and (yield from _settle(g, run)) else None
    except TooLargeError:
        return None


def _first_groups(grid: Grid, weight: Array, image: Array, run: Run) -> Generator[None, None, _Groups | None]:
    size, weights = grid.size, np.where(grid.edge_mask(), weight, 0.0).reshape(len(grid.steps), -1)
    values = (image if grid.mask is None else np.where(grid.mask, image, 0)).astype(np.float64, order="C").ravel()
    with run.reserve(Relaxation.footprint(grid, INT32), "denoising"):
        flow = yield from _nearly_optimal_flow(grid, weights, values)
    if flow is None:
        return None
    leader, steps = np.arange(size, dtype=np.uint32), np.array(grid.steps, np.int64)
    g = _Groups(steps, weights, flow, values, np.zeros(size), leader, np.zeros(size, bool))
    with run.reserve(16 * size, "denoising"):
        trees = _Trees(np.zeros(size, np.int32), np.zeros(size, np.int64))
        _subtract_flow(g)
        for least, most in ((_FIRM, 1.0), (0.0, _FIRM)):
            _grow(g, trees, least, most)
            yield
        _average(g, np.zeros(size, np.uint32))
        yield
        _flatten(g, trees)
    return g


def _nearly_optimal_flow(grid: Grid, weights: Array, image: Array) -> Generator[None, None, Array | None]:
    """A flow within the weights and a unit or so, or None if the relaxation does not suit them or is too slow."""
    relaxation, strongest = Relaxation(grid, INT32), float(weights.max())
    sample = image[relaxation.sample] if grid.mask is None else image[grid.mask.ravel()][relaxation.sample]
    middle = np.sort(sample)[len(sample) // 2]
    widest = max(_WIDEST * strongest, _OUTLYING * np.sort(abs(sample - middle))[len(sample) // 2])
    reach = max(min(image.max() - image.min(), widest), grid.degree * strongest)
    if not 0 < reach < np.inf:
        return None
    form = fixed_format(finest_shift(reach, _LIMIT), _LIMIT)
    load_terminals(image - middle, None, relaxation.image, form._replace(rounding=DOWN))
    for given, row in zip(weights, relaxation.capacity, strict=True):
        load_edges(given, row, form)
    capacities = relaxation.capacity[:, relaxation.sample]
    capacities = np.sort(capacities[capacities > 0])
    if not capacities.size or form.scaled(strongest) > _UNEVEN * (small := int(capacities[capacities.size // 4])):
        return None
    if not (yield from relaxation.converge(max(_SETTLED * small, 4), _PASSES)):
        return None
    flow: Array = relaxation.flow / form.first
    flow /= form.second
    return flow


def _settle(g: _Groups, run: Run) -> Generator[None, None, bool]:
    """Cut the open groups until none is left, or give up."""
    allowance = _MOST_CUT * len(g.leader)
    for _ in range(_ROUNDS):
        yield
        _join_uphill(g)
        sites = np.flatnonzero(g.is_open[g.leader])
        allowance -= sites.size
        if not sites.size or allowance < 0:
            return not sites.size
        with run.reserve(sites.size * (32 + 80 * len(g.steps)), "denoising"):
            g.levels[sites] = yield from _cut(g, sites, run)
        g.is_open[sites] = False
    return False


def _cut(g: _Groups, sites: Array, run: Run) -> Generator[None, None, Array]:
    """The levels of whole groups, by a parametric cut that starts from their flow."""
    heads = np.minimum(sites + g.steps[:, None], len(g.leader) - 1)
    rows, tails = np.nonzero((g.weights[:, sites] > 0) & (g.leader[heads] == g.leader[sites]))
    weights, flow = g.weights[rows, sites[tails]], g.flow[rows, sites[tails]]
    graph = Graph(len(sites), np.stack([tails, np.searchsorted(sites, heads[rows, tails])], axis=1))
    base = _nearest_to_zero(values := g.values[sites], np.searchsorted(sites, g.leader[sites]))
    above = yield from thresholds(graph, weights - flow, weights + flow, values - base, np.ones(()), run)
    return np.asarray(base + above)


def _nearest_to_zero(values: Array, leaders: Array) -> Array:
    """That number within the range of each site's group. Subtracting it enlarges no value, and spares sums rounding."""
    low, high = values.copy(), values.copy()
    np.minimum.at(low, leaders, values)
    np.maximum.at(high, leaders, values)
    return np.asarray(np.clip(0, low, high)[leaders])


@inline
def _join(g: _Groups, p: int, q: int) -> bool:
    """Join the groups of two sites, and say whether they were two."""
    a, b = find_leader(g.leader, np.uint32(p)), find_leader(g.leader, np.uint32(q))  # type: ignore[arg-type]
    g.leader[max(a, b)] = min(a, b)
    return a != b


@kernel
def _subtract_flow(g: _Groups) -> None:
    """Bring the flow within the weights, which were rounded up, and take it out of the values."""
    for k in range(len(g.steps)):
        step, tails = unsigned(g.steps[k]), unsigned(len(g.values) - g.steps[k])
        for p in range(tails):
            g.flow[k, p] = min(max(g.flow[k, p], -g.weights[k, p]), g.weights[k, p])
            g.values[p] -= g.flow[k, p]
        for p in range(tails):
            g.values[p + step] += g.flow[k, p]


@kernel
def _grow(g: _Groups, trees: _Trees, least: float, most: float) -> None:
    """Join the ends of the edges that have more than `least` and up to `most` of their weight to spare."""
    for p in range(unsigned(len(g.values))):
        for k in range(unsigned(len(g.steps))):
            weight, q = g.weights[k, p], p + unsigned(g.steps[k])
            spare = weight - abs(g.flow[k, p])
            if (least * weight < spare) & (spare <= most * weight) and _join(g, p, q):
                for end in (p, q):
                    trees.names[end] ^= signed(k) << 32 | signed(p)
                    trees.degrees[end] += 1


@kernel
def _average(g: _Groups, counts: Array) -> None:
    """Put each group at the mean of its values. A leader comes before its group."""
    for p in range(unsigned(len(g.values))):
        first = g.leader[p] = g.leader[g.leader[p]]
        g.levels[first] += g.values[p]
        counts[first] += 1
    for p in range(unsigned(len(g.values))):
        g.levels[p] = g.levels[g.leader[p]] / max(counts[p], 1)


@kernel
def _flatten(g: _Groups, trees: _Trees) -> None:
    """Each leaf hands what it holds above its level to its neighbour, and drops off. A full edge opens the group."""
    for first in range(unsigned(len(g.values))):
        p = first
        while trees.degrees[p] == 1:
            k, tail = unsigned(trees.names[p] >> 32), unsigned(trees.names[p] & 0xFFFFFFFF)
            q, way = p ^ tail ^ (tail + unsigned(g.steps[k])), 1.0 if p == tail else -1.0
            wanted = g.flow[k, tail] + way * (g.values[p] - g.levels[p])
            flow = min(max(wanted, -g.weights[k, tail]), g.weights[k, tail])
            if flow != wanted:
                g.is_open[g.leader[p]] = True
            sent, g.flow[k, tail] = way * (flow - g.flow[k, tail]), flow
            g.values[p] -= sent
            g.values[q] += sent
            trees.names[q] ^= trees.names[p]
            trees.degrees[p] = 0
            trees.degrees[q] -= 1
            p = q


@kernel
def _join_uphill(g: _Groups) -> None:
    """Join and open the groups between which flow runs from a lower level to a higher one."""
    for k in range(len(g.steps)):
        step = unsigned(g.steps[k])
        for p in range(unsigned(len(g.values) - g.steps[k])):
            here, there, flow = g.levels[p], g.levels[p + step], g.flow[k, p]
            if ((here < there) & (flow > 0)) | ((here > there) & (flow < 0)) and _join(g, p, p + step):
                g.is_open[find_leader(g.leader, g.leader[p])] = True
    for p in range(unsigned(len(g.values))):
        g.leader[p] = g.leader[g.leader[p]]
