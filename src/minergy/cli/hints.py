"""The hints of `minergy segment`, from files and options to the arguments of `segment`."""

from typing import Any, NamedTuple

import numpy as np

from minergy._arrays import Array
from minergy.cli import rasters
from minergy.errors import FileError, InputError
from minergy.io.geometry import X_FIRST
from minergy.io.images.formats import read_image
from minergy.io.images.paint import Colour
from minergy.io.images.raster import Raster, Segment, channel_count, with_frames_as
from minergy.io.images.seeds import read_with_seeds
from minergy.io.images.slicer import flattened

_BINS = {1: 64, 2: 32, 3: 16, 4: 16}  # along each channel, by the number of channels


class Hint(NamedTuple):
    """An image and what is known of it. `highest` and `object` are labels of the result; the rest is for output."""

    scan: Raster
    arguments: dict[str, Any]
    highest: int
    object: int
    marks: Array | None
    colours: dict[int, Colour]
    segments: tuple[Segment, ...] = ()


def read(
    image: str | None,
    box: tuple[float, ...] | None,
    seeds: str | None,
    probabilities: str | None,
    rough: str | None,
    label_axis: int | None,
    chosen: int | None,
    frames: str | None,
    mask: str | None,
) -> Hint:
    """Read the image with its hint. `chosen` is the object's label in the seeds, or else in the result."""
    scan = None if image is None else with_frames_as(read_image(image), frames)
    if probabilities is not None:
        scan, chances = rasters.read_with_probabilities(scan, probabilities, label_axis, mask)
        if "t" in scan.axes and frames != "time" and (frames != "slices" or len(scan.shape) > 3):
            raise FileError(
                f"{probabilities} is a time series; give --frames time, or --frames slices to join flat frames"
            )
        has_classes = chances.ndim > len(scan.shape)
        highest = max(chances.shape[-1] - 1, 1) if has_classes else 1
        arguments = {"probabilities": chances, "label_axis": -1 if has_classes else None}
        return Hint(scan, arguments, highest, _object(chosen, list(range(highest + 1))), None, {})
    assert scan is not None
    if rough is not None:
        drawing = flattened(read_image(rough))
        (scan, labels), (segments, colours) = rasters.with_rough(scan, drawing, mask), _classes(drawing, {})
        values = np.unique(labels[labels >= 0]).tolist()
        return Hint(scan, {"rough": labels}, max(values, default=0), _object(chosen, values), None, colours, segments)
    if seeds is None:
        scan = scan if frames == "time" and "t" in scan.axes else rasters.with_box(scan, box)
        return Hint(scan, {"box": _in_array_order(box, scan, frames)}, 1, _object(chosen, [0, 1]), None, {})
    drawing = flattened(read_image(seeds))
    scan, (marks, colours) = read_with_seeds(scan, drawing)
    segments, colours = _classes(drawing, colours)
    marks = rasters.as_labels(marks, "seeds", scan, mask, 0)
    values = np.unique(marks[marks > 0]).tolist()
    if box is None:
        return Hint(scan, {"seeds": marks}, max(values, default=0), _object(chosen, values), marks, colours, segments)
    if not values:
        raise InputError(f"{seeds} holds no marks; paint some, or leave out --seeds")
    if len(values) == 1 and chosen is None:
        raise InputError(
            f"{seeds} holds one class of strokes; add --object {values[0]} if they mark the object, or --object 0 if "
            "they mark background"
        )
    chosen = _object(chosen, [0, *values])
    marks = np.where(marks > 0, 1 + (marks == chosen), marks)
    paints = {int(value == chosen): colour for value, colour in colours.items()}
    kept = tuple(segment._replace(value=1) for segment in segments if segment.value == chosen)
    return Hint(scan, {"seeds": marks, "box": _in_array_order(box, scan, frames)}, 1, 1, marks, paints, kept)


def time_axis(scan: Raster, frames: str | None) -> int | None:
    """The axis along which the image is to be followed through time, if any."""
    return scan.axes.index("t") if frames == "time" and "t" in scan.axes else None


def _classes(drawing: Raster, paints: dict[int, Colour]) -> tuple[tuple[Segment, ...], dict[int, Colour]]:
    """The classes and their colours, as the file lists them or else as they were painted."""
    if not drawing.segments:
        return tuple(Segment(value, colour=tuple(x / 255 for x in paint)) for value, paint in paints.items()), paints
    colours = {}
    for segment in drawing.segments:
        if segment.colour:
            red, green, blue = (round(255 * part) for part in segment.colour)
            colours[segment.value] = red, green, blue
    return drawing.segments, colours


def _object(chosen: int | None, labels: list[int]) -> int:
    if chosen is not None and chosen not in labels:
        raise InputError(f"--object is {chosen}, but the labels are {', '.join(map(str, labels[:32]))}")
    return max(labels, default=0) if chosen is None else chosen


def _in_array_order(box: tuple[float, ...] | None, scan: Raster, frames: str | None) -> tuple[float, ...] | None:
    """On the command line x comes first, as in image editors and scan viewers."""
    if box is None:
        return None
    time = time_axis(scan, frames)
    count = len(scan.shape) - (time is not None)
    low, high = box[:count], box[count:]
    if len(high) != count or not all(a < b for a, b in zip(low, high, strict=True)):
        form = "X0,Y0,X1,Y1" if count == 2 else "X0,Y0,Z0,X1,Y1,Z1"
        raise InputError(
            f"--box is {','.join(f'{x:g}' for x in box)}; {scan.name} needs {form}, the lower corner first"
        )
    x_first = list(reversed(range(count))) if "?" in scan.axes else scan.geometry.order(X_FIRST)
    x_first = [axis for axis in x_first if axis != time]
    return tuple(corner[x_first.index(axis)] for corner in (low, high) for axis in sorted(x_first))


def histogram(path: str, scan: Raster) -> tuple[Array, Any]:
    """Of the opaque pixels of a file, in the channels of `scan.visible()`."""
    example = rasters.with_likely_channels(read_image(path))
    values = example.pixels.reshape(-1, channel_count(example))
    if example.opacity is not None:
        values = values[example.opacity.ravel() >= 0.5]
    count = channel_count(scan)
    if count == 1 and (values == values[:, :1]).all():  # a cut-out of a grey picture is saved in colour
        values = values[:, :1]
    if values.shape[1] != count or count not in _BINS or not values.size or not np.isfinite(values).all():
        raise FileError(f"{path} must have finite, opaque pixels with the channels of {scan.name}, at most four")
    if scan.opacity is not None:
        values = np.column_stack([values, np.ones(len(values))])
    return np.histogramdd(values.astype(np.float64), _BINS.get(values.shape[1], 8))
