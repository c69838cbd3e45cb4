"""Fitted settings beside a grid search, on cases that neither has seen.

The methods were designed on the first 25 photographs, on slice 0 of the membranes, and on other seeds.
"""

import time
from itertools import islice, product

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

import minergy as mg
from benchmarks.harness import DATA, Table, duration
from benchmarks.photographs import coarse_masks, coarse_scan, smooth_noise

COLUMNS = ["Task", "Settings", "Training error", "Held-out error", "Processor time to choose"]
FOUR_WEIGHTS = list(product([1], (-1, -0.5, 0, 0.5, 1), (0, 0.25, 1), (0.5, 1, 2, 4, 8, 16)))


def timid(chances):
    return chances / (chances + 2 * (1 - chances))


def photographs():
    """At half size, from a classifier that is too timid about the object. The undecided band has no true label."""
    for image, chances, truth in islice(coarse_masks(), 25, None):
        yield image[::2, ::2], timid(chances)[::2, ::2], np.select([truth == 0, truth == 255], [0, 1], -1)[::2, ::2]


def mean_error(solve, settings, data):
    return np.mean([np.mean((solve(case, settings) != truth) & (truth >= 0)) for case, truth in data])


def compare(table, task, methods, solve, training, held_out):
    for name, choose in methods.items():
        start = time.process_time()
        settings = choose(training)
        seconds = time.process_time() - start
        errors = (f"{mean_error(solve, settings, part):.2%}" for part in (training, held_out))
        table.add(task, name, *errors, duration(seconds))


def segment_settings():
    def solve(case, settings):
        return mg.segment(**case, **settings, threads=1).labels

    grid = [{"smoothness": 2.0**k, "bias": b / 2} for k, b in product(range(-1, 6), range(-3, 4))]
    methods = {
        "The defaults": lambda _: {},
        "The best of 7 x 7 smoothnesses and biases": lambda some: min(grid, key=lambda s: mean_error(solve, s, some)),
        "`fit_segment`": lambda some: mg.fit_segment(*zip(*some, strict=True), threads=1),
    }
    table = Table("`segment` from probabilities", COLUMNS)
    data = [({"image": image, "probabilities": chances}, truth) for image, chances, truth in photographs()]
    compare(table, "8 photographs, 17 held out", methods, solve, data[:8], data[8:])
    data = [
        ({"image": image, "probabilities": chances, "label_axis": None}, truth) for image, chances, truth in scans()
    ]
    compare(table, "4 scans, 4 held out", methods, solve, data[:4], data[4:])
    return table


def parts(image, costs, connectivity=None):
    """Some unary costs, a bias for each class but the first, and a boundary's length in all and without contrast."""
    *shape, labels = costs[0].shape
    drawn = mg.segment_model(
        image, probabilities=np.full(shape, 0.5), label_axis=None, smoothness=1, connectivity=connectivity
    )
    biases = [np.broadcast_to(-row, (*shape, labels)) for row in np.eye(labels)[1:]]
    nothing = np.broadcast_to(0, (*shape, labels))
    return [mg.Model(drawn.topology, unary, weights=0) for unary in (*costs, *biases)] + [
        mg.Model(drawn.topology, nothing, weights=weights) for weights in (1, drawn.weights / drawn.weights.max())
    ]


def with_parts(cases):
    return [(parts(image, [-np.log(np.stack([1 - p, p], axis=-1))]), truth) for image, p, truth in cases]


def scans():
    for path in sorted((DATA / "strokes").glob("hippocampus-*.npz")):
        image, chances, _, truth = coarse_scan(path.stem)
        yield image, timid(chances), truth.astype(int)


def membranes(number):
    """Sixteen tiles of one slice, whose costs are its brightness at three scales."""
    image, cells = (
        np.array(Image.open(DATA / "membranes" / f"{number}{end}.png").convert("L")) for end in ("", "-truth")
    )
    scales = [gaussian_filter((image - image.mean()) / 25, width) for width in (0, 2, 8)]
    for top, left in product(range(0, 512, 128), repeat=2):
        tile = np.s_[top : top + 128, left : left + 128]
        costs = [np.stack([0 * scale[tile], scale[tile]], axis=-1) for scale in scales]
        yield parts(image[tile], costs, 1), (cells[tile] < 128).astype(int)


def blobs(seed, shape=(64, 64), labels=5):
    """One classifier is noisy and biased, and the other blurred and distorted."""
    rng = np.random.default_rng(seed)
    fields = np.stack([smooth_noise(shape, 12 - 6 * (k >= labels), (seed, k)) for k in range(2 * labels)], axis=-1)
    truth = fields[..., :labels].argmax(axis=-1)
    sure = np.eye(labels)[truth]
    noisy = sure + 0.9 * rng.standard_normal(sure.shape) + [0, 0.5, 0, -0.5, 0]
    blurred = gaussian_filter(sure, (3, 3, 0)) + 0.4 * fields[..., labels:]
    return parts(truth + 0.7 * rng.standard_normal(shape), [-noisy, -blurred], 1), truth


def linear_weights(table, task, training, held_out, grid, solver="auto"):
    def solve(case, weights):
        return mg.minimize(mg.Fitted(np.array(weights), 0, 0, "converged").model(case), solver, threads=1).labels

    methods = {
        f"The best of {len(grid)} settings": lambda some: min(grid, key=lambda w: mean_error(solve, w, some)),
        "`fit`": lambda some: mg.fit(some, solver=solver, threads=1).weights,
        "`fit` with `rounds=0`": lambda some: mg.fit(some, rounds=0, solver=solver, threads=1).weights,
    }
    solve(training[0][0], mg.fit(training[:1], passes=1, solver=solver).weights)  # loads the kernels
    compare(table, task, methods, solve, training, held_out)


def energies():
    table = Table("An energy of several parts", COLUMNS)
    data = with_parts(photographs())
    linear_weights(table, "4 weights, 8 photographs, 17 held out", data[:8], data[8:], FOUR_WEIGHTS)
    data = with_parts(scans())
    linear_weights(table, "4 weights, 4 scans, 4 held out", data[:4], data[4:], FOUR_WEIGHTS)
    grid = list(product((0, 0.3), [1], (0, -0.5, -1), (-1.5, -1, -0.5), (0, 0.3, 1), (0, 0.5, 2)))
    linear_weights(table, "6 weights, 8 tiles of membranes, 16 held out", [*membranes(5)][::2], [*membranes(10)], grid)
    # The grid is told which classes are biased, and that they are so by opposite amounts.
    settings = product((0, 0.25, 0.5, 1), (0, 0.25, 0.5), (0, 0.2, 0.4), (0.4, 0.8, 1.2, 2))
    grid = [(1, blurred, -bias, 0, bias, 0, length, contrast) for blurred, bias, length, contrast in settings]
    data = [blobs(seed) for seed in range(100, 128)]
    linear_weights(table, "8 weights, 8 drawings of 5 classes, 20 held out", data[:8], data[8:], grid, "expansion")
    return table


def tables():
    yield segment_settings()
    yield energies()
