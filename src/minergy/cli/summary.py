"""What the report says about labels: how large each class is, and where the result is unsure."""

import math
from typing import Any

import numpy as np

from minergy._arrays import Array
from minergy.cli.shell import printable
from minergy.io.geometry import X_FIRST, Geometry, unit_ratio
from minergy.io.images.paint import Colour
from minergy.io.images.raster import Segment

_UNSURE = 0.5  # a confidence
_BRUSH = 7  # sites along each axis, over which doubt is summed


def legend(
    labels: Array, geometry: Geometry, colours: dict[int, Colour], segments: tuple[Segment, ...] = ()
) -> tuple[list[str], list[dict[str, Any]]]:
    """The size and paint of each class, as lines for people and as records for JSON."""
    lines, records, names = [], [], {segment.value: segment.name for segment in segments}
    cell, unit = _cell(geometry)
    for value, count in zip(*(column.tolist() for column in np.unique(labels, return_counts=True)), strict=True):
        if value >= 0:
            paint = "#{:02x}{:02x}{:02x}".format(*colours[value]) if value in colours else None
            name, size = names.get(value), cell and count * cell
            records.append({"label": value, "sites": count, "size": size, "unit": unit, "paint": paint, "name": name})
            known = printable(", ".join(filter(None, [name, paint])))
            line = f"label {value}{f' ({known})' if known else ''}: {count:,} sites, {count / labels.size:.1%}"
            lines.append(f"{line}, {size:,.6g} {unit or 'in the units of the spacing'}" if size else line)
    return lines, records


def _cell(geometry: Geometry) -> tuple[float | None, str | None]:
    """The area or volume of one site, and its unit. A series has none, since its frames would add up."""
    if geometry.spacing is None or "t" in geometry.axes:
        return None, None
    size, ndim = math.prod(geometry.spacing), len(geometry.spacing)
    if geometry.affine is not None:  # a tilted gantry shears the voxels
        steps = geometry.affine[:3, :3]
        size *= abs(float(np.linalg.det(steps / np.linalg.norm(steps, axis=0))))
    if ndim == 3 and geometry.unit in ("mm", "cm"):
        return size * unit_ratio(geometry.unit, "cm") ** 3, "ml"
    return size, geometry.unit and f"{geometry.unit}^{ndim}"


def doubt(confidence: Array, geometry: Geometry) -> tuple[str, dict[str, Any]]:
    """How many sites are unsure, and the one with the most doubt around it, as a line and as a record."""
    from scipy.ndimage import uniform_filter

    unsure = confidence < _UNSURE
    if not (count := int(np.count_nonzero(unsure))):
        return "unsure: no sites", {"sites": 0, "at": None}
    density = uniform_filter((1 - confidence) * unsure, _BRUSH, mode="constant") * unsure
    at = [int(i) for i in np.unravel_index(density.argmax(), density.shape)]
    named = (f"{geometry.axes[axis]}={at[axis]}" for axis in geometry.order(X_FIRST))
    place = f"index {at}" if "?" in geometry.axes else ", ".join(named)
    return f"unsure: {count:,} sites, most densely around {place}", {"sites": count, "at": at}
