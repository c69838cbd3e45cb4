"""Seeded models in the families of the UAI competitions. Each function draws its size too."""

import tempfile
from itertools import product

import numpy as np

import minergy as mg
from benchmarks.harness import DATA


def _as_file(sizes, factors):
    """The model that a file with these (scope, costs) pairs gives."""
    lines = ["MARKOV", [len(sizes)], sizes, [len(factors)], *([len(scope), *scope] for scope, _ in factors)]
    lines += [[np.size(costs), *np.exp(-np.ravel(costs)).tolist()] for _, costs in factors]
    with tempfile.TemporaryDirectory() as folder:
        with open(f"{folder}/model.uai", "w") as file:
            file.writelines(f"{line if isinstance(line, str) else ' '.join(map(str, line))}\n" for line in lines)
        return mg.read(f"{folder}/model.uai")


def _costs(chances):
    with np.errstate(divide="ignore"):
        return -np.log(np.asarray(chances, float))


def pedigree(rng):
    """Haplotyping: two alleles per person and locus, and a chain of selectors per meiosis. Half are genotyped."""
    people, loci, parents = rng.integers(18, 30), rng.integers(4, 8), [None, None]
    while len(parents) < people:
        spouse = len(parents) if rng.random() < 0.8 else rng.integers(len(parents))
        if (own := rng.integers(len(parents))) != spouse:
            parents += [None] * int(spouse == len(parents)) + [(own, spouse)] * rng.integers(1, 4)
    sizes, factors, truth, selectors, typed = [], [], [], {}, rng.random(len(parents)) < 0.5

    def variable(size, label):
        sizes.append(size), truth.append(label)
        return len(sizes) - 1

    for count in rng.integers(2, 6, loci):
        frequencies, rate, alleles = rng.dirichlet(np.full(count, 3)), rng.uniform(0.02, 0.2), {}
        a, b, s, c = np.indices((count, count, 2, count))
        for person, side in product(range(len(parents)), range(2)):
            if parents[person] is None:
                own = alleles[person, side] = variable(count, rng.choice(count, p=frequencies))
                factors.append(([own], _costs(frequencies)))
                continue
            last, pair = selectors.get((person, side)), [alleles[parents[person][side], k] for k in range(2)]
            label = rng.integers(2) if last is None else truth[last] ^ (rng.random() < rate)
            selector = selectors[person, side] = variable(2, int(label))
            if last is not None:
                factors.append(([last, selector], _costs([[1 - rate, rate], [rate, 1 - rate]])))
            own = alleles[person, side] = variable(count, truth[pair[label]])
            factors.append(([*pair, selector, own], _costs(np.where(s, b, a) == c)))
        for pair in ([alleles[person, 0], alleles[person, 1]] for person in np.flatnonzero(typed)):
            seen = np.zeros((count, count))
            seen[truth[pair[0]], truth[pair[1]]] = seen[truth[pair[1]], truth[pair[0]]] = 1
            factors.append((pair, _costs(seen)))
    return _as_file(sizes, factors)


def side_chains(rng):
    """Packing a protein: up to 81 rotamers per residue, whose atoms attract a little and clash when near."""
    side = rng.integers(4, 7)
    centres = 5.2 * np.indices((side,) * 3).reshape(3, -1).T + rng.normal(0, 0.6, (side**3, 3))
    sizes = rng.choice([2, 3, 6, 9, 27, 81], side**3, p=[0.15, 0.25, 0.15, 0.2, 0.15, 0.1])
    atoms, factors = [], [([p], rng.gamma(2, 1, size)) for p, size in enumerate(sizes)]
    for centre, size in zip(centres, sizes, strict=True):
        bonds = rng.normal(size=(size, 3, 3)) + 0.7 * rng.normal(size=3)
        atoms.append(centre + np.cumsum(bonds / np.linalg.norm(bonds, axis=2, keepdims=True), 1) * np.log(9 * size) / 3)
    for p, q in np.argwhere(np.triu(np.linalg.norm(centres[:, None] - centres, axis=2) < 9, 1)):
        distances = np.linalg.norm(atoms[p][:, None, :, None] - atoms[q][None, :, None], axis=4)
        if (costs := np.clip(57 * (1 - distances / 3.4), 0, 10).sum(axis=(2, 3))).any():
            factors.append(([p, q], costs))
    return _as_file(sizes, factors)


def spin_glass(rng):
    """A square grid or torus with couplings of both signs."""
    side, strength, wraps = rng.integers(9, 16), rng.choice([2, 5, 10]), rng.integers(2)
    factors = [([p], rng.uniform(-1, 1) * np.array([1, -1])) for p in range(side**2)]
    for i, j, (di, dj) in product(range(side), range(side), [(0, 1), (1, 0)]):
        if wraps or max(i + di, j + dj) < side:
            scope = [i * side + j, (i + di) % side * side + (j + dj) % side]
            factors.append((scope, rng.uniform(-strength, strength) * (2 * np.eye(2) - 1)))
    return _as_file([2] * side**2, factors)


def noisy_or(rng):
    """Diagnosis, as in Promedas: each finding that is present is a chain of ORs over its possible causes."""
    count = diseases = rng.integers(100, 250)
    factors = [([d], _costs([1 - prior, prior])) for d, prior in enumerate(10 ** rng.uniform(-4, -1.5, diseases))]
    for _ in range(rng.integers(20, 40)):
        factors.append(([count], _costs([1 - 1e-4, 1e-4])))
        for cause in rng.choice(diseases, rng.integers(4, 20), replace=False):
            link = rng.uniform(0.05, 0.9)
            factors.append(([count, cause, count + 1], _costs([[[1, 0], [1 - link, link]], [[0, 1], [0, 1]]])))
            count += 1
        factors.append(([count], _costs([0, 1])))
        count += 1
    return _as_file([2] * count, factors)


def grid_network(rng):
    """A Bayesian network on a grid, in which most rows of the tables are certain. The last corner is observed."""
    side, certain, factors = rng.integers(16, 27), rng.choice([0.5, 0.75, 0.9]), []
    truth = np.zeros(side**2, int)
    for p in range(side**2):
        scope = [p - side] * bool(p >= side) + [p - 1] * bool(p % side)
        chances = rng.random((2,) * len(scope))
        chances = np.where(rng.random(np.shape(chances)) < certain, np.rint(chances), chances)
        truth[p] = rng.random() < chances[tuple(truth[scope])]
        factors.append(([*scope, p], _costs(np.stack([1 - chances, chances], axis=-1))))
    return _as_file([2] * side**2, [*factors, ([side**2 - 1], _costs(np.arange(2) == truth[-1]))])


def two_layers(rng):
    """A restricted Boltzmann machine, as in the deep belief networks: all pairs between two layers of bits."""
    side = rng.integers(16, 25)
    factors = [([p], [0, rng.normal()]) for p in range(2 * side)]
    factors += [([p, side + q], [[0, 0], [0, rng.normal()]]) for p, q in product(range(side), repeat=2)]
    return _as_file([2] * 2 * side, factors)


def scheduling(rng):
    """A satellite's day, as in SPOT 5: photographs near in time cannot share a camera, and each has a worth."""
    count = rng.integers(50, 110)
    sizes, times = rng.choice([2, 4], count), np.sort(rng.uniform(0, count / 9, count))
    factors = [([p], np.append(np.zeros(size - 1), rng.choice([1, 1, 2, 5]))) for p, size in enumerate(sizes)]
    cameras = {2: np.array([0b101, 0]), 4: np.array([0b001, 0b010, 0b100, 0])}
    for p, q in np.argwhere(np.triu(np.abs(times[:, None] - times) < rng.exponential(0.6, (count, count)), 1)):
        factors.append(([p, q], _costs(cameras[sizes[p]][:, None] & cameras[sizes[q]] == 0)))
    return _as_file(sizes, factors)


def weighted_csp(rng):
    """Random pairs of variables, with tables in which some entries cost 1 to 3 and some are forbidden."""
    count, labels = rng.integers(25, 45), rng.integers(5, 11)
    pairs = rng.permutation(np.transpose(np.triu_indices(count, 1)))[: int(count * rng.uniform(2.5, 3.5))]
    tables = rng.choice([0, 1, 2, 3, np.inf], (len(pairs), labels, labels), p=[0.3, 0.3, 0.15, 0.15, 0.1])
    return _as_file([labels] * count, list(zip(pairs, tables, strict=True)))


def frequencies(rng):
    """Radio links, as in CELAR: some pairs need frequencies that are far apart, or else pay by their priority."""
    count, channels = rng.integers(14, 30), np.sort(rng.choice(100, rng.integers(20, 45), replace=False))
    places, apart, factors = rng.random((count, 2)), np.abs(channels[:, None] - channels), []
    for p, q in np.argwhere(np.triu(np.linalg.norm(places[:, None] - places, axis=2) < 0.33, 1)):
        factors.append(([p, q], (apart <= rng.integers(5, 40)) * rng.choice([0.1, 1, 10])))
    return _as_file([len(channels)] * count, factors)


def resampled(name):
    """A family from a real file: its variables in another order, with noise on their own costs."""

    def draw(rng):
        model = mg.read(DATA / "uai" / name)
        order = rng.permutation(model.topology.size)
        place = np.argsort(order)
        noise = rng.normal(0, 0.3, model.unary.shape)
        terms = [mg.Factor(place[term.sites], term.table) for term in model.terms]
        graph = mg.Graph(len(order), place[model.topology.edges])
        fixed = None if model.fixed is None else model.fixed[order]
        return mg.Model(graph, model.unary[order] + noise, model.pairwise, model.weights, fixed=fixed, terms=terms)

    return draw


_DRAWN = pedigree, side_chains, spin_glass, noisy_or, grid_network, two_layers, scheduling, weighted_csp, frequencies
FAMILIES = {family.__name__: family for family in _DRAWN} | {
    "linkage": resampled("linkage_16.uai"),
    "protein": resampled("pdb1i24.uai.gz"),
    "detection": resampled("ObjectDetection_12.uai"),
    "segmentation": resampled("Segmentation21_17.uai.xz"),
}
