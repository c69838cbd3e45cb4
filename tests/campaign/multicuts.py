"""`multicut` against all partitions, summed without rounding."""

import itertools

import numpy as np

import minergy as mg
from tests.campaign.awkward import disguised, inside, near_a_limit, pick, small_topology, unmodified
from tests.campaign.exact import as_number, in_units
from tests.solvers.multicut.test_solver import partitions


def _costs(rng, count):
    costs = pick(rng, rng.normal(size=count), rng.integers(-9, 10, count), rng.choice([-1, 1], count))
    giants = pick(rng, 1e18, 1e18, 1e30, 1e9, 10**12, 2**53) * pick(rng, 1, rng.integers(1, 4, count))
    costs = pick(
        rng,
        *[costs] * 3,
        costs * 2.0 ** rng.integers(-60, 61),
        costs * (near_a_limit(rng, 40) // 10 + 1),
        costs * 10.0 ** rng.integers(-9, 10, count),
        *[np.where(rng.random(count) < 0.2, giants * np.sign(costs), costs)] * 3,
    )
    return np.where(rng.random(count) < 0.15, np.copysign(np.inf, costs), costs) if rng.random() < 0.35 else costs


def _are_connected(rows, links):
    """Whether the links join each cluster of each row."""
    lowest = np.tile(np.arange(rows.shape[1]), (len(rows), 1))
    for _, (p, q) in itertools.product(range(rows.shape[1] - 1), {(min(p, q), max(p, q)) for p, q in links}):
        same = rows[:, p] == rows[:, q]
        lowest[same, p] = lowest[same, q] = np.minimum(lowest[same, p], lowest[same, q])
    return (lowest == np.arange(rows.shape[1])).sum(axis=1) == rows.max(axis=1) + 1


def _enumerated(edges, costs, ordinary, seeds):
    """The allowed partitions, and their energies in units."""
    rows, marked = partitions(len(seeds)), np.flatnonzero(seeds)
    cut = rows[:, edges[:, 0]] != rows[:, edges[:, 1]]
    allowed = ~np.where(cut, costs == np.inf, costs == -np.inf).any(axis=1)
    links = edges[(np.arange(len(edges)) < ordinary) | (costs == np.inf)].tolist()
    for p, q in itertools.combinations(marked.tolist(), 2):
        allowed &= (rows[:, p] == rows[:, q]) == (seeds[p] == seeds[q])
        links += [(p, q)] * int(seeds[p] == seeds[q])
    allowed &= _are_connected(rows, links)
    return rows[allowed], cut[allowed].astype(object) @ in_units(np.where(np.isinf(costs), 0, costs))


def small(rng):
    n = int(rng.integers(3, 8))
    topology = pick(rng, small_topology(rng, 7), mg.Graph(n, rng.integers(0, n, (rng.integers(n, n * n), 2))))
    real, (slots, tails, heads) = inside(topology).ravel(), topology.edge_list()
    if not real.any():
        return "skipped"
    far = rng.choice(np.flatnonzero(real), (pick(rng, 0, 0, 2, 6), 2))
    edges, costs = np.r_[np.c_[tails, heads], far], _costs(rng, len(slots) + len(far))
    seeds = rng.integers(1, 4, topology.shape) * (rng.random(topology.shape) < pick(rng, 0, 0, 0.4))
    given = np.zeros(topology.edge_shape, costs.dtype)
    given.flat[slots] = costs[: len(slots)]
    given, lifted = disguised(rng, given, topology.edge_mask()), (far, costs[len(slots) :]) if len(far) else None
    rows, units = _enumerated((real.cumsum() - 1)[edges], costs, len(slots), seeds.ravel()[real])
    tolerance, calls = pick(rng, None, 0, 0, 0.1), iter(range(pick(rng, 10**9, 10**9, 10**9, rng.integers(30))))
    options = {"seeds": seeds, "tolerance": tolerance, "callback": lambda _: next(calls, None) is None}
    try:
        with unmodified(given, seeds):
            result = mg.multicut(topology, given, lifted=lifted, **options)
    except mg.InfeasibleError:
        assert not len(rows), "a feasible problem is called infeasible"
        return "refused"
    except mg.TooLargeError:
        assert costs.dtype.kind == "i"
        assert abs(costs.astype(float)).sum() > 2**53
        return "refused"
    (row,) = np.flatnonzero((rows == result.labels.ravel()[real]).all(axis=1))
    energy, least, sizes = as_number(units[row]), as_number(units.min()), abs(costs[np.isfinite(costs)].astype(float))
    noise = 0 if costs.dtype.kind == "i" else 1e-15 * abs(energy) + 1e-30 * sizes.sum()
    assert abs(type(energy)(result.energy) - energy) <= noise, f"{result!r} is truly {float(energy)}"
    if result.status == "optimal":  # to the precision, a share of the energy or of the least cost
        noise += noise and 1e-8 * (abs(least) + 1000 * sizes.min(initial=np.inf, where=sizes > 0))
        assert energy - least <= noise, f"{result!r} misses the optimum {float(least)}"
    for progress in (result, *result.history):
        assert progress.bound <= least + noise, f"the bound {progress.bound} is above {float(least)}"
    is_plain = lifted is None and sizes.max(initial=0) <= 1e6 * sizes.min(initial=np.inf, where=sizes > 0)
    assert result.status in ("optimal", "stopped") or tolerance != 0 or not is_plain, f"{result!r} is no proof"
    return None
