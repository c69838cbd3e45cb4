"""Squared errors plus total variation over evenly spaced grey levels, minimised exactly with one cut per bit.

The sites at or above any level are a minimum cut, and these sets are nested. So the optimum is found one bit at a
time, from the highest.

Hochbaum, "An efficient algorithm for image segmentation, Markov random fields and related problems", JACM 2001.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from minergy._arrays import Array, integer_type
from minergy.model import Model
from minergy.solvers import MinCut, Solver
from minergy.solvers.base import TICK, Job, Step
from minergy.topology import Grid

MAX_LEVELS = 4096
UNIT = 32  # the cost of an error of one level; it leaves the weights some resolution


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


class SquaredErrors:
    """The unary costs of a window. Each site's costs are one run of a table, so they need never be stored."""

    def __init__(self, nearest: Array, count: int) -> None:
        self._nearest, self._count = nearest, count
        self._table = np.concatenate([UNIT * np.arange(1 - count, count) ** 2, np.zeros(count)]).astype(np.int32)

    def __call__(self, window: tuple[slice, ...]) -> Array:
        nearest = self._nearest[window[:-1]]
        starts = np.where(nearest < 0, 2 * self._count - 1, self._count - 1 - nearest)
        return np.asarray(sliding_window_view(self._table, self._count)[:, window[-1]][starts])


@dataclass(frozen=True, eq=False)
class BitByBit(Solver):
    """The lowest optimal labelling of a denoising model without a cap, whose data are the levels `nearest`."""

    nearest: Array
    name: ClassVar[str] = "cut"
    exact: ClassVar[bool] = True

    def obstacle(self, model: Model) -> str | None:
        return None

    def steps(self, model: Model, job: Job) -> Iterator[Step]:
        labels = np.zeros(self.nearest.shape, np.int16)
        for bit in reversed(range((model.n_labels - 1).bit_length())):
            for step in MinCut().steps(self._next_bit(model, labels, bit), job):
                if step.labels is None:
                    yield TICK
                else:
                    labels += step.labels.astype(np.int16) << bit
        energy = model.score(labels)
        yield Step(labels, energy, energy, optimal=True, scored=True)

    def _next_bit(self, model: Model, labels: Array, bit: int) -> Model:
        """Whether each site reaches the middle of its range. A neighbour in another range pulls one way regardless."""
        grid, full = model.topology, np.asarray(model.weights)
        assert isinstance(grid, Grid)
        unary = np.zeros(
            (*grid.shape, 2), np.result_type(np.int32, integer_type(grid.degree * model.weights_extent.high + 2**20))
        )
        rise = (2 * (labels + (1 << bit) - self.nearest).astype(unary.dtype) - 1) * UNIT * (self.nearest >= 0)
        weights = np.zeros(grid.edge_shape, full.dtype)
        for k in range(len(weights)):
            here, there = grid.edge_windows(k)
            side = np.sign(labels[here] - labels[there])
            pull = side * full[k][here]
            rise[here] += pull
            rise[there] -= pull
            np.multiply(full[k][here], side == 0, out=weights[k][here])
        unary[..., 1] = rise
        return Model(grid, unary, weights=weights)
