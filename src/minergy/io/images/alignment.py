"""Laying one image over another. Axes are swapped and flipped as the geometries require; nothing is resampled here."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from minergy._arrays import Array
from minergy.errors import FileError
from minergy.io.geometry import X_FIRST, X_LAST, Geometry, unit_ratio
from minergy.io.images.raster import Raster

_LARGER = 0.95  # a voxel counts as larger than another whose length is at most this share of its own
_MISFIT = 0.05  # voxels; headers store their geometry in 32 bits or a few decimals


class _Fit(NamedTuple):
    """Axis i of the target is axis `order[i]` of the image, run in the direction `signs[i]`, between two margins."""

    order: tuple[int, ...]
    signs: tuple[int, ...]
    margins: tuple[tuple[int, int], ...]


def aligned(raster: Raster, values: Array, target: Raster, *, pad: bool = False) -> Array:
    """`values`, which lie on the voxels of `raster`, on those of `target`. Further axes stay last.

    With `pad`, a raster that covers only a part of the target is filled up with zeros.
    """
    have_places = raster.affine is not None and target.affine is not None
    if have_places and sorted(raster.axes) == sorted(target.axes):
        return _by_place(raster, values, target, pad)
    return _by_index(raster, values, target)


def share_voxels(one: Geometry, other: Geometry, shape: tuple[int, ...]) -> bool:
    """Whether two volumes of this shape, which both have directions, lie over one another index by index."""
    sizes = [shape[axis] for axis in other.order(X_FIRST)]
    same = _Fit(tuple(range(len(sizes))), (1,) * len(sizes), ((0, 0),) * len(sizes))
    return any(_fit(to_other, tuple(sizes), sizes) == same for to_other in _index_maps(one, other))


def coarse_places(
    own: Geometry, shape: tuple[int, ...], target: Geometry, fine: tuple[int, ...]
) -> tuple[list[int], list[Array]] | None:
    """For each axis of the target, the axis of an image with larger voxels, and where the target's voxels lie on it.

    None unless both have a place, their axes are parallel, and the image covers the target to within one voxel.
    """
    if own.affine is None or target.affine is None or sorted(own.axes) != sorted(target.axes):
        return None
    count, own_axes, wanted = len(own.space), own.order(X_FIRST), target.order(X_FIRST)
    sizes, lengths = np.take(shape, own_axes), np.take(fine, wanted)
    for to_own in _index_maps(target, own):
        turn, shift = to_own[:count, :count], to_own[:count, 3]
        order = abs(turn).argmax(axis=0)
        steps, straight = turn[order, range(count)], np.zeros((3, count + 1))
        straight[order, range(count)], straight[:count, count] = steps, shift
        drift = abs(to_own[:3, [*range(count), 3]] - straight) @ [*lengths[:count], 1]
        if len(set(order)) < count or drift.max() > _MISFIT or abs(steps).min() > _LARGER:
            continue
        places = [shift[axis] + step * np.arange(n) for axis, step, n in zip(order, steps, lengths, strict=False)]
        covers = all(row.min() > -1.5 and row.max() < n + 0.5 for row, n in zip(places, sizes[order], strict=True))
        if covers and np.array_equal(sizes[count:], lengths[count:]):
            axes, places = [*order, *range(count, len(shape))], places + [np.arange(n) for n in lengths[count:]]
            return [own_axes[axes[i]] for i in np.argsort(wanted)], [places[i] for i in np.argsort(wanted)]
    return None


def _transposed(values: Array, order: list[int] | tuple[int, ...]) -> Array:
    return values.transpose(*order, *range(len(order), values.ndim))


def _by_index(raster: Raster, values: Array, target: Raster) -> Array:
    """Axes are matched by name, or else by position. Those of length 1 do not count."""
    count, are_named = len(raster.shape), "?" not in raster.axes + target.axes
    own, wanted = (
        image.geometry.order(X_LAST) if are_named else [*range(len(image.shape))] for image in (raster, target)
    )
    values, shape = _transposed(values, own), [target.shape[axis] for axis in wanted]
    if [n for n in values.shape[:count] if n > 1] != [n for n in shape if n > 1]:
        raise FileError(
            f"{raster.name} has {_extent(raster)}, but {target.name} has {_extent(target)}; "
            "they must cover the same pixels"
        )
    return _transposed(values.reshape(*shape, *values.shape[count:]), np.argsort(wanted).tolist())


def _by_place(raster: Raster, values: Array, target: Raster, pad: bool) -> Array:
    own, wanted = raster.geometry.order(X_FIRST), target.geometry.order(X_FIRST)
    values, shape, count = _transposed(values, own), [target.shape[axis] for axis in wanted], len(target.geometry.space)
    fits = [
        fit
        for to_target in _index_maps(raster.geometry, target.geometry)
        if (fit := _fit(to_target, values.shape[:count], shape[:count])) and (pad or not np.any(fit.margins))
    ]
    whole = [fit for fit in fits if not np.any(fit.margins)]
    if not whole and len(set(fits)) > 1:
        raise FileError(
            f"{raster.name} fits into {target.name} at two places, by a NIfTI file's qform and by its sform; save it "
            "at the scan's full size"
        )
    if not fits or list(values.shape[count : len(shape)]) != shape[count:]:
        raise FileError(
            f"{raster.name} ({_place(raster)}) does not lie on the voxels of {target.name} ({_place(target)}); "
            "resample it, or save it with that file's geometry"
        )
    # A file that was saved with a copy of the scan's geometry has the scan's axes, whichever map was copied.
    fit = min(whole or fits, key=lambda fit: fit.order != tuple(range(count)) or -1 in fit.signs)
    values = _transposed(values, fit.order)[tuple(slice(None, None, sign) for sign in fit.signs)]
    if not whole:
        values = np.pad(values, [*fit.margins, *[(0, 0)] * (values.ndim - count)])
    return _transposed(values, np.argsort(wanted).tolist())


def _index_maps(own: Geometry, target: Geometry) -> Iterator[Array]:
    """From one image's indices to the other's, in each way that the program which saved it may have read the scan.

    It may have taken either of a NIfTI file's two maps, and it may have copied the numbers without their unit.
    """
    ratios = dict.fromkeys([unit_ratio(own.unit, target.unit), 1.0])
    for ratio, start, end in product(ratios, (own.affine, own.itk_affine), (target.affine, target.itk_affine)):
        if start is not None and end is not None:
            moved = ratio * start[:3]
            moved[:, 3] -= end[:3, 3]  # a far origin, as of a stage in nanometres, would spoil the whole map's inverse
            yield np.linalg.pinv(end[:3, :3]) @ moved


def _fit(to_target: Array, sizes: tuple[int, ...], target: list[int]) -> _Fit | None:
    """None unless each voxel falls on one of the target's."""
    count = len(sizes)
    exact = to_target[:3, [*range(count), 3]]
    whole = np.rint(exact.clip(-(2**30), 2**30)).astype(np.int64)
    turn, shift = whole[:count, :count], whole[:count, count]
    drift = abs(exact - whole) @ [*sizes, 1]
    if drift.max() > _MISFIT or (turn @ turn.T != np.eye(count)).any() or whole[count:].any():
        return None
    order, signs = abs(turn).argmax(axis=1), turn.sum(axis=1)
    lengths = np.array(sizes)[order]
    before = np.where(signs > 0, shift, shift - lengths + 1)
    after = target - before - lengths
    margins = tuple(zip(before.tolist(), after.tolist(), strict=True))
    return _Fit(tuple(order.tolist()), tuple(signs.tolist()), margins) if min(*before, *after) >= 0 else None


def _extent(raster: Raster) -> str:
    return f"shape {raster.shape}" + ("" if "?" in raster.axes else f" along {', '.join(raster.axes)}")


def _place(raster: Raster) -> str:
    assert raster.affine is not None
    return f"shape {raster.shape}, affine {np.round(raster.affine[:3], 3).tolist()} in {raster.unit}"
