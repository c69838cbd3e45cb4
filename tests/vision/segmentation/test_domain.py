"""The time axis."""

import numpy as np
import pytest

import minergy as mg
from tests.vision.segmentation.test_seeds import dice, distance, noisy


def moving_ball(frame, count=6):
    """With time first: a noisy ball that drifts by a site in each frame, and strokes on the first frame."""
    middle = [n // 2 for n in frame]
    ball = np.stack([distance(frame, (*middle[:-1], middle[-1] - 3 + t)) < frame[0] / 4 for t in range(count)])
    seeds = np.zeros(ball.shape, int)
    seeds[0, *middle[:-1], middle[-1] - 7 : middle[-1] + 1], seeds[0, 1, *middle[1:-1], :] = 2, 1
    return noisy(100 * ball, 30), ball, seeds


@pytest.mark.parametrize("frame", [(40, 50), (24, 24, 30)])
@pytest.mark.parametrize("axis", [0, -1])
@pytest.mark.parametrize("hint", ["seeds", "box", "probabilities", "rough"])
def test_a_ball_is_followed_through_time(frame, axis, hint):
    image, ball, seeds = (np.moveaxis(array, 0, axis) for array in moving_ball(frame))
    given = {
        "seeds": dict(seeds=seeds),
        "box": dict(box=(*[3] * len(frame), *np.subtract(frame, 3))),
        "probabilities": dict(probabilities=(image / 100).clip(0.1, 0.9), label_axis=None),
        "rough": dict(rough=np.roll(ball, 1, 1)),
    }[hint] | dict(time_axis=axis, spacing=[2] * len(frame))
    result = mg.segment(image, **given)
    found = result.labels == result.labels.max()
    assert dice(found, ball) > 0.9
    assert mg.segment_model(image, **given).energy(found) == result.energy == result.bound


def test_time_has_its_own_smoothness():
    chances = np.full((3, 4, 4, 4), 0.2)
    chances[1] = np.e / (1 + np.e)  # one nat for a change and a change back
    given = dict(probabilities=chances, label_axis=None, time_axis=0, smoothness=50, spacing=(5, 1, 1))
    assert mg.segment(time_smoothness=0.45, **given).labels[1].all()
    assert not mg.segment(time_smoothness=0.55, **given).labels.any()


@pytest.mark.parametrize("sure", [0.55, 0.7])
def test_a_clean_map_of_a_fast_object_is_left_as_it_is(sure):
    ball = np.stack([distance((30, 50), (15, 5 + 8 * t)) < 3 for t in range(5)])
    given = dict(probabilities=np.where(ball, sure, 1 - sure), label_axis=None, time_axis=0)
    assert np.array_equal(mg.segment(**given).labels, ball)
    assert not mg.segment(**given, time_smoothness=1).labels.any()


@pytest.mark.parametrize("frame", [(30, 50), (12, 12, 50)])
@pytest.mark.parametrize("with_image", [False, True])
def test_a_faint_and_noisy_map_of_a_fast_object_is_no_worse_than_its_argmax(frame, with_image):
    ball = np.stack([distance(frame, (*[6] * (len(frame) - 1), 5 + 8 * t)) < 4 for t in range(5)])
    chances = noisy(0.42 + 0.16 * ball, 0.03)
    labels = mg.segment(chances if with_image else None, probabilities=chances, label_axis=None, time_axis=0).labels
    assert dice(labels == 1, ball) >= dice(chances > 0.5, ball)


def test_the_time_axis_counts_the_channels():
    image, _, seeds = moving_ball((40, 50))
    first = mg.segment(image[None], seeds=seeds[None], channel_axis=0, time_axis=1)
    assert first.energy == mg.segment(image, seeds=seeds, time_axis=0).energy


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (dict(), "time_axis, channel_axis or batch_axis"),
        (dict(time_axis=4), "time_axis is 4"),
        (dict(time_axis=0, flux=1), "does not go with flux"),
        (dict(time_axis=0, batch_axis=1), "none of time_axis"),
        (dict(time_axis=0, time_smoothness=-1), "time_smoothness"),
        (dict(time_axis=0, spacing=(1, 1)), "spacing"),
    ],
)
def test_refusals(arguments, message):
    image, _, seeds = moving_ball((16, 16, 16), 2)
    with pytest.raises(mg.InputError, match=message):
        mg.segment(image, seeds=seeds, **arguments)
