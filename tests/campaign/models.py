"""Random models: the other tests' generators for structure, and then numbers that strain the solvers."""

import math
from functools import lru_cache

import numpy as np

import minergy as mg
from minergy.model.terms.implications import Shape
from tests import frustrated
from tests.binary_terms import TERMS
from tests.brute_force import random_model
from tests.campaign.awkward import disguised, inside, larger_graph, larger_grid, near_a_limit, pick, small_topology
from tests.solvers.bit_codes.test_bit_codes import member
from tests.solvers.continuous.test_mincut import small_model as perimeter_model
from tests.submodular_models import submodular_model, submodular_tables


def _seed(rng):
    return int(rng.integers(2**32))


def _with_label_costs(rng, model):
    count = model.n_labels
    costs = rng.integers(0, 15, count) * pick(rng, 1, 1, 0.7)
    if rng.random() < 0.1:
        costs = np.where(rng.random(count) < 0.3, np.inf, costs)
    groups = [(rng.integers(0, count, rng.integers(1, 4)).tolist(), cost) for cost in costs.tolist()]
    return model.replace(label_costs=pick(rng, costs, groups))


def _with_cliques(rng, model):
    sites = np.flatnonzero(inside(model.topology))
    cliques = [rng.permutation(sites)[: rng.integers(1, 6 + sites.size // 4)] for _ in range(3 * (sites.size > 0))]
    costs = rng.integers(0, 4, pick(rng, (), model.n_labels))
    weights = pick(rng, None, rng.integers(1, 4, model.topology.shape))
    term = mg.RobustPn(cliques, rng.integers(3, 20), fraction=pick(rng, 0.5, 0.3, 0.01), costs=costs, weights=weights)
    return model.replace(terms=[term])


def _with_binary_terms(rng, model):
    names = [name for name in TERMS if name != "convexity" or len(model.topology.shape) == 2]
    return model.replace(terms=[TERMS[pick(rng, *names)](rng, model.topology.shape) for _ in range(rng.integers(1, 3))])


def smoothing_model(rng, topology, count):
    """Noisy costs under a distance or a table, as in vision; sometimes frustrated, forbidden or fixed."""
    shape, spared = (*topology.shape, count), rng.integers(0, count, topology.shape)
    unary = rng.integers(0, pick(rng, 3, 20, 200), shape)
    if rng.random() < 0.3:
        unary = unary // 4 + abs(np.arange(count) - spared[..., None]) ** pick(rng, 1, 2)
    if rng.random() < 0.15:
        unary = unary * (rng.random((*topology.shape, 1)) < 0.1)
    weights = rng.integers(-4 * (rng.random() < 0.2), pick(rng, 3, 12), pick(rng, (), topology.edge_shape))
    if rng.random() < 0.25:
        unary, weights = unary * rng.uniform(0.5, 1.5, shape), weights * rng.uniform(0.5, 1.5, weights.shape)
    if rng.random() < 0.2:
        unary = np.where((rng.random(shape) < 0.2) & (np.arange(count) != spared[..., None]), np.inf, unary)
    cap, edges = pick(rng, None, None, 2, 5, 2.5), pick(rng, (), topology.edge_shape if count < 7 else ())
    tables = rng.integers(-3, 9, (*edges, count, count)), submodular_tables(rng, edges, count)
    pairwise = pick(rng, mg.Potts(), mg.Potts(), mg.Linear(cap), mg.Quadratic(cap), *tables)
    fixed = np.where(rng.random(topology.shape) < 0.1, spared, -1) if rng.random() < 0.2 else None
    return mg.Model(topology, unary, pairwise, weights, fixed=fixed)


def _few_sites(rng):
    count = pick(rng, 2, 2, 3, 4, 5, 8, 9, 15, 16, 17, 33)
    return smoothing_model(rng, small_topology(rng, int(10.2 / math.log2(count))), count)


def _plain(rng):
    return pick(rng, random_model, _few_sites)(rng)


def any_small(rng):
    return pick(
        rng,
        *[random_model, _few_sites] * 3,
        *[lambda rng: random_model(rng, 2, submodular=True)] * 2,
        lambda rng: random_model(rng, 2),
        lambda rng: submodular_model(_seed(rng)),
        lambda rng: frustrated.spin_glass(rng, small_topology(rng, 10)),
        lambda rng: frustrated.with_factors(rng, pick(rng, 2, None)),
        lambda rng: member(rng, pick(rng, 1, 2, 3), pick(rng, 3, 1000)),
        lambda rng: _with_label_costs(rng, _plain(rng)),
        lambda rng: _with_cliques(rng, smoothing_model(rng, small_topology(rng, 5), pick(rng, 2, 3))),
        lambda rng: _with_binary_terms(rng, smoothing_model(rng, small_topology(rng, 7), 2)),
    )(rng)


def _times(values, factor):
    return np.asarray(values) * factor if np.asarray(values).dtype.kind == "f" else np.asarray(values, int) * factor


def _scaled(model, factor):
    """Whole factors keep integers as they are. Terms other than tables stay unscaled, and so become slight or huge."""
    terms = [mg.Factor(t.sites, _times(t.table, factor)) if isinstance(t, mg.Factor) else t for t in model.terms]
    costs = [(group, cost * factor) for group, cost in model.label_costs]
    return model.replace(
        unary=_times(model.unary, factor), weights=_times(model.weights, factor), label_costs=costs, terms=terms
    )


def _to_a_limit(rng, model):
    sizes = model.unary_extent.magnitude, model.weights_extent.magnitude * max(model.pairwise_extent.magnitude, 1)
    limit = near_a_limit(rng, model.topology.degree) // math.ceil(pick(rng, *sizes) or 1)
    return _scaled(model, max(min(limit, 2**62 // math.ceil(max(*sizes, 16))), 1))


def _with_giants(rng, model):
    """A few huge costs, and in place of inf too, beside small ones."""
    giant = pick(rng, 1e18, 1e18, 1e15, 1e9, 1e30, 10**18, 2**31, 2**40)
    model = _scaled(model, pick(rng, 1e-3, 1) if isinstance(giant, float) else 1)

    def planted(values, share):
        return np.where((rng.random(values.shape) < share) | (values == np.inf), giant, values)

    unary, weights = planted(model.unary, pick(rng, 0, 0.1, 0.3)), model.weights
    return model.replace(unary=unary, weights=planted(weights, 0.2) if weights.ndim and rng.random() < 0.5 else weights)


def _shifted(rng, model):
    shift = pick(rng, -1, 1) * rng.integers(0, 2 ** pick(rng, 8, 15, 31, 45), (*model.topology.shape, 1))
    return model.replace(unary=model.unary + shift)


def _in_single_precision(rng, model):
    return model.replace(unary=model.unary.astype(np.float32) / 3, weights=model.weights.astype(np.float32) / 3)


def strained(rng, model):
    """The model with other numbers, in arrays of any type and layout."""
    model = pick(
        rng,
        *[lambda rng, model: model, _to_a_limit, _with_giants] * 2,
        lambda rng, model: _scaled(model, 2.0 ** pick(rng, -60, 60, rng.integers(-60, 61))),
        lambda rng, model: model.replace(weights=model.weights * 2.0 ** rng.integers(-40, 41)),
        _shifted,
        _in_single_precision,
    )(rng, model)
    edges, pairwise = model.topology.edge_mask(), model.pairwise
    if not isinstance(pairwise, mg.Distance):
        pairwise = disguised(rng, pairwise, edges if pairwise.ndim > 2 else True)
    unary, weights = disguised(rng, model.unary, inside(model.topology)), disguised(rng, model.weights, edges)
    return model.replace(unary=unary, weights=weights, pairwise=pairwise)


def is_quick(model):
    """Whether brute force takes no more than a few milliseconds."""
    slow = any(not isinstance(term, (mg.Factor, Shape)) for term in model.terms)
    return model.n_labels ** int(inside(model.topology).sum()) <= (256 if slow else 1100)


def takes(solver, model):
    try:
        return solver.obstacle(model) is None
    except (mg.InfeasibleError, mg.TooLargeError):  # `minimize` will say so too, and is judged for that
        return True


def _first_taken(solver, candidates):
    return next(model for model in candidates if model is not None and takes(solver, model))


def _candidate(rng, draw):
    try:
        return strained(rng, draw(rng))
    except mg.InputError:  # such as a negative weight times inf
        return None


@lru_cache(256)
def _small_candidate(seed, turn, with_perimeter):
    rng = np.random.default_rng([seed, turn])
    model = _candidate(rng, (lambda rng: perimeter_model(_seed(rng))) if with_perimeter else any_small)
    return model if model is not None and is_quick(model) else None


def small_model(seed, solver):
    """The first model of this seed's series that the solver takes. Solvers share the series, and so its brute force."""
    with_perimeter = solver.name == "continuous" or (solver.name == "auto" and seed % 32 == 0)
    return _first_taken(solver, (_small_candidate(seed, turn, with_perimeter) for turn in range(1000)))


def larger_model(rng, solver, sites, most_labels=33):
    """A model of about so many sites, or fewer with many labels, that the solver takes."""

    def draw(rng):
        count = min(pick(rng, 2, 2, 2, 2, 3, 4, 7, 8, 16, 17, 33), most_labels)
        size = sites if count < 8 else max(sites * 4 // count, 4)
        if solver.name == "continuous":
            grid = larger_grid(rng, size, pick(rng, 1, 2, 2, 3))
            term = mg.Perimeter(grid, rng.uniform(0, 9, pick(rng, (), grid.shape)))
            return smoothing_model(rng, grid, 2).replace(weights=0, pairwise=mg.Potts(), terms=[term])
        model = smoothing_model(rng, pick(rng, larger_grid, larger_grid, larger_graph)(rng, size), count)
        extras = _with_label_costs, _with_cliques, _with_binary_terms
        return pick(rng, *extras)(rng, model) if rng.random() < 0.2 else model

    return _first_taken(solver, (_candidate(rng, draw) for _ in range(1000)))
