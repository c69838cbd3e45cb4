"""`disparity` and `stereo` beside OpenCV's semi-global matching, in time and in errors."""

from functools import partial

import cv2
import numpy as np

import minergy as mg
from benchmarks.harness import Table, duration, race
from benchmarks.stereo_pairs import HARDER, middlebury, slanted_planes

# Neither is the more accurate on every pair, and the second is the fastest.
MODES = {"SGBM, 8 directions": cv2.STEREO_SGBM_MODE_HH, "SGBM, 3-way": cv2.STEREO_SGBM_MODE_SGBM_3WAY}


def _sgbm(left, right, count, mode):
    """With its checks of uniqueness, consistency and speckles, and each hole filled from the farther of its sides."""
    rounded = -(-count // 16) * 16  # SGBM takes multiples of 16, and skips as many columns
    padded = [np.pad(image, ((0, 0), (rounded, 0), (0, 0))[: image.ndim], "edge") for image in (left, right)]
    small = 72 * np.atleast_3d(left).shape[2]  # the penalties of OpenCV's own example
    matcher = cv2.StereoSGBM_create(0, rounded, 3, small, 4 * small, 1, 0, 10, 100, 2, mode)
    sixteenths = matcher.compute(*padded)[:, rounded:]
    holes, columns = sixteenths < 0, np.arange(sixteenths.shape[1])
    before = np.maximum.accumulate(np.where(holes, -1, columns), axis=1)
    after = np.minimum.accumulate(np.where(holes, len(columns), columns)[:, ::-1], axis=1)[:, ::-1]
    values = np.pad(sixteenths / 16, ((0, 0), (0, 1)), constant_values=np.inf)
    return np.minimum(np.take_along_axis(values, before, 1), np.take_along_axis(values, after, 1))


def _row(left, right, count, truth):
    runs = race(
        lambda: mg.disparity(left, right, count, threads=1).values,
        lambda: mg.stereo(left, right, count, threads=1).labels,
        *(partial(_sgbm, left, right, count, mode) for mode in MODES.values()),
    )
    for seconds, found in runs:
        errors = abs(found - truth)[np.isfinite(truth)]
        yield f"{np.mean(errors > 1):.1%}, {np.mean(errors > 0.5):.1%}, {duration(seconds)}"


def _shares(left, right, count, truth):
    """Our pixels off by more than 1 and by more than 0.5, and our time, each as a share of SGBM's lowest."""
    runs = race(
        lambda: mg.disparity(left, right, count, threads=1).values,
        *(partial(_sgbm, left, right, count, mode) for mode in MODES.values()),
        seconds=0.3,
    )
    errors = [abs(found - truth)[np.isfinite(truth)] for _, found in runs]
    ours, *theirs = ([np.mean(e > 1), np.mean(e > 0.5), seconds] for e, (seconds, _) in zip(errors, runs, strict=True))
    return ours / np.min(theirs, axis=0)


def _held_out(pairs):
    title = "`disparity` as a share of SGBM's better mode, in the mean and at worst, on further pairs"
    table = Table(title, ["Pairs", "Off by more than 1", "Off by more than 0.5", "Time", "With 15% fewer off by 1"])
    groups = {name: [change(pairs["Venus"]), change(pairs["Motorcycle"])] for name, change in HARDER.items()}
    groups["Slanted planes"] = [slanted_planes(seed, count=(48, 32, 64)[seed % 3]) for seed in range(10, 58)]
    for name, group in groups.items():
        shares = np.array([_shares(*pair) for pair in group]).T
        cells = (f"{np.exp(np.log(row).mean()):.2f}, {row.max():.2f}" for row in shares)
        table.add(name, *cells, f"{np.sum(shares[0] <= 0.85)} of {len(group)}")
    return table


def tables():
    cv2.setNumThreads(0)
    title = "Pixels off by more than 1 and by more than 0.5, occluded ones included, and time on one thread"
    table = Table(title, ["Pair", "Disparities", "`disparity`", "`stereo`", *MODES])
    for name, pair in (pairs := middlebury()).items():
        table.add(name, pair.count, *_row(*pair))
    yield table
    yield _held_out(pairs)
