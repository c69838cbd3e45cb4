import tracemalloc

import numpy as np
import pytest

import minergy as mg
from minergy.solvers.layered.coarse_to_fine import CoarseToFine
from minergy.solvers.layered.real_labels import minimize_real_labels
from minergy.solvers.layered.solver import Layered
from tests.submodular_models import check_exact, stereo_like, submodular_model


def test_the_lowest_optimum_equals_brute_force():
    for seed in range(150):
        check_exact(submodular_model(seed), CoarseToFine(always=seed % 4 > 0))


@pytest.mark.parametrize("pairwise", [mg.Linear(), mg.Quadratic()])
@pytest.mark.parametrize("limit", [None, 4e6])
@pytest.mark.parametrize("always", [False, True])
def test_it_equals_the_layered_cut(pairwise, limit, always):
    model = stereo_like((30, 36), 24, pairwise, 1)
    result = mg.minimize(model, CoarseToFine(always), memory_limit=limit)
    assert result.status == "optimal"
    assert np.array_equal(result.labels, mg.minimize(model, Layered()).labels)


@pytest.mark.parametrize("count", [6, 3000])
def test_the_labels_of_a_small_model_are_grouped(count):
    result = mg.minimize(stereo_like((3, 4), count, mg.Quadratic(), 1), "coarse-to-fine")
    assert (result.status, result.solver, len(result.history) > 2) == ("optimal", "coarse-to-fine", True)


@pytest.mark.parametrize(
    ("count", "pairwise", "ran"),
    [
        (8, mg.Linear(), "layered"),
        (8, mg.Linear().table(8) / 2, "layered"),
        (20, mg.Linear(), "coarse-to-fine+layered"),
    ],
)
def test_layered_takes_over_where_its_graph_is_the_smaller(count, pairwise, ran):
    model = mg.Model(mg.Grid((80, 80)), np.random.default_rng(0).integers(0, 9, (80, 80, count)), pairwise, 2)
    results, peaks = [], []
    for solver in ("layered", "coarse-to-fine"):
        mg.minimize(model, solver)  # compiles
        tracemalloc.start()
        results.append(mg.minimize(model, solver))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert (results[1].status, results[1].solver) == ("optimal", ran)
    assert np.array_equal(results[0].labels, results[1].labels)
    assert peaks[1] <= 1.05 * peaks[0]


def two_wells(shape):
    wells, depths = np.random.default_rng(0).random((2, 2, np.prod(shape)))

    def least(sites, start, end):
        return (8 * (np.clip(wells[:, sites], start, end) - wells[:, sites]) ** 2 + depths[:, sites] / 4).min(axis=0)

    return least


@pytest.mark.parametrize("pairwise", [mg.Linear(), mg.Quadratic()])
def test_real_labels_close_the_gap_around_a_fine_discrete_optimum(pairwise):
    grid, least, values = mg.Grid((3, 4)), two_wells((3, 4)), np.linspace(0, 1, 101)
    result = minimize_real_labels(grid, least, 0, 1, pairwise, 0.5, gap=0.01)
    unary = np.stack([least(np.arange(12), v, v) for v in values], axis=-1).reshape(3, 4, -1)
    discrete = mg.minimize(mg.Model(grid, unary, pairwise, 0.5 / 100**pairwise.power), Layered()).energy
    x = result.labels
    smooth = sum((abs(np.diff(x, axis=axis)) ** pairwise.power).sum() for axis in (0, 1))
    assert result.energy == pytest.approx(least(np.arange(12), x.ravel(), x.ravel()).sum() + smooth / 2)
    assert result.energy - 0.01 <= result.bound <= discrete < result.energy + 0.01


def test_real_labels_with_a_mask_a_time_limit_and_bad_input():
    grid, least = mg.Grid((2, 2), mask=[[1, 1], [1, 0]]), two_wells((2, 2))
    result = minimize_real_labels(grid, least, 0, 1, gap=0, time_limit=0)
    assert (result.status, np.isnan(result.labels).tolist()) == ("time_limit", [[False, False], [False, True]])
    for change in ({"low": 2}, {"pairwise": mg.Potts()}, {"weights": -1}, {"gap": -1}, {"least": lambda *_: 0}):
        with pytest.raises(mg.InputError, match=next(iter(change))):
            minimize_real_labels(grid, **{"least": least, "low": 0, "high": 1, "gap": 0.1} | change)


@pytest.mark.parametrize("unit", [1, 2.0**-60])
@pytest.mark.parametrize(("pairwise", "optimum"), [(mg.Linear(), 0.32), (mg.Quadratic(), 2 / 9)])
def test_real_labels_in_a_range_that_stands_for_all_numbers(pairwise, optimum, unit):
    def least(sites, start, end):
        return (np.clip(sites, start / unit, end / unit) - sites) ** 2

    weight = 0.4 / unit**pairwise.power
    result = minimize_real_labels(mg.Grid(2), least, -1e12 * unit, 3e15 * unit, pairwise, weight, gap=0.01)
    assert result.energy - 0.01 <= result.bound <= optimum <= result.energy + 1e-15


@pytest.mark.parametrize("pairwise", [mg.Linear(), mg.Quadratic()], ids=repr)
def test_real_labels_prove_a_noisy_ramp_in_few_rounds(pairwise):
    data = np.random.default_rng(0).normal(np.linspace(0.2, 0.8, 144), 0.1)

    def least(sites, start, end):
        return (np.clip(data[sites], start, end) - data[sites]) ** 2

    result = minimize_real_labels(mg.Grid((12, 12)), least, 0, 1, pairwise, 0.1, gap=0.01)
    steps = np.concatenate([np.diff(np.eye(144).reshape(12, 12, 144), axis=axis).reshape(-1, 144) for axis in (0, 1)])
    if pairwise.power == 2:
        x = np.linalg.solve(np.eye(144) + 0.1 * steps.T @ steps, data)
    else:
        x = mg.denoise_tv(data.reshape(12, 12), 0.05, isotropic=False).ravel()
    optimum = np.square(x - data).sum() + 0.1 * (abs(steps @ x) ** pairwise.power).sum()
    assert result.energy - 0.01 <= result.bound <= optimum <= result.energy + 1e-9
    assert len({progress.bound for progress in result.history}) < 16


def test_real_labels_need_few_rounds_around_a_smooth_minimum():
    def least(sites, start, end):
        return (np.clip(sites, start, end) - sites) ** 2

    result = minimize_real_labels(mg.Grid(2), least, 0, 1, weights=0.4, gap=1e-5)
    assert result.energy - 1e-5 <= result.bound <= 0.32 <= result.energy + 1e-15
    assert len(result.history) < 60  # one cell a round takes a thousand


def test_it_always_groups_labels_if_asked_and_names_the_windows_that_a_limit_needs():
    model = stereo_like((100, 100), 8, mg.Linear(), 2)
    whole, limited = (mg.minimize(model, CoarseToFine(always=True), memory_limit=limit) for limit in (None, 2.2e6))
    assert (whole.solver, limited.solver) == ("coarse-to-fine", "windows")
    assert len(whole.history) > 2
    assert np.array_equal(whole.labels, limited.labels)


def test_real_labels_return_their_best_when_memory_runs_out():
    grid, least = mg.Grid((3, 4)), two_wells((3, 4))
    result = minimize_real_labels(grid, least, 0, 1, mg.Quadratic(), 0.5, gap=1e-9, memory_limit=1e5)
    close = minimize_real_labels(grid, least, 0, 1, mg.Quadratic(), 0.5, gap=0.02)
    assert result.status == "converged"
    assert 0 < result.bound <= close.energy
    assert close.bound <= result.energy < 1.2 * close.energy
    with pytest.raises(mg.TooLargeError, match="memory_limit"):
        minimize_real_labels(grid, least, 0, 1, gap=0.01, memory_limit=3000)
