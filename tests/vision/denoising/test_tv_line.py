import numpy as np
import pytest

from minergy import Graph, Grid, denoise_tv
from minergy.vision.denoising import tv_line


@pytest.mark.parametrize("seed", range(30))
def test_a_line_equals_the_parametric_cut_of_its_graph(seed, monkeypatch):
    monkeypatch.setattr(tv_line, "_SITES", 7)
    rng = np.random.default_rng(seed)
    size = rng.choice([1, 2, 5, 200])
    values = np.round(rng.normal(0, 3, size), seed % 2 * 9) + rng.choice([0, 1e6])
    weights = rng.choice([0, 0.5, 3, 40, 1e18][: rng.integers(2, 6)], size)
    chain = Graph(size, np.arange(size - 1)[:, None] + [0, 1])
    expected = denoise_tv(values, weights[:-1], topology=chain)
    assert denoise_tv(values, weights[None], topology=Grid(size)) == pytest.approx(expected, abs=1e-8, rel=0)


@pytest.mark.parametrize("spike", [1e100, -1e100])
def test_a_spike_pulls_its_neighbours_no_more_than_a_modest_one(spike):
    values = np.random.default_rng(0).normal(size=60)
    huge, modest = (denoise_tv(np.insert(values, [9, 30, 30], x), 2) for x in (spike, spike * 1e-97))
    assert np.delete(huge, [9, 31, 32]) == pytest.approx(np.delete(modest, [9, 31, 32]), abs=1e-9)


@pytest.mark.parametrize(("outlier", "tie"), [(1e12, 1e12), (1e20, 1e18), (-1e30, 1e30)])
def test_a_huge_tie_to_an_outlier_leaves_the_other_values_exact(outlier, tie):
    found = denoise_tv([0.5, 0.1, 0.3, outlier, 0.2, 0.9], [[0.01, 0.01, tie, 0, 0.01, 0]], isotropic=False)
    assert found[[0, 4, 5]] == pytest.approx([0.49, 0.21, 0.89], abs=1e-12)
