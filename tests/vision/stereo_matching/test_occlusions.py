import numpy as np
import pytest

from minergy.vision.stereo_matching.occlusions import _LIKE, _REACH, _STRIDE, _medians


@pytest.mark.parametrize("shape", [(1, 1), (3, 16), (11, 37)])
def test_doubtful_pixels_take_a_weighted_median_and_the_others_stay(shape):
    rng = np.random.default_rng(0)
    labels, doubtful = rng.integers(-40, 90, shape, np.int32), rng.random(shape) < 0.7
    colours = rng.uniform(0, _LIKE / 2, (3, *shape)).astype(np.float32)
    found, around = _medians(labels, doubtful, colours), np.arange(-_REACH, _REACH + 1, _STRIDE)
    assert np.array_equal(found[~doubtful], labels[~doubtful])
    for y, x in np.argwhere(doubtful):
        rows, columns = np.ix_((y + around).clip(0, shape[0] - 1), (x + around).clip(0, shape[1] - 1))
        votes = (1 - abs(colours[:, rows, columns] - colours[:, y, x, None, None]).sum(axis=0) / _LIKE).clip(0) ** 4
        for side in labels[rows, columns] < found[y, x], labels[rows, columns] > found[y, x]:
            assert votes[side].sum() <= 0.5001 * votes.sum()
