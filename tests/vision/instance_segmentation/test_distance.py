"""The distance transform against SciPy's."""

import numpy as np
import pytest
from scipy import ndimage

from minergy._finish import finish
from minergy.vision.instance_segmentation import distance


@pytest.mark.parametrize("share", [0, 0.02, 0.5, 1])
@pytest.mark.parametrize("shape", [(1, 40), (31, 17), (9, 12, 14)])
def test_distances_are_exact(shape, share, monkeypatch):
    monkeypatch.setattr(distance, "PIXELS", 100)
    rng = np.random.default_rng(0)
    inside, spacing = np.asfortranarray(rng.random(shape) >= share), rng.uniform(1, 4, len(shape))
    inside.flat[5] = False
    assert np.allclose(finish(distance.distances(inside, spacing)), ndimage.distance_transform_edt(inside, spacing))
