"""`stereo` beside OpenCV's semi-global matching, in time and in errors, on the Middlebury pairs."""

import cv2
import numpy as np
from PIL import Image
from skimage import data

import minergy as mg
from benchmarks.harness import Table, duration, race, times
from benchmarks.middlebury import FOLDER


def _pairs():
    """The name, both pictures, the number of disparities, and the true ones, which are inf where unknown."""
    for name, count, scale in (("tsukuba", 16, 16), ("venus", 20, 8), ("teddy", 60, 4)):
        left, right, truth = (
            np.asarray(Image.open(FOLDER / f"stereo/{name}-{part}.png").convert("RGB"))
            for part in ("imL", "imR", "truedispL")
        )
        yield name.title(), left, right, count, np.where(truth[..., 0], truth[..., 0] / scale, np.inf)
    left, right, truth = data.stereo_motorcycle()
    yield "Motorcycle", left, right, 64, truth


def _row(left, right, count, truth):
    rounded = -(-count // 16) * 16  # SGBM takes multiples of 16, and skips as many columns
    padded = [np.pad(image, ((0, 0), (rounded, 0), (0, 0))) for image in (left, right)]
    matcher = cv2.StereoSGBM_create(0, rounded, 3, 216, 864, mode=cv2.STEREO_SGBM_MODE_HH)
    (ours, quick), (longer, close), (theirs, sixteenths) = race(
        lambda: mg.stereo(left, right, count, threads=1),
        lambda: mg.stereo(left, right, count, threads=1, tolerance=0.01),
        lambda: matcher.compute(*padded),
    )
    assert quick.bound <= close.energy
    assert close.bound <= quick.energy
    for seconds, found in ((ours, quick.labels), (longer, close.labels), (theirs, sixteenths[:, rounded:] / 16)):
        yield f"{duration(seconds)}, {np.mean(abs(found - truth)[np.isfinite(truth)] > 1):.1%}"
    yield times(theirs / ours)


def tables():
    cv2.setNumThreads(0)
    title = "Stereo on one thread: time, and pixels that are off by more than 1, occluded ones included"
    table = Table(title, ["Pair", "Disparities", "`stereo`", "`tolerance=0.01`", "SGBM, 8 directions", "Speed-up"])
    for name, left, right, count, truth in _pairs():
        table.add(name, count, *_row(left, right, count, truth))
    yield table
