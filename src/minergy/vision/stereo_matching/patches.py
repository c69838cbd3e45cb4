"""Moves of whole patches, which are the connected sets of sites with one label.

Where a picture has no texture, a few passes of messages leave the labels in blotches. No single site gains by leaving
its blotch, but a whole blotch does. In a round of ICM each patch takes its best label and joins the neighbours that
have it. If few patches are left, a cycle of expansions on them follows. No step raises the energy.

Besag, "On the statistical analysis of dirty pictures", 1986.
"""

from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from minergy._arrays import Array
from minergy._jit import inline, kernel, unsigned
from minergy.model import Model
from minergy.solvers.base import Job, Step
from minergy.solvers.incumbent import best_of
from minergy.solvers.moves.expansion import Expansion
from minergy.topology import Graph
from minergy.topology.components import find_leader
from minergy.topology.constructors.pairs import distinct_pairs
from minergy.topology.sums import totals
from minergy.vision.stereo_matching.wavefront import Wavefront

_LEAST_PATCH = 16  # sites on average; among smaller ones nothing is flat, and the graph is not small
_LEAST_TO_EXPAND = 256  # smaller ones are the terraces of a slope, and would take longer than all the passes


class _Patches(NamedTuple):
    """A union-find forest. A leader has the label, the summed costs and the borders of all its patches.

    A border is one end of an edge, and the two ends are numbered 2i and 2i + 1. A leader's borders form a ring through
    `following`, which holds the border `anchors[leader]`. `owners` are the patches that borders began in.
    """

    leaders: Array
    labels: Array
    sums: Array
    anchors: Array
    following: Array
    owners: Array
    weights: Array


def move_patches(
    labels: Array, costs: Wavefront, weights: Array, cap: int, job: Job
) -> Generator[Step | None, None, Array]:
    """Better labels for a picture whose neighbours pay weight * min(|a - b|, cap); `weights` are as in `Wavefront`."""
    flat, width, nodes = labels.reshape(-1), labels.shape[1], np.empty(labels.size, np.int64)
    count, edges = _number_patches(flat, width, nodes)
    if count == 1 or count * _LEAST_PATCH > labels.size:
        return labels
    sums, (following, owners) = np.zeros((count, costs.model.n_labels), np.int64), np.empty((2, 2 * edges), np.int64)
    patches = _Patches(
        np.arange(count),
        np.empty(count, np.int32),
        sums,
        np.full(count, -1),
        following,
        owners,
        np.empty(edges, np.int16),
    )
    _link_borders(flat, nodes, width, weights.reshape(2, -1), patches)
    yield from costs.add_costs(nodes.reshape(labels.shape), sums)
    stale = np.ones(count, bool)
    while _merge(patches, stale, cap, *np.zeros((2, sums.shape[1]), np.int64)):
        yield None
    found = yield from _expanded(patches, costs.model, job)
    return found.take(nodes).reshape(labels.shape)


def _expanded(p: _Patches, model: Model, job: Job) -> Generator[Step | None, None, Array]:
    """Each patch's label after a cycle of expansions on the graph of the leaders."""
    is_leader = p.leaders == np.arange(len(p.leaders))
    nodes, start = (np.cumsum(is_leader) - 1).take(p.leaders), p.labels[is_leader]
    if 1 < len(start) <= model.topology.size // _LEAST_TO_EXPAND:
        tails, heads = nodes.take(p.owners).reshape(-1, 2).T
        apart = tails != heads
        edges, rows = distinct_pairs(tails[apart], heads[apart], len(start))
        weights = totals(rows, p.weights[apart], len(edges))
        small = Model(Graph(len(start), edges), p.sums[is_leader], model.pairs.restrict(), weights).trusted()
        best = yield from best_of(small, Expansion(cycles=1).steps(small, job._replace(init=start)))
        start = start if best.labels is None else best.labels
    return np.asarray(start.take(nodes))


@kernel
def _number_patches(labels: Array, width: int, nodes: Array) -> tuple[int, int]:
    """Number the connected patches of one label, and count them and the edges between them.

    Until the end `nodes` is a union-find forest.
    """
    edges = 0
    for first in range(0, len(labels), width):
        was_joined = False
        for site in range(first, first + width):
            goes_on = site > first and labels[unsigned(site)] == labels[unsigned(site - 1)]
            joined = first > 0 and labels[unsigned(site)] == labels[unsigned(site - width)]
            nodes[unsigned(site)] = nodes[unsigned(site - 1)] if goes_on else site
            if joined and not (goes_on and was_joined):
                a, b = find_leader(nodes, site), find_leader(nodes, site - width)
                nodes[max(a, b)] = min(a, b)
            was_joined = joined
            edges += (site > first and not goes_on) + (first > 0 and not joined)
    count = 0
    for site in range(len(labels)):
        leader = nodes[unsigned(site)]
        nodes[unsigned(site)] = count if leader == site else nodes[unsigned(leader)]
        count += leader == site
    return count, edges


@inline
def _join_rings(p: _Patches, patch: int, border: int) -> None:
    """Add the ring through a border to that of a patch."""
    anchor = p.anchors[patch]
    if anchor < 0:
        p.anchors[patch] = border
    else:
        p.following[anchor], p.following[border] = p.following[border], p.following[anchor]


@kernel
def _link_borders(labels: Array, nodes: Array, width: int, weights: Array, p: _Patches) -> None:
    border = 0
    for first in range(0, len(labels), width):
        for axis, step, stop in ((0, width, min(first + width, len(labels) - width)), (1, 1, first + width - 1)):
            for site in range(first, stop):
                if labels[unsigned(site)] != labels[unsigned(site + step)]:
                    p.weights[border >> 1] = weights[axis, site]
                    for end in (site, site + step):
                        p.labels[nodes[end]], p.owners[border], p.following[border] = labels[end], nodes[end], border
                        _join_rings(p, nodes[end], border)
                        border += 1


@inline
def _best_label(p: _Patches, patch: int, cap: int, pulls: Array, costs: Array) -> int:
    """`pulls` gets the weight of the borders with each label. Borders that merging has closed leave the ring."""
    pulls[:] = 0
    before = anchor = p.anchors[patch]
    while True:
        border = p.following[before]
        other = find_leader(p.leaders, p.owners[border ^ 1])
        if other != patch:
            pulls[p.labels[other]] += p.weights[border >> 1]
            before = border
        else:
            p.following[before] = border if border == anchor else p.following[border]
        if border == anchor:
            break
    for label in range(len(costs)):
        costs[label] = p.sums[patch, label]
    for near in range(len(costs)):
        if pulls[near]:
            for label in range(max(near - cap + 1, 0), min(near + cap, len(costs))):
                costs[unsigned(label)] -= pulls[near] * (cap - abs(label - near))
    best: int = p.labels[patch]
    for label in range(len(costs)):
        best = label if costs[label] < costs[best] else best
    return best


@inline
def _join_neighbours(p: _Patches, patch: int, stale: Array) -> None:
    """Absorb the neighbours of the same label. Their rings go in behind the walk, which has passed the anchor."""
    border = anchor = p.anchors[patch]
    next_border = p.following[anchor]
    while True:
        other = find_leader(p.leaders, p.owners[border ^ 1])
        stale[other] = True
        if other != patch and p.labels[other] == p.labels[patch]:
            p.leaders[other] = patch
            for label in range(p.sums.shape[1]):
                p.sums[patch, label] += p.sums[other, label]
            _join_rings(p, patch, p.anchors[other])
        if next_border == anchor:
            return
        border, next_border = next_border, p.following[next_border]


@kernel
def _merge(p: _Patches, stale: Array, cap: int, pulls: Array, costs: Array) -> bool:
    """Visit each leader with a new neighbour. If none moves, point all patches at their leaders and return False."""
    moved = False
    for patch in range(len(p.leaders)):
        if stale[patch] and p.leaders[patch] == patch:
            best, stale[patch] = _best_label(p, patch, cap, pulls, costs), False
            if best != p.labels[patch]:
                p.labels[patch], moved, stale[patch] = best, True, True
                _join_neighbours(p, patch, stale)
    for patch in range(0 if moved else len(p.leaders)):
        p.leaders[patch] = find_leader(p.leaders, patch)
    return moved
