"""Which methods `auto` tries on which models, cheapest first, until the gap is within the tolerance."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from minergy._arrays import Array
from minergy.errors import TooLargeError
from minergy.model import BinaryTerm, Distance, Factor, Model, Potts
from minergy.solvers.auto.campaign import Campaign, Stages
from minergy.solvers.auto.searches import anneal, has_bans, lns, satisfy, until_deadline
from minergy.solvers.base import Job, Solver, Step, extras_obstacle
from minergy.solvers.bounds.pseudo_bound import PseudoBound
from minergy.solvers.bounds.trust_region import TrustRegion
from minergy.solvers.common import largest_cost, ticking
from minergy.solvers.continuous.mincut import Continuous
from minergy.solvers.duals.relaxation import Relaxation
from minergy.solvers.duals.rounded import LARGE
from minergy.solvers.duals.trws import Trws
from minergy.solvers.exact.bit_codes import BitCodes
from minergy.solvers.exact.cut import MinCut
from minergy.solvers.exact.layered import Layered
from minergy.solvers.exact.regions import Regions
from minergy.solvers.exact.windows import Windows
from minergy.solvers.moves.methods import Expansion, ExpansionShrink, Icm
from minergy.solvers.roof.fusion import Fusion
from minergy.solvers.roof.qpbo import Qpbo
from minergy.solvers.search.anneal import Anneal
from minergy.solvers.search.elimination import Elimination, is_wide, solve_in_order
from minergy.solvers.search.forest import find_forest
from minergy.solvers.semidefinite import Semidefinite

QUICK, MODERATE, THOROUGH = Elimination(max_entries=2**22), Elimination(max_entries=2**26), Elimination()
FEW_SITES = 2**14
"""Up to here, looking for an elimination order costs little beside the rest."""
FEW_COSTS = 2**18
"""Up to so many unary costs, every method is worth its time."""
FEW_CANDIDATES = 2
"""With at most so many labels left per site on average, elimination is worth another try."""
NARROW_GAP, WIDE_GAP = 0.001, 0.05
FIRST_ITERATIONS, MOST_ITERATIONS = 8, 250


@dataclass(frozen=True)
class Auto(Solver):
    """The best way that the model allows. `Result.solver` lists the methods that ran.

    With a `time_limit`, it goes on searching until then if the gap stays above the tolerance and `anneal` applies.
    """

    name: ClassVar[str] = "auto"
    at_home_on_graphs: ClassVar[bool] = True
    heeds_tolerance: ClassVar[bool] = True

    def obstacle(self, model: Model) -> str | None:
        if any(
            solver.obstacle(model) is None for solver in (Expansion(), Trws(), PseudoBound(), Continuous(), Layered())
        ):
            return None
        kinds = sorted({type(term).__name__ for term in model.terms}) + ["label costs"] * bool(model.label_costs)
        alone = len(kinds) == 1 and kinds[0] == "Perimeter"
        return Continuous().obstacle(model) if alone else f"no method honours {' together with '.join(kinds)}"

    def steps(self, model: Model, job: Job) -> Iterator[Step]:
        campaign = Campaign(model, job)
        for stage in _stages(campaign):
            yield from stage
            if campaign.done:
                return
        if campaign.refusal is not None and not campaign.worked:
            raise campaign.refusal


def _stages(campaign: Campaign) -> Stages:
    model = campaign.model
    if MinCut().obstacle(model) is None:
        yield campaign.follow(MinCut.name, MinCut().steps(model, campaign.job))
        if campaign.refusal is not None:
            yield campaign.run(Regions())
    elif Continuous().obstacle(model) is None:
        yield campaign.run(Continuous(), until_done=True)
    elif any(isinstance(term, BinaryTerm) for term in model.terms):
        yield campaign.run(PseudoBound())
        yield campaign.run(TrustRegion())
    elif model.terms and Layered().obstacle(model) is None:
        yield from _in_layers(campaign)
    elif extras_obstacle(model, Factor):
        yield from _with_label_costs_or_cliques(campaign)
    else:
        if model.topology.size <= FEW_SITES and _eliminates_first(campaign):
            yield campaign.run(QUICK)
        if not model.terms:
            yield _if_a_forest(campaign)
        if is_puzzle := has_bans(model) and not largest_cost(model):
            yield from satisfy(campaign)
        if _is_partition(model):
            yield _in_few_colours(campaign)
        if not is_puzzle or campaign.refusal is not None:
            yield from (_binary if Qpbo().obstacle(model) is None else _many_labels)(campaign)
        if campaign.has_deadline:
            yield from until_deadline(campaign)


def _eliminates_first(campaign: Campaign) -> bool:
    """On a large pairwise model, messages or a cut mostly reach the tolerance before an order is even found."""
    model = campaign.model
    return not campaign.job.tolerance or math.prod(model.unary.shape) < LARGE or bool(model.terms) or has_bans(model)


def _if_a_forest(campaign: Campaign) -> Iterator[Step]:
    """Chains and trees of any size have an exact answer for the price of a few iterations of messages."""
    model, run = campaign.model, campaign.job.run
    with suppress(TooLargeError):
        run.require_memory(math.prod(model.topology.edge_shape) + 16 * model.topology.size, "elimination")
        if (forest := (yield from ticking(find_forest(model, run)))) is not None:
            steps = solve_in_order(model, forest, run)
            yield from campaign.run(QUICK) if is_wide(model) else campaign.follow(Elimination.name, steps)


def _with_label_costs_or_cliques(campaign: Campaign) -> Stages:
    model = campaign.model
    yield campaign.run(Expansion())
    if campaign.energy == math.inf:
        yield lns(campaign, 0.1, lambda: model.replace(label_costs=None, terms=()))
    yield campaign.run(ExpansionShrink())
    if not model.terms:  # label costs are never negative, so a bound without them holds with them
        steps = Relaxation(model.replace(label_costs=None), campaign.job.run).steps(100)
        yield campaign.follow(Trws.name, (Step(step.labels, None, step.bound) for step in steps))


def _is_partition(model: Model) -> bool:
    """Whether many labels are all alike, so that they only tell groups apart."""
    if not (model.n_labels > 8 and isinstance(model.pairwise, Potts) and model.weights_extent.low < 0):
        return False
    if model.fixed is not None or model.terms or not isinstance(model.unary, np.ndarray):
        return False
    return bool((model.unary == model.unary[..., :1]).all())


def _in_few_colours(campaign: Campaign) -> Iterator[Step]:
    """Four labels can draw any partition of a planar graph, and search is far better among few."""
    model = campaign.model
    for count in (4, 8):
        steps = Anneal(effort=0.3).steps(
            model.replace(unary=model.unary[..., :count]), campaign.job._replace(init=None)
        )
        yield from campaign.follow(Anneal.name, (Step(step.labels) for step in steps))


def _binary(campaign: Campaign) -> Stages:
    """Roof duality settles what it can, and its bound is the local relaxation's already."""
    yield campaign.run(Qpbo())
    yield campaign.run(QUICK)
    yield campaign.run(Anneal(effort=0.05))
    topology = campaign.model.topology
    is_sparse = math.prod(topology.edge_shape) <= 4 * topology.size  # else cycles are too many
    untried = [Trws(iterations=50, tighten=True)] if is_sparse and _is_patient(campaign) else []

    def cycles_if_near() -> Stages:
        """The labels are good, and it is the bound that lags."""
        if untried and campaign.job.tolerance and 0 < campaign.excess <= WIDE_GAP * abs(campaign.energy) < math.inf:
            yield campaign.run(untried.pop(), until_done=True)

    yield from cycles_if_near()
    yield campaign.run(THOROUGH)
    yield lns(campaign, 0.5)
    yield campaign.run(Semidefinite(sweeps=512), until_done=True)
    yield from cycles_if_near()
    yield campaign.run(Anneal(), until_done=True)
    if untried and not (_is_hopeless(campaign) and topology.size > FEW_SITES // 16):
        yield campaign.run(untried.pop(), until_done=True)


def _layers_are_cheap(model: Model) -> bool:
    """Whether the exact answer takes about a second, or no more than some tens of iterations of messages."""
    return Layered().cost(model)[1] <= max(1e9, 100 * math.prod(model.unary.shape))


def _in_layers(campaign: Campaign) -> Stages:
    yield campaign.run(Layered())
    yield campaign.run(Windows())


def _is_patient(campaign: Campaign) -> bool:
    """Whether to try slow methods on a gap that the quick ones have left."""
    small = math.prod(campaign.model.unary.shape) <= FEW_COSTS
    return small or campaign.has_deadline or not campaign.job.tolerance or campaign.energy == math.inf


def _is_hopeless(campaign: Campaign) -> bool:
    """Cycles seldom close a wide gap, so it gets a short try at most, unless the caller asked for more."""
    asked = campaign.has_deadline or not campaign.job.tolerance
    return not asked and campaign.excess > WIDE_GAP * abs(campaign.energy)


def _polish_and_fuse(campaign: Campaign, start: Array | None) -> Iterator[Step]:
    """Local optima from different starts are right in different places, and fusion takes the better of each."""
    rivals = [] if campaign.labels is None else [campaign.labels]
    if start is None or Expansion().obstacle(campaign.narrowed):
        return
    for step in campaign.run(Expansion(cycles=2), start=start):
        start = start if step.labels is None else step.labels
        yield step
    yield from campaign.run(Fusion(proposals=[*rivals, start]))


def _narrow_and_eliminate(campaign: Campaign, relaxation: Relaxation) -> Stages:
    if campaign.energy < math.inf:
        yield campaign.keep_only(relaxation.candidates)
    yield campaign.run(THOROUGH)


def _try_the_few_left(campaign: Campaign, relaxation: Relaxation) -> Stages:
    """A narrow gap rules out most labels of a small model long before the bound stalls."""
    before = campaign.narrowed
    if before.topology.size <= FEW_SITES and campaign.energy < math.inf and _is_patient(campaign):
        yield campaign.keep_only(relaxation.candidates, per_site=FEW_CANDIDATES)
    if campaign.narrowed is not before:
        yield campaign.run(QUICK)


def _many_labels(campaign: Campaign) -> Stages:
    """Messages give a bound, and a start that one cycle of moves takes below where moves alone converge."""
    model = campaign.model
    is_submodular = not isinstance(model.pairwise, Potts) and Layered().obstacle(model) is None
    if is_submodular and (not campaign.job.tolerance or _layers_are_cheap(model)):
        yield from _in_layers(campaign)
        is_submodular = False  # they have had their turn
    is_plain = isinstance(model.pairwise, Distance) and (isinstance(model.pairwise, Potts) or model.n_labels > 8)
    if not is_plain and math.prod(model.unary.shape) <= FEW_COSTS:  # plain distances are seldom cuts in bits
        yield campaign.run(BitCodes())
    relaxation, tolerance = Relaxation(model, campaign.job.run, spare=math.inf), campaign.job.tolerance or 0.01

    def messages(iterations: int) -> Iterator[Step]:
        yield from campaign.follow(Trws.name, relaxation.iterate(iterations))
        campaign.set_aside(relaxation.state.footprint if relaxation.iterations else 0)

    def prospect() -> float:
        """About how much further the bound can rise, if its gains fall off as they usually do."""
        return relaxation.gain * relaxation.iterations

    def tightening(effort: float) -> Iterator[Step]:
        if campaign.labels is not None:
            relaxation.offer(campaign.labels.copy(), campaign.energy)
        return campaign.follow(Trws.name, relaxation.tighten(effort), until_done=True)

    def opening() -> Iterator[Step]:
        yield from messages(FIRST_ITERATIONS)
        hope = min(prospect(), campaign.energy - campaign.bound)
        if relaxation.iterations and not campaign.done and hope >= tolerance * abs(campaign.bound) / 4:
            is_near = campaign.excess < campaign.job.tolerance * abs(campaign.energy)  # better labels will mostly do
            yield from messages(FIRST_ITERATIONS // 2 if is_near else FIRST_ITERATIONS)
        yield from campaign.run(Expansion(cycles=1))

    yield opening()
    if model.topology.size <= FEW_SITES and not _eliminates_first(campaign):
        yield campaign.run(QUICK)
    if campaign.energy == math.inf:
        if model.topology.size <= FEW_SITES:
            yield campaign.run(MODERATE)
        yield lns(campaign, 0.2, relaxation.reparameterised if relaxation.iterations else None)
    if not relaxation.iterations:  # the messages do not fit in memory
        yield campaign.run(Expansion())
        if is_submodular:
            yield from _in_layers(campaign)
        yield campaign.run(Icm())
        return
    while relaxation.iterations < MOST_ITERATIONS and not relaxation.stalled:
        yield messages(relaxation.iterations // 2)
        yield messages(relaxation.iterations // 3)
        yield from _try_the_few_left(campaign, relaxation)
        yield _polish_and_fuse(campaign, relaxation.labels)
        if not _is_patient(campaign) and (relaxation.iterations >= 128 or 4 * prospect() < campaign.excess):
            break
    if is_submodular:
        yield from _in_layers(campaign)
    yield campaign.run(ExpansionShrink())
    if not _is_patient(campaign):
        return
    yield campaign.follow(Trws.name, relaxation.steps(4 * FIRST_ITERATIONS))
    campaign.set_aside(relaxation.state.footprint)
    yield from _narrow_and_eliminate(campaign, relaxation)
    before = campaign.energy
    yield lns(campaign, 1, relaxation.reparameterised)
    if campaign.energy < before:
        yield from _narrow_and_eliminate(campaign, relaxation)
    if campaign.energy < math.inf and campaign.excess <= NARROW_GAP * abs(campaign.energy):
        yield tightening(0.02)
    if math.prod(model.unary.shape) <= FEW_COSTS:
        yield anneal(campaign, 0.3, until_done=False)
    yield tightening(0.2 if _is_hopeless(campaign) else 1)
    if math.prod(model.unary.shape) <= FEW_COSTS:
        yield anneal(campaign, 1)
