"""The searches as stages of `auto`: elimination, annealing, and `lns` where there are hard constraints."""

import math
from collections.abc import Callable

import numpy as np

from minergy.model import Factor, Model
from minergy.solvers.auto.portfolio import FEW_SITES, WIDE_GAP, Plan, Portfolio
from minergy.solvers.auto.proofs import Prover
from minergy.solvers.base import Step, Steps
from minergy.solvers.messages.rounded import LARGE
from minergy.solvers.search.anneal import Anneal
from minergy.solvers.search.elimination import Elimination, cost_obstacle, find_order, solve_in_order, sums_may_round
from minergy.solvers.search.forest import find_forest
from minergy.solvers.search.lns import Lns

QUICK, MODERATE, THOROUGH = 2**22, 2**26, Elimination.max_entries
"""The table entries that elimination may compute: for about a hundredth of a second, a quarter, and a few seconds."""


def eliminate(portfolio: Portfolio, max_entries: int) -> Steps:
    """Solve the narrowed model exactly, if its graph is narrow enough."""
    model, run = portfolio.narrowed, portfolio.job.run
    if portfolio.optimal or cost_obstacle(model):
        return
    if (order := (yield from portfolio.if_it_fits(find_order(model, max_entries, run), None))) is not None:
        yield from portfolio.attempt(Elimination.name, solve_in_order(model, order, run))


def eliminates_first(portfolio: Portfolio) -> bool:
    """On a large pairwise model, messages or a cut mostly reach the tolerance before an order is even found."""
    model = portfolio.model
    if model.topology.size > FEW_SITES:
        return False
    return not portfolio.job.tolerance or math.prod(model.unary.shape) < LARGE or bool(model.terms) or has_bans(model)


def eliminate_if_a_forest(portfolio: Portfolio) -> Steps:
    """Chains and trees of any size have an exact answer for the price of a few iterations of messages."""
    model, run = portfolio.model, portfolio.job.run
    if (forest := (yield from portfolio.if_it_fits(find_forest(model, run), None))) is None:
        return
    if sums_may_round(model):
        yield from eliminate(portfolio, QUICK)
    else:
        yield from portfolio.attempt(Elimination.name, solve_in_order(model, forest, run))


def has_bans(model: Model) -> bool:
    """Whether some edge or factor forbids a combination of labels."""
    factors = (term.extent for term in model.terms if isinstance(term, Factor))
    return any(extent.infinite for extent in (model.pairwise_extent, model.weights_extent, *factors))


def _is_constrained(portfolio: Portfolio) -> bool:
    """Whether it has bans, or is small and has edges or factors too dear for any labelling as good as the best."""
    model = portfolio.model
    pairs = model.weights_extent.magnitude * model.pairwise_extent.magnitude
    dearest = max([pairs, *(term.extent.magnitude for term in model.terms if isinstance(term, Factor))])
    return has_bans(model) or (portfolio.is_small and dearest > portfolio.scale)


def _most_entries(portfolio: Portfolio) -> int:
    """The searches write out a table per edge, which with many labels would take gigabytes for a small model."""
    return max(2**24 if portfolio.energy < math.inf else 2**26, 16 * math.prod(portfolio.model.topology.edge_shape))


def anneal(portfolio: Portfolio, effort: float, seed: int = 0, until_done: bool = True) -> Steps:
    """Anneal, if the tables are not too large."""
    return portfolio.run(Anneal(effort, seed, _most_entries(portfolio), bounded=False), until_done)


def lns(portfolio: Portfolio, effort: float, guide: Callable[[], Model] | None = None, seed: int = 0) -> Steps:
    """Search a model that has hard constraints, or in its place a guide that forbids no more than it does."""

    def guided(model: Callable[[], Model]) -> Steps:
        init = None if portfolio.labels is None else portfolio.labels.astype(np.int32)
        for step in solver.steps(model(), portfolio.job._replace(init=init)):
            yield step and Step(step.labels, bound=step.bound)  # its only bound is inf

    solver = Lns(effort, seed, _most_entries(portfolio), bounded=False)
    if not _is_constrained(portfolio):
        return iter(())
    return portfolio.run(solver, True) if guide is None else portfolio.attempt(Lns.name, guided(guide), True)


def satisfy(portfolio: Portfolio) -> Plan:
    """With no finite cost, any feasible labelling is optimal. Puzzles suit `lns`, and random graphs `anneal`."""
    yield portfolio.attempt(Lns.name, iter([Step(bound=0)]))
    for seed, effort in enumerate((0.02, 0.5)):
        yield lns(portfolio, effort, seed=seed)
        yield anneal(portfolio, 4 * effort, seed)


def search_early(portfolio: Portfolio, prover: Prover) -> Plan:
    """Most small models are proven in less time than the methods for better labels take to start."""
    if portfolio.is_small and portfolio.model.topology.size <= FEW_SITES // 4 and prover.is_sparse:
        sought, portfolio.seeks_proof = portfolio.seeks_proof, True
        yield prover.turn(0.02)
        if portfolio.energy == math.inf:
            yield lns(portfolio, 0.02)
        yield prover.turn(0.03)
        portfolio.seeks_proof = sought
        yield prover.turn(0.1 if portfolio.is_near(WIDE_GAP) else 0.05 * portfolio.is_asked_for_more)


def until_deadline(portfolio: Portfolio, prover: Prover) -> Plan:
    """Search without end, in turns that grow. A narrow gap gives the proof half the time, and on a large model all."""
    has_chance = portfolio.is_near(WIDE_GAP) or (prover.is_sparse and portfolio.is_small)
    if has_chance and not portfolio.is_small:
        yield prover.turn(math.inf)
    for turn in range(16 * (has_chance or _is_constrained(portfolio))):
        if has_chance:
            yield prover.turn(2**turn / (2 if portfolio.is_near(WIDE_GAP) else 8))
        yield lns(portfolio, 2**turn, seed=turn + 2)
        yield anneal(portfolio, 2**turn / 2, turn + 2)
    yield anneal(portfolio, math.inf, seed=1)
