"""`coarse-to-fine`: the optimum of a submodular energy from a graph with a few cells of labels per site.

The same scheme bounds energies of real-valued labels as closely as is asked. `refinement.py` has the references.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from minergy._arrays import Array, as_numbers, check_shape, refuse
from minergy._run import Callback, Progress, Run, Status, check_amount
from minergy.errors import InputError, TooLargeError
from minergy.model import Distance, Linear, Model
from minergy.solvers.base import Job, Step
from minergy.solvers.common import ticking
from minergy.solvers.exact.arcs import Cells
from minergy.solvers.exact.columns import Columns, column_bytes
from minergy.solvers.exact.layered import Layered
from minergy.solvers.exact.ranges import label_ranges
from minergy.solvers.exact.refinement import Refinement, expected_heights
from minergy.solvers.exact.stack import FIRST_BAND, stack_bytes, stack_shape
from minergy.solvers.exact.submodular import SubmodularSolver, last_word, safe_bound, unattainable
from minergy.solvers.exact.windows import Windows
from minergy.solvers.result import Result
from minergy.topology.base import Topology, check_topology

_LINEAR = Linear()
_FINEST = 2.0**-40  # of a real-valued cell, relative to its ends


@dataclass(frozen=True)
class CoarseToFine(SubmodularSolver):
    """Exact for submodular energies. It saves memory, not time, and most where the prior is not linear.

    Each round gives a bound and a labelling. If the graph outgrows `memory_limit`, it goes on inside `Windows`.

    Parameters
    ----------
    always : group the labels even where that saves nothing. By default they are left single if their graph is the
        smaller one, as it is for a convex prior on a `Grid` up to some hundreds of labels.
    """

    name: ClassVar[str] = "coarse-to-fine"
    always: bool = False

    def ordered_steps(self, model: Model, job: Job) -> Iterator[Step]:
        low, high = label_ranges(model)
        coarse = self.always or _coarse_bytes(model, low, high) < _stacked_bytes(model, low, high)
        windows = Windows(coarse=coarse)
        try:
            yield from _rounds(model, low, high, job.run) if coarse else Layered().ordered_steps(model, job)
            return
        except TooLargeError:
            if job.run.memory_limit is None or windows.obstacle(model):
                raise
        yield from windows.ordered_steps(model, job)


def _coarse_bytes(model: Model, low: Array, high: Array) -> float:
    sites, edges = model.topology.size, math.prod(model.topology.edge_shape)
    tall = float(expected_heights(np.mean(high - low)))
    return column_bytes(sites, edges, sites * tall, edges * tall**2)


def _stacked_bytes(model: Model, low: Array, high: Array) -> float:
    levels = int(high.max() - low.min())
    shape = stack_shape(model, levels, 2 * FIRST_BAND)
    return math.inf if shape is None else stack_bytes(shape, model.topology.degree // 2, low.size * levels)


def _rounds(model: Model, low: Array, high: Array, run: Run) -> Iterator[Step]:
    run.require_memory(_coarse_bytes(model, low, high), "the coarse graph")
    state = Refinement(model, low, high, run, coarse=True)
    while True:
        yield from ticking(state.choose())
        start, end = state.cells.start[state.chosen], state.cells.end[state.chosen]
        labels = ((start + end) // 2).astype(low.dtype).reshape(low.shape)
        value = state.columns.value(state.cells, state.costs, state.chosen)
        if not state.refine():
            yield last_word(model, labels, state.error)
            return
        yield Step(labels, bound=unattainable(model, safe_bound(model, value, state.error)))


def minimize_real_labels(
    topology: Topology,
    least: Callable[[Array, Array, Array], ArrayLike],
    low: ArrayLike,
    high: ArrayLike,
    pairwise: Distance = _LINEAR,
    weights: ArrayLike = 1,
    *,
    gap: float,
    time_limit: float | None = None,
    memory_limit: float | None = None,
    callback: Callback | None = None,
) -> Result:
    """Minimise any unaries of real-valued labels under a convex prior, to within `gap` of the global optimum.

    Parameters
    ----------
    topology, weights : as in `Model`. Weights are finite and not negative.
    least : `least(sites, start, end)` takes three vectors, and returns for each flat site its least unary cost
        from `start` to `end`. A lower bound will do if it becomes exact as the interval shrinks to a point.
    low, high : the range of the labels; scalars or one value per site.
    pairwise : `Linear()` or `Quadratic()`.
    gap : stop once energy - bound is at most this. A smooth minimum needs about 1 / sqrt(gap) cells a site and as
        many rounds, so ask for no more than you need.
    time_limit, memory_limit, callback : as in `minimize`.

    Returns
    -------
    A `Result` whose labels are floats, NaN outside the mask.

    Examples
    --------
    >>> from minergy import Grid
    >>> data = np.array([0.0, 1.0])
    >>> def least(sites, start, end):
    ...     return (np.clip(data[sites], start, end) - data[sites]) ** 2
    >>> minimize_real_labels(Grid(2), least, 0, 1, weights=0.4, gap=1e-3).labels.round(1).tolist()
    [0.2, 0.8]
    """
    run = Run(None, time_limit, memory_limit, callback)
    check_amount(gap, "gap", "a difference of energies")
    model, cells = _checked(topology, low, high, pairwise, weights)
    columns, inside = Columns(model, run, pairwise.power), np.ones(topology.size, bool)
    inside = inside if topology.mask is None else topology.mask.ravel()

    def costs_of(sites: Array, start: Array, end: Array) -> Array:
        costs, real = np.zeros(len(sites)), inside[sites]
        found = as_numbers(least(sites[real], start[real], end[real]), "the result of least")
        check_shape(found, "the result of least", (int(real.sum()),))
        refuse(~np.isfinite(found), found, "the result of least", "it must be finite")
        costs[real] = found
        return costs

    everyone = np.arange(topology.size)
    costs, chosen, finest = (
        costs_of(everyone, cells.start, cells.end),
        everyone,
        _FINEST * abs(np.r_[cells[1:]]).max(initial=0),
    )
    labels, energy, bound, history = cells.start, math.inf, -math.inf, []
    while True:
        middle = (cells.start[chosen] + cells.end[chosen]) / 2
        value = columns.value(Cells.whole(middle, middle), costs_of(everyone, middle, middle), everyone)
        labels, energy = (middle, value) if value < energy else (labels, energy)
        value = columns.value(cells, costs, chosen)
        bound = min(max(bound, value - columns.error - 2.0**-44 * (abs(value) + abs(costs[chosen]).sum())), energy)
        history.append(Progress(run.seconds, energy, float(bound), CoarseToFine.name))
        sites = np.flatnonzero((cells.end[chosen] - cells.start[chosen] > finest) & inside)
        if energy - bound <= gap or not sites.size:
            break
        split = chosen[sites]
        cells, costs = cells.split(split, middle[sites], middle[sites]), np.insert(costs, split, 0)
        new = ((split + np.arange(len(split)))[:, None] + [0, 1]).ravel()
        costs[new] = costs_of(sites.repeat(2), cells.start[new], cells.end[new])
        if (found := _until_interrupted(columns.cut(cells, costs), run, history[-1])) is None:
            break
        chosen = found
    status: Status = run.interruption or "converged"
    labels = np.where(inside, labels, np.nan).reshape(topology.shape)
    return Result(labels, energy, float(bound), np.zeros(labels.shape, bool), status, CoarseToFine.name, tuple(history))


def _until_interrupted(work: Iterator[None], run: Run, news: Progress) -> Array | None:
    try:
        while not run.interrupts(news.solver, news.energy, news.bound):
            next(work)
    except StopIteration as end:
        return np.asarray(end.value)
    return None


def _checked(
    topology: Topology, low: ArrayLike, high: ArrayLike, pairwise: Distance, weights: ArrayLike
) -> tuple[Model, Cells]:
    """A model that carries the edges, and one cell for each site."""
    check_topology(topology)
    if not isinstance(pairwise, Distance) or pairwise.cap is not None:
        raise InputError(f"pairwise is {pairwise!r:.40}; it must be Linear() or Quadratic(), without a cap")
    model = Model(topology, np.zeros((*topology.shape, 1)), pairwise, weights)
    if model.weights_extent.low < 0 or model.weights_extent.infinite:
        raise InputError("weights holds a negative or infinite value; each must be finite, and 0 or more")
    ends = []
    for given, name in ((low, "low"), (high, "high")):
        values = as_numbers(given, name).astype(np.float64)
        check_shape(values, name, (), topology.shape)
        values = np.where(True if topology.mask is None else topology.mask, np.broadcast_to(values, topology.shape), 0)
        refuse(~np.isfinite(values), values, name, "it must be finite")
        ends.append(values)
    refuse(ends[0] > ends[1], ends[0], "low", "it must not exceed high")
    return model, Cells.whole(*ends)
