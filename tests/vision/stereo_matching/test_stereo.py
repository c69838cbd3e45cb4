import numpy as np
import pytest
from skimage import data as samples

from minergy import minimize
from minergy.io.images.formats import read_image
from minergy.vision import stereo, stereo_model
from minergy.vision.stereo_matching.census import MatchCosts, Matching

WALL, CARD = samples.grass()[:50, :90], samples.gravel()[:24, :24]


def pair(far, near):
    left, right = WALL[:, 10:80].copy(), WALL[:, 10 + far : 80 + far].copy()
    left[12:36, 25:49], right[12:36, 25 - near : 49 - near] = CARD, CARD
    truth = np.full(left.shape, far)
    truth[12:36, 25:49] = near
    return left, right, truth


@pytest.mark.parametrize(("far", "near", "disparities"), [(2, 6, 9), (-3, 2, range(-4, 5)), (2, 6, range(2, 9, 2))])
def test_a_card_before_a_wall(far, near, disparities):
    left, right, truth = pair(far, near)
    assert np.mean(stereo(left, right, disparities).labels == truth) > 0.95


def test_a_change_of_exposure():
    left, right, truth = pair(2, 6)
    assert np.mean(stereo(left, right * 0.7 + 10, 9).labels == truth) > 0.93


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("change", [lambda x: x / 255, lambda x: x * np.uint16(257), lambda x: x + 3000.0])
def test_pictures_on_different_scales_have_the_costs_of_a_pair_on_one(side, change):
    pictures = list(pair(2, 6)[:2])
    expected = stereo_model(*pictures, 9).unary
    pictures[side] = change(pictures[side])
    assert abs(stereo_model(*pictures, 9).unary - expected).mean() < 0.2


def test_a_lamp_that_one_camera_sees_does_not_change_the_scale():
    left, right, _ = pair(2, 6)
    lit = np.where(np.arange(50)[:, None] == 0, 60_000, right.astype(int))
    lit[1, :20] = 60_000
    assert abs(stereo_model(left, lit, 9).unary - stereo_model(left, right, 9).unary)[4:].mean() < 1


def test_two_disparities_are_one_cut():
    left, right, truth = pair(3, 4)
    result = stereo(left, right, [3, 4])
    assert result.status == "optimal"
    assert result.energy == stereo_model(left, right, [3, 4]).energy(result.labels - 3)
    assert np.mean(result.labels == truth) > 0.97


def test_strong_smoothing_is_not_left_at_a_wide_gap():
    result = stereo(*(picture[100:420:4, ::4] for picture in samples.stereo_motorcycle()[:2]), 16, smoothness=100)
    assert (result.solver, result.gap < 0.02) == ("passes+trws", True)


def test_a_wide_gap_under_the_usual_smoothing_costs_no_further_passes(monkeypatch):
    monkeypatch.setattr("minergy.vision.stereo_matching.trws_bp._WIDEST_GAP", 0)
    assert stereo(*pair(2, 6)[:2], 9).solver == "passes"


def test_a_single_row_is_proven():
    assert stereo(*(picture[200:201] for picture in samples.stereo_motorcycle()[:2]), 64).status == "optimal"


def test_the_default_encloses_the_optimum_and_a_tolerance_narrows_the_gap():
    left, right = (picture[100:420:6, ::6] for picture in samples.stereo_motorcycle()[:2])
    model, quick = stereo_model(left, right, 12, cap=None), stereo(left, right, 12, cap=None)
    assert quick.solver == "passes"
    assert quick.bound <= minimize(model, "layered").energy <= quick.energy == model.energy(quick.labels)
    assert stereo(left, right, 12, tolerance=0.005).gap <= 0.005 < stereo(left, right, 12).gap < 0.1


@pytest.mark.parametrize("shifts", [range(-20, 21), range(-7, 30, 3), range(5, 6), range(-60, 61, 60)])
def test_any_window_of_any_range_has_the_same_costs(shifts):
    pictures = np.random.default_rng(1).integers(0, 9, (2, 2, 5, 70))  # too small to have their exposure matched
    every, some = (MatchCosts(*pictures, np.float32(pictures.swapaxes(0, 1) / 99), r) for r in (range(-60, 61), shifts))
    expected = every[:][..., np.add(shifts, 60)]
    labels, window = np.random.default_rng(2).integers(len(shifts), size=(2, 50)), np.s_[1:3, 9:59]
    assert np.array_equal(
        some.chosen(window, labels), np.take_along_axis(expected[window], labels[..., None], 2)[..., 0]
    )
    for window in (np.s_[:], np.s_[1:3, 7:9], np.s_[4, 30:69, 1:], np.s_[:, 3:3]):
        assert np.array_equal(some[window], expected[window])


def test_the_census_compares_the_columns_that_it_is_given():
    pictures, columns = np.random.default_rng(1).integers(0, 9, (2, 1, 6, 21)), (-3, -1, 0, 1, 3)
    costs = MatchCosts(*pictures, np.zeros((1, 2, 6, 21), np.float32), range(1), Matching(columns=columns))
    padded = np.pad(pictures[:, 0], ((0, 0), (2, 2), (3, 3)), "edge")
    darker = np.array([padded[:, y : y + 6, 3 + x : 24 + x] < pictures[:, 0] for y in range(5) for x in columns])
    assert np.array_equal(costs[:][..., 0], np.sum(darker[:, 0] != darker[:, 1], axis=0))


def test_costs_follow_their_definition():
    left, right, _ = pair(2, 6)
    unary = stereo_model(left, right, range(-2, 7)).unary
    assert not unary[40:, 5:-3, 4].any()
    assert (unary[:, :6, -1] == 17).all()
    assert (unary[:, -2:, 0] == 17).all()
    one, other = left[18:23, 8:13], right[18:23, 5:10]
    changes = np.count_nonzero((one < one[2, 2]) != (other < other[2, 2]))
    assert changes <= unary[20, 10, 5] <= changes + 12
    colour = stereo_model(np.dstack([left] * 3), np.dstack([right] * 3), range(-2, 7)).unary
    assert abs(colour - unary).max() <= 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((WALL, WALL[1:], 4), "must agree"),
        ((WALL, WALL, 0), "disparities is 0"),
        ((WALL, WALL, (0, 16)), "rising range"),
        ((WALL, WALL, 2.5), "whole number"),
        ((WALL, WALL, 10**12), "only 90 pixels wide"),
        ((WALL, WALL * np.nan, 4), r"right\[0, 0\] is nan"),
        ((WALL[0], WALL[0], 4), "expected"),
        (([WALL] * 3, [WALL] * 3, 4), "channel_axis=0"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(ValueError, match=message):
        stereo(*arguments)


def test_exact_has_no_cap():
    with pytest.raises(ValueError, match="without a cap"):
        stereo(WALL, WALL, 4, cap=2, exact=True)


def test_tsukuba_has_fewer_bad_pixels_than_the_benchmarks_optimum(data):
    left, right, truth = (
        read_image(data / f"middlebury-mrf/stereo/tsukuba-{name}.png").pixels for name in ("imL", "imR", "truedispL")
    )
    truth = truth.reshape(*left.shape[:2], -1)[..., 0] / 16
    assert np.mean(abs(stereo(left, right, 16).labels - truth)[truth > 0] > 1) < 0.0443


@pytest.mark.parametrize("gain", [0.95, 0.7])
def test_a_smooth_sky_survives_a_change_of_exposure(gain):
    y, x = np.indices((120, 220))
    scene = np.where(y < 60, 170 + 0.25 * x + 0.3 * y + 3 * np.sin(x / 9 + y / 7), 0.8 * samples.grass()[:120, :220])
    left, right = np.random.default_rng(2).normal([scene[:, :200], gain * scene[:, 4:204]], 2).round()
    assert np.mean(abs(stereo(left, right, 24).labels - 4) > 1) < 0.02
