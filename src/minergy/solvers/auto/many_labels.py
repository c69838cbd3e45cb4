"""The plan of `auto` for three or more labels: exact cuts where they apply, and else TRW-S in turn with moves."""

import math

from minergy.model import Model, Potts
from minergy.solvers.auto.portfolio import FEW_SITES, WIDE_GAP, Plan, Portfolio
from minergy.solvers.auto.proofs import Prover
from minergy.solvers.auto.searches import (
    MODERATE,
    QUICK,
    THOROUGH,
    anneal,
    eliminate,
    eliminates_first,
    has_bans,
    lns,
    search_early,
)
from minergy.solvers.base import Steps
from minergy.solvers.bit_codes.solver import BitCodes
from minergy.solvers.combilp.solver import suits_tables
from minergy.solvers.layered.solver import Layered
from minergy.solvers.layered.windows import Windows
from minergy.solvers.messages.trws import Relaxation, Trws
from minergy.solvers.moves.expansion import Expansion, ExpansionShrink
from minergy.solvers.moves.polish import defeats_moves, polish_and_fuse
from minergy.solvers.multicut.potts import is_multicut, potts_steps

FIRST_ITERATIONS, MOST_ITERATIONS = 8, 250
CHEAP_PROOF_COSTS, CHEAP_PROOF_ITERATIONS = 2**14, 64
"""On so few unary costs, so many iterations take some hundredths of a second, and often end in a proof."""
ITERATIONS_BEFORE_A_PROOF = 32
"""With a tolerance of 0, `combilp` takes over after so many, and decides for itself how many more it needs."""
NARROW_GAP = 0.001
"""Within this share, a proof for a small model is mostly a matter of milliseconds."""


def many_labels(portfolio: Portfolio, prover: Prover) -> Plan:
    """Messages give a bound, and labels from which one cycle of moves gets lower than moves alone ever do."""
    model = portfolio.model
    if is_multicut(model):
        yield portfolio.attempt("multicut", potts_steps(model, portfolio.job, portfolio.is_asked_for_more))
        if model.n_labels >= model.topology.size and not portfolio.refusals:
            return
    may_cut_in_layers = not isinstance(model.pairs.distance, Potts) and Layered().obstacle(model) is None
    if may_cut_in_layers and (not portfolio.job.tolerance or _layers_are_cheap(model)):
        yield from layered_cuts(portfolio)
        may_cut_in_layers = False
    if portfolio.is_small and _may_be_a_cut_in_bits(model):
        yield portfolio.run(BitCodes())

    searches_first = suits_tables(model) and (has_bans(model) or not portfolio.job.tolerance)
    if searches_first:
        yield from search_early(portfolio, prover)

    portfolio.seeks_proof = math.prod(model.unary.shape) <= CHEAP_PROOF_COSTS and not model.terms
    momentum = portfolio.job.tolerance > 0 and not portfolio.seeks_proof  # a proof takes it up later, in wider lanes
    relaxation = prover.relaxation = Relaxation(model, portfolio.job.run, spare=math.inf, momentum=momentum)
    yield _opening(portfolio, relaxation)
    messages_fit = relaxation.iterations > 0
    if model.topology.size <= FEW_SITES and not eliminates_first(portfolio):
        yield eliminate(portfolio, QUICK)
    if portfolio.energy == math.inf:
        if model.topology.size <= FEW_SITES:
            yield eliminate(portfolio, MODERATE)
        yield lns(portfolio, 0.2, relaxation.reparameterised if messages_fit else None)
    if messages_fit:
        yield from _messages_and_moves(portfolio, relaxation, prover)
    else:
        yield portfolio.run(Expansion())
    portfolio.seeks_proof = False

    if may_cut_in_layers:
        yield from layered_cuts(portfolio)
    if messages_fit:
        if not portfolio.job.tolerance and portfolio.is_near(WIDE_GAP):
            yield prover.turn(0.2)
        yield _moves(portfolio, ExpansionShrink())
        if not searches_first:
            yield from search_early(portfolio, prover)
        if portfolio.is_patient:
            yield from _close_the_gap(portfolio, relaxation, prover)


def layered_cuts(portfolio: Portfolio) -> Plan:
    """The exact methods for a submodular model. The second runs only if the first does not fit in memory."""
    yield portfolio.run(Layered())
    yield portfolio.run(Windows())


def _layers_are_cheap(model: Model) -> bool:
    """Whether the exact answer takes about a second, or no more than some tens of iterations of messages."""
    return Layered().cost(model)[1] <= max(1e9, 100 * math.prod(model.unary.shape))


def _may_be_a_cut_in_bits(model: Model) -> bool:
    """Potts costs, and other distances between many labels, seldom are."""
    distance = model.pairs.distance
    return distance is None or (model.n_labels <= 8 and not isinstance(distance, Potts))


def _moves(portfolio: Portfolio, method: Expansion) -> Steps:
    """With factors each move goes through roof duality, which on model files took time and found nothing new."""
    return iter(()) if portfolio.model.terms or defeats_moves(portfolio.model) else portfolio.run(method)


def _messages(portfolio: Portfolio, relaxation: Relaxation, iterations: int) -> Steps:
    return portfolio.attempt(Trws.name, relaxation.iterate(iterations))


def _expected_rise(relaxation: Relaxation) -> float:
    """About how much further the bound can rise, if its gains fall off as they usually do."""
    return relaxation.gain * relaxation.iterations


def _opening(portfolio: Portfolio, relaxation: Relaxation) -> Steps:
    """A few iterations, as many again if the bound is still rising, and one cycle of expansion from their labels."""
    yield from _messages(portfolio, relaxation, FIRST_ITERATIONS)
    if relaxation.iterations and not portfolio.done:
        tolerance, rise = portfolio.job.tolerance, min(_expected_rise(relaxation), portfolio.energy - portfolio.bound)
        if rise >= (tolerance or 0.01) * min(abs(portfolio.bound), portfolio.scale) / 4:
            count = FIRST_ITERATIONS // 2 if portfolio.is_near(tolerance) else FIRST_ITERATIONS  # moves will mostly do
            yield from _messages(portfolio, relaxation, count)
    yield from _moves(portfolio, Expansion(cycles=1))


def _messages_and_moves(portfolio: Portfolio, relaxation: Relaxation, prover: Prover) -> Plan:
    """Rounds that each double the iterations, until the bound stalls or cannot reach the tolerance."""
    most = MOST_ITERATIONS if portfolio.job.tolerance else ITERATIONS_BEFORE_A_PROOF
    while relaxation.iterations < most and not relaxation.stalled:
        portfolio.seeks_proof &= relaxation.iterations < CHEAP_PROOF_ITERATIONS
        before = relaxation.iterations
        yield _messages(portfolio, relaxation, relaxation.iterations // 2)
        yield _messages(portfolio, relaxation, relaxation.iterations // 3)
        if portfolio.is_small and portfolio.energy - portfolio.bound < NARROW_GAP * portfolio.scale:
            yield prover.turn(0.002)
        yield polish_and_fuse(portfolio.narrowed, relaxation.labels, portfolio.labels, portfolio.run)
        is_futile = relaxation.iterations >= 128 or 4 * _expected_rise(relaxation) < portfolio.excess
        if (is_futile and not portfolio.is_patient) or relaxation.iterations == before:
            return


def _close_the_gap(portfolio: Portfolio, relaxation: Relaxation, prover: Prover) -> Plan:
    """The slow methods: the search for a proof, in turn with those for better labels, which shorten it."""
    yield eliminate(portfolio, THOROUGH)
    yield lns(portfolio, 1, relaxation.reparameterised)
    before = portfolio.energy
    if portfolio.is_small:
        yield anneal(portfolio, 0.3, until_done=False)
    annealing_gains = portfolio.energy < before or before == math.inf
    yield prover.turn(0.1)
    if not portfolio.is_hopeless and (prover.is_sparse or portfolio.is_near(4 * WIDE_GAP)):
        yield prover.turn(0.5 if portfolio.is_small else 1.9)
    if portfolio.is_small and annealing_gains:
        yield anneal(portfolio, 1)
