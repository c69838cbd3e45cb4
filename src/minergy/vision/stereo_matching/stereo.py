"""Stereo: the disparity of each pixel of the left picture of a rectified pair.

Matches cost what `census.py` says. Neighbouring disparities pay a truncated linear cost, which is lower where the
left picture has contrast.

Boykov, Veksler and Zabih, "Fast approximate energy minimization via graph cuts", PAMI 2001.
"""

from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from minergy._arrays import Array, as_indices
from minergy._run import SERIAL, Run
from minergy.errors import InputError
from minergy.model import Linear, Model
from minergy.solvers import Result
from minergy.solvers.base import Solver
from minergy.solvers.common import check_count
from minergy.solvers.driver import SMALL
from minergy.solvers.registry import SOLVERS
from minergy.topology import Grid
from minergy.vision.geometry.contrast import contrast_weights
from minergy.vision.images import BLOCK, as_picture, normalised, sample_sites
from minergy.vision.no_data import without_no_data
from minergy.vision.stereo_matching.census import PLAIN, MatchCosts, Matching
from minergy.vision.stereo_matching.trws_bp import TrwsBp
from minergy.vision.task import (
    check_options,
    check_setting,
    names_no_solver,
    relabelled,
    require_room,
    wants_quick_answer,
    within_limits,
)
from minergy.vision.tiles import Tiles, working_bytes

_EDGE_FLOOR, CAP = 0.2, 4
_LEAST_SHARE = 1 / 3  # of the range of both pictures that each must span for them to have one scale


def stereo(
    left: ArrayLike,
    right: ArrayLike,
    disparities: int | range,
    *,
    smoothness: float = 12,
    cap: int | None = CAP,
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
        Without `solver` or `tolerance` it makes a few quick passes, which leave a gap of a few percent.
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
    run, shifts = check_options(options), as_range(disparities)
    model = lazy_model(*checked_pair(left, right, channel_axis), shifts, smoothness, checked_cap(cap, exact), run)
    return relabelled(match(model, exact, options, run), np.array(shifts))


def checked_pair(left: ArrayLike, right: ArrayLike, channel_axis: int) -> tuple[Array, Array]:
    """Both pictures as (channels, height, width), without no-data values."""
    one, other = as_picture(left, "left", channel_axis), as_picture(right, "right", channel_axis)
    if one.shape != other.shape:
        raise InputError(f"left has shape {np.shape(left)}, but right has shape {np.shape(right)}; they must agree")
    return without_no_data(one), without_no_data(other)


def checked_cap(cap: int | None, exact: bool) -> int | None:
    """The cap of the energy that is minimised."""
    if exact and cap not in (None, CAP):
        raise InputError(f"cap is {cap!r}, but the exact optimum is that of the energy without a cap; leave it out")
    return None if exact else cap


def match(model: Model, exact: bool, options: dict[str, Any], run: Run) -> Result:
    """Minimise a `lazy_model` within a run that has begun. The labels count the disparities from 0."""
    if exact:
        options["tolerance"] = 0
    size, count = model.topology.size, model.n_labels
    is_easy = count <= 2 or 1 in model.topology.shape or size * count <= SMALL  # `auto` proves these at once
    if is_quick := wants_quick_answer(options) and not is_easy:
        options["solver"] = TrwsBp()

    assert isinstance(model.unary, MatchCosts)
    with run.reserve(model.unary.nbytes, "the pictures"):
        if run.memory_limit is not None and size * (working_bytes(count) + 2 * count + 8) > run.memory_left:
            convex_optimum = model.pairs.distance == Linear() and options.get("tolerance") == 0
            options["solver"] = _for_little_memory(options, auto_is_exact=count <= 2 or convex_optimum)
            return within_limits(model, options, run)
        if is_quick:  # it reads each cost once
            return within_limits(model, options, run)
        model = _in_memory(model, run)
    return within_limits(model, options, run)


def _for_little_memory(options: dict[str, Any], auto_is_exact: bool) -> Any:
    """The solver for costs that do not fit all at once. Exact methods read them by window, and others get tiles."""
    solver = options.get("solver", "auto")
    if names_no_solver(options):
        return solver if auto_is_exact else Tiles()
    solver = SOLVERS[solver]() if isinstance(solver, str) and solver in SOLVERS else solver
    return Tiles(solver) if isinstance(solver, Solver) and not solver.exact else solver


def stereo_model(
    left: ArrayLike,
    right: ArrayLike,
    disparities: int | range,
    *,
    smoothness: float = 12,
    cap: int | None = CAP,
    channel_axis: int = -1,
) -> Model:
    """The integer model that `stereo` minimises, from the same arguments. Label i stands for the i-th disparity."""
    one, other = checked_pair(left, right, channel_axis)
    return _in_memory(lazy_model(one, other, as_range(disparities), smoothness, cap, SERIAL), SERIAL)


def _edge_weights(planes: Array, grid: Grid, smoothness: float) -> Array:
    return contrast_weights(np.ascontiguousarray(planes[:, 0]), grid, np.full(2, smoothness), _EDGE_FLOOR)


def lazy_model(
    one: Array,
    other: Array,
    shifts: range,
    smoothness: float,
    cap: int | None,
    run: Run,
    matching: Matching = PLAIN,
    weigh: Callable[[Array, Grid, float], Array] = _edge_weights,
) -> Model:
    """The model with costs that are computed on demand. `weigh` gives the edges' weights from `_planes`."""
    check_setting(smoothness, "smoothness")
    if cap is not None:
        check_count(cap, "cap", low=1, high=2**31)
    grid = Grid(one.shape[1:])
    if (farthest := max(-shifts[0], shifts[-1])) >= grid.shape[1]:
        raise InputError(f"disparities reach {farthest}, but the pictures are only {grid.shape[1]} pixels wide")
    needed = grid.size * (len(one) * (8 + max(2 * one.itemsize, 2 * other.itemsize, 4)) + 32)
    require_room(run, needed, f"preparing {grid.size:,} pixels")

    planes = _planes(one, other)
    weights = weigh(planes, grid, float(smoothness))
    return Model(grid, MatchCosts(one, other, planes, shifts, matching), Linear(cap), weights)


def _planes(one: Array, other: Array) -> Array:
    """Both pictures as (channels, 2, height, width), with typical values from 0 to 1."""
    if not _share_a_scale(one, other):
        planes = np.empty((len(one), 2, *one.shape[1:]), np.float32)
        for channel, side in np.ndindex(planes.shape[:2]):
            planes[channel, side] = normalised((one, other)[side][channel, None])[0]
        return normalised(planes)
    both = np.empty((len(one), 2, *one.shape[1:]), np.result_type(one, other))  # or channels would stay interleaved
    return normalised(np.stack([one, other], axis=1, out=both))


def _share_a_scale(one: Array, other: Array) -> bool:
    """They do not if, say, one was warped to floats from 0 to 1. No estimate of exposure could then undo the rest.

    Both the typical values and their middle half must say so. A lamp that one camera sees changes only the first, and
    a flat sky only the second.
    """
    sites = np.unravel_index(sample_sites(one[0].size), one.shape[1:])
    ranked = np.sort([picture[len(picture) // 3][sites] for picture in (one, other)]).astype(float) / 2
    for skipped in len(sites[0]) // 50, len(sites[0]) // 4:
        low, high = ranked[:, skipped], ranked[:, -1 - skipped]
        if (high - low).min() >= _LEAST_SHARE * (high.max() - low.min()):
            return True
    return False


def _in_memory(model: Model, run: Run) -> Model:
    size, count = model.topology.size, model.n_labels
    require_room(run, 2 * size * count, f"without a memory_limit, matching {size:,} pixels at {count} disparities")
    unary = np.empty(model.unary.shape, np.int16)
    for window in model.topology.site_blocks(max(16 * BLOCK // count, 1)):
        unary[window] = model.unary[window]
    return model.replace(unary=unary)


def as_range(disparities: Any) -> range:
    """The argument `disparities`, checked."""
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
