"""Binary deconvolution: the two-tone image that, once blurred, best explains a blurred and noisy one.

    E(s) = sum over pixels of (image - blurred s)^2  +  smoothness * length of the boundary of s

with the two tones scaled to 0 and 1. Every two sites under one kernel repel each other, so no single cut minimises it.

Gorelick, Boykov, Veksler, Ben Ayed and Delong, "Submodularization for binary pairwise energies", CVPR 2014.
"""

import math
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from minergy._arrays import Array, as_numbers, check_shape, refuse
from minergy._jit.vector import LANES
from minergy._run import SERIAL, Run
from minergy.errors import InputError, TooLargeError
from minergy.model import Model
from minergy.solvers import Result
from minergy.solvers.search.grid_anneal import GridAnneal
from minergy.topology import Grid
from minergy.topology.grid import MAX_OFFSETS
from minergy.vision.deconvolution.filters import Padded, convolved
from minergy.vision.deconvolution.grey_levels import GreyLevels, estimated_grey_levels
from minergy.vision.geometry.crofton import offset_weights
from minergy.vision.images import as_image
from minergy.vision.no_data import content_beside_no_data
from minergy.vision.task import check_options, check_setting, require_room, wants_quick_answer, within_limits

UNIT = 2**16
"""The energy of a squared error of 1."""

_NATS_PER_LENGTH = 1.5
_LARGEST_ERROR = 100.0  # contrasts between the tones; a hot pixel counts no more than this
_FEW_SITES, _SHORT_BLUR = 64, 15  # `auto` proves so few sites optimal, and a single line under so short a kernel
_STRONG_SMOOTHNESS = 0.1  # from here on roof duality leaves a gap of 0 to 30%; at a third of it, over 100%
_FIRST_TEMPERATURE = 0.25  # as a share of what one wrong site costs in a clean picture
_ROUNDING = 0.01  # the share of one wrong site's error by which whole weights may miss it
_NOISE_SITES = 1 << 17  # enough for the median to half a percent


class _Problem(NamedTuple):
    """The model, and in its units the error that one wrong site causes and the cost of a unit of boundary."""

    model: Model
    site_error: float
    boundary_cost: float


def deconvolve(
    image: ArrayLike,
    kernel: ArrayLike,
    *,
    tones: ArrayLike | None = None,
    smoothness: float | None = None,
    mask: ArrayLike | None = None,
    **options: Any,
) -> Result:
    """Recover a two-tone picture or volume, such as print or a bar code, from a blurred and noisy one.

    Parameters
    ----------
    image : grey, with one to three dimensions.
    kernel : the blur, as for `scipy.ndimage.convolve`: odd sizes, and no negative value. It is scaled to a sum of 1,
        and near the border so is the part of it that lies within the image.
    tones : the values of labels 0 and 1 before the blur. By default they are estimated, the darker one first.
    smoothness : the cost of a unit of boundary, against the squared error in units of the tones' difference.
        By default three times the estimated variance of the noise.
    mask : false where the image's value is unknown. Those sites get labels too, whatever they hold. A no-data
        value such as -9999 is unknown even without a mask.
    **options : `solver`, `tolerance`, `time_limit`, `memory_limit`, `threads` and `callback`, as in `minimize`.
        Without `solver` or `tolerance`, a picture or a volume is annealed, which gives a bound only in heavy noise.

    Returns
    -------
    A `Result` with labels 0 and 1.

    Examples
    --------
    >>> deconvolve([0, 1, 1, 2, 1, 2, 2, 3], [1, 1, 1], tones=(0, 3), smoothness=0).labels.tolist()
    [0, 0, 1, 0, 1, 0, 1, 1]
    """
    run = check_options(options)
    model, site_error, boundary_cost = _built(image, kernel, tones, smoothness, mask, run)
    grid = model.topology
    short_line = grid.size == max(grid.shape) and np.shape(kernel)[np.argmax(grid.shape)] <= _SHORT_BLUR
    provable = grid.size <= _FEW_SITES or short_line or model.weights_extent.low >= 0
    if wants_quick_answer(options) and not provable:
        options["solver"] = GridAnneal(
            _FIRST_TEMPERATURE * (site_error + boundary_cost), bounded=boundary_cost >= _STRONG_SMOOTHNESS * UNIT
        )
    return within_limits(model, options, run)


def deconvolve_model(
    image: ArrayLike,
    kernel: ArrayLike,
    *,
    tones: ArrayLike | None = None,
    smoothness: float | None = None,
    mask: ArrayLike | None = None,
) -> Model:
    """The Potts model that `deconvolve` minimises, in which a squared error of 1 costs 65,536.

    Its costs are integers, unless the kernel is so wide that their rounding would matter.
    """
    return _built(image, kernel, tones, smoothness, mask, SERIAL).model


def _built(
    image: ArrayLike,
    kernel: ArrayLike,
    tones: ArrayLike | None,
    smoothness: float | None,
    mask: ArrayLike | None,
    run: Run,
) -> _Problem:
    given = as_numbers(image, "image")
    blur, known = _checked_kernel(kernel, given.shape), Grid(given.shape, mask=mask).mask
    spans = product(*(range(1 - n, n) for n in blur.shape))
    overlaps = {d: overlap for d in spans if d > (0,) * blur.ndim and (overlap := _overlap(blur, d)).any()}
    planes = len({*overlaps, *_lengths(given.shape)})
    require_room(run, given.size * (12 * planes + 96) + 2**18, "a model for this image and kernel")
    pixels = as_image(given if known is None else np.where(known, given, 0), "image").astype(np.float64)
    levels = None if tones is None else _checked_tones(tones)
    if (content := content_beside_no_data(pixels if known is None else pixels[known], levels or ())) is not None:
        known = ~content.lacks(pixels) & (True if known is None else known)
        pixels[~known] = 0
    coverage = convolved(np.ones(pixels.shape), blur)
    coverage[coverage <= 0 if known is None else (coverage <= 0) | ~known] = np.inf
    if smoothness is not None:
        check_setting(smoothness, "smoothness")
    levels = levels or estimated_grey_levels(pixels, blur, coverage)
    return _model(pixels, blur, overlaps, coverage, levels, smoothness)


def _lengths(shape: tuple[int, ...]) -> dict[tuple[int, ...], float]:
    """The length of boundary that an edge stands for, by offset."""
    near = Grid(shape, min(len(shape), 2))
    return dict(zip(map(tuple, near.offsets.tolist()), offset_weights(near), strict=True))


def _model(
    pixels: Array,
    blur: Array,
    overlaps: dict[tuple[int, ...], Array],
    coverage: Array,
    tones: GreyLevels,
    smoothness: float | None,
) -> _Problem:
    """`coverage` is the share of each site's kernel that lies within the image, or inf where its value is unknown."""
    known = coverage < np.inf
    scaled = np.subtract(pixels, tones[0], out=pixels)
    np.clip(np.divide(scaled, tones[1] - tones[0], out=scaled), -_LARGEST_ERROR, _LARGEST_ERROR, out=scaled)
    scaled *= known
    if smoothness is None:
        smoothness = 2 * _NATS_PER_LENGTH * _noise(scaled, known) ** 2
    lengths = {offset: round(length * smoothness * UNIT) for offset, length in _lengths(pixels.shape).items()}
    grid = Grid(pixels.shape, offsets=list({**lengths, **overlaps}))

    # With G the blur's Gram matrix, 2 G s t = G (s + t - [s != t]) turns products into Potts terms.
    shares = np.divide(1, coverage, out=coverage)
    gain = Padded(scaled * shares, blur.shape).correlated(-2 * UNIT * blur)
    counts = Padded(np.square(shares, out=shares), blur.shape)
    gain += counts.correlated(UNIT * blur**2)
    # The weights of a wide kernel are many and small. Rounded, they would favour patterns that the blur hides.
    site_error = UNIT * float(np.square(blur).sum())
    is_whole = math.sqrt(len(overlaps)) <= _ROUNDING * site_error
    grams = np.empty(math.prod(grid.edge_shape) + LANES, np.int32 if is_whole else np.float32)  # at most UNIT a tap
    weights = grams[:-LANES].reshape(grid.edge_shape)
    incident_weights = np.zeros(grid.shape, np.int32 if is_whole else np.float64)
    for k, offset in enumerate(map(tuple, grid.offsets.tolist())):
        plane = counts.correlated(-UNIT * overlaps.get(offset, 0 * blur), grams[k * grid.size :], -0.5 * is_whole)
        here, there = grid.edge_windows(k)
        incident_weights[here] += plane[here]
        incident_weights[there] += plane[here]
    del counts
    if max(lengths.values()) >= 2**31:
        weights = weights.astype(np.int64 if is_whole else np.float64)
    for k, offset in enumerate(map(tuple, grid.offsets.tolist())):
        if offset in lengths:
            weights[k] += lengths[offset]
        for axis, span in enumerate(grid.edge_windows(k)[0]):
            lines = np.moveaxis(weights[k], axis, 0)
            lines[: span.start] = lines[span.stop :] = 0
    dark = np.multiply(np.square(scaled, out=scaled), UNIT, out=scaled)
    if is_whole:
        dark, gain = np.rint(dark, out=dark), np.rint(gain, out=gain)
    bright = np.subtract(np.add(gain, dark, out=gain), incident_weights, out=gain)
    whole_type = np.int32 if max(bright.max(), -bright.min()) < 2**31 else np.int64
    unary = np.empty((*grid.shape, 2), whole_type if is_whole else np.float64)
    unary[..., 0], unary[..., 1] = dark, bright
    return _Problem(Model(grid, unary, weights=weights), site_error, UNIT * smoothness)


def _overlap(blur: Array, offset: tuple[int, ...]) -> Array:
    """The kernel times its copy shifted by `offset`."""
    (here, there), overlap = Grid(blur.shape, offsets=[offset]).edge_windows(0), np.zeros(blur.shape)
    overlap[there] = blur[there] * blur[here]
    return overlap


def _checked_kernel(kernel: ArrayLike, shape: tuple[int, ...]) -> Array:
    blur = as_numbers(kernel, "kernel").astype(np.float64)
    if not 1 <= len(shape) <= 3 or blur.ndim != len(shape) or not all(n % 2 for n in blur.shape):
        raise InputError(
            f"kernel has shape {blur.shape} and image {shape}; the image must be grey, with one to three axes, and "
            "the kernel needs an odd size along each"
        )
    refuse(~((blur >= 0) & (blur < np.inf)), blur, "kernel", "it must be finite, and 0 or more")
    if not blur.any():
        raise InputError("kernel is all 0; give the weights of the blur")
    if math.prod(2 * n - 1 for n in blur.shape) // 2 > MAX_OFFSETS:
        raise TooLargeError(f"a kernel of shape {blur.shape} links each site to too many others; crop or coarsen it")
    blur /= blur.max()
    return np.asarray(blur / blur.sum())


def _checked_tones(tones: ArrayLike) -> GreyLevels:
    values = as_numbers(tones, "tones")
    check_shape(values, "tones", (2,))
    if not (np.isfinite(values).all() and values[0] != values[1]):
        raise InputError(f"tones is {values.tolist()}; it must be two different finite values")
    return float(values[0]), float(values[1])


def _noise(scaled: Array, known: Array) -> float:
    """The deviation of the noise, from the finest checkerboard, which a blur all but removes."""
    detail, apart = np.where(known, scaled, np.nan), max(np.count_nonzero(known) // _NOISE_SITES, 1)
    for axis in np.flatnonzero(np.array(scaled.shape) > 2):
        lines = np.moveaxis(detail, axis, 0)
        apart = min(apart, len(lines) // 16 + 1)
        detail = np.moveaxis(lines[:-2:apart] - 2 * lines[1:-1:apart] + lines[2::apart], 0, axis) / math.sqrt(6)
        apart = 1
    sizes = abs(detail[detail == detail])
    return float(np.median(sizes)) / 0.6745 if sizes.size and detail.size < scaled.size else 0.0
