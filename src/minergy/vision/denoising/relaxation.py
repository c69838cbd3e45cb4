"""A nearly optimal flow for total-variation denoising on a grid, from which the exact methods start.

The dual problem is to choose a flow within the edges' weights that makes the sum of the squares of
`values = image - (flow out - flow in)` least. Those values are then the denoised image, and the flow is maximal for
the cut at every level at once. A sweep levels the two ends of each edge, as far as its weight allows, one offset after
another. It starts some way ahead of where the last one ended, and this momentum saves most of the sweeps.

All is in integers, so after any sweep the flow is within its bounds and accounts for the values exactly. How far it has
converged affects only the speed of what follows.

Chambolle and Pock, "A remark on accelerated block coordinate descent for computing the proximity operators of a sum of
convex functions", 2015.
"""

import math
from collections.abc import Generator
from typing import Any, NamedTuple

import numpy as np

from minergy._arrays import Array, aligned_zeros
from minergy._jit import inline, kernel, unsigned
from minergy._jit.vector import LANES, Vector, from_left, from_right, lanes, least, like, load, most, store, where
from minergy.flow.grid.push import EVEN, ODD
from minergy.topology import Grid

_SWEEPS = 8  # in one pass, which takes each block of sites through all of them while it is in the cache
_BLOCK = 2048
_BUDGET = 2**24  # edges between pauses
_SAMPLE = 1024  # sites by which progress is judged
_FEW_SATURATED = 0.02  # after one pass; the flat regions will then be so wide that cuts find them sooner


class _Planes(NamedTuple):
    """Flat arrays with the sites at start..stop. Edge i of site p leads to p + steps[i], and is at bases[i] + p.

    `ahead` is the flow from which the next sweep starts. It may pass the capacity.
    """

    image: Array
    values: Array
    capacity: Array
    flow: Array
    ahead: Array
    steps: Array
    bases: Array
    start: int
    stop: int


class Relaxation:
    """Fill `image` and `capacity`, call `converge`, and read `flow` and `values`.

    They have the layout and the limits of an `Engine`'s arrays. The grid must have edges, and no negative step.
    """

    def __init__(self, grid: Grid, lane: np.dtype[Any]) -> None:
        (margin, stride), count = _layout(grid), len(grid.steps)
        order = sorted((k for k in range(count) if grid.steps[k]), key=grid.steps.__getitem__)
        steps, bases = np.array([grid.steps[k] for k in order], np.int64), np.array(order, np.int64) * stride
        store = aligned_zeros((2 + 3 * count, stride), lane)
        planes = store[0], store[1], *store[2:].reshape(3, count, stride)
        image, values, capacity, flow, ahead = (plane.reshape(-1) for plane in planes)
        self._planes = _Planes(image, values, capacity, flow, ahead, steps, bases, margin, margin + _whole(grid.size))
        self.image, self.values, self.capacity, self.flow = (x[..., margin : margin + grid.size] for x in planes[:4])
        self.sample = slice(None, None, grid.size // _SAMPLE | 1)

    @staticmethod
    def footprint(grid: Grid, lane: np.dtype[Any]) -> int:
        """The bytes that it takes."""
        return _layout(grid)[1] * (2 + 3 * len(grid.steps)) * lane.itemsize

    def converge(self, tolerance: float, passes: int) -> Generator[None, None, bool]:
        """Whether within so many passes the values settle: as many passes again would move them less than `tolerance`.

        That is on average, and at the speed of the last pass.
        """
        g, before = self._planes, self.image[self.sample].astype(np.float64)
        end = g.stop + _SWEEPS * sum(_whole(step + LANES) for step in g.steps.tolist())
        part = (_BUDGET // (_SWEEPS * _BLOCK * len(g.steps)) + 1) * _BLOCK
        for done in range(passes):
            for front in range(g.start, end, part):
                _advance(g, front, min(front + part, end), done * _SWEEPS)
                yield
            if not done and self._saturated_share() < _FEW_SATURATED:
                break
            after = self.values[self.sample].astype(np.float64)
            if (done + 1) * np.abs(after - before).sum() <= tolerance * len(after):
                return True
            before = after
        return False

    def _saturated_share(self) -> float:
        capacity, flow = self.capacity[:, self.sample], self.flow[:, self.sample]
        return 1 - np.count_nonzero(np.abs(flow) < capacity) / max(int(np.count_nonzero(capacity)), 1)


def _layout(grid: Grid) -> tuple[int, int]:
    """The margin, and the length of a plane: an odd number of chunks, so that planes do not compete for cache sets."""
    margin = _whole(max(grid.steps) + LANES)
    return margin, _whole(grid.size) + 2 * margin | LANES


@inline
def _whole(sites: int) -> int:
    """Rounded up to whole chunks."""
    return (sites + LANES - 1) & -LANES


@inline
def _look_ahead(g: _Planes, start: int, stop: int) -> None:
    """Set the values to those of the flow `ahead`."""
    for p in range(start, stop, LANES):
        values = load(g.image, p)
        for i in range(g.steps.size):
            edge = g.bases[unsigned(i)] + p
            values += load(g.ahead, edge - g.steps[unsigned(i)]) - load(g.ahead, edge)
        store(g.values, p, values)


@inline
def _sent(g: _Planes, edge: int, wanted: Vector) -> Vector:
    """The change to `ahead` that is nearest to the one wanted and ends within the capacity."""
    flow, capacity = load(g.ahead, edge), load(g.capacity, edge)
    return least(most(flow + wanted, -capacity), capacity) - flow


@inline
def _book(g: _Planes, edge: int, sent: Vector, damping: int) -> None:
    """Note the new flow. The next sweep starts as far beyond it as it has moved, less a share of 2**-damping."""
    flow = load(g.ahead, edge) + sent
    moved = flow - load(g.flow, edge)
    store(g.flow, edge, flow)
    store(g.ahead, edge, flow + moved - ((moved + (1 << damping >> 1)) >> damping))


@inline
def _level_along_row(g: _Planes, base: int, start: int, stop: int, damping: int) -> None:
    """`_level` for a step of 1, in registers: first the edges from odd sites, and then those from even ones."""
    earlier = like(0, g.values)
    for p in range(start, stop, LANES):
        here = load(g.values, p)
        odd = where(lanes(ODD), _sent(g, base + p, (here - load(g.values, p + 1)) >> 1), 0)
        here += from_left(odd, earlier, 1) - odd
        even = where(lanes(EVEN), _sent(g, base + p, (here - from_right(here, 0, 1)) >> 1), 0)
        store(g.values, p, here + from_left(even, 0, 1) - even)
        _book(g, base + p, odd + even, damping)
        earlier = odd
    store(g.values, stop, load(g.values, stop) + from_left(0, earlier, 1))


@inline
def _level(g: _Planes, base: int, step: int, start: int, stop: int, damping: int) -> None:
    """Level the edges of one offset. Edges within a chunk share their ends, so each of those goes only half way."""
    shift = 1 if step >= LANES else 2
    for p in range(start, stop, LANES):
        here = load(g.values, p)
        sent = _sent(g, base + p, (here - load(g.values, p + step)) >> shift)
        store(g.values, p, here - sent)
        store(g.values, p + step, load(g.values, p + step) + sent)
        _book(g, base + p, sent, damping)


@kernel
def _advance(g: _Planes, first: int, last: int, done: int) -> None:
    """Move the front of a pass from `first` to `last`, after `done` sweeps.

    Each offset follows the one before at more than its step, so the outcome is that of whole sweeps. The offsets must
    not be mixed: levelling all edges of one chunk after another makes the momentum diverge.
    """
    for lead in range(first, last, _BLOCK):
        front = lead
        for sweep in range(done, done + _SWEEPS):
            damping = math.frexp(1.4 + sweep / 3)[1] - 1
            _look_ahead(g, max(front, g.start), min(front + _BLOCK, g.stop))
            for i in range(g.steps.size):
                front -= _whole(g.steps[i] + LANES)
                start, stop = max(front, g.start), min(front + _BLOCK, g.stop)
                if g.steps[i] > 1:
                    _level(g, g.bases[i], g.steps[i], start, stop, damping)
                elif start < stop:
                    _level_along_row(g, g.bases[i], start, stop, damping)
