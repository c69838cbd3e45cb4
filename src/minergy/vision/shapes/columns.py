"""From an image to the columns of costs that `surfaces` takes: along an axis, or along rays around a centre."""

import math
from collections.abc import Sequence
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from minergy._arrays import Array, as_numbers, check_shape, frozen, refuse
from minergy._memory import require_memory
from minergy.errors import InputError
from minergy.solvers.common import check_count
from minergy.topology import Grid
from minergy.vision.images import as_image, move_axis

EDGES = "rising", "falling", "bright", "dark"
LEVELS = 250
"""The cost of the worst place. Costs so small are cut in 16 bits, in half the time and memory of larger ones."""


def edge_costs(image: ArrayLike, edges: str | Sequence[str], *, axis: int = -1, sigma: ArrayLike = 1.0) -> Array:
    """Costs for `surfaces` that are low where a grey image has an edge or a line of a given kind.

    Parameters
    ----------
    image : 2-D or 3-D, without channels.
    edges : one kind for each surface, in the order of rising height. "rising" goes from dark to bright as the index
        along `axis` rises, and "falling" from bright to dark. "bright" and "dark" are thin lines.
    axis : the axis along which the columns run.
    sigma : the width of a Gaussian blur, in pixels; one number, or one for each axis of the image.

    Returns
    -------
    (S, *columns, Z) in uint8, from 0 at each kind's best place to 250 at its worst. The height of an edge is that of
    the first pixel beyond it.

    Examples
    --------
    >>> edge_costs([[0, 0, 9, 9, 0]], ["rising", "falling"], sigma=0).argmin(axis=-1).tolist()
    [[2], [4]]
    """
    from scipy.ndimage import gaussian_filter

    pixels, kinds = as_image(image, "image"), [edges] if isinstance(edges, str) else list(edges)
    if pixels.ndim < 2:
        raise InputError(f"image has shape {pixels.shape}; it must be a grey picture or a volume")
    if not kinds or not all(isinstance(kind, str) and kind in EDGES for kind in kinds):
        raise InputError(f"edges is {edges!r}; it must list one of {', '.join(EDGES)} for each surface")
    move_axis(pixels, axis, -1, "axis")
    widths = as_numbers(sigma, "sigma")
    check_shape(widths, "sigma", (), (pixels.ndim,))
    refuse(~((widths >= 0) & (widths <= max(pixels.shape))), widths, "sigma", "it must be from 0 to the image's size")
    require_memory(pixels.size * (16 + len(kinds)), f"the costs of {len(kinds)} surfaces")
    low, high = float(pixels.min()), float(pixels.max())
    scaled = ((pixels - np.float64(low)) / (high - low or 1)).astype(np.float32)
    smooth = np.moveaxis(gaussian_filter(scaled, widths.tolist(), mode="nearest"), axis, -1)
    costs = np.empty((len(kinds), *smooth.shape), np.uint8)
    for plane, kind in zip(costs, kinds, strict=True):
        values = smooth if kind in ("bright", "dark") else np.diff(smooth, prepend=smooth[..., :1])
        values = values.max() - values if kind in ("rising", "bright") else values - values.min()
        plane[...] = values * np.float32(LEVELS / max(float(values.max()), 1e-30)) + np.float32(0.5)
    return costs


class Rays:
    """Columns that radiate from a centre in a picture, or from a centre line in a volume, for closed walls.

    Their angle is periodic, so pass `periodic=rays.periodic` to `surfaces`. Height z lies `z * pitch` from the centre.

    Parameters
    ----------
    centre : (2,) in a picture, or (N, 3) points in order along a line through a volume, as array indices. Rays are
        at right angles to the line; where it bends more tightly than `radius`, they cross.
    radius : the length of a ray, in the units of `spacing`.
    angles : the number of rays around each centre.
    spacing : the size of a pixel or voxel along each axis.
    pitch : the distance between samples along a ray. By default it is the smallest spacing.

    Attributes
    ----------
    shape : (angles, Z) or (N, angles, Z).
    periodic : for each axis of the columns, whether it closes.

    Examples
    --------
    >>> from minergy import surfaces
    >>> disc = np.hypot(*(np.indices((41, 41)) - 20)) < 9.5
    >>> rays = Rays((20, 20), radius=18)
    >>> wall = surfaces(edge_costs(rays.sample(disc), "falling"), step=1, periodic=rays.periodic).labels
    >>> int(np.median(wall)), rays.points(wall).shape
    (10, (1, 90, 2))
    """

    def __init__(
        self,
        centre: ArrayLike,
        radius: float,
        *,
        angles: int = 90,
        spacing: ArrayLike | None = None,
        pitch: float | None = None,
    ) -> None:
        points = as_numbers(centre, "centre").astype(np.float64)
        if points.shape != (2,) and not (points.shape[1:] == (3,) and len(points) > 1):
            raise InputError(
                f"centre has shape {points.shape}; expected (2,), or (N, 3) for a line of 2 or more points"
            )
        refuse(~np.isfinite(points), points, "centre", "it must be finite")
        check_count(angles, "angles", "the number of rays", low=3)
        self.centre, self.spacing = frozen(points), np.array(Grid((1,) * points.shape[-1], spacing=spacing).spacing)
        self.pitch = float(self.spacing.min()) if pitch is None else pitch
        for name, length in (("radius", radius), ("pitch", self.pitch)):
            if not (isinstance(length, Real) and 0 < length < math.inf):
                raise InputError(f"{name} is {length!r}; it must be a positive length in the units of spacing")
        if radius < self.pitch:
            raise InputError(
                f"radius is {radius:g}, less than one step of {self.pitch:g}; it is in the units of spacing"
            )
        self.shape = (*points.shape[:-1], int(angles), int(min(radius / self.pitch + 1e-9, 2**62)) + 1)
        self.periodic = (False,) * (points.ndim - 1) + (True,)
        require_memory(64 * math.prod(self.shape), f"rays of shape {self.shape}")
        self._frames = np.eye(2) if points.ndim == 1 else _frames(points * self.spacing)
        turn = np.arange(angles) * (2 * np.pi / angles)
        self._directions = np.c_[np.cos(turn), np.sin(turn)] @ self._frames[..., :2, :] * (self.pitch / self.spacing)

    def points(self, heights: ArrayLike) -> Array:
        """The array indices, as floats along a new last axis, of heights of shape (..., *columns)."""
        given = as_numbers(heights, "heights")
        if given.shape[-self.centre.ndim :] != self.shape[:-1]:
            raise InputError(f"heights has shape {given.shape}; it must end in {self.shape[:-1]}, one for each ray")
        return np.asarray(self.centre[..., None, :] + given[..., None] * self._directions)

    def sample(self, image: ArrayLike) -> Array:
        """A grey image along the rays, by linear interpolation. Beyond its border the nearest pixel repeats."""
        from scipy.ndimage import map_coordinates

        pixels = as_image(image, "image")
        self._check_within(pixels.shape)
        steps = np.arange(self.shape[-1])[:, None] * self._directions[..., None, :]
        places = np.moveaxis(self.centre[..., None, None, :] + steps, -1, 0)
        exact = np.float32 if pixels.itemsize <= 2 else np.float64
        return np.asarray(map_coordinates(pixels, places, exact, order=1, mode="nearest"))

    def fill(self, heights: ArrayLike, shape: Sequence[int]) -> Array:
        """An image of this shape that holds, at each site, the number of the (S, *columns) walls that enclose it.

        A wall at height z encloses the samples before z. In a volume a site belongs to the nearest point of the line.
        """
        from scipy.spatial import KDTree

        walls = as_numbers(heights, "heights")
        check_shape(walls, "heights", (*walls.shape[:1], *self.shape[:-1]))
        self._check_within(shape := Grid(shape).shape)
        centres, reach = np.atleast_2d(self.centre), self.shape[-1] * self.pitch
        low = np.maximum(np.floor(centres.min(axis=0) - reach / self.spacing), 0).astype(int)
        high = np.minimum(np.ceil(centres.max(axis=0) + reach / self.spacing) + 1, shape).astype(int)
        require_memory(4 * math.prod(shape) + 256 * math.prod((high - low)[1:].tolist()), f"labels of shape {shape}")
        counts, line = np.zeros(shape, np.int32), KDTree(centres * self.spacing)
        walls, turns = walls.reshape(len(walls), len(centres), -1), self.shape[-2]
        frames = self._frames.reshape(len(centres), len(shape), len(shape))
        for row in range(low[0], high[0]):
            sites = np.indices((1, *(high - low)[1:])).reshape(len(shape), -1).T + np.r_[row, low[1:]]
            nearest = line.query(sites * self.spacing, distance_upper_bound=2 * reach)[1]
            sites, nearest = sites[nearest < len(centres)], nearest[nearest < len(centres)]
            local = np.einsum("nij,nj->in", frames[nearest], (sites - centres[nearest]) * self.spacing)
            ray, share = np.divmod(np.arctan2(local[1], local[0]) * (turns / (2 * np.pi)), 1)
            before, after = (walls[:, nearest, (ray.astype(int) + k) % turns] for k in (0, 1))
            inside = np.hypot(local[0], local[1]) / self.pitch < before * (1 - share) + after * share - 0.5
            if len(shape) == 3:
                slack = 0.5 * np.abs(frames[nearest, 2]) @ self.spacing
                inside &= ~((nearest == 0) & (local[2] < -slack) | (nearest == len(centres) - 1) & (local[2] > slack))
            counts[*sites.T] = inside.sum(axis=0)
        return counts

    def _check_within(self, shape: tuple[int, ...]) -> None:
        if len(shape) != self.centre.shape[-1]:
            raise InputError(f"the image has shape {shape}; these rays are for a grey one of {len(self.spacing)} axes")
        outside = (self.centre < -0.5) | (self.centre > np.array(shape) - 0.5)
        refuse(outside, self.centre, "centre", f"it must lie within the image, of shape {shape}")

    def __repr__(self) -> str:
        return f"Rays(shape {self.shape}, pitch={self.pitch:g})"


def _frames(line: Array) -> Array:
    """At each point two normals and the tangent, as rows. Each normal is the last one projected, so none twists."""
    tangents = np.gradient(line, axis=0)
    lengths = np.linalg.norm(tangents, axis=1)
    refuse(lengths == 0, line, "centre", "the line has no direction there; leave out points that repeat")
    tangents /= lengths[:, None]
    frames, normal = np.empty((len(line), 3, 3)), np.zeros(3)
    for frame, tangent in zip(frames, tangents, strict=True):
        if np.linalg.norm(np.cross(normal, tangent)) < 1e-6:  # at the start, or after a right angle
            normal = np.eye(3)[np.argmin(abs(tangent))]
        normal = normal - (normal @ tangent) * tangent
        normal /= np.linalg.norm(normal)
        frame[:] = normal, np.cross(tangent, normal), tangent
    return frames
