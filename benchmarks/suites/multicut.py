"""`multicut` beside bioimage-cpp's greedy contraction and Kernighan-Lin, and `instances` beside watersheds."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import bioimage_cpp
import numpy as np
from PIL import Image
from scipy import ndimage, spatial
from skimage import feature, metrics, morphology, segmentation
from sklearn.ensemble import HistGradientBoostingClassifier

import minergy as mg
from benchmarks.harness import DATA, Table, duration, mean_times, peak_bytes, race, times

MODELS = sorted((DATA / "multicut").glob("image-seg-*.npz"))
HELD_OUT = [*MODELS[1::2], DATA / "multicut/membranes-25.npz"]
LEVELS = {"Darkness": np.arange(0.45, 0.68, 0.025), "Classifier": np.arange(0.1, 0.65, 0.05)}


def in_order(n, edges, costs):
    """Sorted, as the peer's fastest constructor wants them."""
    order = np.lexsort(np.sort(edges).T[::-1])
    return n, np.sort(edges)[order], costs[order]


def stored(path):
    with np.load(path) as arrays:
        return in_order(int(arrays["n"]), arrays["edges"], arrays["costs"])


def planted(shape, connectivity, noise, offsets=None):
    """A lattice as a graph. Its costs are 1 within cells of about 200 sites and -1 between them, plus noise."""
    rng, grid = (
        np.random.default_rng(1),
        mg.Grid(shape, connectivity) if offsets is None else mg.Grid(shape, offsets=offsets),
    )
    centres = rng.random((grid.size // 200, len(shape))) * shape
    cells = spatial.KDTree(centres).query(np.indices(shape).reshape(len(shape), -1).T)[1]
    _, tails, heads = grid.edge_list()
    costs = np.where(cells[tails] == cells[heads], 1, -1) + rng.normal(0, noise, len(tails))
    return in_order(grid.size, np.column_stack([tails, heads]), costs)


def supervoxels(count):
    """Points in scan order, each joined to its 14 nearest by a border of random size, in cells of about 90."""
    rng = np.random.default_rng(0)
    points = rng.random((count, 3))
    points = points[np.lexsort((points[:, 2], *(50 * points[:, 1::-1].T).astype(int)))]
    nearest = spatial.KDTree(points).query(points, 15)[1][:, 1:]
    edges = np.unique(np.sort(np.column_stack([np.arange(count).repeat(14), nearest.ravel()])), axis=0)
    cells = spatial.KDTree(rng.random((count // 90, 3))).query(points)[1][edges]
    odds = np.where(cells[:, 0] == cells[:, 1], 1, -1) + rng.normal(0, 0.7, len(edges))
    return count, edges, odds * rng.exponential(1, len(edges))


def ours(n, edges, costs, **options):
    return mg.multicut(mg.Graph(n, edges), costs, **options)


def theirs(n, edges, costs):
    peer = bioimage_cpp.graph.multicut
    objective = peer.MulticutObjective(bioimage_cpp.graph.UndirectedGraph.from_unique_edges(n, edges), costs)
    return peer.ChainedMulticutSolvers([peer.GreedyAdditiveMulticut(), peer.KernighanLinMulticut()]).optimize(objective)


def beside_the_peer(title, problems):
    table = Table(title, ["Problem", "Edges", "minergy", "Peer", "Speed-up", "Bound", "Energy", "The peer's"])
    ratios = []
    for name, (n, edges, costs) in problems:
        contenders = partial(ours, n, edges, costs), partial(theirs, n, edges.astype(np.uint64), costs)
        (seconds, result), (peer_seconds, labels) = race(*contenders, seconds=0.3)
        energy = costs[labels[edges[:, 0]] != labels[edges[:, 1]]].sum()
        assert result.bound <= energy + 1e-6
        ratios.append(peer_seconds / seconds)
        energies = (f"{value:.1f}" for value in (result.bound, result.energy, energy))
        table.add(name, f"{len(edges):,}", duration(seconds), duration(peer_seconds), times(ratios[-1]), *energies)
    table.add("Geometric mean", "", "", "", mean_times(ratios))
    return table


def proofs():
    table = Table("Proofs with `tolerance=0`", ["Models", "Proven", "Median time", "Longest"])
    for name, paths in ("image-seg, tuned on", MODELS[::2]), ("Held out", HELD_OUT):
        results = [ours(*stored(path), tolerance=0, time_limit=20) for path in paths]
        for path, result in zip(paths, results, strict=True):
            assert result.status != "optimal" or np.isclose(np.load(path).get("optimum", result.energy), result.energy)
        seconds = [result.history[-1].seconds for result in results]
        proven = sum(result.status == "optimal" for result in results)
        table.add(name, f"{proven} of {len(paths)}", duration(np.median(seconds)), duration(max(seconds)))
    return table


def growth():
    table = Table("Growth on 3-D lattices given as graphs", ["Edges", "Time", "Per edge", "Peak memory per edge"])
    for side in 32, 70, 150:
        setup = f"""from benchmarks.suites.multicut import Path, ours, planted
ours(*planted((9, 9, 9), 1, 1.0))
problem = planted({(side,) * 3}, 1, 1.0)"""
        with TemporaryDirectory() as folder:
            clock = Path(folder, "seconds")
            peak = peak_bytes(setup, f"Path({str(clock)!r}).write_text(str(ours(*problem).history[-1].seconds))")
            seconds, count = float(clock.read_text()), 3 * side**2 * (side - 1)
        table.add(f"{count:,}", duration(seconds), duration(seconds / count), f"{peak / count:.0f} B")
    return table


def _slices():
    """Per slice: two maps of its membranes, its cells, and a seed at the innermost pixel of each."""
    classifier = None
    for name in "0", "5", "10":
        image, truth = (
            np.asarray(Image.open(DATA / f"membranes/{name}{end}.png").convert("L")) for end in ("", "-truth")
        )
        cells, count = ndimage.label(truth > 127)
        features = feature.multiscale_basic_features(image / 255, sigma_min=1, sigma_max=8).reshape(image.size, -1)
        if classifier is None:
            sample = np.random.default_rng(0).choice(image.size, 6000)
            classifier = HistGradientBoostingClassifier(max_iter=50, max_leaf_nodes=12)
            classifier.fit(features[sample], cells.ravel()[sample] == 0)
        learnt = classifier.predict_proba(features)[:, 1].reshape(image.shape)
        seeds = np.zeros_like(cells)
        innermost = ndimage.maximum_position(ndimage.distance_transform_edt(cells), cells, range(1, count + 1))
        seeds[tuple(np.transpose(innermost))] = np.arange(1, count + 1)
        yield {"Darkness": 1 - ndimage.gaussian_filter(image / 255, 1.5), "Classifier": learnt}, cells, seeds


def _from_deep_minima(values, depth):
    minima = morphology.local_minima(morphology.reconstruction(values + depth, values, "erosion"))
    return segmentation.watershed(values, ndimage.label(minima)[0])


DEPTHS = {"Darkness": np.arange(0.15, 0.3, 0.025), "Classifier": np.arange(0.2, 0.9, 0.1)}
METHODS = {
    "`instances`": lambda values, level, _: mg.instances(values, bias=1 - level).labels,
    "Watershed from a threshold": lambda values, level, _: segmentation.watershed(
        values, ndimage.label(values < level)[0]
    ),
    "Watershed from deep minima": lambda values, depth, _: _from_deep_minima(values, depth),
    "`instances`, a seed a cell": lambda values, level, seeds: mg.instances(values, bias=1 - level, seeds=seeds).labels,
    "The same with `only_seeded`": lambda values, level, seeds: (
        mg.instances(values, bias=1 - level, seeds=seeds, only_seeded=True).labels
    ),
    "Seeded watershed": lambda values, _, seeds: segmentation.watershed(values, seeds),
}


def membranes():
    slices = list(_slices())
    title = "Adapted Rand error on three slices of membranes"
    columns = [f"{kind}, {way}" for kind in LEVELS for way in ("held out", "tuned on all")]
    table = Table(title, ["Method", *columns])
    for name, method in METHODS.items():
        row = []
        for kind, levels in (DEPTHS if "minima" in name else LEVELS).items():
            errors = np.array(
                [
                    [_error(cells, method(maps[kind], level, seeds)) for maps, cells, seeds in slices]
                    for level in (levels[:1] if name == "Seeded watershed" else levels)
                ]
            )
            row += [f"{errors[errors[:, 0].argmin(), 1:].mean():.3f}", f"{errors.mean(axis=1).min():.3f}"]
        table.add(name, *row)
    return table


def _error(cells, labels):
    return metrics.adapted_rand_error(cells, labels + 1)[0]


def large():
    yield "2-D lattice, 8 neighbours", planted((500, 500), 2, 1.5)
    yield "3-D lattice, 6 neighbours", planted((70, 70, 70), 1, 1.0)
    yield "Pixels with long offsets", planted((410, 410), 1, 0.7, [(0, 1), (1, 0), (0, 3), (3, 0), (0, 9), (9, 0)])
    yield "Supervoxels", supervoxels(130_000)


def tables():
    yield beside_the_peer("Superpixel graphs, held out", ((path.stem, stored(path)) for path in HELD_OUT))
    yield beside_the_peer("A million edges", large())
    yield proofs()
    yield growth()
    yield membranes()
