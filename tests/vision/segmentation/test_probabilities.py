import numpy as np
import pytest
from scipy.ndimage import distance_transform_edt, gaussian_filter
from scipy.special import expit, softmax

import minergy as mg
from tests.vision.segmentation.test_seeds import abdomen, dice, distance, noisy
from tests.vision.segmentation.test_segment import CHANCE, CHANCES, COLOUR, DISC, GREY, SEEDS, X, Y, iou

BLURRED = gaussian_filter(np.roll(DISC, (3, -3), (0, 1)).astype(float), 4)


@pytest.mark.parametrize("with_image", [False, True])
@pytest.mark.parametrize(("width", "blur", "noise"), [(0.5, 0, 0.1), (1, 0.7, 0.15), (1, 0.7, 0.3), (2, 2, 0.02)])
def test_thin_vessels_are_found_no_worse_than_by_the_argmax(width, blur, noise, with_image):
    y, x = np.mgrid[:150, :150]
    vessels = (abs(y % 50 - 25 - 12 * np.sin(x / 15)) < width) | (abs(x % 70 - 40 + y / 6) < width)
    image = noisy(gaussian_filter(1.0 * vessels, blur), noise)
    chance = expit(6 * (gaussian_filter(image, 0.5) - 0.55))
    labels = mg.segment(image if with_image else None, probabilities=chance).labels
    assert dice(labels == 1, vessels) >= dice(chance > 0.5, vessels) > 0.3


@pytest.mark.parametrize("with_image", [False, True])
@pytest.mark.parametrize("steepness", [0.7, 3])
@pytest.mark.parametrize("dimension", [2, 3])
def test_a_clean_map_of_thin_vessels_is_left_as_it_is(dimension, steepness, with_image):
    y, x, z = np.mgrid[:40, :40, :40]
    tube = np.hypot(y - 20 - 8 * np.sin(z / 6), x - 20 - 8 * np.cos(z / 6)) < 1.2
    vessels = tube if dimension == 3 else abs(Y % 30 - 15 - 9 * np.sin(X / 12)) < 0.6
    depth = np.where(vessels, distance_transform_edt(vessels) - 0.5, 0.5 - distance_transform_edt(~vessels))
    image = noisy(gaussian_filter(1.0 * vessels, 0.6), 0.15) if with_image else None
    assert np.array_equal(mg.segment(image, probabilities=expit(steepness * depth), label_axis=None).labels, vessels)


def test_a_rare_class_of_an_unsure_classifier_does_not_shrink():
    ball = distance((40, 40, 40), 20) < 6
    chance = noisy(0.05 + 0.42 * gaussian_filter(1.0 * ball, 1), 0.12).clip(0, 1)
    assert dice(mg.segment(probabilities=chance, label_axis=None).labels == 1, ball) > dice(chance > 0.5, ball) + 0.2


@pytest.mark.parametrize("margin", [0.01, 0.1])
def test_a_faint_but_clean_map_is_neither_smoothed_away_nor_flooded(margin):
    assert iou(mg.segment(probabilities=0.5 + margin * (2 * DISC - 1)).labels == 1, DISC) > 0.98


def test_a_blurred_mask_is_drawn_to_the_edges_of_the_image():
    assert iou(mg.segment(COLOUR, probabilities=BLURRED).labels == 1, DISC) > 0.97 > 0.8 > iou(BLURRED > 0.5, DISC)


def test_probabilities_of_lower_resolution():
    small = BLURRED.reshape(15, 4, 20, 4).mean(axis=(1, 3))
    labels = mg.segment(COLOUR, probabilities=small).labels
    assert iou(labels == 1, DISC) > 0.97
    first = dict(probabilities=np.stack([1 - small, small]), label_axis=0, channel_axis=0)
    assert np.array_equal(mg.segment(np.moveaxis(COLOUR, -1, 0), **first).labels, labels)
    enlarged = mg.segment(GREY, probabilities=1.0 * (X >= 40)[::4, ::4], smoothness=0).labels
    assert np.array_equal(enlarged, X >= 40)


def test_a_rough_mask_keeps_its_values_and_leaves_a_look_alike_alone():
    image, rough = np.hstack([COLOUR, COLOUR]), np.pad(np.where(BLURRED > 0.5, 255, 7), ((0, 0), (0, 80)), "edge")
    rough[:5] = -1
    fixed = np.full(rough.shape, -1)
    fixed[55, 5] = 255
    result = mg.segment(image, rough=rough, fixed=fixed)
    assert iou(result.labels == 255, np.pad(DISC, ((0, 0), (0, 80)))) > 0.9
    assert result.labels[55, 5] == 255
    assert mg.segment_model(image, rough=rough, fixed=fixed).energy(result.labels == 255) == result.energy


@pytest.mark.parametrize("width", [2, 4, 8])
def test_thin_classes_of_a_rough_mask_survive_beside_a_thick_one_that_moves(width):
    y, x = np.indices((200, 200))

    def scene(centre):
        bar = (abs(y - 100) < 80) & (x >= 160) & (x < 160 + width)
        return np.select([np.hypot(y - 100, x - centre) < 55, bar, np.hypot(y - 20, x - 20) < width], [1, 2, 3])

    truth = scene(70)
    labels = mg.segment(noisy(np.array([0, 0.5, 1, 0.75])[truth], 0.05), rough=scene(75)).labels
    assert min(iou(labels == value, truth == value) for value in (1, 2, 3)) > 0.95


@pytest.mark.parametrize("bridge", [0, 2])
def test_an_unknown_band_is_decided_also_if_the_classes_touch_across_it(bridge):
    rough = np.select([distance_transform_edt(DISC) > 3, distance_transform_edt(~DISC) > 3], [1, 0], -1)
    y, x = np.argwhere(rough == 1)[0]
    rough[:y, x : x + bridge] = 0
    assert iou(mg.segment(COLOUR, rough=rough).labels == 1, DISC) > 0.95


@pytest.mark.parametrize("value", [False, True, 255])
def test_a_rough_mask_of_one_label_stays_so(value):
    assert (mg.segment(COLOUR, rough=np.full(DISC.shape, value)).labels == value).all()


def test_a_bias_multiplies_the_odds():
    expected = 3 * CHANCE > 1 - CHANCE
    for bias in (np.log(3), [-np.log(3), 0]):
        assert np.mean(mg.segment(probabilities=CHANCES, bias=bias, smoothness=0).labels == expected) > 0.999


@pytest.mark.parametrize("sure", [0.7, 1.0])
@pytest.mark.parametrize("view", [np.s_[...], np.s_[..., 20]])
def test_a_scribble_mends_the_whole_part_that_it_lies_in(sure, view):
    scan, organ, _ = abdomen()
    liver = distance(scan.shape, (36, 34, 20)) < 14
    missed, fixed = liver & (np.arange(96) > 40)[:, None, None], np.full(scan.shape, -1)
    fixed[43:48, 34, 20], fixed[62:66, 62, 20] = 1, 0
    scan, liver, wrong, fixed = (x[view] for x in (scan, liver, missed | organ, fixed))
    hint = dict(probabilities=np.where(liver ^ wrong, sure, 1 - sure), label_axis=None)
    cutout = mg.Cutout(scan, **hint)
    cutout.stroke(fixed == 1, 1)
    for result in (mg.segment(scan, fixed=fixed, **hint), cutout.stroke(fixed == 0, 0)):
        assert np.mean((result.labels == liver)[wrong]) > 0.9
        assert dice(result.labels == 1, liver) > 0.95


def test_a_scribble_on_ground_without_edges_acts_only_nearby():
    fixed = np.full(DISC.shape, -1)
    fixed[5, 5:10] = 1
    added = (mg.segment(GREY, probabilities=DISC, fixed=fixed).labels == 1) & ~DISC
    assert 5 < added.sum() == added[:12, :16].sum()


def test_classes_that_are_nowhere_likely_are_left_out():
    present, truth = np.array([3, 17, 40]), np.where(DISC, 2, X > 20)
    chances = softmax(noisy(8 * np.eye(50)[present[truth]], 1), axis=-1)
    fixed = np.where((X == 0) & (Y == 0), 9, -1)
    result = mg.segment(probabilities=chances, fixed=fixed, solver="expansion", smoothness=1)
    alone = chances[..., [3, 9, 17, 40]]
    assert np.mean(result.labels == np.array([3, 9, 17, 40])[alone.argmax(axis=-1)]) > 0.99
    assert set(result.labels.ravel().tolist()) == {3, 9, 17, 40}
    model = mg.segment_model(probabilities=chances, fixed=fixed, smoothness=1)
    assert (model.n_labels, model.energy(result.labels)) == (50, result.energy)
    assert len(np.unique(model.unary[..., 0])) == 1
    assert (model.unary[..., 0] > model.unary[..., 3]).all()


def test_a_class_that_is_likeliest_only_by_a_small_margin_is_kept():
    chances = np.full((4, 4, 10), 0.09)
    chances[:2, :, 7] = chances[2:, :, 4] = 0.19
    assert np.array_equal(mg.segment(probabilities=chances, smoothness=0).labels, chances.argmax(axis=-1))


@pytest.mark.parametrize("chances", [CHANCE, CHANCES])
def test_probabilities_outside_the_mask_may_be_nan(chances):
    holed = chances.copy()
    holed[:, 70:] = np.nan
    assert mg.segment(probabilities=holed, mask=X < 70).energy == mg.segment(probabilities=chances, mask=X < 70).energy


@pytest.mark.parametrize("hint", ["seeds", "rough"])
def test_labels_outside_the_mask_may_be_nan(hint):
    labels, mask = (SEEDS if hint == "seeds" else DISC).astype(float), Y < 57
    holed, unmarked = np.where(mask, labels, np.nan), np.where(mask, labels, 0 if hint == "seeds" else -1)
    assert mg.segment(GREY, mask=mask, **{hint: holed}).energy == mg.segment(GREY, mask=mask, **{hint: unmarked}).energy
    with pytest.raises(mg.InputError, match="is nan"):
        mg.segment(GREY, mask=X < 70, **{hint: holed})


@pytest.mark.parametrize("gap", [np.nan, 0])
@pytest.mark.parametrize("reduced", [np.any, np.all])
def test_probabilities_of_lower_resolution_may_have_gaps_outside_the_mask(reduced, gap):
    small, mask = BLURRED.reshape(15, 4, 20, 4).mean(axis=(1, 3)), X + Y / 4 < 84
    holed = np.where(reduced(mask.reshape(15, 4, 20, 4), axis=(1, 3)), np.stack([1 - small, small]), gap)
    hint = dict(probabilities=holed, label_axis=0, mask=mask)
    labels = mg.segment(COLOUR, **hint).labels
    whole = mg.segment(COLOUR, probabilities=small, mask=mask).labels
    assert np.mean(labels == whole) > 0.995
    assert np.mean(mg.segment(COLOUR, probabilities=holed[1], mask=mask).labels == whole) > 0.995
    holed[:, 3, 3] = gap
    with pytest.raises(mg.InputError, match="probabilities"):
        mg.segment(COLOUR, **hint)


def dots(shape, radius):
    centres = np.zeros(shape, bool)
    centres[*(slice(5, None, 11),) * len(shape)] = True
    return distance_transform_edt(~centres) <= radius


@pytest.mark.parametrize("with_image", [False, True])
@pytest.mark.parametrize("steepness", [0.3, 1, 4])
@pytest.mark.parametrize("truth", [DISC, dots((60, 80), 1), dots((24, 24, 24), 1.5), distance((30, 30, 30), 15) < 9])
def test_a_map_without_errors_keeps_its_likeliest_classes(truth, steepness, with_image):
    chance = expit(steepness * (distance_transform_edt(truth) - distance_transform_edt(~truth)))
    image = noisy(gaussian_filter(1.0 * truth, 0.5), 0.15) if with_image else None
    assert np.array_equal(mg.segment(image, probabilities=chance, label_axis=None).labels, truth)


def test_ties_in_a_confident_map_go_to_the_first_class():
    truth = np.where(DISC, 2, X > 20)
    chances = np.eye(3)[truth]
    chances[::2, 21] = 0.5, 0.5, 0
    assert np.array_equal(mg.segment(probabilities=chances).labels, chances.argmax(axis=-1))


@pytest.mark.parametrize("size", [0, 1, 2])
@pytest.mark.parametrize("truth", [dots((120, 120), 1), abs(Y % 30 - 15 - 9 * np.sin(X / 12)) < 0.6])
def test_noise_around_small_confident_objects_gains_no_bias(truth, size):
    noise = gaussian_filter(noisy(np.zeros(truth.shape), 1), size)
    chance = expit(6 * truth - 3 + 1.2 * noise / noise.std())
    assert dice(mg.segment(probabilities=chance).labels == 1, truth) >= dice(chance > 0.5, truth)


@pytest.mark.parametrize(("shape", "radius"), [((100, 100), 14), ((36, 36, 36), 7)])
@pytest.mark.parametrize(("noise", "least"), [(1.5, 0.9), (2.5, 0.75)])
def test_heavy_noise_is_found_in_a_map_that_is_mostly_zero(shape, radius, noise, least):
    away = distance(shape, shape[0] // 2)
    chance = expit(noisy(np.where(away < radius, 1.5, -1.5), noise)) * (away < 2 * radius)
    labels = mg.segment(probabilities=chance, label_axis=None).labels
    assert dice(labels == 1, away < radius) > least > dice(chance > 0.5, away < radius) + 0.15


@pytest.mark.parametrize("slant", [0, 1])
@pytest.mark.parametrize("period", [3, 4])
def test_close_stripes_are_no_noise(period, slant):
    stripes = ((X + slant * Y) % period == 0) & (abs(X - 40) < 15)
    assert np.array_equal(mg.segment(probabilities=0.15 + 0.7 * stripes).labels, stripes)


@pytest.mark.parametrize("shape", [(90, 90), (30, 30, 30), (400, 400)])
@pytest.mark.parametrize("sure", [0.95, 1])
@pytest.mark.parametrize("rate", [0.02, 0.08])
def test_salt_and_pepper_is_removed_however_sure_the_map_is_of_it(shape, sure, rate):
    truth = distance(shape, shape[0] / 2) < shape[0] / 3
    flipped = truth ^ (np.random.default_rng(0).random(shape) < rate)
    labels = mg.segment(probabilities=np.where(flipped, sure, 1 - sure), label_axis=None).labels
    assert np.count_nonzero(labels != truth) < np.count_nonzero(flipped != truth) / 8


def test_sure_dots_and_a_few_sure_holes_are_no_salt_and_pepper():
    truth = distance((90, 90), 30) < 15
    truth[60::5, ::5], truth[:, 70], truth[30, 30] = True, True, False
    assert np.array_equal(mg.segment(probabilities=1.0 * truth).labels, truth)


@pytest.mark.parametrize(
    ("shape", "connectivity", "direction"),
    [
        ((90, 90), 1, (0, 1)),
        ((90, 90), 2, (0, 1)),
        ((90, 90), 2, (1, 1)),
        ((1, 90, 90), 1, (0, 0, 1)),
        ((40, 40, 40), 1, (0, 0, 1)),
        ((40, 40, 40), 3, (0, 0, 1)),
    ],
)
@pytest.mark.parametrize("sure", [0.95, 1])
def test_a_thin_line_outlives_salt_and_pepper(shape, connectivity, direction, sure):
    truth = distance(shape, np.multiply(shape, 0.3) // 1) < shape[-1] / 4
    line = tuple(np.multiply(shape, 0.6).astype(int)[:, None] + np.outer(direction, np.arange(-4, shape[-1] // 3)))
    truth[line] = True
    flipped = truth ^ (np.random.default_rng(0).random(shape) < 0.01)
    flipped[line] = True
    chances = np.where(flipped, sure, 1 - sure)
    labels = mg.segment(probabilities=chances, label_axis=None, connectivity=connectivity).labels
    assert labels[line].all()
    assert np.count_nonzero(labels != truth) < np.count_nonzero(flipped != truth) / 4  # errors on the border remain
