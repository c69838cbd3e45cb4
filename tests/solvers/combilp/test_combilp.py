import itertools
import math

import numpy as np
import pytest

import minergy as mg
from benchmarks.checker import certificate, checked_bound, integer_programme
from minergy._finish import finish
from minergy._run import Run
from minergy.model.factor_graph.tables import FactorGraph, Lists, cost_of, starts
from minergy.solvers.combilp import all_faces, branch_and_bound, confinement, deepening, persistency, piece, solver
from minergy.solvers.combilp.best_first import BestFirst
from minergy.solvers.combilp.confinement import Confinement
from minergy.solvers.combilp.message_slack import MessageSlack
from minergy.solvers.combilp.piece import Piece
from minergy.solvers.messages.trws import Relaxation
from tests.brute_force import all_labellings, energies, optima, random_model
from tests.frustrated import mixed
from tests.solvers.test_promises import check_result


@pytest.fixture(params=["with elimination", "in tables", "without elimination", "by branching", "with faces"])
def variant(request, monkeypatch):
    """Elimination alone would solve every small piece."""

    def refuse(*_):
        yield

    if request.param != "in tables":
        monkeypatch.setattr(solver, "TINY", 0)
    if request.param == "with faces":
        monkeypatch.setattr(all_faces, "FEW_FACES", 1)
        monkeypatch.setattr(all_faces, "ROUND", 2)
    if request.param == "by branching":
        monkeypatch.setattr(deepening.Deepening, "steps", refuse)
    if request.param != "with elimination":
        monkeypatch.setattr(deepening, "FIRST_BITS", 2)
        monkeypatch.setattr(branch_and_bound, "MANY_LABELS", 2)
        monkeypatch.setattr(branch_and_bound, "HEAD_START", 0)
        monkeypatch.setattr(piece, "choose_order", refuse)
        monkeypatch.setattr(piece, "ROUND", 1)
        monkeypatch.setattr(confinement, "SHORTLIST", 1)


def frustrated(seed, sites=7, labels=3, edges=17):
    """Asymmetric tables with many ties. By turns they hold inf, are floats, or have factors beside them."""
    rng = np.random.default_rng(seed)
    pairs = np.transpose(np.triu_indices(sites, 1))
    graph = mg.Graph(sites, rng.permuted(rng.permutation(pairs)[:edges], axis=1))
    unary, tables = rng.integers(0, 3, (sites, labels)), rng.integers(-2, 4, (edges, labels, labels))
    if seed % 3 == 1:
        tables = np.where(rng.random(tables.shape) < 0.15, np.inf, tables)
    terms = [
        mg.Factor(rng.permutation(sites)[:3], rng.integers(0, 5, (labels,) * 3)) for _ in range(2 * (seed % 4 == 3))
    ]
    return mg.Model(graph, unary / 7 if seed % 5 == 2 else unary, tables, terms=terms)


def glassy(seed, side=15, labels=4):
    """A grid on which the relaxation is tight in most places."""
    rng, grid = np.random.default_rng(seed), mg.Grid((side, side))
    weights = np.where(rng.random(grid.edge_shape) < 0.1, -1, 1) * rng.integers(1, 6, grid.edge_shape)
    pairwise = [mg.Potts(), mg.Linear(2), rng.integers(0, 3, (labels, labels))][seed % 3]
    return mg.Model(grid, rng.integers(0, 14, (side, side, labels)), pairwise, weights)


def confined(model, labels, iterations):
    """A search from any labels and any messages."""
    relaxation, labels = Relaxation(model, Run(1)), np.maximum(labels.ravel(), 0).astype(np.int64)
    finish(relaxation.iterate(iterations))
    slack = MessageSlack(relaxation.state)
    finish(slack.load(labels, model.energy(labels.reshape(model.topology.shape))))
    tolerance = 0.99 * slack.scale if slack.is_exact else 1000
    return slack, Confinement(slack, labels, tolerance, branch_and_bound.solve, Run(1))


def test_every_step_is_true_and_the_last_is_optimal(variant):
    for model in itertools.chain(map(frustrated, range(45)), mixed(80)):
        best, rows = optima(model)
        noise, is_proven = 1e-9 * (1 + abs(best)), False
        proof = solver.Proof(Relaxation(model, Run(1)), None)
        try:
            for step in filter(None, proof.steps()):
                assert step.bound <= best + noise
                if step.proven is not None:
                    assert (rows == step.labels.ravel())[:, step.proven.ravel() & (rows[0] >= 0)].all(axis=1).any()
                if is_proven := proof.best.optimal:
                    break
        except mg.InfeasibleError:
            assert best == np.inf
        else:
            assert is_proven
            assert proof.best.energy == pytest.approx(best, rel=1e-9)


def test_the_search_ends_at_the_optimum_from_any_labels_and_messages(variant):
    models = [frustrated(4 * seed) for seed in range(25)] + [random_model(np.random.default_rng(s)) for s in range(90)]
    for seed, model in enumerate(models):
        rows = all_labellings(model)
        values = energies(model, rows)
        if values.min() == np.inf:
            continue
        slack, search = confined(model, np.random.default_rng(seed).choice(rows[values < np.inf]), 1)
        best = np.maximum(rows[np.isclose(values, values.min(), rtol=1e-12, atol=0)], 0)
        for _ in filter(None, search.rounds()):
            assert slack.bound(search.bound) <= values.min()
            known = slack.sole_labels(search.gap_outside + slack.rounding, search.untouched())
            assert (best == known)[:, known >= 0].all()
        assert model.energy(search.labels.reshape(model.topology.shape)) == pytest.approx(values.min(), abs=1e-7)
        assert slack.bound(search.bound) == pytest.approx(values.min(), abs=1e-7)


def as_piece(model, seed):
    """The tables of a pairwise model on a graph, shifted to start from 0, and the costs of all labellings."""
    flipped = (model.topology.edges[:, :1] > model.topology.edges[:, 1:])[..., None]
    entries = 2.0**20 * (np.where(flipped, model.pairwise.swapaxes(1, 2), model.pairwise) + 2)
    parts = 2.0**20 * np.ceil(model.unary), np.sort(model.topology.edges).astype(np.int64), entries
    tables = FactorGraph(*(Lists(starts(np.full(len(x), x[0].size)), x.ravel()) for x in parts))
    rows = all_labellings(model)
    costs = energies(mg.Model(mg.Graph(model.topology.n, parts[1]), parts[0], entries), rows)
    start = rows[np.argsort(costs, kind="stable")[seed % 3 * 20]]
    assert cost_of(tables, start) == np.sort(costs)[seed % 3 * 20]
    return Piece(tables, start, 2**19 * (seed % 2), Run(1)), rows, costs


def test_branching_alone_is_exact_and_its_bound_is_true_at_every_node(variant):
    nodes = 0
    for seed in range(40):
        part, _, costs = as_piece(frustrated(seed), seed)
        finish(part.relax())
        for _ in () if part.finished else BestFirst(part).steps():
            assert part.bound <= costs.min()
            nodes += 1
        assert (part.finished, part.cost) == (True, costs.min())
    assert nodes > 100 or piece.ROUND > 1


@pytest.mark.parametrize(
    ("search", "patience"), [(deepening.TreeSearch, 1e-4), (deepening.TreeSearch, 2), (deepening.PairSearch, 2)]
)
def test_each_compiled_search_alone_is_exact_and_its_bound_is_always_true(monkeypatch, search, patience):
    for name in ("eliminate", "search_near"):
        monkeypatch.setattr(Piece, name, lambda *_: iter(()))
    for name, value in (("FIRST_BITS", 2), ("PATIENCE", patience)):
        monkeypatch.setattr(deepening, name, value)
    searched = 0
    for seed in range(60):
        part, _, costs = as_piece(frustrated(seed), seed)
        finish(part.relax())
        searched += not part.finished
        for _ in () if part.finished else search(part, is_whole=True).steps():
            assert part.bound <= costs.min()
        assert (part.finished, part.cost) == (True, costs.min())
    assert searched > 30


def test_persistency_keeps_an_optimum_and_removes_more_than_the_gap_does(monkeypatch):
    monkeypatch.setattr(Piece, "eliminate", lambda _: iter(()))
    monkeypatch.setattr(Piece, "search_near", lambda *_: iter(()))
    removed = 0
    for seed in range(120):
        part, rows, costs = as_piece(frustrated(seed, edges=13), seed)
        finish(part.relax())
        if not part.finished:
            before = part.alive.sum()
            finish(persistency.remove_labels(part))
            assert costs[part.alive[part.first[:-1] + rows].all(axis=1)].min() == costs.min()
            removed += before - part.alive.sum()
    assert removed > 10


def highs_optimum(model):
    slots, tails, heads = model.topology.edge_list()
    tables = model.weights.ravel()[slots, None, None] * model.pairs.tables_at(slots)
    own = dict(enumerate(model.unary.reshape(-1, model.n_labels)))
    return round(integer_programme(own, list(zip(tails, heads, tables, strict=True))).fun)


def test_hundreds_of_sites_agree_with_highs_and_with_the_checker():
    gains = []
    for model in (glassy(2), glassy(3, 14), glassy(5, 14)):
        best, result = highs_optimum(model), mg.minimize(model, "combilp")
        assert (result.status, result.energy, result.bound) == ("optimal", best, best)
        slack, search = confined(model, mg.minimize(model, mg.Trws(30)).labels, 30)
        finish(search.rounds())
        *messages, pieces = certificate(slack, search.patches)
        alone, together = (math.ceil(checked_bound(model, best, *messages, some) - 1e-6) for some in ([], pieces))
        assert alone - 1 <= checked_bound(model, best, *messages, pieces, most_entries=0) <= together == best
        gains.append(together - alone)
    assert max(gains) > 0


def test_frustrated_squares_are_closed_by_the_faces_alone(monkeypatch):
    monkeypatch.setattr(solver, "TINY", math.inf)
    monkeypatch.setattr(piece, "choose_order", lambda *_: iter(()))
    monkeypatch.setattr(branch_and_bound, "_in_turns", lambda *_: pytest.fail("the faces were not enough"))
    for model in (glassy(3, 14), glassy(0, 20)):
        result = mg.minimize(model, "combilp")
        assert (result.status, result.energy) == ("optimal", highs_optimum(model))
        assert mg.minimize(model, "trws").bound < result.energy


def test_momentum_carries_costs_across_a_flat_region_and_gives_true_bounds():
    unary = np.zeros((40, 80, 3), int)
    unary[:, 0, 1:] = unary[:, -1, :2] = 1000
    weights = np.random.default_rng(0).integers(1, 30, (2, 40, 80))
    model = mg.Model(mg.Grid((40, 80)), unary, mg.Potts(), weights)
    best = mg.minimize(mg.Model(model.topology, unary[..., ::2], weights=weights)).energy
    plain, quick = Relaxation(model, Run(1)), Relaxation(model, Run(1))
    finish(quick._accelerate())
    for relaxation in (plain, quick):
        finish(relaxation.iterate(60))
    assert 0 <= best - quick.bound < (best - plain.bound) / 10


def test_hundreds_of_sites_agree_with_toulbar2(tmp_path):
    toulbar2 = pytest.importorskip("pytoulbar2")
    for seed in range(8):
        model = frustrated(seed, 200, 4, 270)
        mg.write(tmp_path / "model.uai", model)
        peer = toulbar2.CFN(resolution=7)
        peer.Read(str(tmp_path / "model.uai"))
        result = mg.minimize(model, "combilp")
        assert (result.status, result.energy) == ("optimal", pytest.approx(model.energy(peer.Solve()[0])))


def test_a_run_that_is_stopped_at_any_step_is_honest(variant):
    for model in map(frustrated, (0, 1, 3)):
        for polls in itertools.count(0, 3):
            left = iter(range(polls))
            result = mg.minimize(model, "combilp", callback=lambda _, left=left: next(left, None) is None)
            check_result(model, result)
            if result.status == "optimal" or polls > 90:
                break


def test_proven_sites_grow_before_the_proof_is_complete():
    model = glassy(0, 60)
    steps = filter(None, solver.Proof(Relaxation(model, Run(1)), None).steps())
    proofs = [(step.proven, step.labels[step.proven]) for step in steps if step.proven is not None]
    labels = mg.minimize(model, "combilp").labels
    assert 0 <= proofs[0][0].sum() < proofs[-1][0].sum()
    assert all(np.array_equal(labels[sites], known) for sites, known in proofs)


def test_pieces_on_several_threads_give_the_same_course():
    model = glassy(3, 60)
    one, three = (mg.minimize(model, "combilp", threads=threads) for threads in (1, 3))
    assert np.array_equal(one.labels, three.labels)
    assert [(p.energy, p.bound) for p in one.history] == [(p.energy, p.bound) for p in three.history]


@pytest.mark.parametrize(
    ("name", "best"),
    [("linkage_16.uai", 143.66208), ("GeomSurf-7-gm256.uai.xz", 1078.429931), ("pdb1i24.uai.gz", 439.393174)],
)
def test_model_files_are_proven(data, name, best):
    result = mg.minimize(mg.read(data / "uai" / name), "combilp")
    assert (result.status, result.energy) == ("optimal", pytest.approx(best, abs=1e-5))


def test_a_constant_in_float_costs_does_not_hide_a_gap(variant):
    for model in map(frustrated, (2, 7, 12, 17, 27)):
        result = mg.minimize(model.replace(unary=model.unary + 1e9), "combilp")
        assert (result.status, model.energy(result.labels)) == ("optimal", pytest.approx(optima(model)[0], abs=1e-5))


def test_whole_floats_are_proven_exactly_or_not_at_all(variant):
    for model in map(frustrated, (0, 6, 8, 9, 14, 18, 20, 21)):
        unary, tables = model.unary.astype(float), model.pairwise.astype(float)
        unary[model.topology.edges[0, 0], 1:] += 3e15
        tables[0, 0] += 3e15
        model = model.replace(unary=unary, pairwise=tables)
        rows, result = all_labellings(model), mg.minimize(model, "combilp")
        values = energies(model, rows)
        assert result.bound <= values.min()
        assert (rows[values == values.min()] == result.labels)[:, result.proven].all(axis=1).any()


def test_the_messages_may_be_widened_while_the_slack_is_loading():
    model = glassy(3, 8)
    best = mg.minimize(model, "combilp")
    for pauses in range(1, 6):
        relaxation = Relaxation(model, Run(1)).solve(5)
        slack = MessageSlack(relaxation.state)
        loading = slack.load(best.labels.ravel().astype(np.int64), best.energy)
        list(itertools.islice(loading, pauses))
        finish(relaxation.state.widen(2 * relaxation.state.rounded.bits))
        finish(loading)
        assert relaxation.bound - 1 <= slack.bound(0) <= best.energy
