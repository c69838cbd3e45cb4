"""Exact total-variation denoising along a line, in linear time.

The least energy of the sites so far, as a function of the last one's value, has a rising, piecewise linear
derivative. Crossing an edge clips that to plus or minus the weight, which removes knots at both ends and adds one at
each. Walking back, each site takes the value of the next, clipped to where those two knots were.

Johnson, "A dynamic programming algorithm for the fused lasso and L0-segmentation", 2013.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from minergy._arrays import Array
from minergy._jit import inline, kernel, unsigned

BYTES_PER_SITE = 48
_SITES = 1 << 22  # between two pauses


class _Line(NamedTuple):
    """At `knots[k]` the derivative's slope rises by `bends[k]`.

    Until site p has had its turn, `lows[p]` holds its value and `highs[p]` the weight of the edge before it.
    """

    lows: Array
    highs: Array
    knots: Array
    bends: Array


def resolves(values: Array, weights: Array) -> bool:
    """Whether the small values survive. The knots are rounded at the size of the most that can flow along an edge."""
    flow = min(weights.max(initial=0), len(values) * (float(values.max()) - float(values.min())))
    least = 2.0**-22 * flow  # smaller numbers keep fewer than 30 bits
    if least <= weights.min(initial=np.inf):
        return True
    sizes = np.abs(values[values != 0], dtype=np.float64)
    return bool(least <= np.quantile(sizes, 0.1))


def smooth_line(values: Array, weights: Array) -> Iterator[None]:
    """Turn contiguous float64 values into the minimiser of sum (x - values)² / 2 + sum weights * |x[1:] - x[:-1]|."""
    first = end = size = len(values)
    line = _Line(values, np.zeros(size + 1), np.empty(2 * size), np.empty(2 * size))
    np.minimum(weights, size * np.ptp(values), out=line.highs[1:-1])  # no more can flow, and more would cost precision
    for start in range(0, size, _SITES):
        first, end = _forward(line, start, min(start + _SITES, size), first, end)
        yield
    _backward(line.lows, line.highs)


@inline
def _walk(s: _Line, k: int, stop: int, way: int, crossing: float) -> tuple[int, float, float]:
    """Pass the knots from k that lie before the derivative reaches its limit, which with slope 1 is at `crossing`.

    Returns the first knot that stays, and the place and the slope there.
    """
    place, slope, lack = crossing, 1.0, 0.0
    while k != stop:
        left = lack + way * slope * (place - s.knots[unsigned(k)])
        if left <= 0:
            break
        place, slope, lack = s.knots[unsigned(k)], slope + way * s.bends[unsigned(k)], left
        k += way
    return k, place + way * lack / slope, slope


@kernel
def _forward(s: _Line, start: int, stop: int, first: int, end: int) -> tuple[int, int]:
    """The knots run from `first` to before `end`. A walk past all of them, as after a spike, is not relied on."""
    for p in range(unsigned(start), unsigned(stop)):
        value, before, after = s.lows[p], s.highs[p], s.highs[p + unsigned(1)]
        first, low, slope = _walk(s, first, end, 1, value + (before - after))
        s.lows[p] = low = low if first < end else value - (before + after)
        first -= 1
        s.knots[unsigned(first)], s.bends[unsigned(first)] = low, slope
        last, high, slope = _walk(s, end - 1, first, -1, value - (before - after))
        s.highs[p] = high = high if last > first else low + 2 * after / slope
        s.knots[unsigned(last + 1)], s.bends[unsigned(last + 1)], end = high, -slope, last + 2
    return first, end


@kernel
def _backward(lows: Array, highs: Array) -> None:
    value = lows[-1]
    for p in range(len(lows) - 1, -1, -1):
        lows[unsigned(p)] = value = min(max(value, lows[unsigned(p)]), highs[unsigned(p)])
