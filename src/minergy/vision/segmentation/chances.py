"""Class probabilities as callers hold them: checked, pruned of classes, enlarged, or made from a rough mask."""

from itertools import permutations

import numpy as np
from numpy.typing import ArrayLike

from minergy._arrays import Array, as_numbers, check_shape, first, refuse
from minergy.errors import InputError
from minergy.vision.images import BLOCK, move_axis
from minergy.vision.segmentation.cells import interpolated
from minergy.vision.segmentation.domain import Domain

_SLACK = 0.03  # on a sum of 1; enough for values that were stored in 8 or 16 bits
_BEYOND = 1e-3  # how far a probability may pass 0 and 1
_LARGEST_BIAS = 1000
_COARSER = 0.8  # a shape nearer than this to the image's is more likely cropped by mistake than scaled
_ROUGHNESS = 0.4  # the blur of a rough mask, in its objects' volume per unit of boundary
_THIN = 0.6  # the share of that thickness below which a class has its own blur
_TAIL_WIDTH, _TAIL_MASS = 4, 0.2  # a second, wider blur allows for the few places that are far off


def as_probabilities(
    values: ArrayLike, label_axis: int | None, image: Array | None, mask: Array | None = None
) -> Array:
    """A (*shape, L) view. L is 1 where `values` holds only the probability of the foreground.

    Whatever lies outside a mask of the same shape is replaced by certainty of the first class. A mask of a higher
    resolution lets the gaps outside it be `filled`.
    """
    array = as_numbers(values, "probabilities")
    if not array.size or not array.ndim:
        raise InputError(f"probabilities has shape {array.shape}; it must hold at least one pixel")
    if mask is not None and array.ndim == mask.ndim:
        array = _within(array[..., None], mask)[..., 0]
    elif mask is not None and label_axis is not None and array.ndim == mask.ndim + 1:
        array = np.moveaxis(_within(move_axis(array, label_axis, -1, "label_axis"), mask), -1, label_axis)
    check_range(array)
    if label_axis is None or array.ndim <= 2:
        return array[..., None]
    classes = move_axis(array, label_axis, -1, "label_axis")
    if classes.shape[-1] == 1 or not (wrong := _not_one(classes)).any():
        return classes
    summing = [axis for axis in range(array.ndim) if not _not_one(np.moveaxis(array, axis, -1)).any()]
    if not summing and image is not None and image.shape[: array.ndim] == array.shape and array.shape[-1] > 4:
        return array[..., None]
    batch = ", and batch_axis to 0 if that axis holds separate images" * (summing[:1] == [1] and array.ndim > 3)
    advice = (
        f"the classes seem to lie along axis {summing[0]}, so set label_axis to that{batch}"
        if summing
        else ("normalise them, or set label_axis to None if they are a volume of foreground probabilities")
    )
    site = first(wrong)
    raise InputError(f"probabilities sum to {classes[site].sum():.3g} at site {site}, not to 1; {advice}")


def check_range(array: Array) -> None:
    """Refuse probabilities that are not from 0 to 1."""
    if not (array.min() >= -_BEYOND and array.max() <= 1 + _BEYOND):
        refuse(np.isnan(array), array, "probabilities", "it must be a number, so fill it or leave it out of mask")
        advice = "apply a softmax or a sigmoid to logits, or else " * (array.dtype.kind == "f")
        advice += "divide by the value that means certain"
        wrong = (array < -_BEYOND) | (array > 1 + _BEYOND)
        refuse(wrong, array, "probabilities", f"it must be from 0 to 1, so {advice}")


def _within(chances: Array, mask: Array) -> Array:
    shape, count = chances.shape[:-1], chances.shape[-1]
    if shape == mask.shape:
        return np.where(mask[..., None], chances, np.eye(1, count, dtype=chances.dtype)[0] * (count > 1))
    return filled(chances, mask, even_places(shape, mask.shape)) if is_coarser(shape, mask.shape) else chances


def filled(chances: Array, mask: Array, places: list[Array]) -> Array:
    """(*cells, classes) probabilities whose gaps outside a finer mask have the values of the nearest cell.

    A gap is NaN, or 0 for all of several classes. `places` holds each site's index among the cells, along each axis.
    """
    from scipy.ndimage import distance_transform_edt

    totals = chances.sum(axis=-1)
    gaps, outside = np.isnan(totals) | ((totals == 0) & (chances.shape[-1] > 1)), ~mask
    if not gaps.any():
        return chances
    for axis, place in enumerate(places):
        # Whichever way the mask was reduced, it was read within one cell's distance.
        near = (abs(place - cell) < 1 for cell in range(gaps.shape[axis]))
        outside = np.stack([outside.compress(sites, axis).any(axis) | (not sites.any()) for sites in near], axis)
    gaps &= outside
    return np.asarray(chances[*distance_transform_edt(gaps, return_distances=False, return_indices=True)])


def _not_one(classes: Array) -> Array:
    return np.asarray(abs(np.einsum("...l->...", classes, dtype=np.float32, casting="same_kind") - 1) > _SLACK)


def kept_classes(chances: Array, domain: Domain, smoothness: float | None, bias: Array, fixed: Array | None) -> Array:
    """Whether each class takes part: at least two, and all that are likely somewhere, favoured or fixed."""
    if len(bias) <= 2:
        return np.ones(len(bias), bool)
    is_gentle = smoothness is not None and smoothness < min(domain.grid.spacing)
    kept = _likely_classes(chances, is_gentle) | (bias > bias.min())
    kept[[] if fixed is None else fixed[fixed >= 0]] = True
    kept[np.flatnonzero(~kept)[: max(2 - kept.sum(), 0)]] = True
    return np.asarray(kept)


def _likely_classes(chances: Array, lone_sites: bool) -> Array:
    """Whether each class is the likeliest at two neighbouring sites, or has even odds at one.

    With `lone_sites`, which only smoothing would remove, it is enough to be the likeliest anywhere.
    """
    likely, rows = np.zeros(chances.shape[-1], bool), max(1, 8 * BLOCK // chances[0].size)
    for start in range(0, len(chances), rows):
        block = chances[start : start + rows + 1]
        labels = block.argmax(axis=-1)
        counts = (np.take_along_axis(block, labels[..., None], -1)[..., 0] >= 0.5) | lone_sites
        for axis in range(labels.ndim):
            np.moveaxis(counts, axis, 0)[1:] |= np.moveaxis(np.diff(labels, axis=axis) == 0, axis, 0)
        likely[labels[counts]] = True
        if likely.all():
            break
    return likely


def is_coarser(shape: tuple[int, ...], fine: tuple[int, ...]) -> bool:
    """Whether `shape` can be a copy of `fine` at a lower resolution."""
    return len(shape) == len(fine) and all(n == m or n <= _COARSER * m for n, m in zip(shape, fine, strict=True))


def even_places(shape: tuple[int, ...], fine: tuple[int, ...]) -> list[Array]:
    """Along each axis, the fractional index in `shape` of each site of `fine`, if their outer edges coincide."""
    return [(np.arange(m) + 0.5) * n / m - 0.5 for n, m in zip(shape, fine, strict=True)]


def enlarged(chances: Array, shape: tuple[int, ...]) -> Array:
    """Linear interpolation to `shape`, over the same field."""
    return chances if chances.shape[:-1] == shape else interpolated(chances, even_places(chances.shape[:-1], shape))


def from_rough(marks: Array, values: Array, domain: Domain) -> tuple[Array, Array]:
    """Probabilities of `values` from rough labels: blurred in proportion to the objects, and even where negative.

    A class that is much thinner than the objects together would vanish. It is blurred in proportion to itself, and the
    others share what it leaves. The second array has one blur for all. It is the one to learn the defaults from, since
    a thin class's sharp outline would tell them that no outline needs to move.
    """

    def blurred(label: int, thickness: float) -> Array:
        certain = np.where(marks >= 0, marks == values[label], np.float32(1 / len(values)))
        return _blurred(certain, _ROUGHNESS * thickness, domain)

    common, own = _thicknesses(marks, values, domain)
    is_thin, alike = own < _THIN * common, np.empty((*marks.shape, len(values)), np.float32)
    for label in range(len(values)):
        alike[..., label] = blurred(label, common)
    if not is_thin.any():
        return alike, alike
    chances = np.zeros_like(alike)
    for label in np.flatnonzero(is_thin).tolist():
        chances[..., label] = blurred(label, own[label])
    share = (1 - chances.sum(axis=-1)).clip(0) / (alike @ np.float32(~is_thin)).clip(np.finfo(np.float32).eps)
    for label in np.flatnonzero(~is_thin).tolist():
        chances[..., label] = (share * alike[..., label]).clip(0, 1)
    return chances, alike


def _thicknesses(marks: Array, values: Array, domain: Domain) -> tuple[float, Array]:
    """The volume per unit of boundary of all objects together, and of each class. The largest class is no object.

    An object also ends where unknown sites begin, and may have hardly any other boundary. That counts twice, since a
    band of unknown sites is a blur already.
    """
    shared, unshared = np.zeros((2, len(values)))  # with other classes, and with unknown sites
    for axis in domain.space:
        along = np.moveaxis(marks, axis, 0)
        differ = along[1:] != along[:-1]
        for side, other in permutations([along[1:][differ], along[:-1][differ]]):
            for total, counted, weight in (shared, other >= 0, 1), (unshared, other < 0, 2):
                classes = np.searchsorted(values, side[counted & (side >= 0)])
                total += weight * np.bincount(classes, minlength=len(values)) / domain.grid.spacing[axis]
    sizes = np.array([np.count_nonzero(marks == value) for value in values])
    is_object, boundaries = np.arange(len(values)) != sizes.argmax(), shared + unshared
    own = np.divide(sizes, boundaries, out=np.full(len(values), np.inf), where=is_object & (boundaries > 0))
    return sizes[is_object].sum() / (shared.sum() / 2 + unshared[is_object].sum() or np.inf), own


def _blurred(certain: Array, deviation: float, domain: Domain) -> Array:
    from scipy.ndimage import uniform_filter

    halves = np.minimum(1.22 * deviation / np.array(domain.grid.spacing), certain.shape)  # of a box, applied twice
    if domain.time_axis is not None:
        halves[domain.time_axis] = 0
    narrow, wide = (2 * np.rint(scale * halves).astype(int) + 1 for scale in (1, _TAIL_WIDTH))
    blurred = uniform_filter(uniform_filter(certain, narrow), narrow)
    return np.asarray((1 - _TAIL_MASS) * blurred + _TAIL_MASS * uniform_filter(blurred, wide)).clip(0, 1)


def as_bias(given: ArrayLike | None, count: int) -> Array:
    """Nats in favour of each class. For two classes, one number is that of the second."""
    if given is None:
        return np.zeros(count)
    bias = as_numbers(given, "bias")
    check_shape(bias, "bias", (count,), *[()] * (count == 2))
    refuse(~(abs(bias.astype(float)) <= _LARGEST_BIAS), bias, "bias", f"it must be within ±{_LARGEST_BIAS} nats")
    return np.array([0, bias] if not bias.ndim else bias, float)
