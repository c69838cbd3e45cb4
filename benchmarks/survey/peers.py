"""The peers, as calls without arguments. They get a ready list of the edges within the mask, which favours them."""

import bkgco
import numpy as np
import pytoulbar2
import thinqpbo
from ortools.graph.python.max_flow import SimpleMaxFlow

import minergy as mg


def _listed(topology):
    """The flat indices of the sites that take part, the slots of their edges, and those edges among them."""
    slots, *ends = topology.edge_list()
    inside = np.ones(topology.size, bool) if topology.mask is None else topology.mask.ravel()
    return np.flatnonzero(inside), slots, (np.cumsum(inside) - 1)[np.column_stack(ends)].astype(np.int32)


def _arrays(model):
    sites, slots, edges = _listed(model.topology)
    weights = np.broadcast_to(model.weights, model.topology.edge_shape).ravel()[slots]
    dtype, proper = np.int32 if model.integral else float, edges[:, 0] != edges[:, 1]
    return model.unary.reshape(-1, model.n_labels)[sites].astype(dtype), edges[proper], weights[proper].astype(dtype)


def bk_cut(model):
    """bkgco's max-flow, on a Potts model of two labels."""
    unary, edges, weights = _arrays(model)
    both_ways = np.column_stack([weights, weights])

    def run():
        with bkgco.BKGraph(len(edges)) as graph:
            value = graph.add_tweights(unary).add_edges(edges, both_ways).maxflow()
            graph.get_segments(1)
            return value

    return run


def or_tools(n, edges, capacity, source, sink):
    def run():
        solver = SimpleMaxFlow()
        solver.add_arcs_with_capacity(*edges.T, capacity)
        solver.solve(source, sink)
        solver.get_source_side_min_cut()
        return solver.optimal_flow()

    return run


def gco_moves(model, method="expansion", cycles=-1):
    unary, edges, weights = _arrays(model)
    table, edges = model.pairwise.table(model.n_labels).astype(unary.dtype), np.sort(edges, axis=1)

    def run():
        with bkgco.GCO(*unary.shape) as peer:
            peer.set_data_cost(unary).set_smooth_cost(table).set_neighbors(edges, weights)
            energy = getattr(peer, method)(cycles)
            peer.get_labeling()
            return energy

    return run


def thin_qpbo(model):
    """It has calls for single terms only, so its time includes a Python loop."""
    unary, edges, weights = _arrays(model)
    rows = [(p, q, 0, w, w, 0) for (p, q), w in zip(edges.tolist(), weights.tolist(), strict=True)]
    unary = unary.tolist()

    def build():
        graph = (thinqpbo.QPBOInt if model.integral else thinqpbo.QPBODouble)(len(unary), len(rows))
        graph.add_node(len(unary))
        for p, pair in enumerate(unary):
            graph.add_unary_term(p, *pair)
        for row in rows:
            graph.add_pairwise_term(*row)
        graph.solve()
        graph.compute_weak_persistencies()

    return build


def toulbar2(model, folder):
    """From a file, since its calls for single terms are slower than its reader."""
    path = f"{folder}/model.uai"
    scaled = model.replace(unary=model.unary / 50, weights=model.weights / 50)
    mg.write(path, scaled)

    def run():
        peer = pytoulbar2.CFN(resolution=4)
        peer.Read(path)
        return np.reshape(peer.Solve()[0], model.topology.shape)

    return run
