import copy
import pickle

import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import breadth_first_order

from minergy._run import Run
from minergy.flow.engine import edge_limit, terminal_limit
from minergy.flow.graph import engine as graph_engine
from minergy.flow.graph.engine import GraphEngine
from minergy.topology import Graph

RUN = Run(threads=1)

TUNINGS = {
    "default": {},
    "forests alone": {"BULK_EDGES": np.inf, "REPLANT": np.inf},
    "diffusion first": {"BULK_EDGES": 1, "NOISY": -1},
    "push-relabel first": {"BULK_EDGES": 1, "NOISY": 2, "SEEDED": -1, "DIRECTED": 2},
    "highest first": {"BULK_EDGES": 1, "NOISY": 2, "SEEDED": -1, "DIRECTED": -1},
    "carrying": {"BULK_EDGES": 1, "NOISY": 2, "SEEDED": -1, "FEW_ROUNDS": 0, "LONG": 0},
    "push-relabel midway": {"BULK_EDGES": 1, "SEEDED": 2, "PATIENCE": 0.1, "BUDGET": 300},
}


@pytest.fixture(params=TUNINGS, autouse=True)
def tuning(request, monkeypatch):
    """The choice of method must never change a result."""
    for name, value in TUNINGS[request.param].items():
        monkeypatch.setattr(graph_engine, name, value)


def net_outflow(graph, flow):
    out = np.zeros(graph.n, np.int64)
    np.add.at(out, graph.edges[:, 0], flow)
    np.subtract.at(out, graph.edges[:, 1], flow)
    return out


def reached(n, tails, heads, starts):
    starts = np.flatnonzero(starts)
    tails, heads = np.r_[tails, np.full(len(starts), n)], np.r_[heads, starts]
    arcs = coo_array((np.ones(len(tails)), (tails, heads)), shape=(n + 1, n + 1)).tocsr()
    return np.isin(np.arange(n), breadth_first_order(arcs, n, return_predecessors=False))


def check_invariant(engine, terminal):
    assert (-engine.reverse <= engine.flow).all()
    assert (engine.flow <= engine.capacity).all()
    assert np.array_equal(engine.excess, terminal - net_outflow(engine.graph, engine.flow[0]))


def certify(engine, terminal):
    """Check that the pseudoflow is feasible and maximal. Returns the two sides that a plain search finds."""
    check_invariant(engine, terminal)
    graph = engine.graph
    arcs = np.r_[graph.edges[(engine.flow < engine.capacity)[0]], graph.edges[(engine.flow > -engine.reverse)[0], ::-1]]
    from_excess = reached(graph.n, arcs[:, 0], arcs[:, 1], engine.excess > 0)
    to_deficit = reached(graph.n, arcs[:, 1], arcs[:, 0], engine.excess < 0)
    assert not (from_excess & to_deficit).any()
    return from_excess, ~to_deficit


def solve_and_certify(engine, terminal):
    list(engine.solve(RUN))
    return certify(engine, terminal)


def check_sides(engine, terminal):
    smallest, largest = solve_and_certify(engine, terminal)
    assert np.array_equal(engine.smallest_source_side(RUN), smallest)
    assert np.array_equal(engine.largest_source_side(RUN), largest)


def random_engine(rng, n, lane=np.int32):
    """Short edges make deep forests; loops, parallel edges and zero capacities all occur."""
    m = rng.integers(4 * n + 1)
    tails = rng.integers(n, size=m)
    heads = (tails + rng.integers(rng.choice([3, 12, n]), size=m)) % n
    engine = GraphEngine(Graph(n, np.c_[tails, heads]), np.dtype(lane), symmetric=rng.random() < 0.5)
    top = rng.choice([2, 5, 100])
    engine.capacity[:], engine.reverse[:] = rng.integers(top, size=(2, m))
    terminal = rng.integers(-top, top + 1, n) * rng.choice([1, 20]) * (rng.random(n) < rng.choice([0.03, 0.3, 1]))
    engine.excess[:] = terminal
    engine.changed()
    return engine, terminal


@pytest.mark.parametrize("lane", [np.int32, np.int64])
def test_random_graphs_are_certified(lane):
    rng = np.random.default_rng(0)
    for _ in range(150):
        check_sides(*random_engine(rng, rng.choice([1, 2, 5, 20, 200, 2000]), lane))


def test_forests_that_grow_in_step_are_certified():
    rng = np.random.default_rng(3)
    for _ in range(60):
        engine, terminal = random_engine(rng, rng.choice([1, 5, 20, 200, 2000]))
        engine.is_nearly_done = True
        check_sides(engine, terminal)


@pytest.mark.parametrize("announce_nodes", [True, False])
def test_changes_resume_from_the_old_flow(announce_nodes):
    rng = np.random.default_rng(1)
    for _ in range(20):
        engine, terminal = random_engine(rng, rng.choice([3, 20, 300]))
        graph = engine.graph
        for _ in range(15):
            (check_sides if rng.random() < 0.5 else solve_and_certify)(engine, terminal)
            nodes = rng.integers(graph.n, size=rng.integers(4))
            terminal[nodes] = rng.integers(-200, 200, len(nodes)) * rng.integers(2, size=len(nodes))
            slots = np.flatnonzero(rng.random(len(graph.edges)) < 3 / (1 + len(graph.edges)))
            engine.capacity[0, slots], engine.reverse[0, slots] = rng.integers(
                rng.choice([2, 50]), size=(2, len(slots))
            )
            np.clip(engine.flow, -engine.reverse, engine.capacity, out=engine.flow)
            engine.excess[:] = terminal - net_outflow(graph, engine.flow[0])
            engine.changed(nodes if announce_nodes else None)
            engine.changed(graph.edges[slots].ravel())


@pytest.mark.parametrize("clone", [lambda engine: engine, copy.deepcopy, lambda e: pickle.loads(pickle.dumps(e))])
def test_a_solve_closed_midway_is_finished_by_the_next(clone, monkeypatch):
    monkeypatch.setattr(graph_engine, "BUDGET", 7)
    rng = np.random.default_rng(2)
    for _ in range(20):
        engine, terminal = random_engine(rng, 100)
        steps = engine.solve(RUN)
        for _ in zip(range(rng.integers(1, 30)), steps, strict=False):
            check_invariant(engine, terminal)
        steps.close()
        twin = clone(engine)
        assert (twin.reverse is twin.capacity) == (engine.reverse is engine.capacity)
        twin.capacity += 1
        twin.changed()
        check_sides(twin, terminal)


def test_single_steps_add_up(monkeypatch):
    monkeypatch.setattr(graph_engine, "BUDGET", 50)
    rng = np.random.default_rng(4)
    for _ in range(10):
        engine, terminal = random_engine(rng, 100)
        assert any(next(engine.solve(RUN), True) for _ in range(10_000))
        certify(engine, terminal)


def test_the_work_at_a_hub_is_linear():
    rng, n = np.random.default_rng(5), 20_000
    leaves = np.arange(1, n)
    engine = GraphEngine(Graph(n, np.c_[0 * leaves, leaves]), np.dtype(np.int32), symmetric=True)
    engine.capacity[:] = rng.integers(1, 9, n - 1)
    engine.excess[1:] = rng.integers(-9, 10, n - 1)
    check_sides(engine, engine.excess.copy())
    assert engine._state.forests["work"].sum() < 50 * n


def test_a_small_change_costs_little():
    rng, n = np.random.default_rng(6), 20_000
    engine = GraphEngine(Graph(n, np.c_[np.arange(n - 1), np.arange(1, n)]), np.dtype(np.int32), symmetric=True)
    engine.capacity[:] = 3
    engine.excess[:] = terminal = rng.integers(-9, 10, n)
    check_sides(engine, terminal)
    before = engine._state.forests["work"].sum()
    deepest = engine.excess.argmin(keepdims=True)
    terminal[deepest] += 99
    engine.excess[deepest] += 99
    engine.changed(deepest)
    check_sides(engine, terminal)
    assert 0 < engine._state.forests["work"].sum() - before < 200


@pytest.mark.parametrize("n", [0, 3])
def test_no_edges(n):
    engine = GraphEngine(Graph(n, []), np.dtype(np.int32), symmetric=False)
    engine.excess[:] = terminal = np.array([1, 0, -1][:n])
    engine.changed()
    check_sides(engine, terminal)


@pytest.mark.parametrize("lane", [np.dtype(np.int32), np.dtype(np.int64)])
def test_capacities_at_the_limits_do_not_overflow(lane):
    rng = np.random.default_rng(3)
    for _ in range(100):
        engine, terminal = random_engine(rng, rng.choice([2, 6, 40]), lane)
        limit = edge_limit(lane, engine.graph.degree)
        engine.capacity[:], engine.reverse[:] = rng.choice([0, 1, limit - 1, limit], (2, len(engine.graph.edges)))
        engine.excess[:] = terminal = np.sign(terminal) * terminal_limit(lane)
        check_sides(engine, terminal)
