"""What a map of probabilities shows of its own errors, measured on a sample of its sites.

Noise shows as spikes: lone sites that differ from all their neighbours, or that come close to doing so. A thin line or
a dot of several sites makes none, however faint it is. Heavier noise shows as grain, and as a tangle of boundaries. A
misplaced outline shows in the image, whose edges then lie beside it as much as on it. Several maps of one shape are
surveyed at once, and each as if it were alone.
"""

import math
from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np

from minergy._arrays import Array
from minergy.vision.geometry.contrast import Contrast
from minergy.vision.images import median
from minergy.vision.segmentation.domain import Domain
from minergy.vision.segmentation.source import Source

SMALLEST = 1e-6
"""A probability of 0 is very unlikely, not forbidden: networks saturate."""
_FEWEST, _SHARE, _MOST = 2**16, 1 / 16, 2**19  # of a map's sites that are surveyed
_PROBES = 2048  # the places in a map whose surroundings are read
_CLOSE = 0.25  # of the usual lead of the largest class: with less, a site comes close to changing its class
_SEVERAL = 4  # fewer lone sites of a kind may well be true, and count for less
_LEVELS = 256


class Survey(NamedTuple):
    """Each array has a row for each map. The objects are all classes but the largest. Lengths are in sites.

    Attributes
    ----------
    width : that of a transition between two classes.
    thickness : the objects' volume per boundary.
    grain : the typical change between neighbours along the roughest axis, in changes across a boundary.
    spikes : their number per pair of neighbours across a boundary.
    specks : the share of the sites that differ from their neighbours along all axes.
    error : the lead of lone sites, in nats: the lesser of the means in the objects and in the largest class.
    tangle : the share of such pairs beside which the class changes twice more, within two sites along their line.
    sureness : for each class, its median probability where it is the likeliest.
    largest, ground : the largest class, and its usual lead over the next, in nats.
    evidence : the objects' mean lead, in nats.
    crossings : for each axis, the (1 + ndim, n) maps and sites after which the likeliest class changes.
    """

    width: Array
    thickness: Array
    grain: Array
    spikes: Array
    specks: Array
    error: Array
    tangle: Array
    sureness: Array
    largest: Array
    ground: Array
    evidence: Array
    crossings: dict[int, Array]


def survey_rows(shape: tuple[int, ...]) -> list[Array]:
    """Along each axis, pairs of neighbouring indices, whose lattice holds the sites that are surveyed."""
    counts, most = np.array(shape), min(max(_FEWEST, _SHARE * math.prod(shape)), _MOST)
    while math.prod(counts.tolist()) > most:
        counts[counts.argmax()] = counts.max() * 9 // 10
    return [
        np.arange(n)
        if count == n
        else np.add.outer(np.arange(count // 2) * (n - 2) // (count // 2 - 1), (0, 1)).ravel()
        for count, n in zip(counts.tolist(), shape, strict=True)
    ]


def spelt_out(chances: Array, axis: int) -> Array:
    """A float32 copy, with both classes of a foreground map along the axis of classes."""
    block = chances.astype(np.float32, order="C")
    return np.concatenate([1 - block, block], axis=axis) if block.shape[axis] == 1 else block


def survey(sample: Array, at: Callable[[Array], Array], inside: Array, rows: list[Array], domain: Domain) -> Survey:
    """From (classes, maps, *lattice) probabilities. `at` gives the values at (1 + ndim, n) maps and sites."""
    (classes, count), shape, axes = sample.shape[:2], sample.shape[1:], _fine_axes(domain)
    flat, maps, size = sample.reshape(classes, -1), np.arange(count), inside.size
    labels, best, second = _likeliest(flat)
    lead, real = best - second, np.broadcast_to(inside, shape).ravel()
    counted = slice(None) if inside.all() else real
    groups = (labels.reshape(count, -1) + classes * maps[:, None]).ravel()[counted]
    volumes, sureness = _medians(best[counted], groups, (count, classes))
    largest, is_object = volumes.argmax(axis=1), np.ones(volumes.shape, bool)
    is_object[maps, largest] = False
    objects, usual = (volumes * is_object).sum(axis=1), sureness[maps, largest]
    usual_lead = _medians(lead[counted], groups, (count, classes))[1][maps, largest]
    nats = np.log(best.clip(SMALLEST) / second.clip(SMALLEST))
    evidence = (np.bincount(groups, nats[counted], volumes.size).reshape(volumes.shape) * is_object).sum(axis=1)

    is_close = (lead.reshape(count, -1) < np.float32(_CLOSE * usual_lead[:, None])).ravel()
    is_dip, is_speck = real & is_close, real.copy()
    (changes, boundary, jumps, grains), crossings = np.zeros((4, count)), {}
    for axis in axes:
        length, step = domain.grid.spacing[axis] / min(domain.grid.spacing), math.prod(shape[axis + 2 :])
        is_pair = np.append(np.diff(rows[axis]) == 1, False).reshape(-1, *[1] * (inside.ndim - 1 - axis)) & inside
        is_pair &= np.roll(inside, -1, axis)
        pairs = np.broadcast_to(is_pair, shape).ravel()[:-step]
        differ = pairs & (labels[:-step] != labels[step:])
        for own, other in (np.s_[:-step], np.s_[step:]), (np.s_[step:], np.s_[:-step]):
            is_dip[own] &= ~differ & (~pairs | (lead[own] < lead[other]))
            is_speck[own] &= differ | ~pairs
        here = np.flatnonzero(differ)
        owner, one, two = here // size, labels[here], labels[here + step]
        jump = flat[one, here] - flat[one, here + step] + flat[two, here + step] - flat[two, here]
        sides = is_object[owner, one] * 1.0 + is_object[owner, two]
        changes += np.bincount(owner, minlength=count)
        jumps += np.bincount(owner, jump, count) / (2 * length)
        boundary += np.bincount(owner, sides, count) * (np.count_nonzero(inside) / max(is_pair.sum(), 1) / length)
        some = np.flatnonzero(is_pair)[:: size // _PROBES + 7] + size * maps[:, None]
        grains = np.maximum(grains, median(abs(best[some] - best[some + step])) if some.size else 0)
        crossings[axis] = _placed(_thinned(here, size)[0], shape, rows)
    boundary *= (math.pi / 2 if domain.dimension < 3 else 2) / max(len(axes), 1)  # Crofton's formula
    jumps = np.where(changes, jumps.clip(SMALLEST) / changes.clip(1), np.inf)

    candidates, weights = _thinned(np.flatnonzero(is_dip | is_speck), size)
    is_spike = _are_spikes(at, _placed(candidates, shape, rows), axes, domain.grid.shape)
    spikes = np.bincount(candidates // size, weights * is_spike, count) / changes.clip(1)
    lone = candidates[is_spike & is_speck[candidates]]
    kinds = 2 * (lone // size) + is_object[lone // size, labels[lone]]
    errors = np.bincount(kinds, nats[lone], 2 * count) / np.bincount(kinds, minlength=2 * count).clip(_SEVERAL)
    # Close stripes are a tangle too, but only noise leaves lone sites, or holes of the largest class, among them.
    has_holes = (is_speck.reshape(count, -1) & (labels.reshape(count, -1) == largest[:, None])).any(axis=1)
    return Survey(
        width=np.maximum((lead * real).reshape(count, -1).max(axis=1) / jumps, 1),
        thickness=objects.clip(1) / boundary.clip(1),
        grain=grains / jumps,
        spikes=spikes,
        specks=is_speck.reshape(count, -1).sum(axis=1) / max(np.count_nonzero(inside), 1),
        error=errors.reshape(count, 2).min(axis=1),
        tangle=_tangle(at, crossings, domain.grid.shape, count) * (has_holes | (spikes > 0)),
        sureness=sureness,
        largest=largest,
        ground=np.log(usual / (usual - usual_lead).clip(SMALLEST)).clip(0),
        evidence=evidence / objects.clip(1),
        crossings=crossings,
    )


def misfit(image: Source, contrast: Contrast, crossings: dict[int, Array], shape: tuple[int, ...]) -> float:
    """The image's change one or two sites to either side of one map's outline, over its change across the outline."""
    points = _lines(crossings, shape)[1:]
    if not points.size:
        return 0
    planes = contrast.planes(image.at(points.reshape(len(shape), -1))).reshape(-1, *points.shape[1:])
    changes = np.minimum(np.linalg.norm(np.diff(planes, axis=1), axis=0), 1).mean(axis=1)
    return float(np.delete(changes, 2).mean() / max(changes[2], SMALLEST))


def _lines(crossings: dict[int, Array], shape: tuple[int, ...]) -> Array:
    """The (1 + ndim, 6, n) maps and sites on a line through each crossing, three to either side."""
    lines = [np.empty((1 + len(shape), 6, 0), np.intp)]
    for axis, sites in crossings.items():
        lines.append(np.repeat(sites[:, None], 6, axis=1))
        lines[-1][1 + axis] = (sites[1 + axis] + np.arange(-2, 4)[:, None]).clip(0, shape[axis] - 1)
    return np.concatenate(lines, axis=-1)


def _tangle(at: Callable[[Array], Array], crossings: dict[int, Array], shape: tuple[int, ...], count: int) -> Array:
    """Along the axis where it is least, since noise has no direction and close stripes have one."""
    lines, sizes = _lines(crossings, shape), [sites.shape[1] for sites in crossings.values()]
    if not lines.size:
        return np.zeros(count)
    labels = _likeliest(spelt_out(at(lines.reshape(len(lines), -1)), 0))[0].reshape(lines.shape[1:])
    groups = np.repeat(count * np.arange(len(sizes)), sizes) + lines[0, 0]
    tangled = np.bincount(groups, np.count_nonzero(np.diff(labels, axis=0), axis=0) > 2, count * len(sizes))
    return np.asarray((tangled / np.bincount(groups, minlength=len(tangled)).clip(1)).reshape(-1, count).min(axis=0))


def _fine_axes(domain: Domain) -> list[int]:
    """The axes of space, without those of thick slices, between which even a smooth map jumps."""
    shape, spacing = domain.grid.shape, domain.grid.spacing
    long = [axis for axis in domain.space if shape[axis] > 1]
    return [axis for axis in long if spacing[axis] < 2 * min(spacing[other] for other in long)]


def _likeliest(chances: Array) -> tuple[Array, Array, Array]:
    """Along the first axis, where `argmax` is slow: the likeliest class, its probability, and the next one's."""
    labels, best, second = np.zeros(chances.shape[1:], np.int32), chances[0].copy(), np.zeros_like(chances[0])
    for label, chance in enumerate(chances[1:], 1):
        np.maximum(labels, (chance > best) * np.int32(label), out=labels)
        np.maximum(second, np.minimum(chance, best), out=second)
        np.maximum(best, chance, out=best)
    return labels, best, second


def _medians(values: Array, groups: Array, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """The size of each group, and the median of its values from 0 to 1, which is 1 if it has none."""
    keys = groups * _LEVELS + np.rint(values.clip(0, 1) * (_LEVELS - 1)).astype(np.int32)
    totals = np.bincount(keys, minlength=math.prod(shape) * _LEVELS).reshape(*shape, _LEVELS).cumsum(axis=-1)
    ranks = np.count_nonzero(2 * totals[..., :-1] <= totals[..., -1:], axis=-1)
    return totals[..., -1], ranks.clip(1) / (_LEVELS - 1)


def _thinned(sites: Array, size: int) -> tuple[Array, Array]:
    """At most `_PROBES` of the rising flat indices in each map of `size` sites, and how many each stands for."""
    maps = sites // size
    counts = np.bincount(maps)
    strides = (-(-counts // _PROBES))[maps]
    is_kept = (np.arange(len(sites)) - (np.cumsum(counts) - counts)[maps]) % strides == 0
    return sites[is_kept], strides[is_kept]


def _placed(sites: Array, shape: tuple[int, ...], rows: list[Array]) -> Array:
    """Flat indices into the lattices of all maps, as (1 + ndim, n) maps and sites."""
    maps, *places = np.unravel_index(sites, shape)
    return np.stack([maps, *map(np.take, rows, places)])


def _are_spikes(at: Callable[[Array], Array], sites: Array, axes: list[int], shape: tuple[int, ...]) -> Array:
    """Whether all neighbours of each site share one class, which the site lacks or is less sure of than they are."""
    if not sites.size or not axes:
        return np.zeros(sites.shape[1], bool)
    steps = np.array(list(product((0, -1, 1), repeat=len(axes))))
    points = np.repeat(sites[:, None], len(steps), axis=1)
    for axis, step in zip(axes, steps.T, strict=True):
        last = shape[axis] - 1
        points[1 + axis] = last - abs(last - abs(sites[1 + axis] + step[:, None]))  # mirrored at the borders
    labels, best, second = _likeliest(spelt_out(at(points.reshape(len(points), -1)), 0).reshape(-1, *points.shape[1:]))
    lead = best - second
    return np.asarray((labels[1:] == labels[1]).all(axis=0) & ((labels[0] != labels[1]) | (lead[0] < lead[1:].min(0))))
