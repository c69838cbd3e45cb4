"""The GrabCut photographs, and for them and for scans, probabilities that are simulated from their truth."""

import csv

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter, zoom

from benchmarks.harness import DATA


def smooth_noise(shape, cell, seed):
    coarse = np.random.default_rng(seed).standard_normal([n // cell + 2 for n in shape], np.float32)
    if len(shape) == 2:
        return np.asarray(Image.fromarray(coarse).resize(shape[::-1], Image.Resampling.BILINEAR))
    return zoom(coarse, np.divide(shape, coarse.shape), order=1)


def photographs():
    """Each with its truth, and its row of boxes.csv."""
    folder = DATA / "grabcut"
    for row in csv.DictReader((folder / "boxes.csv").read_text().splitlines()):
        image = np.array(Image.open(folder / "images" / row["file"]).convert("RGB"))
        truth = np.array(Image.open(folder / "truth" / f"{row['name']}.png").convert("L"))
        yield image, truth, row


def coarse_masks():
    """Each photograph with a blurred, distorted copy of its truth such as a network gives, and with the truth."""
    for seed, (image, truth, _) in enumerate(photographs()):
        side = round(truth.size**0.5)
        logits = 5 * gaussian_filter(truth / np.float32(127.5) - 1, side / 50)
        logits += 2 * smooth_noise(truth.shape, side // 16, seed)
        yield image, 1 / (1 + np.exp(-logits)), truth


def coarse_scan(name):
    with np.load(DATA / "strokes" / f"{name}.npz") as case:
        image, spacing, truth = case["image"], case["spacing"], case["truth"][0] > 1
    side = (truth.sum() * spacing.prod()) ** (1 / 3)
    logits = 5 * gaussian_filter(2 * np.float32(truth) - 1, side / 12 / spacing)
    chances = 1 / (1 + np.exp(-logits - 2 * smooth_noise(truth.shape, max(round(side / 3 / spacing.min()), 2), 0)))
    return image, chances, spacing, truth


def error(labels, truth):
    """In percent of the picture. The truth's undecided band does not count."""
    return 100 * np.mean(truth == np.where(labels, 0, 255))
