"""OpenCV's `grabCut` on minergy's `segment`. The mask is translated into the hint that says the same."""

import zlib
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from minergy._arrays import Array, as_indices, check_shape
from minergy._public import guard_exports
from minergy.errors import InputError
from minergy.topology import Grid
from minergy.topology.base import Window
from minergy.topology.windows import grown, shape_of, shrunk, whole
from minergy.vision import segment
from minergy.vision.geometry.contrast import contrast_weights
from minergy.vision.images import as_picture, normalised, sample_sites
from minergy.vision.segmentation.appearance import ColourBins, costs_of

GC_BGD, GC_FGD, GC_PR_BGD, GC_PR_FGD = range(4)
GC_INIT_WITH_RECT, GC_INIT_WITH_MASK, GC_EVAL, GC_EVAL_FREEZE_MODEL = range(4)

__all__ = [
    *("GC_BGD", "GC_FGD", "GC_PR_BGD", "GC_PR_FGD"),
    *("GC_INIT_WITH_RECT", "GC_INIT_WITH_MASK", "GC_EVAL", "GC_EVAL_FREEZE_MODEL"),
    "grabCut",
]

_MODEL_SHAPE = 1, 65
_EVEN, _ON_EDGES = 1000, 300  # the weight of an edge in even ground, and the most for a boundary that follows edges
_MARGIN = 0.2  # of an outline's sides: how far the object may reach beyond it
_DAB = 0.15  # of all that may be object: a sure part below this shows too few of its colours
_RIM, _SMOOTHNESS = 0.08, 0.07  # of a trimap's side: the background that is looked at, and `segment`'s smoothness
_NEARNESS = 1.0  # the nats that a class gains beside its sure pixels


def grabCut(
    img: ArrayLike,
    mask: Array | None,
    rect: ArrayLike | None,
    bgdModel: Array | None,
    fgdModel: Array | None,
    iterCount: int,
    mode: int = GC_EVAL,
) -> tuple[Array, Array, Array]:
    """Give each probable pixel of `mask` its best class, in place, and return the mask and the two models.

    Parameters
    ----------
    img : a grey or colour picture.
    mask : one of `GC_BGD`, `GC_FGD`, `GC_PR_BGD` and `GC_PR_FGD` for each pixel. With a rectangle it may be None.
    rect : (x, y, width, height) around the object, for `GC_INIT_WITH_RECT`.
    bgdModel, fgdModel : (1, 65) arrays or None. They only note which picture and mask have been solved.
    iterCount : 0 only sets up the mask. Any other number solves to the end.
    mode : `GC_INIT_WITH_RECT` starts from the rectangle, and the others from the mask.
    """
    picture = as_picture(img, "img", 2)
    if mode not in range(4):
        raise InputError(f"mode is {mode!r}; it must be one of the GC_INIT and GC_EVAL constants")
    if mode == GC_INIT_WITH_RECT:
        classes = _from_rectangle(rect, picture.shape[1:])
    else:
        check_shape(classes := as_indices(np.asarray(mask), "mask", 0, 3).astype(np.uint8), "mask", picture.shape[1:])
    background, foreground = (_reused(model, _MODEL_SHAPE, np.float64) for model in (bgdModel, fgdModel))
    is_solved = mode >= GC_EVAL and foreground[0, 0] == _checksum(picture, classes)
    if iterCount > 0 and not is_solved:
        classes = np.where(classes >= GC_PR_BGD, _object(picture, classes) + np.uint8(GC_PR_BGD), classes)
    foreground[0, 0] = _checksum(picture, classes) if iterCount > 0 or is_solved else 0
    (mask := _reused(mask, classes.shape, np.uint8))[...] = classes
    return mask, background, foreground


def _from_rectangle(rect: Any, shape: tuple[int, ...]) -> Array:
    check_shape(numbers := as_indices(rect, "rect", -(2**31), 2**31), "rect", (4,))
    x, y, width, height = numbers.tolist()
    classes, x, y = np.full(shape, GC_BGD, np.uint8), max(x, 0), max(y, 0)  # OpenCV moves it into the picture
    classes[y : y + max(height, 0), x : x + max(width, 0)] = GC_PR_FGD
    if not classes.any():
        raise InputError(f"rect is {numbers.tolist()}, which holds no pixel; it must be (x, y, width, height)")
    return classes


def _object(picture: Array, classes: Array) -> Array:
    """Which pixels belong to the object."""
    present, inside = np.bincount(classes.ravel(), minlength=4) > 0, classes % 2 == 1
    if not (present[GC_PR_BGD] or present[GC_PR_FGD]):
        return np.asarray(inside)
    if not inside.any():
        raise InputError("mask marks no pixel as GC_FGD or GC_PR_FGD; mark the object, or use GC_INIT_WITH_RECT")
    fixed = np.where(classes < GC_PR_BGD, classes.astype(np.int8), np.int8(-1))
    box = shrunk(whole(classes.shape), inside if present[GC_PR_FGD] else classes != GC_BGD)
    if present[GC_PR_BGD] and present[GC_PR_FGD] and not inside[box].all():  # the probable labels draw an outline
        return _from_outline(picture, inside, box, fixed)
    if present[GC_BGD] and present[GC_FGD] and inside[box].size == inside.size:  # strokes, and nothing around them
        return np.asarray(segment(picture, seeds=fixed + 1, channel_axis=0).labels == 1 + GC_FGD)
    is_sure = classes == GC_FGD
    if present[GC_BGD] and np.count_nonzero(is_sure) >= _DAB * np.count_nonzero(classes):
        return _from_trimap(picture, inside, fixed)
    if present[GC_FGD] and inside[box].all():  # a dab in a rectangle mostly says nothing new, and is slow to learn from
        found = _from_box(picture, box, np.where(is_sure, np.int8(-1), fixed))
        if found[is_sure].all():
            return found
    return _from_box(picture, box, fixed)


def _from_trimap(picture: Array, inside: Array, fixed: Array) -> Array:
    """Large sure parts show the colours of both classes, so that one cut is enough."""
    from scipy.ndimage import distance_transform_cdt
    from scipy.special import expit

    side = np.sqrt(np.count_nonzero(possible := fixed != GC_BGD))
    window = grown(shrunk(whole(fixed.shape), possible), [1 + round(_RIM * side)] * 2, fixed.shape)
    picture, fixed, found = picture[:, *window], fixed[window], inside.copy()
    colours = normalised(picture).reshape(len(picture), -1)
    bins = ColourBins(colours[:, sample_sites(fixed.size)])
    shades = bins.of(colours).reshape(fixed.shape)

    examples = [(shades[fixed == label], shades[inside[window] == label]) for label in (GC_BGD, GC_FGD)]
    histograms = [(bins.histogram(sure) + bins.histogram(marked)) / 2 for sure, marked in examples]
    costs = costs_of(bins.posteriors(histograms, [len(marked) for _, marked in examples]))
    to_background, to_object = (distance_transform_cdt(fixed != label) for label in (GC_BGD, GC_FGD))
    evidence = (costs[0] - costs[1])[shades] + _NEARNESS * (to_background - to_object) / (to_background + to_object)
    chances = np.where(fixed < 0, expit(evidence.astype(np.float32)), fixed)
    result = segment(picture, probabilities=chances, fixed=fixed, smoothness=_SMOOTHNESS * side, channel_axis=0)
    found[window] = result.labels
    return found


def _from_box(picture: Array, box: Window, fixed: Array) -> Array:
    corners = box[0].start, box[1].start, box[0].stop, box[1].stop
    return np.asarray(segment(picture, box=corners, fixed=fixed, channel_axis=0).labels == 1)


def _from_outline(picture: Array, inside: Array, box: Window, fixed: Array) -> Array:
    """An outline with edges near it is drawn to them. Any other, such as an ellipse, only says where to look."""
    nearby = np.asarray(segment(picture, rough=inside.view(np.uint8), fixed=fixed, channel_axis=0).labels == 1)
    grid = Grid(inside.shape)
    evenness = contrast_weights(normalised(picture), grid, np.full(2, _EVEN), floor=0, steepness=0.5)
    if (misfit := _along_boundary(evenness, grid, nearby)) < _ON_EDGES:
        return nearby
    around = grown(box, [round(_MARGIN * side) for side in shape_of(box)], inside.shape)
    anew = _from_box(picture, shrunk(around, fixed[around] != GC_BGD), fixed)
    return anew if _along_boundary(evenness, grid, anew) < misfit else nearby


def _along_boundary(evenness: Array, grid: Grid, labels: Array) -> float:
    """The mean over the edges between the two classes, which is that of even ground if there are none."""
    ends = map(grid.edge_windows, range(len(evenness)))
    crossed = np.concatenate([own[a][labels[a] != labels[b]] for own, (a, b) in zip(evenness, ends, strict=True)])
    return float(crossed.mean()) if crossed.size else _EVEN


def _reused(given: Any, shape: tuple[int, ...], dtype: type) -> Array:
    """The caller's array where it can take the output, as in OpenCV, and otherwise a new one."""
    fits = isinstance(given, np.ndarray) and given.shape == shape and given.flags.writeable and given.dtype != bool
    return given if fits else np.zeros(shape, dtype)


def _checksum(picture: Array, classes: Array) -> int:
    """Never 0. Solving an answer again would take it for a rough mask, and move it a little each time."""
    return 1 + zlib.crc32(classes.tobytes(), zlib.crc32(np.moveaxis(picture, 0, -1).tobytes()))


guard_exports(__name__)
