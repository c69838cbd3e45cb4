"""What min-marginals and samples cost, and how well a confidence map finds the wrong pixels."""

from itertools import islice
from statistics import geometric_mean

import numpy as np
from PIL import Image
from scipy.stats import rankdata

import minergy as mg
from benchmarks.harness import DATA, Table, race, times
from benchmarks.photographs import coarse_masks, photographs
from minergy._run import Run
from minergy.vision.segmentation.confidence import confidence_of
from minergy.vision.segmentation.hints import draft
from minergy.vision.segmentation.request import Request

HINTS = "A box", "Sparse strokes", "Coarse probabilities"


def drafts(start, stop, step):
    """For each hint and photograph: the model of the part that is in doubt, and the truth there."""
    for (image, truth, row), (_, chances, _) in islice(
        zip(photographs(), coarse_masks(), strict=True), start, stop, step
    ):
        paint = np.array(Image.open(DATA / "grabcut" / "scribbles-1" / f"{row['name']}.png"))
        box, seeds = [int(row[key]) for key in ("y0", "x0", "y1", "x1")], np.select([paint == 2, paint == 1], [1, 2])
        for name, hint in zip(HINTS, ({"box": box}, {"seeds": seeds}, {"probabilities": chances}), strict=True):
            built = draft(Request(image, **hint))
            yield name, built, truth[built.window]


def ranking(wrong, sureness):
    """The chance that a wrong pixel is less sure than a right one: the area under the ROC curve."""
    right = rankdata(sureness)[~wrong]
    return (right.mean() - (len(right) + 1) / 2) / wrong.sum()


def measure(built, truth):
    model, nat = built.model, built.nat
    labels = mg.minimize(model, threads=1).labels
    (cut, _), (capped, low), (uncapped, found), (samples, _), (doubting, confidence) = race(
        lambda: mg.minimize(model, threads=1),
        lambda: mg.min_marginals(model, 10 * nat, threads=1),
        lambda: mg.min_marginals(model, threads=1),
        lambda: mg.sample(model, 4, temperature=nat, threads=1),
        lambda: confidence_of(model, nat, labels, Run(1)),
        rounds=2,
    )
    counts = (truth != 128) & (True if model.fixed is None else model.fixed < 0)
    wrong = ((built.values[labels] == built.classes[1]) != (truth > 127))[counts][::5]
    lead = np.diff(model.unary.astype(int))[..., 0] * np.where(labels, -1, 1)  # negative where smoothing overruled it
    scores = lead, low.margins, found.margins, confidence
    areas = [ranking(wrong, score[counts][::5]) if wrong.any() else np.nan for score in scores]
    return [capped / cut, uncapped / cut, samples / 4 / cut, doubting / cut], areas


def tables(start=25, stop=50, step=3):
    """The confidence was designed on the first 25 photographs."""
    found = {name: [] for name in HINTS}
    for name, built, truth in drafts(start, stop, step):
        found[name].append(measure(built, truth))
    columns = ["Hint", "Capped at 10 nats", "The slowest", "No cap", "A sample", "`confidence`", "The slowest"]
    cost = Table("Min-marginals, samples and confidence of whole photographs, in cuts on one thread", columns)
    columns = ["Hint", "By the unary margin", "By capped min-marginals", "By min-marginals", "By `confidence`"]
    use = Table("The chance that a wrong pixel ranks as less sure than a right one", columns)
    for name, rows in found.items():
        ratios, areas = (np.array(part) for part in zip(*rows, strict=True))
        means = [times(geometric_mean(column)) for column in ratios.T]
        cost.add(name, means[0], times(ratios[:, 0].max()), *means[1:], times(ratios[:, -1].max()))
        use.add(name, *(f"{area:.3f}" for area in np.nanmean(areas, axis=0)))
    yield cost
    yield use
