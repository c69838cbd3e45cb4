"""`segment` from strokes, beside OpenCV's grabCut and scikit-image's random walker on the same strokes; and
from blurred masks.

The random walker takes seconds per photograph, so the suite uses every fifth one.
`python -m benchmarks.suites.segmentation` uses all 50.
"""

import time
import warnings

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.special import expit, logit
from skimage.segmentation import random_walker

import minergy as mg
from benchmarks.harness import DATA, Table, duration
from minergy.io.images.formats import read_image

FOLDER = DATA / "grabcut"
OBJECT = 1  # in the scribbles' palette; 2 is background


def _minergy(image, seeds):
    return mg.segment(image, seeds=seeds, threads=1).labels == OBJECT


def _grabcut(image, seeds):
    mask = np.array([cv2.GC_PR_BGD, cv2.GC_FGD, cv2.GC_BGD], np.uint8)[seeds]
    cv2.setRNGSeed(0)
    cv2.grabCut(image, mask, None, np.zeros((1, 65)), np.zeros((1, 65)), 1, cv2.GC_INIT_WITH_MASK)
    return np.isin(mask, (cv2.GC_FGD, cv2.GC_PR_FGD))


def _walker(image, seeds):
    with warnings.catch_warnings(action="ignore"):
        return random_walker(image, seeds, mode="bf", channel_axis=-1) == OBJECT  # its exact mode


METHODS = {"minergy": _minergy, "OpenCV grabCut, 1 iteration": _grabcut, "scikit-image random walker": _walker}


def photographs(scribbles, step):
    for path in sorted((FOLDER / "images").iterdir())[::step]:
        seeds = read_image(FOLDER / scribbles / f"{path.stem}.png").indices
        truth = read_image(FOLDER / "truth" / f"{path.stem}.png").pixels.reshape(*seeds.shape, -1)[..., 0]
        yield read_image(path).pixels, seeds, truth


def _score(method, image, seeds, truth):
    start = time.perf_counter()
    found = method(image, seeds)
    seconds = time.perf_counter() - start
    assert np.array_equal(found[seeds > 0], seeds[seeds > 0] == OBJECT)
    return _iou(found, truth), seconds


def _iou(found, truth):
    found, wanted = found[truth != 128], truth[truth != 128] == 255
    return (found & wanted).sum() / (found | wanted).sum()


def blurred(truth, rng, factor=16):
    """A mask as a network might give it: bent by half a cell, at a lower resolution, and with noisy logits."""
    (height, width), (y, x) = truth.shape, np.indices(truth.shape, np.float32)
    knots = rng.normal(0, 0.55 * factor, (height // (3 * factor) + 2, width // (3 * factor) + 2, 2))
    bend = cv2.resize(knots.astype(np.float32), (width, height), interpolation=cv2.INTER_CUBIC)
    bent = cv2.remap(np.float32(truth > 0), x + bend[..., 0], y + bend[..., 1], 1, borderMode=cv2.BORDER_REPLICATE)
    small = gaussian_filter(cv2.resize(bent, (width // factor, height // factor), interpolation=cv2.INTER_AREA), 0.6)
    return expit(logit(small.clip(0.02, 0.98)) + rng.normal(0, 0.6, small.shape))


def masks():
    scores, rng = [], np.random.default_rng(0)
    for image, _, truth in photographs("scribbles-1", 1):
        small = blurred(truth, rng)
        likeliest = cv2.resize(small, truth.shape[::-1]) > 0.5
        found = (mg.segment(image, **hint).labels == 1 for hint in (dict(rough=likeliest), dict(probabilities=small)))
        scores.append([_iou(labels, truth) for labels in (likeliest, *found)])
    table = Table("Masks made at 1/16 size, 50 GrabCut photographs", ["Labels", "Mean IoU", "IoU, second half"])
    for name, ious in zip(("The likeliest class", "That as rough", "probabilities"), np.array(scores).T, strict=True):
        table.add(name, f"{ious.mean():.3f}", f"{ious[25:].mean():.3f}")
    return table


def tables(step=5):
    cv2.setNumThreads(1)
    title = f"Segmentation from strokes, {50 // step} GrabCut photographs, one thread"
    table = Table(title, ["Strokes", "Method", "Mean IoU", "IoU, second half", "Mean time"])
    for scribbles, name in (("scribbles-1", "sparse"), ("scribbles-2", "dense")):
        cases = list(photographs(scribbles, step))
        _minergy(*cases[0][:2])
        scores = np.array([[_score(method, *case) for method in METHODS.values()] for case in cases])
        for method, (ious, seconds) in zip(METHODS, scores.transpose(1, 2, 0), strict=True):
            unseen = ious[len(ious) // 2 :].mean()
            table.add(name, method, f"{ious.mean():.3f}", f"{unseen:.3f}", duration(seconds.mean()))
    yield table
    yield masks()


if __name__ == "__main__":
    print(*tables(step=1))
