import gc
import weakref

import numpy as np

import minergy as mg
from minergy.topology.masked import MaskGraph, mask_graph


def test_the_graph_has_the_edges_of_the_grid_in_their_order():
    for seed in range(400):
        rng = np.random.default_rng(seed)
        shape = rng.integers(1, 7, rng.integers(1, 5))
        offsets = rng.integers(-4, 5, (6, len(shape))) * (rng.random((6, len(shape))) < 0.6)
        grid = mg.Grid(shape, offsets=offsets[offsets.any(axis=1)], mask=rng.random(shape) < rng.random())
        graph, (slots, *ends) = MaskGraph(grid), grid.edge_list()
        assert np.array_equal(graph.slots, slots)
        assert np.array_equal(graph.sites[graph.edges.T], ends)


def test_the_graph_lasts_as_long_as_its_grid():
    grid = mg.Grid((100, 100), mask=np.eye(100))
    graph = weakref.ref(mask_graph(grid))
    assert mask_graph(grid) is graph()
    del grid
    gc.collect()
    assert graph() is None


def test_a_solid_mask_must_be_sparser_than_a_thin_one():
    rows = np.indices((1, 200, 200))[1]
    assert mask_graph(mg.Grid(rows.shape, mask=rows % 10 == 0)) is not None
    assert mask_graph(mg.Grid(rows.shape, mask=rows < 20)) is None
    assert mask_graph(mg.Grid(rows.shape, mask=rows < 10)) is not None
