import numpy as np
import pytest

import minergy as mg
from minergy._finish import finish
from minergy._run import Run
from minergy.flow.parametric import thresholds
from minergy.vision.denoising import plateaus as module
from minergy.vision.denoising.plateaus import plateaus


def problem(seed):
    """Whole numbers and tenths have many ties between neighbouring groups."""
    rng = np.random.default_rng(seed)
    shape = [(40, 53), (300, 5), (9, 12, 17), (3, 30, 2), (2, 400)][seed % 5]
    grid = mg.Grid(shape, rng.integers(1, len(shape) + 1), mask=rng.random(shape) < 0.9 if seed % 3 == 0 else None)
    image = 3 * np.sin(np.indices(shape).sum(axis=0) / 5) + rng.normal(size=shape)
    image = [image, image.round(), image.round(1), image + 1e6][seed % 4]
    weight = rng.choice([1, 2, 4]) / grid.degree * (rng.random(grid.edge_shape).round(1) if seed % 2 else np.ones(()))
    return grid, np.asarray(weight), image


def assert_is_the_parametric_cut(levels, grid, weight, image):
    expected = finish(thresholds(grid, weight, weight, image, np.ones(())))
    inside = np.ones(grid.shape, bool) if grid.mask is None else grid.mask
    np.testing.assert_allclose(levels[inside], expected[inside], rtol=1e-13, atol=1e-12)


@pytest.mark.parametrize("seed", range(30))
def test_it_equals_the_parametric_cut(seed):
    grid, weight, image = problem(seed)
    given = image if grid.mask is None else np.where(grid.mask, image, np.nan)
    assert_is_the_parametric_cut(finish(plateaus(grid, weight, given, Run())), grid, weight, image)


@pytest.mark.parametrize("seed", range(30))
def test_it_is_exact_from_any_flow(seed, monkeypatch):
    """A random flow freezes wrong edges everywhere, and leaves many groups that are not flat."""

    def random_flow(grid, weights, image):
        yield
        return weights * np.random.default_rng(seed).normal(0, 1 + seed % 7, weights.shape)

    monkeypatch.setattr(module, "_nearly_optimal_flow", random_flow)
    monkeypatch.setattr(module, "_MOST_CUT", np.inf)
    monkeypatch.setattr(module, "_ROUNDS", 1000)
    given = problem(seed)
    assert_is_the_parametric_cut(finish(plateaus(*given, Run())), *given)


@pytest.mark.parametrize("seed", [1, 4, 8, 16, 20])
def test_a_maximum_flow_certifies_the_result(seed):
    """The jumps saturate their edges. The edges within the flat regions must carry all that is then left."""
    grid, weight, image = problem(seed)
    levels = finish(plateaus(grid, weight, image, Run())).ravel()
    slots, tails, heads = grid.edge_list()
    weights, jumps = np.broadcast_to(weight, grid.edge_shape).ravel()[slots], levels[tails] - levels[heads]
    pull = weights * np.sign(jumps) * (abs(jumps) > 1e-12)
    left = image.ravel() - levels - np.bincount(tails, pull, grid.size) + np.bincount(heads, pull, grid.size)
    graph = mg.Graph(grid.size, np.stack([tails, heads], axis=1))
    cut = mg.Network(graph, capacity=weights - abs(pull), source=left.clip(0), sink=(-left).clip(0)).solve()
    assert 2 * cut.value == pytest.approx(abs(left).sum(), abs=1e-8)


def test_flat_regions_are_exactly_flat():
    grid, weight, image = problem(20)
    jumps = abs(np.diff(finish(plateaus(grid, weight, image, Run()))))
    assert (jumps == 0).mean() > 0.1
    assert jumps[jumps > 0].min() > 1e-7


@pytest.mark.parametrize("huge", [1e4, 1e12, 1e30])
def test_huge_weights_beside_a_huge_value_do_not_round_the_rest_away(huge):
    rng, grid = np.random.default_rng(0), mg.Grid((30, 30))
    image, weight = rng.normal(size=grid.shape), np.where(rng.random(grid.edge_shape) < 0.1, huge, 0.3)
    image[3, 3], weight[:, 2:4, 2:4] = 3e38, 0.3
    assert_is_the_parametric_cut(mg.denoise_tv(image, weight, topology=grid), grid, weight, image)


def test_what_it_cannot_do_well_is_left_to_the_parametric_cut():
    grid, weight, image = problem(20)
    backwards = mg.Grid(grid.shape, offsets=[(0, 1), (-1, 0)])
    assert finish(plateaus(grid, weight, image, Run(memory_limit=1000))) is None
    for given in (backwards, weight, image), (grid, 1000 * weight, image), (grid, 0 * weight, image):
        assert finish(plateaus(*given, Run())) is None
        assert_is_the_parametric_cut(mg.denoise_tv(image, given[1], topology=given[0]), *given)


@pytest.mark.parametrize("huge", [1e9, 3e38])
def test_values_that_the_relaxation_clips_alike_keep_their_digits(huge):
    grid, weight, image = problem(20)
    image[5, 5:8] = huge, 1e6 + 0.1, 2e6 + 0.1
    assert_is_the_parametric_cut(finish(plateaus(grid, weight, image, Run())), grid, weight, image)
