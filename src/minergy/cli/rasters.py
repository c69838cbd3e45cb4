"""The image files of the subcommands: read, laid over one another, and drawn."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from minergy._arrays import Array, as_indices
from minergy._memory import require_memory
from minergy.errors import FileError, InputError
from minergy.io.geometry import X_LAST
from minergy.io.images.alignment import aligned, coarse_places
from minergy.io.images.formats import read_image, write_image
from minergy.io.images.paint import Colour, seeds_on
from minergy.io.images.pictures import from_layers, with_alpha
from minergy.io.images.raster import (
    UNTOLD,
    Raster,
    Segment,
    covering,
    frames_as_channels,
    grid_spacing,
    with_channels_at,
)
from minergy.vision.display import as_colour, overlay, volume_overlay
from minergy.vision.segmentation.cells import interpolated
from minergy.vision.segmentation.chances import even_places, filled, is_coarser

_SCANS = ("nifti", "nrrd", "itk")


def with_box(scan: Raster, box: tuple[float, ...] | None) -> Raster:
    """The image, with channels where the box, or else the shape, tells so and the format does not."""
    if box is None:
        return with_likely_channels(scan)
    shortest_last = scan.shape[-1] <= scan.shape[0]
    fits = len(scan.shape) == len(box) // 2 + 1 and min(scan.shape[0], scan.shape[-1]) <= 4
    return covering(scan, scan.shape[:-1] if shortest_last else scan.shape[1:]) if fits else scan


def read_with_probabilities(
    scan: Raster | None, path: str, label_axis: int | None, mask: str | None = None
) -> tuple[Raster, Array]:
    """The image, or else a stand-in with the geometry of the probabilities; and those over its field, classes last."""
    scores = read_image(path)
    if scores.format in _SCANS and not scores.has_channels and (scan is None or "t" not in scan.axes):
        scores = frames_as_channels(scores)  # a fourth axis holds classes, though its writer may call it time
    values = scores.pixels
    if scores.is_rgb and scores.has_channels and (values == values[..., :1]).all():
        scores = replace(scores, pixels=values[..., 0], has_channels=False)
    elif label_axis is not None:
        if not -values.ndim <= label_axis < values.ndim or values.ndim < 3:
            raise InputError(f"--label-axis is {label_axis}, but {path} has shape {values.shape}")
        scores = with_channels_at(scores, label_axis)
    elif scores.format in UNTOLD and not scores.has_channels and values.ndim > 2:
        totals = ((axis, _unit_range(values).sum(axis=axis)) for axis in (-1, 0))
        axis = next(
            (axis for axis, total in totals if not (abs(total - 1) >= 0.1).any() and not np.isnan(total).all()),
            -1 if len(scores.geometry.space) > 3 else None,
        )
        if axis is None and scan is not None:  # logits, and NaN outside a mask, have no sum to go by
            axis = -1 if values.shape[:-1] == scan.shape else 0 if values.shape[1:] == scan.shape else None
        if axis is None and scan is None and set(scores.axes) == {"?"}:
            axis = -1  # which `segment` refuses with the reason
        scores = scores if axis is None else with_channels_at(scores, axis)
    values = _unit_range(scores.pixels)
    if scan is None:
        likeliest = values.max(axis=-1) if scores.has_channels else values
        return replace(scores, pixels=likeliest, has_channels=False, is_rgb=False), values
    if found := coarse_places(scores.geometry, scores.shape, scan.geometry, scan.shape):
        order, places = found
        return scan, _at_places(values.transpose(*order, *range(len(order), values.ndim)), places, scan, mask)
    if scan.affine is None or scores.affine is None:  # then coarser probabilities can only cover the same field
        is_named = "?" not in scan.axes + scores.axes and sorted(scan.axes) == sorted(scores.axes)
        order = scores.geometry.order(scan.axes) if is_named else list(range(len(scores.shape)))
        if is_coarser(tuple(scores.shape[axis] for axis in order), scan.shape):
            return scan, values.transpose(*order, *range(len(order), values.ndim))
    scan = covering(scan, scores.shape)
    return scan, aligned(scores, values, scan)


def _at_places(values: Array, places: list[Array], scan: Raster, mask: str | None) -> Array:
    """Coarse probabilities on the scan's sites; or as they are if `segment` would put them in the same place."""
    cells = values.shape[: len(places)]
    pairs = zip(places, even_places(cells, scan.shape), strict=True)
    if is_coarser(cells, scan.shape) and all(abs(own - even).max() < 0.01 for own, even in pairs):
        return values
    if (inside := read_mask(mask, scan)) is not None:
        values = filled(values.reshape(*cells, -1), inside, places).reshape(values.shape)
    require_memory(12 * values.size // math.prod(cells) * math.prod(scan.shape), f"probabilities of shape {scan.shape}")
    return interpolated(values, places)


def as_labels(values: Array, name: str, scan: Raster, mask: str | None, unmarked: int) -> Array:
    """Whole numbers on the scan's sites, with `unmarked` for NaN outside the mask, as a masked file holds it."""
    if values.dtype.kind == "f" and (inside := read_mask(mask, scan)) is not None:
        values = np.where(np.isnan(values) & ~inside, unmarked, values)
    return as_indices(values, name, -(2**62), 2**62)


def with_rough(scan: Raster, drawn: Raster, mask: str | None = None) -> tuple[Raster, Array]:
    """The image, and the labels of a rough mask on its sites. A JPEG file holds an object where it is bright."""
    values = drawn.pixels if drawn.indices is None else drawn.indices
    if values.ndim > len(drawn.shape):
        if not (drawn.lossy or (values == values[..., :1]).all()):
            raise FileError(f"{drawn.name} is in colour, which names no labels; save it in grey or with a palette")
        values = values.max(axis=-1)
    if drawn.lossy:
        values = (values > values.max() / 2).view(np.uint8)
    scan = covering(scan, drawn.shape)
    return scan, as_labels(aligned(drawn, values, scan, pad=True), drawn.name, scan, mask, -1)


def read_pictures(paths: Sequence[str]) -> list[Raster]:
    """Flat pictures of one size and type. If some are grey and some in colour, all come back in colour."""
    pictures = [with_likely_channels(read_image(path)) for path in paths]
    first, in_colour = pictures[0], any(picture.has_channels for picture in pictures)
    for i, picture in enumerate(pictures):
        if len(picture.shape) != 2:
            raise FileError(f"{picture.name} has shape {picture.shape}; expected a flat picture")
        if picture.pixels.dtype.name != first.pixels.dtype.name:
            raise FileError(
                f"{picture.name} holds {picture.pixels.dtype} values, but {first.name} holds {first.pixels.dtype}; "
                "save all pictures at one depth"
            )
        pixels = aligned(picture, picture.pixels, first)
        if in_colour and not picture.has_channels:
            pixels = np.repeat(pixels[..., None], 3, axis=-1)
        is_rgb = picture.is_rgb or in_colour > picture.has_channels
        pictures[i] = replace(picture, pixels=pixels, geometry=first.geometry, has_channels=in_colour, is_rgb=is_rgb)
    return pictures


def read_choices(path: str, picture: Raster, count: int) -> Array:
    """A label image that names one of `count` pictures from 1, as indices from 0 with -1 where it names none."""
    drawing = read_image(path)
    marks, colours = seeds_on(picture, drawing)
    if colours and not np.array_equal(marks, drawing.indices):  # type: ignore[arg-type]
        raise FileError(f"{path} is in colour, which names no picture; use the grey value k for the k-th one")
    return as_indices(marks, path, 0, count).astype(np.int32) - 1


def read_mask(path: str | None, scan: Raster) -> Array | None:
    """True where the file is neither 0, NaN nor transparent, on the sites of `scan`."""
    if path is None:
        return None
    mask = read_image(path)
    values = mask.pixels.max(axis=-1) if mask.has_channels else mask.pixels
    inside = values > values.max() / 2 if mask.lossy else (values != 0) & ~np.isnan(values)
    if mask.opacity is not None:
        inside = (inside | ~inside.any()) & (mask.opacity >= 0.5)
    return aligned(mask, inside, scan, pad=True)


def _unit_range(values: Array) -> Array:
    """Probabilities stored as 8 or 16 bits, as fractions. Zeros and ones are taken as they are."""
    if values.dtype.kind == "u" and values.itemsize <= 2 and values.max() > 1:
        return values / np.float32(np.iinfo(values.dtype).max)
    if values.dtype.kind == "f" and values.min() > -1e-4 and values.max() < 1 + 1e-4:
        return np.asarray(values.clip(0, 1))  # a NIfTI file's slope is rounded, so that 255 steps pass 1
    return values


def with_likely_channels(scan: Raster) -> Raster:
    """The image in colour if it is a bare array whose last axis has three or four entries."""
    is_colour = set(scan.axes) == {"?"} and scan.pixels.ndim > 2 and scan.pixels.shape[-1] in (3, 4)
    return with_channels_at(scan, -1) if is_colour else scan


def refuse_ambiguous(scan: Raster) -> None:
    """Refuse what could be a picture with its channels first, where no hint tells and no spacing was given."""
    shape = scan.shape
    is_bare = set(scan.axes) == {"?"} and len(shape) == 3 and shape[0] in (3, 4) and min(shape[1:]) > 16
    if not scan.has_channels and (is_bare or (scan.is_rgb and len(shape) == 3)):
        raise FileError(
            f"{scan.name} has shape {shape}, which could be a colour picture or a thin volume; save a picture with "
            "its channels last, or give --spacing 1,1,1 for a volume"
        )


def in_colour(scan: Raster) -> Raster:
    """The image as the pattern for an RGBA picture on its sites, which has no channels' names to keep."""
    pixels = np.broadcast_to(np.zeros((), scan.pixels.dtype), (*scan.shape, 3))
    profile = scan.profile if scan.is_rgb else None
    return replace(
        scan,
        pixels=pixels,
        has_channels=True,
        is_rgb=True,
        channel_names=(),
        profile=profile,
        opacity=None,
        segments=None,
    )


def write_labels(path: str, labels: Array, scan: Raster, segments: tuple[Segment, ...] = ()) -> None:
    """Save labels in the place of the scan, with the names and colours of their classes where the format has any."""
    write_image(path, labels, replace(scan, pixels=labels, has_channels=False, segments=segments))


def write_view(path: str, picture: Array, scan: Raster) -> None:
    """Save a picture to look at, which has the scan's colours but not its place."""
    write_image(path, picture, replace(from_layers(picture, path), profile=scan.profile))


def with_spacing(scan: Raster, spacing: tuple[float, ...] | None) -> Raster:
    """The image with the spacing from the command line, if there is one."""
    if spacing is None:
        return scan
    if len(spacing) != len(scan.shape):
        raise InputError(f"--spacing has {len(spacing)} numbers, but {scan.name} has shape {scan.shape}")
    in_space = tuple(step for step, axis in zip(spacing, scan.axes, strict=True) if axis != "t")
    return replace(scan, geometry=replace(scan.geometry, spacing=in_space))


def spacing_of(scan: Raster, given: tuple[float, ...] | None) -> tuple[float, ...]:
    """The spacing to solve with, along every axis."""
    return given or grid_spacing(scan) or (1,) * len(scan.shape)


def check_picture(path: str | None) -> None:
    """Refuse a name under which a picture to look at cannot be saved."""
    if path is not None and not path.lower().endswith((".png", ".jpg", ".jpeg", ".tif", ".tiff")):
        raise FileError(f"cannot write {path}: a picture's name must end in .png, .jpg or .tif")


def check_cut_out(path: str | None, scan: Raster) -> None:
    """Refuse a name or an image for which there is no picture with transparency."""
    if path is not None and not path.lower().endswith((".png", ".tif", ".tiff")):
        raise FileError(f"cannot write {path}: to keep its transparency, a cut-out's name must end in .png or .tif")
    if path is not None and len(scan.shape) != 2:
        raise FileError(f"cannot write {path}: {scan.name} is a volume; use -o for its labels")


def cut_out(scan: Raster, inside: Array) -> Array:
    """The picture in 8-bit RGBA. The rest is blanked as well as transparent, so that the file does not give it away."""
    deep = scan.has_channels and scan.pixels.dtype == np.uint16
    is_photo = deep and (scan.format == "picture" or scan.pixels.max() >= 2**15)
    pixels = as_colour((scan.pixels >> 8).astype(np.uint8) if is_photo else scan.pixels, scan.has_channels)
    opacity = np.ones(scan.shape, np.float32) if scan.opacity is None else scan.opacity
    return np.asarray(with_alpha(pixels, opacity) * inside[..., None])


def draw(scan: Raster, labels: Array, seeds: Array | None, colours: dict[int, Colour]) -> Array:
    """The labels over the image; for a volume, over three slices of it, and at the middle of its time points."""
    if labels.ndim > 3:
        axis = scan.axes.index("t")
        middle = labels.shape[axis] // 2
        pixels, labels = scan.pixels.take(middle, axis), labels.take(middle, axis)
        seeds = None if seeds is None else seeds.take(middle, axis)
        scan = replace(scan, pixels=pixels, geometry=replace(scan.geometry, axes=scan.axes.replace("t", "")))
    pixels, labels = _upright(scan, scan.pixels), _upright(scan, labels)
    seeds = None if seeds is None else _upright(scan, seeds)
    if labels.ndim == 3:
        steps = grid_spacing(scan)
        spacing = steps and [steps[axis] for axis in _viewing_axes(scan)[0]]
        return volume_overlay(pixels, scan.has_channels, labels, spacing, seeds, colours)
    return overlay(as_colour(pixels, scan.has_channels), labels, seeds, colours)


def before_and_after(scan: Raster, restored: Array) -> Array:
    """Both images side by side, on one scale of brightness; for a volume or a series, their middle slices."""
    pair = [_upright(scan, image) for image in (scan.pixels, restored)]
    for _ in scan.shape[2:]:
        pair = [image[len(image) // 2] for image in pair]
    return np.ascontiguousarray(as_colour(np.nan_to_num(np.hstack(pair), posinf=0, neginf=0), scan.has_channels))


def _viewing_axes(scan: Raster) -> tuple[list[int], list[int]]:
    """The axes in the order z, y, x, and the direction of each that puts superior and anterior up and right right."""
    order = list(range(len(scan.shape)))
    if scan.affine is not None and scan.axes == "xyz":
        directions = (scan.affine[:3, :3] / np.linalg.norm(scan.affine[:3, :3], axis=0) * [[1], [-1], [-1]])[::-1]
        if sorted(nearest := abs(directions).argmax(axis=1).tolist()) == order:
            return nearest, [1 if directions[i, axis] > 0 else -1 for i, axis in enumerate(nearest)]
    return scan.geometry.order(X_LAST), [1] * len(order)


def _upright(scan: Raster, values: Array) -> Array:
    order, signs = _viewing_axes(scan)
    return values.transpose(*order, *range(len(order), values.ndim))[tuple(slice(None, None, s) for s in signs)]
