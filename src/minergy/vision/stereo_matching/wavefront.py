"""TRW-S and belief propagation on a picture with truncated linear pairs, sixteen rows at a time.

The passes are those of `solvers/messages/trws.py`, which puts a site's labels in the lanes of a vector. Here the lanes
hold sixteen rows, each one pixel behind the row above, so that no lane waits for another. Minima over labels and the
distance transform then need no shuffles, and messages fit in bytes.

Lane i runs through the rows i, i + 16 and so on, and is at its p-th pixel in step p + i + 1. The first and the last
step stay zero. A missing edge has weight 0, and so carries zeros. A site keeps the two messages that it sent last.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from minergy._arrays import Array, aligned_zeros, for_kernel
from minergy._jit import inline, kernel, signed, unsigned
from minergy._jit.hints import prefetch
from minergy._jit.vector import LANES, Vector, bits, from_left, from_right, least, like, load, most, store, total, where
from minergy._run import Run
from minergy.model import Model
from minergy.model.costs import BLOCK, read

_SHIFT = 2  # costs are in quarters, so that halving a belief loses little
_HIGHEST = 2**14  # of a belief; a message's input plus a weight stays within 16 bits
_AT_ONCE = 1 << 20  # steps times labels between two pauses
_AHEAD = 4  # steps
_INT32 = np.zeros(1, np.int32)


class _Lanes(NamedTuple):
    """Costs and messages are (steps, labels, LANES), and the others (steps, LANES).

    The weights are those of the edges to the next column and the next row. The row below the last lane's is in the
    first lane, `lag` steps later. `inputs` is room for what two messages are made from.
    """

    unary: Array
    along_rows: Array
    along_columns: Array
    row_weights: Array
    column_weights: Array
    labels: Array
    inputs: Array
    lag: int
    cap: int


def lane_type(model: Model, cap: int) -> Any:
    """The type that holds a model's costs and messages; None if its beliefs would not fit 16 bits."""
    span, top = int(model.unary_extent.high - model.unary_extent.low), int(model.weights_extent.high) * max(cap, 1)
    if max((span + 4 * top) << _SHIFT, model.n_labels) > _HIGHEST:
        return None
    return np.dtype(np.uint8 if max(span, top << _SHIFT) < 256 else np.int16)


class Wavefront:
    """The messages of a model that has a `lane_type`. `weights` has a plane down and one across, and 0 for no edge."""

    def __init__(self, model: Model, weights: Array, cap: int, run: Run) -> None:
        self.model, (height, width), count = model, model.topology.shape, model.n_labels
        self._bands, self._pitch, lane = -(-height // LANES), max(width, LANES), lane_type(model, cap)
        self._steps = steps = self._bands * self._pitch + LANES + 1
        self._run = run
        self._memory = run.reserve(steps * LANES * (3 * count * lane.itemsize + 32), "message passing")
        unary, along_rows, along_columns = (aligned_zeros((steps, count, LANES), lane) for _ in range(3))
        down, across = (self._in_lanes(plane, np.int16) << _SHIFT for plane in weights)
        labels, inputs = np.zeros((steps, LANES), np.int16), aligned_zeros((count, 2, LANES), np.int16)
        lag = self._pitch - LANES + 1
        self._lanes = _Lanes(unary, along_rows, along_columns, across, down, labels, inputs, lag, cap)
        self.bound = -np.inf

    def _as_bands(self, lanes: Array) -> Array:
        """A (bands, LANES, width) view of a value for each step and lane."""
        strides = np.multiply((self._pitch * LANES, LANES + 1, LANES), lanes.itemsize)
        return as_strided(lanes[1:], (self._bands, LANES, self.model.topology.shape[1]), tuple(strides))

    def _in_lanes(self, plane: Array, dtype: Any) -> Array:
        lanes, whole = np.zeros((self._steps, LANES), dtype), len(plane) // LANES
        bands = self._as_bands(lanes)
        bands[:whole] = plane[: whole * LANES].reshape(whole, LANES, plane.shape[1])
        bands[whole:, : len(plane) % LANES] = plane[whole * LANES :]
        return lanes

    def _slices(self) -> list[tuple[int, int]]:
        length = _AT_ONCE // max(self.model.n_labels, LANES)
        return [(start, min(start + length, self._steps - 1)) for start in range(1, self._steps - 1, length)]

    def load(self) -> Iterator[None]:
        """Read the unary costs, less the lowest of them."""
        model, low = self.model, int(self.model.unary_extent.low)
        height, width = model.topology.shape
        rows = 2 * BLOCK // (width * model.n_labels) + 1

        def load_rows(top: int) -> None:
            block = read(model.unary, np.s_[top : min(top + rows, height), :])
            _load_rows(for_kernel(block.astype(np.int64) - low if low else block, np.int16), top, self._lanes)

        tops = range(0, height, rows)
        turns = -(-len(tops) // self._run.threads)
        for turn in range(turns):  # threads take rows that lie far apart, as those of a band share their cache lines
            self._run.map(load_rows, tops[turn::turns])
            yield

    def sweep(self, way: int, bp: bool = False, reads_labels: bool = False) -> Iterator[None]:
        """A pass forwards if `way` is 1, else backwards; the two must take turns. One of TRW-S sets `bound`."""
        minima = 0
        for start, stop in self._slices()[::way]:
            minima += _pass(self._lanes, start if way > 0 else stop - 1, stop - start, way, bp, reads_labels)
            yield
        if not bp:
            self.bound = self.model.topology.size * int(self.model.unary_extent.low) - (-minima >> _SHIFT)

    def labels(self) -> Array:
        """Those that the last pass read."""
        height, width = self.model.topology.shape
        return self._as_bands(self._lanes.labels).astype(np.int32, order="C").reshape(-1, width)[:height]

    def forget_messages(self) -> None:
        """Free the memory that only passes need."""
        none = self._lanes.unary[:0]
        self._lanes = self._lanes._replace(along_rows=none, along_columns=none)

    def add_costs(self, groups: Array, sums: Array) -> Iterator[None]:
        """Add each site's unary costs to the row of `sums` that the plane `groups` names."""
        lanes, pending = self._in_lanes(groups, np.int32), aligned_zeros((sums.shape[1], LANES), np.int32)
        for start, stop in self._slices():
            _add_costs(self._lanes.unary, lanes, start, stop, pending, sums)
            yield


@kernel
def _load_rows(costs: Array, top: int, s: _Lanes) -> None:
    for row in range(len(costs)):
        band, lane = divmod(top + row, LANES)
        first = band * (s.lag + LANES - 1) + lane + 1
        for x in range(costs.shape[1]):
            for label in range(costs.shape[2]):
                s.unary[unsigned(first + x), label, unsigned(lane)] = costs[row, x, label]


@inline
def _above(values: Array, step: int, lag: int, count: int, item: int) -> Vector:
    """One of the `count` vectors of a step, for the sites one row up."""
    near, far = (step - 1) * count + item, max(step - lag, 0) * count + item
    return from_left(load(values, near * LANES), load(values, far * LANES), 1)


@inline
def _below(values: Array, step: int, lag: int, count: int, item: int) -> Vector:
    near, far = (step + 1) * count + item, min(step + lag, len(values) - 1) * count + item
    return from_right(load(values, near * LANES), load(values, far * LANES), 1)


@inline
def _received(s: _Lanes, step: int, label: int) -> tuple[Vector, Vector, Vector, Vector]:
    """The messages from the left, from above, from the right and from below."""
    count = s.unary.shape[1]
    return (
        like(load(s.along_rows, ((step - 1) * count + label) * LANES), s.inputs),
        like(_above(s.along_columns, step, s.lag, count, label), s.inputs),
        like(load(s.along_rows, ((step + 1) * count + label) * LANES), s.inputs),
        like(_below(s.along_columns, step, s.lag, count, label), s.inputs),
    )


@inline
def _weights(s: _Lanes, step: int, way: int) -> tuple[Vector, Vector]:
    if way > 0:
        return load(s.row_weights, step * LANES), load(s.column_weights, step * LANES)
    return load(s.row_weights, (step - 1) * LANES), _above(s.column_weights, step, s.lag, 1, 0)


@inline
def _unary(s: _Lanes, step: int, label: int) -> Vector:
    return like(load(s.unary, (step * s.unary.shape[1] + label) * LANES), s.inputs) << _SHIFT


@inline
def _prefetch(s: _Lanes, step: int, label: int) -> None:
    """A backward pass goes down the steps but up the labels, which the processor's own prefetching cannot follow."""
    at, far = (step * s.unary.shape[1] + label) * LANES, s.lag * s.unary.shape[1] * LANES
    prefetch(s.unary, at)
    prefetch(s.along_rows, at)
    prefetch(s.along_columns, at - far)
    prefetch(s.along_columns, at)
    prefetch(s.along_columns, at + far)


@inline
def _choose_labels(s: _Lanes, step: int) -> None:
    """In a backward pass. The sites behind have their labels already, which count in place of their messages."""
    row_weight, column_weight = _weights(s, step, 1)
    beside, below = load(s.labels, (step + 1) * LANES), _below(s.labels, step, s.lag, 1, 0)
    best, lowest, name = like(0, s.labels), like(2 * _HIGHEST - 1, s.inputs), like(0, s.labels)
    for label in range(s.unary.shape[1]):
        left, above, _, _ = _received(s, step, label)
        cost = _unary(s, step, label) + left + above
        cost += row_weight * least(most(beside - name, name - beside), s.cap)
        cost += column_weight * least(most(below - name, name - below), s.cap)
        best, lowest, name = where(cost < lowest, name, best), least(cost, lowest), name + 1
    store(s.labels, step * LANES, best)


@inline
def _send_ahead(s: _Lanes, step: int, way: int, bp: bool) -> int:
    """Share each belief between its row and its column, and send along both. Returns the sum of the minima.

    The distance transform is a sweep up the labels and one down (Felzenszwalb and Huttenlocher, 2006).
    """
    count, (row_weight, column_weight) = s.unary.shape[1], _weights(s, step, way)
    row = column = row_low = column_low = like(_HIGHEST, s.inputs)
    for label in range(count):
        _prefetch(s, step + _AHEAD * way, label)
        left, above, right, below = _received(s, step, label)
        belief = _unary(s, step, label) + left + above + right + below
        row_ahead, column_ahead = (right, below) if way > 0 else (left, above)
        row_share, column_share = (belief, belief) if bp else (belief >> 1, belief - (belief >> 1))
        row = least(row_share - row_ahead, row + row_weight)
        column = least(column_share - column_ahead, column + column_weight)
        row_low, column_low = least(row_low, row), least(column_low, column)
        store(s.inputs, 2 * label * LANES, row)
        store(s.inputs, (2 * label + 1) * LANES, column)
    row_top, column_top = row_weight * s.cap, column_weight * s.cap
    for label in range(count - 1, -1, -1):
        row = least(load(s.inputs, 2 * label * LANES), row + row_weight)
        column = least(load(s.inputs, (2 * label + 1) * LANES), column + column_weight)
        at = (step * count + label) * LANES
        store(s.along_rows, at, like(least(row - row_low, row_top), s.along_rows))
        store(s.along_columns, at, like(least(column - column_low, column_top), s.along_columns))
    return signed(total(like(row_low, _INT32) + like(column_low, _INT32)))


@kernel
def _pass(s: _Lanes, first: int, length: int, way: int, bp: bool, reads_labels: bool) -> int:
    minima = 0
    for step in range(first, first + way * length, way):
        if reads_labels:
            _choose_labels(s, step)
        minima += _send_ahead(s, step, way, bp)
    return minima


@kernel
def _add_costs(unary: Array, groups: Array, start: int, stop: int, pending: Array, sums: Array) -> None:
    """Each lane's costs gather in `pending` until its group changes."""
    count = unary.shape[1]
    for step in range(start, stop):
        for label in range(count):
            costs = like(load(unary, (step * count + label) * LANES), pending)
            store(pending, label * LANES, load(pending, label * LANES) + costs)
        ending = bits(load(groups, step * LANES) != load(groups, (step + 1) * LANES)) if step + 1 < stop else -1
        for lane in range(LANES if ending else 0):
            if ending >> lane & 1:
                group = unsigned(groups[step, lane])
                for label in range(count):
                    sums[group, label] += pending[label, lane]
                    pending[label, lane] = 0
