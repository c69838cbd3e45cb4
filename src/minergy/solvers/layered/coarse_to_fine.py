"""`coarse-to-fine`: the optimum of a submodular energy from a layered graph with a few intervals of labels per site.

Invariant: an interval costs the least that its labels do, so each cut is a lower bound. The chosen intervals are
halved until only single labels are chosen, and that cut is optimal.

A convex prior needs no list of arcs (`implicit_graph.py`). Its rounds are also not cut to the end: wide intervals tie
often, which makes those cuts the hardest, while message passing soon tells which intervals to halve. Only when it has
nothing more to tell is its flow completed. All other models are cut in every round (`refinement.py`).

Raphael, "Coarse-to-fine dynamic programming", 2001.
"""

import math
from collections.abc import Generator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from minergy._arrays import Array
from minergy._run import Run
from minergy.errors import TooLargeError
from minergy.model import Model
from minergy.solvers.base import Job, Step, Steps
from minergy.solvers.common import is_negligible, largest_cost
from minergy.solvers.layered.base import SubmodularSolver, final_step, just_below
from minergy.solvers.layered.cells import label_ranges
from minergy.solvers.layered.implicit_graph import ImplicitFormat, ImplicitGraph, implicit_format
from minergy.solvers.layered.ishikawa_graph import LayeredGraph, graph_bytes
from minergy.solvers.layered.messages import Doubt
from minergy.solvers.layered.refinement import Refinement, expected_heights
from minergy.solvers.layered.solver import Layered
from minergy.solvers.layered.windows import Windows
from minergy.solvers.mincut.cut import safe_bound

_MARGIN = 1.5  # a cell is nearly chosen within the cost of stepping so far from all neighbours
_STALLED = 3e-8  # the share of its gain so far by which the bound rises in the last sweep before a cut
_FEW_DOUBTS, _SWEEPS = 1e-3, 4  # halving costs as much as a sweep, so such a share of the sites waits for so many
_PASSES = 5  # times 100 more than the side of a square of all sites; pictures need about a fifth of that
_SMALL = 2**20  # bytes of a graph that is not worth handing over


@dataclass(frozen=True)
class CoarseToFine(SubmodularSolver):
    """Exact for submodular energies. It saves memory, not time, and most with many labels and a prior that bends.

    Each round gives a bound and a labelling. If the graph outgrows `memory_limit`, it goes on inside `Windows`. If it
    outgrows that of `Layered`, as with few labels, that solver takes over. The result names what ran.

    Parameters
    ----------
    always : group the labels even where that takes more memory than `Layered`.
    """

    name: ClassVar[str] = "coarse-to-fine"
    always: bool = False

    def ordered_steps(self, model: Model, job: Job) -> Steps:
        form, most = implicit_format(model), math.inf if self.always else max(Layered().cost(model)[0], _SMALL)
        is_capped = most < job.run.memory_left
        windows = Windows(coarse=form is None)  # plain windows are smaller than listed arcs, and faster
        has_answer = False
        try:
            for step in _rounds(model, form, Run(job.run.threads, memory_limit=most) if is_capped else job.run):
                has_answer |= step is not None and step.scored
                yield step
            return
        except TooLargeError:
            if has_answer and not is_capped:  # only rounding is left, which is no reason to refuse the model
                return
            if not is_capped and (job.run.memory_limit is None or windows.obstacle(model)):
                raise
        if is_capped:
            yield Step(solver=Layered.name)
        yield from (Layered() if is_capped else windows).ordered_steps(model, job)


def _rounds(model: Model, form: ImplicitFormat | None, run: Run) -> Steps:
    low, high = label_ranges(model)
    run.reserve(_coarse_bytes(model, form, low, high), "the coarse graph").release()  # to refuse before any round
    yield Step(solver=CoarseToFine.name)
    if form is None or not (yield from _without_arcs(model, form, low, high, run)):
        yield from _with_arcs(model, low, high, run)


def _without_arcs(
    model: Model, form: ImplicitFormat, low: Array, high: Array, run: Run
) -> Generator[Step | None, None, bool]:
    """Says whether the optimum was proven.

    That fails where huge weights leave small floats no digits, or where the flow moves in tiny amounts, as under a
    stiff prior on a random graph.
    """
    graph = ImplicitGraph(model, form, low, high, run)
    for step in _halve_until_exact(graph, model):
        yield step
        if graph.passes > _PASSES * (100 + math.sqrt(model.topology.size)):
            return False
    labels, error = graph.labels, 0.0
    if not form.is_exact:
        energy = model.score(model.masked(labels))
        error = abs(energy - graph.bound(graph.gain))
        if not is_negligible(error + _cancellation(model), model, labels, energy):
            bound = safe_bound(model, energy, error + _cancellation(model))
            yield Step(labels, energy, just_below(model, bound), scored=True)
            return False
    yield (last := final_step(model, labels, error))
    return last.optimal


def _halve_until_exact(graph: ImplicitGraph, model: Model) -> Steps:
    cuts, gain, sweeps = 0, 0, 1
    yield from graph.halve()
    while True:
        # Halving the cells that are nearly chosen spares cuts. Each cut that chooses a wide cell makes that bolder.
        for _ in range(sweeps):
            yield from graph.pass_messages(Doubt(_MARGIN * (1 + cuts), int((5 + cuts) * math.log2(model.n_labels))))
        before, gain = gain, graph.gain
        yield Step(graph.labels, bound=just_below(model, safe_bound(model, graph.bound(gain), _cancellation(model))))
        if not graph.doubts and gain - before <= sweeps * _STALLED * gain:
            yield from graph.cut()
            if not graph.doubts:
                return
            cuts += 1
        sweeps = _SWEEPS if graph.doubts < _FEW_DOUBTS * model.topology.size else 1
        if graph.doubts:
            yield from graph.halve()


def _with_arcs(model: Model, low: Array, high: Array, run: Run) -> Steps:
    refinement = Refinement(LayeredGraph(model, run), low, high, coarse=True)
    while True:
        yield from refinement.choose()
        labels, value = refinement.labels.astype(low.dtype).reshape(low.shape), refinement.value
        if not refinement.refine():
            yield final_step(model, labels, refinement.error)
            return
        yield Step(labels, bound=just_below(model, safe_bound(model, value, refinement.error + _cancellation(model))))


def _cancellation(model: Model) -> float:
    """What a bound can gain by rounding, where it starts from negative costs and climbs back."""
    return 2.0**-50 * model.topology.size * max(-model.unary_extent.low, 0) * isinstance(largest_cost(model), float)


def _coarse_bytes(model: Model, form: ImplicitFormat | None, low: Array, high: Array) -> float:
    """The memory that the graph typically comes to."""
    sites, edges = model.topology.size, math.prod(model.topology.edge_shape)
    height = float(expected_heights(np.mean(high - low)))
    if form is not None:
        return form.bytes(model, sites * (height + 1), 2 * edges * (height + 1))
    return graph_bytes(sites, edges, sites * height, edges * height**2)
