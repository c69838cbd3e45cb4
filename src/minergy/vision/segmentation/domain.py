"""The sites that are segmented: a picture or a volume, perhaps over time, and what a boundary among them costs."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from minergy._arrays import Array, integer_type
from minergy.errors import TooLargeError
from minergy.flow.engine import edge_limit
from minergy.topology import Grid
from minergy.topology.base import Window
from minergy.topology.windows import shape_of, whole
from minergy.vision.geometry.contrast import STEEPNESS, contrast_weights
from minergy.vision.geometry.crofton import offset_weights


class IntegerCosts(NamedTuple):
    """A Potts model's arrays, and what one nat at one site costs in them."""

    unary: Array
    weights: Array
    nat: float


class Domain(NamedTuple):
    """A grid. If it has a time axis, its last offset leads to the next frame and the others stay within one.

    Attributes
    ----------
    time_smoothness : what it costs, in nats, for a site to change its class between two frames.
    """

    grid: Grid
    time_axis: int | None = None
    time_smoothness: float = 0

    @classmethod
    def of(
        cls,
        shape: tuple[int, ...],
        connectivity: int | None,
        spacing: ArrayLike | None,
        mask: ArrayLike | None = None,
        time_axis: int | None = None,
        time_smoothness: float = 0,
    ) -> "Domain":
        """By default with 8 neighbours in a picture and 6 in a volume. `spacing` leaves out the time axis."""
        frame = [n for axis, n in enumerate(shape) if axis != time_axis]
        connectivity = (2 if len(frame) == 2 else 1) if connectivity is None else connectivity
        if time_axis is None:
            return cls(Grid(shape, connectivity, spacing=spacing, mask=mask))
        still = Grid(frame, connectivity, spacing=spacing)
        offsets = np.vstack([np.insert(still.offsets, time_axis, 0, axis=1), np.eye(len(shape), dtype=int)[time_axis]])
        steps = np.insert(still.spacing, time_axis, min(still.spacing))  # for distances, a frame counts as a voxel
        return cls(Grid(shape, offsets=offsets, spacing=steps, mask=mask), time_axis, time_smoothness)

    @property
    def whole(self) -> Window:
        return whole(self.grid.shape)

    @property
    def space(self) -> list[int]:
        """The axes other than time."""
        return [axis for axis in range(self.grid.ndim) if axis != self.time_axis]

    @property
    def dimension(self) -> int:
        """The number of axes of space that are longer than one site, and at least 1."""
        return max(sum(self.grid.shape[axis] > 1 for axis in self.space), 1)

    def part(self, window: Window) -> "Domain":
        """The sites within a window."""
        grid, shape = self.grid, shape_of(window)
        mask = None if grid.mask is None else grid.mask[window]
        return self._replace(grid=Grid(shape, offsets=grid.offsets, spacing=grid.spacing, mask=mask))

    def side(self, share: float = 1) -> float:
        """The side of a square or cube that holds this share of a frame, leaving out axes of length 1."""
        shape, spacing = self.grid.shape, self.grid.spacing
        extents = [shape[axis] * spacing[axis] for axis in self.space if shape[axis] > 1] or [min(spacing)]
        return float((share * math.prod(extents)) ** (1 / len(extents)))

    def full_weights(self, smoothness: float, classes: int) -> tuple[Array, float]:
        """Each offset's weight in even ground, where a unit of boundary costs `smoothness`; and the cost of one nat.

        A nat is as large as the engine's 16-bit lanes allow, since they are twice as fast as the wider ones.
        """
        still = self.grid
        if self.time_axis is not None:
            spacing = np.take(still.spacing, self.space)
            still = Grid([1] * len(spacing), offsets=still.offsets[:-1, self.space], spacing=spacing)
        full = offset_weights(still) * (smoothness / math.prod(still.spacing))
        if full.max() > 1e12:
            raise TooLargeError(
                f"smoothness is {smoothness:g}, over 10^12 pixels; it is a length in the units of spacing"
            )
        if self.time_axis is not None:
            full = np.append(full, self.time_smoothness)
        limit = edge_limit(np.dtype(np.int16), self.grid.degree) // (1 if classes <= 2 else 2)  # a move can double one
        nat = float(min(max((limit - 1) / max(full.max(), 1e-9), 16), 1024))
        return full * nat, nat

    def weights(
        self, planes: Array, smoothness: float, classes: int, steepness: float = STEEPNESS
    ) -> tuple[Array, float]:
        """`full_weights` for every edge as integers, and less where `planes` have contrast."""
        full, nat = self.full_weights(smoothness, classes)
        return contrast_weights(planes, self.grid, full, steepness=steepness), nat

    def even_weights(self, full: Array, axis: int = 0) -> Array:
        """The integer weights of all edges where there is no image. A second axis of `full` runs along `axis`."""
        whole = np.rint(full).astype(integer_type(full.max() + 1))
        return np.broadcast_to(
            whole.reshape(len(full), *[1] * axis, -1, *[1] * (self.grid.ndim - 1 - axis)), self.grid.edge_shape
        )
