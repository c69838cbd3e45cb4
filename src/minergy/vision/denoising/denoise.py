"""Denoising and inpainting by total variation, over a finite set of grey levels.

    E(x) = sum over known sites of (the site's volume) * (x - image)^2 / 2 + smoothness * (total variation of x)

`hochbaum.py` minimises this exactly, and `tv.py` does so over real values. `truncated.py` has the energy with a cap.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from minergy._arrays import Array, as_numbers, integer_type
from minergy._run import Run
from minergy.errors import InputError, TooLargeError
from minergy.model import Linear, Model
from minergy.solvers import Result
from minergy.solvers.common import check_count
from minergy.topology import Grid
from minergy.vision.denoising.hochbaum import MAX_LEVELS, MAX_WEIGHT, UNIT, Hochbaum, LevelCosts, spaced_levels
from minergy.vision.denoising.truncated import TruncatedTv
from minergy.vision.denoising.tv import TOLERANCE, Variation
from minergy.vision.geometry.crofton import crofton_weights, offset_weights
from minergy.vision.images import as_image, move_axis, refuse_ambiguous, sample_sites, typical_range
from minergy.vision.no_data import Content, content_beside_no_data
from minergy.vision.noise import noise_deviation
from minergy.vision.task import (
    check_options,
    check_setting,
    names_no_solver,
    require_room,
    wants_quick_answer,
    within_limits,
)

METHODS = "levels", "exact", "isotropic"
_WIDEST = 2**40  # range of whole numbers; sums of them must still be right to the unit in doubles
_LEAST_WEIGHT = 3  # holes need some weight to be filled, and this little moves no known site
_SMOOTHNESS_PER_NOISE = 0.65
_FEWEST_STEPS = 16  # content that spans fewer steps between levels has been flattened
_OUTLYING = 8  # typical ranges from the middle of the content, beyond which a value is then an outlier
_FEW_SITES = 64  # so few are worth proving


class _Levels(NamedTuple):
    """The values that the result may take, the step between them, and each site's nearest; -1 where it is unknown.

    `outliers`, if any, are known sites beyond the levels. They count as unknown, and keep their values in the result.
    """

    values: Array
    step: float
    nearest: Array
    outliers: Array | None


class _Scan(NamedTuple):
    """A checked image, also with its channels first. The grid's mask is `known`.

    `base` has been subtracted from it, so that 64-bit integers keep their last digits in floating point.
    """

    pixels: Array
    channels: Array
    channel_axis: int | None
    grid: Grid
    known: Array
    noise: float
    given_smoothness: float | None
    base: int

    @property
    def smoothness(self) -> float:
        if self.given_smoothness is not None:
            return self.given_smoothness
        return _SMOOTHNESS_PER_NOISE * self.noise * min(self.grid.spacing)


def denoise(
    image: ArrayLike,
    *,
    mask: ArrayLike | None = None,
    spacing: ArrayLike | None = None,
    channel_axis: int | None = None,
    smoothness: float | None = None,
    cap: float | None = None,
    levels: int | None = None,
    connectivity: int | None = None,
    method: str = "levels",
    **options: Any,
) -> Result:
    """Remove noise from a picture or a volume while keeping its edges, and fill in what is missing.

    By default the result is the exact optimum of `denoise_model` for the same arguments. If 4096 levels would be
    coarser than the image's noise, as in a clean image or beside a no-data value, it is that of `method="exact"`.
    With a `cap`, `levels` or `solver`, outliers that would flatten the rest keep their values, and take no part.

    Parameters
    ----------
    image : 2-D or 3-D, of any real type. Whole numbers may span up to 2^40. Channels are treated separately.
    mask : true where the image is known. The other sites are filled in, whatever they hold.
    spacing : the size of a pixel or voxel along each axis.
    channel_axis : the image's axis of channels. It is needed where a picture could be taken for a thin volume.
    smoothness : the weight of the total variation, in the image's values times the units of `spacing`. By default
        it follows the noise that is measured in the image.
    cap : the jump, in the image's values, beyond which an edge costs no more. It keeps the contrast of strong
        edges, but the energy is no longer convex, and takes far longer to minimise. Without `solver` or `tolerance` it
        then does a fixed amount of work, which leaves a gap of a few percent.
    levels : how many evenly spaced values the result may take, from 2 to 4096. By default every value of an
        8-bit image, and otherwise at least 256, and enough for steps of half the noise.
    connectivity : as in `Grid`. By default 8 neighbours in 2-D and 6 in 3-D.
    method : "levels" is exact over a finite set of values. "exact" is exact over real values. "isotropic" measures
        the length of the gradient, is approximate, and is by far the fastest. The last two take no `cap`, `levels`
        or `solver`, and report the energy of their real values, in the image's units.
    **options : `solver`, `tolerance`, `time_limit`, `memory_limit`, `threads` and `callback`, as in `minimize`.

    Returns
    -------
    A `Result` whose labels are the restored image, in the shape and type of `image`.

    Examples
    --------
    >>> denoise([[10, 10, 0, 10], [10, 10, 10, 90]], mask=[[1, 1, 0, 1], [1, 1, 1, 1]], smoothness=0).labels.tolist()
    [[10, 10, 10, 10], [10, 10, 10, 90]]
    """
    run = check_options(options)
    if method not in METHODS:
        raise InputError(f"method is {method!r}; choose from {', '.join(METHODS)}")
    if method != "levels":
        solver = options.pop("solver", "auto")
        unused = {"cap": cap, "levels": levels, "solver": None if solver == "auto" else solver}
        for name, value in (unused | {"connectivity": connectivity if method == "isotropic" else None}).items():
            if value is not None:
                raise InputError(f"method {method!r} takes no {name}; leave that out, or use method 'levels'")
    scan = _scan(image, mask, spacing, channel_axis, smoothness, connectivity, options.get("memory_limit"))
    if method != "levels":
        return _over_reals(scan, method, options, run)
    spaced = _levels(scan, levels)
    if cap is None and names_no_solver(options):
        if levels is None and _too_coarse(scan, spaced):
            return _over_reals(scan, "exact", options, run)
        options["solver"] = Hochbaum()
    elif wants_quick_answer(options) and spaced.nearest.size > _FEW_SITES:
        options["solver"] = TruncatedTv()
    scan, spaced = _without_outliers(scan, spaced, levels)
    result = within_limits(_model(scan, spaced, cap), options, run)
    labels, proven = spaced.values.take(result.labels), result.proven
    if spaced.outliers is not None:
        labels = np.where(spaced.outliers, scan.channels, labels).reshape(labels.shape)
    if scan.base:
        labels += scan.pixels.dtype.type(scan.base)
    if scan.channel_axis is not None:
        labels, proven = (np.moveaxis(array, 0, scan.channel_axis).copy() for array in (labels, proven))
    return replace(result, labels=labels, proven=proven)


def denoise_model(
    image: ArrayLike,
    *,
    mask: ArrayLike | None = None,
    spacing: ArrayLike | None = None,
    channel_axis: int | None = None,
    smoothness: float | None = None,
    cap: float | None = None,
    levels: int | None = None,
    connectivity: int | None = None,
) -> Model:
    """The integer model that `denoise` minimises, from the same arguments.

    Labels count levels upwards from the lowest known value. Outliers that would flatten the rest, such as a no-data
    value, count as unknown. Any channels lie along the first axis of the grid.
    """
    scan = _scan(image, mask, spacing, channel_axis, smoothness, connectivity)
    return _model(*_without_outliers(scan, _levels(scan, levels), levels), cap)


def _scan(
    image: ArrayLike,
    mask: ArrayLike | None,
    spacing: ArrayLike | None,
    channel_axis: int | None,
    smoothness: float | None,
    connectivity: int | None,
    memory_limit: float | None = None,
) -> _Scan:
    if smoothness is not None:
        check_setting(smoothness, "smoothness")
    pixels = as_numbers(image, "image")
    channel_axis = _channel_axis(pixels, channel_axis, mask, spacing)
    channels = pixels[None] if channel_axis is None else move_axis(pixels, channel_axis, 0, "channel_axis")
    shape = channels.shape[1:]
    if len(shape) not in (2, 3):
        raise InputError(f"image covers shape {shape}; it must cover a 2-D picture or a 3-D volume")
    usual = 2 if len(shape) == 2 else 1  # 8 neighbours in 2-D and 6 in 3-D
    grid = Grid(shape, usual if connectivity is None else connectivity, spacing=spacing, mask=mask)
    blocks = min(80 * grid.size, 2**23)  # the costs that are in work at one time
    needed = grid.size * (40 * len(channels) + grid.degree) * 5 // 4 + blocks
    require_room(Run(memory_limit=memory_limit), needed, f"a model of shape {shape}")
    known = np.ones(grid.shape, bool) if grid.mask is None else grid.mask
    if grid.mask is None or not known.size:
        as_image(pixels, "image")
    elif known.any():
        as_image(np.where(known if channel_axis is None else np.expand_dims(known, channel_axis), pixels, 0), "image")
    else:
        raise InputError("mask is false everywhere; it must be true where the image is known")
    base = _base(channels[:, known]) if pixels.dtype.kind in "iu" and pixels.itemsize == 8 and known.size else 0
    if base:
        pixels, channels = pixels - base, channels - base
    return _Scan(pixels, channels, channel_axis, grid, known, noise_deviation(channels, known), smoothness, base)


def _base(seen: Array) -> int:
    low, high = int(seen.min()), int(seen.max())
    if high - low > _WIDEST:
        raise TooLargeError(
            f"image runs from {low} to {high}, and over a range above 2^40 whole numbers would lose their last digits; "
            "leave the outliers out of mask, or convert the image to floats"
        )
    return low


def _over_reals(scan: _Scan, method: str, options: dict[str, Any], run: Run) -> Result:
    grid, isotropic = Grid(scan.grid.shape, offsets=scan.grid.offsets, spacing=scan.grid.spacing), method == "isotropic"
    weight = scan.smoothness if isotropic else crofton_weights(grid, cost=scan.smoothness / math.prod(grid.spacing))
    problem = Variation(grid, scan.pixels, weight, isotropic, scan.channel_axis, scan.grid.mask)
    result = problem.result(run, options.get("tolerance", TOLERANCE))
    if scan.pixels.dtype.kind == "f":
        return result
    return replace(result, labels=np.rint(result.labels).astype(scan.pixels.dtype) + scan.pixels.dtype.type(scan.base))


def _known_values(scan: _Scan, planes: Array) -> Array:
    """The entries of an array with the channels first at the known sites."""
    return planes if scan.grid.mask is None else np.compress(scan.known.ravel(), planes.reshape(len(planes), -1), 1)


def _levels(scan: _Scan, count: int | None, content: Content | None = None) -> _Levels:
    """Levels across the range `content`, or else across all known values."""
    if count is not None:
        check_count(count, "levels", low=2, high=MAX_LEVELS)
    seen = _known_values(scan, scan.channels)
    low, high = content or (seen.min(), seen.max())
    values, step = spaced_levels(low, high, scan.noise, count)
    nearest = np.full(scan.channels.shape, -1, np.int16)
    with np.errstate(invalid="ignore", over="ignore"):
        heights = np.subtract(scan.channels, values[0], dtype=np.float64)
        np.copyto(nearest, np.rint(heights / step), "unsafe", where=scan.known)
    if content is None:
        return _Levels(values, step, nearest, None)
    outliers = content.lacks(scan.channels) & scan.known
    nearest[outliers] = -1
    return _Levels(values, step, nearest, outliers)


def _too_coarse(scan: _Scan, levels: _Levels) -> bool:
    """Whether rounding the image to the levels would change it by more than its noise, or than the smoothing does."""
    negligible = scan.noise or scan.smoothness / min(scan.grid.spacing) / _FEWEST_STEPS
    if levels.step <= (negligible if scan.channels.dtype.kind == "f" else max(negligible, 1)):
        return False
    rounded = levels.values.take(_known_values(scan, levels.nearest))
    return not np.array_equal(rounded, _known_values(scan, scan.channels))


def _without_outliers(scan: _Scan, levels: _Levels, count: int | None) -> tuple[_Scan, _Levels]:
    """Noise and levels of the content alone, if outliers have spread the levels so far that it falls between a few."""
    content = _content(_known_values(scan, scan.channels)) if _too_coarse(scan, levels) else None
    if content is None:
        return scan, levels
    scan = scan._replace(noise=noise_deviation(scan.channels, scan.known & ~content.lacks(scan.channels).any(axis=0)))
    return scan, _levels(scan, count, content)


def _content(seen: Array) -> Content | None:
    """The range of the values but those that mark missing data or lie far beyond the others; None without such."""
    if (content := content_beside_no_data(seen)) is not None:
        return content
    least, most = seen.min(), seen.max()
    sample = seen[np.unravel_index(sample_sites(seen.size), seen.shape)]
    sample = sample[(sample > least) & (sample < most)]  # one extreme value may fill a whole margin
    low, high = typical_range(sample) if sample.size else (0, 0)
    if not 0 < high - low < (float(most) - float(least)) * _FEWEST_STEPS / MAX_LEVELS:
        return None
    margin = _OUTLYING * (high - low)
    near = seen[abs(seen.astype(np.float64) - (low + high) / 2) <= margin]
    return Content(near.min(), near.max())


def _model(scan: _Scan, levels: _Levels, cap: float | None) -> Model:
    """Any channels lie along a first axis without edges."""
    if cap is not None:
        check_setting(cap, "cap")
    grid, (values, step, nearest, _) = scan.grid, levels
    shares = offset_weights(grid)
    strongest = 2 * UNIT * scan.smoothness / step * shares.max() / math.prod(grid.spacing)
    weights = np.rint(shares / shares.max() * np.clip(strongest, _LEAST_WEIGHT, MAX_WEIGHT))
    if scan.channel_axis is None:
        nearest, offsets = nearest[0], grid.offsets
    else:
        offsets = np.pad(grid.offsets, [(0, 0), (1, 0)])
    sites = Grid(nearest.shape, offsets=offsets)
    per_offset = weights.astype(integer_type(weights.max())).reshape(-1, *[1] * sites.ndim)
    pairwise = Linear(None if cap is None else max(1, round(cap / step)))
    return Model(sites, LevelCosts(nearest, len(values)), pairwise, np.broadcast_to(per_offset, sites.edge_shape))


def _channel_axis(pixels: Array, given: int | None, mask: ArrayLike | None, spacing: ArrayLike | None) -> int | None:
    """The last axis holds channels if the mask or the spacing leaves it out."""
    steps = () if spacing is None else np.shape(spacing)
    dimension = np.ndim(mask) if mask is not None else steps[0] if steps else None
    if given is None and dimension is None:
        refuse_ambiguous(pixels.shape)
    return -1 if given is None and dimension == pixels.ndim - 1 >= 2 else given
