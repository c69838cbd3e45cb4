"""Stitching: which of several aligned pictures each pixel is copied from, so that the seams show least.

A seam between pictures a and b costs how much they differ at the pixels on both sides of it. Where one of them
has no pixel they differ as much as is possible. That keeps the cost a metric, so that every expansion is exact.

Kwatra, Schoedl, Essa, Turk and Bobick, "Graphcut textures", SIGGRAPH 2003;
Agarwala and others, "Interactive digital photomontage", SIGGRAPH 2004.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from minergy._arrays import Array, as_indices, as_numbers, check_shape, first, is_boolean
from minergy.errors import InputError
from minergy.model import Model
from minergy.solvers import Result, minimize
from minergy.topology import Grid
from minergy.vision.pixels import as_picture, sample_sites
from minergy.vision.task import check_options, memory_left

_UNLIKE = 255  # the most that two pictures can differ at a pixel
_ABSENT = 4 * (2 * _UNLIKE + 1) + 1  # more than all seams around a pixel, so that no pixel is copied from nowhere


def stitch(
    images: Sequence[ArrayLike],
    *,
    masks: Sequence[ArrayLike | None] | None = None,
    fixed: ArrayLike | None = None,
    channel_axis: int = -1,
    **options: Any,
) -> Result:
    """Choose seams among pictures that are already aligned on one canvas.

    Parameters
    ----------
    images : grey or colour pictures of one shape and on one scale of values.
    masks : for each picture, true where it has content. For None that is where it is not transparent, if it has
        four channels of which the last varies; or else everywhere but in pure black regions that touch the border,
        which is what warping leaves.
    fixed : the index of the picture that each pixel must come from; -1 where it is free.
    channel_axis : each picture's axis of channels, if it has three axes.
    **options : `solver`, `tolerance`, `time_limit`, `memory_limit`, `threads` and `callback`, as in `minimize`.
        Pictures that do not touch share a label. The default solver is "cut" where that leaves two labels, which is
        exact, and otherwise "expansion", which has no bound.

    Returns
    -------
    A `Result` whose labels are indices into `images`, and -1 where no picture has content. `composite` makes the
    picture from them.

    Examples
    --------
    >>> stitch([[[5, 5, 7, 7, 9, 0]], [[0, 1, 7, 7, 3, 3]]]).labels.tolist()
    [[0, 0, 0, 1, 1, 1]]
    """
    run = check_options(options)
    pictures = _pictures(images, channel_axis)
    limit = options.get("memory_limit")
    _memory_beside(pictures[:2], limit)
    present, span = _presence(pictures, masks), _span(pictures)
    pins, layers = _checked_fixed(fixed, present), [[i] for i in range(len(pictures))]
    if options.get("solver", "expansion") == "expansion":  # other solvers may copy from nowhere
        layers = _layers(present)
    options["memory_limit"] = _memory_beside([pictures[layer[0]] for layer in layers], limit)
    sources = np.stack([_sources(layer, present) for layer in layers])
    if pins is not None:
        pins = np.where(pins < 0, -1, (sources == pins).argmax(axis=0))
    model = _model([_merged(layer, pictures, present) for layer in layers], _covered(layers, present), span, pins)
    # Overlaps have no data term, so the bound that `auto` works for takes minutes where the seams take seconds.
    options.setdefault("solver", "cut" if model.n_labels <= 2 else "expansion")
    options["time_limit"] = run.time_left
    result = minimize(model, **options)
    return replace(result, labels=model.masked(np.take_along_axis(sources, result.labels[None], axis=0)[0]))


def stitch_model(
    images: Sequence[ArrayLike],
    *,
    masks: Sequence[ArrayLike | None] | None = None,
    fixed: ArrayLike | None = None,
    channel_axis: int = -1,
) -> Model:
    """The integer model that `stitch` minimises, from the same arguments. It has one table per edge."""
    pictures = _pictures(images, channel_axis)
    _memory_beside(pictures, None)
    present = _presence(pictures, masks)
    return _model(pictures, present, _span(pictures), _checked_fixed(fixed, present))


def _memory_beside(pictures: list[Array], limit: float | None) -> float | None:
    count, shape = len(pictures), pictures[0].shape[1:]
    needed = pictures[0][0].size * (6 * count**2 + 24 * count) + sum(picture.nbytes for picture in pictures)
    return memory_left(limit, needed, f"the model of {count} pictures of shape {shape}")


def _presence(pictures: list[Array], masks: Sequence[ArrayLike | None] | None) -> Array:
    return np.stack(list(_masks(masks, pictures)))


def _checked_fixed(fixed: ArrayLike | None, present: Array) -> Array | None:
    if fixed is None:
        return None
    pins = as_indices(fixed, "fixed", -1, len(present) - 1)
    if is_boolean(fixed):
        raise InputError("fixed is boolean; give a picture per pixel and -1 where free, as np.where(mask, 1, -1)")
    check_shape(pins, "fixed", present.shape[1:])
    if (lacking := (pins >= 0) & ~np.take_along_axis(present, pins[None].astype(np.intp), axis=0)[0]).any():
        site = first(lacking)
        raise InputError(f"fixed{list(site)} is {pins[site]}, but that picture has no content there; free the pixel")
    return pins


def _layers(present: Array) -> list[list[int]]:
    """Groups of pictures that neither overlap nor touch. No seam joins two of a group, so they can share a label."""
    layers: list[tuple[list[int], Array]] = []
    for i, mask in enumerate(present):
        layer = next((layer for layer in layers if not (layer[1] & mask).any()), None)
        if layer is None:
            layers.append(layer := ([], np.zeros_like(mask)))
        members, near = layer
        members.append(i)
        near |= mask
        for k in range(2):
            here, there = Grid(mask.shape).edge_windows(k)
            near[here] |= mask[there]
            near[there] |= mask[here]
    return [members for members, _ in layers]


def _covered(layers: list[list[int]], present: Array) -> Array:
    return np.stack([present[layer].any(axis=0) for layer in layers])


def _sources(layer: list[int], present: Array) -> Array:
    """The layer's picture at each pixel; its first where it has none."""
    sources = np.full(present.shape[1:], layer[0], np.int32)
    for i in layer[1:]:
        sources[present[i]] = i
    return sources


def _merged(layer: list[int], pictures: list[Array], present: Array) -> Array:
    merged = pictures[layer[0]].astype(np.result_type(*{pictures[i].dtype for i in layer}), copy=len(layer) > 1)
    for i in layer[1:]:
        np.copyto(merged, pictures[i], where=present[i])
    return merged


def _model(pictures: list[Array], present: Array, span: float, fixed: Array | None) -> Model:
    count, shape = len(pictures), pictures[0].shape[1:]
    covered = present.any(axis=0)
    grid = Grid(shape, mask=None if covered.all() else covered)
    differences = _differences(pictures, present, span)
    tables = np.zeros((*grid.edge_shape, count, count), np.int16)
    for k, plane in enumerate(tables):
        here, there = grid.edge_windows(k)
        np.add(differences[here], differences[there], out=plane[here], dtype=np.int16)
        plane += 1 - np.eye(count, dtype=np.int16)  # of two invisible seams, prefer the shorter
    return Model(grid, np.stack(list(~present), axis=-1) * np.int16(_ABSENT), tables, fixed=fixed)


def composite(images: Sequence[ArrayLike], labels: ArrayLike, *, channel_axis: int = -1) -> Array:
    """The picture that takes each pixel from `images[labels]`, and is 0 where the label is -1.

    `images` and `channel_axis` are as in `stitch`, and `labels` are its result's.
    """
    pictures = _pictures(images, channel_axis)
    sources = as_indices(labels, "labels", -1, len(pictures) - 1)
    check_shape(sources, "labels", pictures[0].shape[1:])
    result = np.zeros_like(pictures[0], np.result_type(*{picture.dtype for picture in pictures}))
    for index, picture in enumerate(pictures):
        np.copyto(result, picture, where=sources == index)
    return np.ascontiguousarray(result[0] if np.ndim(images[0]) == 2 else np.moveaxis(result, 0, channel_axis))


def _pictures(images: Sequence[ArrayLike], channel_axis: int) -> list[Array]:
    if not hasattr(images, "__len__") or not len(images):
        raise InputError("images must be a list of one or more pictures")
    pictures = [as_picture(image, f"images[{i}]", channel_axis) for i, image in enumerate(images)]
    for i, picture in enumerate(pictures):
        if picture.shape != pictures[0].shape:
            raise InputError(
                f"images[{i}] has shape {np.shape(images[i])}, but images[0] has shape {np.shape(images[0])}; "
                "warp all pictures onto one canvas first"
            )
    return pictures


def _masks(masks: Sequence[ArrayLike | None] | None, pictures: list[Array]) -> Iterator[Array]:
    if masks is not None and not (hasattr(masks, "__len__") and len(masks) == len(pictures)):
        raise InputError(f"masks must be a list of {len(pictures)} arrays, one for each picture")
    for i, picture in enumerate(pictures):
        given = None if masks is None else masks[i]
        mask = _content(picture) if given is None else as_numbers(given, f"masks[{i}]") > 0
        check_shape(mask, f"masks[{i}]", picture.shape[1:])
        yield mask


def _content(picture: Array) -> Array:
    if len(picture) == 4:
        if picture[3].min() < picture[3].max():
            return np.asarray(picture[3] > picture[3].max() / 2)
        picture = picture[:3]
    black = np.pad(np.all([plane == 0 for plane in picture], axis=0), 1, constant_values=True)
    if not (black[1:-1, [1, -2]].any() or black[[1, -2], 1:-1].any()):
        return np.ones(picture.shape[1:], bool)
    from scipy import ndimage

    regions = ndimage.label(black)[0]
    return np.asarray(regions[1:-1, 1:-1] != regions[0, 0])


def _span(pictures: list[Array]) -> float:
    """The range of the values, without outliers."""
    sites = np.unravel_index(sample_sites(pictures[0][0].size), pictures[0].shape[1:])
    sample = np.sort(np.concatenate([plane[sites] for picture in pictures for plane in picture]))
    span = float(sample[-1 - len(sample) // 1000]) - float(sample[len(sample) // 1000])
    return span or max(float(picture.max()) for picture in pictures) - min(float(picture.min()) for picture in pictures)


def _differences(pictures: list[Array], present: Array, span: float) -> Array:
    """(*shape, L, L) root-mean-square differences of colour, with `_UNLIKE` for the whole `span` of values."""
    scale = _UNLIKE / (span or 1) / np.sqrt(len(pictures[0]))
    apart = np.zeros((len(pictures), len(pictures), *present.shape[1:]), np.uint8)
    for a, b in combinations(range(len(pictures)), 2):
        plane, both = (present[a] != present[b]) * np.uint8(_UNLIKE), present[a] & present[b]
        if both.any():
            box = tuple(slice(line.argmax(), len(line) - line[::-1].argmax()) for line in (both.any(1), both.any(0)))
            squares = sum(
                np.square(np.subtract(one[box], other[box], dtype=np.float64) * scale)
                for one, other in zip(pictures[a], pictures[b], strict=True)
            )
            # Rounding up keeps the triangle inequality.
            np.copyto(plane[box], np.minimum(np.ceil(np.sqrt(squares) - 1e-9), _UNLIKE), "unsafe", where=both[box])
        apart[a, b] = apart[b, a] = plane
    return np.ascontiguousarray(apart.transpose(2, 3, 0, 1))
