"""Dense CRFs, confidence and learning."""

from functools import partial

import numpy as np

import minergy as mg
from benchmarks.suites import dense_crf
from benchmarks.survey import inputs
from benchmarks.survey.clock import Case, Pair
from benchmarks.survey.tasks import beside_cut, seeded


def _crf(count, n, volume=False, drop_in=False):
    image = inputs.scan(inputs.cube(n)) / 8 if volume else inputs.photo(n)
    chances = inputs.probabilities(image.shape if volume else image.shape[:2], count)
    unary = dense_crf.utils.unary_from_softmax(np.moveaxis(chances, -1, 0))
    ours, theirs = (
        partial(dense_crf.refine, module, image, unary, dense_crf.EXAMPLE)
        for module in (dense_crf.ours, dense_crf.theirs)
    )
    return Pair(ours if drop_in else partial(mg.dense_crf, image, chances, threads=1), theirs)


def _on_model(function, sites, count, n, *arguments):
    return beside_cut(n, function, inputs.model(sites, n, count), *arguments)


def _examples(n):
    """Four noisy maps of n sites in all, and their truths."""
    truths = inputs.patches((4, *inputs.square(n / 4)), 2)
    return truths - 0.8 + inputs.rng().standard_normal(truths.shape), truths


def _fit(n):
    evidence, truths = _examples(n)
    grid = mg.Grid(truths.shape[1:])
    bias, length = (
        mg.Model(grid, np.broadcast_to(costs, (*grid.shape, 2)), weights=weight)
        for costs, weight in (([1, 0], 0), ([0, 0], 1))
    )
    parts = [[mg.Model(grid, np.stack([x, 0 * x], axis=-1), weights=0), bias, length] for x in evidence]
    return beside_cut(n, mg.fit, list(zip(parts, truths, strict=True)))


def _fit_segment(n):
    evidence, truths = _examples(n)
    return beside_cut(n, mg.fit_segment, [{"probabilities": 1 / (1 + np.exp(-x))} for x in evidence], list(truths))


def soft():
    for count in (2, 21):
        yield Case(f"`dense_crf`, {count} classes", 20_000, "pydensecrf2", partial(_crf, count))
        yield Case(f"the drop-in, {count} classes", 20_000, "pydensecrf2", partial(_crf, count, drop_in=True))
    yield Case("`dense_crf`, volume", 20_000, "pydensecrf2", partial(_crf, 4, volume=True))
    for name, make in {
        "`min_marginals`, capped": lambda n: _on_model(mg.min_marginals, "square", 2, n, 30),
        "`min_marginals`": partial(_on_model, mg.min_marginals, "square", 2),
        "`min_marginals`, shuffled mesh": partial(_on_model, mg.min_marginals, "shuffled mesh", 2),
        "`min_marginals`, 5 labels": partial(_on_model, mg.min_marginals, "square", 5),
        "`sample`, 10": lambda n: _on_model(partial(mg.sample, temperature=10), "square", 2, n, 10),
        "`sample`, 10 of 5 labels": lambda n: _on_model(partial(mg.sample, temperature=10), "square", 5, n, 10),
        "`segment`, `confidence`": partial(seeded, confidence=True),
        "`fit`": _fit,
        "`fit_segment`": _fit_segment,
    }.items():
        yield Case(name, 10_000, "one cut", make)


TABLES = {"Soft answers": soft}
