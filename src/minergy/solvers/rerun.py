"""A second run on a changed model, for labels that only rounding keeps from a proof, as where the energy is about 0.

*Capping* lowers the weights that dwarf all that the labels pay, which allows finer units. No labelling gets dearer,
so labels that are optimal under the cap, and pay no capped weight, are optimal without it.

A *margin* is added to the cost of each site's label. Any other labelling is spared it at one site or more. So if a
bound shows that none costs a whole margin less in that model, then none costs less in the true one. A tie spoils it.
"""

import math
from collections.abc import Generator
from contextlib import suppress

import numpy as np

from minergy._arrays import Array
from minergy.errors import TooLargeError
from minergy.model import Model
from minergy.model.costs import read
from minergy.solvers.base import Job, Solver, Step, Steps
from minergy.solvers.common import is_negligible, paid_rounding, paid_sizes
from minergy.solvers.incumbent import Incumbent
from minergy.solvers.mincut.cut import rounding_margin
from minergy.solvers.trivial_bound import negative_mass

_CAP = 8  # times the largest cost that is paid; with much less, cutting a capped edge would often pay


def prove_by_rerun(solver: Solver, best: Incumbent, job: Job) -> Steps:
    """Let a solver that has ended with a tiny gap run again. Its only news can be that the labels are optimal."""
    model, labels, gap = best.model, best.labels, best.energy - best.bound
    if model is None or model.integral or not isinstance(labels, np.ndarray) or not 0 < gap < math.inf:
        return
    if gap > model.precision * negative_mass(model) + 2 * rounding_margin(model, best.energy):
        return
    size = 8 * (math.prod(model.unary.shape) + math.prod(model.topology.edge_shape)) + 24 * model.topology.size
    # A gap that the tolerance allows may be a real one, and is worth no more effort than the first run took.
    labels, again = model.masked(labels), Job(None, job.tolerance * best.is_within(job.tolerance), job.run)
    with suppress(TooLargeError), job.run.reserve(size, "a second run"):
        if (yield from _by_capping(solver, model, labels, again)) or (
            yield from _by_a_margin(solver, model, labels, 2 * gap, again)
        ):
            best.loss = 0  # the second run has allowed for it
            yield Step(labels, best.energy, optimal=True)


def with_margin(model: Model, labels: Array, margin: float) -> Model:
    """The model in which each site's label costs so much more. A label of -1 stands for none."""
    unary, chosen = np.array(read(model.unary), np.float64), np.maximum(labels, 0)[..., None]
    np.put_along_axis(unary, chosen, np.take_along_axis(unary, chosen, -1) + margin * (labels >= 0)[..., None], -1)
    return model.replace(unary=unary)


def _by_capping(solver: Solver, model: Model, labels: Array, job: Job) -> Generator[None, None, bool]:
    cap = _CAP * max((float(sizes.max(initial=0)) for sizes in paid_sizes(model, labels)), default=0)
    heaviest = math.inf if model.weights_extent.infinite else model.weights_extent.high
    if not 0 < 2 * cap < heaviest or model.pairwise_extent.low < 0:
        return False
    capped, energy = model.replace(weights=np.minimum(read(model.weights), cap, dtype=np.float64)), model.score(labels)
    wanted = energy - paid_rounding(model, labels)
    found = yield from _rerun(solver, capped, job, wanted)
    return found.bound >= wanted or (found.optimal and is_negligible(energy - found.energy, model, labels, energy))


def _by_a_margin(solver: Solver, model: Model, labels: Array, margin: float, job: Job) -> Generator[None, None, bool]:
    dearer = with_margin(model, labels, margin)
    wanted = dearer.score(labels) - margin
    return (yield from _rerun(solver, dearer, job, wanted)).bound >= wanted


def _rerun(solver: Solver, model: Model, job: Job, wanted: float) -> Generator[None, None, Incumbent]:
    """The best of a run that ends once its labels are optimal, or the optimum is known to be above or below a value."""
    found = Incumbent(model, loss=solver.loss(model))
    if not (yield from solver.examine(model, job.run)):
        for _ in found.follow(solver.steps(model, job)):
            if found.optimal or not found.bound < wanted <= found.energy:
                break
            yield
    return found
