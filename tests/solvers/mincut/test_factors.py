import itertools

import numpy as np
import pytest

import minergy as mg
from minergy.model import Factor, Spread
from minergy.solvers.mincut import gadgets
from tests.brute_force import all_labellings, energies

BINARY = ["cut", mg.Regions(region_size=3)]
ANY = ["layered", mg.Windows(sites=3), "coarse-to-fine"]


def concave_of_counts(rng, shape):
    """Concave functions of how many of some labels reach their levels, and any costs of single labels."""
    labels = np.indices(shape)
    table = sum(rng.integers(-4, 5, length)[axis] for length, axis in zip(shape, labels, strict=True))
    for _ in range(3):
        count = sum(axis >= rng.integers(1, length + 1) for length, axis in zip(shape, labels, strict=True))
        table = table + np.r_[0, np.sort(rng.integers(-5, 6, len(shape)))[::-1]].cumsum()[count]
    return table


def check(model, solvers):
    rows = all_labellings(model)
    values = energies(model, rows)
    for solver in solvers:
        if values.min() == np.inf:
            with pytest.raises(mg.InfeasibleError):
                mg.minimize(model, solver)
            continue
        result = mg.minimize(model, solver)
        assert result.status == "optimal"
        assert result.bound <= result.energy == pytest.approx(values.min(), rel=1e-12)
        if model.integral:
            assert np.array_equal(result.labels.ravel(), rows[values == values.min()].min(axis=0))


def test_every_submodular_table_of_three_binary_sites_is_taken():
    rng, taken = np.random.default_rng(0), 0
    for _ in range(150):
        table = rng.integers(0, 7, (2, 2, 2)) + 3 * (np.ptp(np.indices((2, 2, 2)), axis=0) > 0)
        model = mg.Model(mg.Grid(3), rng.integers(0, 5, (3, 2)), weights=0, terms=[Factor([2, 0, 1], table)])
        if all((np.diff(np.diff(table, axis=i), axis=j) <= 0).all() for i, j in itertools.combinations(range(3), 2)):
            check(model, ["cut"])
            taken += 1
        else:
            assert "not submodular" in mg.MinCut().obstacle(model)
    assert taken > 10


@pytest.mark.parametrize("seed", range(24))
def test_factors_with_a_graph_are_solved_exactly(seed):
    rng, count = np.random.default_rng(seed), (2, 2, 3, 4)[seed % 4]
    grid, terms = mg.Grid((2, 3)), [Spread([[0, 2, 4]])] * (seed % 8 == 6)
    for order in (seed % 3, 3, 6 if count == 2 else 4):
        shape = tuple(np.maximum(count - (rng.random(order) < 0.1), 1))
        table = np.asarray(concave_of_counts(rng, shape)) * (0.37 if seed % 5 == 0 else 1)
        if seed % 3 == 2 and order > 1:
            table = np.where(np.indices(shape)[0] > np.indices(shape)[1], np.inf, table)
        terms.append(Factor(rng.permutation(6)[:order], table))
    fixed = np.where(rng.random((2, 3)) < 0.1, rng.integers(0, count, (2, 3)), -1)
    model = mg.Model(grid, rng.integers(0, 20, (2, 3, count)) + 50, mg.Linear(), 2, fixed=fixed, terms=terms)
    check(model, ANY + BINARY * (count == 2))


def test_a_mask_leaves_its_sites_out():
    rng, mask = np.random.default_rng(1), np.array([[1, 1, 0], [1, 0, 1]], bool)
    terms = [Factor([0, 1, 3, 5], concave_of_counts(rng, (2,) * 4))]
    check(mg.Model(mg.Grid((2, 3), mask=mask), rng.integers(0, 9, (2, 3, 2)), terms=terms), BINARY + ANY)


def test_the_table_that_has_no_graph_is_refused_and_auto_still_solves_it():
    a, b, c, d = np.indices((2,) * 4)
    table = -a * b * c * d + a * c * d + b * c * d - a * c - a * d - b * c - b * d - c * d
    model = mg.Model(mg.Grid(4), np.tile([0, 1], (4, 1)), weights=0, terms=[Factor(range(4), table)])
    with pytest.raises(mg.UnsupportedError, match="submodular, but no graph"):
        mg.minimize(model, "cut")
    check(model.replace(unary=np.tile([0, 3], (4, 1))), ["auto"])


def test_forbidden_entries_that_are_no_lattice_are_refused():
    table = np.where(np.indices((2, 2, 2)).sum(axis=0) % 3 == 1, 0, np.inf)
    assert "not submodular" in mg.MinCut().obstacle(
        mg.Model(mg.Grid(3), np.zeros((3, 2)), terms=[Factor([0, 1, 2], table)])
    )


@pytest.mark.parametrize("seed", range(12))
def test_a_huge_entry_leaves_the_small_costs_to_decide(seed):
    rng, count = np.random.default_rng(seed), 2 + seed % 2
    small, huge = [(1e-3, 1e18), (1e-3, 1e12), (1, 10**11)][seed % 3]
    shape = (count,) * (7 - count - seed % 2)
    rise = np.maximum(np.indices(shape)[0] - np.indices(shape)[1], 0)
    terms = [Factor(rng.permutation(6)[: len(shape)], small * concave_of_counts(rng, shape) + huge * rise)]
    model = mg.Model(mg.Grid(6), small * rng.integers(20, 40, (6, count)), mg.Linear(), small, terms=terms)
    check(model, ANY + BINARY * (count == 2))


def test_regions_resume_after_a_stop_in_the_cut_without_the_huge_entry(tmp_path):
    rng, rise = np.random.default_rng(0), np.maximum(np.indices((2,) * 5)[0] - np.indices((2,) * 5)[1], 0)
    terms = [Factor(rng.permutation(6)[:5], 1e-3 * concave_of_counts(rng, (2,) * 5) + 1e18 * rise)]
    model = mg.Model(mg.Grid(6), 1e-3 * rng.integers(20, 40, (6, 2)), weights=1e-3, terms=terms)
    solver, least = mg.Regions(folder := tmp_path / "work", region_size=5), mg.minimize(model, "elimination").energy
    stopped = mg.minimize(model, solver, callback=lambda _: len(list(folder.glob("cut-2/*"))) > 4)
    assert stopped.status == "stopped"
    result = mg.minimize(model, solver)
    assert (result.status, result.energy, folder.exists()) == ("optimal", pytest.approx(least), False)


@pytest.mark.parametrize(("offset", "scale"), [(10**11, 1), (0, 2.0**60), (0, 2.0**-60)])
def test_neither_a_constant_nor_the_unit_matters(offset, scale):
    for seed in range(6):
        rng = np.random.default_rng(seed)
        terms = [Factor(range(5), scale * concave_of_counts(rng, (2,) * 5) + offset)]
        check(mg.Model(mg.Grid(5), scale * rng.integers(20, 40, (5, 2)), weights=scale, terms=terms), ["cut"])


@pytest.mark.parametrize("seed", range(8))
def test_a_factor_may_forbid_a_label_outright(seed):
    rng, count = np.random.default_rng(seed), 2 + seed // 4
    table = np.where(np.indices((count,) * 3)[seed % 3] == seed % 2, np.inf, concave_of_counts(rng, (count,) * 3))
    model = mg.Model(mg.Grid(4), rng.integers(0, 9, (4, count)), mg.Linear(), terms=[Factor([3, 0, 1], table)])
    check(model, ANY + BINARY * (count == 2))


@pytest.mark.parametrize("unit", [1, 0.37])
def test_multiples_of_one_table_share_a_linear_program(unit, monkeypatch):
    rng, calls, solve = np.random.default_rng(0), [], gadgets._by_linear_program
    monkeypatch.setattr(gadgets, "_by_linear_program", lambda *given: calls.append(given) or solve(*given))
    disagreement = np.ptp(np.indices((2,) * 4), axis=0)
    terms = [Factor(rng.permutation(8)[:4], unit * weight * disagreement) for weight in range(1, 8)]
    check(mg.Model(mg.Grid(8), rng.integers(0, 60, (8, 2)), terms=terms), ["cut"])
    assert len(calls) == 1
