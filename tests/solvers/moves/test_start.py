import numpy as np

import minergy as mg


def noise(seed, pairwise, count=128):
    rng, grid = np.random.default_rng(seed), mg.Grid((20, 20))
    return mg.Model(grid, rng.integers(0, 100, (20, 20, count)), pairwise, rng.integers(2, 5, grid.edge_shape))


def test_on_noise_the_start_from_messages_ends_below_those_from_constant_and_cheapest_labels():
    for seed in range(3):
        model = noise(seed, mg.Linear(20))
        others = (mg.minimize(model, "expansion", init=x) for x in (model.cheapest_labels(), np.zeros((20, 20), int)))
        assert mg.minimize(model, "expansion").energy < min(result.energy for result in others)


def test_a_table_that_holds_a_distance_gets_the_same_start():
    model = noise(0, mg.Linear(20))
    table = model.replace(pairwise=3 * model.pairwise.table(128))
    expected = mg.minimize(model.replace(weights=3 * model.weights), "expansion")
    assert np.array_equal(mg.minimize(table, "expansion").labels, expected.labels)
    assert expected.bound == -np.inf
