"""Unary costs from the class probabilities that a network or another classifier gives.

The cost of a class is minus the logarithm of its probability. No one smoothness suits all classifiers, so the default
follows what `survey.py` finds, and a map that shows no errors keeps its likeliest classes. A noisy map is smoothed as
much as its objects can bear, and a class of which it is less sure than of the rest gains a bias. One that is sure of
its errors is smoothed until they are outweighed, which spares thin lines unless the errors clump. If the image's edges
lie beside the outline, the map is smoothed over the width of its transitions, and the colours that it implies for each
class count too, so that its boundaries can move to those edges.
"""

import math
from typing import NamedTuple

import numpy as np

from minergy._arrays import Array, integer_type
from minergy.vision.geometry.contrast import Contrast, mean_square
from minergy.vision.images import BLOCK, FARTHEST, rescaled, sample_sites, sites_inside, typical_range
from minergy.vision.segmentation.appearance import SUREST, ColourBins, costs_of, reliability
from minergy.vision.segmentation.domain import Domain
from minergy.vision.segmentation.source import InMemory, Source
from minergy.vision.segmentation.survey import SMALLEST, Survey, misfit, spelt_out, survey, survey_rows

_NOISY = 0.002, 0.01  # the spikes per boundary from which a map is smoothed, and from which in full
_SPARSE, _GENTLE = (0.05, 0.1), 0.45  # up to so many spikes and so much tangle, only this share of that is done
_SALTED = 0.005, 0.02  # the spikes from which they are outweighed however sure they are, and from which in full
_CLUMPED = 0.025, 0.045  # the specks from which so many errors touch that thin lines are given up, and in full
_GRAINY = 0.15, 0.3  # the grain from which a map is smoothed, and from which in full
_TANGLED = 0.2, 0.4  # the same for the tangle
_MISPLACED = 0.84, 0.94  # the same for the misfit, from which its outline follows the image
_WIDER = 0.3  # a wide transition claims less, so the misfit is multiplied by this power of its width
_THICK = 1, 3  # the same for the objects' thickness, since thin ones would vanish before they moved
_BLURRED = 4, 8  # the widths from which colours count, and from which in full
_AGAINST_SPIKES, _STOUT = 0.55, 0.9  # the smoothness, in thicknesses of the objects; and the most sites that count
_OF_EVIDENCE = 0.7  # times their thickness: the share of the objects' evidence that their boundary may cost
_AGAINST_GRAIN = 1.5  # sites: the smoothness is one for each nat of evidence, up to this
_AGAINST_ERRORS = 0.6  # sites for each nat of a lone site's lead, at which it and most pairs of such sites vanish
_COMPANIONS = 1.2  # a site's neighbours of its own class, up to which it may go: one in a pair, and two in a line
_SHRINKAGE = 0.03  # of the largest class's usual lead: the bias that gives thin objects back what smoothing takes
_TO_EDGES = 1 / 3  # the smoothness, in widths of a transition
_WITH_IMAGE = 1.9  # times as much against noise, since the image makes the true boundaries cheap
_BIAS, _SLIGHT, _LARGEST_BIAS = 2.5, 0.1, 1.2  # nats per nat of lower sureness; less so many; and at most
_OF_GROUND = 0.25  # the most bias, in the largest class's usual lead, so that the objects do not flood it
_OVER_TIME = 0.1  # of the objects' evidence: what a change between frames costs, unless an image shows the motion
_LEAST = 0.05  # of the smoothness, which a map that is left alone keeps for the sake of later corrections


class ProbabilityCosts(NamedTuple):
    """What is learnt from a sample of the sites. The costs of any block follow from this and the block's values.

    Attributes
    ----------
    offsets : what is added to each class's cost, in nats.
    full, nat : as `Domain.full_weights` gives them.
    hold : what all classes but a site's cheapest cost more, in whole units. No boundary outweighs it, unless it is 0.
    bins, colour : the lattice of colours and the (bins, classes) costs in nats, if colours count.
    per_frame : the most nats for a change between frames that the objects can bear, however fast they move.
    """

    offsets: Array
    full: Array
    nat: float
    hold: int = 0
    contrast: Contrast | None = None
    bins: ColourBins | None = None
    colour: Array | None = None
    per_frame: float = math.inf

    @property
    def highest(self) -> int:
        """No cost exceeds this."""
        nats = -math.log(SMALLEST) + float(self.offsets.max()) + (0 if self.colour is None else SUREST)
        return math.ceil(nats * self.nat) + 1 + self.hold

    def unary(self, chances: Array, planes: Array | None) -> Array:
        """From (*shape, classes) probabilities, and the image's planes there."""
        costs = np.empty((*chances.shape[:-1], len(self.offsets)), integer_type(self.highest))
        rows = max(1, BLOCK // chances[0].size)
        for part in (slice(start, start + rows) for start in range(0, len(costs), rows)):
            block = spelt_out(chances[part], -1)
            np.negative(np.log(np.clip(block, SMALLEST, 1, out=block), out=block), out=block)
            for label in self.offsets.nonzero()[0]:
                block[..., label] += self.offsets[label]
            if self.colour is not None and self.bins is not None and planes is not None:
                block += self.colour.take(self.bins.of(planes[:, part]), axis=0)
            block *= self.nat
            if self.hold:
                _raise_all_but_cheapest(block.reshape(-1, len(self.offsets)), self.hold)
            costs[part] = np.rint(block, out=block)
        return costs


def _raise_all_but_cheapest(costs: Array, amount: int) -> None:
    if costs.shape[1] == 2:  # `argmin` is slow along so short an axis
        rise = (costs[:, 1] < costs[:, 0]) * np.float32(amount)
        costs[:, 0] += rise
        costs[:, 1] += amount - rise
    else:
        costs += (costs.argmin(axis=1)[:, None] != np.arange(costs.shape[1])) * np.float32(amount)


def learn_probabilities(
    chances: Source, image: Source | None, domain: Domain, smoothness: float | None, bias: Array, doubted: bool = False
) -> ProbabilityCosts:
    """The costs for probabilities with their classes in front. `bias` is in nats in favour of each class.

    With a given `smoothness` the probabilities count as they are. A `doubted` outline is free to move in any case.
    """
    rows = survey_rows(domain.grid.shape)
    contrast = None if image is None else _contrast(image, domain, rows)
    if smoothness is not None:
        return _costs(domain, smoothness, bias)._replace(contrast=contrast)
    inside = np.ones([len(row) for row in rows], bool) if domain.grid.mask is None else domain.grid.mask[np.ix_(*rows)]
    sample = spelt_out(chances.lattice(rows), 0)
    found = survey(sample[:, None], lambda points: chances.at(points[1:]), inside, rows, domain)
    noise, evidence = float(_noise(found)[0]), float(found.evidence[0])
    if image is None or contrast is None:
        costs = _defaults(found, domain, bias, 1, float(doubted))[0]
        # In a clean map, only an image could tell flicker from motion.
        return costs._replace(per_frame=0 if costs.hold else _OVER_TIME * evidence)
    width, thickness = float(found.width[0]), float(found.thickness[0])
    off = misfit(image, contrast, found.crossings, domain.grid.shape) * max(width / _BLURRED[0], 1) ** _WIDER
    freedom = float(_ramp(thickness, _THICK) * (1 if doubted else _ramp(off, _MISPLACED)))
    costs = _defaults(found, domain, bias, _WITH_IMAGE, freedom)[0]
    costs = costs._replace(contrast=contrast, per_frame=max(noise, freedom, _OVER_TIME) * evidence)
    if not (weight := max(freedom, noise) * _ramp(width, _BLURRED)):
        return costs
    bins, colour = _colours(sample[:, inside], contrast.planes(image.lattice(rows))[:, inside])
    return costs._replace(bins=bins, colour=np.float32(weight) * colour)


def learn_batch(chances: Array, domain: Domain, smoothness: float | None, bias: Array) -> list[ProbabilityCosts]:
    """`learn_probabilities` for each of the (maps, *shape, classes) probabilities, without an image or a mask."""
    if smoothness is not None:
        return [_costs(domain, smoothness, bias)] * len(chances)
    rows, source = survey_rows(domain.grid.shape), InMemory(np.moveaxis(chances, -1, 0))
    sample = spelt_out(source.lattice([np.arange(len(chances)), *rows]), 0)
    return _defaults(survey(sample, source.at, np.ones(sample.shape[2:], bool), rows, domain), domain, bias, 1, 0)


def _defaults(found: Survey, domain: Domain, bias: Array, gain: float, freedom: float) -> list[ProbabilityCosts]:
    """Each map's costs. `gain` multiplies the smoothness against noise, and with `freedom` 1 the outline may move."""
    noise, thickness = _noise(found, freedom), found.thickness
    unsureness = np.log(np.take_along_axis(found.sureness, found.largest[:, None], 1) / found.sureness)
    own = np.maximum(_BIAS * unsureness, (_SHRINKAGE * found.ground / np.maximum(thickness / 2, 1))[:, None]) - _SLIGHT
    own = own.clip(0, np.minimum(_OF_GROUND * found.ground, _LARGEST_BIAS)[:, None])
    np.put_along_axis(own, found.largest[:, None], 0, 1)
    evidence = found.evidence + own.max(axis=1)  # times a thickness, the smoothness that would cost all of it
    stoutness = np.minimum(thickness, _STOUT)
    against_spikes = stoutness * np.minimum(_OF_EVIDENCE * evidence * stoutness, _AGAINST_SPIKES)
    # Under a coarse grain the thickness is that of the specks, and says nothing of the objects.
    against_grain = _coarseness(found) * np.minimum(found.evidence, _AGAINST_GRAIN)
    against_noise = gain * np.maximum(against_spikes, against_grain)
    to_edges = np.minimum(np.minimum(_TO_EDGES * found.width, evidence * thickness), np.maximum(thickness / 2, 1))
    sites = np.maximum(np.maximum(noise, _LEAST) * against_noise, freedom * np.maximum(to_edges, against_noise))
    salt = np.maximum(_ramp(found.spikes, _SALTED), _coarseness(found))
    against_errors = _AGAINST_ERRORS * found.error
    excess = (against_errors - _sparing_lines(domain) * found.evidence).clip(0)
    against_errors -= excess * (1 - _ramp(found.specks, _CLUMPED))
    sites = np.maximum(sites, gain * salt * against_errors)
    each = zip(sites * min(domain.grid.spacing), bias + noise[:, None] * own, noise + freedom == 0, strict=True)
    return [_costs(domain, *settings) for settings in each]


def _sparing_lines(domain: Domain) -> float:
    """The smoothness, in sites for each nat of evidence, that removes pairs of sites and keeps lines of one site."""
    grid = domain.grid
    full, nat = domain._replace(time_smoothness=0).full_weights(min(grid.spacing), 2)
    weights = full[(abs(grid.offsets) < grid.shape).all(axis=1)]
    return nat / float(2 * weights.sum() - _COMPANIONS * weights.max()) if weights.any() else 0


def _noise(found: Survey, freedom: float = 0) -> Array:
    """From 0 for a clean map to 1. Where the grain is coarse, spikes touch each other and are not found.

    Where spikes and tangle are both rare, most boundaries are true ones, and thin objects have more to lose. That
    does not count if the outline has the `freedom` to move anyway.
    """
    share = np.maximum(np.interp(np.maximum(found.spikes, found.tangle), _SPARSE, (_GENTLE, 1)), freedom)
    return np.asarray(np.maximum(share * _ramp(found.spikes, _NOISY), _coarseness(found)))


def _coarseness(found: Survey) -> Array:
    """From 0 to 1. The tangle also finds noise that saturates, or that covers less than half of a map."""
    return np.asarray(np.maximum(_ramp(found.grain, _GRAINY), _ramp(found.tangle, _TANGLED)))


def _costs(domain: Domain, smoothness: float, bias: Array, is_held: bool = False) -> ProbabilityCosts:
    full, nat = domain.full_weights(smoothness, len(bias))
    within_frame = full if domain.time_axis is None else full[:-1]
    hold = 2 * int(np.rint(within_frame).sum()) + 1 if is_held else 0
    return ProbabilityCosts((bias.max() - bias).astype(np.float32), full, nat, hold)


def _ramp(values: Array | float, ends: tuple[float, float]) -> Array:
    """0 up to the first of `ends`, and 1 from the second."""
    return np.asarray(np.interp(values, ends, (0, 1)))


def _contrast(image: Source, domain: Domain, rows: list[Array]) -> Contrast:
    """`normalised` and `mean_squares`, from a sample of sites and their neighbours."""
    grid = domain.grid
    sites = sites_inside(grid)
    edges = [grid.edge_ends(k * grid.size + sites) for k in range(len(grid.steps))]
    groups = [sample_sites(grid.size), *(end[heads >= 0] for tails, heads in edges for end in (tails, heads))]
    values = image.at(np.array(np.unravel_index(np.concatenate(groups), grid.shape)))
    ranges = [typical_range(channel[: len(groups[0])]) for channel in values]
    if any(low == high for low, high in ranges):
        pairs = zip(ranges, image.lattice(rows), strict=True)
        ranges = [(low, high) if low < high else (float(x.min()), float(x.max())) for (low, high), x in pairs]
    ends = np.split(rescaled(values, ranges), np.cumsum([len(group) for group in groups[:-1]]), axis=1)[1:]
    return Contrast(ranges, FARTHEST, np.array([mean_square(a, b) for a, b in zip(ends[::2], ends[1::2], strict=True)]))


def _colours(chances: Array, colours: Array) -> tuple[ColourBins, Array]:
    """Bins and their (bins, classes) costs, from (classes, n) probabilities and (channels, n) colours."""
    weights = np.square(chances, dtype=np.float64) + 1e-12
    shares = np.linspace(0, 1, 512, endpoint=False)
    examples = np.concatenate([np.searchsorted(total, shares * total[-1]) for total in weights.cumsum(axis=1)])
    bins = ColourBins(colours[:, examples])
    of_site = bins.of(colours)
    histograms = [(np.bincount(of_site, row, math.prod(bins.shape)) / row.sum()).astype(np.float32) for row in weights]
    posteriors = bins.posteriors(histograms, [int(row.sum()) + 1 for row in weights])
    return bins, np.ascontiguousarray(reliability(histograms, posteriors) * costs_of(posteriors).T)
