"""`stereo`, finished for use: a left-right check, occlusions filled from behind, and fractions of a pixel."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from minergy._arrays import Array
from minergy._jit import inline, kernel
from minergy.errors import InputError
from minergy.solvers import Result
from minergy.topology import Grid
from minergy.vision.geometry.contrast import contrast_weights
from minergy.vision.stereo_matching.census import MatchCosts, Matching
from minergy.vision.stereo_matching.occlusions import check_left_right
from minergy.vision.stereo_matching.stereo import CAP, as_range, checked_cap, checked_pair, lazy_model, match
from minergy.vision.stereo_matching.subpixel import refined
from minergy.vision.task import check_options, relabelled, require_room

_BYTES_PER_PIXEL = 56  # of the planes that the check and the refinement hold at one time
# The blur along the rows makes adjacent columns alike, so the census spreads out.
_MATCHING = Matching(colour_gain=280, columns=(-3, -1, 0, 1, 3), aligns=True)
_EDGE_FLOOR, _EDGE_STEEPNESS = 0.16, 2.0
_BETWEEN_ROWS = 0.5  # of the smoothness; floors and ceilings change their disparity from row to row


@dataclass(frozen=True, eq=False)
class DisparityMap:
    """What `disparity` found for each pixel of the left picture.

    Attributes
    ----------
    values : the disparities in pixels, as float32. Every pixel has one.
    occluded : true where the right picture does not show the pixel, so that its value is that of the surface behind.
    result : the `Result` of the matching, whose labels are the whole disparities that `values` came from.
    """

    values: Array
    occluded: Array
    result: Result


def disparity(
    left: ArrayLike,
    right: ArrayLike,
    disparities: int | range,
    *,
    smoothness: float = 12,
    cap: int | None = CAP,
    exact: bool = False,
    channel_axis: int = -1,
    **options: Any,
) -> DisparityMap:
    """Match a rectified pair in fractions of a pixel, and find what the right picture does not show.

    Both pictures are first blurred a little along their rows, since the fixed pattern of a sensor's columns would
    favour even disparities. Rows that rectification has left up to a pixel apart are aligned.

    Parameters
    ----------
    left, right, cap, exact, channel_axis, **options : as in `stereo`.
    disparities : their number N, for 0 to N - 1; or a `range` without a step, which may be negative. Nearer things
        must have the larger ones, so `left` must be from the camera on the left.
    smoothness : as in `stereo`, between the pixels of a row. Between rows it counts half.

    Examples
    --------
    >>> scene = np.random.default_rng(0).random((20, 64))
    >>> found = disparity(scene[:, :-4], 0.7 * scene[:, 3:-1] + 0.3 * scene[:, 4:], 8)
    >>> round(float(np.median(found.values)), 1), found.occluded[0, :5].tolist()
    (3.3, [True, True, True, False, False])
    """
    run, shifts = check_options(options), as_range(disparities)
    if len(shifts) > 1 and shifts.step > 1:
        raise InputError(
            f"disparities is {shifts}, but fractions of a pixel and occlusions need every whole disparity; "
            "leave out the step, or call stereo"
        )
    one, other = map(_blurred_along_rows, checked_pair(left, right, channel_axis))
    with run.reserve(one.nbytes + other.nbytes, "the blurred pictures"):
        model = lazy_model(one, other, shifts, smoothness, checked_cap(cap, exact), run, _MATCHING, _edge_weights)
    del one, other
    costs = model.unary
    assert isinstance(costs, MatchCosts)
    require_room(run, costs.nbytes + _BYTES_PER_PIXEL * model.topology.size, "refining the disparities")
    result = match(model, exact, options, run)
    paid, result = costs.chosen(np.s_[:, :], result.labels), relabelled(result, np.array(shifts))
    filled, occluded = check_left_right(result.labels, paid, costs.pair.colours, shifts)
    return DisparityMap(np.clip(refined(costs.pair.colours, filled, occluded), shifts[0], shifts[-1]), occluded, result)


def _edge_weights(planes: Array, grid: Grid, smoothness: float) -> Array:
    """From a blurred picture, in which noise and fine texture do not pass for the borders of objects."""
    _blur(planes, np.empty(grid.shape[1] + 4, np.float32), blurred := np.empty_like(planes[:, 0]))
    full = smoothness * np.where(grid.offsets[:, 0], _BETWEEN_ROWS, 1)
    return contrast_weights(blurred, grid, full, _EDGE_FLOOR, _EDGE_STEEPNESS)


@inline
def _binomial(a: Any, b: Any, c: Any, d: Any, e: Any) -> Any:
    return (a + e + np.float32(4) * (b + d) + np.float32(6) * c) * np.float32(1 / 16)


@kernel
def _blur(planes: Array, line: Array, out: Array) -> None:
    """The left picture of (channels, 2, height, width) planes. `line` is room for a row and four more pixels."""
    channels, height, width = out.shape
    for channel in range(channels):
        plane = planes[channel, 0]
        for y in range(height):
            a, b, c = plane[max(y - 2, 0)], plane[max(y - 1, 0)], plane[y]
            d, e = plane[min(y + 1, height - 1)], plane[min(y + 2, height - 1)]
            for x in range(width):
                line[x + 2] = _binomial(a[x], b[x], c[x], d[x], e[x])
            line[0] = line[1] = line[2]
            line[-1] = line[-2] = line[-3]
            for x in range(width):
                out[channel, y, x] = _binomial(line[x], line[x + 1], line[x + 2], line[x + 3], line[x + 4])


def _blurred_along_rows(picture: Array) -> Array:
    """Under the weights 1, 2, 1. Sums of bytes stay integers, on which the costs are quicker to compute."""
    is_bytes = picture.dtype == np.uint8
    quarters: Array = picture.astype(np.uint16, order="C") if is_bytes else picture / np.float32(4)
    padded = np.pad(quarters, ((0, 0), (0, 0), (1, 1)), "edge")
    return np.asarray(padded[..., :-2] + padded[..., 2:] + 2 * quarters)
