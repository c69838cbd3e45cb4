"""Binary deconvolution: the two-tone image that, once blurred, best explains a blurred and noisy one.

    E(s) = sum over pixels of (image - blurred s)^2  +  smoothness * length of the boundary of s

with the two tones scaled to 0 and 1. Every two sites under one kernel repel each other, so no single cut minimises it.

Gorelick, Boykov, Veksler, Ben Ayed and Delong, "Submodularization for binary pairwise energies", CVPR 2014.
"""

import math
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from minergy._arrays import Array, as_numbers, check_shape, integer_type, magnitude, refuse
from minergy.errors import InputError, TooLargeError
from minergy.model import Model
from minergy.solvers import Result
from minergy.topology import Grid
from minergy.topology.grid import MAX_OFFSETS
from minergy.vision.crofton import offset_weights
from minergy.vision.pixels import as_image
from minergy.vision.task import check_options, check_setting, memory_left, within_limits
from minergy.vision.tones import Tones, convolved, estimated_tones

UNIT = 2**16
"""The energy of a squared error of 1."""

_NATS_PER_LENGTH = 1.5
_WORST = 100.0  # contrasts between the tones; a hot pixel counts no more than this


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
    mask : false where the image's value is unknown. Those sites get labels too, whatever they hold.
    **options : `solver`, `tolerance`, `time_limit`, `memory_limit`, `threads` and `callback`, as in `minimize`.

    Returns
    -------
    A `Result` with labels 0 and 1.

    Examples
    --------
    >>> deconvolve([0, 1, 1, 2, 1, 2, 2, 3], [1, 1, 1], tones=(0, 3), smoothness=0).labels.tolist()
    [0, 0, 1, 0, 1, 0, 1, 1]
    """
    run = check_options(options)
    return within_limits(_built(image, kernel, tones, smoothness, mask, options.get("memory_limit")), options, run)


def deconvolve_model(
    image: ArrayLike,
    kernel: ArrayLike,
    *,
    tones: ArrayLike | None = None,
    smoothness: float | None = None,
    mask: ArrayLike | None = None,
) -> Model:
    """The integer Potts model that `deconvolve` minimises, in which a squared error of 1 costs 65,536."""
    return _built(image, kernel, tones, smoothness, mask, None)


def _built(
    image: ArrayLike,
    kernel: ArrayLike,
    tones: ArrayLike | None,
    smoothness: float | None,
    mask: ArrayLike | None,
    memory_limit: float | None,
) -> Model:
    given = as_numbers(image, "image")
    blur, known = _checked_kernel(kernel, given.shape), Grid(given.shape, mask=mask).mask
    spans = product(*(range(1 - n, n) for n in blur.shape))
    overlaps = {d: overlap for d in spans if d > (0,) * blur.ndim and (overlap := _overlap(blur, d)).any()}
    planes = len({*overlaps, *_lengths(given.shape)})
    memory_left(memory_limit, given.size * (12 * planes + 96) + 2**18, "a model for this image and kernel")
    pixels = as_image(given if known is None else np.where(known, given, 0), "image").astype(np.float64)
    coverage = convolved(np.ones(pixels.shape), blur)
    coverage[coverage <= 0 if known is None else (coverage <= 0) | ~known] = np.inf
    if smoothness is not None:
        check_setting(smoothness, "smoothness")
    ends = estimated_tones(pixels, blur, coverage) if tones is None else _checked_tones(tones)
    return _model(pixels, blur, overlaps, coverage, ends, smoothness)


def _lengths(shape: tuple[int, ...]) -> dict[tuple[int, ...], float]:
    """The length of boundary that an edge stands for, by offset."""
    near = Grid(shape, min(len(shape), 2))
    return dict(zip(map(tuple, near.offsets.tolist()), offset_weights(near), strict=True))


def _model(
    pixels: Array,
    blur: Array,
    overlaps: dict[tuple[int, ...], Array],
    coverage: Array,
    tones: Tones,
    smoothness: float | None,
) -> Model:
    """`coverage` is the share of each site's kernel that lies within the image, or inf where its value is unknown."""
    from scipy.ndimage import correlate

    known = coverage < np.inf
    scaled = np.where(known, (pixels - tones[0]) / (tones[1] - tones[0]), 0).clip(-_WORST, _WORST)
    if smoothness is None:
        smoothness = 2 * _NATS_PER_LENGTH * _noise(scaled, known) ** 2
    lengths = _lengths(pixels.shape)
    grid = Grid(pixels.shape, offsets=list({**lengths, **overlaps}))

    # With G the blur's Gram matrix, 2 G s t = G (s + t - [s != t]) turns products into Potts terms.
    counts, weights = coverage**-2.0, np.zeros(grid.edge_shape, np.int64)
    gain = correlate(counts, blur**2, mode="constant") - 2 * correlate(scaled / coverage, blur, mode="constant")
    linear = np.rint(gain * UNIT).astype(np.int64)
    for k, offset in enumerate(map(tuple, grid.offsets.tolist())):
        here, there = grid.edge_windows(k)
        if offset in overlaps:
            gram = np.rint(correlate(counts, overlaps[offset], mode="constant")[here] * UNIT).astype(np.int64)
            linear[here] += gram
            linear[there] += gram
            weights[k][here] = -gram
        weights[k] += round(lengths.get(offset, 0) * smoothness * UNIT)
    dark = np.rint(scaled**2 * UNIT).astype(np.int64)
    unary, weights = (
        x.astype(integer_type(magnitude(x)), copy=False) for x in (np.stack([dark, dark + linear], -1), weights)
    )
    return Model(grid, unary, weights=weights)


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


def _checked_tones(tones: ArrayLike) -> Tones:
    values = as_numbers(tones, "tones")
    check_shape(values, "tones", (2,))
    if not (np.isfinite(values).all() and values[0] != values[1]):
        raise InputError(f"tones is {values.tolist()}; it must be two different finite values")
    return float(values[0]), float(values[1])


def _noise(scaled: Array, known: Array) -> float:
    """The deviation of the noise, from the finest checkerboard, which a blur all but removes."""
    detail = np.where(known, scaled, np.nan)
    for axis in np.flatnonzero(np.array(scaled.shape) > 2):
        detail = np.diff(detail, 2, int(axis)) / math.sqrt(6)
    sizes = abs(detail[detail == detail])
    return float(np.median(sizes)) / 0.6745 if sizes.size and detail.size < scaled.size else 0.0
