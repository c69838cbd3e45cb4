"""`multicut` against the enumeration of all partitions, and against proven optima."""

import math
import subprocess
import sys
import threading
from functools import cache

import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

import minergy as mg
from minergy.solvers.multicut import cutting_planes

INF = np.inf
TRIANGLE = mg.Graph(3, [(0, 1), (1, 2), (0, 2)])


@cache
def partitions(n):
    rows = [[0]]
    for _ in range(1, n):
        rows = [[*row, label] for row in rows for label in range(max(row) + 2)]
    return np.array(rows)


def energies(rows, edges, costs, seeds=None):
    cut = rows[:, edges[:, 0]] != rows[:, edges[:, 1]]
    broken = np.where(cut, costs == INF, costs == -INF).any(axis=1)
    if seeds is not None:
        marks, labels = seeds[seeds > 0], rows[:, seeds > 0]
        broken |= ((labels[:, None] == labels[..., None]) != (marks == marks[:, None])).any(axis=(1, 2))
    return np.where(broken, INF, cut @ np.where(np.isinf(costs), 0, costs))


def pieces(labels, edges):
    inner = edges[labels[edges[:, 0]] == labels[edges[:, 1]]]
    return connected_components(coo_array((np.ones(len(inner)), inner.T), (len(labels),) * 2), directed=False)[1]


def random_problem(rng, most=8):
    """With loops, parallel edges and ties."""
    n = int(rng.integers(2, most + 1))
    edges = rng.integers(0, n, (rng.integers(1, n * n), 2))
    kind = rng.integers(3)
    return (
        n,
        edges,
        [rng.normal(size=len(edges)), rng.integers(-9, 10, len(edges)), rng.choice([-1, 1], len(edges))][kind],
    )


def noisy_grid(shape, seed=0):
    grid = mg.Grid(shape, 2)
    return grid, np.random.default_rng(seed).normal(0.2, 1, grid.edge_shape)


@pytest.mark.parametrize("constrained", [False, True])
def test_bound_and_energy_enclose_the_optimum_which_tolerance_0_proves(constrained):
    solved = 0
    for seed in range(200):
        rng = np.random.default_rng(seed)
        (n, edges, costs), seeds = random_problem(rng), None
        if constrained:
            costs = np.where(rng.random(len(costs)) < 0.08, np.copysign(INF, costs), costs)
            seeds = rng.integers(1, 4, n) * (rng.random(n) < 0.4)
        best = energies(partitions(n), edges, costs, seeds).min()
        if best == INF:
            with pytest.raises(mg.InfeasibleError):
                mg.multicut(mg.Graph(n, edges), costs, seeds=seeds)
            continue
        for options in {"time_limit": 0}, {}, {"tolerance": 0}:
            result = mg.multicut(mg.Graph(n, edges), costs, seeds=seeds, **options)
            assert result.energy == pytest.approx(energies(result.labels[None], edges, costs, seeds)[0], abs=1e-12)
            assert result.bound <= best + 1e-12
            assert result.status != "optimal" or result.energy == pytest.approx(best, abs=1e-12)
            assert constrained or np.array_equal(result.labels, pieces(result.labels, edges))
        assert result.status == "optimal"
        assert isinstance(result.energy, int) == (costs.dtype.kind == "i")
        solved += 1
    assert solved > 80


def test_a_proof_that_needs_whole_shares():
    """Halves on the spokes of a star meet all its conflicted cycles, for less than any clustering pays."""
    edges = np.transpose(np.triu_indices(6, 1))
    for scale in 1, 0.3:
        result = mg.multicut(mg.Graph(6, edges), np.where(edges[:, 0] == 0, scale, -scale), tolerance=0)
        assert (result.status, result.energy) == ("optimal", pytest.approx(-6 * scale))


def test_lifted_edges_cost_but_do_not_connect():
    found = 0
    for seed in range(60):
        rng = np.random.default_rng(seed)
        n, edges, costs = random_problem(rng, 5)
        ordinary = len(edges) // 2
        rows = np.array([row for row in partitions(n) if np.array_equal(row, pieces(row, edges[:ordinary]))])
        best = energies(rows, edges, costs).min()
        lifted = edges[ordinary:], costs[ordinary:]
        result = mg.multicut(mg.Graph(n, edges[:ordinary]), costs[:ordinary], lifted=lifted, tolerance=0)
        assert (rows == result.labels).all(axis=1).any()
        assert result.energy == pytest.approx(energies(result.labels[None], edges, costs)[0])
        assert result.bound <= best + 1e-12
        found += result.energy <= best + 1e-12
    assert found >= 55


def test_a_masked_grid_with_long_offsets_equals_its_graph():
    rng = np.random.default_rng(0)
    mask = rng.random((9, 8)) < 0.8
    grid, far = mg.Grid(mask.shape, offsets=[(0, 1), (1, 0), (3, -2)], mask=mask), mg.Grid(mask.shape, offsets=[(0, 4)])
    costs = np.where(grid.edge_mask(), rng.normal(0.3, 1, grid.edge_shape), np.nan)
    result = mg.multicut(grid, costs, lifted=(far, -0.25), tolerance=0)
    slots, *ends = grid.edge_list()
    lifted = np.column_stack(mg.Grid(mask.shape, offsets=[(0, 4)], mask=mask).edge_list()[1:]), -0.25
    twin = mg.multicut(mg.Graph(grid.size, np.column_stack(ends)), costs.flat[slots], lifted=lifted, tolerance=0)
    assert result.energy == twin.energy
    assert np.array_equal(result.labels < 0, ~mask)
    assert np.array_equal(result.labels[mask], np.unique(twin.labels[mask.ravel()], return_inverse=True)[1])
    assert not result.proven[~mask].any()


def test_no_merge_of_two_clusters_gains_much_and_limits_stop_honestly():
    grid, costs = noisy_grid((40, 40))
    result = mg.multicut(grid, costs)
    slots, tails, heads = grid.edge_list()
    a, b = np.sort(result.labels.ravel()[[tails, heads]], axis=0)
    between = coo_array((costs.flat[slots] * (a != b), (a, b))).toarray()
    assert between.sum() == pytest.approx(result.energy)
    assert between.clip(0).sum() < 0.001 * (result.energy - costs.flat[slots].clip(max=0).sum())
    stopped = mg.multicut(grid, costs, tolerance=0, callback=lambda progress: progress.energy < result.energy)
    assert stopped.status == "stopped"
    assert stopped.bound <= stopped.energy < result.energy
    with pytest.raises(mg.TooLargeError, match="multicut"):
        mg.multicut(grid, costs, memory_limit=1000)


@pytest.mark.parametrize("tolerance", [0.5, 0.03])
def test_a_tolerance_is_reached(tolerance):
    grid, costs = noisy_grid((14, 14))
    result = mg.multicut(grid, costs, tolerance=tolerance)
    assert result.energy - result.bound <= tolerance * (result.energy - costs[grid.edge_mask()].clip(max=0).sum())
    assert result.gap <= tolerance


def test_scale_type_and_layout_do_not_change_the_labels():
    grid, costs = noisy_grid((20, 30))
    costs = np.rint(costs * 20)
    expected = mg.multicut(grid, costs).labels
    for same in costs * 2.0**60, costs * 2.0**-60, np.asfortranarray(costs.astype(">f2")), costs.astype(np.int8):
        assert np.array_equal(mg.multicut(grid, same).labels, expected)


@pytest.mark.parametrize("huge", [INF, 1e18])
def test_small_costs_decide_beside_huge_ones(huge):
    graph = mg.Graph(5, [(0, 1), (1, 2), (2, 3), (3, 4), (0, 4)])
    result = mg.multicut(graph, [huge, 3e-3, 1e-3, 2e-3, -huge], tolerance=0)
    assert (result.labels.tolist(), result.status) == ([0, 0, 0, 1, 1], "optimal")
    assert mg.multicut(TRIANGLE, [1e18, 2e18, -3e18]).labels.tolist() == [0, 1, 1]


@pytest.mark.parametrize("huge", [1e10, 1e18])
def test_huge_costs_that_cancel_hide_no_gap(huge):
    for seed in range(40):
        rng = np.random.default_rng(seed)
        edges = np.concatenate([[(0, 1)], rng.integers(0, 5, (12, 2)), [(0, 1)]])
        costs = np.concatenate([[huge], rng.normal(size=12), [-huge]])
        best = energies(partitions(5), edges[1:-1], costs[1:-1]).min()
        for tolerance in None, 0:
            result = mg.multicut(mg.Graph(5, edges), costs, tolerance=tolerance)
            cut = result.labels[edges[:, 0]] != result.labels[edges[:, 1]]
            assert result.energy == pytest.approx(math.fsum(costs[cut]), abs=1e-12)
            assert result.bound <= best + 1e-12
            assert result.status != "optimal" or result.energy == pytest.approx(best, abs=1e-12)


@pytest.mark.parametrize("kind", ["alike", "multiples", "unrelated", "integers", "ruled out", "ten orders"])
def test_small_costs_decide_beside_huge_ones_that_contradict_each_other(kind):
    for seed in range(30):
        rng = np.random.default_rng(seed)
        edges = np.concatenate([TRIANGLE.edges, rng.integers(0, 6, (16, 2))])
        small, is_huge = rng.normal(size=19), rng.random(19) < 0.35
        signs = np.sign(small).astype(int)
        costs = {
            "alike": np.where(is_huge, 1e18 * signs, small / 1000),
            "multiples": np.where(is_huge, 1e12 * signs * rng.integers(1, 4, 19), small / 1000),
            "unrelated": np.where(is_huge, 1e18 * small, small / 1000),
            "integers": np.where(is_huge, 10**15 * signs, (10 * small).astype(int)),
            "ruled out": np.append([INF, INF, -1e18], small[3:] / 1000),
            "ten orders": small * 10 ** rng.uniform(0, 10, 19),
        }[kind]
        exact = np.array([0 if cost == INF else int(cost * 2**100) for cost in costs.tolist()], object)
        cuts = np.diff(partitions(6)[:, edges])[..., 0] != 0
        best = min(exact[cut].sum() for cut in cuts if INF not in costs[cut])
        assert mg.multicut(mg.Graph(6, edges), costs).bound * 2**100 <= best + 1e-9 * abs(best)
        result = mg.multicut(mg.Graph(6, edges), costs, tolerance=0)
        assert exact[np.diff(result.labels[edges])[:, 0] != 0].sum() == best
        assert result.status == "optimal" or kind == "unrelated"


def test_a_huge_loop_or_a_lifted_edge_leaves_small_costs_their_say():
    path, costs = [(0, 1), (1, 2), (2, 3)], [3e-3, 1e-3, 2e-3]
    looped = mg.multicut(mg.Graph(4, [*path, (0, 3), (1, 1)]), [*costs, -1, -1e18], tolerance=0)
    lifted = mg.multicut(mg.Graph(4, path), costs, lifted=([(0, 3)], [-1e18]), tolerance=0)
    for result in looped, lifted:
        assert (result.labels.tolist(), result.status) == ([0, 0, 1, 1], "optimal")


def test_a_callback_stops_the_run_while_highs_is_at_work(monkeypatch):
    started, released = threading.Event(), threading.Event()
    monkeypatch.setattr("scipy.optimize.linprog", lambda *_, **__: (started.set(), released.wait(60)))
    result = mg.multicut(*noisy_grid((14, 14)), tolerance=0, callback=lambda _: started.is_set())
    released.set()
    assert result.status == "stopped"


@pytest.fixture
def children(monkeypatch):
    """Every turn of HiGHS counts as long. The list of the processes that are started for them."""
    started, start = [], subprocess.Popen
    monkeypatch.setattr(cutting_planes, "MOST_ENTRIES", 0)
    monkeypatch.setattr(subprocess, "Popen", lambda *args, **more: started.append(start(*args, **more)) or started[-1])
    return started


@pytest.mark.parametrize("python", [sys.executable, "no such program"])
def test_long_turns_of_highs_give_the_same_proof_with_or_without_a_process(children, monkeypatch, python):
    monkeypatch.setattr(sys, "executable", python)
    edges = np.transpose(np.triu_indices(4, 1))
    result = mg.multicut(mg.Graph(4, edges), np.where(edges[:, 0] == 0, 1, -1.1), tolerance=0)
    assert (result.status, result.energy) == ("optimal", pytest.approx(-1.3))
    assert bool(children) == (python != "no such program")


def test_an_interrupt_ends_the_process_of_highs(children):
    def interrupt(_):
        if children:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        mg.multicut(*noisy_grid((14, 14)), tolerance=0, callback=interrupt)
    assert children[0].returncode is not None


def test_large_integers_are_exact_or_refused():
    result = mg.multicut(TRIANGLE, [2**55 + 1, 2**55, -(2**56)])
    assert (result.labels.tolist(), result.energy, result.status) == ([0, 0, 1], -(2**55), "optimal")
    for costs in [2**62, 2**62, -(2**62)], [-1e308, -1e308, 1]:
        with pytest.raises(mg.TooLargeError, match="64 bits"):
            mg.multicut(TRIANGLE, costs)


@pytest.mark.parametrize("topology", [mg.Graph(0, []), mg.Graph(3, []), mg.Grid((0, 4)), mg.Grid((1, 1))], ids=repr)
def test_without_edges_each_site_is_alone(topology):
    result = mg.multicut(topology, 1.0, tolerance=0)
    assert (result.labels.ravel().tolist(), result.energy, result.status) == ([*range(topology.size)], 0, "optimal")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"costs": [1, np.nan, 1]}, r"costs\[1\] is nan"),
        ({"costs": [1, 1]}, r"expected a scalar or shape \(3,\)"),
        ({"costs": [INF, INF, -INF]}, "sites 0 and 2 must be apart by a cost of -inf.* along 0, 1, 2"),
        ({"costs": [INF, 1, 1], "seeds": [1, 2, 0]}, "sites 0 and 1 must be apart by their seeds"),
        ({"seeds": [1, -1, 0]}, r"seeds\[1\] is -1"),
        ({"lifted": ([(0, 3)], [1])}, r"lifted\[0\]\[0, 1\] is 3"),
        ({"lifted": ([(0, 2)], [np.nan])}, r"lifted\[1\]\[0\] is nan"),
        ({"lifted": np.ones((2, 2))}, "lifted must be a pair"),
        ({"tolerance": -1}, "tolerance is -1"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(mg.InputError, match=message):
        mg.multicut(TRIANGLE, **{"costs": 1, **arguments})


@pytest.mark.parametrize("name", ["189080", "241004", "145086"])
def test_reference_models(data, name):
    stored = np.load(data / f"multicut/image-seg-{name}.npz")
    graph, costs, optimum = mg.Graph(int(stored["n"]), stored["edges"]), stored["costs"], stored["optimum"]
    quick, proven = mg.multicut(graph, costs), mg.multicut(graph, costs, tolerance=0)
    assert 1.02 * optimum < quick.bound <= optimum + 1e-9
    assert quick.energy < 0.995 * optimum
    assert (proven.status, proven.energy) == ("optimal", pytest.approx(optimum, rel=1e-9))
