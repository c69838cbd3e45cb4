"""Shapes, surfaces, multicuts and instances."""

from functools import partial

import bioimage_cpp
import numpy as np
from scipy import ndimage
from skimage import segmentation

import minergy as mg
from benchmarks.suites import multicut, shapes
from benchmarks.survey import inputs
from benchmarks.survey.clock import Case, Pair
from benchmarks.survey.tasks import beside_cut, seeded


def _surfaces(columns, heights):
    problem = shapes.strata(columns, heights, inputs.SEED, noise=40), 2, (3, heights // 2), False
    return Pair(partial(shapes.ours, *problem), partial(shapes.theirs, *problem))


def _nested(n):
    shape = inputs.square(n)
    model = mg.Model(mg.Grid(shape, 2), inputs.costs(inputs.patches(shape, 3), 3), weights=10)
    return beside_cut(n, mg.minimize, mg.with_shapes(model, nested=2))


def _walls(n):
    side = round(n**0.5)
    image = inputs.scan((side, side))

    def call(threads):
        rays = mg.Rays((side / 2, side / 2), radius=side / 2 - 1)
        costs = mg.edge_costs(rays.sample(image), ["falling"])
        return rays.fill(mg.surfaces(costs, step=1, periodic=rays.periodic, threads=threads).labels, image.shape)

    return beside_cut(n, call)


def shaped():
    yield Case("`surfaces`, 2-D", 20_000, "slgbuilder", lambda n: _surfaces((max(n // 64, 4),), 64))
    yield Case("`surfaces`, 3-D", 20_000, "slgbuilder", lambda n: _surfaces(inputs.square(max(n / 48, 9)), 48))
    yield Case("`Rays` and one wall", 50_000, "one cut", _walls)
    yield Case("`with_shapes`, nested", 20_000, "one cut", _nested)
    for shape in ("star", "connected"):
        yield Case(f"`segment`, `{shape}`", 50_000, "one cut", partial(seeded, **{shape: True}))


def _multicut(sites, n, **options):
    topology, truth = inputs.SITES[sites](n)
    _, tails, heads = topology.edge_list()
    edges = np.unique(np.sort(np.column_stack([tails, heads])[tails != heads]), axis=0)
    clusters = truth(12).ravel()
    costs = np.where(clusters[edges[:, 0]] == clusters[edges[:, 1]], 1, -1) + inputs.rng().normal(0, 0.9, len(edges))
    return Pair(
        partial(multicut.ours, topology.size, edges, costs, threads=1, **options),
        partial(multicut.theirs, topology.size, edges.astype(np.uint64), costs),
        lambda labels: float(costs[labels[edges[:, 0]] != labels[edges[:, 1]]].sum()),
    )


def _watershed(shape, with_seeds=False):
    walls = inputs.walls(shape)
    markers = ndimage.label(ndimage.gaussian_filter(walls, 2) < 0.2)[0]
    return Pair(
        lambda: mg.instances(walls, seeds=markers if with_seeds else None, threads=1).labels,
        lambda: segmentation.watershed(walls, markers),
    )


def _mutex(n):
    cells, offsets = inputs.regions(inputs.square(n), 400), [(-1, 0), (0, -1), (-3, 0), (0, -3), (-7, -7), (7, -7)]
    same = np.stack([cells == np.roll(cells, np.negative(offset), (0, 1)) for offset in offsets])
    affinities = (0.2 + 0.6 * same + inputs.rng().normal(0, 0.15, same.shape)).clip(0, 1).astype(np.float32)
    return Pair(
        lambda: mg.instances(affinities, offsets=offsets, method="mutex", threads=1).labels,
        lambda: bioimage_cpp.segmentation.mutex_watershed(
            np.concatenate([affinities[:2], 1 - affinities[2:]]), offsets, 2
        ),
    )


def clustered():
    for sites in ("square", "cube", "shuffled mesh", "four hubs", "power law"):
        yield Case(f"`multicut`, {sites}", 5_000, "bioimage-cpp", partial(_multicut, sites))
    yield Case("`multicut`, tolerance 0", 300, "bioimage-cpp", partial(_multicut, "shuffled mesh", tolerance=0))
    yield Case("`instances`", 100_000, "`watershed`", lambda n: _watershed(inputs.square(n)))
    yield Case("`instances`, volume", 100_000, "`watershed`", lambda n: _watershed(inputs.cube(n)))
    yield Case("`instances`, seeds", 100_000, "`watershed`", lambda n: _watershed(inputs.square(n), True))
    yield Case("`instances`, mutex", 50_000, "bioimage-cpp", _mutex)


TABLES = {"Shapes": shaped, "Multicut": clustered}
