"""How likely each colour is in each class: kernel density estimates, kept as tables over a lattice of bins.

Colours are first turned to their principal axes and stretched, so that small differences of hue get as many
bins as large differences of brightness. Channels beyond three are projected away.
"""

import math
from collections.abc import Sequence

import numpy as np

from minergy._arrays import Array
from minergy.vision.images import BLOCK

SUREST = 6.0
"""The most, in nats, that a colour can count against a class."""

_BINS_PER_AXIS = {1: 512, 2: 96, 3: 32}
_SPAN = 7  # standard deviations that an axis of bins covers
_LEAST_VARIANCE = 0.01  # of the first axis's; a weaker axis is mostly noise, and is not stretched further
_BANDWIDTH = 0.08  # of a class's standard deviation
_TAIL_WIDTH, _TAIL_MASS = 4, 0.1  # a second, wider kernel speaks for colours near those that were seen
_UNSEEN_MASS = 1e-3
_LEAST_RELIABLE, _OVERLAP = 0.25, 0.2


def whitening(sample: Array) -> tuple[Array, Array]:
    """Up to three rows that map (channels, n) colours to their principal axes, in standard deviations; and the mean."""
    ranked, outliers = np.sort(sample.astype(np.float64)), sample.shape[1] // 200
    sample = np.clip(sample, ranked[:, [outliers]], ranked[:, [-1 - outliers]])
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(sample, bias=True)))
    deviations = np.sqrt(variances[-3:] + _LEAST_VARIANCE * variances[-1] + 1e-12)
    return axes.T[-3:] / deviations[:, None], sample.mean(axis=1)


class ColourBins:
    """A lattice of bins, laid over a (channels, n) sample of colours. `shape` is that of the lattice."""

    def __init__(self, sample: Array) -> None:
        axes, mean = whitening(sample)
        count = _BINS_PER_AXIS[len(axes)]
        axes *= count / _SPAN
        self.shape = (count,) * len(axes)
        self._axes, self._origins = axes.astype(np.float32), (count / 2 - axes @ mean).astype(np.float32)

    def of(self, planes: Array) -> Array:
        """The flat index of the bin of each of the (channels, ...) colours."""
        flat, count = planes.reshape(len(planes), -1), self.shape[0]
        bins = np.zeros(flat.shape[1], np.uint16)
        for start in range(0, len(bins), BLOCK):
            block, index = flat[:, start : start + BLOCK], bins[start : start + BLOCK]
            for axis, origin in zip(self._axes, self._origins, strict=True):
                position = np.einsum("c,cp->p", axis, block)
                position += origin
                index *= count
                index += np.clip(position, 0, count - 1, out=position).astype(np.uint16)
        return bins.reshape(planes.shape[1:])

    def histogram(self, bins: Array) -> Array:
        """The share of `bins` that falls in each bin."""
        return np.asarray(np.bincount(bins, minlength=math.prod(self.shape)) / max(len(bins), 1), np.float32)

    def posteriors(self, histograms: Sequence[Array], counts: Sequence[int]) -> Array:
        """(classes, bins) probabilities of each class given the bin, from a histogram of `counts` sites per class."""
        densities = np.stack([_density(h.reshape(self.shape), n) for h, n in zip(histograms, counts, strict=True)])
        return np.asarray(densities / densities.sum(axis=0))


def costs_of(posteriors: Array) -> Array:
    """Negative logarithms that level off at `SUREST`, since a few strokes never show all of a class's colours."""
    floor = math.exp(-SUREST)
    return np.asarray(-np.log(floor + (1 - floor) * posteriors))


def overlap(histograms: Sequence[Array], posteriors: Array) -> float:
    """The mean chance that a class's own colours are taken for another's."""
    return float(np.mean([1 - (own * chance).sum() for own, chance in zip(histograms, posteriors, strict=True)]))


def reliability(histograms: Sequence[Array], posteriors: Array) -> float:
    """How much colour should count: 1 where it tells the classes apart, and less the more they overlap.

    Sites that lie side by side err together, so the evidence of shared grey values does not add up over a region.
    """
    return _LEAST_RELIABLE + (1 - _LEAST_RELIABLE) * math.exp(-overlap(histograms, posteriors) / _OVERLAP)


def _density(histogram: Array, count: int) -> Array:
    bins = np.arange(len(histogram))
    widths = []
    for axis in range(histogram.ndim):
        marginal = np.einsum(histogram, range(histogram.ndim), [axis]) / histogram.sum()
        deviation = math.sqrt(marginal @ np.square(bins - marginal @ bins))
        # A handful of sites says little about the spread, and needs a wide kernel.
        widths.append(max(deviation * max(_BANDWIDTH, 2 / math.sqrt(count)), len(bins) / _SPAN / count, 0.5))
    tail = _blurred(histogram, [_TAIL_WIDTH * width for width in widths])
    return np.ravel(_blurred(histogram, widths) + _TAIL_MASS * tail + _UNSEEN_MASS / histogram.size)


def _blurred(histogram: Array, widths: Sequence[float]) -> Array:
    distance = np.arange(len(histogram))
    if histogram.ndim == 1:
        bell = _bell(distance, widths[0])
        return np.convolve(histogram, np.concatenate([bell[:0:-1], bell]), "valid")
    for width in widths:
        matrix = _bell(distance, width).take(abs(distance[:, None] - distance))
        rows = histogram.reshape(len(matrix), -1).T.reshape(-1, 16, len(matrix))  # more at once wake BLAS's threads
        histogram = (rows @ matrix).reshape(histogram.shape)
    return histogram


def _bell(distance: Array, width: float) -> Array:
    """One side of a Gaussian that sums to 1, without the subnormal numbers that would be slow."""
    bell = np.exp(-0.5 * np.square(np.minimum(distance / width, 5))) * (distance < 5 * width)
    return np.asarray(bell / (2 * bell.sum() - bell[0]), np.float32)
