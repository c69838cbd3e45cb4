"""The drop-in for `cv2.grabCut` beside the original, from each kind of start.

The rough masks and trimaps are made from the truth. Settings were chosen on the even photographs, and the table shows
every other one of the odd ones, since OpenCV takes seconds for each.
"""

import os
from time import process_time
from unittest.mock import patch

import cv2
import numpy as np
from scipy import ndimage

from benchmarks.harness import Table, duration, times
from benchmarks.suites.cutout import _case, _rows
from minergy.compat import opencv


def starts(truth, box, seed):
    """Each kind of start by name, as the mask, the rectangle and the mode."""
    inside, rng, (top, left, bottom, right) = truth > 128, np.random.default_rng(seed), box.tolist()
    size = np.sqrt(inside.sum())
    depth = ndimage.distance_transform_edt(inside) - ndimage.distance_transform_edt(~inside)
    waves = cv2.resize(rng.normal(size=(7, 7)), inside.shape[::-1], interpolation=cv2.INTER_CUBIC)
    rough = np.roll(depth + 0.05 * size * waves > 0, np.rint(rng.normal(size=2) * 0.04 * size).astype(int), (0, 1))
    band = np.select([depth > min(0.08 * size, 0.7 * depth.max()), depth < -0.12 * size], [1, 0], 3)
    strokes = np.zeros_like(band)
    strokes[top:bottom, left:right] = 3
    strokes[depth > 0.8 * depth.max()] = 1
    yield "A rectangle", 0 * band, (left, top, right - left, bottom - top), cv2.GC_INIT_WITH_RECT
    yield "A rectangle and a dab, as a mask", strokes, None, cv2.GC_INIT_WITH_MASK
    yield "A rough mask, all probable", 2 + rough, None, cv2.GC_INIT_WITH_MASK
    yield "A trimap", band, None, cv2.GC_INIT_WITH_MASK
    wide = np.select([depth > min(0.15 * size, 0.7 * depth.max()), depth < -0.3 * size], [1, 0], 3)
    yield "A wide trimap", wide, None, cv2.GC_INIT_WITH_MASK
    y, x = np.indices(inside.shape)
    ellipse = np.hypot((2 * y - top - bottom) / (bottom - top), (2 * x - left - right) / (right - left)) < 1
    yield "An ellipse, all probable", 2 + ellipse, None, cv2.GC_INIT_WITH_MASK
    yield "A dilated mask, all probable", 2 + (depth > -0.15 * size), None, cv2.GC_INIT_WITH_MASK


def dice_and_time(module, image, truth, mask, rectangle, mode):
    cv2.setRNGSeed(0)
    mask, start = mask.astype(np.uint8), process_time()
    module.grabCut(image, mask, rectangle, *np.zeros((2, 1, 65)), 5, mode)
    seconds = process_time() - start
    found, wanted = (mask & 1)[truth != 128] > 0, truth[truth != 128] > 128
    return 2 * (found & wanted).sum() / (found.sum() + wanted.sum()), seconds


def tables():
    cv2.setNumThreads(0)
    scores = {}
    for seed, row in enumerate(_rows("boxes.csv")[1::4]):
        image, box, truth = _case(row)
        for name, *start in starts(truth, box, seed):
            with patch.dict(os.environ, OMP_NUM_THREADS="1"):  # the drop-in has no argument for threads
                runs = [dice_and_time(module, image, truth, *start) for module in (opencv, opencv, cv2)]
            scores.setdefault(name, []).append(runs[1:])  # the first may compile
    table = Table("Mean Dice and processor time", ["Start", "minergy", "OpenCV, five iterations", "Speed-up"])
    for name, runs in scores.items():
        dice, seconds = np.mean(runs, axis=0)[:, 0], np.exp(np.log(np.array(runs)[..., 1]).mean(axis=0))
        cells = (f"{score:.3f}, {duration(spent)}" for score, spent in zip(dice, seconds, strict=True))
        table.add(name, *cells, times(seconds[1] / seconds[0]))
    yield table
