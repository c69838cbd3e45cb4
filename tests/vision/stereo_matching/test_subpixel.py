import numpy as np
import pytest

from minergy.vision.stereo_matching.subpixel import _add_messages, refined


@pytest.mark.parametrize("length", [1, 2, 23])
def test_a_message_each_way_finds_where_the_springs_come_to_rest(length):
    rng = np.random.default_rng(length)
    wanted, weights, springs = rng.uniform(0.01, 9, (3, length, 19)).astype(np.float32)
    springs[rng.random(springs.shape) < 0.2] = 0
    given = np.stack([weights * wanted, weights])
    sums = given.copy()
    for way in 1, -1:
        _add_messages(given, springs, way, np.zeros((2, 19), np.float32), sums)
    steps = np.diff(np.eye(length), axis=0)
    for x in range(19):
        system = np.diag(weights[:, x]) + steps.T * springs[:-1, x] @ steps
        assert np.allclose(sums[0, :, x] / sums[1, :, x], np.linalg.solve(system, given[0, :, x]), rtol=1e-4)


def test_terraces_without_texture_become_a_ramp_and_jumps_stay():
    truth = np.linspace(0, 5, 200) + np.repeat([0, 9], 4)[:, None]
    scene = np.random.default_rng(0).uniform(0, 99, (8, 200)) * (abs(truth - truth.round()) < 0.06)
    labels, colours = truth.round().astype(np.int32), np.zeros((1, 2, 8, 200), np.float32)
    y, x = np.nonzero(scene * (np.arange(200) >= labels))
    colours[0, 0, y, x] = colours[0, 1, y, x - labels[y, x]] = scene[y, x]
    errors = abs(refined(colours, labels, np.zeros(labels.shape, bool)) - truth)[:, 45:]
    assert errors.mean() < 0.1 < 0.2 < abs(labels - truth).mean()
    assert errors.max() < 0.3
