"""From whole disparities to fractions of a pixel, by one step of Lucas and Kanade's method along the rows.

At a match, the difference between the pictures divided by their slope is the remaining shift. The pictures are first
reduced to their fine detail, so that a difference of exposure does not count.

Each pixel is then tied by a spring to its own estimate, firmly where there is texture, and by others to its neighbours
on the same surface. Along a line, one Gaussian message each way finds where the springs come to rest. That is done
along the rows, and then down the columns with the weights that the rows have gathered. So texture keeps its own
disparity, and the terraces that whole disparities make of a slope without texture become ramps.

Lucas and Kanade, "An iterative image registration technique with an application to stereo vision", IJCAI 1981.
"""

from typing import NamedTuple

import numpy as np

from minergy._arrays import Array
from minergy._jit import kernel, unsigned
from minergy.vision.geometry.contrast import squared_differences

_NOISE = 0.05  # the squared slope, in units of the mean detail, at which an estimate has half its weight of 1
_DISCORD = 8.0  # how much a squared difference between the pictures' slopes adds to that noise
_LARGEST_SHIFT = 0.9  # much beyond half a pixel another whole disparity would have won
_DAMPING = 0.8  # central differences understate the slopes of fine detail, so a full step overshoots
_WEIGHT_OF_LABEL = 0.002  # of the whole disparity itself, which is all there is where the pictures are flat
_WEIGHT_OF_FILLING = 0.2  # of that of an occluded pixel, which has no estimate
_STIFFNESS = 14.0  # of the spring between two neighbours
_EDGE = 20.0  # the squared difference in colour, in units of cost, that halves it at a step of one disparity


class _Detail(NamedTuple):
    """A picture's brightness less its mean over five columns, and the slope of that along the rows."""

    values: Array
    slopes: Array


def _fine_detail(colours: Array) -> _Detail:
    """The detail of a (channels, height, width) picture in float32, scaled to a mean magnitude of 1."""
    grey = np.empty((colours.shape[1], colours.shape[2] + 6), np.float32)
    np.sum(colours, axis=0, out=grey[:, 3:-3])
    grey[:, :3], grey[:, -3:] = grey[:, 3:4], grey[:, -4:-3]
    values = 4 * grey[:, 2:-2] - (grey[:, :-4] + grey[:, 1:-3]) - (grey[:, 3:-1] + grey[:, 4:])
    values /= np.abs(values).mean() or 1
    return _Detail(np.ascontiguousarray(values[:, 1:-1]), (values[:, 2:] - values[:, :-2]) / 2)


def refined(colours: Array, labels: Array, occluded: Array) -> Array:
    """The disparities as float32, for a (channels, 2, height, width) pair in units of cost."""
    sums = np.empty((2, *labels.shape), np.float32)
    _estimate(_fine_detail(colours[:, 0]), _fine_detail(colours[:, 1]), labels, occluded, sums)
    for axis in 1, 0:
        sums = np.ascontiguousarray(sums.swapaxes(1, 2))
        springs = _springs(colours[:, 0], labels, axis)
        springs, given = np.ascontiguousarray(springs.swapaxes(0, axis)), sums.copy()
        for way in 1, -1:
            _add_messages(given, springs, way, np.zeros_like(sums[:, 0]), sums)
    return np.asarray(sums[0] / sums[1])


def _springs(left: Array, labels: Array, axis: int) -> Array:
    """The stiffness between each pixel and the next along an axis. That of the last ones means nothing."""
    step, springs = 1 if axis else labels.shape[1], np.zeros(labels.size, np.float32)
    contrast = squared_differences(left, step, 1 / _EDGE, 0, labels.size - step)
    _stiffen(labels.ravel()[:-step], labels.ravel()[step:], contrast, springs)
    return springs.reshape(labels.shape)


@kernel
def _stiffen(here: Array, there: Array, contrast: Array, springs: Array) -> None:
    """A step of one disparity is part of a slope, unless the colour changes with it. A larger one ends a surface."""
    for p in range(len(here)):
        step = np.float32(np.int32(there[p] - here[p]))
        stiffness = np.float32(_STIFFNESS) / (np.float32(1) + abs(step) * contrast[p])
        springs[p] = stiffness if abs(step) <= 1 else np.float32(0)


@kernel
def _estimate(left: _Detail, right: _Detail, labels: Array, occluded: Array, sums: Array) -> None:
    """Each pixel's weighted disparity and its weight. Steep slopes count most, if both pictures agree on them."""
    for y in range(len(labels)):
        for x in range(labels.shape[1]):
            there = unsigned(min(max(x - labels[y, x], 0), labels.shape[1] - 1))
            slope = (left.slopes[y, x] + right.slopes[y, there]) / 2
            discord = left.slopes[y, x] - right.slopes[y, there]
            steepness, limit = slope * slope, _LARGEST_SHIFT * slope * slope
            trust = 0.0 if occluded[y, x] else 1 / (steepness + _NOISE + _DISCORD * discord * discord)
            shift_times_steepness = min(max(slope * (right.values[y, there] - left.values[y, x]), -limit), limit)
            weight = trust * steepness + (_WEIGHT_OF_FILLING if occluded[y, x] else _WEIGHT_OF_LABEL)
            sums[0, y, x], sums[1, y, x] = weight * labels[y, x] + _DAMPING * trust * shift_times_steepness, weight


@kernel
def _add_messages(given: Array, springs: Array, way: int, message: Array, sums: Array) -> None:
    """Pass weighted disparities and their weights down the columns if `way` is 1, else up. `message` starts at 0."""
    height, width = springs.shape
    for i in range(height - 1):
        y = i if way > 0 else height - 1 - i
        spring, values, weights = springs[min(y, y + way)], given[0, y], given[1, y]
        for x in range(width):
            weight = message[1, x] + weights[x]
            share = spring[x] / (spring[x] + weight)  # springs in series
            message[0, x], message[1, x] = share * (message[0, x] + values[x]), share * weight
        for k in range(2):
            following = sums[k, y + way]
            for x in range(width):
                following[x] += message[k, x]
