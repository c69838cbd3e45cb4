"""Who sends messages to whom.

Sites are ordered by their flat index. Going `way` (1 or -1), a site's edges lead ahead or behind. A grid stores no
edges: every site has one per offset each way, and those that leave the grid or the mask have weight zero.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from minergy._arrays import Array
from minergy._finish import finish
from minergy._jit import signed, specialise, unsigned
from minergy.solvers.search.scopes import grouped
from minergy.topology import Grid, Topology

UNROLLED = 4
"""Kernels are compiled for each number of offsets, and of vectors per site, up to this one."""


class Lattice(NamedTuple):
    """Edge k * plane + margin + p leads from site p to site p + steps[k]."""

    steps: Any
    plane: int
    margin: int


class Web(NamedTuple):
    """Site p's earlier neighbours start at `first[2p]` in `edges` and `others`, and its later ones at the next."""

    first: Array
    edges: Array
    others: Array


Links = Lattice | Web


def count(links: Any, site: int, way: int) -> int:
    """How many edges lead from a site that way."""
    raise NotImplementedError


def link(links: Any, site: int, way: int, k: int) -> tuple[int, int]:
    """The k-th of those edges, and its other end, which on a grid may lie outside."""
    raise NotImplementedError


@specialise(count, Lattice)
def _lattice_count(links: Lattice, site: int, way: int) -> int:
    return len(links.steps)


@specialise(link, Lattice)
def _lattice_link(links: Lattice, site: int, way: int, k: int) -> tuple[int, int]:
    step = way * links.steps[k]
    return k * links.plane + links.margin + min(step, 0) + site, site + step


@specialise(count, Web)
def _web_count(links: Web, site: int, way: int) -> int:
    side = 2 * site + (way > 0)
    return signed(links.first[unsigned(side + 1)] - links.first[unsigned(side)])


@specialise(link, Web)
def _web_link(links: Web, site: int, way: int, k: int) -> tuple[int, int]:
    at = unsigned(links.first[unsigned(2 * site + (way > 0))] + k)
    return signed(links.edges[at]), signed(links.others[at])


class Edges(NamedTuple):
    """The real edges: their numbers here, their slots in the topology, their ends, and whether those were swapped."""

    numbers: Array
    slots: Array
    early: Array
    late: Array
    flipped: Array


class Wiring:
    """A topology as the kernels see it. Self-loops are left out.

    Attributes
    ----------
    links : a `Lattice` if the topology is a grid and `implicit` is set, else a `Web`.
    offsets : the rows of a grid's offsets that give any edge.
    size : the length of an array of one value per edge.
    """

    def __init__(self, topology: Topology, implicit: bool) -> None:
        self.topology = topology
        self.grid = topology if implicit and isinstance(topology, Grid) and any(topology.steps) else None
        self.links: Links
        if self.grid is not None:
            self.offsets = [k for k, step in enumerate(self.grid.steps) if step]
            steps = [abs(self.grid.steps[k]) for k in self.offsets]
            plane = topology.size + max(steps)
            self.links = Lattice(tuple(steps) if len(steps) <= UNROLLED else np.array(steps), plane, max(steps))
            self.size = len(steps) * plane
        else:
            edges = self.edges
            sides = np.concatenate([2 * edges.early + 1, 2 * edges.late])
            first, arcs = finish(grouped(sides, 2 * topology.size))
            parts = np.tile(edges.numbers, 2)[arcs], np.concatenate([edges.late, edges.early])[arcs]
            self.links = Web(*(part.astype(np.int32) for part in (first, *parts)))
            self.size = len(edges.numbers)

    @cached_property
    def edges(self) -> Edges:
        """The real edges in order of their earlier ends."""
        slots, tails, heads = self.topology.edge_list()
        early, late = np.minimum(tails, heads).astype(np.int64), np.maximum(tails, heads).astype(np.int64)
        kept = np.flatnonzero(early != late)
        kept = kept[finish(grouped(early[kept], self.topology.size)).items]
        numbers = np.arange(len(kept))
        if self.grid is not None and isinstance(self.links, Lattice):
            planes = np.searchsorted(self.offsets, slots[kept] // self.grid.size)
            numbers = planes * self.links.plane + self.links.margin + early[kept]
        return Edges(numbers, slots[kept], early[kept], late[kept], (tails > heads)[kept])

    def gather(self, values: Array) -> Array:
        """A scalar or a value per slot as a value per edge, with zero where there is no real edge."""
        values, grid = np.broadcast_to(values, self.topology.edge_shape), self.grid
        if grid is None:
            return values.reshape(-1)[self.edges.slots]
        result = np.zeros(self.size, values.dtype)
        for k, plane in zip(self.offsets, result.reshape(len(self.offsets), -1), strict=True):
            here, there = grid.edge_windows(k)
            real = True if grid.mask is None else grid.mask[here] & grid.mask[there]
            target = plane[-grid.size :].reshape(grid.shape)[here if grid.steps[k] > 0 else there]
            np.copyto(target, values[k][here], where=real)
        return result
