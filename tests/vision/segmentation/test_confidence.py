import numpy as np
import pytest

import minergy as mg
from tests.vision.segmentation.test_segment import DISC, GREY, SEEDS


@pytest.mark.parametrize("classes", [2, 3])
def test_a_region_is_as_sure_as_its_mean_evidence(classes):
    """All sites of the left square are sure of themselves, but they contradict each other."""
    logits = np.zeros((40, 80, classes))
    logits[..., 0] = 6
    logits[8:32, 8:32, -1] = 6.7 + 5 * (-1) ** np.indices((24, 24)).sum(axis=0)
    logits[8:32, 48:72, 1] = 9.6
    chances = np.exp(logits) / np.exp(logits).sum(axis=-1, keepdims=True)
    result = mg.segment(probabilities=chances, smoothness=3, confidence=True)
    assert np.array_equal(result.labels, mg.segment(probabilities=chances, smoothness=3).labels)
    assert (result.labels[20, 20], result.labels[20, 60]) == (classes - 1, 1)
    assert result.confidence[12:28, 12:28].max() <= np.tanh(1 / 2) + 1e-6
    assert result.confidence[12:28, 52:68].min() > np.tanh(2 / 2)
    assert result.confidence[0].min() > 0.99


@pytest.mark.parametrize("more", [{}, {"star": True}, {"mask": np.indices(DISC.shape)[1] > 3}])
def test_it_covers_all_sites_and_strokes_are_certain(more):
    result = mg.segment(GREY, seeds=SEEDS, confidence=True, **more)
    assert (result.confidence.shape, result.confidence.dtype) == (DISC.shape, np.float32)
    assert (result.confidence[(SEEDS > 0) | (result.labels < 0)] == 1).all()
    assert 0 <= result.confidence.min() < 0.9


def test_a_cutout_has_the_same_and_a_stroke_settles_its_sites():
    cutout = mg.Cutout(GREY, seeds=SEEDS)
    confidence = cutout.confidence()
    assert np.array_equal(confidence, mg.segment(GREY, seeds=SEEDS, confidence=True).confidence)
    site = np.unravel_index(confidence.argmin(), DISC.shape)
    cutout.stroke([site], int(cutout.result.labels[site]))
    assert cutout.confidence()[site] == 1


@pytest.mark.parametrize("hint", ["seeds", "renumbered", "star", "probabilities"])
def test_each_image_of_a_batch_has_the_map_that_it_has_alone(hint):
    if hint == "probabilities":  # the last image has no object
        noise = np.random.default_rng(0).random(DISC.shape)
        arrays = {hint: np.stack([0.1 + 0.7 * DISC, 0.3 * DISC + 0.7 * noise, 0.1 + 0 * noise])}
    else:  # without a star, the images have different classes
        others = SEEDS[::-1].astype(int) * (1 if hint == "star" else 2)
        if hint == "renumbered":  # the background, which rings the object, has the higher value
            others = np.pad((SEEDS == 200)[1:-1, 1:-1] * 1, 1, constant_values=9)
        arrays = {"image": np.stack([GREY, GREY[::-1]]), "seeds": np.stack([SEEDS, others])}
    more = {"star": [200]} if hint == "star" else {"label_axis": None}
    count = len(next(iter(arrays.values())))
    alone = [mg.segment(**{k: v[i] for k, v in arrays.items()}, confidence=True, **more) for i in range(count)]
    batch = mg.segment(**{k: np.moveaxis(v, 0, 1) for k, v in arrays.items()}, batch_axis=1, confidence=True, **more)
    assert np.allclose(batch.confidence, np.stack([result.confidence for result in alone], 1))


def test_a_stopped_run_claims_no_confidence():
    result = mg.segment(GREY, seeds=SEEDS, confidence=True, time_limit=0)
    assert result.status == "time_limit"
    assert not result.confidence[DISC & (SEEDS == 0)].any()
