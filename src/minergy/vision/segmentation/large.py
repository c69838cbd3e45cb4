"""`segment` for two classes on a scan that does not fit in memory: the same energy, computed a window at a time.

The energy equals that of `segment_model`, unless a class has so many seeds that only some are learnt from.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from minergy._arrays import Array, first, integer_type
from minergy._survey import Extent
from minergy.errors import InputError
from minergy.model import Model
from minergy.model.blocks import Bounded
from minergy.model.costs import locate
from minergy.solvers import Result, minimize
from minergy.solvers.driver import check_writable
from minergy.solvers.mincut.regions import Regions
from minergy.topology.base import Window, blocks
from minergy.topology.windows import overlap, shape_of, within
from minergy.vision.segmentation.blockwise import TILE, Channels, Enlarged, as_store, check_finite, computed_weights
from minergy.vision.segmentation.chances import as_bias, as_probabilities, even_places, is_coarser
from minergy.vision.segmentation.domain import Domain
from minergy.vision.segmentation.neighbourhood import interior
from minergy.vision.segmentation.probabilities import ProbabilityCosts, learn_probabilities
from minergy.vision.segmentation.seeds import StrokeCosts, learn_strokes
from minergy.vision.task import check_options, check_setting

MOST_MARKS = 2**18
"""The seeds of a class are thinned to this many whenever there are twice as many."""
_MOST_CLASSES = 256


def segment_large(
    image: Any = None,
    *,
    out: Any,
    seeds: Any = None,
    probabilities: Any = None,
    bias: ArrayLike | None = None,
    spacing: ArrayLike | None = None,
    label_axis: int | None = None,
    smoothness: float | None = None,
    locality: float = 7.0,
    connectivity: int | None = None,
    **options: Any,
) -> Result:
    """Segment a scan into two classes without ever holding all of it, or all of its labels.

    Parameters
    ----------
    image, seeds, probabilities : as in `segment`, but each may be a Zarr, Dask or HDF5 array or an `open_store`. The
        image's channels, if any, lie along its last or its first axis. The probabilities may have a lower
        resolution.
    out : receives the labels by block: the values of `seeds`, or 0 and 1.
    label_axis : the axis of the two classes in `probabilities`. By default the last or first axis if its length is 2;
        otherwise they are those of the foreground.
    bias, spacing, smoothness, locality, connectivity : as in `segment`.
    **options : as in `segment`. The solver is `Regions()`; pass your own for a work folder or an executor.
    """
    run = check_options(options)
    check_writable(out, {"image": image, "seeds": seeds, "probabilities": probabilities})
    model, values = _model(
        image, seeds, probabilities, bias, spacing, label_axis, smoothness, locality, connectivity, rising=False
    )
    if tuple(out.shape) != model.topology.shape or (values.astype(out.dtype) != values).any():
        raise InputError(
            f"out must be an array of shape {model.topology.shape} that can hold {sorted(values.tolist())}"
        )
    options["time_limit"] = run.time_left
    result = minimize(model, **{"solver": Regions(), **options}, out=_Renamed(out, values.astype(out.dtype)))
    return replace(result, labels=out)


def segment_large_model(
    image: Any = None,
    *,
    seeds: Any = None,
    probabilities: Any = None,
    bias: ArrayLike | None = None,
    spacing: ArrayLike | None = None,
    label_axis: int | None = None,
    smoothness: float | None = None,
    locality: float = 7.0,
    connectivity: int | None = None,
) -> Model:
    """The model that `segment_large` minimises. With `seeds`, label 0 stands for the smaller seed value."""
    return _model(
        image, seeds, probabilities, bias, spacing, label_axis, smoothness, locality, connectivity, rising=True
    )[0]


def _model(
    image: Any,
    seeds: Any,
    probabilities: Any,
    bias: ArrayLike | None,
    spacing: ArrayLike | None,
    label_axis: int | None,
    smoothness: float | None,
    locality: float,
    connectivity: int | None,
    rising: bool,
) -> tuple[Model, Array]:
    """The model, and what its two labels stand for. Unless those must be `rising`, the background is label 0."""
    if (seeds is None) == (probabilities is None):
        raise InputError("segment_large needs exactly one of seeds and probabilities")
    if seeds is not None and image is None:
        raise InputError("image is missing; seeds need the image that they were drawn on")
    if seeds is not None and bias is not None:
        raise InputError("bias goes with probabilities")
    check_setting(0 if smoothness is None else smoothness, "smoothness")
    check_setting(locality, "locality")
    name = "probabilities" if seeds is None else "seeds"
    hint = hint_of(seeds, probabilities, label_axis)
    if len(hint.shape) not in (2, 3) or 0 in hint.shape:
        raise InputError(f"{name} covers shape {hint.shape}; it must cover a 2-D picture or a 3-D volume")
    pixels = None if image is None else image_under(hint, as_store(image, "image"), seeds is None)
    domain = Domain.of((pixels or hint).shape, connectivity, spacing)
    if pixels is not None:
        check_finite(pixels)
    if seeds is not None and pixels is not None:
        return _from_seeds(domain, pixels, hint, smoothness, locality, rising)
    return _from_probabilities(domain, pixels, hint, smoothness, as_bias(bias, 2)), np.arange(2)


def hint_of(seeds: Any, probabilities: Any, label_axis: int | None) -> Channels:
    """The seeds, or else the probabilities with their axis of classes, if they have one, in front."""
    if seeds is not None:
        store = as_store(seeds, "seeds")
        ends = [axis for axis in (3, 0) if len(store.shape) == 4 and store.shape[axis] == 1]
        return Channels(store, ends[0] if ends else None)  # ilastik and MONAI keep an axis for one channel
    store = as_store(probabilities, "probabilities")
    ndim = len(store.shape)
    if label_axis is None:
        ends = [axis for axis in (ndim - 1, 0) if ndim > 3 or (ndim == 3 and _lists_classes(store, axis))]
        label_axis = min(ends, key=lambda axis: store.shape[axis], default=None)
    elif not (isinstance(label_axis, int) and -ndim <= label_axis < ndim):
        raise InputError(
            f"label_axis is {label_axis!r}; it must be an axis of an array of shape {store.shape}, or None"
        )
    classes = Channels(store, None if label_axis is None else label_axis % ndim)
    if classes.count > 2:
        raise InputError(f"probabilities has {classes.count} classes; by block, only two can be told apart")
    return classes


def _lists_classes(store: Any, axis: int) -> bool:
    """Tells the classes of a picture from the slices of a volume: those of a corner sum to 1 at every pixel."""
    if not 2 < store.shape[axis] <= _MOST_CLASSES or 0 in store.shape:
        return bool(store.shape[axis] <= 2)
    corner = Channels(store, axis)[tuple(slice(0, min(n, 32)) for n in Channels(store, axis).shape)]
    return bool((abs(corner.sum(axis=0, dtype=np.float64) - 1) < 0.03).all())


def image_under(hint: Channels, image: Any, may_be_finer: bool) -> Channels:
    """The image, with that axis for its channels which lets it cover the hint's sites."""
    count = len(hint.shape)
    views = [Channels(image, axis) for axis in (None, count, 0) if len(image.shape) == count + (axis is not None)]
    fitting = [view for view in views if view.shape == hint.shape]
    fitting += sorted(
        (view for view in views if may_be_finer and is_coarser(hint.shape, view.shape)), key=lambda view: view.count
    )
    if not fitting:
        name = "probabilities" if may_be_finer else "seeds"
        raise InputError(f"image has shape {image.shape}, but {name} covers shape {hint.shape}")
    return fitting[0]


def _from_probabilities(
    domain: Domain, image: Channels | None, chances: Channels, smoothness: float | None, bias: Array
) -> Model:
    grid = domain.grid
    is_whole = chances.shape == grid.shape
    for window in chances.tiles() if smoothness is None or not is_whole else ():  # nothing may follow from bad values
        _checked(chances, window)
    if not is_whole:
        chances = Channels(Enlarged(chances, even_places(chances.shape, grid.shape)), 0)
    costs = learn_probabilities(chances, image, domain, smoothness, bias)
    unary, dtype = _Unlikelihood(chances, image, costs), integer_type(costs.highest)
    return Model(
        grid,
        Bounded((*grid.shape, 2), dtype, unary, Extent(0, costs.highest), chances.chunks and (*chances.chunks, 2)),
        weights=computed_weights(grid, domain.whole, costs.full, image, costs.contrast),
    )


def _checked(chances: Channels, sites: Window) -> Array:
    try:
        return as_probabilities(np.moveaxis(chances[sites], 0, -1), -1, None)
    except InputError as error:
        raise InputError(f"counting from site {tuple(span.start for span in sites)}, {error}") from None


@dataclass(frozen=True)
class _Unlikelihood:
    chances: Channels
    image: Channels | None
    costs: ProbabilityCosts

    def __call__(self, index: Window) -> Array:
        sites, planes = index[:-1], None
        block = _checked(self.chances, sites)
        if self.image is not None and self.costs.contrast is not None and self.costs.colour is not None:
            planes = self.costs.contrast.planes(self.image[sites])
        return self.costs.unary(block, planes)[..., index[-1]]


def _from_seeds(
    domain: Domain, image: Channels, seeds: Channels, smoothness: float | None, locality: float, rising: bool
) -> tuple[Model, Array]:
    grid, (values, strokes) = domain.grid, _strokes(seeds)
    costs = learn_strokes(image, domain, strokes, smoothness, locality)
    background = int(costs.order[0]) if rising else 0
    if background:
        costs = costs._replace(order=costs.order[::-1], colour=costs.colour[:, ::-1], prior=costs.prior[..., ::-1])
    values, extent = values[costs.order], Extent(0, int(costs.colour.max()) + math.ceil(costs.prior.max()))
    chunks = image.chunks and (*image.chunks, 2)
    free = interior(costs.window, grid.shape)
    model = Model(
        grid,
        Bounded((*grid.shape, 2), costs.colour.dtype, _StrokeUnary(image, costs), extent, chunks),
        weights=computed_weights(grid, costs.window, costs.full, image, costs.contrast),
        fixed=Bounded(grid.shape, np.int8, _Pins(seeds, values, free, background), Extent(-1, 1), seeds.chunks),
    )
    return model, values


def _strokes(seeds: Channels) -> tuple[Array, list[Array]]:
    """The two seed values, and the (ndim, n) coordinates of each: of all its sites, or else of one in each cube."""
    marked: dict[int, Array] = {}
    sides: dict[int, int] = {}
    for window in seeds.tiles():
        block = seeds[window][0]
        places = np.unravel_index(np.flatnonzero(block != 0), block.shape)
        found = block[places]
        if (bad := ~((found > 0) & (found < 2**62) & (found == np.floor(found)))).any():
            site = locate(window, tuple(int(x[first(bad)]) for x in places))
            raise InputError(f"seeds{list(site)} is {found[first(bad)]}; it must be a whole number, 0 or more")
        sites = np.ravel_multi_index([x + span.start for x, span in zip(places, window, strict=True)], seeds.shape)
        for value in map(int, np.unique(found).tolist()):
            marked[value] = np.append(marked.get(value, sites[:0]), sites[found == value])
            if len(marked) > 2:
                raise InputError(f"seeds holds the values {sorted(marked)}; by block, only two can be told apart")
            if len(marked[value]) > 2 * MOST_MARKS:
                marked[value], sides[value] = _thinned(marked[value], seeds.shape, sides.get(value, 2))
    if len(marked) < 2:
        raise InputError(
            f"seeds holds {f'only the value {min(marked)}' if marked else 'no marks'}; 0 is unmarked, so mark the "
            "background with one positive value and the object with another"
        )
    values = sorted(marked)
    return np.array(values), [np.array(np.unravel_index(np.sort(marked[value]), seeds.shape)) for value in values]


def _thinned(sites: Array, shape: tuple[int, ...], side: int) -> tuple[Array, int]:
    """At most `MOST_MARKS` of some flat indices, one from each cube of at least this side; and the side."""
    while True:
        cubes = np.ravel_multi_index([x // side for x in np.unravel_index(sites, shape)], shape)
        sites = sites[np.unique(cubes, return_index=True)[1]]
        if len(sites) <= MOST_MARKS:
            return sites, side
        side *= 2


@dataclass(frozen=True)
class _StrokeUnary:
    image: Channels
    costs: StrokeCosts

    def __call__(self, index: Window) -> Array:
        sites, costs = index[:-1], self.costs
        unary = np.zeros((*(span.stop - span.start for span in sites), 2), costs.colour.dtype)
        if (inner := overlap(sites, costs.window)) is not None:
            pixels, target = self.image[inner], unary[within(inner, sites)]
            for block in blocks(inner, TILE // 16):
                part = within(block, inner)
                target[part] = costs.unary(costs.contrast.planes(pixels[:, *part]), block)
        return unary[..., index[-1]]


@dataclass(frozen=True)
class _Pins:
    """The seeds within the window `free`, and the background's label beyond it."""

    seeds: Channels
    values: Array
    free: Window
    background: int

    def __call__(self, sites: Window) -> Array:
        pins = np.full(shape_of(sites), self.background, np.int8)
        if (inner := overlap(sites, self.free)) is not None:
            marks, (zero, one) = self.seeds[inner][0], self.values.tolist()
            pins[within(inner, sites)] = (marks == zero).view(np.int8) + 2 * (marks == one).view(np.int8) - 1
        return pins


class _Renamed:
    """An array of the labels 0 and 1 that is kept in `out` as two other values."""

    dtype = np.dtype(np.int8)

    def __init__(self, out: Any, values: Array) -> None:
        self.out, self.values, self.shape = out, values, tuple(out.shape)

    def __getitem__(self, index: Any) -> Array:
        return np.asarray(self.out[index] == self.values[1]).view(np.int8)

    def __setitem__(self, index: Any, labels: Array) -> None:
        self.out[index] = np.where(labels, self.values[1], self.values[0])
