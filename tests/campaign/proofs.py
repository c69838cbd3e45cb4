"""`combilp` and `auto` on models beyond brute force, against variable elimination, to the end and stopped on the way.

Elimination within the solvers would settle every such model, so most cases forbid it and shrink the other thresholds.
"""

import itertools

import numpy as np

import minergy as mg
from minergy.solvers.auto import solver as auto
from minergy.solvers.combilp import all_faces, branch_and_bound, confinement, deepening, piece, solver
from tests.campaign.awkward import as_graph, handicapped, pick
from tests.campaign.models import smoothing_model, strained
from tests.campaign.solvers import check_alone, may_be_too_large, slack


def _refuse(*_):
    yield


HANDICAPS = [
    (0.9, piece, "choose_order", _refuse),
    (0.9, auto, "eliminates_first", lambda _: False),
    (0.7, solver, "TINY", 0),
    (0.5, deepening, "FIRST_BITS", 2),
    (0.4, deepening.Deepening, "steps", _refuse),
    (0.5, branch_and_bound, "MANY_LABELS", 2),
    (0.5, branch_and_bound, "HEAD_START", 0),
    (0.5, all_faces, "FEW_FACES", 1),
    (0.3, all_faces, "ROUND", 2),
    (0.3, piece, "ROUND", 1),
    (0.3, confinement, "SHORTLIST", 1),
]


def _frustrated(rng):
    count = pick(rng, 2, 2, 3, 3, 4, 6)
    shape = rng.permutation([{2: 7, 3: 5, 4: 4, 6: 3}[count], rng.integers(3, 9)])
    grid = mg.Grid(shape, pick(rng, 1, 1, 1, 2), mask=rng.random(shape) < 0.9 if rng.random() < 0.2 else None)
    topology = pick(rng, grid, grid, as_graph(rng, grid))
    model, tables = smoothing_model(rng, topology, count), rng.integers(0, 6, (*topology.edge_shape, count, count))
    model = model.replace(unary=np.where(model.unary == np.inf, np.inf, 0) + rng.integers(0, 4, model.unary.shape))
    if rng.random() < 0.7 and np.isfinite(model.unary).all():
        model = model.replace(unary=model.unary.astype(int))
    banned = np.where((rng.random(tables.shape) < 0.1) & ~np.eye(count, dtype=bool), np.inf, tables)
    signed = rng.integers(1, 5, topology.edge_shape) * np.where(rng.random(topology.edge_shape) < 0.3, -1, 1)
    pairwise, weights = pick(rng, (tables, 1), (tables, 1), (banned, 1), (model.pairwise, signed), (mg.Potts(), signed))
    corners = rng.integers(grid.size - shape[1], size=pick(rng, 0, 0, 0, 6) * (grid.mask is None))
    terms = [mg.Factor([p, p + 1, p + shape[1]], rng.integers(0, 6, (count,) * 3)) for p in corners]
    model = model.replace(pairwise=pairwise, weights=weights, terms=terms)
    return strained(rng, model) if rng.random() < 0.4 else model


def _check(model, result, reference):
    check_alone(model, result)
    noise = slack(model, reference.energy)
    worst = reference.energy + noise
    for progress in (result, *result.history):
        assert progress.bound - reference.energy <= noise / 1000, f"{progress!r} is above {reference!r}"
    assert result.status != "optimal" or result.energy <= worst, f"{result!r} misses {reference!r}"
    if result.status != "optimal" and result.proven.any():
        fixed = np.where(result.proven, result.labels, -1 if model.fixed is None else model.fixed)
        rest = mg.minimize(model.replace(fixed=fixed), "elimination")
        assert rest.bound <= worst, f"{result!r} proves labels of no optimum"


def stopped_and_not(name, rng):
    try:
        model = _frustrated(rng)
        reference = mg.minimize(model, "elimination")
    except mg.InputError:
        return "refused"
    with handicapped(rng, HANDICAPS):
        polls = 3000
        for _ in range(2):
            calls = itertools.count()
            try:
                result = mg.minimize(model, name, tolerance=0, threads=1, callback=lambda _: next(calls) >= polls)  # noqa: B023
            except (mg.TooLargeError, mg.UnsupportedError):
                assert may_be_too_large(model)
                return "refused"
            _check(model, result, reference)
            may_leave_a_gap = name == "auto" or reference.status != "optimal" or abs(reference.energy) > 2**50
            assert result.status != "converged" or may_leave_a_gap, result
            polls = rng.integers(next(calls) + 1)
    return None
