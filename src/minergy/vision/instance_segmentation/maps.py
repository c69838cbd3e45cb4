"""A network's map of boundaries or affinities, checked, and read as the chance that a boundary crosses each edge."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from minergy._arrays import Array, as_numbers
from minergy.errors import InputError
from minergy.topology import Grid
from minergy.vision.instance_segmentation.watershed import between_neighbours
from minergy.vision.segmentation.chances import check_range

SLACK = 1e-3
"""Probabilities are kept this far from 0 and 1 when they become costs."""
NARROWEST = 0.25
"""No smaller part of the range from 0 to 1 is stretched over all of it."""
DEAD = 8
"""So many pixels may lie far below all others without being the inside of an object."""


class Crossings(NamedTuple):
    """A grid, and for each of its edges the chance that the two ends lie in different objects."""

    grid: Grid
    chances: Array

    def along(self, chosen: Array) -> "Crossings":
        """The edges of some offsets."""
        grid = Grid(self.grid.shape, offsets=self.grid.offsets[chosen], spacing=self.grid.spacing, mask=self.grid.mask)
        return Crossings(grid, self.chances[chosen])

    @property
    def is_short(self) -> Array:
        """Per offset, whether it leads to a nearest neighbour."""
        return np.asarray(np.abs(self.grid.offsets).sum(axis=1) == 1)

    def at_pixels(self) -> Array:
        """The highest chance among each pixel's edges."""
        highest = np.zeros(self.grid.shape, np.float32)
        for k, plane in enumerate(self.chances):
            here, there = self.grid.edge_windows(k)
            for end in here, there:
                np.maximum(highest[end], plane[here], out=highest[end])
        return highest


def grid_of(values: Array, offsets: ArrayLike | None, spacing: ArrayLike | None, mask: ArrayLike | None) -> Grid:
    """The grid under a map of boundaries or, with offsets, of affinities."""
    shape = values.shape if offsets is None else values.shape[1:]
    if len(shape) not in (2, 3) or not values.size:
        raise InputError(
            f"probabilities has shape {values.shape}; expected a 2-D or 3-D map of boundaries, "
            "or with offsets one map of affinities for each, along the first axis"
        )
    grid = Grid(shape, offsets=offsets, spacing=spacing, mask=mask)
    if offsets is not None and len(grid.offsets) != len(values):
        raise InputError(
            f"probabilities has shape {values.shape}; its first axis must match the {len(grid.offsets)} offsets"
        )
    for axis, step in enumerate(np.eye(len(shape), dtype=int)):
        if shape[axis] > 1 and not (np.abs(grid.offsets) == step).all(axis=1).any():
            raise InputError(f"offsets lacks the nearest neighbour along axis {axis}, such as {(-step).tolist()}")
    return grid


def as_chances(given: ArrayLike, used: Array | None) -> Array:
    """Probabilities as float32, and 0 where they are not used. Unsigned bytes and words span their whole range."""
    values = as_numbers(given, "probabilities")
    values = values if used is None else np.where(used, values, values.dtype.type(0))
    if values.dtype in (np.uint8, np.uint16) and (highest := values.max()) > 1:
        return np.asarray(values / np.float32(255 if highest <= 255 else 65535))
    check_range(values)
    return np.asarray(values.astype(np.float32).clip(0, 1))


def _without_padding(boundaries: Array) -> Array:
    """The map without a frame of zeros, unless that is most of it."""
    inner = boundaries
    for axis in range(inner.ndim):
        filled = np.flatnonzero(inner.any(axis=tuple(other for other in range(inner.ndim) if other != axis)))
        inner = inner[*[slice(None)] * axis, slice(filled[0], filled[-1] + 1)] if filled.size else inner
    return inner if 2 * inner.size > boundaries.size else boundaries


def stretched(boundaries: Array, used: Array | None) -> Array:
    """A map whose usual low value has become 0, so that one bias suits bright and dark pictures.

    A network's chances hardly change. A map that stays some way above 0 is no chance, and is taken to end as far below
    1, unless its highest hundredth goes further. So the noise of a map without boundaries is not made into some.
    """
    values = _without_padding(boundaries) if used is None else boundaries[used]
    if not values.size or values.min() == (most := values.max()):
        return boundaries
    dead = min(DEAD, values.size // 100)
    least = np.partition(values, dead, axis=None)[dead]
    low = float(np.quantile(values[values <= (least + most) / 2], 0.25))
    high = max(float(np.quantile(values, 0.99)), 1 - low, low + NARROWEST)
    return np.asarray(((boundaries - np.float32(low)) / np.float32(high - low)).clip(0, 1))


def from_affinities(grid: Grid, affinities: Array) -> Crossings:
    real = grid.edge_mask()
    return Crossings(grid, (1 - as_chances(affinities, real)) * real)


def from_boundaries(grid: Grid, boundaries: Array) -> Crossings:
    return Crossings(grid, between_neighbours(grid, boundaries))


def log_odds(chances: Array, bias: float) -> Array:
    """The cost of cutting where a boundary has this chance. It is 0 at a chance of 1 - bias."""
    clipped = chances.clip(SLACK, 1 - SLACK)
    return np.asarray(np.log((1 - clipped) / clipped * ((1 - bias) / bias)))
