"""`cut`: the global optimum of a binary submodular energy, by one minimum cut.

Each site is a node, and label 1 is the source side. Invariant: up to a constant, the capacity of a cut is the energy
of its labelling. The smallest source side of a minimum cut is therefore the lowest optimum.

Greig, Porteous and Seheult, "Exact maximum a posteriori estimation for binary images", 1989; Kolmogorov and Zabih,
"What energy functions can be minimized via graph cuts?", 2004.
"""

import math
from collections.abc import Generator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from minergy._arrays import INT64_MAX, Array, Number, integer_type
from minergy._run import Run
from minergy._survey import Extent, survey
from minergy.errors import InfeasibleError, TooLargeError
from minergy.flow.engines import require_room
from minergy.flow.problem import Problem
from minergy.model import Factor, Model
from minergy.model.binary import BinaryTables, cut_form, frustrated_slots, is_plain, label_one_costs, plain_capacity
from minergy.model.costs import read
from minergy.solvers.base import Job, Step, Steps, extras_obstacle
from minergy.solvers.common import is_negligible
from minergy.solvers.mincut.factors import CutSolver, factors_obstacle, has_factors, through_pairs


@dataclass(frozen=True)
class MinCut(CutSolver):
    """Exact for two labels, where each edge has V(0, 0) + V(1, 1) <= V(0, 1) + V(1, 0).

    It also takes submodular `Factor` terms that have a graph, such as all of three sites.
    """

    name: ClassVar[str] = "cut"
    at_home_on_graphs: ClassVar[bool] = True
    exact: ClassVar[bool] = True
    reruns: ClassVar[bool] = True

    def obstacle(self, model: Model) -> str | None:
        if model.n_labels > 2:
            return f"it has {model.n_labels} labels, and one cut tells only two apart"
        if extras := extras_obstacle(model, Factor) or factors_obstacle(model):
            return extras
        try:
            if model.n_labels == 2 and not is_plain(model) and (slots := frustrated_slots(model)).size:
                return f"{model.topology.edge_name(slots[0])} is not submodular, as it favours unequal labels"
        except TooLargeError as refusal:  # other solvers may take such numbers
            return str(refusal)
        return None

    def steps(self, model: Model, job: Job) -> Steps:
        if has_factors(model):
            yield from through_pairs(self.steps, model, job)
            return
        if model.n_labels == 1:
            labels, error = model.cheapest_labels(), 0.0
        else:
            labels, error = yield from _cut(model, job)
        labels = labels.reshape(model.topology.shape)
        energy = model.score(labels)
        if energy == math.inf:
            raise InfeasibleError("infeasible: the edges forbid the model's only labelling")
        is_optimal = is_negligible(error, model, labels, energy)
        yield Step(labels, energy, safe_bound(model, energy, error), optimal=is_optimal, scored=True)


def _cut(model: Model, job: Job) -> Generator[None, None, tuple[Array, float]]:
    """The flat labels, and how far rounding can have moved their energy from the minimum."""
    topology, plain = model.topology, is_plain(model)
    own = _plain_footprint(model) if plain else 96 * math.prod(topology.edge_shape) + 24 * topology.size
    engine = Problem.footprint(topology, model.weights_extent, model.integral, plain)
    with require_room(job.run, own + engine, "this cut") as held:  # refused as a whole, before anything is built
        held.resize(own)  # the problem reserves its engine itself
        problem = cut_problem(model, job.run, coarse_first=True)
        yield from problem.solve(job.run)
        return problem.smallest_source_side(job.run).view(np.int8), problem.error


def safe_bound(model: Model, value: Number, error: float) -> Number:
    """A lower bound from a value that was computed to within `error`."""
    is_exact = model.integral and not error and (isinstance(value, int) or abs(value) < 2**53)
    return value if is_exact else value - error - rounding_margin(model, value)


def rounding_margin(model: Model, energy: Number) -> float:
    """A margin for the floating-point sums behind an energy and behind the network's capacities."""
    lowest_pair = max(
        -model.weights_extent.low * model.pairwise_extent.high, -model.pairwise_extent.low * model.weights_extent.high
    )
    cancelled = -model.unary_extent.low * model.topology.size + lowest_pair * math.prod(model.topology.edge_shape)
    return 2.0**-45 * (abs(energy) + min(2 * cancelled, 2.0**14 * abs(energy) or math.inf))


def _plain_footprint(model: Model) -> int:
    """The bytes of what is made to load the engine."""
    topology, weights, edges = model.topology, model.weights, model.weights_extent
    slots, scaled = math.prod(topology.edge_shape), model.pairwise_extent.high != 1
    needed = topology.size * _balance_type(model, edges).itemsize + slots * (1 + 17 * scaled)
    if not (isinstance(weights, np.ndarray) and weights.ndim and weights.flags.c_contiguous):
        needed += topology.edge_shape[0] * 8 if len(topology.edge_shape) == 1 else topology.size * 8  # one row
    stores = [costs for costs in (model.unary, weights) if not isinstance(costs, np.ndarray)]
    return needed + sum(math.prod(costs.shape) * np.dtype(costs.dtype).itemsize for costs in stores)


def cut_problem(model: Model, run: Run, coarse_first: bool) -> Problem:
    """The unsolved network of a submodular model with two labels and no terms. Its `source` holds the balances."""
    return (_plain_problem if is_plain(model) else _general_problem)(model, run, coarse_first)


def _plain_problem(model: Model, run: Run, coarse_first: bool) -> Problem:
    """The weights serve as capacities as they are."""
    capacity, edges = plain_capacity(model), model.weights_extent
    if model.pairwise_extent.high != 1:
        capacity = np.where(model.topology.edge_mask(), capacity, 0)
        edges = survey(capacity)
    unary, balance = read(model.unary), np.empty(model.topology.shape, _balance_type(model, edges))
    with np.errstate(invalid="ignore", over="ignore"):  # sites outside the mask may hold anything
        np.subtract(unary[..., 0], unary[..., 1], out=balance, dtype=balance.dtype, casting="unsafe")
    if model.topology.mask is not None:
        balance[~model.topology.mask] = 0
    if model.fixed is not None:
        _pin(balance, model.fixed)
    return Problem(model.topology, capacity, capacity, balance, None, edges, model.integral, run, None, coarse_first)


def _general_problem(model: Model, run: Run, coarse_first: bool) -> Problem:
    """Each table is split into two capacities and a share for either end."""
    topology = model.topology
    binary = BinaryTables(model)
    form = cut_form(binary.tables)
    at_tail, at_head, capacity, reverse = (part.reshape(topology.edge_shape) for part in form)
    edges = survey(capacity).join(survey(reverse))
    shares = topology.degree * survey(at_tail).join(survey(at_head)).magnitude
    balance = (binary.unary[:, 0] - binary.unary[:, 1]).reshape(topology.shape)
    balance = balance.astype(_balance_type(model, edges, shares), copy=False)
    np.subtract(balance, label_one_costs(topology, form), out=balance, casting="unsafe")
    _pin(balance, binary.decided.reshape(topology.shape))
    return Problem(topology, capacity, reverse, balance, None, edges, model.integral, run, None, coarse_first)


def _balance_type(model: Model, edges: Extent, shares: Number = 0) -> np.dtype[np.generic]:
    """A type for cost(0) - cost(1) whose largest value outweighs all edges of a site, and so pins it."""
    span, pin = model.unary_extent.high - model.unary_extent.low + shares, model.topology.degree * edges.high + 1
    floating = np.dtype(model.unary.dtype).kind == "f" or isinstance(span, float) or not model.integral
    if floating or edges.infinite or (isinstance(pin, float) and pin > 2**62):
        return np.dtype(np.float64)
    if span > INT64_MAX:
        raise TooLargeError("the costs at one site differ by 2**63 or more; use floats, or inf for a hard constraint")
    return integer_type(max(span, pin))


def _pin(balance: Array, labels: Array) -> None:
    hard = np.inf if balance.dtype.kind == "f" else np.iinfo(balance.dtype).max
    np.copyto(balance, hard, where=labels == 1)
    np.copyto(balance, -hard, where=labels == 0)
