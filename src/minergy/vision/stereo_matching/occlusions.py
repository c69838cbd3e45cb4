"""The left-right check, and the filling of the pixels that fail it.

Each pixel of the right picture shows one point. Where several pixels of the left claim it, the best match decides its
disparity, and the others cannot be seen from the right. What is hidden lies behind what hides it, so those pixels take
the lower of the nearest disparities that passed on either side. Rows are filled one by one, which leaves streaks, so
filled pixels and those at a jump then take the median of the pixels around them that have a like colour.

Hirschmüller, "Stereo processing by semiglobal matching and mutual information", PAMI 2008. Rhemann, Hosni, Bleyer,
Rother and Gelautz, "Fast cost-volume filtering for visual correspondence and beyond", CVPR 2011.
"""

import numpy as np

from minergy._arrays import Array
from minergy._jit import inline, kernel, unsigned
from minergy._jit.vector import LANES, Vector, bits, least, like, load, most, store, where

_WINDOW = 2  # the radius over which the costs of two claims are summed
_REACH, _STRIDE = 4, 2  # of the pixels that vote in a median
_LIKE = 100.0  # the difference in colour, in units of cost, from which a vote counts nothing
_RUN = 40  # pixels from which a surface's slope is taken


def check_left_right(labels: Array, costs: Array, colours: Array, shifts: range) -> tuple[Array, Array]:
    """The disparities with failed pixels filled from behind, and which pixels are occluded or out of view.

    `costs` are those of the pixels' matches, and `colours` the (channels, 2, height, width) pair in units of cost.
    """
    filled, (occluded, failed) = labels.astype(np.int32), np.empty((2, *labels.shape), bool)
    _check_rows(filled, _summed_around(costs), occluded, failed, np.empty(labels.shape[1], np.int32))
    doubtful = failed.copy()
    doubtful[:, 1:] |= failed[:, :-1]  # the census windows of its neighbours overlap a failed pixel
    doubtful[:, :-1] |= failed[:, 1:]
    _fill_from_behind(filled, doubtful)
    np.clip(filled, shifts[0], shifts[-1], out=filled)
    for here, there in (np.s_[1:], np.s_[:-1]), (np.s_[:, 1:], np.s_[:, :-1]):
        jumps = abs(filled[here] - filled[there]) > 1
        doubtful[here] |= jumps
        doubtful[there] |= jumps
    return _medians(filled, doubtful, colours[:, 0]), occluded.copy()


def _summed_around(costs: Array) -> Array:
    """Over each pixel's window, as far as that lies in the picture."""
    for axis in range(2):
        given, costs = costs.swapaxes(0, axis), costs.copy()
        sums = costs.swapaxes(0, axis)
        for step in range(1, _WINDOW + 1):
            sums[step:] += given[:-step]
            sums[:-step] += given[step:]
    return costs


@kernel
def _check_rows(labels: Array, costs: Array, occluded: Array, failed: Array, winners: Array) -> None:
    for y in range(len(labels)):
        row, width = labels[y], labels.shape[1]
        _find_best_claims(row, costs[y], winners)
        for x in range(width):
            there = x - row[x]
            in_view = 0 <= there < width
            disagreement = abs(row[unsigned(winners[unsigned(there)])] - row[x]) if in_view else 2
            # On a slanted surface two neighbours share a match without either being hidden.
            occluded[y, x], failed[y, x] = disagreement > 1, disagreement > 0


@inline
def _find_best_claims(row: Array, costs: Array, winners: Array) -> None:
    """For each column of the right picture, the column of the left that matches it best, or -1."""
    for x in range(len(row)):
        winners[x] = -1
    for x in range(len(row)):
        there = unsigned(x - row[x])  # a negative one wraps round to beyond the width
        if there < unsigned(len(row)) and (winners[there] < 0 or costs[x] <= costs[unsigned(winners[there])]):
            winners[there] = x


@inline
def _slope(row: Array, start: int, way: int) -> float:
    """Of the line through the labels from a column on, or 0 if their surface ends soon."""
    count, total, moment = 1, 0, 0
    for x in range(start + way, min(max(start + way * _RUN, -1), len(row)), way):
        if abs(row[x] - row[x - way]) > 1:
            break
        total, moment, count = total + row[x] - row[start], moment + count * (row[x] - row[start]), count + 1
    return (12 * moment - 6 * (count - 1) * total) / (count * (count * count - 1)) if 2 * count > _RUN else 0.0


@inline
def _extend(row: Array, end: int, way: int, length: int) -> None:
    slope = _slope(row, end, -way) if length > 1 else 0.0
    for step in range(1, length + 1):
        row[end + way * step] = row[end] - round(slope * step)


@kernel
def _fill_from_behind(labels: Array, failed: Array) -> None:
    """At the ends of a row, which the right picture may not show at all, the last surface goes on with its slope."""
    for y in range(len(labels)):
        row, first, before = labels[y], -1, -1
        for x in range(len(row)):
            if not failed[y, x]:
                for gap in range(before + 1, x if before >= 0 else 0):
                    row[gap] = min(row[unsigned(before)], row[x])
                first, before = x if first < 0 else first, x
        if first >= 0:
            _extend(row, first, -1, first)
            _extend(row, before, 1, len(row) - 1 - before)


def _medians(labels: Array, doubtful: Array, left: Array) -> Array:
    """Each doubtful pixel gets the weighted median of the labels around it."""
    margins = (_REACH, _REACH), (_REACH, _REACH + LANES)
    padded, colours = np.pad(labels, margins, "edge"), np.pad(left, ((0, 0), *margins), "edge")
    around = np.arange(-_REACH, _REACH + 1, _STRIDE)
    offsets, out = np.add.outer(around * padded.shape[1], around).ravel(), padded.copy()
    votes = np.empty((len(offsets), LANES), np.float32)
    _take_medians(padded, np.pad(doubtful, margins).view(np.uint8), colours, offsets, votes, out)
    return out[_REACH:-_REACH, _REACH : -_REACH - LANES].copy()


@inline
def _vote(colours: Array, site: int, other: int) -> Vector:
    """The fourth power of a likeness that falls from 1 to 0 as two pixels differ in colour."""
    likeness = like(1, colours)
    for c in range(len(colours)):
        difference = load(colours, c * colours[0].size + site) - load(colours, c * colours[0].size + other)
        likeness -= most(difference, -difference) * (1 / _LIKE)
    squared = most(likeness, 0) * likeness
    return squared * squared


@kernel
def _take_medians(labels: Array, doubtful: Array, colours: Array, offsets: Array, votes: Array, out: Array) -> None:
    """Sixteen pixels at a time bisect the range of their voters' labels. The voters lie at flat `offsets`."""
    height, width = labels.shape
    for y in range(_REACH, height - _REACH):
        for site in range(y * width + _REACH, (y + 1) * width - _REACH - LANES, LANES):
            wanted, own = load(doubtful, site) != 0, load(labels, site)
            if not bits(wanted):
                continue
            low, high, half = own, own, like(0, votes)
            for k in range(len(offsets)):
                vote, label = _vote(colours, site, site + offsets[k]), load(labels, site + offsets[k])
                store(votes, k * LANES, vote)
                low, high, half = least(low, label), most(high, label), half + vote * 0.5
            while bits(wanted & (low < high)):
                middle, below = low + (high - low >> 1), like(0, votes)
                for k in range(len(offsets)):
                    below += where(load(labels, site + offsets[k]) <= middle, load(votes, k * LANES), 0)
                low, high = where(below < half, middle + 1, low), where(below < half, high, middle)
            store(out, site, where(wanted, low, own))
