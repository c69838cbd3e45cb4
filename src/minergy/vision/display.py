"""Results as 8-bit colour pictures to look at."""

import colorsys
from collections.abc import Mapping, Sequence

import numpy as np

from minergy._arrays import Array
from minergy._show import PALETTE, RAMP
from minergy.vision.images import sample_sites

Colour = tuple[int, int, int]

_TINT = 0.3
_PANEL = 384  # pixels along the longest side of a volume
_RIM = 3  # voxels around the objects that count towards the range of greys


def as_colour(image: Array, has_channels: bool, shown: tuple[float, float] | None = None) -> Array:
    """An image as 8-bit RGB, stretched over the range `shown`. By default 8 bits stay, and others show their own."""
    channels = _visible(image, has_channels)
    if channels.dtype != np.uint8 or shown:
        low, high = shown or _range_to_show(channels)
        heights = np.subtract(channels, low, dtype=np.float64)
        channels = np.nan_to_num(np.clip(heights * (255 / (high - low or 1)) + 0.5, 0, 255)).astype(np.uint8)
    return np.broadcast_to(channels, (*channels.shape[:-1], 3))


def _visible(image: Array, has_channels: bool) -> Array:
    channels = image if has_channels else image[..., None]
    return channels[..., :3] if channels.shape[-1] >= 3 else channels[..., :1]


def _range_to_show(values: Array) -> tuple[float, float]:
    sample = np.sort(values[np.unravel_index(sample_sites(values.size), values.shape)])
    sample = sample[np.isfinite(sample)]
    if len(sample) and (low := sample[len(sample) // 500]) < (high := sample[-1 - len(sample) // 500]):
        return float(low), float(high)
    finite = values[np.isfinite(values)]
    return (float(finite.min()), float(finite.max())) if finite.size else (0, 1)


def overlay(
    picture: Array, labels: Array, seeds: Array | None = None, colours: Mapping[int, Colour] | None = None
) -> Array:
    """An RGB picture with each class tinted and outlined, and its seeds in full colour. Label -1 stays as it is."""
    return _tinted(picture, labels, seeds, _colour_table(labels, colours))


def volume_overlay(
    volume: Array,
    has_channels: bool,
    labels: Array,
    spacing: Sequence[float] | None,
    seeds: Array | None = None,
    colours: Mapping[int, Colour] | None = None,
) -> Array:
    """Three slices side by side, in true proportions, each where the classes other than the largest are widest.

    The largest class is not tinted, and the greys span the values in and near the others. Otherwise air, bone and
    padding would leave soft tissue all one grey.
    """
    table = _colour_table(labels, colours)
    largest = max(table, key=lambda value: np.count_nonzero(labels == value), default=-1)
    rest = (labels >= 0) & (labels != largest)
    areas = [rest.sum(axis=tuple({0, 1, 2} - {axis})) for axis in range(3)]
    near = tuple(slice(max(at[0] - _RIM, 0), at[-1] + _RIM + 1) for at in map(np.flatnonzero, areas) if len(at))
    is_colour = volume.dtype == np.uint8 and has_channels
    shown = None if is_colour else _range_to_show(_visible(volume[near], has_channels))
    extents = np.multiply(labels.shape, spacing or 1)
    sizes = np.maximum(1, np.rint(extents * _PANEL / extents.max())).astype(int)
    picture = np.zeros((max(sizes[:2]), sizes[2] * 2 + sizes[1] + 16, 3), np.uint8)
    left = 0
    for axis in range(3):
        index = [np.arange(size) * n // size for size, n in zip(sizes, labels.shape, strict=True)]
        index[axis] = areas[axis].argmax(keepdims=True)
        grey, cut, marks = (None if a is None else a[np.ix_(*index)].squeeze(axis) for a in (volume, labels, seeds))
        assert grey is not None
        assert cut is not None
        panel = _tinted(as_colour(grey, has_channels, shown), cut, marks, table, largest)
        picture[: len(panel), left : left + panel.shape[1]] = panel
        left += panel.shape[1] + 8
    return picture


def heat_map(values: Array, low: float, high: float) -> Array:
    """Values from `low` to `high` as colours from dark blue to light yellow."""
    stops = np.linspace(low, max(high, low + 1), len(RAMP))
    return np.stack([np.interp(values, stops, channel) for channel in np.transpose(RAMP)], axis=-1).astype(np.uint8)


def _colour_table(labels: Array, colours: Mapping[int, Colour] | None) -> dict[int, Colour]:
    values = [int(value) for value in np.unique(labels, return_counts=True)[0] if value >= 0]
    return {value: (colours or {}).get(value) or _nth_colour(rank) for rank, value in enumerate(values)}


def _nth_colour(rank: int) -> Colour:
    if rank < len(PALETTE):
        return PALETTE[rank]
    red, green, blue = (round(255 * x) for x in colorsys.hsv_to_rgb(rank * 0.618 % 1, 0.75, 1))
    return red, green, blue


def _tinted(picture: Array, labels: Array, seeds: Array | None, table: dict[int, Colour], clear: int = -1) -> Array:
    solid = np.zeros(labels.shape, bool) if seeds is None else seeds > 0
    for line, marks in ((labels, solid), (labels.T, solid.T)):
        differs = line[1:] != line[:-1]
        marks[1:] |= differs
        marks[:-1] |= differs
    paint = np.array([*table.values(), (0, 0, 0)], np.float32)[np.searchsorted(list(table), labels)]
    strength = (np.where(solid, np.float32(1), np.float32(_TINT) * (labels != clear)) * (labels >= 0))[..., None]
    return np.asarray(picture + strength * (paint - picture) + 0.5).astype(np.uint8)
