"""Stereo: the disparity of each pixel of the left picture of a rectified pair.

A match costs its difference in colour, up to a limit, plus the number of neighbours whose order of brightness it
changes. The first is sharp at object borders. The second does not depend on exposure, so its best matches serve to
equalise the two pictures first. Neighbouring disparities pay a truncated linear cost, which is lower where the left
picture has contrast.

Zabih and Woodfill, "Non-parametric local transforms for computing visual correspondence", ECCV 1994;
Boykov, Veksler and Zabih, "Fast approximate energy minimization via graph cuts", PAMI 2001.
"""

from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from minergy._arrays import Array, as_indices
from minergy._jit import inline, kernel
from minergy._run import require_memory
from minergy._survey import Extent
from minergy.errors import InputError
from minergy.model import Computed, Linear, Model
from minergy.solvers import Result, minimize
from minergy.solvers.base import Solver
from minergy.solvers.table import SOLVERS
from minergy.topology import Grid
from minergy.vision.contrast import contrast_weights
from minergy.vision.pixels import BLOCK, as_picture, normalised, sample_sites
from minergy.vision.task import check_count, check_options, check_setting, memory_left, relabelled
from minergy.vision.tiles import Tiles, working_bytes

_RADIUS = 2  # of the census window, whose 24 comparisons cost 1 each
_COLOUR_GAIN, _COLOUR_LIMIT = 200, 12  # the cost of a difference over the whole range of values, and its limit
_UNSEEN = 17  # a match outside the right picture: worse than a good one, better than a wrong one
_EDGE_FLOOR, _CAP = 0.2, 4
_TONES, _MATCHES_PER_TONE = 16, 16  # the medians that a line is fitted through, and the fewest matches behind each
_DISTINCT = 2.0  # tones nearer than this, in units of cost, say nothing about a gain


class _Pair(NamedTuple):
    """Both pictures: (channels, 2, height, width) colours in units of cost, and (2, height, width) census codes."""

    colours: Array
    codes: Array


class _Volume(Computed):
    """The costs of all matches. Knowing their range spares the model a pass over them."""

    extent = Extent(0, _COLOUR_LIMIT + (2 * _RADIUS + 1) ** 2 - 1)


def stereo(
    left: ArrayLike,
    right: ArrayLike,
    disparities: int | range,
    *,
    smoothness: float = 14,
    cap: int | None = _CAP,
    exact: bool = False,
    channel_axis: int = -1,
    **options: Any,
) -> Result:
    """Match a rectified pair of pictures: pixel (y, x) of `left` shows what pixel (y, x - d) of `right` does.

    Parameters
    ----------
    left, right : grey or colour pictures of one shape, of any real type.
    disparities : their number N, for 0 to N - 1; or a `range`, which may be negative.
    smoothness : the cost of a step of one disparity between neighbours of like colour. A perfect match costs 0,
        and the worst 36.
    cap : the step beyond which a jump costs no more. None makes the energy convex.
    exact : find the global optimum of the energy without a cap.
    channel_axis : the axis of channels, if the pictures have three axes.
    **options : `solver`, `tolerance`, `time_limit`, `memory_limit`, `threads` and `callback`, as in `minimize`.
        A pair that is too large for `memory_limit` is matched in tiles, or if `exact` in windows.

    Returns
    -------
    A `Result` whose labels are the disparities d.

    Examples
    --------
    >>> scene = np.random.default_rng(0).random((20, 33))
    >>> np.unique(stereo(scene[:, :-3], scene[:, 3:], 8).labels).tolist()
    [3]
    """
    run = check_options(options)
    if exact:
        if cap not in (None, _CAP):
            raise InputError(f"cap is {cap!r}, but the exact optimum is that of the energy without a cap; leave it out")
        cap, options["tolerance"] = None, 0
    shifts, limit = _as_range(disparities), options.get("memory_limit")
    model, held = _lazy_model(left, right, shifts, smoothness, cap, channel_axis, limit)
    room, size = memory_left(limit, held), model.topology.size
    solver = options.get("solver", "auto")
    solver = SOLVERS[solver]() if isinstance(solver, str) and solver in SOLVERS else solver
    if room is None or size * (working_bytes(len(shifts)) + 2 * len(shifts)) <= room:
        model, room = _in_memory(model), memory_left(limit, 2 * size * len(shifts) + 8 * size)
    elif isinstance(solver, Solver) and not solver.exact:
        if solver.name != "auto":
            options["solver"] = Tiles(solver)
        elif len(shifts) > 2 and not (cap is None and options.get("tolerance") == 0):  # else `auto` is exact
            options["solver"] = Tiles()
    options |= {"memory_limit": room, "time_limit": run.time_left}
    return relabelled(minimize(model, **options), np.array(shifts))


def stereo_model(
    left: ArrayLike,
    right: ArrayLike,
    disparities: int | range,
    *,
    smoothness: float = 14,
    cap: int | None = _CAP,
    channel_axis: int = -1,
) -> Model:
    """The integer model that `stereo` minimises, from the same arguments. Label i stands for the i-th disparity."""
    return _in_memory(_lazy_model(left, right, _as_range(disparities), smoothness, cap, channel_axis, None)[0])


def _lazy_model(
    left: ArrayLike,
    right: ArrayLike,
    shifts: range,
    smoothness: float,
    cap: int | None,
    channel_axis: int,
    limit: float | None,
) -> tuple[Model, int]:
    """The model with costs that are computed on demand, and the bytes that it holds."""
    check_setting(smoothness, "smoothness")
    if cap is not None:
        check_count(cap, "cap", 1, 2**31)
    one, other = as_picture(left, "left", channel_axis), as_picture(right, "right", channel_axis)
    if one.shape != other.shape:
        raise InputError(f"left has shape {np.shape(left)}, but right has shape {np.shape(right)}; they must agree")
    grid = Grid(one.shape[1:])
    if (farthest := max(-shifts[0], shifts[-1])) >= grid.shape[1]:
        raise InputError(f"disparities reach {farthest}, but the pictures are only {grid.shape[1]} pixels wide")
    needed = grid.size * (len(one) * (8 + max(2 * one.itemsize, 2 * other.itemsize, 4)) + 32)
    memory_left(limit, needed, f"preparing {grid.size:,} pixels")

    planes = normalised(np.stack([one, other], axis=1))
    weights = contrast_weights(np.ascontiguousarray(planes[:, 0]), grid, np.full(2, float(smoothness)), _EDGE_FLOOR)
    planes *= np.float32(_COLOUR_GAIN / len(planes))
    pair = _Pair(planes, np.stack([_census(picture.sum(axis=0, dtype=np.float64)) for picture in (one, other)]))
    _match_exposure(pair, np.array(shifts))
    volume = _Volume((*grid.shape, len(shifts)), np.int16, partial(_costs, pair, np.array(shifts)))
    return Model(grid, volume, Linear(cap), weights), grid.size * 8 * (len(one) + 1) + weights.nbytes


def _match_exposure(pair: _Pair, shifts: Array) -> None:
    """Undo the right picture's gain and offset in place. In a smooth sky they would look like a large disparity."""
    y, x, there = _surest_matches(pair.codes, shifts)
    if len(x) < _TONES * _MATCHES_PER_TONE:
        return
    (height, width), (dy, dx) = pair.codes.shape[1:], np.indices((3, 3)).reshape(2, -1, 1) - 1
    patches = [(y + dy).clip(0, height - 1) * width + (column + dx).clip(0, width - 1) for column in (x, there)]
    for left, right in pair.colours:
        wanted, found = left.take(patches[0]).mean(axis=0), right.take(patches[1]).mean(axis=0)
        groups = np.argsort(wanted + found, kind="stable")[: len(x) // _TONES * _TONES].reshape(_TONES, -1)
        tones, errors = np.median(np.stack([found, wanted - found])[:, groups], axis=-1)
        rises, runs = np.subtract.outer(errors, errors), np.subtract.outer(tones, tones)
        gain = np.median(rises[apart] / runs[apart]) if (apart := runs > _DISTINCT).any() else np.float32(0)
        right *= 1 + gain
        right += np.median(errors - gain * tones)


def _surest_matches(codes: Array, shifts: Array) -> tuple[Array, Array, Array]:
    """The row and both columns of the quarter of a sample that the census alone matches best."""
    height, width = codes.shape[1:]
    y, x = np.divmod(sample_sites(height * width), width)
    textured = codes[0, y, x] != 0  # what is burnt out matches anywhere
    y, x = y[textured], x[textured]
    own, there, fewest = codes[0, y, x], np.zeros_like(x), np.full(len(x), 255, np.uint8)
    for shift in shifts:
        columns = (x - shift).clip(0, width - 1)
        changes = np.bitwise_count(own ^ codes[1].take(y * width + columns))
        there, fewest = np.where(changes < fewest, columns, there), np.minimum(changes, fewest)
    best = np.argsort(fewest, kind="stable")[: len(x) // 4]
    return y[best], x[best], there[best]


def _in_memory(model: Model) -> Model:
    size, count = model.topology.size, model.n_labels
    require_memory(2 * size * count, f"without a memory_limit, matching {size:,} pixels at {count} disparities")
    unary = np.empty(model.unary.shape, np.int16)
    for window in model.topology.site_blocks(max(16 * BLOCK // count, 1)):
        unary[window] = model.unary[window]
    return model.replace(unary=unary)


def _costs(pair: _Pair, shifts: Array, window: tuple[slice, ...]) -> Array:
    costs = np.empty([span.stop - span.start for span in window], np.int16)
    _match(pair, window[0].start, window[1].start, shifts[window[2]], costs)
    return costs


def _as_range(disparities: Any) -> range:
    if isinstance(disparities, (int, Integral)):
        shifts = range(int(disparities))
    elif isinstance(disparities, range):
        shifts = disparities
    else:
        # A pair such as (0, 64) could mean two disparities, or a range with or without its end.
        listed = as_indices(disparities, "disparities", -(2**31), 2**31).astype(np.int64)
        consecutive = listed.ndim == 1 and listed.size and (np.diff(listed) == 1).all()
        shifts = range(listed[0], listed[-1] + 1) if consecutive else range(0)
    if not shifts or shifts.step < 0:
        raise InputError(f"disparities is {disparities!r:.60}; pass their number, or a rising range(first, last + 1)")
    return shifts


def _census(grey: Array) -> Array:
    """One bit for each neighbour in the window: whether it is darker than the centre."""
    padded, codes = np.pad(grey, _RADIUS, mode="edge"), np.zeros(grey.shape, np.uint32)
    for dy, dx in np.ndindex(2 * _RADIUS + 1, 2 * _RADIUS + 1):
        codes += codes
        codes += padded[dy : dy + grey.shape[0], dx : dx + grey.shape[1]] < grey
    return codes


@inline
def _ones(word: Any) -> Any:
    """The number of set bits, in the form that LLVM turns into one instruction."""
    count = 0
    while word:
        word &= word - 1
        count += 1
    return count


@kernel
def _match(pair: _Pair, top: int, left: int, shifts: Array, costs: Array) -> None:
    """The costs of a window whose first pixel is (top, left)."""
    (channels, _, _, width), colours, codes = pair.colours.shape, pair.colours, pair.codes
    for row in range(np.uint64(costs.shape[0])):
        for column in range(np.uint64(costs.shape[1])):
            y, x = row + np.uint64(top), column + np.uint64(left)
            for label in range(np.uint64(len(shifts))):
                there = np.uint64(np.int64(x) - shifts[label])  # a negative column wraps round to beyond the width
                if there < np.uint64(width):
                    difference = np.float32(0.5)
                    for c in range(np.uint64(channels)):
                        difference += abs(colours[c, 0, y, x] - colours[c, 1, y, there])
                    changes = _ones(np.int64(codes[0, y, x] ^ codes[1, y, there]))
                    costs[row, column, label] = min(int(difference), _COLOUR_LIMIT) + changes
                else:
                    costs[row, column, label] = _UNSEEN
