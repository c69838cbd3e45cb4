"""The network of a convex model and its rules, as a grid with one more axis, in integers of one lane type.

Node (p, k) is on the source side if the label of p is above k. A rule is an arc of infinite capacity, and so is the
order within a column. Here such arcs are merely *hard*: as large as the lane allows. Costs are rounded down and
clamped to the same size. Invariant: no labelling costs more in the network than in the model. So every flow gives a
lower bound, and a cut whose labels have that energy is optimal.

The engine is symmetric, to save memory. A one-way arc of 2c is an edge of c that already carries c the other way.
"""

import math
from collections.abc import Generator, Iterator
from typing import Any, NamedTuple

import numpy as np

from minergy._arrays import Array, Number, exact_sum
from minergy._run import Run
from minergy.flow.engine import terminal_limit
from minergy.flow.engines import footprint, new_engine
from minergy.flow.fixed_point import DOWN, FixedPoint, fixed_format
from minergy.model import Model
from minergy.model.blocks import real_weights
from minergy.model.costs import BLOCK, add_up, read, weigh
from minergy.model.terms.implications import Link
from minergy.solvers.layered.cells import site_windows
from minergy.topology import Grid

TALL = 8
"""From so many levels on, a column lies along the engine's vectors. Below, a row of sites does."""


class Arcs(NamedTuple):
    """Hard arcs along a link, from some levels to those that lie `rise` higher."""

    link: Link
    levels: slice
    rise: int


def arcs_of(link: Link, demands: Array) -> Iterator[Arcs]:
    """The arcs by which label a at a link's first end demands at least `demands[a]` at its second."""
    labels = np.flatnonzero((np.diff(demands) > 0) & (demands[1:] < len(demands))) + 1
    rises = demands[labels] - labels
    for run in np.split(labels, np.flatnonzero((np.diff(rises) != 0) | (np.diff(labels) > 1)) + 1):
        if run.size:
            yield Arcs(link, slice(int(run[0]) - 1, int(run[-1])), int(demands[run[0]] - run[0]))


class Layout:
    """The planes that some hard arcs and a convex prior take, before any numbers are chosen.

    Attributes
    ----------
    curvature : the prior's second differences, which are the capacities per unit of weight between levels 0, 1, ...
        apart. It is empty if the edges cost nothing.
    load : no node has more arcs than this in either direction.
    """

    def __init__(self, grid: Grid, n_labels: int, arcs: list[Arcs], curvature: Array) -> None:
        self.sites, self.levels, self.curvature = grid, n_labels - 1, curvature
        down_the_column = Arcs(Link((0,) * grid.ndim), slice(1, self.levels), -1)
        self.arcs = [each for each in (down_the_column, *arcs) if self._fits(each.link.offset, each.rise)]
        soft = [(tuple(o), d) for o in grid.offsets.tolist() for d in self.rises if self._fits(tuple(o), d)]
        hard = [(each.link.offset, each.rise) for each in self.arcs]
        self._axes = _axis_order((*grid.shape, self.levels), [(*offset, rise) for offset, rise in soft + hard])
        self.planes = {step: k for k, step in enumerate(dict.fromkeys(self._step(*pair)[0] for pair in soft + hard))}
        self.nodes = Grid(self._ordered(grid.shape, self.levels), offsets=list(self.planes))
        self.load = len(hard) + 2 * len(soft) + 1

    @property
    def rises(self) -> range:
        """The differences of level between the two ends of an arc of the prior."""
        return range(1 - len(self.curvature), len(self.curvature))

    def hard(self, lane: np.dtype[Any]) -> int:
        """The capacity of a hard arc. It is even, and a pin outweighs all of a node's arcs."""
        return terminal_limit(lane) // self.load & -2

    def plane(self, offset: tuple[int, ...], rise: int) -> tuple[int | None, bool]:
        """The plane of such arcs, if there are any, and whether they run along its edges or against them."""
        step, along = self._step(offset, rise)
        return self.planes.get(step), along

    def by_site(self, values: Array) -> Array:
        """A view of one value per node as (*sites, levels)."""
        return values.reshape(self.nodes.shape).transpose(np.argsort(self._axes))

    def _ordered(self, of_sites: tuple[int, ...], of_levels: int) -> tuple[int, ...]:
        return tuple((*of_sites, of_levels)[axis] for axis in self._axes)

    def _step(self, offset: tuple[int, ...], rise: int) -> tuple[tuple[int, ...], bool]:
        step = self._ordered(offset, rise)
        back = tuple(-o for o in step)
        return max(step, back), step > back

    def _fits(self, offset: tuple[int, ...], rise: int) -> bool:
        return abs(rise) < self.levels and all(abs(o) < n for o, n in zip(offset, self.sites.shape, strict=True))


def _axis_order(shape: tuple[int, ...], offsets: list[tuple[int, ...]]) -> list[int]:
    """The engine's order of the sites' axes and, last in `shape`, the levels.

    The engine pads its planes at both ends by the longest arc, and threads keep that far apart. So the first axis is
    the one of which an arc spans the smallest share: not that of three surfaces, nor one that is periodic.
    """
    *sites, levels = range(len(shape))
    axes = [*sites, levels] if shape[-1] >= TALL else [levels, *sites]
    shares = np.abs([(1,) * len(shape), *offsets]).max(axis=0) / shape
    first = min(axes[:-1], key=lambda axis: shares[axis])
    return [first, *(axis for axis in axes if axis != first)]


class Network:
    """A layout's engine, for labels within the ranges `low` to `high`, in units of 2**-shift or in whole numbers.

    Attributes
    ----------
    floor : after `solve`, the sum of each site's least cost.
    cancelled : the magnitude of its negative part, to which the rounding of a bound in floats is relative.
    """

    def __init__(self, model: Model, layout: Layout, lane: np.dtype[Any], shift: int | None, run: Run) -> None:
        self.model, self.layout, self.run = model, layout, run
        size = footprint(layout.nodes, lane, True) + layout.nodes.size + 16 * layout.sites.size
        blocks = 64 * min(layout.nodes.size + layout.sites.size, BLOCK // 4)
        self._memory = run.reserve(size + blocks, f"this cut with shape constraints, in {8 * lane.itemsize} bits,")
        self.engine = new_engine(layout.nodes, lane, True)
        self.form: FixedPoint = fixed_format(shift, layout.hard(lane), DOWN)
        self.floor: Number = 0
        self.cancelled, self._constant = 0.0, 0

    def solve(self, low: Array, high: Array) -> Generator[None, None, tuple[Array, Number]]:
        """The labels of the smallest minimum cut, and a lower bound on the model's energy."""
        yield from self._load_prior()
        yield from self._load_rules()
        yield from self._load_costs(low, high)
        self.engine.changed()
        yield from self.engine.solve(self.run)
        side = self.layout.by_site(self.engine.smallest_source_side(self.run))
        labels = side[..., 0].view(np.int8) if self.layout.levels == 1 else side.sum(axis=-1, dtype=np.int32)
        rest = self.form.from_units(self._constant - self.engine.surplus())
        if self.model.integral and isinstance(self.floor, int) and isinstance(rest, float) and rest < 2**44:
            rest = math.ceil(rest - 0.25)  # it is rounded by far less, and as a float it would round a huge floor
        return labels, self.floor + rest

    def release(self) -> None:
        """Free the engine."""
        del self.engine
        self._memory.release()

    def _add(self, link: Link, rise: int, ends: tuple[Any, Any], half: Any, way: int, where: Any = True) -> None:
        """Add edges between two windows of nodes: two-way for `way` 0, and else one-way (1) or the other (-1)."""
        plane, along = self.layout.plane(link.offset, rise)
        if plane is None:
            return
        window = ends[0] if along else ends[1]
        amount = half if where is True else where * self.engine.lane.type(half)
        self.layout.by_site(self.engine.capacity[plane])[window] += amount
        if way:
            flow = self.layout.by_site(self.engine.flow[plane])[window]
            (np.subtract if along == (way > 0) else np.add)(flow, amount, out=flow)

    def _load_prior(self) -> Iterator[None]:
        layout, levels = self.layout, self.layout.levels
        for block in layout.sites.edge_blocks(max(BLOCK // levels, 1)) if layout.curvature.size else ():
            link, weights = Link(tuple(layout.sites.offsets[block.slots[0]].tolist())), real_weights(self.model, block)
            for rise in layout.rises:
                factor = layout.curvature[abs(rise)]
                costs = weights if factor == 1 else weigh(weights, np.asarray(factor))
                costs = costs.astype(np.float64) if costs.dtype == object else costs
                units = self.form.to_units(costs, self.engine.lane)[..., None]
                here, there = Link((rise,)).windows((levels,))
                ends = (*block.tails, *here), (*block.heads, *there)
                self._add(link, rise, ends, units // 2 if rise else units, -int(np.sign(rise)))
            yield

    def _load_rules(self) -> Iterator[None]:
        grid = self.layout.sites
        for link, levels, rise in self.layout.arcs:
            (tails, heads), real = link.windows(grid.shape), link.real(grid.shape, grid.mask)
            ends = (*tails, levels), (*heads, slice(levels.start + rise, levels.stop + rise))
            self._add(link, rise, ends, self.form.limit // 2, 1, True if real is None else real[..., None])
            yield

    def _load_costs(self, low: Array, high: Array) -> Iterator[None]:
        """A node's excess is what its site saves by passing it. Nodes beyond the ranges are pinned."""
        layout, lane = self.layout, self.engine.lane
        excess, pin, floors = layout.by_site(self.engine.excess), terminal_limit(lane), []
        levels = np.arange(layout.levels, dtype=low.dtype)
        for window in site_windows(self.model):
            bottom, top = low[window], high[window]
            costs, least = self._above_least(window, bottom, top)
            units, part = self.form.to_units(costs, lane), excess[window]
            if layout.levels >= TALL:
                units = self._fill_valleys(window, units, bottom, top)
            np.subtract(units[..., :-1], units[..., 1:], out=part)
            at_bottom = units[..., 0]
            if bottom.any():
                at_bottom = np.take_along_axis(units, bottom[..., None], axis=-1)
                np.copyto(part, pin, where=levels < bottom[..., None])
            if top.min() < layout.levels:
                np.copyto(part, -pin, where=levels >= top[..., None])
            floors.append(exact_sum(least))
            if self.model.unary_extent.low < 0:
                self.cancelled -= exact_sum(np.minimum(least, 0))
            self._constant += int(exact_sum(at_bottom)) + pin * int(exact_sum(bottom))
            yield
        self.floor = add_up(floors)

    def _fill_valleys(self, window: tuple[slice, ...], units: Array, low: Array, high: Array) -> Array:
        """Start from a maximum flow within each column, which halves the time. Returns the costs that it leaves.

        Those fall to the column's minimum and then rise. What lies above them flows down the arc at that label.
        """
        if low.any() or high.min() < self.layout.levels:
            labels = np.arange(units.shape[-1], dtype=low.dtype)
            np.copyto(units, self.form.limit, where=(labels < low[..., None]) | (labels > high[..., None]))
        left = np.minimum.accumulate(units, axis=-1)
        np.maximum(left, np.minimum.accumulate(units[..., ::-1], axis=-1)[..., ::-1], out=left)
        upward = self.engine.flow[self.layout.plane((0,) * low.ndim, 1)[0]]
        self.layout.by_site(upward)[window][..., :-1] -= (units - left)[..., 1:-1]
        return np.asarray(left)

    def _above_least(self, window: tuple[slice, ...], low: Array, high: Array) -> tuple[Array, Array]:
        """A window's costs less each site's least, and those. Costs beyond the ranges are not read later."""
        model, mask = self.model, self.layout.sites.mask
        costs, extent = read(model.unary, window), model.unary_extent
        if mask is not None:
            costs = np.where(mask[window][..., None], costs, costs.dtype.type(0))
        is_narrow = costs.dtype.kind != "f" and extent.magnitude < 2**30
        costs = costs.astype(np.float64 if costs.dtype.kind == "f" else np.int32 if is_narrow else np.int64)
        if extent.high - extent.low > self.form.from_units(
            self.form.limit
        ):  # a label out of range must not set the base
            labels = np.arange(model.n_labels)
            beyond = (labels < low[..., None]) | (labels > high[..., None])
            np.copyto(costs, math.inf if costs.dtype.kind == "f" else extent.high, where=beyond)
        least = np.minimum(costs[..., 0], costs[..., 1]) if model.n_labels == 2 else costs.min(axis=-1)
        with np.errstate(over="ignore"):
            costs -= least[..., None]
        return costs, least
