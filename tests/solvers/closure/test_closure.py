"""`closure` against enumeration of the feasible shapes, which are judged here without the terms' own code."""

import itertools

import numpy as np
import pytest
from scipy import ndimage

import minergy as mg
from minergy.model.terms.implications import Rise, Sets
from minergy.solvers.closure import ordered
from tests.brute_force import all_labellings, energies


def keeps(term, grid, rows):
    """For each flat labelling, whether it keeps the term."""
    real = np.ones(grid.shape, bool) if grid.mask is None else grid.mask
    sites, good = [tuple(p) for p in np.argwhere(real)], np.ones(len(rows), bool)
    x = np.moveaxis(rows.reshape(-1, *grid.shape), 0, -1).astype(int)
    if isinstance(term, mg.Connected):
        reached = np.isin(x, term.labels) & (term.roots & real)[..., None]
        for _, p, q in itertools.product(sites, sites, sites):
            if np.subtract(p, q).tolist() in np.r_[grid.offsets, -grid.offsets].tolist():
                reached[q] |= reached[p] & np.isin(x[q], term.labels)
        return (reached == np.isin(x, term.labels))[real].all(axis=0)
    for p, q in itertools.product(sites, sites):
        step = np.subtract(q, p)
        if isinstance(term, mg.Gap):
            if tuple(step) == term.offset and (term.where is None or np.broadcast_to(term.where, grid.shape)[p]):
                good &= (term.least <= x[q] - x[p]) & (x[q] - x[p] <= term.most)
        elif isinstance(term, mg.Star):
            if term.parents[p] >= 0 and (step == term.offsets[term.parents[p]]).all():
                good &= ~np.isin(x[p], term.labels) | np.isin(x[q], term.labels)
        elif np.linalg.norm(step * grid.spacing) <= term.margin:
            a, b = term.classes
            good &= ~np.isin(x[p], a) | (np.isin(x[q], [*a, *b]) if isinstance(term, mg.Nested) else ~np.isin(x[q], b))
    return good


def check(model, exact):
    """Solve and compare. Returns the excess over the optimum, or None if nothing is feasible."""
    grid, rows = model.topology, all_labellings(model)
    values = np.array(energies(model.replace(terms=()), rows), float)
    for term in model.terms:
        values[~keeps(term, grid, rows)] = np.inf
    for i in range(0, len(rows), len(rows) // 12 + 1):
        assert model.energy(rows[i].reshape(grid.shape)) == pytest.approx(values[i])
    best = values.min()
    try:
        result = mg.minimize(model)
    except mg.InfeasibleError:
        assert best == np.inf
        return None
    assert result.energy == model.energy(result.labels)
    assert result.bound <= best
    assert result.status == "optimal" or not exact
    if result.status == "optimal":
        assert result.energy == pytest.approx(best, rel=model.precision, abs=1e-12)
    return None if best == np.inf else result.energy - best


def random_costs(rng, grid, count):
    dtype = rng.choice(["u1", "i8", "f4", "f8"])
    scale = {"u1": 20, "i8": 10 ** rng.choice([1, 5, 12])}.get(dtype, 1)
    unary = (rng.random((*grid.shape, count)) * scale - (dtype != "u1") * rng.integers(2) * scale).astype(dtype)
    if unary.dtype.kind == "f" and rng.random() < 0.4:
        unary[..., 1:][rng.random((*grid.shape, count - 1)) < 0.15] = rng.choice([np.inf, 1e18])
    weights = (rng.random(grid.edge_shape) * scale / 3).astype(dtype) if rng.random() < 0.7 else int(rng.integers(2))
    fixed = np.where(rng.random(grid.shape) < 0.15, (unary * rng.random(unary.shape)).argmin(axis=-1), -1)
    return {"unary": unary, "weights": weights, "fixed": fixed}


def random_grid(rng, shape):
    mask = rng.random(shape) < 0.85 if rng.random() < 0.3 else None
    return mg.Grid(shape, int(rng.integers(1, 3)), spacing=rng.choice([1, 1.5], 2), mask=mask)


def random_star(rng, grid, labels):
    return mg.Star([[0, 1], [0, -1], [1, 0], [-1, 0], [1, 1]], rng.integers(-1, 5, grid.shape), labels)


@pytest.mark.parametrize(("shape", "count"), [((2, 3), 4), ((2, 2), 10)])
def test_gaps_are_exact(shape, count):
    solved = 0
    for seed in range(100):
        rng = np.random.default_rng(seed)
        grid, least = random_grid(rng, shape), int(rng.integers(-2, 3))
        terms = [
            mg.Gap((0, 1), -rng.integers(3), rng.choice([0, 1, 7, np.inf])),
            mg.Gap((1, rng.integers(-1, 2)), least, least + rng.integers(3), rng.random((1, shape[1])) < 0.7),
        ]
        prior = [mg.Linear(), mg.Quadratic()][seed % 2]
        solved += check(mg.Model(grid, pairwise=prior, terms=terms, **random_costs(rng, grid, count)), True) is not None
    assert 60 < solved < 100


def test_floats_are_finished_exactly_from_32_bits(monkeypatch):
    """With so much headroom that the unit is coarse, many nodes stay undecided."""
    monkeypatch.setattr(ordered, "COARSE_FROM", 0)
    monkeypatch.setattr(ordered, "HEADROOM", {Rise: 2**21, Sets: 2**30})
    test_gaps_are_exact((2, 2), 10)


def test_a_star_is_exact_for_the_object_and_the_background():
    for seed in range(60):
        rng = np.random.default_rng(seed)
        grid = random_grid(rng, (3, 3))
        terms = [random_star(rng, grid, label) for label in ([1], [0], [0, 1])[seed % 3]]
        check(mg.Model(grid, terms=terms, **random_costs(rng, grid, 2)), True)


def test_two_classes_that_nest_or_keep_apart_are_exact_under_potts_in_any_order():
    for seed in range(60):
        rng = np.random.default_rng(seed)
        grid, (a, b, _) = random_grid(rng, (2, 4)), rng.permutation(3)
        term = [mg.Nested, mg.Apart][seed % 2](grid, a, b, rng.choice([2.2, 3.1]))
        check(mg.Model(grid, terms=[term], **random_costs(rng, grid, 3)), True)


def test_links_that_are_left_out_at_first_are_added(monkeypatch):
    monkeypatch.setattr(ordered, "FIRST_LINKS", 1)
    test_two_classes_that_nest_or_keep_apart_are_exact_under_potts_in_any_order()


@pytest.mark.parametrize("kind", ["three apart", "stars under potts", "connected", "two connected"])
def test_where_one_cut_cannot_do_the_answer_is_feasible_bounded_and_mostly_optimal(kind):
    excesses = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        count = {"three apart": 4, "connected": 2}.get(kind, 3)
        grid = random_grid(rng, (2, 3) if count > 2 else (2, 5))
        if kind == "three apart":
            terms = [mg.Apart(grid, a, b, 2.2) for a, b in ((1, 2), (1, 3), (2, 3))]
        elif kind == "stars under potts":
            terms = [random_star(rng, grid, label) for label in (1, 2)]
        else:
            terms = [mg.Connected(grid, rng.random(grid.shape) < 0.2, label) for label in range(1, count)]
        excesses.append(check(mg.Model(grid, terms=terms, **random_costs(rng, grid, count)), False))
    excesses = np.array([excess for excess in excesses if excess is not None])
    assert np.isfinite(excesses).all()
    assert np.mean(excesses < 1e-6) >= 0.75


def test_a_stray_part_is_joined_if_it_pays_for_its_path_and_dropped_if_not():
    gain = np.full((9, 40), -1)
    gain[3:6, 15:20] = gain[2:7, :5] = 10
    gain[4, 38] = 10
    grid, roots = mg.Grid(gain.shape), np.zeros(gain.shape, bool)
    roots[4, 17] = True
    model = mg.Model(grid, np.stack([gain, 0 * gain], axis=-1), weights=0)
    result = mg.minimize(model.replace(terms=[mg.Connected(grid, roots)]))
    assert ndimage.label(result.labels)[1] == 1
    assert result.bound == mg.minimize(model).energy
    assert result.energy == result.bound + 10 + 10


def test_one_arc_may_carry_more_than_a_narrow_lane_holds():
    unary = np.zeros((3000, 2), np.uint8)
    unary[:1500, 0], unary[1499:, 1] = 3, 4
    result = mg.minimize(mg.Model(mg.Grid(3000), unary, weights=0, terms=[mg.Gap([1], 0, 0)]))
    assert (result.status, result.energy) == ("optimal", 4500)
    unary = np.repeat([[250, 0], [0, 251]], 1500, axis=0)
    assert mg.minimize(mg.Model(mg.Grid(3000), unary, weights=0, terms=[mg.Gap([1], 0, 0)])).energy == 250 * 1500


def test_a_huge_reward_that_a_rule_forbids_gives_no_false_bound_or_proof():
    for seed in range(30):
        rng, grid = np.random.default_rng(seed), mg.Grid((2, 3))
        unary = rng.random((2, 3, 3))
        unary[0, 0, 2], unary[0, 1, 1:] = -(10.0 ** (9 + seed % 10)), np.inf
        model = mg.Model(grid, unary, mg.Linear(), 0.3, terms=[mg.Gap((0, 1), -1, 1)])
        check(model, False)
        assert all(step.bound <= step.energy for step in mg.minimize(model).history)


def test_a_connected_class_may_have_many_labels_below_others():
    term = mg.Connected(mg.Grid(3), [1, 0, 0], range(5))
    assert [term.value(np.array(labels)) for labels in ([4, 0, 9], [4, 9, 0])] == [0, np.inf]


def test_terms_survive_a_file(tmp_path):
    rng, grid = np.random.default_rng(0), mg.Grid((2, 3), spacing=(1, 2))
    terms = [mg.Gap((0, 1), -1), mg.Gap((1, 0), 0, 1, [[1, 0, 1]]), mg.Nested(grid, 2, 1, 1), mg.Apart(grid, 0, [2], 2)]
    for term in [*terms, random_star(rng, grid, [1, 2]), mg.Connected(grid, np.eye(2, 3), 1)]:
        model = mg.Model(grid, np.zeros((2, 3, 3)), terms=[term])
        mg.write(tmp_path / "model.npz", model)
        (back,), rows = mg.read(tmp_path / "model.npz").terms, all_labellings(model)
        assert repr(back) == repr(term)
        assert np.array_equal(keeps(back, grid, rows), keeps(term, grid, rows))


def test_what_cannot_be_honoured_is_refused():
    grid, unary = mg.Grid((2, 3)), np.zeros((2, 3, 3))
    with pytest.raises(mg.UnsupportedError, match="a Gap needs convex"):
        mg.minimize(mg.Model(grid, unary, terms=[mg.Gap((0, 1), 0)]))
    with pytest.raises(mg.UnsupportedError, match=r"Nested term.*closure"):
        mg.minimize(mg.Model(grid, unary, terms=[mg.Nested(grid, 2, 1, 1)]), "expansion")
    with pytest.raises(mg.InputError, match="names label 3"):
        mg.Model(grid, unary, terms=[mg.Nested(grid, 3, 1, 1)])
    with pytest.raises(mg.TooLargeError, match="units of spacing"):
        mg.Apart(mg.Grid((999, 999, 999)), 1, 2, 500)
