"""Other libraries' answers, each from a process of its own, since a peer may hang or crash."""

import importlib.util
import multiprocessing

import numpy as np

PATIENCE = 20  # seconds
_pools = {}


def ask(peer, *problem):
    """The answer of the function below that is named after the peer; None if that is missing or gives none."""
    if importlib.util.find_spec(peer) is None:
        return None
    if peer not in _pools:
        _pools[peer] = multiprocessing.get_context("spawn").Pool(1)
    try:
        return _pools[peer].apply_async(globals()[peer], problem).get(PATIENCE)
    except multiprocessing.TimeoutError:
        _pools.pop(peer).terminate()
        return None


def dismiss():
    while _pools:
        _pools.popitem()[1].terminate()


def maxflow(tails, heads, capacity, reverse, source, sink):
    import maxflow

    graph, proper = maxflow.Graph[int](), tails != heads
    nodes = graph.add_nodes(len(source))
    graph.add_edges(tails[proper], heads[proper], capacity[proper], reverse[proper])
    graph.add_grid_tedges(nodes, source, sink)
    return graph.maxflow()


def _arcs(tails, heads, capacity, reverse, source, sink):
    nodes, n = np.arange(len(source)), len(source)
    ends = np.r_[tails, heads, nodes * 0 + n, nodes], np.r_[heads, tails, nodes, nodes * 0 + n + 1]
    return *(end.astype(np.int32) for end in ends), np.r_[capacity, reverse, source, sink], n


def ortools(*network):
    from ortools.graph.python.max_flow import SimpleMaxFlow

    (*arcs, n), solver = _arcs(*network), SimpleMaxFlow()
    solver.add_arcs_with_capacity(*arcs)
    return solver.optimal_flow() if solver.solve(n, n + 1) == solver.OPTIMAL else None


def scipy(*network):
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import maximum_flow

    tails, heads, limits, n = _arcs(*network)
    matrix = csr_array((limits.astype(np.int32), (tails, heads)), (n + 2, n + 2))
    return int(maximum_flow(matrix, n, n + 1).flow_value)


def thinqpbo(unary, tails, heads, tables):
    """The strongly persistent labels, negative elsewhere."""
    import thinqpbo

    graph = thinqpbo.QPBOInt(len(unary), len(tails) + 1)
    graph.add_node(len(unary))
    for p, costs in enumerate(unary.tolist()):
        graph.add_unary_term(p, *costs)
    for row in zip(tails.tolist(), heads.tolist(), *tables.reshape(-1, 4).T.tolist(), strict=True):
        graph.add_pairwise_term(*row)
    graph.solve()
    return np.array([graph.get_label(p) for p in range(len(unary))])


def pytoulbar2(unary, tails, heads, tables):
    """An optimal labelling."""
    import pytoulbar2

    problem = pytoulbar2.CFN()
    for p, costs in enumerate(unary.tolist()):
        problem.AddVariable(f"x{p}", range(len(costs)))
    for p, costs in enumerate(unary.tolist()):
        problem.AddFunction([p], costs)
    for p, q, table in zip(tails.tolist(), heads.tolist(), tables, strict=True):
        problem.AddFunction([p, q], table.ravel().tolist())
    return np.array(problem.Solve()[0])
