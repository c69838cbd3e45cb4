"""Seeded programs that take the module to use. `python programs.py NAME COUNT` runs one under the original import.

The originals end the process or hang on some input, so tests run them that way, with a timeout.
"""

import importlib
import json
import sys

import numpy as np


def plain(value):
    """Something that JSON holds, and that tells types and shapes apart."""
    if isinstance(value, np.ndarray | np.generic):
        return [str(value.dtype), value.tolist()]
    if isinstance(value, list | tuple):
        return [plain(part) for part in value]
    return [type(value).__name__, value]


def drawn(graph):
    picture = graph.get_nx_graph()
    return sorted([str(a), str(b), float(weight)] for a, b, weight in picture.edges(data="weight"))


def maxflow_tutorial(maxflow, seed):
    """Two nodes; denoising a binary picture; a layout with infinite arcs, cut from its left to its right side."""
    rng, graph = np.random.default_rng(seed), maxflow.Graph[int](2, 2)
    a, b = graph.add_nodes(2)
    graph.add_edge(a, b, 1, 2)
    graph.add_tedge(a, 2, 5)
    graph.add_tedge(b, 9, 4)
    yield graph.maxflow(), graph.get_segment(a), graph.get_segment(b)

    picture = np.where((np.indices((40, 50)).sum(axis=0) % 30 < 15) ^ (rng.random((40, 50)) < 0.2), 255, 0)
    graph = maxflow.Graph[int]()
    ids = graph.add_grid_nodes(picture.shape)
    graph.add_grid_edges(ids, 50)
    graph.add_grid_tedges(ids, picture.astype(np.uint8), 255 - picture.astype(np.uint8))
    yield graph.maxflow(), np.int_(np.logical_not(graph.get_grid_segments(ids)))

    graph = maxflow.Graph[float]()
    ids = graph.add_grid_nodes((5, 5))
    graph.add_grid_edges(ids, structure=np.array([[np.inf, 0, 0]] * 3), symmetric=False)
    rightwards = np.array([[0, 0, 0], [0, 0, 1], [0, 0, 0]])
    graph.add_grid_edges(ids, weights=rng.integers(100, 150, (5, 5)), structure=rightwards, symmetric=False)
    graph.add_grid_tedges(ids[:, 0], np.inf, 0)
    graph.add_grid_tedges(ids[:, -1], 0, np.inf)
    yield drawn(graph), graph.maxflow(), graph.get_grid_segments(ids)


def maxflow_calls(maxflow, seed):
    """Any calls in any order, on numbers that are full of ties and add up without rounding."""
    rng, number = np.random.default_rng(seed), (int, float)[seed % 2]
    graph, grids, solved = maxflow.Graph[number](), [], False
    shapes = [(34, 33), (9, 11, 12), (1100,)] if seed % 5 == 0 else [(3, 4), (2, 2, 3), (7,), (1, 5), (2, 1), (5, 6)]

    def pick(*options):
        return options[rng.integers(len(options))]

    def amounts(shape, low=0):
        shape = pick((), shape, shape, shape[-1:], (shape[0],) + (1,) * (len(shape) - 1))
        return rng.integers(low, 9, shape) * pick(1, 1, 0.5)

    for step in range(24):
        call = "nodes" if step == 0 else pick(*["edges", "tedges", "maxflow"] * 4, "nodes", "list", "scalars", "copy")
        if call == "nodes":
            grids.append(graph.add_grid_nodes(pick(*shapes)))
            yield grids[-1]
        whole, size = pick(*grids), graph.get_node_count()
        ids = pick(whole, whole, whole, whole.T, whole[::-1], whole[..., ::2], np.where(whole % 7 == 3, -1, whole))
        if call == "edges":
            structure = rng.choice([0, 0, 0, 1, 2], rng.choice([1, 3, 3, 3, 5], rng.integers(1, ids.ndim + 1)))
            structure = pick(None, maxflow.moore_structure(ids.ndim), structure, structure)
            periodic = pick(False, False, False, True, rng.random(ids.ndim) < 0.5)
            graph.add_grid_edges(ids, amounts(ids.shape), structure, symmetric=pick(True, False), periodic=periodic)
        elif call == "tedges":
            graph.add_grid_tedges(ids, sourcecaps=amounts(ids.shape, -5) * 4, sinkcaps=amounts(ids.shape, -5) * 4)
        elif call == "list":
            graph.add_edges(*rng.integers(0, size, (2, 5)), *rng.integers(0, 9, (2, 5)))
        elif call == "scalars":
            for i, j in rng.integers(0, size, (3, 2)):
                graph.add_edge(i=i, j=int(j), capacity=pick(2, 2.5), rcapacity=pick(0, np.uint8(3)))
                graph.add_tedge(i=j, cap_source=pick(-3, 7.5), cap_sink=pick(0, np.float32(4)))
        elif call == "copy":
            if maxflow.__name__ != "maxflow":  # PyMaxflow's copies often crash in `maxflow`
                graph = graph.copy()
            yield drawn(graph) if size < 100 and not solved else None, graph.get_node_num(), graph.get_edge_num()
        elif call == "maxflow":
            every, reuse = np.arange(size), solved and pick(True, False)
            if reuse:
                graph.mark_node(0)
                graph.mark_grid_nodes(every)
            value, solved = graph.maxflow(reuse_trees=reuse), True
            yield value, graph.get_grid_segments(whole), graph.get_segment(size - 1), graph.get_edge_count()


def maxflow_steps(maxflow, seed):
    """Single moves on costs without ties, and the energy."""
    rng, fastmin = np.random.default_rng(seed), maxflow.fastmin
    shape, number = [(4, 5), (9,), (2, 3, 4)][seed % 3], (int, float)[seed % 2]
    unary = rng.integers(0, 10**6, (*shape, 4)).astype(number)
    binary = (100_003 * abs(np.subtract.outer(range(4), range(4)))).astype(number)
    labels = rng.integers(0, 4, shape).astype(np.int32)
    for alpha, beta in (0, 3), (2, 1), (1, 0):
        yield fastmin.abswap_grid_step(alpha, beta, unary, binary, labels)[0], labels.copy()
        yield fastmin.aexpansion_grid_step(alpha, unary, binary, labels)[0], labels.copy()
        yield fastmin.energy_of_grid_labeling(unary, binary, labels)
    yield maxflow.aexpansion_grid(unary, binary, max_cycles=0), maxflow.abswap_grid(unary, binary, -1)


def gco_examples(gco, seed):
    """Two rows of nodes; three noisy regions, by each function; the lists of edges."""
    rng = np.random.default_rng(seed)
    v_from, h_from, v_to, h_to = gco.get_images_edges_vh(2, 5)
    edges, unary = np.c_[np.r_[v_from, h_from], np.r_[v_to, h_to]], np.repeat(1 - np.eye(2), 5, axis=0)
    yield gco.cut_general_graph(edges, np.ones(13, int), unary, 0.5 - 0.5 * np.eye(2))
    yield gco.pygco.cut_general_graph(np.c_[edges, edges], np.ones((13, 1)), unary, 0.5 - 0.5 * np.eye(2), 1, "swap")
    regions = np.zeros((10, 12), int)
    regions[:, 7:], regions[1:6, 3:9] = 2, 1
    unary, potts = rng.normal(size=(10, 12, 1)) + (regions[..., None] != range(3)), 0.2 - 0.2 * np.eye(3)
    yield gco.cut_grid_graph_simple(unary, potts, n_iter=100), gco.cut_grid_graph_simple(unary, potts / 2, connect=8)
    yield gco.cut_grid_graph(unary, potts, np.ones((9, 12)), np.ones(10 * 11), algorithm="swap")
    yield gco.get_images_edges_vh(seed + 1, 3), gco.get_images_edges_diag(height=seed + 1, width=4)


def gco_calls(gco, seed):
    """A `GCO` filled in each of its ways, then single moves. Costs have no ties, and gco-wrapper holds them exactly."""
    rng, problem, floating, sites = np.random.default_rng(seed), gco.GCO(), seed % 2 == 1, 12
    problem.create_general_graph(sites, 4, energy_is_float=floating)
    unary = rng.integers(0, 3200, (sites, 4)) / 32 if floating else rng.integers(0, 10**5, (sites, 4)) + 0.5
    if seed % 3:
        problem.set_data_cost(unary)
    else:
        for site, label in np.ndindex(unary.shape):
            problem.set_site_data_cost(site, label, float(unary[site, label]))
    tails, heads = np.nonzero(np.triu(rng.random((sites, sites)) < 0.3, 1))
    weights = rng.integers(1, 80, len(tails)) / 8 if floating else rng.integers(1, 9000, len(tails))
    problem.set_all_neighbors(tails, heads, weights)
    problem.set_neighbor_pair(0, sites - 1, 3)
    table, way = abs(np.subtract.outer(range(4), range(4))), seed // 2 % 4
    if way == 1:
        problem.set_smooth_cost(table)
    elif way == 2:
        for a, b in np.ndindex(4, 4):
            problem.set_pair_smooth_cost(a, b, int(table[a, b]))
    elif way == 3:
        problem.set_smooth_cost_function(lambda s, t, a, b: ((s + t) % 3) * abs(a - b) + (s * t % 2) * (a != b))

    def state():
        energies = problem.compute_energy(), problem.compute_data_energy(), problem.compute_smooth_energy()
        return [round(e, 6) for e in energies], problem.get_labels(), problem.get_label_at_site(3)

    yield state()
    for site in range(sites):
        problem.init_label_at_site(site, int(rng.integers(4)))
    for a, b in rng.integers(0, 4, (4, 2)).tolist():
        yield problem.expansion_on_alpha(a), state()
        yield problem.alpha_beta_swap(a, (a + 1 + b % 3) % 4), state()
    yield round(problem.swap(0), 6), round(problem.expansion(0), 6), state()
    problem.set_smooth_cost_function(lambda s, t, a, b: 2 * s + t * a + (a > b))
    yield state()
    problem.destroy_graph()


def transcripts(name, module, count):
    return [[plain(result) for result in globals()[name](module, seed)] for seed in range(count)]


if __name__ == "__main__":
    name, count = sys.argv[1:]
    print(json.dumps(transcripts(name, importlib.import_module(name.split("_")[0]), int(count))))
