from itertools import product

import numpy as np
import pytest
from scipy.special import softmax

import minergy as mg
from tests.vision.segmentation.test_segment import DISC, GREY, SEEDS

TRUTH = np.repeat([np.arange(36) // 12], 30, axis=0)


def case(seed):
    """A noisy classifier that favours class 2."""
    noise = np.random.default_rng(seed).standard_normal((*TRUTH.shape, 3))
    return {"probabilities": softmax(np.eye(3)[TRUTH] + noise + [0, 0, 1.2], axis=-1)}


def errors(settings, seeds):
    return np.mean([mg.segment(**case(seed), **settings).labels != TRUTH for seed in seeds])


@pytest.mark.parametrize("loss", ["errors", "dice"])
def test_the_settings_carry_over_to_other_cases(loss):
    settings = mg.fit_segment([case(0), case(1)], [TRUTH] * 2, loss=loss)
    assert settings["bias"][2] < -0.5
    assert errors(settings, (2, 3)) < min(errors({}, (2, 3)) / 4, 0.05)


def test_it_is_as_good_as_a_grid():
    grid = [{"smoothness": length, "bias": [0, 0, bias]} for length, bias in product((0.5, 2, 8), (-2, -1, 0))]
    assert errors(mg.fit_segment([case(0)], [TRUTH]), [0]) <= min(errors(settings, [0]) for settings in grid)


def test_a_fixed_smoothness_must_win_on_more_than_one_case_of_several():
    """The default keeps a bar that only a fixed, high smoothness removes, and which one truth lacks."""
    bar = np.pad(np.ones((6, 12), int), 12)
    given = {"probabilities": 0.02 + 0.96 * bar}
    assert mg.fit_segment([given] * 3, [bar, bar * 0, bar * 0], bias=0) == {"smoothness": None}
    assert not mg.segment(**given, **mg.fit_segment([given] * 3, [bar * 0] * 3, bias=0)).labels.any()


def test_it_can_be_stopped_within_a_solve_whose_result_then_does_not_count():
    polls = []
    settings = mg.fit_segment([case(0)], [TRUTH], callback=lambda progress: polls.append(progress) or len(polls) == 2)
    assert settings == {"smoothness": None, "bias": [0, 0, 0]}
    assert [progress.energy for progress in polls] == [np.inf, np.inf]


def test_only_what_is_free_is_fitted():
    assert set(mg.fit_segment([{"image": GREY, "seeds": SEEDS}], [np.where(DISC, 200, 3)])) == {"smoothness"}
    assert set(mg.fit_segment([case(0)], [TRUTH], smoothness=2)) == {"bias"}
    assert mg.fit_segment([case(0)], [TRUTH], time_limit=0) == {"smoothness": None, "bias": [0, 0, 0]}


def test_bad_input_is_refused():
    for cases, truths, message in [
        (case(0), [TRUTH], "list with a dict"),
        ([case(0)], [], "1 cases, but 0 truths"),
        ([case(0)], [TRUTH.T], r"truths\[0\] has shape"),
        ([case(0)], [TRUTH * 100], r"truths\[0\] holds 100"),
        ([case(0), {"probabilities": TRUTH / 2}], [TRUTH] * 2, "classes"),
    ]:
        with pytest.raises(mg.InputError, match=message):
            mg.fit_segment(cases, truths)
