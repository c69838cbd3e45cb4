import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import minergy as mg
from tests.vision.segmentation.test_segment import CHANCE, CHANCES, COLOUR, DISC, GREY, SEEDS, X


def pair(array, axis):
    return np.stack([array, array[::-1, ::-1]], axis)


@pytest.mark.parametrize(
    ("arguments", "place"),
    [
        (dict(image=pair(COLOUR, 0), box=[(8, 22, 53, 68), (7, 12, 52, 58)], batch_axis=0), 0),
        (dict(image=pair(COLOUR, 2), box=[(8, 22, 53, 68), (7, 12, 52, 58)], batch_axis=-2), 2),
        (
            dict(
                image=pair(COLOUR, 0).transpose(3, 0, 1, 2),
                box=[(8, 22, 53, 68), (7, 12, 52, 58)],
                batch_axis=1,
                channel_axis=0,
            ),
            0,
        ),
    ],
)
def test_a_batch_gives_what_each_image_gives_alone(arguments, place):
    alone = [mg.segment(image, box=box) for image, box in zip(pair(COLOUR, 0), arguments["box"], strict=True)]
    result = mg.segment(**arguments)
    assert np.array_equal(result.labels, np.stack([one.labels for one in alone], place))
    assert result.energy == sum(one.energy for one in alone) == mg.segment_model(**arguments).energy(result.labels)


def test_probabilities_as_a_network_gives_them():
    scores, mask = pair(CHANCES, 0).transpose(0, 3, 1, 2), pair(X > 9, 0)
    labels = mg.segment(pair(GREY, 0), probabilities=scores, label_axis=1, batch_axis=0, mask=mask).labels
    assert np.array_equal(labels[0], mg.segment(GREY, probabilities=CHANCES, mask=X > 9).labels)
    foreground = mg.segment(probabilities=scores[:, 1], batch_axis=0).labels
    assert np.array_equal(foreground, pair(mg.segment(probabilities=CHANCES).labels, 0))


def test_each_image_keeps_to_its_own_seeds():
    labels = mg.segment([GREY, GREY], seeds=[SEEDS, np.where(SEEDS == 3, 7, SEEDS)], batch_axis=0).labels
    assert [np.unique(one).tolist() for one in labels] == [[3, 200], [7, 200]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (dict(seeds=SEEDS), "must hold 2 images"),
        (dict(seeds=[SEEDS, 0 * SEEDS]), "image 1 of the batch"),
        (dict(box=np.ones((3, 4))), "a row for each"),
        (dict(volume=9), "loop"),
        (dict(batch_axis=3), "batch_axis is 3"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(ValueError, match=message):
        mg.segment(pair(GREY, 0), **{"batch_axis": 0, **arguments})


@pytest.mark.parametrize("shape", [(5, 6), (1, 7), (3, 4, 5)])
@pytest.mark.parametrize("place", [0, 1])
def test_a_batch_of_small_probability_maps_has_the_sum_of_their_energies(shape, place):
    rng = np.random.default_rng(0)
    chances, mask = rng.dirichlet([1, 1, 1], (4, *shape)), rng.random((4, *shape)) < 0.8
    labels = rng.integers(0, 3, mask.shape)
    arrays = dict(probabilities=chances, mask=mask, fixed=np.where(rng.random(mask.shape) < 0.2, labels, -1))
    whole = mg.segment_model(batch_axis=place, **{name: np.moveaxis(x, 0, place) for name, x in arrays.items()})
    singles = [mg.segment_model(**{name: x[i] for name, x in arrays.items()}) for i in range(4)]
    total = sum(single.energy(own) for single, own in zip(singles, labels, strict=True))
    assert whole.energy(np.moveaxis(labels, 0, place)) == total < np.inf


@pytest.mark.parametrize("settings", [{}, dict(smoothness=0.7, spacing=(1, 1.5)), dict(bias=0.5)])
@pytest.mark.parametrize("place", [0, 2])
def test_maps_that_are_surveyed_together_get_the_costs_that_they_get_alone(place, settings):
    maps = [CHANCE, 0.9 * DISC, 1 - CHANCE, gaussian_filter(CHANCE, 1), np.zeros(DISC.shape), 0.8 * CHANCE]
    whole = mg.segment_model(probabilities=np.stack(maps, place), batch_axis=place, **settings)
    for i, chance in enumerate(maps):
        alone = mg.segment_model(probabilities=chance, **settings)
        assert np.array_equal(whole.unary.take(i, place), alone.unary)
        assert np.array_equal(whole.weights.take(i, place + 1), alone.weights)


def test_a_bad_map_is_named():
    with pytest.raises(ValueError, match="image 1 of the batch: probabilities"):
        mg.segment(probabilities=[CHANCE, 3 * CHANCE], batch_axis=0)
