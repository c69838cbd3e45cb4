"""What it costs to match each pixel of one picture with the pixels of the same row in another.

A match costs its difference in colour, up to a limit, plus the number of neighbours whose order of brightness it
changes. The first is sharp at object borders. The second does not depend on exposure, so its best matches serve to
equalise the two pictures first.

Zabih and Woodfill, "Non-parametric local transforms for computing visual correspondence", ECCV 1994.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from minergy._arrays import Array, for_kernel
from minergy._jit import inline, kernel, unsigned
from minergy._jit.vector import LANES, least, like, load, most, store, where
from minergy._survey import Extent
from minergy.model.costs import ComputedByLabel
from minergy.vision.images import median, sample_sites
from minergy.vision.stereo_matching.rows import move_rows, row_offsets

_RADIUS = 2  # of the census window, whose 24 comparisons cost 1 each
_COLOUR_LIMIT = 12  # of what a difference in colour costs
_UNSEEN = 17  # a match outside the right picture: worse than a good one, better than a wrong one
_GROUPS, _MATCHES_PER_GROUP = 16, 16  # the medians that a line is fitted through, and the fewest matches behind each
_DISTINCT = 2.0  # grey levels nearer than this, in units of cost, say nothing about a gain


class Matching(NamedTuple):
    """How matches are priced. The defaults are those of `stereo`.

    Attributes
    ----------
    colour_gain : the cost of a difference over the whole range of values.
    columns : those of the census window, from its centre.
    aligns : whether the right picture's rows may move by a fraction of a pixel.
    """

    colour_gain: float = 200
    columns: tuple[int, int, int, int, int] = (-2, -1, 0, 1, 2)
    aligns: bool = False


PLAIN = Matching()


class _Pair(NamedTuple):
    """Both pictures: (channels, 2, height, width) colours in units of cost, and (2, height, width) census codes."""

    colours: Array
    codes: Array


class _Row(NamedTuple):
    """The right picture's `columns` of one row, in an order that puts the matches of each pixel side by side.

    Those of the window's i-th column begin at `starts[i]`. A column outside the picture has the code -1.
    """

    columns: Array
    starts: Array
    colours: Array
    codes: Array


class MatchCosts(ComputedByLabel):
    """The costs of all matches between two (channels, height, width) pictures.

    `planes` holds them too, stacked on its second axis and scaled from 0 to 1. It is overwritten.
    """

    extent = Extent(0, _COLOUR_LIMIT + (2 * _RADIUS + 1) ** 2 - 1)  # which spares the model a pass over the costs

    def __init__(self, left: Array, right: Array, planes: Array, shifts: range, matching: Matching = PLAIN) -> None:
        planes *= np.float32(matching.colour_gain / len(planes))
        census = partial(_census, columns=matching.columns)
        pair = _Pair(planes, np.stack([census(left), census(right)]))
        sites, there = _sure_matches(pair, shifts)
        if len(sites):
            _match_exposure(pair, sites, there)
            if matching.aligns and (offsets := row_offsets(planes, sites, there)) is not None:
                move_rows(planes[:, 1], offsets)
                pair.codes[0], pair.codes[1] = census(planes[:, 0]), census(planes[:, 1])
        self.pair, self.shifts, self.nbytes = pair, shifts, pair.colours.nbytes + pair.codes.nbytes
        super().__init__((*planes.shape[2:], len(shifts)), np.int16, partial(_costs, pair, shifts))

    def chosen(self, window: tuple[slice, ...], labels: Array) -> Array:
        (top, left), costs = (span.start or 0 for span in window), np.empty(labels.shape, np.int16)
        _match_chosen(self.pair, for_kernel(labels, np.int32), self.shifts.start, self.shifts.step, top, left, costs)
        return costs


def _census(picture: Array, columns: tuple[int, ...]) -> Array:
    """One bit for each neighbour in the window: whether it is darker than the centre."""
    (_, height, width), r, c = picture.shape, _RADIUS, columns[-1]
    grey: Array = np.zeros((height + 2 * r, width + 2 * c + LANES), np.float32 if picture.itemsize <= 2 else np.float64)
    for channel in picture:
        grey[r:-r, c : c + width] += channel
    grey[:, :c], grey[:, c + width :] = grey[:, c, None], grey[:, c + width - 1, None]
    grey[:r], grey[-r:] = grey[r], grey[-r - 1]
    _compare_around(grey, width, columns, codes := np.empty(height * width + LANES, np.int32))
    return codes[:-LANES].reshape(height, width)


@kernel
def _compare_around(grey: Array, width: int, columns: tuple[int, ...], codes: Array) -> None:
    """A row's last vector runs over into the next row, which is written later."""
    stride = grey.shape[1]
    for y in range(len(grey) - 2 * _RADIUS):
        for x in range(0, width, LANES):
            top = y * stride + x + columns[-1]
            centre, code = load(grey, top + _RADIUS * stride), like(0, codes)
            for dy in range(2 * _RADIUS + 1):
                for dx in columns:
                    code = code + code + like(load(grey, top + dy * stride + dx) < centre, codes)
            store(codes, y * width + x, code)


def _sure_matches(pair: _Pair, shifts: range) -> tuple[Array, Array]:
    """The flat sites, left and right, of the best quarter of some matches; none if they would be too few."""
    sites = sample_sites(pair.codes[0].size)
    sites = sites[pair.codes[0].take(sites) != 0]  # a flat or saturated window matches anywhere
    if (count := len(sites) // 4 // _GROUPS * _GROUPS) < _GROUPS * _MATCHES_PER_GROUP:
        return sites[:0], sites[:0]
    there, changes = np.empty_like(sites), np.empty(len(sites), np.uint8)
    _best_by_census(pair.codes, sites, np.array(shifts), there, changes)
    surest = np.argsort(changes, kind="stable")[:count]
    return sites[surest], there[surest]


def _match_exposure(pair: _Pair, sites: Array, there: Array) -> None:
    """Undo the right picture's gain and offset in place. In a smooth sky they would look like a large disparity."""
    means = np.zeros((len(pair.colours), 2, len(sites)), np.float32)
    _mean_colours(pair.colours, np.stack([sites, there]), means)
    for right, (wanted, found) in zip(pair.colours[:, 1], means, strict=True):
        groups = np.argsort(wanted + found).reshape(_GROUPS, -1)
        greys, errors = median(found[groups]), median((wanted - found)[groups])
        rises, runs = np.subtract.outer(errors, errors), np.subtract.outer(greys, greys)
        gain = median(rises[apart] / runs[apart]) if (apart := runs > _DISTINCT).any() else np.float32(0)
        right *= 1 + gain
        right += median(errors - gain * greys)


@inline
def _ones(word: Any) -> Any:
    """The number of set bits in a word of up to 31, or in a vector of them."""
    word = word - (word >> 1 & 0x55555555)
    word = (word & 0x33333333) + (word >> 2 & 0x33333333)
    return (word + (word >> 4) & 0x0F0F0F0F) * 0x01010101 >> 24 & 0xFF


@kernel
def _best_by_census(codes: Array, sites: Array, shifts: Array, there: Array, changes: Array) -> None:
    """For each site of the left picture, the one in the right that changes the fewest comparisons, and how many."""
    width = codes.shape[2]
    for i in range(len(sites)):
        (y, x), best = divmod(sites[i], width), 1 << 62
        for label in range(len(shifts)):
            column = min(max(x - shifts[label], 0), width - 1)
            best = min(best, _ones(codes[0, y, x] ^ codes[1, y, unsigned(column)]) << 32 | label)
        there[i], changes[i] = y * width + min(max(x - shifts[best & 0xFFFFFFFF], 0), width - 1), best >> 32


@kernel
def _mean_colours(colours: Array, sites: Array, means: Array) -> None:
    """Over the 3 x 3 pixels around each of the (2, n) sites."""
    channels, _, height, width = colours.shape
    for side in range(2):
        for i in range(sites.shape[1]):
            y, x = divmod(sites[side, i], width)
            for c in range(channels):
                total = 0.0
                for row in (max(y - 1, 0), y, min(y + 1, height - 1)):
                    for column in (max(x - 1, 0), x, min(x + 1, width - 1)):
                        total += colours[c, side, unsigned(row), unsigned(column)]
                means[c, side, i] = total / 9


def _costs(pair: _Pair, all_shifts: range, window: tuple[slice, ...]) -> Array:
    height, width, count = shape = [span.stop - span.start for span in window]
    shifts, costs = all_shifts[window[2]], np.empty(height * width * count + LANES, np.int16)
    # Pixels that lie a step apart share all their matches but one, so each residue of the step has one run of columns.
    length, (turns, residues) = width // shifts.step + count + LANES, np.divmod(np.arange(width)[::-1], shifts.step)
    columns = window[1].stop - 1 - shifts.start - residues[::-1][: shifts.step, None] - shifts.step * np.arange(length)
    room = np.zeros((len(pair.colours), columns.size), np.float32), np.empty(columns.size, np.int32)
    _match(
        pair,
        _Row(columns.ravel(), residues * length + turns, *room),
        window[0].start,
        window[1].start,
        height,
        count,
        costs,
    )
    return costs[:-LANES].reshape(shape)


@inline
def _fetch(pair: _Pair, y: int, row: _Row) -> None:
    for i in range(unsigned(len(row.columns))):
        column = unsigned(row.columns[i])  # a negative one wraps round to beyond the width
        row.codes[i] = -1
        if column < unsigned(pair.codes.shape[2]):
            row.codes[i] = pair.codes[1, y, column]
            for c in range(unsigned(len(row.colours))):
                row.colours[c, i] = pair.colours[c, 1, y, column]


@kernel
def _match(pair: _Pair, row: _Row, top: int, left: int, height: int, count: int, costs: Array) -> None:
    """The costs of a window whose first pixel is (top, left). A pixel's last vector runs over into the next pixel."""
    width = len(row.starts)
    for down in range(height):
        y = unsigned(top + down)
        _fetch(pair, y, row)
        for across in range(width):
            x, start = unsigned(left + across), row.starts[unsigned(across)]
            for label in range(0, count, LANES):
                colour, codes = like(0.5, row.colours), load(row.codes, start + label)
                for c in range(len(row.colours)):
                    difference = (
                        load(row.colours, c * len(row.codes) + start + label) - pair.colours[unsigned(c), 0, y, x]
                    )
                    colour += most(difference, -difference)
                cost = like(least(colour, _COLOUR_LIMIT), codes) + _ones(codes ^ pair.codes[0, y, x])
                store(costs, (down * width + across) * count + label, like(where(codes < 0, _UNSEEN, cost), costs))


@kernel
def _match_chosen(pair: _Pair, labels: Array, first: int, step: int, top: int, left: int, costs: Array) -> None:
    """What `_match` gives for one label of each pixel."""
    for down in range(len(labels)):
        y = unsigned(top + down)
        for across in range(labels.shape[1]):
            x, there = unsigned(left + across), unsigned(left + across - first - step * labels[down, across])
            costs[down, across] = _UNSEEN
            if there < unsigned(pair.codes.shape[2]):
                colour = np.float32(0.5)
                for c in range(len(pair.colours)):
                    colour += abs(pair.colours[c, 1, y, there] - pair.colours[c, 0, y, x])
                changes = _ones(pair.codes[0, y, x] ^ pair.codes[1, y, there])
                costs[down, across] = int(min(colour, np.float32(_COLOUR_LIMIT))) + changes
