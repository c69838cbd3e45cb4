"""From whole disparities to fractions of a pixel, by one step of Lucas and Kanade's method along the rows.

At a match, the difference between the pictures divided by their slope is the remaining shift. Each pixel takes the
weighted mean of these estimates over its neighbours on the same surface. The pictures are first reduced to their fine
detail, so that a difference of exposure does not count.

Lucas and Kanade, "An iterative image registration technique with an application to stereo vision", IJCAI 1981.
"""

from typing import NamedTuple

import numpy as np

from minergy._arrays import Array
from minergy._jit import kernel, unsigned

_RADIUS = 6  # of the neighbourhood whose estimates are averaged
_NOISE = 0.15  # the squared slope, in units of the mean detail, at which an estimate has half its weight
_LARGEST_SHIFT = 0.6  # beyond about half a pixel another whole disparity would have won
_WEIGHT_OF_LABEL = 0.1  # of the whole disparity itself, which is all there is where the pictures are flat


class Detail(NamedTuple):
    """A picture's brightness less its mean over five columns, and the slope of that along the rows."""

    values: Array
    slopes: Array


def fine_detail(colours: Array) -> Detail:
    """The detail of a (channels, height, width) picture in float32, scaled to a mean magnitude of 1."""
    grey = np.empty((colours.shape[1], colours.shape[2] + 6), np.float32)
    np.sum(colours, axis=0, out=grey[:, 3:-3])
    grey[:, :3], grey[:, -3:] = grey[:, 3:4], grey[:, -4:-3]
    values = 4 * grey[:, 2:-2] - (grey[:, :-4] + grey[:, 1:-3]) - (grey[:, 3:-1] + grey[:, 4:])
    values /= np.abs(values).mean() or 1
    return Detail(np.ascontiguousarray(values[:, 1:-1]), (values[:, 2:] - values[:, :-2]) / 2)


def refined(left: Detail, right: Detail, labels: Array, occluded: Array) -> Array:
    """The disparities as float32. Occluded pixels have no match, and follow their neighbours."""
    padded = np.pad(labels, _RADIUS, "edge")
    sums, along_rows = np.zeros((2, 2, *padded.shape), np.float32)
    _estimate_shifts(left, right, labels, occluded, sums)
    _sum_on_surfaces(sums, padded, 0, 1, along_rows)
    _sum_on_surfaces(along_rows, padded, 1, 0, sums)
    shifts, weights = sums[:, _RADIUS:-_RADIUS, _RADIUS:-_RADIUS]
    return np.asarray(labels.astype(np.float32) + shifts / weights)


@kernel
def _estimate_shifts(left: Detail, right: Detail, labels: Array, occluded: Array, sums: Array) -> None:
    """Each pixel's weighted shift and its weight. Steep slopes count most, if both pictures agree on them."""
    for y in range(len(labels)):
        for x in range(labels.shape[1]):
            there = unsigned(min(max(x - labels[y, x], 0), labels.shape[1] - 1))
            slope = (left.slopes[y, x] + right.slopes[y, there]) / 2
            discord = left.slopes[y, x] - right.slopes[y, there]
            steepness, limit = slope * slope, _LARGEST_SHIFT * slope * slope
            trust = 0.0 if occluded[y, x] else 1 / (steepness + _NOISE + 4 * discord * discord)
            shift_times_steepness = min(max(slope * (right.values[y, there] - left.values[y, x]), -limit), limit)
            sums[0, y + _RADIUS, x + _RADIUS] = trust * shift_times_steepness
            sums[1, y + _RADIUS, x + _RADIUS] = trust * steepness + _WEIGHT_OF_LABEL


@kernel
def _sum_on_surfaces(sums: Array, labels: Array, down: int, across: int, out: Array) -> None:
    """Sum along one axis, under a tent, over the pixels whose label is within 1. A shift is from the own label."""
    width = labels.shape[1] - 2 * _RADIUS
    for y in range(_RADIUS, len(labels) - _RADIUS):
        own, shifts, weights = labels[y, _RADIUS:], out[0, y, _RADIUS:], out[1, y, _RADIUS:]
        for x in range(width):
            shifts[x] = weights[x] = 0
        for k in range(-_RADIUS, _RADIUS + 1):
            row, first, tent = y + k * down, _RADIUS + k * across, np.float32(_RADIUS + 1 - abs(k))
            other, its_shifts, its_weights = labels[row, first:], sums[0, row, first:], sums[1, row, first:]
            for x in range(width):
                step = np.float32(np.int32(other[x] - own[x]))
                share = tent if abs(step) <= 1 else np.float32(0)
                shifts[x] += share * (its_shifts[x] + step * its_weights[x])
                weights[x] += share * its_weights[x]
