"""Total-variation denoising of real values: the minimum of sum (x - image)² / 2 + weight * (variation of x).

The isotropic variation is the sum of the gradient's length, and is minimised by the continuous solver's iteration.
The variation on a graph is the sum of |x_p - x_q| over the edges. Its level sets are minimum cuts, so one
parametric cut gives the exact minimiser. On a grid, `plateaus.py` spares most sites that cut. On a line the two
variations are the same, and have a direct method.

Chambolle and Darbon, "On total variation minimization and surface evolution using parametric maximum flows", 2009.
"""

import math
from collections.abc import Generator, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from minergy._arrays import Array, as_numbers, check_shape, refuse
from minergy._finish import finish
from minergy._run import Progress, Run, Status, check_amount
from minergy._survey import survey
from minergy.errors import InputError
from minergy.flow.parametric import EVERY_LEVEL, thresholds
from minergy.model.costs import BLOCK
from minergy.model.terms.perimeter import axis_windows, check_grid
from minergy.solvers.continuous.rof import Smoothing
from minergy.solvers.result import Result
from minergy.topology import Grid, Topology
from minergy.topology.base import check_topology
from minergy.vision.denoising.plateaus import plateaus
from minergy.vision.denoising.tv_line import BYTES_PER_SITE, resolves, smooth_line
from minergy.vision.images import move_axis, refuse_ambiguous
from minergy.vision.no_data import content_beside_no_data, without_no_data

TOLERANCE = 1e-3
_PULL = 16  # weights; the neighbours move a site by less than half as much
_LARGEST = 1e150  # squares must stay finite


def denoise_tv(
    image: ArrayLike,
    weight: ArrayLike,
    *,
    isotropic: bool | None = None,
    topology: Topology | None = None,
    spacing: ArrayLike | None = None,
    channel_axis: int | None = None,
    mask: ArrayLike | None = None,
    known: ArrayLike | None = None,
    tolerance: float = TOLERANCE,
    threads: int | None = None,
) -> Array:
    """Minimise sum (x - image)² / 2 + weight * (total variation of x) over real values.

    Parameters
    ----------
    image : a value per site, of any real type. Integers are not rescaled.
    weight : in the units of the image. For the exact kind it may also be one value per edge.
    isotropic : True measures the length of the gradient, in one to three dimensions, to within `tolerance`. False
        sums |x_p - x_q| over the edges, exactly. By default True, unless there is a `topology`.
    topology : a `Grid` or a `Graph`. By default the image's grid, with neighbours along the axes.
    spacing : without `topology`, the size of a pixel along each axis. Differences are divided by it.
    channel_axis : the image's axis of channels, which are treated separately.
    mask : without `topology`, the sites that take part. The others keep their values, whatever those are.
    known : sites where it is false are filled in from their neighbours, whatever they hold.
    tolerance : for the isotropic kind, how far above its minimum the objective may stay, as a share.
    threads : all cores by default. The result does not depend on it.

    Returns
    -------
    An array in the image's shape: float32 if the image is, and otherwise float64.

    Examples
    --------
    >>> denoise_tv([0, 2, 10, 8], 2, isotropic=False).tolist()
    [2.0, 2.0, 8.0, 8.0]
    """
    run = Run(threads)
    check_amount(tolerance, "tolerance", "a relative gap")
    pixels = as_numbers(image, "image")
    shape = _planes(pixels, channel_axis).shape[1:]
    isotropic = topology is None if isotropic is None else isotropic
    if topology is None:
        if channel_axis is None and spacing is None and mask is None and shape[-1:] > (1,):
            refuse_ambiguous(shape)
        topology = Grid(shape, spacing=spacing, mask=mask)
    elif spacing is not None or mask is not None:
        raise InputError("spacing and mask belong to the topology; pass them to Grid, or leave out topology")
    problem = Variation(topology, pixels, weight, isotropic, channel_axis, known, spacing is not None)
    finish(problem.solve(tolerance, run))
    return problem.values


def _planes(array: Array, channel_axis: int | None) -> Array:
    return array[None] if channel_axis is None else move_axis(array, channel_axis, 0, "channel_axis")


class Variation:
    """A checked denoising problem. `values` holds the answer once `solve` has ended or been closed."""

    def __init__(
        self,
        topology: Topology,
        image: Array,
        weight: ArrayLike,
        isotropic: bool,
        channel_axis: int | None,
        known: ArrayLike | None,
        per_length: bool = False,
    ) -> None:
        check_topology(topology)
        self.topology, self.isotropic, self.planes = topology, isotropic, _planes(image, channel_axis)
        if self.planes.shape[1:] != topology.shape:
            raise InputError(
                f"image has shape {image.shape}, but topology has shape {topology.shape}; check channel_axis"
            )
        if isotropic:
            if not isinstance(topology, Grid):
                raise InputError("a Graph has no isotropic variation; pass isotropic=False")
            check_grid(topology, "the isotropic variation is")
        self.weight = self._checked_weight(weight, per_length)
        self.seen, self.holes = topology.mask, None
        if known is not None:
            given = as_numbers(known, "known")
            check_shape(given, "known", topology.shape)
            refuse(given != given, given, "known", "it must be true or false")
            inside = _or_all(topology.mask)
            if ((given == 0) & inside).any():
                self.seen, self.holes = (given != 0) & inside, (given == 0) & inside
                if not self.seen.any():
                    raise InputError("known is false everywhere; it must be true where the image is known")
        if image.dtype.kind == "f" and not _is_moderate(image):
            bad = ~(np.abs(image) < np.float64(_LARGEST))
            _planes(bad, channel_axis)[...] &= _or_all(self.seen)
            refuse(bad, image, "image", f"it must be finite and below {_LARGEST:g}, or marked false in known")
        self.values = np.empty(image.shape, np.float32 if image.dtype == np.float32 else np.float64)
        self.outs = _planes(self.values, channel_axis)
        self.bounds: list[float] | None = None
        self.solver = "continuous" if isotropic else "parametric"

    def _checked_weight(self, weight: ArrayLike, per_length: bool) -> Array:
        topology, values = self.topology, as_numbers(weight, "weight").astype(np.float64)
        if self.isotropic and values.ndim:
            raise InputError(f"weight has shape {values.shape}; pass a scalar, or isotropic=False for one per edge")
        check_shape(values, "weight", (), topology.edge_shape)
        values = np.where(topology.edge_mask(), values, 0) if values.ndim else values
        refuse(~((values >= 0) & (values < np.inf)), values, "weight", "it must be finite, and 0 or more")
        if per_length and isinstance(topology, Grid) and not self.isotropic:
            sides = np.reshape(topology.spacing, (-1, *[1] * topology.ndim))
            return np.broadcast_to(values / sides, topology.edge_shape)
        return values

    def solve(self, tolerance: float, run: Run) -> Generator[None, None, None]:
        """Work through the channels. If closed early, it leaves estimates, with a typical value in any holes."""
        done = 0
        try:
            while done < len(self.planes) and self.topology.size and (self.seen is None or self.seen.any()):
                plane, out = self.planes[done], self.outs[done]
                done += 1
                if self._is_line() and (not self.weight.ndim or resolves(plane, self.weight[0, :-1])):
                    yield from self._line(plane, out, run)
                elif self.isotropic:
                    yield from self._smooth(plane, out, tolerance, run)
                else:
                    yield from self._cut(plane, out, run)
        finally:
            for plane, out in zip(self.planes[done:], self.outs[done:], strict=True):
                self._guess(plane, out)

    def _guess(self, plane: Array, out: Array) -> None:
        out[...] = plane
        if self.holes is not None:
            out[self.holes] = np.median(plane[self.seen])

    def _is_line(self) -> bool:
        grid = self.topology
        if not isinstance(grid, Grid) or grid.ndim > 1 or self.seen is not None:
            return False
        return self.isotropic or grid.offsets.tolist() == [[1]]

    def _line(self, plane: Array, out: Array, run: Run) -> Iterator[None]:
        assert isinstance(self.topology, Grid)
        with run.reserve(BYTES_PER_SITE * plane.size, "denoising"):
            self._guess(plane, out)
            weight = self.weight / self.topology.spacing[0] if self.isotropic else self.weight
            values = np.ascontiguousarray(out, np.float64)  # usually no copy; fresh pages cost as much as the work
            yield from smooth_line(values, weight[0, :-1] if weight.ndim else weight)
            out[...] = values

    def _smooth(self, plane: Array, out: Array, tolerance: float, run: Run) -> Iterator[None]:
        """The steps and the tolerance follow the image's range, so a no-data value is first moved near the content."""
        assert isinstance(self.topology, Grid)
        weight, nearer = float(self.weight), plane
        if (content := content_beside_no_data(self._known(plane))) is not None:
            low, high = float(content.low), float(content.high)
            margin = high - low + _PULL * weight / min(self.topology.spacing)
            nearer = np.clip(plane.astype(out.dtype), low - margin, high + margin)
        smoothing = Smoothing(self.topology, nearer, weight, self.holes, run, out)
        try:
            yield from smoothing.descend(tolerance)
        finally:
            smoothing.finish()
            if content is not None:
                marked = content.lacks(plane) & _or_all(self.seen)
                out[marked] += plane[marked] - nearer[marked]
                np.copyto(out, plane, "unsafe", where=False if self.topology.mask is None else ~self.topology.mask)
            if self.bounds is not None:
                self.bounds.append(smoothing.bound())  # clipping the image raises no optimum

    def _known(self, plane: Array) -> Array:
        return plane if self.seen is None else plane[self.seen]

    def _cut(self, plane: Array, out: Array, run: Run) -> Iterator[None]:
        self._guess(plane, out)
        levels = None
        if isinstance(self.topology, Grid) and self.holes is None:
            self.solver = "plateaus"
            levels = yield from plateaus(self.topology, self.weight, plane, run)
        if levels is None:
            self.solver = "parametric"
            levels = yield from self._cut_whole(plane, run)
        np.copyto(out, levels, "same_kind", where=_or_all(self.topology.mask))

    def _cut_whole(self, plane: Array, run: Run) -> Generator[None, None, Array]:
        balance, slopes, span, weight = plane.astype(np.float64), np.ones(()), EVERY_LEVEL, self.weight
        if self.holes is not None:
            known = plane[self.seen]
            span = float(known.min()), float(known.max())
            balance[self.holes], slopes = 0, 1.0 - self.holes
            if not weight.any():  # holes need some weight to be filled, and this little moves no known site
                weight = np.array((float(np.ptp(without_no_data(known).astype(np.float64))) or 1) * 2.0**-60)
        return (yield from thresholds(self.topology, weight, weight, balance, slopes, run, span))

    def energy(self) -> float:
        """The objective at `values`, in double precision."""
        parts = []
        for plane, out in zip(self.planes, self.outs, strict=True):
            x = np.where(_or_all(self.topology.mask), out.astype(np.float64), 0)
            errors = x - plane if self.seen is None else x[self.seen] - plane[self.seen]
            parts += [np.square(errors).sum() / 2, self._length(x) if self.isotropic else self._jumps(x)]
        return math.fsum(parts)

    def _length(self, x: Array) -> float:
        grid, squares = self.topology, np.zeros_like(x)
        assert isinstance(grid, Grid)
        for axis, side in enumerate(grid.spacing):
            here, there = axis_windows(axis)
            linked = True if grid.mask is None else grid.mask[here] & grid.mask[there]
            squares[here] += np.square((x[there] - x[here]) / side) * linked
        return float(self.weight * np.sqrt(squares).sum())

    def _jumps(self, x: Array) -> float:
        weight = np.broadcast_to(self.weight, self.topology.edge_shape)
        return math.fsum(
            np.sum(weight[block.slots] * abs(x[block.tails] - x[block.heads]), where=_or_all(block.real))
            for block in self.topology.edge_blocks(BLOCK)
        )

    def _rounding_cost(self) -> float:
        """How far above the minimum its rounded values can lie. It matters where they are far from 0 for their range.

        Rounding keeps their order, so it costs half the square of each move. No move is longer than the way back to
        the image, which the site's edges bound.
        """
        share = float(np.finfo(self.values.dtype).eps) + 2.0**-52 * self.topology.size  # a level is a mean
        pull, cost = self.topology.degree * float(self.weight.max(initial=0)), 0.0
        for out in self.outs:
            moves = np.abs(self._known(out), dtype=np.float64) * share
            cost += float(np.square(np.minimum(moves, pull, out=moves), out=moves).sum()) / 2
        return cost

    def result(self, run: Run, tolerance: float) -> Result:
        """Solve within the limits of a run. The labels are `values`, and the energy is the objective."""
        check_amount(tolerance, "tolerance", "a relative gap")
        self.bounds, work = [], self.solve(tolerance, run)
        names: dict[str, None] = {}  # in the order in which they ran
        for _ in work:
            names[self.solver] = None
            if run.interrupts(self.solver):
                work.close()
        name = "+".join(names or [self.solver])
        status: Status = run.interruption or ("converged" if self.isotropic and not self._is_line() else "optimal")
        energy = self.energy()
        precision = 1e-6 if self.values.dtype == np.float32 else 1e-9
        if status == "optimal":
            bound = max(energy * (1 - precision) - self._rounding_cost(), 0.0)
        else:
            bound = min(math.fsum(self.bounds), energy)
        history = (Progress(run.seconds, energy, bound, name),)
        return Result(
            self.values, energy, bound, np.full(self.values.shape, status == "optimal"), status, name, history
        )


def _is_moderate(image: Array) -> bool:
    extent = survey(image)
    return not (extent.invalid or extent.infinite) and extent.magnitude < _LARGEST


def _or_all(mask: Array | None) -> Any:
    return True if mask is None else mask
