"""The pydensecrf drop-in beside pydensecrf2, and what `dense_crf` does to coarse masks."""

import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pydensecrf.densecrf as theirs
from PIL import Image

import minergy as mg
from benchmarks.harness import DATA, Table, duration, mean_times, peak_bytes, race, times
from benchmarks.photographs import coarse_masks, coarse_scan, error, smooth_noise
from minergy.compat.pydensecrf import densecrf as ours
from minergy.compat.pydensecrf import utils

EXAMPLE, DEEPLAB = (3, 3, 10, 80, 13), (3, 1, 4, 67, 3)  # weight and width in place; weight, width and colour width
CASES = {  # picture, megapixels, classes, classes that occur, settings
    "2 classes, 0.1 MP": (1, 0.1, 2, 2, EXAMPLE),
    "2 classes, 2 MP": (2, 2, 2, 2, EXAMPLE),
    "2 classes, 0.2 MP, DeepLab's settings": (3, 0.2, 2, 2, DEEPLAB),
    "5 classes, 0.5 MP": (3, 0.5, 5, 5, EXAMPLE),
    "21 classes, 0.2 MP": (2, 0.2, 21, 21, EXAMPLE),
    "21 classes, 0.2 MP, DeepLab's settings": (1, 0.2, 21, 21, DEEPLAB),
    "21 classes of which 3 occur, 0.2 MP": (3, 0.2, 21, 3, EXAMPLE),
    "150 classes, 0.1 MP": (1, 0.1, 150, 150, EXAMPLE),
    "150 classes of which 12 occur, 0.1 MP": (2, 0.1, 150, 12, EXAMPLE),
    "4 classes, a volume of 80³": (0, 0.512, 4, 4, (3, 1, 5, 20, 15)),
}
HELD_OUT = {  # the code was not profiled on these; pictures are GrabCut's
    "2 classes, 0.1 MP, DeepLab's settings": ("llama", 0.1, 2, 2, DEEPLAB),
    "2 classes, 2 MP, DeepLab's settings": ("sheep", 2, 2, 2, DEEPLAB),
    "8 classes, 1 MP": ("flower", 1, 8, 8, EXAMPLE),
    "21 classes, 2 MP": ("person1", 2, 21, 21, EXAMPLE),
    "21 classes, 2 MP, DeepLab's settings": ("teddy", 2, 21, 21, DEEPLAB),
    "21 classes of which 3 occur, 1 MP, DeepLab's settings": ("elefant", 1, 21, 3, DEEPLAB),
    "150 classes, 0.1 MP, DeepLab's settings": ("doll", 0.1, 150, 150, DEEPLAB),
    "150 classes, 2 MP": ("bush", 2, 150, 150, EXAMPLE),
    "4 classes, an MRI of a heart": ("heart-001", 0, 4, 4, (3, 1, 5, 20, 15)),
}


def problem(name):
    """An image, costs like those of a network with a coarse output, and the settings."""
    picture, megapixels, classes, present, settings = (CASES | HELD_OUT)[name]
    if not megapixels:
        with np.load(DATA / "strokes" / f"{picture}.npz") as scan:
            image = scan["image"] * (255 / scan["image"].max())
        shape = image.shape
    elif picture:
        (path,) = DATA.glob(f"grabcut/images/{picture}.*" if name in HELD_OUT else f"dense-crf/im{picture}.png")
        photo = Image.open(path).convert("RGB")
        scale = (megapixels * 1e6 / photo.width / photo.height) ** 0.5
        image = np.array(photo.resize([round(scale * n) for n in photo.size], Image.Resampling.BICUBIC))
        shape = image.shape[:2]
    else:
        shape = (80, 80, 80)
        image = 60 * np.rint(smooth_noise(shape, 16, 0)) + 10 * np.random.default_rng(0).standard_normal(shape)
    odds = np.stack(
        [np.exp(2 * smooth_noise(shape, max(shape[0] // 8, 8), k) - 14 * (k >= present)) for k in range(classes)]
    )
    return image, utils.unary_from_softmax(odds / odds.sum(axis=0)), settings


def refine(module, image, unary, settings):
    smoothness, near, appearance, far, colour = settings
    threads = {"threads": 1} if module is ours else {}
    if image.dtype == np.uint8:
        crf = module.DenseCRF2D(image.shape[1], image.shape[0], len(unary), **threads)
        crf.addPairwiseGaussian(near, smoothness)
        crf.addPairwiseBilateral(far, colour, image, appearance)
    else:
        crf = module.DenseCRF(image.size, len(unary), **threads)
        crf.addPairwiseEnergy(utils.create_pairwise_gaussian([near] * 3, image.shape), smoothness)
        crf.addPairwiseEnergy(utils.create_pairwise_bilateral([far] * 3, [colour], image), appearance)
    crf.setUnaryEnergy(unary)
    return np.argmax(crf.inference(5), axis=0)


def speed(names=CASES, rounds=3):
    columns = ["Problem", "minergy", "pydensecrf2", "Speed", "Same labels"]
    table, ratios = Table("The drop-in, five steps from arrays to labels on one thread", columns), []
    for name in names:
        case = problem(name)
        (mine, labels), (peer, wanted) = race(*(partial(refine, m, *case) for m in (ours, theirs)), rounds=rounds)
        ratios.append(peer / mine)
        table.add(name, duration(mine), duration(peer), times(ratios[-1]), f"{np.mean(labels == wanted):.3%}")
    table.add("Geometric mean", "", "", mean_times(ratios))
    return table


def _run_saved(module, folder, case):
    start = time.process_time()
    labels = refine(module, *case)
    np.savez(Path(folder, "answer"), seconds=time.process_time() - start, labels=labels)


def _in_fresh_process(module, folder, settings):
    """The processor time, the peak of memory and the labels."""
    setup = f"""from benchmarks.suites.dense_crf import np, ours, refine, theirs, _run_saved
image, unary = (np.load({folder!r} + name) for name in ("/image.npy", "/unary.npy"))
refine({module}, image[:1], unary[:, : unary.shape[1] // len(image)].copy(), {settings})  # loads the kernels"""
    peak = peak_bytes(setup, f"_run_saved({module}, {folder!r}, (image, unary, {settings}))")
    with np.load(Path(folder, "answer.npz")) as answer:
        return float(answer["seconds"]), peak, answer["labels"]


def held_out(names=HELD_OUT):
    columns = ["Problem", "minergy", "pydensecrf2", "Speed", "minergy's memory", "pydensecrf2's", "Same labels"]
    table, ratios = Table("The drop-in on held-out problems, one run each in processor time", columns), []
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            image, unary, settings = problem(name)
            np.save(Path(folder, "image"), image)
            np.save(Path(folder, "unary"), unary)
            del unary
            runs = [_in_fresh_process(module, folder, settings) for module in ("ours", "theirs")]
        seconds, peaks, labels = zip(*runs, strict=True)
        ratios.append(seconds[1] / seconds[0])
        sizes = (f"{peak / 1e6:.0f} MB" for peak in peaks)
        table.add(name, *map(duration, seconds), times(ratios[-1]), *sizes, f"{np.mean(labels[0] == labels[1]):.3%}")
    table.add("Geometric mean", "", "", mean_times(ratios))
    return table


def _with_peer(image, chances):
    unary = utils.unary_from_softmax([1 - chances, chances])
    return refine(theirs, image, unary, EXAMPLE).reshape(chances.shape)


def photographs():
    """The defaults were chosen on the first 25."""
    methods = {
        "The probabilities as given": lambda _, chances: chances > 0.5,
        "`dense_crf`": lambda image, chances: mg.dense_crf(image, chances, threads=1) > 0.5,
        "`segment`": lambda image, chances: mg.segment(image, probabilities=chances, threads=1).labels,
        "pydensecrf2, with its example's settings": _with_peer,
    }
    table = Table("Coarse masks of 25 held-out photographs, one thread", ["Method", "Wrong pixels", "Mean time"])
    cases = list(coarse_masks())[25:]
    for name, method in methods.items():
        method(*cases[0][:2])
        start = time.perf_counter()
        errors = [error(method(image, chances), truth) for image, chances, truth in cases]
        table.add(name, f"{np.mean(errors):.2f}%", duration((time.perf_counter() - start) / len(cases)))
    return table


def scans(names=("heart-001", "heart-041", "hippocampus-001", "hippocampus-160", "tumour-brain1")):
    table = Table("Coarse masks of scans: the Dice overlap", ["Scan", "As given", "`dense_crf`"])
    for name in names:
        image, chances, spacing, truth = coarse_scan(name)
        masks = chances > 0.5, mg.dense_crf(image, chances, spacing=spacing, label_axis=None) > 0.5
        table.add(name, *(f"{2 * (mask & truth).sum() / (mask.sum() + truth.sum()):.3f}" for mask in masks))
    return table


def tables():
    yield photographs()
    yield scans()
    yield speed()
    yield held_out()
