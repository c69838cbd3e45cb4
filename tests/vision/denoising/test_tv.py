import numpy as np
import pytest
from skimage.restoration import denoise_tv_chambolle

import minergy as mg
from minergy._run import Run
from minergy.vision.denoising.tv import Variation, denoise_tv
from tests.brute_force import edges_of, random_topology


def noisy(shape, seed=0):
    return (np.indices(shape).sum(axis=0) > sum(shape) // 2) + np.random.default_rng(seed).normal(0, 0.2, shape)


@pytest.mark.parametrize("shape", [(40,), (17, 23), (7, 8, 9)])
def test_isotropic_agrees_with_scikit_image_and_brackets_the_optimum(shape):
    image, grid = noisy(shape), mg.Grid(shape)
    expected = denoise_tv_chambolle(image, 0.15, eps=0, max_num_iter=2000)
    assert denoise_tv(image, 0.15, tolerance=0) == pytest.approx(expected, abs=3e-3)
    rough, fine = (Variation(grid, image, 0.15, True, None, None).result(Run(), tolerance) for tolerance in (0.01, 0))
    assert rough.bound <= fine.bound <= fine.energy <= rough.energy
    assert rough.gap < 0.01
    assert fine.gap < 2e-5


def test_exact_agrees_with_a_dual_iteration_on_any_topology():
    for seed in range(25):
        rng = np.random.default_rng(seed)
        topology = random_topology(rng, 12)
        image, weight = rng.normal(size=topology.shape), rng.random(topology.edge_shape) / 2
        expected, edges = image.ravel().tolist(), [(weight[i], p, q) for i, p, q in edges_of(topology) if p != q]
        flows = [0.0] * len(edges)
        for _ in range(500):
            for e, (limit, p, q) in enumerate(edges):
                more = min(max(flows[e] + (expected[p] - expected[q]) / 2, -limit), limit) - flows[e]
                flows[e], expected[p], expected[q] = flows[e] + more, expected[p] - more, expected[q] + more
        assert denoise_tv(image, weight, topology=topology).ravel() == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("isotropic", [True, False])
class TestBothKinds:
    def test_spacing_divides_the_differences(self, isotropic):
        line = noisy((30,))
        expected = np.repeat(denoise_tv(line, 0.1, isotropic=False)[:, None], 5, axis=1)
        got = denoise_tv(np.repeat(line[:, None], 5, axis=1), 0.3, isotropic=isotropic, spacing=(3, 0.7), tolerance=0)
        assert got == pytest.approx(expected, abs=1e-3)

    def test_masked_sites_take_no_part(self, isotropic):
        image, mask = noisy((12, 14)), np.arange(14) < np.full((12, 1), 9)
        got = denoise_tv(np.where(mask, image, np.nan), 0.2, isotropic=isotropic, mask=mask, tolerance=0)
        assert got[:, :9] == pytest.approx(denoise_tv(image[:, :9], 0.2, isotropic=isotropic, tolerance=0), abs=1e-3)
        assert np.isnan(got[:, 9:]).all()

    @pytest.mark.parametrize("weight", [0, 0.01])
    def test_an_edge_is_continued_across_a_hole(self, isotropic, weight):
        image, known = np.repeat([[5.0] * 10 + [7.0] * 10], 20, axis=0), np.ones((20, 20), bool)
        known[8:10, 3:17] = False
        got = denoise_tv(np.where(known, image, np.nan), weight, isotropic=isotropic, known=known, tolerance=1e-5)
        assert got == pytest.approx(image, abs=0.05)

    def test_channels_types_layout_and_scale(self, isotropic):
        image = np.random.default_rng(0).integers(0, 256, (9, 11, 3)).astype(np.uint8)
        got = denoise_tv(np.asfortranarray(image), 20, isotropic=isotropic, channel_axis=-1)
        for scale in (1, 2.0**60, 2.0**-60):
            assert np.array_equal(
                got[..., 1] * scale, denoise_tv(image[..., 1] * 1.0 * scale, 20 * scale, isotropic=isotropic)
            )
        assert denoise_tv(image[..., 0].astype(np.float32), 20, isotropic=isotropic).dtype == np.float32

    def test_extremes(self, isotropic):
        image = noisy((9, 10))
        assert denoise_tv(image, 0, isotropic=isotropic) == pytest.approx(image, abs=1e-15)
        assert denoise_tv(image, 1e-30, isotropic=isotropic) == pytest.approx(image, abs=1e-15)
        assert denoise_tv(image, 1e30, isotropic=isotropic) == pytest.approx(np.full((9, 10), image.mean()), abs=1e-3)
        assert denoise_tv(np.full((3, 3), 7), 1, isotropic=isotropic).tolist() == [[7] * 3] * 3
        assert denoise_tv(np.zeros((0, 3)), 1, isotropic=isotropic).shape == (0, 3)

    def test_one_huge_value_does_not_spoil_the_rest(self, isotropic):
        mild, wild = noisy((40, 40)), noisy((40, 40))
        mild[3, 3], wild[3, 3] = -50, -3e38
        mild, wild = (denoise_tv(image, 0.2, isotropic=isotropic)[10:] for image in (mild, wild))
        assert np.sqrt(np.mean(np.square(mild - wild))) < 0.02

    def test_stopping_leaves_an_estimate_in_every_channel(self, isotropic):
        image, known = noisy((2, 9, 9)), noisy((9, 9), 1) < 1.1
        problem = Variation(mg.Grid((9, 9)), np.where(known, image, np.nan), 0.2, isotropic, 0, known)
        stopped, finished = problem.result(Run(time_limit=0), 1e-3), problem.result(Run(), 1e-3)
        assert stopped.status == "time_limit"
        assert stopped.bound <= finished.bound <= finished.energy < stopped.energy < np.inf
        assert finished.gap < 2e-3


@pytest.mark.parametrize(("isotropic", "weight"), [(True, 0.1), (False, 0.1), (False, 3)])
def test_threads_do_not_change_a_single_bit(isotropic, weight):
    """The last weight is strong enough for a cut of the whole grid."""
    one, three = (denoise_tv(noisy((400, 370)), weight, isotropic=isotropic, threads=count) for count in (1, 3))
    assert np.array_equal(one, three)


@pytest.mark.parametrize(
    ("image", "weight", "options", "message"),
    [
        ([[1, np.nan]], 1, {}, r"image\[0, 1\] is nan"),
        ([1, 2], -1, {}, "weight is -1"),
        ([1, 2], [[1, 1]], {}, "isotropic=False"),
        ([1, 2], 1, {"spacing": 0}, "spacing is 0"),
        ([1, 2], 1, {"known": [0, 0]}, "false everywhere"),
        (np.zeros((5, 5, 3)), 1, {}, "channel_axis=-1"),
        (np.zeros((5,) * 4), 1, {}, "4 dimensions"),
        ([1, 2], 1, {"topology": mg.Graph(2, []), "isotropic": True}, "no isotropic"),
        ([1, 2], 1, {"topology": mg.Graph(3, [])}, "topology has shape"),
        ([1, 2], 1, {"topology": mg.Grid(2), "spacing": 2}, "belong to the topology"),
    ],
)
def test_refusals(image, weight, options, message):
    with pytest.raises(ValueError, match=message):
        denoise_tv(image, weight, **options)
