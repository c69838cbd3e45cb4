"""A Gaussian filter in place alone, one axis after another. It is exact, and has no lattice to build."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from minergy._arrays import Array
from minergy._jit import inline, kernel, unsigned
from minergy._jit.gather import store_rest
from minergy._jit.softmax import multiply_add
from minergy._jit.vector import LANES, Vector, like, load, ramp, where
from minergy._run import Run
from minergy.vision.crf.rows import new_rows, padded

_REACH = 2.5  # in widths; 99% of the weight lies within it
_SLAB = 2**15  # entries at a time


class SeparableFilter:
    """Takes a Gaussian mean around each site of a grid, with `widths` in sites. Beyond the grid there are zeros."""

    def __init__(self, shape: tuple[int, ...], widths: Sequence[float]) -> None:
        self._shape, self._taps = shape, [_taps(width, n) for width, n in zip(widths, shape, strict=True)]
        self._means = new_rows(0, 1)

    @contextmanager
    def room(self, labels: int, run: Run) -> Iterator[None]:
        """A context within which rows of so many labels can be filtered."""
        sites = math.prod(self._shape)
        with run.reserve(4 * sites * padded(labels), "this filter"):
            self._means = new_rows(sites, labels)
            try:
                yield
            finally:
                self._means = new_rows(0, 1)

    def spread(self, rows: Array, run: Run) -> None:
        """Filter all rows."""
        entries, means = rows.reshape(-1), self._means.reshape(-1)
        strides = [rows.shape[1] * math.prod(self._shape[axis + 1 :]) for axis in range(len(self._shape))]
        step = max(_SLAB // strides[0], 1) * strides[0]

        def filter_slab(start: int) -> None:
            result = means[start : start + step]
            here, there = result, np.empty_like(result)
            if len(strides) % 2 == 0:  # the last axis must write to the result
                here, there = there, here
            _correlate(entries, start, here, len(entries), self._taps[0], strides[0])
            for taps, line, stride in zip(self._taps[1:], strides, strides[1:], strict=False):
                _correlate(here, 0, there, line, taps, stride)
                here, there = there, here

        run.map(filter_slab, range(0, len(entries), step), len(entries))

    def add(self, logits: Array, block: slice, weight: float) -> None:
        """Add `weight` times the filtered rows of a block of sites to `logits`."""
        logits += np.float32(weight) * self._means[block]


def _taps(width: float, length: int) -> Array:
    """The weights of the sites within reach, of sum 1."""
    radius = min(round(_REACH * width), length - 1)
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / width) ** 2)
    return np.asarray(taps / taps.sum(), np.float32)


@inline
def _mean(entries: Array, at: int, low: int, high: int, taps: Array, stride: int) -> Vector:
    """The weighted sum around sixteen entries, of those from `low` to `high`."""
    radius = len(taps) // 2
    if low <= at - radius * stride and at + radius * stride <= high - LANES:  # the taps are symmetric
        mean = load(entries, at) * taps[unsigned(radius)]
        for k in range(1, radius + 1):
            pair = load(entries, at - k * stride) + load(entries, at + k * stride)
            mean = multiply_add(pair, taps[unsigned(radius + k)], mean)
        return mean
    mean, at = like(0, entries), at - radius * stride
    for tap in range(unsigned(len(taps))):
        if low <= at <= high - LANES:
            mean = multiply_add(load(entries, at), taps[tap], mean)
        else:
            for lane in range(max(low - at, 0), min(high - at, LANES)):
                mean += where(ramp(entries) == lane, like(entries[unsigned(at + lane)] * taps[tap], entries), 0)
        at += stride
    return mean


@kernel
def _correlate(entries: Array, start: int, out: Array, line: int, taps: Array, stride: int) -> None:
    """Filter the entries from `start` on into `out`. They lie in lines of `line` entries, which do not mix."""
    done = 0
    while done < len(out):
        low = (start + done) // line * line
        stop = min(low + line - start, len(out))
        for i in range(done, stop, LANES):  # what runs over into the next line is written again
            store_rest(out, i, _mean(entries, start + i, low, low + line, taps, stride))
        done = stop
