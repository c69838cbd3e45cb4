"""Every solver with random options: against brute force on small models, and against other solvers on larger ones."""

import itertools
from dataclasses import replace
from functools import lru_cache

import numpy as np

import minergy as mg
from minergy.model.structure import frustrated_edge
from minergy.solvers import SOLVERS
from minergy.solvers.layered.base import SubmodularSolver
from minergy.solvers.trivial_bound import trivial_bound
from tests.campaign.awkward import inside, pick, small_topology, unmodified
from tests.campaign.exact import Truth
from tests.campaign.models import larger_model, small_model, smoothing_model, strained

FLAG, CYCLES, ORDERS, SEEDS = (False, True), (None, None, 1, 2), ("scattered", "rising"), (0, 1, 2**31)
EXPANSION = {"cycles": CYCLES, "order": ORDERS, "truncation": ("tight", "published")}
OPTIONS = {
    "icm": {"cycles": CYCLES},
    "swap": {"cycles": CYCLES},
    "expansion": EXPANSION,
    "expansion-shrink": {**EXPANSION, "beta": ("next", "previous", "random", "all")},
    "qpbo": {"weak": FLAG, "probe": (0, 0, 1, 5), "improve": (0, 0, 2), "seed": SEEDS},
    "fusion": {"patience": (1, 10)},
    "trws": {"iterations": (1, 7, 2000), "tighten": FLAG},
    **{name: {"iterations": (1, 7, 100)} for name in ("trw", "bp", "diffusion", "dag", "bound", "parallel-icm")},
    **{name: {"effort": (0, 0.003, 0.02), "seed": SEEDS} for name in ("anneal", "lns")},
    "semidefinite": {"sweeps": (1, 30, 4096), "seed": SEEDS},
    "pseudo-bound": {"iterations": (1, 1000), "families": (None, None, *"BTSLEN"), "cuts": (2, 12)},
    "trust-region": {"iterations": (1, 1000), "distance": ("euclidean", "hamming")},
    "continuous": {"iterations": (1, 40, 2000)},
    "layered": {"optimum": ("lowest", "highest")},
    "range": {"margin": (0, 1, 2, 9), "cycles": CYCLES},
    "coarse-to-fine": {"always": FLAG},
    "windows": {"coarse": FLAG, "sites": (None, 1, 2, 4), "finish": (True, True, False)},
    "bit-codes": {"project": FLAG},
    "regions": {"region_size": (None, 1, 2, 3, 5), "reduction": FLAG},
}
LOWEST = "cut", "layered", "windows", "coarse-to-fine", "regions"  # of several optima, they return the lowest
_truth = lru_cache(16)(Truth)


def random_solver(rng, name, sites=1):
    options = {key: pick(rng, *values) for key, values in OPTIONS.get(name, {}).items()}
    for key in {"sites", "region_size"} & options.keys():
        options[key] = options[key] and options[key] * max(sites // 8, 1)
    return SOLVERS[name](**options)


def _random_labels(rng, model):
    return rng.integers(0, model.n_labels, model.topology.shape)


def _attempt(rng, model, solver, must_prove=True):
    """Solve from a random start, perhaps stopping early, and check all that takes no knowledge of the optimum."""
    if solver.name == "fusion" and rng.random() < 0.6:
        solver = replace(solver, proposals=[_random_labels(rng, model) - (k == 1) for k in range(3)])
    init = _random_labels(rng, model) if rng.random() < 0.35 else None
    patience = rng.integers(0, 8) if rng.random() < 0.15 else np.inf

    def solve(threads):
        calls = itertools.count()
        return mg.minimize(model, solver, init=init, threads=threads, callback=lambda _: next(calls) >= patience)

    with unmodified(model.unary, model.weights, model.pairwise, model.fixed, init):
        result = solve(1)
    check_alone(model, result)
    if init is not None:
        start = model.energy(init if model.fixed is None else np.where(model.fixed < 0, init, model.fixed))
        assert result.energy <= start + (result.status == "optimal") * slack(model, start), "worse than init"
    if patience == np.inf:
        if must_prove and solver.exact and getattr(solver, "finish", True) and not _is_swamped(model, solver, result):
            assert result.status in ("optimal", "no_solution"), f"an exact method ends with {result!r}"
        if rng.random() < 0.1 or model.topology.size > 2**15:
            assert np.array_equal(solve(2).labels, result.labels), "the labels depend on the threads"
    return result


def _is_swamped(model, solver, result):
    """The documented gaps from rounding: of `combilp` beyond 48 bits, and of float tables that dwarf the energy."""
    if solver.name == "combilp":
        return 2**48 < result.energy - trivial_bound(model) < np.inf and result.gap < 2**-40
    has_tables = not isinstance(model.pairwise, mg.Distance) or model.weights_extent.low < 0
    has_tables |= any(isinstance(term, mg.Factor) for term in model.terms)
    largest = model.weights_extent.magnitude * model.pairwise_extent.magnitude
    rounding = isinstance(result.energy, float) and result.energy - result.bound <= 2**-30 * largest
    lowest = min([model.unary_extent.low, *(t.extent.low for t in model.terms if isinstance(t, mg.Factor))])
    cancelled = result.energy == 0 and -result.bound <= 2**-30 * -lowest  # nothing is relative to 0
    return isinstance(solver, SubmodularSolver) and ((has_tables and rounding) or cancelled)


def slack(model, energy):
    if isinstance(energy, int) or energy == np.inf or (model.integral and abs(energy) < 2**53):
        return 0
    return model.precision * abs(energy)


def check_alone(model, result):
    real = inside(model.topology)
    assert np.array_equal(result.labels >= 0, real), "-1 must stand exactly outside the mask"
    assert result.energy == model.energy(result.labels), f"{result!r} scores {model.energy(result.labels)}"
    assert result.bound <= result.energy
    assert (result.status == "no_solution") == (result.energy == np.inf), result
    assert not result.proven[~real].any()
    assert result.status != "optimal" or result.proven[real].all()


def check_against(truth, result):
    model, row = truth.model, truth.row_of(result.labels)
    if (energy := truth.energy(row)) == np.inf:
        assert result.energy == np.inf
    else:
        assert abs(energy - type(energy)(result.energy)) <= truth.noise(row), f"{result!r} is truly {float(energy)}"
    if truth.optimum == np.inf:
        return
    least = model.energy(truth.labels(truth.best))
    highest = max([result.bound, *(progress.bound for progress in result.history)])
    assert result.bound <= least, f"{result!r} is above the optimum {least}"
    assert highest <= least + 2 * truth.noise(truth.best), f"the history's bound {highest} is above {least}"
    assert result.status != "optimal" or truth.is_optimal(row), f"{result!r} misses the optimum {least}"
    agreeing = np.flatnonzero((truth.rows == result.labels.ravel())[:, result.proven.ravel()].all(axis=1))
    assert truth.is_optimal(agreeing[truth.units[agreeing].argmin()]), f"{result!r} proves labels of no optimum"


def may_be_too_large(model):
    """Only costs that come near 64 bits may be refused for their size."""
    edges = model.weights_extent.magnitude * model.pairwise_extent.magnitude * (model.topology.degree + 1)
    if isinstance(model.unary, mg.Candidates) and model.unary_extent.magnitude >= 2**53:
        return True
    return max(edges, model.unary_extent.magnitude) * model.n_labels**2 > 2**56


def refusal(truth, error):
    """The outcome of a case that ended in an error."""
    if isinstance(error, mg.InfeasibleError):
        assert truth.optimum == np.inf, "a feasible model is called infeasible"
    elif not (isinstance(error, mg.TooLargeError) and may_be_too_large(truth.model)):
        raise error
    return "refused"


def small(name, rng):
    solver = random_solver(rng, name)
    model = small_model(rng.bit_generator.seed_seq.entropy[0], solver)
    return judge(rng, _truth(model), solver)


def judge(rng, truth, solver, must_prove=True):
    model = truth.model
    try:
        result = _attempt(rng, model, solver, must_prove)
    except mg.InputError as error:
        return refusal(truth, error)
    check_against(truth, result)
    if truth.optimum < np.inf and model.integral and not truth.noise(truth.best):
        _check_ties(truth, solver, result)
    return None


def _check_ties(truth, solver, result):
    labels, optima = result.labels.ravel(), truth.optima
    if solver.name == "qpbo" and not (solver.weak or solver.probe or result.status == "optimal"):
        assert (optima == labels)[:, result.proven.ravel()].all(), "a strong proof fails in some optimum"
    if solver.name in LOWEST and result.status == "optimal" and frustrated_edge(truth.model) is None:
        end = optima.max(axis=0) if getattr(solver, "optimum", "") == "highest" else optima.min(axis=0)
        assert np.array_equal(labels, end), f"the tie goes to {labels}, not to {end}"


def _second_opinion(model, name):
    """The result of another solver, exact if possible."""
    others = mg.MinCut(), mg.Elimination(2**20), mg.Layered(), mg.Trws(20), mg.Expansion(), mg.Bound()
    other = next((s for s in others if s.name != name and s.obstacle(model) is None), mg.Auto())
    return mg.minimize(model, other, threads=1)


def larger(name, rng, sites=None, most_labels=33):
    sites = sites or pick(rng, 20, 40, 100, 300)
    solver = random_solver(rng, name, sites)
    model = larger_model(rng, solver, sites, most_labels)
    try:
        ours, theirs = _attempt(rng, model, solver), _second_opinion(model, name)
    except mg.TooLargeError:
        if not may_be_too_large(model):
            raise
        return "refused"
    for one, other in ((ours, theirs), (theirs, ours)):
        assert one.bound <= other.energy, f"{one!r} contradicts {other!r}"
        assert one.status != "optimal" or one.energy <= other.energy + slack(model, other.energy), (one, other)
    if theirs.status == "optimal" and ours.status != "optimal" and ours.proven.any():
        fixed = np.where(ours.proven, ours.labels, -1 if model.fixed is None else model.fixed)
        rest = _second_opinion(model.replace(fixed=fixed), name)
        assert rest.bound <= theirs.energy + slack(model, theirs.energy), f"{ours!r} proves labels of no optimum"
    return None


def threaded(rng):
    """Models large enough for the work to be shared."""
    name = pick(rng, "cut", "icm", "swap", "expansion", "qpbo", "trws", "bp", "layered", "continuous", "regions")
    solver = random_solver(rng, name, 70_000)
    solver = replace(solver, **{key: 2 for key in ("iterations", "cycles") if hasattr(solver, key)})
    solver = replace(solver, probe=0, improve=0) if name == "qpbo" else solver
    solver = replace(solver, tighten=False) if name == "trws" else solver
    model = larger_model(rng, solver, 70_000, 3)
    try:
        _attempt(rng, model, solver)
    except mg.TooLargeError:
        if not may_be_too_large(model):
            raise
        return "refused"
    return None


def many(rng):
    """Models alike enough to be stacked, but with numbers of any size."""
    solver, count = pick(rng, "auto", "auto", "expansion", "swap", "icm", "cut"), pick(rng, 2, 2, 3)
    count = 2 if solver == "cut" else count
    topology, pairwise, models = small_topology(rng, 5), pick(rng, mg.Potts(), mg.Linear(), mg.Quadratic(2.5)), []
    for _ in range(rng.integers(2, 7)):
        own = small_topology(rng, 5) if rng.random() < 0.2 else topology
        model = smoothing_model(rng, own, count)
        model = model.replace(pairwise=pairwise, weights=abs(model.weights))
        models.append(strained(rng, model) if rng.random() < 0.5 else model)
    try:
        results = mg.minimize_many(models, solver, threads=pick(rng, 1, 2))
    except mg.TooLargeError:
        if not any(map(may_be_too_large, models)):
            raise
        return "refused"
    for model, result in zip(models, results, strict=True):
        check_alone(model, result)
        check_against(Truth(model), result)
        assert solver != "cut" or result.status == "optimal"
    return None
