import csv

import numpy as np
import pytest
from scipy.ndimage import label
from skimage import data as samples

import minergy as mg
from minergy.io.images.formats import read_image
from tests.vision.segmentation.test_seeds import abdomen, dice
from tests.vision.segmentation.test_segment import COLOUR, DISC, GREY, X, Y, iou

BOX = (8, 22, 53, 68)


@pytest.mark.parametrize("image", [COLOUR, GREY, GREY.astype(np.uint16) * 200, np.dstack([COLOUR, COLOUR]), DISC])
def test_a_box_finds_the_disc_and_the_result_is_its_model_s_optimum(image):
    result = mg.segment(image, box=BOX)
    assert iou(result.labels == 1, DISC) > 0.96
    assert (result.status, result.bound) == ("optimal", result.energy)
    assert mg.segment_model(image, box=BOX).energy(result.labels) == result.energy


@pytest.mark.parametrize("image", [COLOUR.astype(">u2") * 256, np.asfortranarray(COLOUR), COLOUR * 2.0**-60])
def test_type_scale_layout_and_threads_do_not_matter(image):
    assert np.array_equal(mg.segment(image, box=BOX, threads=2).labels, mg.segment(COLOUR, box=BOX, threads=1).labels)


def test_nothing_outside_the_box_is_object():
    labels = mg.segment(COLOUR, box=(8, 22, 53, 55)).labels
    assert labels[30, 45] == 1
    assert not labels[:, 55:].any()


@pytest.mark.parametrize("box", [None, (0, 0, 60, 80), (-5, -100, 500, 1e300), (0, 0, 59, 80), (7.5, 21.2, 52.9, 900)])
def test_no_box_and_boxes_that_cover_the_image_or_poke_out(box):
    assert iou(mg.segment(COLOUR, box=box, channel_axis=-1).labels == 1, DISC) > 0.96


def test_without_a_hint_all_the_coins_are_found():
    sizes = np.bincount(label(mg.segment(samples.coins()).labels)[0].ravel())[1:]
    assert np.sum((sizes > 900) & (sizes < 3500)) == 24
    assert sizes[sizes <= 900].sum() < 200


@pytest.mark.parametrize("box", [None, (2, 6, 6, 14, 42, 42)])
def test_an_anisotropic_volume(box):
    z, y, x = np.ogrid[-24:24:3, -24:24, -24:24]
    ball = z**2 + y**2 + x**2 < 15**2
    volume = (ball * 300 + np.random.default_rng(0).normal(-1000, 80, ball.shape)).astype(np.int16)
    assert iou(mg.segment(volume, box=box, spacing=(3, 1, 1)).labels == 1, ball) > 0.9


def test_air_in_a_corner_of_the_box_does_not_matter():
    scan, organ, _ = abdomen()
    assert (scan[50:79, 49:76] < -900).any()
    assert dice(mg.segment(scan, box=(50, 49, 7, 79, 76, 34)).labels == 1, organ) > 0.9


@pytest.mark.parametrize(
    ("name", "organ"), [("hippocampus-003", "hippocampus"), ("ct-abdomen", "spleen"), ("ct-abdomen", "bladder")]
)
def test_strokes_with_a_box_are_as_good_as_either_alone(data, name, organ):
    case = np.load(data / f"strokes/{name}.npz")
    i = case["names"].tolist().index(f"{organ} near")
    scan, seeds, truth, spacing = case["image"], case["seeds"][i], case["truth"][i] == 2, case["spacing"]
    box = (*(np.argwhere(truth).min(axis=0) - 2), *(np.argwhere(truth).max(axis=0) + 3))
    hints = dict(box=box), dict(seeds=seeds), dict(box=box, seeds=seeds)
    *alone, both = (mg.segment(scan, spacing=spacing, **hint).labels for hint in hints)
    assert dice(both == 1, truth) > max(dice(labels == labels.max(), truth) for labels in alone) - 0.01


def test_an_object_may_run_through_a_thin_stack():
    assert iou(mg.segment(np.stack([GREY] * 5)).labels == 1, np.stack([DISC] * 5)) > 0.9


def test_a_small_object_in_a_loose_box_and_a_hot_pixel():
    y, x = np.mgrid[:300, :300]
    spot = (y - 130) ** 2 + (x - 170) ** 2 < 15**2
    image = spot + np.random.default_rng(0).normal(0, 0.25, spot.shape)
    image[100, 100] = 1e30
    assert iou(mg.segment(image, box=(50, 50, 250, 250)).labels == 1, spot) > 0.9


@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (2, 2), (40, 2), (1, 9, 9), (50, 50), (300, 200)])
def test_a_flat_image_holds_no_object(shape):
    flat, corner = np.full(shape, 7), [n // 4 for n in shape]
    assert not mg.segment(flat, spacing=[1] * len(shape)).labels.any()
    assert not mg.segment(flat, box=[*corner, *np.subtract(shape, corner)]).labels.any()


def test_a_box_of_one_pixel():
    assert mg.segment(COLOUR, box=(30, 45, 31, 46)).labels.sum() <= 1


@pytest.mark.parametrize("box", [BOX, None])
def test_mask(box):
    mask = (X > 12) & (Y > 4) & (X != 40)
    labels = mg.segment(np.where(mask[..., None], COLOUR, 0), box=box, mask=mask).labels
    assert np.array_equal(labels == -1, ~mask)
    assert iou(labels == 1, DISC & mask) > 0.95


def test_strokes_choose_between_two_objects_in_the_box():
    image, seeds = (
        np.hstack([COLOUR, COLOUR[..., ::-1] * DISC[..., None] + COLOUR * ~DISC[..., None]]),
        np.zeros((60, 160)),
    )
    seeds[30, 35:55], seeds[30, 115:135] = 2, 1
    result = mg.segment(image, box=(8, 22, 53, 148), seeds=seeds)
    assert iou(result.labels == 1, np.hstack([DISC, 0 * DISC]) == 1) > 0.95
    assert mg.segment(image, box=(8, 22, 53, 148), fixed=seeds - 1).energy == result.energy


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (dict(box=(8, 22, 8, 68)), "empty"),
        (dict(box=(53, 68, 8, 22)), "lower corner"),
        (dict(box=(60, 0, 70, 10)), "outside the image"),
        (dict(box=(1, 2, 3)), "top, left, bottom, right"),
        (dict(box=(1, 2, np.nan, 9)), r"box\[2\] is nan"),
        (dict(box=(0, 0, 0, 9, 9, 3), channel_axis=-1), "6 numbers"),
        (dict(box=BOX, mask=X < 10), "no site in the box"),
        (dict(box=BOX, seeds=2 * (X < 10)), "outside the box"),
        (dict(box=BOX, seeds=DISC), "boolean"),
        (dict(box=BOX, seeds=3 * DISC), "holds 3"),
        (dict(box=BOX, fixed=2 * DISC), "from -1 to 1"),
        (dict(box=BOX, image=COLOUR.T), "channel_axis"),
        (dict(), "channel_axis"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(ValueError, match=message):
        mg.segment(**{"image": COLOUR, **arguments})


def test_real_photographs(data):
    errors = []
    for row in list(csv.DictReader((data / "grabcut/boxes.csv").read_text().splitlines()))[::2]:
        top, left, bottom, right = box = [int(row[key]) for key in ("y0", "x0", "y1", "x1")]
        labels = mg.segment(read_image(data / "grabcut/images" / row["file"]).pixels, box=box).labels
        truth = read_image(data / "grabcut/truth" / f"{row['name']}.png").pixels.reshape(*labels.shape, -1)[..., 0]
        errors.append(np.sum(truth == 255 - 255 * labels) / (bottom - top) / (right - left))
    assert np.mean(errors) < 0.065


@pytest.mark.parametrize(("number", "gap"), [("003", 2), ("367", 2), ("003", 0), ("229", 0)])
def test_a_faint_organ_does_not_shrink_to_a_few_cells(data, number, gap):
    case = np.load(data / f"strokes/hippocampus-{number}.npz")
    points = np.argwhere(truth := case["truth"][0] == 2)
    labels = mg.segment(case["image"], box=(*(points.min(axis=0) - gap), *(points.max(axis=0) + gap + 1))).labels
    assert dice(labels == 1, truth) > 0.4
