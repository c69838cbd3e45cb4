"""The tasks, in Python and as commands."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from skimage import restoration, segmentation

import minergy as mg
from benchmarks.survey import inputs
from benchmarks.survey.clock import LIMIT, Case, Pair
from benchmarks.survey.solvers import one_cut

cv2.setNumThreads(0)
FOLDER = tempfile.TemporaryDirectory()
COMMANDS = "solve", "segment", "stereo", "denoise", "stitch", "deconvolve", "edge-classes", "instances", "surfaces"


def beside_cut(n, function, *arguments, **options):
    cut = one_cut("square", n)
    return Pair(lambda: function(*arguments, threads=1, **options), lambda: cut() and None)


def _box(shape):
    return (*(side // 8 for side in shape), *(side - side // 8 for side in shape))


def _grab_cut(n, hint, aspect=1.5):
    image = inputs.photo(n, aspect=aspect)
    seeds, (top, left, bottom, right) = inputs.strokes(image.shape[:2]), _box(image.shape[:2])
    marks = np.array([cv2.GC_PR_BGD, cv2.GC_BGD, cv2.GC_FGD], np.uint8)[seeds]
    mode = cv2.GC_INIT_WITH_RECT if hint == "box" else cv2.GC_INIT_WITH_MASK
    hints = {"box": (top, left, bottom, right)} if hint == "box" else {"seeds": seeds}
    return Pair(
        lambda: mg.segment(image, threads=1, **hints),
        lambda: cv2.grabCut(image, marks.copy(), (left, top, right - left, bottom - top), None, None, 1, mode),
    )


def _walker(image, count=2, **options):
    seeds = inputs.strokes(image.shape[:2] if image.dtype == np.uint8 else image.shape, count)
    axis = -1 if image.ndim > seeds.ndim else None
    return Pair(
        lambda: mg.segment(image, seeds=seeds, threads=1, **options),
        lambda: segmentation.random_walker(image, seeds, channel_axis=axis),
    )


def seeded(n, count=2, **options):
    image = inputs.photo(n)
    return beside_cut(n, mg.segment, image, seeds=inputs.strokes(image.shape[:2], count), **options)


def _probable(shape, count, **options):
    return beside_cut(np.prod(shape), mg.segment, probabilities=inputs.probabilities(shape, count), **options)


def _corrections(image, threads):
    cutout = mg.Cutout(image, box=_box(image.shape[:2]), threads=threads)
    for step in range(1, 11):
        cutout.stroke([(step * len(image) // 12, column + len(image) // 2) for column in range(4)], step % 2)


def _by_block(chances, threads):
    return mg.segment_large(probabilities=chances, out=np.empty(chances.shape[:-1], np.uint8), threads=threads)


def segmenting():
    for hint in ("box", "strokes"):
        yield Case(hint, 100_000, "OpenCV, one iteration", partial(_grab_cut, hint=hint))
    for name, make in {
        "strokes of 6 classes": lambda n: _walker(inputs.photo(n), 6),
        "strokes, scan": lambda n: _walker(inputs.scan(inputs.cube(n))),
        "strokes, scan of N x N x 5": lambda n: _walker(inputs.scan((*inputs.square(n / 5), 5))),
    }.items():
        yield Case(name, 50_000, "`random_walker`", make)
    # On smaller pictures, the work on the coarse copy hides how the rest grows.
    yield Case("strokes of 5 classes, large", 100_000, "one cut", partial(seeded, count=5))
    for name, make in {
        "box, scan": lambda n: beside_cut(n, mg.segment, inputs.scan(inputs.cube(n)), box=_box(inputs.cube(n))),
        "no hint, floats": lambda n: beside_cut(n, mg.segment, inputs.photo(n, "coffee") / 255, channel_axis=-1),
        "probabilities, 2 classes": lambda n: _probable(inputs.square(n), 2),
        "probabilities, 21 classes": lambda n: _probable(inputs.square(n), 21),
        "probabilities, volume, 4 classes": lambda n: _probable(inputs.cube(n), 4),
        "probabilities, thin mask": lambda n: _probable(
            inputs.square(n), 3, mask=inputs.threads_mask(inputs.square(n))
        ),
        "probabilities, batch of 16 x 16": lambda n: _probable((n // 256, 16, 16), 3, batch_axis=0),
        "`metric`, `flux`": partial(seeded, metric="riemannian", flux=1),
        "`continuous`": partial(seeded, continuous=True),
        "`Cutout` and 10 strokes": lambda n: beside_cut(n, _corrections, inputs.photo(n)),
        "`segment_large`": lambda n: beside_cut(n, _by_block, inputs.probabilities(inputs.cube(n), 2)),
    }.items():
        yield Case(name, 50_000, "one cut", make)
    for name, make in {
        "`volume`": lambda n: seeded(n, volume=0.3 * n),
        "`histogram`": lambda n: seeded(n, histogram=np.histogramdd(inputs.photo(n)[::2, 5:].reshape(-1, 3), 8)),
        "`convex`": partial(seeded, convex=True),
        "`curvature`": partial(seeded, curvature=1),
        "`repulsion`": partial(seeded, repulsion=1),
    }.items():
        yield Case(name, 5_000, "one cut", make)


def _stereo(n, count, match=mg.stereo, **options):
    left, right = inputs.stereo_pair(n, count)
    padded = [np.pad(image, ((0, 0), (count, 0), (0, 0))) for image in (left, right)]  # it skips the first columns
    matcher = cv2.StereoSGBM_create(0, count, 3, 216, 864, mode=cv2.STEREO_SGBM_MODE_HH)
    return Pair(lambda: match(left, right, count, threads=1, **options), lambda: matcher.compute(*padded))


def _noisy(shape, dtype=np.uint8):
    clean = inputs.photo(np.prod(shape), "camera", 1) if shape == shape[:1] * 2 else 120 + 30 * inputs.blobs(shape)
    return (clean + inputs.rng().normal(0, 15, clean.shape)).clip(0, 255).astype(dtype)


def _chambolle(image, function, *arguments, **options):
    return Pair(
        lambda: function(image, *arguments, threads=1, **options),
        lambda: restoration.denoise_tv_chambolle(image.astype(np.float32), 10),
    )


def _stitch(n, count):
    pictures = inputs.panorama(n, count)
    spans = [np.flatnonzero(picture[0, :, 0]) for picture in pictures]
    strips = [picture[:, span].astype(np.float32) for picture, span in zip(pictures, spans, strict=True)]

    def theirs():
        masks = [cv2.UMat(np.full(strip.shape[:2], 255, np.uint8)) for strip in strips]
        cv2.detail_GraphCutSeamFinder("COST_COLOR").find(strips, [(int(span[0]), 0) for span in spans], masks)

    return Pair(lambda: mg.stitch(pictures, threads=1), theirs)


def _deconvolve(side, n):
    return beside_cut(n, mg.deconvolve, *inputs.blurred_print(n, side))


def restoring():
    square, cube = inputs.square, inputs.cube
    for count, usual in ((16, 50_000), (128, 20_000)):
        yield Case(f"`stereo`, {count} disparities", usual, "OpenCV's SGBM", partial(_stereo, count=count))
    yield Case("`disparity`, 64 disparities", 50_000, "OpenCV's SGBM", partial(_stereo, count=64, match=mg.disparity))
    yield Case("`stereo`, exact", 10_000, "OpenCV's SGBM", partial(_stereo, count=16, exact=True))
    for name, make in {
        "`denoise`, 8 bits": lambda n: _chambolle(_noisy(square(n)), mg.denoise),
        "`denoise`, floats": lambda n: _chambolle(_noisy(square(n), float), mg.denoise),
        "`denoise`, volume": lambda n: _chambolle(_noisy(cube(n)), mg.denoise),
        "`denoise`, N x 5": lambda n: _chambolle(_noisy((n // 5, 5), float), mg.denoise),
        "`denoise`, with holes": lambda n: _chambolle(_noisy(square(n)), mg.denoise, mask=inputs.blobs(square(n)) < 1),
        "`denoise`, isotropic": lambda n: _chambolle(_noisy(square(n)), mg.denoise, method="isotropic"),
        "`denoise_tv`": lambda n: _chambolle(_noisy(square(n), float), mg.denoise_tv, 10),
        "`denoise_tv`, 1-D": lambda n: _chambolle(_noisy((n,), float), mg.denoise_tv, 10),
        "`denoise_tv`, N x N x 3": lambda n: _chambolle(
            _noisy((*square(n / 3), 3), float), mg.denoise_tv, 10, spacing=(1, 1, 1)
        ),
        "`denoise_tv`, exact": lambda n: _chambolle(_noisy(square(n), float), mg.denoise_tv, 10, isotropic=False),
    }.items():
        yield Case(name, 50_000, "`denoise_tv_chambolle`", make)
    yield Case("`denoise`, `cap`", 1_500, "one cut", lambda n: beside_cut(n, mg.denoise, _noisy(square(n)), cap=40))
    for count in (2, 5, 12):
        yield Case(f"`stitch`, {count} pictures", 50_000, "OpenCV's seam finder", partial(_stitch, count=count))
    for side in (3, 7):
        yield Case(f"`deconvolve`, {side} x {side}", 2_500, "one cut", partial(_deconvolve, side))
    levels = np.linspace(40, 200, 6)
    yield Case("`edge_classes`", 5_000, "one cut", lambda n: beside_cut(n, mg.edge_classes, _noisy(square(n)), levels))


def _run(*arguments):
    command = [sys.executable, "-m", "minergy", *map(str, arguments), "--threads", "1", "-q"]
    installed = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}  # an installed package has its byte code
    subprocess.run(command, env=installed, check=True, stdout=subprocess.DEVNULL, timeout=20 * LIMIT)


def _saved(name, thing):
    path = Path(FOLDER.name, name)
    cv2.imwrite(path, thing[..., ::-1] if thing.ndim == 3 else thing) if name.endswith("png") else mg.write(path, thing)
    return path


def _command(name, n):
    """The command on files, and the same job on arrays."""
    out = "-o", Path(FOLDER.name, "out.png")
    if name == "solve":
        model = inputs.model("shuffled mesh", n, 5)
        arguments, call = [_saved("model.npz", model)], partial(mg.minimize, model)
    elif name == "segment":
        image = inputs.photo(n)
        seeds = inputs.strokes(image.shape[:2])
        arguments = _saved("photo.png", image), "--seeds", _saved("seeds.png", seeds), *out
        call = partial(mg.segment, image, seeds=seeds)
    elif name == "stereo":
        left, right = inputs.stereo_pair(n, 16)
        arguments = _saved("left.png", left), _saved("right.png", right), "-d", 16, *out
        call = partial(mg.stereo, left, right, 16)
    elif name == "denoise":
        image = _noisy(inputs.square(n))
        arguments, call = (_saved("noisy.png", image), *out), partial(mg.denoise, image)
    elif name == "deconvolve":
        image, kernel = inputs.blurred_print(n // 20 + 16, 3)
        image = (50 + 150 * image).clip(0, 255).astype(np.uint8)
        arguments, call = (_saved("print.png", image), "--box", 3, *out), partial(mg.deconvolve, image, kernel)
    elif name == "edge-classes":
        image = _noisy(inputs.square(n // 10 + 16))
        arguments = _saved("noisy.png", image), "--levels", "80,160", *out
        call = partial(mg.edge_classes, image, [80, 160])
    elif name == "instances":
        walls = (255 * inputs.walls(inputs.square(n))).astype(np.uint8)
        arguments = _saved("walls.png", walls), "-o", Path(FOLDER.name, "out.tif")
        call = partial(mg.instances, walls)
    elif name == "surfaces":
        image = _noisy(inputs.square(n))
        arguments = _saved("noisy.png", image), "--edges", "rising,falling", "--step", 2, *out

        def call(threads):
            return mg.surfaces(mg.edge_costs(image, ["rising", "falling"], axis=0), step=2, threads=threads)
    else:
        pictures = inputs.panorama(n, 3)
        arguments = *(_saved(f"{k}.png", picture) for k, picture in enumerate(pictures)), *out
        call = partial(mg.stitch, pictures)
    return Pair(partial(_run, name, *arguments), partial(call, threads=1))


def commands():
    for name in [
        "solve",
        "segment",
        "stereo",
        "denoise",
        "stitch",
        "deconvolve",
        "edge-classes",
        "instances",
        "surfaces",
    ]:
        yield Case(f"`minergy {name}`", 50_000, "the call in Python", partial(_command, name))


TABLES = {"`segment`": segmenting, "Other tasks": restoring, "The command, from start to exit": commands}
