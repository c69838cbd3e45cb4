"""`dense_crf`: a classifier's probabilities, drawn to the image by a CRF in which all pairs of sites interact.

One kernel joins sites that are near and alike in colour, and one joins those that are very near. Each gives a label
at most about its weight, in nats, where all around have that label.
"""

import math
from collections.abc import Generator
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from minergy._arrays import Array, as_indices, as_numbers, check_shape, is_boolean, refuse
from minergy._run import Callback, Run
from minergy.errors import InputError
from minergy.solvers.common import check_count
from minergy.topology import Grid
from minergy.vision.crf.lattice_filter import LatticeFilter
from minergy.vision.crf.mean_field import Kernel, MeanField
from minergy.vision.crf.permutohedral import Feature, Lattice
from minergy.vision.crf.rows import blocks, fill_logits, new_rows, padded
from minergy.vision.crf.separable_filter import SeparableFilter
from minergy.vision.images import normalised, rescaled, sites_inside, typical_range
from minergy.vision.noise import noise_deviation
from minergy.vision.segmentation.batch import batch_error, unstacked
from minergy.vision.segmentation.chances import enlarged
from minergy.vision.segmentation.domain import Domain
from minergy.vision.segmentation.request import Request
from minergy.vision.task import check_setting, require_room

_REACH, _SMOOTHING_REACH = 0.06, 0.005  # of the image's side
_COLOUR_WIDTH = 0.04  # of each channel's typical range
_NOISE_WIDTHS = 1.0  # noise must not set the sites of one tissue apart
_MOST_COLOURS = 5  # with more features, few sites would share a corner of the lattice
_MOST_WIDTHS = 2**16  # across a channel's typical range; float32 could not place more within the lattice
_SMALLEST = 1e-5  # a probability of 0 is very unlikely, not forbidden: networks saturate
_PIN = -1e30
_NARROWEST, _WIDEST = 0.1, 1e9  # in sites; beyond these a kernel joins no two sites, or all alike


class Settings(NamedTuple):
    """As in `dense_crf`."""

    appearance: float
    reach: float | None
    colour_width: ArrayLike | None
    smoothing: float
    smoothing_reach: float | None
    iterations: int
    keep_sizes: bool


def dense_crf(
    image: ArrayLike | None,
    probabilities: ArrayLike,
    *,
    appearance: float = 5.0,
    reach: float | None = None,
    colour_width: ArrayLike | None = None,
    smoothing: float = 4.0,
    smoothing_reach: float | None = None,
    iterations: int = 5,
    keep_sizes: bool = True,
    fixed: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    spacing: ArrayLike | None = None,
    channel_axis: int | None = None,
    label_axis: int | None = -1,
    batch_axis: int | None = None,
    time_limit: float | None = None,
    memory_limit: float | None = None,
    threads: int | None = None,
    callback: Callback | None = None,
) -> Array:
    """Refine a classifier's probabilities with a fully connected CRF, so that they follow the image's edges.

    This is mean field, which gives no bound, and whose probabilities are surer than they should be.

    Parameters
    ----------
    image : 2-D or 3-D, of any real type, with any number of channels. With None the probabilities are only smoothed.
    probabilities : one per site and class, summing to 1; or those of the foreground alone. They may have a lower
        resolution than the image.
    appearance : the weight, in nats, of the kernel in place and colour.
    reach : that kernel's standard deviation in place, in the units of `spacing`. By default 6% of the image's side.
    colour_width : its standard deviation in the image's values, for all channels or for each. By default it follows
        each channel's range and the image's noise.
    smoothing : the weight, in nats, of the kernel in place alone.
    smoothing_reach : its standard deviation. By default 0.5% of the image's side, and at least a pixel.
    iterations : the steps of mean field.
    keep_sizes : make up for the shrinking of small objects, by a bias for each class. False gives plain mean field.
    fixed : the class that each site must have; -1 where it is free.
    mask : sites where it is false take no part, and get probabilities of 0.
    spacing, channel_axis, label_axis, batch_axis : as in `segment`.
    time_limit, memory_limit, threads, callback : as in `minimize`. A run that is stopped returns the probabilities of
        its last whole step.

    Returns
    -------
    Probabilities in float32, laid out as those given, at the resolution of the image.

    Examples
    --------
    >>> image = np.repeat([[0, 0, 0, 9, 9, 9]], 4, axis=0)
    >>> blurred = np.repeat([[0.1, 0.2, 0.55, 0.7, 0.8, 0.9]], 4, axis=0)
    >>> dense_crf(image, blurred, reach=3).round().tolist()[0]
    [0.0, 0.0, 0.0, 1.0, 1.0, 1.0]
    """
    run = Run(threads, time_limit, memory_limit, callback)
    settings = Settings(appearance, reach, colour_width, smoothing, smoothing_reach, iterations, keep_sizes)
    _check(settings)
    given = as_numbers(probabilities, "probabilities")
    request = Request(
        image=image,
        probabilities=given,
        fixed=fixed,
        mask=mask,
        spacing=spacing,
        channel_axis=channel_axis,
        label_axis=label_axis,
    )
    if batch_axis is None:
        return _refined(request, settings, run)
    items, place = unstacked(request, batch_axis)
    refined = np.empty(0, np.float32)
    with run.reserve(0, "the result for this batch") as held:
        for i, item in enumerate(items):
            try:
                one = _refined(item, settings, run)
            except InputError as error:
                raise batch_error(error, i, place) from None
            if not i:
                held.resize(len(items) * one.nbytes)
                refined = np.empty((len(items), *one.shape), np.float32)
            refined[i] = one
    refined = np.moveaxis(refined, 0, place)
    return refined if items[0].label_axis is None or label_axis is None else np.moveaxis(refined, -1, label_axis)


def _check(settings: Settings) -> None:
    check_count(settings.iterations, "iterations")
    check_setting(settings.appearance, "appearance")
    check_setting(settings.smoothing, "smoothing")
    for name in ("reach", "smoothing_reach", "colour_width"):
        if (given := getattr(settings, name)) is not None:
            widths = as_numbers(given, name)
            check_shape(widths, name, widths.shape[:1] if name == "colour_width" else ())
            refuse(~((widths > 0) & np.isfinite(widths)), widths, name, "it must be finite and more than 0")


def _refined(request: Request, settings: Settings, run: Run) -> Array:
    """The result for one image."""
    request = request.checked()
    given = np.asarray(request.probabilities)
    chances, channels, domain = request.with_probabilities()
    grid, classes = domain.grid, max(chances.shape[-1], 2)
    own = 4 * padded(classes) + 4 * classes + (0 if channels is None else 8 * len(channels))
    features = 0 if channels is None else grid.ndim + min(len(channels), _MOST_COLOURS)
    later = Lattice.footprint(grid.size, features) + 8 * padded(classes) * grid.size
    require_room(run, own * grid.size + later, f"a dense CRF of shape {grid.shape} with {classes} classes")
    with run.reserve(own * grid.size, "this dense CRF"):
        inside = None if grid.mask is None else grid.mask.ravel()
        field = MeanField(
            _logits(enlarged(chances, grid.shape), request.fixed, run), classes, run, inside, settings.keep_sizes
        )
        with closing(_infer(field, channels, domain, settings)) as work:
            for _ in work:
                if run.interrupts("mean-field"):
                    break
        q = field.q[:, classes - chances.shape[-1] : classes]
        refined = (q if inside is None else q * inside[:, None]).reshape(*grid.shape, -1)
        if given.ndim == grid.ndim:
            return np.ascontiguousarray(refined[..., 0])
        assert request.label_axis is not None
        return np.ascontiguousarray(np.moveaxis(refined, -1, request.label_axis))


def _logits(chances: Array, fixed: ArrayLike | None, run: Run) -> Array:
    shape, classes = chances.shape[:-1], max(chances.shape[-1], 2)
    flat, logits = chances.reshape(-1, chances.shape[-1]), new_rows(math.prod(shape), classes)

    def fill(block: slice) -> None:
        part = flat[block].astype(np.float32)
        if part.shape[1] == 1:
            part = np.vstack([1 - part.T, part.T]).T
        fill_logits(logits[block], np.log(np.clip(part, _SMALLEST, 1, out=part), out=part), 1)

    run.map(fill, blocks(logits))
    if fixed is not None:
        if is_boolean(fixed):
            raise InputError("fixed is boolean; it must hold each site's class, and -1 where the site is free")
        check_shape(pins := as_indices(fixed, "fixed", -1, classes - 1), "fixed", shape)
        sites = np.flatnonzero(pins >= 0)
        logits[sites] = _PIN
        logits[sites, pins.flat[sites]] = 0
    return logits


def _infer(field: MeanField, channels: Array | None, domain: Domain, settings: Settings) -> Generator[None, None, None]:
    grid, kernels, finest = domain.grid, [], min(domain.grid.spacing)
    if not settings.iterations or not len(sites_inside(grid)):
        return
    yield
    if settings.smoothing:
        width = settings.smoothing_reach or max(_SMOOTHING_REACH * domain.side(), finest)
        kernels.append(Kernel(SeparableFilter(grid.shape, _in_sites(width, grid)), settings.smoothing))
    if settings.appearance and channels is not None:
        width = settings.reach or max(_REACH * domain.side(), 2 * finest)
        axes = zip(np.indices(grid.shape, np.float32, sparse=True), _in_sites(width, grid), strict=True)
        places = [Feature(indices, sites) for indices, sites in axes if indices.size > 1]
        lattice = Lattice(places + _colours(channels, grid, settings.colour_width), grid.shape, field.run)
        yield from lattice.build()
        gaussian = LatticeFilter(lattice)
        gaussian.normalise(0.5, 0.5, field.run, field.inside)
        kernels.append(Kernel(gaussian, settings.appearance))
    yield from field.infer(kernels, settings.iterations)


def _in_sites(width: float, grid: Grid) -> list[float]:
    """A kernel's width along each axis."""
    return [min(max(float(width) / step, _NARROWEST), _WIDEST) for step in grid.spacing]


def _colours(channels: Array, grid: Grid, given: ArrayLike | None) -> list[Feature]:
    """The channels as features: at most a few, along which they vary the most."""
    sample = sites_inside(grid)
    sites: tuple[Any, ...] = np.unravel_index(sample, grid.shape)
    if given is None:
        planes = normalised(channels, sample)
        noise = noise_deviation(planes, np.ones(grid.shape, bool) if grid.mask is None else grid.mask)
        # A grey picture and its copy in three channels should be equally far from their neighbours.
        width = math.hypot(_COLOUR_WIDTH * math.sqrt(len(planes) / 3), _NOISE_WIDTHS * noise)
    else:
        check_shape(widths := as_numbers(given, "colour_width"), "colour_width", (), (len(channels),))
        steps = np.broadcast_to(widths, len(channels)).tolist()
        ranges = [_one_width(channel, sites, step) for channel, step in zip(channels, steps, strict=True)]
        planes, width = rescaled(channels, ranges, 2 * _MOST_WIDTHS), 1
    if len(planes) > _MOST_COLOURS:
        directions = np.linalg.eigh(np.cov(planes[:, *sites], bias=True))[1][:, -_MOST_COLOURS:]
        planes = np.tensordot(directions.T.astype(np.float32), planes, 1)
    return [Feature(plane, width) for plane in planes]


def _one_width(channel: Array, sites: tuple[Any, ...], width: float) -> tuple[float, float]:
    """A range of that width from the channel's median, or an empty one if the channel is constant."""
    middle, (low, high) = float(np.median(channel[sites])), typical_range(channel[sites])
    span = high - low or float(channel.max()) - float(channel.min())
    if span > _MOST_WIDTHS * width:
        raise InputError(
            f"colour_width is {width:g}, but a channel of the image spans {span:g}; it is in the image's own values, "
            f"and must be at least {span / _MOST_WIDTHS:.3g} there"
        )
    return middle, max(middle + width, math.nextafter(middle, math.inf)) if span else middle
