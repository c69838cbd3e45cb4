"""The layered graph of a convex prior on a grid, as a grid with one more axis, which the vector engine cuts.

Node (p, k) is on the source side if the label of p is above k. The second difference of the prior at distance d is
the capacity of the arcs between levels d apart, so |a - b| needs one arc per level. Only a band of distances is built
at first. Leaving arcs out can only lower an energy, so a cut that would sever none of them is optimal; otherwise the
band is widened.

Ishikawa, "Exact optimization for Markov random fields with convex priors", 2003.
"""

import math
from collections.abc import Generator, Iterator
from typing import Any, NamedTuple

import numpy as np

from minergy._arrays import INT16, INT32, INT64, Array, Number
from minergy._run import Run
from minergy._survey import survey
from minergy.errors import TooLargeError
from minergy.flow.engine import Engine, terminal_limit
from minergy.flow.engines import new_engine
from minergy.flow.problem import Problem
from minergy.model import Model
from minergy.model.blocks import real_weights
from minergy.model.costs import BLOCK, read
from minergy.model.structure import convex_profile
from minergy.solvers.layered.cells import site_windows
from minergy.topology import Grid
from minergy.topology.base import Window
from minergy.topology.grid import MAX_OFFSETS

FIRST_BAND = 4


class GridFormat(NamedTuple):
    """The numbers in which a model becomes a layered grid.

    Attributes
    ----------
    curvature : the prior's second differences, which are the capacities per unit of weight between levels 0, 1, ...
        apart. It ends with the band, or with the last one that is not 0.
    lane : the engine's type; None where the costs are not small integers, and go through `Problem`.
    scale : what integer costs are multiplied by, so that each pair of arcs has an even sum.
    span : unaries are clamped to this much above their least, which is more than the edges could ever repay.
    pin : a terminal capacity that outweighs all else at its node.
    """

    curvature: Array
    lane: np.dtype[Any] | None
    scale: int
    span: Number
    pin: Number

    @property
    def distances(self) -> range:
        """The differences of level between the two ends of an arc."""
        return range(1 - len(self.curvature), len(self.curvature))

    def bytes(self, offsets: int, nodes: float) -> float:
        """The peak memory of so many nodes, where the model's grid has so many offsets."""
        planes = offsets * len(self.distances) + 1
        arrays = 41 * planes + 32 if self.lane is None else (2 * planes + 1) * self.lane.itemsize
        return nodes * (arrays + planes / 4 + 6)


def grid_format(model: Model, levels: int, band: int | None = None) -> GridFormat | None:
    """The format for columns of so many nodes; None if the model's layered graph is no grid."""
    profile = convex_profile(model)
    if not isinstance(model.topology, Grid) or model.terms or profile is None or model.weights_extent.infinite:
        return None
    curvature = np.maximum(np.diff(np.diff(profile[: levels + 1]), prepend=0), 0)[:band]
    curvature = curvature[: np.flatnonzero(curvature).max(initial=0) + 1]
    if model.topology.degree * len(curvature) >= MAX_OFFSETS or not levels:
        return None
    unary = model.unary_extent
    if model.integral:
        around = model.topology.degree * int(model.weights_extent.high)
        scale = 2 if (curvature[1:] % 2).any() else 1
        span = around * int(profile[levels] - profile[0]) + 1
        span = span if unary.infinite else min(span, int(unary.high - unary.low))
        pin = scale * (5 * span + 2 * around * int(curvature.sum())) + 5
        for lane in (INT16, INT32, INT64):
            if pin + scale * span <= min(terminal_limit(lane), 2**52):
                whole = np.minimum(curvature, 2**52).astype(np.int64)  # it is more only if all weights are 0
                return GridFormat(whole, lane, scale, span, pin)
    most = 2.0 * model.topology.degree * model.weights_extent.high * float(profile[levels] - profile[0])
    most = most if unary.infinite else min(most, float(unary.high - unary.low)) or most
    return GridFormat(curvature.astype(np.float64), None, 1, most or 1.0, math.inf)


class _LastCut(NamedTuple):
    """An engine that holds a maximum flow, and the ranges for which it does."""

    engine: Engine
    pin: Number
    low: Array
    high: Array


class LayeredGrid:
    """A model that has a `grid_format`, within ranges of labels.

    Attributes
    ----------
    bottom, levels : the lowest label of any site, and the number of nodes in a column.
    error : how far rounding can have moved the last cut from a minimal one.
    """

    def __init__(self, model: Model, low: Array, high: Array, run: Run) -> None:
        assert isinstance(model.topology, Grid)
        self.model, self.grid, self.run, self.error = model, model.topology, run, 0.0
        self.bottom, self.levels, self.band = int(low.min()), int(high.max() - low.min()), FIRST_BAND
        self._last: _LastCut | None = None
        self._memory = run.reserve(0, "this layered graph")

    def cut(self, low: Array, high: Array, highest: bool = False) -> Generator[None, None, Array]:
        """The lowest or highest optimum within the ranges.

        A later call starts from the same flow, and may differ only in the labels of sites that have just one.
        """
        while True:
            labels = self.bottom + (yield from self.heights(low, high, highest))
            if (jump := self._largest_jump(labels)) <= self.band:
                return np.asarray(labels)
            self.band, self._last = min(jump, 2 * self.band), None

    def heights(self, low: Array, high: Array, highest: bool) -> Generator[None, None, Array]:
        """How many nodes of each column lie on the source side of a minimum cut, at the present band."""
        solved = yield from self._maximum_flow(low, high)
        side = solved.largest_source_side(self.run) if highest else solved.smallest_source_side(self.run)
        del solved
        return np.asarray(side.reshape(*self.grid.shape, self.levels).sum(axis=-1, dtype=low.dtype))

    def layers(self) -> tuple[GridFormat, Grid]:
        """The format and the nodes at the present band. The last offset runs up the columns."""
        if (form := grid_format(self.model, self.levels, self.band)) is None:
            raise TooLargeError("this layered graph has more arcs at a node than a grid can hold")
        offsets = [[*offset, d] for offset in self.grid.offsets.tolist() for d in form.distances]
        return form, Grid((*self.grid.shape, self.levels), offsets=[*offsets, [0] * self.grid.ndim + [1]])

    def pins(self, low: Array, high: Array) -> Array:
        """1 at the nodes that the ranges tie to the source, and -1 at those that they tie to the sink."""
        levels = np.arange(self.bottom, self.bottom + self.levels, dtype=low.dtype)
        return np.asarray((levels < low[..., None]).view(np.int8) - (levels >= high[..., None]).view(np.int8))

    def unary(self, window: Window, form: GridFormat, low: Array, high: Array) -> Array:
        """A window's costs, which differ by no more than `span`, and start from 0 unless they fit as they are."""
        extent, top = self.model.unary_extent, self.bottom + self.levels
        costs = read(self.model.unary, (*window, slice(self.bottom, top + 1)))
        all_integers = form.lane is not None and costs.dtype.kind != "f" and self.grid.mask is None
        if all_integers and extent.high - extent.low <= form.span:
            return costs.astype(form.lane, copy=False)
        labels = np.arange(self.bottom, top + 1)
        matters = (labels >= low[..., None]) & (labels <= high[..., None]) & (low < high)[..., None]
        costs = np.where(matters, costs, 0).astype(np.float64 if costs.dtype.kind == "f" else np.int64)
        least = costs.min(axis=-1, keepdims=True, where=matters, initial=extent.high)
        return np.asarray(np.minimum(np.where(matters, costs - least, 0), form.span), form.lane)

    def _largest_jump(self, labels: Array) -> int:
        """The largest difference of labels across an edge; 0 if the band holds all arcs anyway."""
        complete, largest = grid_format(self.model, self.levels), 0
        if complete is not None and len(complete.curvature) <= self.band:
            return 0
        for block in self.grid.edge_blocks(BLOCK):
            jumps = abs(labels[block.tails] - labels[block.heads])
            largest = max(largest, int(jumps.max(initial=0, where=real_weights(self.model, block) > 0)))
        return largest

    def _maximum_flow(self, low: Array, high: Array) -> Generator[None, None, Engine | Problem]:
        if self._last is not None:
            engine, pin = self._last.engine, self._last.pin
            self._move_pins(self._last, low, high)
        else:
            form, layers = self.layers()
            self._memory.resize(form.bytes(len(self.grid.offsets), layers.size))
            if form.lane is None:
                problem = yield from self._load_floats(form, layers, low, high)
                yield from problem.solve(self.run)
                self.error = problem.error
                return problem
            engine, pin = new_engine(layers, form.lane, True), form.pin
            yield from self._load_integers(form, layers, engine, low, high)
        self._last = _LastCut(engine, pin, low.copy(), high.copy())
        yield from engine.solve(self.run)
        return engine

    def _move_pins(self, last: _LastCut, low: Array, high: Array) -> None:
        """Book the new labels of the sites that have only one as a change of excess."""
        moved, excess = np.nonzero(low != last.low), last.engine.excess.reshape(*self.grid.shape, self.levels)
        change = self.pins(low[moved], high[moved]) - self.pins(last.low[moved], last.high[moved]).astype(np.int64)
        excess[moved] = excess[moved] + change * last.pin
        columns = np.ravel_multi_index(moved, self.grid.shape)
        last.engine.changed(columns[:, None] * self.levels + np.arange(self.levels))

    def _arcs_between_columns(self, form: GridFormat) -> Iterator[tuple[int, int, tuple[Any, ...], Array]]:
        """Blocks of arcs, each as its plane, its difference of levels, the window of its tails and its capacities."""
        for block in self.grid.edge_blocks(max(BLOCK // self.levels, 1)):
            weights = real_weights(self.model, block).astype(form.curvature.dtype)[..., None] * form.scale
            for plane, d in enumerate(form.distances, block.slots[0] * len(form.distances)):
                levels = slice(max(-d, 0), self.levels - max(d, 0))
                yield plane, d, (*block.tails, levels), weights * form.curvature[abs(d)]

    # The arcs down a column need only outweigh the unaries, since sorting each column raises no convex cost.

    def _load_integers(
        self, form: GridFormat, layers: Grid, engine: Engine, low: Array, high: Array
    ) -> Generator[None, None, None]:
        """The engine is symmetric, to save memory. So a one-way arc of 2c is an edge of c that carries c already."""
        capacity, flow = ([plane.reshape(layers.shape) for plane in rows] for rows in (engine.capacity, engine.flow))
        excess = engine.excess.reshape(layers.shape)
        for plane, d, tails, amount in self._arcs_between_columns(form):
            if d:
                capacity[plane][tails], flow[plane][tails] = amount // 2, amount // 2 * np.sign(d)
            else:
                capacity[plane][tails] = amount
            yield
        for window in site_windows(self.model):
            costs, pins = self.unary(window, form, low[window], high[window]), self.pins(low[window], high[window])
            upward = (*window, slice(0, -1))
            capacity[-1][upward] = flow[-1][upward] = form.scale * form.span + 1
            excess[window] = (costs[..., :-1] - costs[..., 1:]) * form.scale + pins * excess.dtype.type(form.pin)
            yield
        engine.changed()

    def _load_floats(self, form: GridFormat, layers: Grid, low: Array, high: Array) -> Generator[None, None, Problem]:
        """The graph as Ishikawa draws it: each label's cost is the capacity of one arc up its column."""
        capacity, reverse, balance = np.zeros(layers.edge_shape), np.zeros(layers.edge_shape), np.zeros(layers.shape)
        for plane, d, tails, amount in self._arcs_between_columns(form):
            capacity[plane][tails], reverse[plane][tails] = amount * (d <= 0), amount * (d >= 0)
            yield
        for window in site_windows(self.model):
            costs, pins = self.unary(window, form, low[window], high[window]), self.pins(low[window], high[window])
            upward = (*window, slice(0, -1))
            capacity[-1][upward], reverse[-1][upward] = costs[..., 1:-1], form.span
            balance[window][..., 0] = costs[..., 0]
            balance[window][..., -1] -= costs[..., -1]
            balance[window][pins > 0], balance[window][pins < 0] = np.inf, -np.inf
            yield
        extent = survey(capacity).join(survey(reverse))
        # The problem reserves its engine itself.
        self._memory.resize(max(self._memory.size - Problem.footprint(layers, extent, self.model.integral, False), 0))
        return Problem(layers, capacity, reverse, balance, None, extent, self.model.integral, self.run, start=_saturate)


def _saturate(engine: Engine) -> None:
    """Start with the arcs up the columns full, so that flow need not run all the way along them.

    That leaves the differences of neighbouring costs as excess. They are taken in the engine's integers, since
    floats would round them.
    """
    engine.flow[-1] = engine.capacity[-1]
    engine.excess -= engine.flow[-1]
    engine.excess[1:] += engine.flow[-1, :-1]
