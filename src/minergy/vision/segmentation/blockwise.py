"""An image that is read a window at a time, and the costs of `segment.py` as functions of a window.

Learning reads only samples of the image. From then on a cost depends on the pixels at its site or edge alone, so it is
the same in whatever window it is computed.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from minergy._arrays import Array, as_numbers, first, integer_type
from minergy._survey import Extent
from minergy.errors import InputError
from minergy.flow.regions.partition import read_block
from minergy.model.blocks import Bounded, chunk_shape, site_tiles
from minergy.model.costs import locate
from minergy.topology import Grid
from minergy.topology.base import Window
from minergy.topology.windows import overlap, shape_of, surroundings, within
from minergy.vision.geometry.contrast import Contrast
from minergy.vision.images import is_finite
from minergy.vision.segmentation.cells import interpolated
from minergy.vision.segmentation.source import InMemory

TILE = 1 << 20


@dataclass(frozen=True)
class Channels:
    """A store with its axis of channels or classes, if it has one, moved to the front. It is a `Source`."""

    store: Any
    axis: int | None

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(n for axis, n in enumerate(self.store.shape) if axis != self.axis)

    @property
    def count(self) -> int:
        return 1 if self.axis is None else int(self.store.shape[self.axis])

    @property
    def chunks(self) -> tuple[int, ...] | None:
        chunks = chunk_shape(self.store, len(self.store.shape))
        return chunks and tuple(n for axis, n in enumerate(chunks) if axis != self.axis)

    def __getitem__(self, window: Window) -> Array:
        if self.axis is None:
            return read_block(self.store, window)[None]
        index = (*window[: self.axis], slice(0, self.count), *window[self.axis :])
        return np.moveaxis(read_block(self.store, index), self.axis, 0)

    def tiles(self) -> Iterator[Window]:
        """Windows of whole chunks that cover all sites."""
        return site_tiles(Grid(self.shape), self.chunks, max(TILE // self.count, 1))

    def at(self, points: Array) -> Array:
        found = np.empty((self.count, points.shape[1]), self._dtype)
        for window in self.tiles():
            start, stop = np.array([[span.start, span.stop] for span in window]).T[..., None]
            if (inside := ((points >= start) & (points < stop)).all(axis=0)).any():
                found[:, inside] = self[window][:, *(points[:, inside] - start)]
        return found

    def lattice(self, rows: Sequence[Array]) -> Array:
        found = np.empty((self.count, *map(len, rows)), self._dtype)
        for window in self.tiles():
            spans = [slice(*np.searchsorted(row, (s.start, s.stop))) for row, s in zip(rows, window, strict=True)]
            if all(span.start < span.stop for span in spans):
                own = [row[span] - tile.start for row, span, tile in zip(rows, spans, window, strict=True)]
                found[:, *spans] = InMemory(self[window]).lattice(own)
        return found

    @property
    def _dtype(self) -> np.dtype[Any]:
        return self[(slice(0, 1),) * len(self.shape)].dtype


@dataclass(frozen=True, eq=False)
class Enlarged:
    """A store of the shape (classes, *sites) that interpolates a coarser one at `places` along each axis."""

    coarse: Channels
    places: list[Array]
    chunks = None
    dtype = np.dtype(np.float32)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.coarse.count, *map(len, self.places)

    def __getitem__(self, index: Window) -> Array:
        places = [
            row[span].clip(0, n - 1) for row, span, n in zip(self.places, index[1:], self.coarse.shape, strict=True)
        ]
        window = tuple(slice(int(row.min()), math.ceil(row.max()) + 1) for row in places)
        within_window = [row - span.start for row, span in zip(places, window, strict=True)]
        return np.moveaxis(interpolated(np.moveaxis(self.coarse[window][index[0]], 0, -1), within_window), -1, 0)


def as_store(values: Any, name: str) -> Any:
    """A store as it is, and anything else as an array."""
    return values if hasattr(values, "chunks") and not hasattr(values, "dims") else as_numbers(values, name)


def check_finite(image: Channels) -> None:
    """Refuse an image that holds NaN or an infinity anywhere."""
    for window in image.tiles() if np.dtype(image.store.dtype).kind == "f" else ():
        if not is_finite(block := image[window]):
            place = first(~np.isfinite(block))
            raise InputError(f"image is {block[place]} at {locate(window, place[1:])}; it must be finite, so fill it")


@dataclass(frozen=True)
class _Weights:
    """The weights of a block of edges: 0 beyond `window`, and `full` where there is no image."""

    grid: Grid
    window: Window
    full: Array
    image: Channels | None
    contrast: Contrast | None

    def __call__(self, index: Window) -> Array:
        rows, sites = index[0], index[1:]
        dtype, shape = integer_type(self.full.max() + 1), shape_of(index)
        if self.image is None or self.contrast is None:
            return np.broadcast_to(np.rint(self.full[rows]).astype(dtype).reshape(-1, *[1] * len(sites)), shape)
        weights, offsets = np.zeros(shape, dtype), self.grid.offsets[rows]
        if (inner := overlap(sites, self.window)) is not None:
            frame = surroundings(self.grid, inner)
            contrast = self.contrast._replace(means=self.contrast.means[rows])
            planes = contrast.planes(self.image[frame])
            found = contrast.weights(planes, Grid(planes.shape[1:], offsets=offsets), self.full[rows])
            weights[:, *within(inner, sites)] = found[:, *within(inner, frame)]
        return weights


def computed_weights(
    grid: Grid, window: Window, full: Array, image: Channels | None, contrast: Contrast | None
) -> Bounded:
    """Integer weights that fall from `full[k]` as the contrast across an edge rises."""
    chunks = None if image is None else image.chunks
    weights, extent = _Weights(grid, window, full, image, contrast), Extent(0, math.floor(full.max() + 0.51))
    return Bounded(grid.edge_shape, integer_type(full.max() + 1), weights, extent, chunks and (len(full), *chunks))
