"""`auto`: the methods that suit a model, cheapest first, until the gap is within the tolerance.

A *plan* is a generator of *stages*, and a stage is one method's turn on the `Portfolio`, which holds the best labels
and bound so far. The plan reads as if every stage ran; `Auto.steps` leaves it as soon as the portfolio is done.
"""

import math
from dataclasses import dataclass
from typing import ClassVar

from minergy.errors import TooLargeError
from minergy.model import BinaryTerm, Factor, Model
from minergy.model.terms.implications import Shape
from minergy.solvers.auto.many_labels import layered_cuts, many_labels
from minergy.solvers.auto.portfolio import Plan, Portfolio
from minergy.solvers.auto.proofs import Prover
from minergy.solvers.auto.searches import (
    QUICK,
    eliminate,
    eliminate_if_a_forest,
    eliminates_first,
    has_bans,
    lns,
    satisfy,
    until_deadline,
)
from minergy.solvers.auto.two_labels import two_labels
from minergy.solvers.base import Job, Solver, Step, Steps, extras_obstacle
from minergy.solvers.closure.solver import Closure
from minergy.solvers.common import largest_cost
from minergy.solvers.continuous.mincut import Continuous
from minergy.solvers.layered.solver import Layered
from minergy.solvers.layered.windows import Windows
from minergy.solvers.messages.trws import Relaxation, Trws
from minergy.solvers.mincut.cut import MinCut
from minergy.solvers.mincut.regions import Regions
from minergy.solvers.moves.expansion import Expansion, ExpansionShrink
from minergy.solvers.moves.icm import Icm
from minergy.solvers.qpbo.solver import Qpbo
from minergy.solvers.surrogates.pseudo_bound import PseudoBound
from minergy.solvers.surrogates.trust_region import TrustRegion


@dataclass(frozen=True)
class Auto(Solver):
    """The best way that the model allows. `Result.solver` lists the methods that ran.

    If they leave a gap above the tolerance and there is a `time_limit`, `combilp` and `anneal` go on until then.
    """

    name: ClassVar[str] = "auto"
    works_on_ranks: ClassVar[bool] = True
    reruns: ClassVar[bool] = True
    at_home_on_graphs: ClassVar[bool] = True
    heeds_tolerance: ClassVar[bool] = True

    def obstacle(self, model: Model) -> str | None:
        if _has_shapes(model):
            return Closure().obstacle(model)
        most_general = Expansion(), Trws(), PseudoBound(), Continuous(), Layered()
        if any(solver.obstacle(model) is None for solver in most_general):
            return None
        kinds = sorted({type(term).__name__ for term in model.terms}) + ["label costs"] * bool(model.label_costs)
        if kinds == ["Perimeter"]:
            return Continuous().obstacle(model)
        return f"no method honours {' together with '.join(kinds)}"

    def steps(self, model: Model, job: Job) -> Steps:
        portfolio = Portfolio(model, job)
        for stage in _plan(portfolio):
            if not portfolio.done:  # a plan may have ceased to seek a proof since the last stage
                yield from stage
            if portfolio.done:
                break
        if job.run.was_short_of_memory:
            # This needs the least memory of all, and its name tells the caller that stronger methods were passed over.
            yield from portfolio.run(Icm())
        if portfolio.refusals and not portfolio.has_worked:
            raise _nearest_miss(portfolio.refusals)


def _has_shapes(model: Model) -> bool:
    return any(isinstance(term, Shape) for term in model.terms)


def _nearest_miss(refusals: dict[str, TooLargeError]) -> TooLargeError:
    """The refusal that names the least memory. Only the frugal methods surely name all that they need at once."""
    frugal = [refusals[name] for name in (Regions.name, Windows.name, Icm.name) if name in refusals]
    return min(frugal or refusals.values(), key=lambda refusal: refusal.needed)


def _plan(portfolio: Portfolio) -> Plan:
    model = portfolio.model
    if _has_shapes(model):
        yield portfolio.attempt(Closure.name, Closure().steps(model, portfolio.job))
    elif MinCut().obstacle(model) is None:
        yield portfolio.attempt(MinCut.name, MinCut().steps(model, portfolio.job))
        if portfolio.refusals:
            yield portfolio.run(Regions())
    elif Continuous().obstacle(model) is None:
        yield portfolio.run(Continuous(), until_done=True)
    elif any(isinstance(term, BinaryTerm) for term in model.terms):
        yield portfolio.run(PseudoBound())
        yield portfolio.run(TrustRegion())
    elif extras_obstacle(model, Factor) and Layered().obstacle(model) is None:
        yield from layered_cuts(portfolio)
    elif extras_obstacle(model, Factor):
        yield from _label_costs_or_cliques(portfolio)
    else:
        yield from _pairs_and_factors(portfolio)


def _label_costs_or_cliques(portfolio: Portfolio) -> Plan:
    """Only moves honour these terms."""
    model = portfolio.model
    yield portfolio.run(Expansion())
    if portfolio.energy == math.inf:
        yield lns(portfolio, 0.1, lambda: model.replace(label_costs=None, terms=()))
    yield portfolio.run(ExpansionShrink())
    if not model.terms:  # label costs are never negative, so a bound without them holds with them
        steps = Relaxation(model.replace(label_costs=None), portfolio.job.run).steps(100)
        yield portfolio.attempt(Trws.name, (step and Step(step.labels, None, step.bound) for step in steps))


def _pairs_and_factors(portfolio: Portfolio) -> Plan:
    """Elimination if the graph is narrow, and otherwise the relaxations and searches for so many labels."""
    model, prover = portfolio.model, Prover(portfolio)
    if eliminates_first(portfolio):
        yield eliminate(portfolio, QUICK)
    if not model.terms:
        yield eliminate_if_a_forest(portfolio)
    has_only_constraints = has_bans(model) and not largest_cost(model)
    if has_only_constraints:
        yield from satisfy(portfolio)
    if not has_only_constraints or portfolio.refusals:
        yield from (two_labels if Qpbo().obstacle(model) is None else many_labels)(portfolio, prover)
    if portfolio.has_deadline:
        yield from until_deadline(portfolio, prover)
