import numpy as np
import pytest

import minergy as mg
from minergy.model import Spread
from minergy.model.restrict import restrict, side_by_side
from minergy.topology.windows import Tiling


def stored(array):
    return mg.Computed(array.shape, array.dtype, array.__getitem__)


def drawn(seed, terms=False, store=np.asarray):
    rng = np.random.default_rng(seed)
    topology = mg.Graph(30, rng.integers(30, size=(70, 2)))
    if seed % 2:
        topology = mg.Grid((5, 6), offsets=[(1, 0), (-1, 2)], mask=rng.random((5, 6)) < 0.9 if seed % 4 == 1 else None)
    kinds = mg.Linear(2), rng.integers(9, size=(4, 4)), store(rng.integers(9, size=(*topology.edge_shape, 4, 4)))
    sites = np.arange(30) if topology.mask is None else np.flatnonzero(topology.mask)
    cliques = [rng.choice(sites, 3, replace=False) for _ in range(6)]
    extra = [Spread(cliques[:4], [1, 2, 3, 4]), *(mg.Factor(c, rng.integers(9, size=(4, 4, 4))) for c in cliques[4:])]
    labels = rng.integers(4, size=topology.shape)
    model = mg.Model(
        topology,
        store(rng.integers(20, size=(*topology.shape, 4))),
        kinds[seed % 3],
        store(rng.integers(-3, 9, topology.edge_shape)),
        fixed=store(np.where(rng.random(topology.shape) < 0.2, labels, -1)),
        terms=extra * terms,
    )
    return rng, model, model.masked(labels), sites


@pytest.mark.parametrize("store", [np.asarray, stored])
@pytest.mark.parametrize("terms", [False, True])
@pytest.mark.parametrize("seed", range(12))
def test_within_a_held_halo_energies_differ_by_a_constant(seed, terms, store):
    rng, model, labels, sites = drawn(seed, terms, store)
    for where in (tuple(slice(1, n // 2 + 1) for n in labels.shape), np.sort(rng.choice(sites, 9, replace=False))):
        part, place, inner = restrict(model, where, held=labels)
        assert np.array_equal(part.fixed, np.where(inner, model.fixed[place], labels[place]))
        other = labels.copy()
        other[place] = np.where(part.fixed < 0, rng.integers(4, size=inner.shape), part.fixed)
        assert part.energy(other[place]) - part.energy(labels[place]) == model.energy(other) - model.energy(labels)


@pytest.mark.parametrize("seed", range(12))
def test_tiles_without_a_halo_hold_all_but_the_edges_between_them(seed):
    _, model, labels, _ = drawn(seed)
    tiling, whole = Tiling.even(labels.shape, 8), tuple(slice(0, n) for n in labels.shape)
    slots, tails, heads = model.topology.edge_list()
    weights = model.weights.copy()
    weights.flat[slots[tiling.owners(whole, tails) != tiling.owners(whole, heads)]] = 0
    parts = [restrict(model, tile) for tile in tiling]
    assert sum(part.energy(labels[place]) for part, place, _ in parts) == model.replace(weights=weights).energy(labels)


@pytest.mark.parametrize(("seeds", "axis"), [((0, 6, 12), 0), ((3, 9, 15), 0), ((3, 9, 15), 2)])
def test_models_side_by_side_add_up(seeds, axis):
    _, models, labels, _ = zip(*map(drawn, seeds), strict=True)
    joined, layout = side_by_side(models, axis)
    assert joined.energy(layout.join_sites(labels)) == sum(map(mg.Model.energy, models, labels)) < np.inf
    assert np.array_equal(layout.split_sites(layout.join_sites(labels)), labels)


def test_what_depends_on_all_sites_is_refused():
    model = mg.Model(mg.Grid(4), np.zeros((4, 2)))
    for whole in (model.replace(label_costs=[1, 1]), model.replace(terms=[mg.Volume(2)])):
        with pytest.raises(mg.UnsupportedError):
            restrict(whole, (slice(0, 2),))
