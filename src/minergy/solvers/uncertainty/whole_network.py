"""The network of a binary submodular model in whole numbers, for cuts that cost somewhat more than the minimum.

`Problem` chooses its format for the minimum cut alone, and may clamp the edges that this cut avoids. Here an edge is
clamped only where it costs more than every cut of interest.
"""

import math
from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from minergy._arrays import INT64, Array
from minergy._run import Run
from minergy._survey import survey
from minergy.flow.engine import edge_limit, terminal_limit
from minergy.flow.fixed_point import NEAREST, FixedPoint, finest_shift, fixed_format
from minergy.flow.problem import Problem
from minergy.model import Model
from minergy.solvers.mincut.cut import MinCut, cut_problem

_RANGE = 2.0**26  # the dearest edge beside the flow, such that 64 bits still resolve the flow to nine digits


class WholeNetwork(NamedTuple):
    """A solved problem, and how its units relate to the model's costs.

    Attributes
    ----------
    form : turns balances into the engine's units, clamped as the engine holds them.
    balance : flat, the cost of label 0 less that of label 1, as the model has it.
    forbidden : a rise in energy beyond this breaks a hard constraint.
    reach : a rise from this on may be understated, since the dearest edges were clamped.
    """

    problem: Problem
    form: FixedPoint
    balance: Array
    forbidden: float
    reach: float = math.inf


def is_one_cut(model: Model) -> bool:
    """Whether the model has two labels, and a cut minimises it."""
    return model.n_labels == 2 and not model.terms and MinCut().obstacle(model) is None


def whole_network(
    model: Model, rise: float, run: Run, unit: float = 0, least: float = 0
) -> Generator[None, None, WholeNetwork]:
    """A network that is true to all cuts within `rise` of the minimum. Costs may be rounded to about `unit`.

    Its numbers resolve the value of the cut and the smallest cost, or else `least` if that is more.
    """
    problem, topology = cut_problem(model, run, coarse_first=False), model.topology
    yield from problem.solve(run)
    balance, edges = problem.source.reshape(-1), problem.edges
    if problem.holds_edges_exactly and not unit:
        return WholeNetwork(problem, fixed_format(None, terminal_limit(problem.engine.lane)), balance, math.inf)
    sizes = abs(balance[np.isfinite(balance) & (balance != 0)].astype(float))
    forbidden, ceiling = math.inf, edges.high or _smallest_cost(sizes)
    if edges.infinite:
        forbidden = sizes.sum() + edges.high * math.prod(topology.edge_shape) or 1.0
        ceiling = 2 * (forbidden + problem.flow + (rise if unit else 0))
    scale = problem.flow + _smallest_cost(sizes, _real(model, problem.capacity)) + unit
    wanted = min(ceiling, problem.flow + rise or math.inf) or 1.0
    ceiling = min(wanted, _RANGE * max(scale, least) or math.inf)
    reach = ceiling - problem.flow if ceiling < wanted and (edges.high or edges.infinite) else math.inf
    limit = edge_limit(INT64, topology.degree)
    shift = min(finest_shift(ceiling, limit), finest_shift(unit, 2) if unit else 2**11)
    edge_form = fixed_format(shift, min(math.ceil(math.ldexp(ceiling, shift)), limit), NEAREST)
    with run.reserve(8 * (2 * problem.capacity.size + topology.size), "this cut"):
        capacity = edge_form.to_units(_real(model, problem.capacity))
        reverse = capacity if problem.symmetric else edge_form.to_units(_real(model, problem.reverse))
        terminals = fixed_format(shift, terminal_limit(INT64), NEAREST).to_units(problem.source)
        del problem
        problem = Problem(
            topology, capacity, reverse, terminals, None, survey(capacity).join(survey(reverse)), True, run
        )
        yield from problem.solve(run)
    form = fixed_format(shift, terminal_limit(problem.engine.lane), NEAREST)
    return WholeNetwork(problem, form, balance, forbidden, reach)


def _smallest_cost(*kinds: Array) -> float:
    """The least that is positive and finite, or 0. No average would do, since most may stand for hard constraints."""
    positive = (costs[(costs > 0) & (costs < np.inf)] for costs in kinds)
    return min((float(costs.min()) for costs in positive if costs.size), default=0)


def _real(model: Model, capacity: Array) -> Array:
    return np.where(model.topology.edge_mask(), capacity, 0)
