"""Kinds of small model that the common series seldom or never holds, each for any solver that takes it."""

import contextlib
from dataclasses import replace
from functools import partial

import numpy as np

import minergy as mg
from minergy.solvers import SOLVERS
from minergy.solvers.auto import solver as auto
from minergy.solvers.closure import ordered
from minergy.solvers.common import largest_cost
from tests import frustrated
from tests.brute_force import random_model, with_candidates
from tests.campaign import solvers
from tests.campaign.awkward import disguised, handicapped, inside, pick, small_topology
from tests.campaign.exact import Truth
from tests.campaign.mixed import mixed, with_a_near_tie, with_decoys
from tests.campaign.models import any_small, is_quick, smoothing_model, strained, takes
from tests.solvers.layered.test_penalty import hard_model
from tests.solvers.mincut.test_factors import concave_of_counts

CUTS = "cut", "regions", "layered", "windows", "coarse-to-fine"
MOVES = "icm", "swap", "expansion", "expansion-shrink"
PROVERS = "auto", *CUTS, "bit-codes", "closure", "elimination", "combilp", "trws", "qpbo", "kovtun", "semidefinite"
HANDICAPS = [
    (0.8, auto, "eliminates_first", lambda _: False),
    (0.4, ordered, "COARSE_FROM", 0),
    (0.3, ordered, "FIRST_LINKS", 1),
    (0.3, ordered, "FIRST_BAND", 1),
]


def _shape_term(rng, grid, count):
    first, second = np.split(rng.permutation(count), [rng.integers(1, count)])
    first, second = pick(rng, (first, second), (first[:1], second[:1]), ([count - 1], [count - 2]))
    steps = rng.integers(-2, 3, (4, grid.ndim))
    steps = np.r_[np.eye(grid.ndim, dtype=int), -np.eye(grid.ndim, dtype=int), steps[steps.any(axis=1)]]
    least, margin = int(rng.integers(-2, 2)), pick(rng, 0, 1.1, 1.6, 2.3)
    where = pick(rng, None, rng.random(grid.shape) < 0.6)
    return pick(
        rng,
        mg.Gap(pick(rng, *steps), least, least + pick(rng, 0, 1, 2, 3, np.inf), where),
        mg.Star(steps, rng.integers(-1, len(steps), grid.shape), first),
        mg.Nested(grid, first, second, margin),
        mg.Apart(grid, first, second, margin),
        mg.Connected(grid, rng.random(grid.shape) < 0.3, first),
    )


def with_shapes(rng):
    count = pick(rng, 2, 2, 3, 3, 3, 4, 5, 10)
    while not isinstance(grid := small_topology(rng, int(10.1 / np.log2(count))), mg.Grid) or grid.size < 3:
        pass
    grid = mg.Grid(grid.shape, offsets=grid.offsets, mask=grid.mask, spacing=rng.choice([1, 1, 1.5], grid.ndim))
    model, table = smoothing_model(rng, grid, count), np.triu(rng.integers(1, 4, (count, count)), 1)
    weights = abs(model.weights) * pick(rng, 0, 1, 1, 1)
    if rng.random() < 0.1:
        weights = np.where(rng.random(grid.edge_shape) < 0.2, np.inf, weights)
    pairwise = pick(rng, mg.Potts(), mg.Linear(), mg.Quadratic(), table + table.T)
    terms = [_shape_term(rng, grid, count) for _ in range(pick(rng, 1, 1, 2, 3))]
    return model.replace(pairwise=pairwise, weights=weights, terms=terms)


def with_submodular_factors(rng):
    count = pick(rng, 2, 2, 3, 4)
    model = smoothing_model(rng, small_topology(rng, int(10.1 / np.log2(count))), count)
    sites, terms = np.flatnonzero(inside(model.topology)), []
    for _ in range(rng.integers(1, 4)):
        scope = rng.permutation(sites)[: rng.integers(6 if count == 2 else 4) + 1]
        shape = tuple(np.maximum(count - (rng.random(len(scope)) < 0.1), 1))
        table = np.asarray(concave_of_counts(rng, shape)) * pick(rng, 1, 1, 0.37)
        if len(scope) > 1 and rng.random() < 0.4:
            rise = np.maximum(np.indices(shape)[0] - np.indices(shape)[1], 0)
            table = pick(rng, np.where(rise, np.inf, table), table + rise * pick(rng, 10**11, 1e18))
        terms.append(mg.Factor(scope, table))
    return model.replace(pairwise=pick(rng, mg.Linear(), mg.Quadratic()), weights=abs(model.weights), terms=terms)


def with_hard_tables(rng):
    return hard_model(int(rng.integers(2**32)))


def with_like_labels(rng):
    """A Potts model that is a multicut."""
    topology = pick(rng, small_topology(rng, 4), mg.Graph(4, rng.integers(0, 4, (8, 2))))
    unary = rng.integers(-3, 9, (*topology.shape, 1)).repeat(pick(rng, 4, 5), axis=-1)
    weights = rng.integers(-5, 6, topology.edge_shape) * pick(rng, 1, rng.random(topology.edge_shape))
    if rng.random() < 0.2:
        weights = np.where(rng.random(weights.shape) < 0.2, np.inf, weights)
    return mg.Model(topology, unary, weights=weights)


def _planted(rng, values, ruled_out, giant):
    chosen = ruled_out & (values < np.inf)
    return np.where(chosen & (rng.random(values.shape) < 1.5 / max(chosen.sum(), 1)), giant, values.astype(float))


def swamped(rng, model):
    """The model with huge negative costs that no feasible labelling pays, or None if there is no place for one."""
    labels, giant = np.arange(model.n_labels), -pick(rng, 1e9, 1e12, 1e15, 1e18, 1e18, 1e30)
    if rng.random() < 0.5:  # a hard edge carries a site's ban to its neighbour
        hard = np.where(rng.random(model.topology.edge_shape) < 0.25, np.inf, model.weights)
        banned = (rng.random(model.unary.shape) < 0.3) & (labels != model.cheapest_labels()[..., None])
        model = model.replace(unary=np.where(banned, np.inf, model.unary))
        model = model.replace(weights=hard) if isinstance(model.pairwise, mg.Distance) else model
    if rng.random() < 0.3:  # as in a QUBO, where some labelling pays nothing at all
        model = model.replace(unary=model.unary - np.nan_to_num(model.unary[..., :1], posinf=0))
    model = model.replace(unary=model.unary * pick(rng, 1, 0.37, 1e-3))
    truth = Truth(model)
    rows, (slots, tails, heads) = truth.rows[truth.is_feasible], model.topology.edge_list()
    if not len(rows):
        return None
    if rng.random() < 0.25 and np.ndim(model.pairwise) > 2:
        unused = np.ones((np.prod(model.topology.edge_shape), *labels.shape * 2), bool)
        unused[slots, rows[:, tails], rows[:, heads]] = False
        changed = {"pairwise": _planted(rng, model.pairwise, unused.reshape(model.pairwise.shape), giant)}
    else:
        unused = (rows[..., None] != labels).all(axis=0).reshape(model.unary.shape) & inside(model.topology)[..., None]
        if model.fixed is not None and rng.random() < 0.8:
            unused &= model.fixed[..., None] < 0
        changed = {"unary": _planted(rng, model.unary, unused, giant)}
    return model.replace(**changed) if any((values == giant).any() for values in changed.values()) else None


def _with_factors(rng):
    return frustrated.with_factors(rng, pick(rng, 2, None))


def _binary(rng):
    return random_model(rng, 2, submodular=True)


def _swamped_any(rng):
    draw = pick(rng, any_small, random_model, _binary, _with_factors, with_hard_tables, with_submodular_factors)
    return swamped(rng, model) if is_quick(model := draw(rng)) else None


def _changed(change, rng):
    draws = any_small, random_model, _binary, _with_factors, with_hard_tables, with_submodular_factors, with_shapes
    return change(rng, model) if (model := pick(rng, *draws)(rng)).topology.edge_mask().any() else None


def _with_candidates(rng):
    model = pick(rng, any_small, random_model, _with_factors)(rng)
    if not is_quick(model):
        return None
    listed = with_candidates(rng, strained(rng, model))[0]
    labels, costs = listed.unary.labels, listed.unary.costs
    costs = np.where(labels < 0, 0, costs) * pick(rng, 1, 1, 1, 2**14, 2**31, 2**53, 2.0**-60)
    return listed.replace(unary=mg.Candidates(labels, disguised(rng, costs, labels >= 0), model.n_labels))


def _straining(draw):
    return lambda rng: strained(rng, draw(rng))


KINDS = {
    "shapes": (_straining(with_shapes), ("closure", "auto")),
    "factors": (_straining(with_submodular_factors), ("auto", "combilp", *CUTS, *CUTS, *MOVES)),
    "hard-tables": (_straining(with_hard_tables), ("auto", "closure", "layered", "windows", "coarse-to-fine")),
    "like-labels": (_straining(with_like_labels), ("auto",)),
    "candidates": (_with_candidates, tuple(SOLVERS)),
    "swamped": (_swamped_any, ("auto", "combilp", "closure", *CUTS, *SOLVERS)),
    "swamped-factors": (lambda rng: swamped(rng, frustrated.with_factors(rng, 2)), ("auto", "qpbo")),
    "swamped-layers": (lambda rng: swamped(rng, with_hard_tables(rng)), ("layered", "windows", "coarse-to-fine")),
    "swamped-shapes": (lambda rng: swamped(rng, with_shapes(rng)), ("closure", "auto")),
}


def drawn(rng, draw, is_wanted):
    """The first model that is valid, small enough and wanted."""
    for _ in range(1000):
        try:
            model = draw(rng)
        except mg.InputError:
            continue
        if model is not None and is_quick(model) and is_wanted(model):
            return model
    raise AssertionError("no such model was found")


def _owes_a_proof(truth):
    """Rounding may leave a gap where some floats dwarf the optimum, or costs come near 53 bits."""
    largest = largest_cost(truth.model)
    return largest < 2**50 and (isinstance(largest, int) or largest <= 2**12 * abs(truth.optimum))


def small(kind, rng):
    draw, names = KINDS[kind]
    options = [solvers.random_solver(rng, name) for name in rng.permutation(names).tolist()]
    options = [solver for solver in options if kind != "candidates" or not getattr(solver, "is_published", False)]
    model = drawn(rng, draw, lambda model: any(takes(solver, model) for solver in options))
    solver = next(solver for solver in options if takes(solver, model))
    with handicapped(rng, HANDICAPS):
        return solvers.judge(rng, truth := Truth(model), solver, _owes_a_proof(truth))


def mixed_sizes(rng, is_tied=False):
    """Every method that proves or bounds, on one model. None owes a proof, and a false one is a failure."""
    truth = Truth(model := drawn(rng, partial(_changed, with_a_near_tie if is_tied else mixed), lambda model: True))
    for result in _results(rng, model, truth):
        _check_to_rounding(truth, result)


def decoys(rng, is_tied=False):
    """The same, where there may be more huge gains than ordinary costs."""
    while True:
        with contextlib.suppress(mg.InputError):
            core, model = with_decoys(rng, is_tied)
            break
    truth, size = Truth(core), core.topology.size
    for result in _results(rng, model, truth):
        if result.energy < np.inf:
            _check_to_rounding(truth, replace(result, labels=result.labels[:size], proven=result.proven[:size]))


def _results(rng, model, truth):
    for solver in [solvers.random_solver(rng, name) for name in PROVERS]:
        try:
            with handicapped(rng, HANDICAPS):
                result = mg.minimize(model, solver, threads=1) if takes(solver, model) else None
        except (mg.InfeasibleError, mg.TooLargeError) as error:
            solvers.refusal(truth, error)
        else:
            yield from [result] if result and truth.optimum < np.inf else []


def _check_to_rounding(truth, result):
    """The promises hold to the rounding of the energies of the optimum and of the labels."""
    row = truth.row_of(result.labels)
    noise = 2 * truth.noise(truth.best) + (result.energy < np.inf and truth.noise(row))
    highest = max([result.bound, *(progress.bound for progress in result.history)])
    assert highest <= truth.optimum + noise, f"{result!r} is above the optimum {float(truth.optimum)}"
    agreeing = np.flatnonzero((truth.rows == result.labels.ravel())[:, result.proven.ravel()].all(axis=1))
    row = agreeing[truth.units[agreeing].argmin()]
    assert truth.is_optimal(row), f"{result.solver}: {result!r} misses {float(truth.optimum)}"


def surfaces(rng):
    """The limits are written out here as pairs of columns, without the `Gap` terms that `surfaces` makes of them."""
    shape = pick(rng, (1, 4, 5), (2, 2, 5), (2, 3, 3), (3, 2, 3), (1, 2, 3, 3), (1, 3, 10), (2, 1, 2, 5), (2, 1, 20))
    grid, axes = mg.Grid(shape[:-1], offsets=np.eye(len(shape) - 1, dtype=int)[1:]), len(shape) - 2
    plain = drawn(rng, _straining(lambda rng: smoothing_model(rng, grid, shape[-1])), lambda model: True)
    costs = np.array(plain.unary)
    step, periodic, power = rng.choice([0, 1, 1, 2, 9], axes), rng.random(axes) < 0.4, pick(rng, 1, 2)
    smoothness = rng.integers(0, 4, axes) * pick(rng, 1, 0.3)
    gaps = [(least, least + pick(rng, 0, 1, 3, np.inf)) for least in rng.integers(-1, 3, shape[0] - 1).tolist()]
    sites, rises = np.arange(grid.size).reshape(grid.shape), np.subtract.outer(*[np.arange(shape[-1])] * 2).T
    edges, weights, limits = [], [], []
    for axis in range(axes):
        pairs = np.stack([sites, np.roll(sites, -1, axis + 1)], axis=-1)
        wraps = periodic[axis] and shape[axis + 1] > 1
        pairs = (pairs if wraps else np.delete(pairs, -1, axis + 1)).reshape(-1, 2).tolist()
        edges, weights = edges + pairs, weights + [smoothness[axis]] * len(pairs)
        limits += [(pair, abs(rises) > step[axis]) for pair in pairs]
    for lower, upper, (least, most) in zip(sites, sites[1:], gaps, strict=False):
        limits += [(pair, (rises < least) | (rises > most)) for pair in zip(lower.flat, upper.flat, strict=True)]
    terms = [mg.Factor(pair, np.where(banned, np.inf, 0)) for pair, banned in limits]
    weights, pairwise = np.array(weights, smoothness.dtype), (mg.Linear(), mg.Quadratic())[power - 1]
    model = mg.Model(mg.Graph(grid.size, edges), costs.reshape(grid.size, -1), pairwise, weights, terms=terms)
    truth, penalty = Truth(model), ("linear", "quadratic")[power - 1]
    try:
        with handicapped(rng, HANDICAPS):
            result = mg.surfaces(costs, step=step, gaps=gaps, smoothness=smoothness, periodic=periodic, penalty=penalty)
    except mg.InputError as error:
        return solvers.refusal(truth, mg.TooLargeError() if "could overflow" in str(error) else error)
    assert result.status == "optimal" or (result.status == "converged" and largest_cost(model) >= 2**50), result
    assert result.status != "optimal" or truth.is_optimal(truth.row_of(result.labels)), (
        f"{result!r} misses {float(truth.optimum)}"
    )
    assert result.bound <= truth.optimum + truth.noise(truth.best)
    return None


def min_marginals(rng):
    """Never above the true values, and equal to them if it says so."""
    draw = pick(rng, *map(_straining, (_binary, _binary, random_model, _with_factors, with_submodular_factors)))
    draw = pick(rng, draw, draw, draw, _with_candidates, _swamped_any)
    model = drawn(rng, draw, lambda model: takes(mg.Trws(), model))
    truth, calls = Truth(model), iter(range(pick(rng, 10**9, 10**9, 10**9, rng.integers(12))))
    cap = pick(rng, np.inf, np.inf, 0, 2.5, rng.random() * model.unary_extent.magnitude)
    try:
        found = mg.min_marginals(
            model, cap, iterations=pick(rng, 1, 100), callback=lambda _: next(calls, None) is None, threads=1
        )
    except mg.InputError as error:
        return solvers.refusal(truth, error)
    solvers.check_against(truth, found.result)
    if truth.optimum == np.inf:
        return None
    values, base = found.values.reshape(-1, model.n_labels), abs(truth.optimum) + truth.noise(truth.best) * 2**48
    for site, label in np.ndindex(values.shape):
        if len(rows := np.flatnonzero(truth.rows[:, site] == label)):
            least, value = float(truth.energy(row := rows[truth.units[rows].argmin()])), values[site, label]
            slack = 0 if least == np.inf else model.precision * (abs(least) + base) + truth.noise(row)
            assert value <= least + slack, f"site {site} and label {label} have {value}, above {least}"
            least = min(least, found.result.energy + cap)
            slack = slack or model.precision * base + (least < np.inf and model.precision * abs(least))
            assert not found.exact or value >= least - slack, f"site {site} and label {label} have {value}, not {least}"
    return None
