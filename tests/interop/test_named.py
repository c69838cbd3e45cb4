import networkx as nx
import numpy as np
import pytest
from scipy import sparse

import minergy as mg


def test_a_model_on_a_networkx_graph_maps_back_to_its_nodes():
    graph = nx.les_miserables_graph()
    found = mg.networkx_graph(graph)
    fixed = found.to_array({"Valjean": 0, "Marius": 1}, default=-1)
    result = mg.minimize(mg.Model(found.graph, np.zeros((len(graph), 2), int), weights=found.values, fixed=fixed))
    labels = found.to_dict(result.labels)
    assert result.energy == nx.minimum_cut_value(graph, "Valjean", "Marius", "weight")
    assert result.energy == nx.cut_size(graph, [node for node in graph if labels[node]], weight="weight")


def test_edges_keep_their_order_and_direction():
    graph = nx.MultiDiGraph([("b", "a", {"weight": 2}), ("a", "b"), ("b", "a", {"weight": -4}), ("a", "a")])
    found = mg.networkx_graph(graph)
    assert [(found.nodes[u], found.nodes[v]) for u, v in found.graph.edges] == list(graph.edges())
    assert (found.values.tolist(), found.reverse.tolist()) == ([2, -4, 1, 1], [0] * 4)
    assert mg.networkx_graph(graph, None, 0.5).values.tolist() == [0.5] * 4
    assert mg.networkx_graph(nx.Graph([(0, 1, {"weight": 3})])).reverse.tolist() == [3]
    assert mg.networkx_graph(nx.Graph()).to_dict([]) == {}


def test_node_attributes_become_rows():
    graph = nx.path_graph("abc")
    nx.set_node_attributes(graph, {"c": [5, 0], "a": [0, 2]}, "costs")
    found = mg.networkx_graph(graph)
    assert found.to_array(graph.nodes(data="costs"), default=[0, 0]).tolist() == [[0, 2], [0, 0], [5, 0]]
    with pytest.raises(mg.InputError, match="nothing for the node 'b'"):
        found.to_array(graph.nodes(data="costs"))
    with pytest.raises(mg.InputError, match="'z', which is not a node"):
        found.to_array({"z": 1}, default=0)
    with pytest.raises(mg.InputError, match="each of 3 nodes"):
        found.to_dict([1, 2])


def test_a_foreign_graph_in_the_wrong_place_gets_the_way_out():
    graph, matrix, unary = nx.path_graph(3), sparse.eye_array(3, k=1), np.zeros((3, 2))
    for given, advice in (graph, "networkx_graph"), (matrix, "sparse_graph"), (mg.sparse_graph(matrix), "attribute"):
        with pytest.raises(mg.InputError, match=advice):
            mg.Model(given, unary)
    with pytest.raises(mg.InputError, match="weights is a sparse matrix"):
        mg.Model(mg.Grid(3), unary, weights=matrix)
    with pytest.raises(mg.InputError, match="sparse_graph"):
        mg.networkx_graph(matrix)
