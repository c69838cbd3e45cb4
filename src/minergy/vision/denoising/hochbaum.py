"""Squared errors plus total variation over evenly spaced grey levels, minimised exactly with one cut per bit.

The sites at or above any level are a minimum cut, and these sets are nested. So the optimum is found one bit at a
time, from the highest. Each cut starts from the flow of the one before, in the same engine. Without holes, the first
starts from a flow that is nearly maximal at every level, which `relaxation.py` finds.

Hochbaum, "An efficient algorithm for image segmentation, Markov random fields and related problems", JACM 2001.
"""

from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from minergy._arrays import INT32, Array
from minergy._jit import kernel
from minergy._run import Run
from minergy._survey import Extent
from minergy.flow.engine import Engine, terminal_limit
from minergy.flow.engines import footprint, lane_for, new_engine
from minergy.model import Linear, Model
from minergy.model.costs import ComputedByLabel
from minergy.solvers import Solver
from minergy.solvers.base import Job, Step, Steps
from minergy.solvers.stages import plain_grid_obstacle
from minergy.topology import Grid
from minergy.vision.denoising.relaxation import Relaxation

MAX_LEVELS, MAX_WEIGHT = 4096, 2**40
UNIT = 32  # the cost of an error of one level; it leaves the weights some resolution
_SETTLED, _PASSES = UNIT / 2, 16  # a quarter of a level; more sweeps would cost more than they save the cuts


def spaced_levels(low: Any, high: Any, noise: float, count: int | None) -> tuple[Array, float]:
    """Evenly spaced values of the image's type from `low` to `high`, and their step."""
    span = float(high) - float(low)
    if count is None:
        count = int(np.clip(2 * span / noise if noise else MAX_LEVELS, 256, MAX_LEVELS))
    if low.dtype.kind != "f":
        count = min(count, int(span) + 1)
    if not span:
        return np.array([low]), 1.0
    offsets = np.linspace(0, span, count)
    values = float(low) + offsets if low.dtype.kind == "f" else int(low) + np.rint(offsets).astype(np.int64)
    return values.astype(low.dtype), span / (count - 1)


class LevelCosts(ComputedByLabel):
    """The squared distance of each level from `nearest`, times `UNIT`; or 0 for all levels where that is -1."""

    def __init__(self, nearest: Array, count: int) -> None:
        super().__init__((*nearest.shape, count), np.int32, _SquaredErrors(nearest, count))
        self.nearest = nearest

    def chosen(self, window: tuple[slice, ...], labels: Array) -> Array:
        nearest = self.nearest[window]
        errors = np.subtract(labels, nearest, dtype=np.int32) * (nearest >= 0)
        return np.asarray(errors * errors * np.int32(UNIT))

    @property
    def extent(self) -> Extent:
        """The range of the costs, which spares `Model` a pass over them."""
        return Extent(0, UNIT * (self.shape[-1] - 1) ** 2)


class _SquaredErrors:
    """The unary costs of a window. Each site's costs are one run of a table, so they need never be stored."""

    def __init__(self, nearest: Array, count: int) -> None:
        self._nearest, self._count = nearest, count
        self._table = np.concatenate([UNIT * np.arange(1 - count, count) ** 2, np.zeros(count)]).astype(np.int32)

    def __call__(self, window: tuple[slice, ...]) -> Array:
        nearest = self._nearest[window[:-1]]
        starts = np.where(nearest < 0, 2 * self._count - 1, self._count - 1 - nearest)
        return np.asarray(sliding_window_view(self._table, self._count)[:, window[-1]][starts])


@dataclass(frozen=True)
class Hochbaum(Solver):
    """The lowest optimal labelling of a denoising model without a cap."""

    name: ClassVar[str] = "hochbaum"
    exact: ClassVar[bool] = True

    def obstacle(self, model: Model) -> str | None:
        return denoising_obstacle(model) or (None if model.pairs.distance == Linear() else "its jumps have a cap")

    def steps(self, model: Model, job: Job) -> Steps:
        labels = yield from uncapped_optimum(model, job.run)
        energy = model.score(labels)
        yield Step(labels, energy, energy, optimal=True, scored=True)


def denoising_obstacle(model: Model) -> str | None:
    """Why a model is not one of squared errors and total variation, with or without a cap."""
    if reason := plain_grid_obstacle(model):
        return reason
    if not (isinstance(model.unary, LevelCosts) and isinstance(model.pairs.distance, Linear)):
        return "its costs are not squared errors and total variation"
    grid, weights = model.topology, model.weights
    assert isinstance(grid, Grid)
    if not (isinstance(weights, np.ndarray) and weights.ndim and weights.dtype.kind in "iu"):
        return "its weights are not integers per edge"
    if any(stride and n > 1 for stride, n in zip(weights.strides[1:], grid.shape, strict=True)):
        return "its weights are not one number for each offset"
    if model.weights_extent.low < 0 or model.weights_extent.high > MAX_WEIGHT or min(grid.steps, default=0) < 0:
        return "a weight is negative or too large, or an offset points backwards"
    return None


def uncapped_optimum(model: Model, run: Run) -> Generator[None, None, Array]:
    """The lowest optimum that a denoising model would have without its cap.

    Each site has a range of levels that may still hold its label. A cut tells which half of the range does. The edges
    between sites that went to different halves are then removed, and each site's excess moves to its new middle.
    """
    grid, bits = model.topology, (model.n_labels - 1).bit_length()
    assert isinstance(grid, Grid)
    assert isinstance(model.unary, LevelCosts)
    lane = lane_for(grid, model.weights_extent.high)
    lane = lane if (UNIT << bits + 1) - 1 <= terminal_limit(lane) else INT32
    with run.reserve(footprint(grid, lane, True) + grid.size * (6 + 3 * lane.itemsize), "this cut"):
        engine = new_engine(grid, lane, True)
        for k, weights in enumerate(np.asarray(model.weights)):
            engine.capacity[k].reshape(grid.shape)[grid.edge_windows(k)[0]] = int(weights.flat[0])
        nearest, labels = model.unary.nearest.ravel(), np.zeros(grid.size, np.int16)
        known = nearest >= 0
        engine.excess[...] = known * engine.lane.type(UNIT) * (2 * nearest + 1 - 2**bits)  # what the middle level saves
        if known.all():  # the relaxation cannot fill holes
            yield from _start_near_the_end(grid, engine, run)
        for bit in reversed(range(bits)):
            engine.changed()
            yield from engine.solve(run)
            upper = engine.smallest_source_side(run)
            _halve(upper, known, UNIT << bit, labels, engine.excess)
            for k, step in enumerate(grid.steps if bit else ()):
                if step > 0:  # an offset with a step of 0 has no edge
                    _remove_cut_edges(upper[:-step], upper[step:], engine.capacity[k], engine.flow[k])
            yield
    del engine
    return labels.reshape(grid.shape).astype(np.int32)


def _start_near_the_end(grid: Grid, engine: Engine, run: Run) -> Iterator[None]:
    """Load a nearly optimal flow, if there is memory to find one."""
    if not any(grid.steps) or not run.fits(needed := Relaxation.footprint(grid, engine.lane)):
        return
    with run.reserve(needed, "this cut"):
        relaxation = Relaxation(grid, engine.lane)
        relaxation.image[...], relaxation.capacity[...] = engine.excess, engine.capacity
        yield from relaxation.converge(_SETTLED, _PASSES)
        engine.excess[...], engine.flow[...] = relaxation.values, relaxation.flow


@kernel
def _halve(upper: Array, known: Array, change: int, labels: Array, excess: Array) -> None:
    """Note a bit of each label, and move on to the middle of the levels that remain."""
    for p in range(len(upper)):
        labels[p] += labels[p] + upper[p]
        excess[p] += known[p] * (-change if upper[p] else change)


@kernel
def _remove_cut_edges(at_tail: Array, at_head: Array, capacity: Array, flow: Array) -> None:
    """Remove the edges of a minimum cut. They are saturated, so the excess goes on holding their pull."""
    for p in range(len(at_tail)):
        capacity[p] *= at_tail[p] == at_head[p]
        flow[p] *= at_tail[p] == at_head[p]
