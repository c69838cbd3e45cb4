"""`surfaces` beside slgbuilder, in time and memory; and what the shapes of `segment` cost and gain."""

import sys
from functools import partial
from itertools import pairwise
from statistics import geometric_mean
from unittest import mock

import numpy as np
from PIL import Image
from scipy import ndimage

import minergy as mg
from benchmarks.harness import DATA, Table, duration, mean_times, peak_bytes, race, times

# slgbuilder fails to import beside a current OR-Tools.
with mock.patch.dict(sys.modules, {"ortools": None, "ortools.graph": None}):
    import slgbuilder


def strata(columns, heights, seed, noise=25):
    """The costs of three wavy surfaces in a noisy volume."""
    rng, image = np.random.default_rng(seed), np.zeros((*columns, heights), np.float32)
    for i, contrast in enumerate((50, -50, 50), 1):
        waves = ndimage.gaussian_filter(rng.normal(size=columns), 10)
        image += np.float32(contrast) * (np.arange(heights) > heights * (i / 4 + waves / waves.std() / 30)[..., None])
    image += noise * rng.standard_normal(image.shape, np.float32)
    return mg.edge_costs(image, ["rising", "falling", "rising"])


def _picture(name):
    return np.asarray(Image.open(DATA / "layers" / name).convert("L"))


def _nerve():
    centres = _picture("nerves_centers.png")
    rays = mg.Rays(np.argwhere(centres != centres[0, 0])[5], 24, angles=180, pitch=0.25)
    return mg.edge_costs(rays.sample(_picture("nerves.png")), ["falling", "rising"], sigma=2)


PROBLEMS = {
    "Micro-CT, 3 lines": lambda: (mg.edge_costs(_picture("layers.png"), ["dark"] * 3, axis=0), 2, (8, 70), False),
    "Nerve fibre, 2 closed walls": lambda: (_nerve(), 1, (6, 30), True),
    "Strata in 2-D": lambda: (strata((200,), 128, 11), 2, (10, 60), False),
    "Strata in 3-D": lambda: (strata((40, 32), 64, 12), 1, (4, 30), False),
    "Noisy strata in 3-D": lambda: (strata((20, 20), 48, 13, noise=70), 2, (4, 24), False),
}


def ours(costs, step, gaps, periodic):
    return mg.surfaces(costs, step=step, gaps=gaps, periodic=periodic, threads=1).labels


def theirs(costs, step, gaps, periodic):
    layers = [slgbuilder.GraphObject(np.moveaxis(plane, -1, 0).astype(np.int32)) for plane in costs]
    builder = slgbuilder.MaxflowBuilder()
    builder.add_objects(layers)
    builder.add_layered_boundary_cost()
    builder.add_layered_smoothness(delta=step, wrap=periodic)
    for inner, outer in pairwise(layers):
        builder.add_layered_containment(outer, inner, min_margin=gaps[0], max_margin=gaps[1])
    builder.solve()
    return np.array([builder.what_segments(layer).sum(axis=0) - 1 for layer in layers])


def _peak(function, problem):
    setup = f"from benchmarks.suites.shapes import *\n{function}(strata((9, 9), 40, 0), 1, (2, 9), False)"
    return f"{peak_bytes(f'{setup}; problem = {problem}', f'{function}(*problem)') / 1e6:,.0f} MB"


def surfaces_table():
    title = "Coupled surfaces on one thread, from an array of costs to the heights"
    table, ratios = Table(title, ["Problem", "Costs", "`surfaces`", "slgbuilder", "Speed-up"]), []
    for name, make in PROBLEMS.items():
        costs, step, gaps, periodic = problem = make()
        (mine, found), (peer, expected) = race(lambda p=problem: ours(*p), lambda p=problem: theirs(*p), seconds=1)
        model = mg.surfaces_model(costs, step=step, gaps=gaps, periodic=periodic)
        assert model.energy(found) == model.energy(expected)
        ratios.append(peer / mine)
        table.add(name, " x ".join(map(str, costs.shape)), duration(mine), duration(peer), times(peer / mine))
    table.add("Geometric mean", "", "", "", mean_times(ratios))
    return table


def memory_table():
    table = Table("Peak memory of three coupled surfaces", ["Costs", "`surfaces`", "slgbuilder"])
    table.add("3 x 40 x 32 x 64", *(_peak(function, "PROBLEMS['Strata in 3-D']()") for function in ("ours", "theirs")))
    table.add("3 x 512 x 128 x 256", _peak("ours", "strata((512, 128), 256, 14), 2, (10, 100), False"))
    return table


def _scans(pattern):
    """The image, strokes, truth and spacing of each file's first case."""
    for path in sorted((DATA / "strokes").glob(f"{pattern}.npz")):
        with np.load(path) as scan:
            yield scan["image"], scan["seeds"][0], scan["truth"][0], scan["spacing"]


def _photographs():
    for path in sorted((DATA / "grabcut" / "images").iterdir())[3::10]:
        inside = np.asarray(Image.open(DATA / "grabcut" / "truth" / f"{path.stem}.png").convert("L")) == 255
        depth, away = ndimage.distance_transform_edt(inside), ndimage.distance_transform_edt(~inside)
        yield mg.read_image(path).pixels, (abs(away - 26) < 2) + 2 * (depth > 0.7 * depth.max()), inside + 1, None


def _dice(labels, truth):
    pairs = ((labels == value, truth == value) for value in np.unique(truth)[1:])
    return np.mean([2 * np.sum(a & b) / (a.sum() + b.sum()) for a, b in pairs])


def _with_and_without(image, seeds, truth, spacing, shapes):
    """Both Dice overlaps, and how many times as long `segment` and `minimize` take with the shapes."""
    hints = [{"seeds": seeds, "spacing": spacing, **asked} for asked in (shapes, {})]
    (shaped, result), (plain, free) = race(*(partial(mg.segment, image, threads=1, **h) for h in hints), rounds=3)
    models = [mg.segment_model(image, **hint) for hint in hints]
    (cut, _), (plain_cut, _) = race(*(partial(mg.minimize, model, threads=1) for model in models), rounds=3)
    assert result.energy < np.inf
    return _dice(free.labels, truth), _dice(result.labels, truth), shaped / plain, cut / plain_cut


def classes_table():
    columns = ["Images", "Shape", "Dice without", "Dice with", "Time of `segment`", "Time of `minimize`"]
    table = Table("Shapes of classes: overlap with the truth, and time beside that without them", columns)
    for name, cases, shapes in (
        ("5 photographs", _photographs(), {"star": True}),
        ("5 photographs", _photographs(), {"connected": True}),
        ("8 hearts", _scans("heart-*"), {"nested": (None, 3)}),
    ):
        free, shaped, whole, cut = np.transpose([_with_and_without(*case, shapes) for case in cases])
        ((key, value),) = shapes.items()
        ratios = (times(geometric_mean(ratio)) for ratio in (whole, cut))
        table.add(name, f"`{key}={value}`", f"{free.mean():.4f}", f"{shaped.mean():.4f}", *ratios)
    return table


def tables():
    yield surfaces_table()
    yield memory_table()
    yield classes_table()
