"""Costs of very mixed size. Each change keeps a model's structure, so the same solvers still take it."""

import numpy as np

import minergy as mg
from tests.campaign.awkward import inside, pick
from tests.campaign.exact import BITS, Truth


def _giant(rng):
    return pick(rng, 1e6, 1e9, 1e12, 1e15, 1e18, 2.0**53, 10 ** rng.uniform(3, 18))


def _some(rng, shape):
    return rng.random(shape) < pick(rng, 0.1, 0.25, 0.6)


def _scattered(rng, model):
    """Some unary costs and weights get a size of their own."""

    def factors(shape):
        return np.where(_some(rng, shape), 10 ** rng.uniform(-9, pick(rng, 0, 9, 17), shape), 1)

    signs = np.where(_some(rng, model.unary.shape) & (model.unary < np.inf), pick(rng, 1, -1), 1)
    weights = model.weights * factors(pick(rng, (), model.topology.edge_shape))
    return model.replace(unary=model.unary * signs * factors(signs.shape), weights=weights)


def _tiny(rng, model):
    factor = pick(rng, 1e-9, 1e-6, 1e-3, 0.37)
    terms = [mg.Factor(t.sites, t.table * factor) if isinstance(t, mg.Factor) else t for t in model.terms]
    return model.replace(unary=model.unary * factor, weights=model.weights * factor, terms=terms)


def _cancelling(rng, model):
    """One site gains what another loses, whatever their labels or only with some of them."""
    shifts, giant = np.zeros((model.topology.size, model.n_labels)), _giant(rng)
    for sign in (1, -1):
        shifts[rng.integers(len(shifts)), pick(rng, ..., rng.random(model.n_labels) < 0.6)] += sign * giant
    return model.replace(unary=model.unary + shifts.reshape(model.unary.shape))


def _baited(rng, model):
    """Huge gains at some labels, and edges that are as dear or dearer or hard."""
    giant, edges = _giant(rng), _some(rng, model.topology.edge_shape)
    gains = np.where(_some(rng, model.unary.shape), pick(rng, 1, 1, -1) * giant, 0)
    bans = np.where(_some(rng, model.unary.shape), pick(rng, np.inf, giant, 2 * giant, 1e3 * giant), 0)
    dear = pick(rng, giant, 4 * giant, np.inf if isinstance(model.pairwise, mg.Distance) else giant)
    return model.replace(unary=model.unary - gains + bans, weights=np.where(edges, dear, model.weights))


def _moved(rng, model):
    """A huge amount moves between a site's costs and a table that it is in, which changes no energy."""
    unary, amounts = model.unary.reshape(-1, model.n_labels).astype(float), _giant(rng) * pick(rng, 1, -1)
    amounts *= rng.random(model.n_labels) < 0.5
    if (terms := list(model.terms)) and isinstance(factor := terms[0], mg.Factor) and len(factor.sites):
        terms[0] = mg.Factor(factor.sites, (factor.table.T + amounts[: len(factor.table)]).T)
        unary[factor.sites[0]] -= amounts
        return model.replace(unary=unary.reshape(model.unary.shape), terms=terms)
    slots, tails, _ = model.topology.edge_list()
    if not len(slots) or not np.isfinite(model.weights).all():
        return model
    table = model.pairwise.table(model.n_labels) if isinstance(model.pairwise, mg.Distance) else model.pairwise
    weights, edge = np.broadcast_to(model.weights, model.topology.edge_shape)[..., None, None], rng.integers(len(slots))
    tables = np.where(weights == 0, 0.0, np.where(weights == 0, 1, weights) * table.astype(float))
    tables.reshape(-1, *tables.shape[-2:])[slots[edge]] += amounts[:, None]
    unary[tails[edge]] -= amounts
    return model.replace(unary=unary.reshape(model.unary.shape), pairwise=tables, weights=1)


def _with_a_soft_ban(rng, model):
    """A factor of whole numbers that adds a huge amount to some labels of its last site."""
    if model.topology.mask is not None or not all(isinstance(term, mg.Factor) for term in model.terms):
        return model
    sites = rng.permutation(model.topology.size)[: pick(rng, 1, 2, 2, 3)]
    costs = (rng.random(model.n_labels) < 0.5) * pick(rng, 1, 1, -1) * np.rint(_giant(rng))
    return model.replace(terms=[*model.terms, mg.Factor(sites, np.broadcast_to(costs, costs.shape * len(sites)))])


def _whole_giants(rng, model):
    """Integers at the ends of what a float and a machine word hold, of both signs and beside small ones."""
    giant = 2 ** pick(rng, 44, 50, 52, 53, 54, 58, 61, 62) + int(rng.integers(-40, 3))
    shape = pick(rng, model.unary.shape, (*model.topology.shape, 1))
    unary = model.unary + _some(rng, shape) * rng.choice(pick(rng, [1], [-1], [1, -1]), shape) * giant
    weights = np.where(_some(rng, model.topology.edge_shape) & (rng.random() < 0.4), giant // 64, model.weights)
    return model.replace(unary=unary, weights=weights)


def _raised(rng, model):
    """A constant at one site, which makes the energy any multiple of the small costs."""
    shifts = np.zeros((model.topology.size, 1))
    shifts[rng.integers(len(shifts))] = pick(rng, 1, -1) * 10 ** rng.uniform(0, 10) * model.unary_extent.magnitude
    return model.replace(unary=model.unary + shifts.reshape(*model.topology.shape, 1))


def _levelled(rng, model):
    """As in a QUBO, the first label is free of charge. Few others gain, so the optimum is at or near 0."""
    signs = np.where(rng.random(model.unary.shape) < 0.15, -1, 1)
    unary = np.where(model.unary < np.inf, signs, 1) * abs(model.unary.astype(float))
    return model.replace(unary=np.where(np.arange(model.n_labels), unary, 0))


def mixed(rng, model):
    """The model after one to three such changes."""
    if rng.random() < 0.25:
        return _whole_giants(rng, model)
    model = _tiny(rng, model) if rng.random() < 0.6 else model
    model = pick(rng, _levelled, _raised, _cancelling, lambda rng, model: model)(rng, model)
    for _ in range(pick(rng, 1, 1, 2)):
        model = pick(rng, _scattered, _cancelling, _baited, _baited, _moved, _with_a_soft_ban)(rng, model)
    return model


def nearly_tied(rng, model):
    """The model with an optimum of about 0, which a rival beats or misses by a tiny share of the costs."""
    truth, real = Truth(model), np.flatnonzero(inside(model.topology))
    if truth.optimum == np.inf:
        return model
    best, unary = truth.rows[truth.best], model.unary.reshape(-1, model.n_labels).astype(float)
    site, label, size = rng.choice(real), rng.integers(model.n_labels), np.median(abs(unary[unary < np.inf]))
    if (rival := truth.units[truth.rows[:, site] == label].min()) < truth.units[truth.is_feasible].max():
        unary[site, label] -= (rival - truth.units[truth.best]) / 2**BITS
    if rng.random() < 0.5:  # the optimum may then pay nothing at all
        unary[real] -= unary[real, best[real], None]
    else:
        unary[rng.choice(real)] -= float(truth.optimum)
    unary[site, label] += pick(rng, 1, -1, -1) * size * 10 ** rng.uniform(-13, -8)
    return model.replace(unary=unary.reshape(model.unary.shape))


def with_a_near_tie(rng, model):
    """The same after a change that may make the units coarse."""
    return nearly_tied(rng, pick(rng, _heavy, _heavy, _baited, _with_a_soft_ban)(rng, _tiny(rng, model)))


def _heavy(rng, model):
    heavy = _some(rng, model.topology.edge_shape)
    return model.replace(weights=np.where(heavy, pick(rng, _giant(rng), 10 ** rng.uniform(0, 7)), model.weights))


def _core(rng):
    size, count = int(rng.integers(2, 7)), pick(rng, 2, 2, 3)
    unary = rng.integers(0, 20, (size, count)) * pick(rng, 1.0, rng.random((size, count)))
    pairwise, weights = (
        pick(rng, mg.Linear(), mg.Potts(), mg.Quadratic()),
        rng.integers(-pick(rng, 0, 0, 4), 6, 2 * size),
    )
    model = _tiny(rng, mg.Model(mg.Graph(size, rng.integers(0, size, (2 * size, 2))), unary, pairwise, weights))
    for _ in range(pick(rng, 1, 2)):
        model = pick(rng, _levelled, _levelled, _raised, _cancelling, _baited)(rng, model)
    return model


def with_decoys(rng, is_tied=False):
    """A core, and the core with sites added that change no energy: a hard edge denies each a huge gain."""
    core, extra = _core(rng), pick(rng, 1, 2, 30)
    core, giant = (nearly_tied(rng, core), 10 ** rng.uniform(0, 10)) if is_tied else (core, _giant(rng))
    size, others = core.topology.size, np.arange(core.n_labels) > 0
    edges = np.r_[core.topology.edges, np.c_[np.full(extra, size), size + 1 + np.arange(extra)]]
    unary = np.r_[core.unary, [np.where(others, np.inf, 0)], [np.where(others, -giant, 0)] * extra]
    return core, mg.Model(mg.Graph(len(unary), edges), unary, core.pairwise, np.r_[core.weights, [np.inf] * extra])
