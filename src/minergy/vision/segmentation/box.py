"""Unary costs from a box around the object, or from nothing at all.

Looks and a cut are estimated in turn, on a coarse copy of the box and its surroundings (Rother, Kolmogorov and Blake,
"GrabCut", SIGGRAPH 2004). That alone ends in the local minimum nearest to its start. So the first cut also heeds how
hard each place is to walk to from outside, the background's looks are learnt mostly from nearby and from near the
box's rim, and specks do not teach the object's looks. Without a box, the image's rim stands for the background.
A box on a picture may be loose, so a first, shorter estimate that expects as much draws it in around the object.
"""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from minergy._arrays import Array, as_numbers, refuse
from minergy._jit import kernel, unsigned
from minergy.errors import InputError
from minergy.flow import Network
from minergy.topology.windows import grown, shape_of
from minergy.vision.geometry.contrast import contrast_weights, mean_squares
from minergy.vision.geometry.geodesic import FAR, distances, step_costs
from minergy.vision.images import normalised, rescaled, sample_sites
from minergy.vision.segmentation.appearance import SUREST
from minergy.vision.segmentation.cells import Cells
from minergy.vision.segmentation.codebook import Palette
from minergy.vision.segmentation.domain import Domain, IntegerCosts

Box = tuple[slice, ...]

_MARGIN = 0.3  # of the box's side: the surroundings that teach the background's looks
_CELLS, _TILES = 20_000, 144
_NEARBY, _FAR_SHARE = 0.21, 1e-3  # the range of a tile's background looks, in sides; and what counts from anywhere
_ROUGHNESS, _EVEN = 0.4, 3e-4  # its weight beside colour, and the variance below which all is equally smooth
_FEW_OUTSIDE = 0.05  # with a smaller share of the cells outside the box, its rim is taken for background too
_TOLL = 4.0  # for walking in from outside through a look that is found only inside
_SPECK = 0.3  # a speck is smaller than this share of the largest part
_CRUMB = 0.01  # of the box: a smaller object is more likely one that has collapsed
_STEEPNESS = 0.7
_FINE_SMOOTHNESS = 0.06  # per side of the box
_KEEP = 0.5  # nats in favour of the coarse cut, at full size
_DEPTH = 4.0  # nats in the first cut, for being hard to walk to
_INNER = 0.5  # nats in later cuts, for being inside the rim
_SLACK, _UNEVEN = 0.11, 1.15  # of the box: the gap that a refitted one leaves; and a gap's largest ratio to another
_BEYOND = 0.5  # how far outside the range within the box, in multiples of it, all values start to look alike


class _Fit(NamedTuple):
    """How closely the object is expected to fill the box.

    Attributes
    ----------
    rounds : how many cuts are made at most.
    rim : the part of the way from the box's border to its middle in which the object is less likely.
    start, bias : nats in favour of the object anywhere, in the first cut and in later ones.
    smoothness : that of the coarse cuts, in multiples of the final one.
    corners : whether the box's corners are background also where they lie on the image's border.
    """

    rounds: int
    rim: float
    start: float
    bias: float
    smoothness: float
    corners: bool


_LOOSE = _Fit(rounds=3, rim=0.55, start=-5.7, bias=-0.7, smoothness=2.5, corners=True)
_TIGHT = _Fit(rounds=6, rim=0.25, start=-5.0, bias=-0.575, smoothness=2, corners=False)
_VOLUME = _Fit(rounds=3, rim=0.55, start=-5.0, bias=-0.65, smoothness=1.25, corners=False)  # a ball fills half a cube


def as_box(box: ArrayLike) -> Array:
    """The two corners as rows of whole numbers. A fractional box grows to the sites that it touches."""
    numbers = as_numbers(box, "box")
    if numbers.shape not in ((4,), (6,)):
        raise InputError(
            f"box has shape {numbers.shape}; expected (top, left, bottom, right), or six numbers for a volume"
        )
    refuse(~np.isfinite(numbers), numbers, "box", "it must be finite")
    low, high = numbers.astype(np.float64).clip(-(2**53), 2**53).reshape(2, -1)
    if (low >= high).any():
        raise InputError(f"box is {numbers.tolist()}, which is empty; give the lower corner, then the upper one")
    return np.array([np.floor(low), np.ceil(high)], np.int64)


def clipped(corners: Array, shape: tuple[int, ...]) -> Box:
    """The part of a box that lies within the image."""
    low, high = corners.clip(0, shape)
    if (low >= high).any():
        raise InputError(f"box is {corners.ravel().tolist()} in array order, outside the image of shape {shape}")
    return tuple(map(slice, low.tolist(), high.tolist()))


def default_smoothness(domain: Domain, box: Box) -> float:
    """A length in proportion to the box, so that resolution does not matter."""
    return _FINE_SMOOTHNESS * domain.part(box).side()


def with_margin(domain: Domain, box: Box) -> Box:
    """The box with the margin that teaches the background's looks."""
    margins = np.ceil(_MARGIN * domain.part(box).side() / np.array(domain.grid.spacing)).astype(int)
    return grown(box, margins.tolist(), domain.grid.shape)


def box_costs(domain: Domain, channels: Array, box: Box | None, fixed: Array, smoothness: float | None) -> IntegerCosts:
    """The integer costs for background and object, given (channels, *shape) values and the strokes in `fixed`."""
    lone, box = box is not None, box or domain.whole
    planes, fitted = _planes(channels, box) if domain.dimension > 2 else normalised(channels), box
    scene = _Scene(domain, planes, fixed, lone)
    if lone and domain.dimension < 3:
        scene.place(box, _LOOSE)
        scene.learn(default_smoothness(domain, box), may_relax=True)
        fitted = scene.refitted(box)
    scene.place(fitted, _VOLUME if domain.dimension > 2 else _TIGHT)
    usual = default_smoothness(domain, fitted)
    smoothness = scene.learn(usual if smoothness is None else smoothness, may_relax=smoothness is None)
    weights, nat = domain.weights(planes, smoothness, 2, _STEEPNESS)
    unary, evidence = np.zeros((*domain.grid.shape, 2), np.int16), scene.evidence(planes, box, nat)
    np.maximum(evidence, 0, out=unary[box][..., 0])
    np.maximum(-evidence, 0, out=unary[box][..., 1])
    return IntegerCosts(unary, weights, nat)


def _planes(channels: Array, box: Box) -> Array:
    """Planes scaled to most of the values in the box, so that some air or bone there does not set the contrast."""
    inside = channels[:, *box]
    sites = np.unravel_index(sample_sites(inside[0].size), inside.shape[1:])
    ranked = [np.sort(channel[sites]) for channel in inside]
    ranges = [(float(row[len(row) // 10]), float(row[-1 - len(row) // 10])) for row in ranked]
    return rescaled(channels, ranges, _BEYOND) if all(low < high for low, high in ranges) else normalised(channels)


class _Scene:
    """The coarse copy. Values per cell are flat, and evidence is in nats in favour of the object.

    `lone` says that one object is sought, so that specks are no part of it.
    """

    def __init__(self, domain: Domain, planes: Array, fixed: Array, lone: bool) -> None:
        self.cells = cells = Cells(domain, _CELLS)
        self.domain, self.grid, self.planes, self.lone = domain, cells.grid, cells.means(planes), lone
        self.tiles, self.marks = Cells(cells.domain, _TILES), fixed
        self.real = np.ones(self.grid.size, bool) if self.grid.mask is None else self.grid.mask.ravel()
        self.means, self.walking = mean_squares(self.planes, self.grid), step_costs(self.planes, self.grid)

        samples, mask = cells.samples(planes), domain.grid.mask
        # What is rough in a scan is mostly the edge between two tissues.
        self.roughness = self._roughness(samples) if domain.dimension < 3 else np.zeros(self.grid.size, np.float32)
        colours, rough = samples.reshape(len(samples), -1), np.tile(self.roughness, samples.shape[1])
        counted = slice(None) if mask is None or not (inside := cells.samples(mask).ravel()).any() else inside
        self.palette = Palette(colours[:, counted], rough[counted])
        self.looks = self.palette.looks(colours, rough).reshape(samples.shape[1:])
        self.rows = self.tiles.holding(np.arange(self.grid.size)) * len(self.palette)
        self.keys = self.rows + self.looks

    def place(self, box: Box, fit: _Fit) -> None:
        """Where each cell lies in the box. An axis is not `closed` if the object may run right through a thin stack."""
        self.fit, domain = fit, self.domain
        cells, fine = self.cells, domain.grid
        extents = np.multiply(shape_of(box), fine.spacing)
        self.closed = [
            span != slice(0, n)
            or (n > 2 and extent > extents[domain.space].max() / (2 if len(domain.space) > 2 else 16))
            for span, n, extent in zip(box, fine.shape, extents, strict=True)
        ]
        if domain.time_axis is not None:
            self.closed[domain.time_axis] = False
        # From 0 in the middle of the box to 1 at its border.
        reaches = [
            abs((2 * np.arange(n) + 1) * factor - span.start - span.stop) / max(span.stop - span.start, factor) * closed
            for n, factor, span, closed in zip(cells.shape, cells.factors, box, self.closed, strict=True)
        ]
        reach = reduce(np.maximum, np.ix_(*reaches)).ravel()
        self.central = 1 - reduce(np.add, np.ix_(*(x**2 for x in reaches))).ravel() / max(sum(self.closed), 1)
        self.inner = ((1 - reach) / self.fit.rim).clip(0, 1)
        self.border = np.zeros(cells.shape, bool)
        for axis in np.flatnonzero(self.closed):
            np.moveaxis(self.border, axis, 0)[[0, -1]] = True
        self.outside = (reach > 1) & self.real

        marked = np.unravel_index(np.flatnonzero(self.marks[box] >= 0), shape_of(box))
        sites = np.ravel_multi_index([x + span.start for x, span in zip(marked, box, strict=True)], fine.shape)
        self.strokes = [cells.holding(sites[self.marks.flat[sites] == label]) for label in (0, 1)]
        self.fixed = cells.undisputed(self.strokes).ravel()
        self.fixed[self.outside & (self.fixed < 0)] = 0

    def _roughness(self, colours: Array) -> Array:
        """The spread of colours around each cell. A mere edge is one cell wide, and the median drops it."""
        variance = colours.var(axis=1).sum(axis=0).reshape(self.grid.shape)
        variance = _filtered(variance, _middle)
        logarithm = np.log(_filtered(variance, _mean).ravel() + np.float32(_EVEN))
        mean, deviation = logarithm[self.real].mean(), logarithm[self.real].std()
        return np.asarray((logarithm - mean) * (_ROUGHNESS / max(deviation, 0.5)))

    def learn(self, smoothness: float, may_relax: bool) -> float:
        """Estimate the looks and the segment. Returns the smoothness, lowered if it would leave no object."""
        known = self._known_background()
        self._fit(known, self.real & ~known)
        start, self.prior = self._first_prior(known) + self._of_cells(), _INNER * self.inner + self.fit.bias
        for share in (1, 1 / 3, 1 / 9) if may_relax else (1,):
            coarse = share * smoothness * self.fit.smoothness
            full, self.nat = self.cells.domain.full_weights(coarse, 2)
            self.weights = contrast_weights(self.planes, self.grid, full, steepness=_STEEPNESS, means=self.means)
            if self._alternate(start):
                return share * smoothness
        return smoothness

    def _alternate(self, evidence: Array) -> bool:
        """Cut and fit in turn, and say whether an object is left."""
        trust, before = np.exp(-self.inner) * self.real, np.empty(0)
        for _ in range(self.fit.rounds):
            self.segment = self._cut(evidence)
            if np.count_nonzero(self.segment & (self.fixed < 0)) < 2:  # the looks of one cell would teach nothing
                return False
            if np.array_equal(self.segment, before):
                break
            self._fit(trust * ~self.segment, self.segment)
            evidence, before = self._of_cells() + self.prior, self.segment
        return not self.lone or self.segment.sum() >= _CRUMB * np.count_nonzero(self.fixed != 0)

    def _known_background(self) -> Array:
        known = self.fixed == 0
        if self.outside.sum() < _FEW_OUTSIDE * self.real.sum():
            real = self.real.reshape(self.grid.shape)
            for axis in np.flatnonzero(self.closed):
                rank = real.cumsum(axis)
                known |= ((rank == 1) | (rank == rank.take([-1], axis))).ravel()
        elif self.fit.corners:
            known |= self.border.ravel() & (self.central < 0.25)
        known &= self.real
        return np.asarray((known if known.any() else self.real) & (self.fixed < 1))

    def _first_prior(self, known: Array) -> Array:
        """Evidence from position alone, for the first cut."""
        tolls = _TOLL / (1 + np.exp(-self._of_cells()))
        depth = distances(self.grid, self.walking, tolls, np.flatnonzero(known))
        reached = depth[~known & (depth < FAR)]
        typical = np.quantile(reached, 0.9) if reached.size else 1
        return np.asarray(_DEPTH * np.minimum(depth, typical) / typical + self.central + self.inner + self.fit.start)

    def _fit(self, background: Array, foreground: Array) -> None:
        """From each cell's weight in either class, the evidence of each look in each tile."""
        count, tiles = len(self.palette), self.tiles.grid
        seen, within = np.zeros((*tiles.shape, count)), np.zeros(count)
        _count_looks(self.looks, self.rows, background.astype(np.float64), foreground, seen.reshape(-1), within)
        nearby = seen
        for axis, (n, step) in enumerate(zip(tiles.shape, tiles.spacing, strict=True)):
            apart = abs(np.arange(n)[:, None] - np.arange(n)) * (step / self.tiles.domain.side())
            nearby = np.moveaxis(np.tensordot(np.exp(-apart / _NEARBY), nearby, (1, axis)), 0, axis)
        around = nearby.reshape(-1, count) + _FAR_SHARE * seen.reshape(-1, count).sum(axis=0)
        self.table = (self.palette.log_density(within) - self.palette.log_density(around)).clip(-SUREST, SUREST).ravel()

    def _of_cells(self) -> Array:
        return np.asarray(self.table.take(self.keys).mean(axis=0))

    def _cut(self, evidence: Array) -> Array:
        even = int(self.weights.max(initial=0))
        # A boundary along the image's border is not free, or the object would spread to it.
        free, hard = np.rint(evidence * self.nat) - even * self.border.ravel(), self.grid.degree * even + 1
        balance = np.where(self.fixed < 0, free, hard * (2.0 * self.fixed - 1))
        whole = balance.astype(np.int64).reshape(self.grid.shape)
        network = Network(self.grid, capacity=self.weights, source=whole.clip(0), sink=(-whole).clip(0), threads=1)
        segment = network.solve(threads=1).source_side
        return self._without_specks(segment) if self.lone else segment.ravel()

    def _without_specks(self, segment: Array) -> Array:
        from scipy.ndimage import label

        parts = label(segment, np.ones((3,) * segment.ndim))[0].ravel()
        sizes = np.bincount(parts)
        kept = sizes >= _SPECK * sizes[1:].max(initial=0)
        kept[parts[self.strokes[1]]], kept[0] = True, False
        return np.asarray(kept[parts])

    def refitted(self, box: Box) -> Box:
        """The part of the box that holds the segment and the object's strokes, with some slack."""
        chosen = self.segment.copy()
        chosen[self.strokes[1]] = True
        if not chosen.any():
            return box
        found, shape = self.cells.window(chosen.reshape(self.grid.shape)), self.cells.fine_shape
        sizes, ends = np.array(shape_of(box))[:, None], np.array([[span.start, span.stop] for span in box])
        gaps = ([[span.start, span.stop] for span in found] - ends) * [1, -1] / sizes
        # A box is loose on all sides. A gap on one side alone is more likely a thin part that was missed.
        drawn = (ends > 0) & (ends < np.array(shape)[:, None])
        gaps = np.minimum(gaps, _UNEVEN * gaps[drawn if drawn.any() else ...].min())
        moves = ((gaps - _SLACK).clip(0) * sizes).astype(int) * np.array(self.closed)[:, None]
        return tuple(slice(*pair) for pair in (ends + moves * [1, -1]).tolist())

    def evidence(self, planes: Array, box: Box, nat: float) -> Array:
        """For each site in the box, in whole units."""

        def spread(values: Array) -> Array:
            return self.cells.spread(values.reshape(self.grid.shape), box)

        roughness = spread(self.roughness)
        looks = self.palette.looks(planes[:, *box].reshape(len(planes), -1), roughness.ravel())
        keys = spread(self.rows.astype(np.int32))
        keys += looks.reshape(keys.shape)
        kept = _filtered(self.segment.reshape(self.grid.shape) * np.float32(2) - 1, _mean).ravel()
        prior = np.rint((self.prior + _KEEP * kept).clip(-4 * SUREST, 4 * SUREST) * nat).astype(np.int16)
        return np.asarray(np.rint(self.table * nat).astype(np.int16).take(keys) + spread(prior))


@kernel
def _count_looks(looks: Array, rows: Array, background: Array, foreground: Array, seen: Array, within: Array) -> None:
    """Add each cell's samples to the background's counts in its tile's row of `seen`, and to the object's."""
    for sample in range(len(looks)):
        for cell in range(len(rows)):
            seen[unsigned(rows[cell] + looks[sample, cell])] += background[cell]
            if foreground[cell]:
                within[looks[sample, cell]] += 1


def _middle(a: Array, b: Array, c: Array) -> Array:
    return np.asarray(np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c)))


def _mean(a: Array, b: Array, c: Array) -> Array:
    return np.asarray((a + b + c) / np.float32(3))


def _filtered(values: Array, summary: Any) -> Array:
    """A summary of three cells along each axis."""
    for axis in range(values.ndim):
        sites = np.arange(values.shape[axis])
        values = summary(values.take(sites - 1, axis, mode="clip"), values, values.take(sites + 1, axis, mode="clip"))
    return values
