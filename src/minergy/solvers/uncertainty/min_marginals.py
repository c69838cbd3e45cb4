"""Min-marginals: for each site and label, the least energy of the labellings that give the site that label.

Where one cut minimises the model they are exact, by `flow/margins.py`. Otherwise the beliefs of TRW-S bound them
from below.
"""

import math
from collections.abc import Generator
from dataclasses import dataclass

import numpy as np

from minergy._arrays import INT64, Array
from minergy._run import Callback, Run, check_amount
from minergy.errors import InputError
from minergy.flow import margins
from minergy.model import Model
from minergy.model.costs import read
from minergy.model.factor_graph.domains import allowed_labels
from minergy.solvers.common import check_count, is_negligible
from minergy.solvers.driver import minimize_within
from minergy.solvers.messages.rounded import self_loops
from minergy.solvers.messages.trws import Relaxation, TrwsMessages
from minergy.solvers.result import Result
from minergy.solvers.trivial_bound import trivial_bound
from minergy.solvers.uncertainty.whole_network import is_one_cut, whole_network


@dataclass(frozen=True, eq=False)
class MinMarginals:
    """What `min_marginals` found. No entry is more than its true value.

    Attributes
    ----------
    values : (*shape, L), the least energy with each label at each site, up to `result.energy + cap`. A label that is
        forbidden has that limit too, which by default is inf.
    margins : how far the energy must rise above `result.energy` for each site to change its label, up to `cap`. They
        are 0 where there is a tie, and outside the mask.
    exact : whether these are the true values, and not just lower bounds.
    result : the minimum.
    """

    values: Array
    margins: Array
    exact: bool
    result: Result


def min_marginals(
    model: Model,
    cap: float = math.inf,
    *,
    iterations: int = 100,
    time_limit: float | None = None,
    memory_limit: float | None = None,
    threads: int | None = None,
    callback: Callback | None = None,
) -> MinMarginals:
    """How much it costs to give each site another label than the optimum does, if all others may follow.

    The answer is exact for a submodular model of two labels, and a lower bound from TRW-S for other models.

    Parameters
    ----------
    model : the energy. It may have `Factor` terms, but no other terms and no label costs.
    cap : the largest rise in energy that is of interest. A low one saves time.
    iterations : the most iterations of TRW-S, where it is needed.
    time_limit, memory_limit, threads, callback : as in `minimize`. A run that is stopped returns lower bounds.

    Examples
    --------
    >>> from minergy import Grid, Model
    >>> found = min_marginals(Model(Grid(3), [[0, 5], [2, 1], [5, 0]], weights=2))
    >>> found.result.labels.tolist(), found.margins.tolist()
    ([0, 1, 1], [3.0, 1.0, 4.0])
    """
    run = Run(threads, time_limit, memory_limit, callback)
    if not isinstance(model, Model):
        raise InputError(f"model is a {type(model).__name__}; pass a Model")
    check_amount(cap, "cap", "a rise in energy")
    check_count(iterations, "iterations", low=1)
    model = model.untrusted().refreshed()
    with run.reserve(24 * math.prod(model.unary.shape), "the min-marginals"):
        result = minimize_within(run, model, "cut") if is_one_cut(model) else None
        if result is None or not (run.interruption or _flow_is_fine(model, result)):
            return _by_messages(model, cap, iterations, run)
        return _by_flows(model, cap, run, result)


def _flow_is_fine(model: Model, result: Result) -> bool:
    """Margins are rounded to a share of the flow, which a huge negative cost that no labelling can have inflates."""
    error = 2.0**-45 * (result.energy - trivial_bound(model))
    if error and not result.energy:  # the labels may pay nothing, which gives no measure
        sizes = np.abs(read(model.unary), dtype=np.float64)
        if (sizes := sizes[(sizes > 0) & (sizes < np.inf)]).size:
            ordinary = min(np.quantile(sizes, 0.5, method="lower"), sizes.size * sizes.min())  # most may be huge
            return bool(error <= model.precision * min(sizes.size, 2**9) * ordinary)  # a unit is 2**-13 of it
    return is_negligible(error, model, result.labels, result.energy)


def _by_flows(model: Model, cap: float, run: Run, result: Result) -> MinMarginals:
    rises = cut_margins(model, cap, run, result)
    values = np.stack([np.where(result.labels == label, 0, rises) for label in (0, 1)], axis=-1)
    is_proven = result.status == "optimal"
    np.add(values, result.energy if is_proven else result.bound, out=values, where=values < np.inf)  # that may be -inf
    return MinMarginals(values, rises, is_proven and not run.interruption, result)


def cut_margins(model: Model, cap: float, run: Run, result: Result) -> Array:
    """The margins of a model for which `is_one_cut`; 0 where the run ended first. `result` is for progress reports."""
    rises = np.zeros(model.topology.size)
    if not run.interruption:
        work = _find_margins(model, cap, run, rises)
        for _ in work:
            if run.interrupts("min-marginals", result.energy, result.bound):
                work.close()
    if model.fixed is not None:
        rises[model.fixed.ravel() >= 0] = np.inf
    if model.topology.mask is not None:
        rises[~model.topology.mask.ravel()] = 0
    return np.minimum(rises, cap, out=rises).reshape(model.topology.shape)


def _find_margins(model: Model, cap: float, run: Run, rises: Array) -> Generator[None, None, None]:
    """Margins that lie too far above the rest for one integer format are found again in a coarser one."""
    topology, least = model.topology, 0.0
    with run.reserve(margins.footprint(topology, math.prod(topology.edge_shape)), "the min-marginals"):
        while np.any(is_open := (rises >= least) & (rises < math.inf)):
            problem, form, balance, forbidden, reach = yield from whole_network(model, cap, run, least=least)
            units, side = np.zeros(topology.size, INT64), problem.engine.smallest_source_side(run)
            try:
                yield from margins.find_margins(
                    topology, problem.engine, side, math.ceil(min(form.scaled(cap), 2**63 - 1)), units
                )
            finally:
                found = form.from_units(units)
                np.maximum(rises, found, out=rises, where=is_open)
            # A clamped terminal outweighs its node's edges, so the rest of it counts for that node alone.
            clamped = np.flatnonzero((abs(problem.balances()) >= form.limit) & is_open)
            rest = np.maximum(abs(balance[clamped].astype(float)) - form.from_units(form.limit), 0)
            rises[clamped] = found[clamped] + rest
            rises[rises > 1.5 * forbidden] = np.inf
            least = reach / 2  # with room for rounding
            del problem


def _by_messages(model: Model, cap: float, iterations: int, run: Run) -> MinMarginals:
    relaxation = Relaxation(model, run)
    result = minimize_within(run, model)
    values = np.full(model.unary.shape, float(result.bound))
    if not run.interruption:
        relaxation.offer(result.labels)
        for _ in relaxation.steps(iterations):
            if run.interrupts("trws", result.energy, result.bound):
                break
        else:
            np.maximum(values, _lower_bounds(relaxation, run), out=values)
    is_own = (np.arange(model.n_labels) == result.labels[..., None]) | (result.labels[..., None] < 0)
    np.minimum(values, result.energy + np.where(is_own, 0, cap), out=values)
    with np.errstate(invalid="ignore"):  # there may be no feasible labelling
        rises = np.fmax(np.where(is_own, np.inf, values).min(axis=-1) - result.energy, 0).clip(max=cap)
    return MinMarginals(values, np.where(result.labels < 0, 0, rises), False, result)


def _lower_bounds(relaxation: Relaxation, run: Run) -> Array:
    """The beliefs, but with their price for the labels that are merely too dear to be in an optimum."""
    model, state = relaxation.model, relaxation.state
    if not isinstance(state, TrwsMessages):
        return relaxation.beliefs()
    bounds, rounded = state.rounded_beliefs(), state.rounded
    with run.reserve(18 * bounds.size, "the min-marginals"), np.errstate(invalid="ignore"):
        allowed, unary = allowed_labels(model), read(model.unary).reshape(bounds.shape).astype(float)
        np.add.at(unary, *self_loops(model))
        unary[~allowed] = np.inf
        # Whoever takes a label pays the part of its cost that the rounding cut off.
        unary -= unary.min(axis=1, keepdims=True)
        unary *= 1 - 2.0**-46
        unary -= rounded.limit / rounded.scale
        bounds += np.fmax(unary, 0, out=unary)
    return np.maximum(bounds, relaxation.bound, out=bounds).reshape(model.unary.shape)
