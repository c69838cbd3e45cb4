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
from minergy.solvers.common import is_negligible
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
_STALLED = 3e-8  # the share of its gain so far by which the bound rises in the last round before a cut


@dataclass(frozen=True)
class CoarseToFine(SubmodularSolver):
    """Exact for submodular energies. It saves memory, not time, and most with many labels and a prior that bends.

    Each round gives a bound and a labelling. If the graph outgrows `memory_limit`, it goes on inside `Windows`, and
    the result names both.

    Parameters
    ----------
    always : if false, run `Layered` instead where it takes at most four times the memory, since it is mostly
        faster. The result then names that.
    """

    name: ClassVar[str] = "coarse-to-fine"
    always: bool = True

    def ordered_steps(self, model: Model, job: Job) -> Steps:
        low, high = label_ranges(model)
        form = implicit_format(model)
        size = _coarse_bytes(model, form, low, high)
        coarse = self.always or 4 * size < Layered().cost(model)[0]
        windows = Windows(coarse=coarse and form is None)  # plain windows are smaller than listed arcs, and faster
        try:
            if coarse:
                yield Step(solver=self.name)
                job.run.reserve(size, "the coarse graph").release()  # to refuse before any round is spent
                if form is None or not (yield from _without_arcs(model, form, low, high, job.run)):
                    yield from _with_arcs(model, low, high, job.run)
            else:
                yield Step(solver=Layered.name)
                yield from Layered().ordered_steps(model, job)
            return
        except TooLargeError:
            if job.run.memory_limit is None or windows.obstacle(model):
                raise
        yield from windows.ordered_steps(model, job)


def _without_arcs(
    model: Model, form: ImplicitFormat, low: Array, high: Array, run: Run
) -> Generator[Step | None, None, bool]:
    """Says whether the optimum was proven, which fails only where huge weights leave small floats no digits."""
    graph, cuts, gain = ImplicitGraph(model, form, low, high, run), 0, 0
    yield from graph.halve()
    while True:
        # Halving the cells that are nearly chosen spares cuts. Each cut that chooses a wide cell makes that bolder.
        yield from graph.pass_messages(Doubt(_MARGIN * (1 + cuts), int((5 + cuts) * math.log2(model.n_labels))))
        before, gain = gain, graph.gain
        yield Step(graph.labels, bound=just_below(model, safe_bound(model, graph.bound(gain), 0.0)))
        if not graph.doubts and gain - before <= _STALLED * gain:
            yield from graph.cut()
            if not graph.doubts:
                break
            cuts += 1
        if graph.doubts:
            yield from graph.halve()
    labels, error = graph.labels, 0.0
    if not form.is_exact:
        energy = model.score(model.masked(labels))
        error = abs(energy - graph.bound(graph.gain))
        if not is_negligible(error, model, labels, energy):
            return False
    yield (last := final_step(model, labels, error))
    return last.optimal


def _with_arcs(model: Model, low: Array, high: Array, run: Run) -> Steps:
    refinement = Refinement(LayeredGraph(model, run), low, high, coarse=True)
    while True:
        yield from refinement.choose()
        labels, value = refinement.labels.astype(low.dtype).reshape(low.shape), refinement.value
        if not refinement.refine():
            yield final_step(model, labels, refinement.error)
            return
        yield Step(labels, bound=just_below(model, safe_bound(model, value, refinement.error)))


def _coarse_bytes(model: Model, form: ImplicitFormat | None, low: Array, high: Array) -> float:
    """The memory that the graph typically comes to."""
    sites, edges = model.topology.size, math.prod(model.topology.edge_shape)
    height = float(expected_heights(np.mean(high - low)))
    if form is not None:
        return form.bytes(model, sites * (height + 1), 2 * edges * (height + 1))
    return graph_bytes(sites, edges, sites * height, edges * height**2)
