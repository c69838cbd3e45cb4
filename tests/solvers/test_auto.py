import re
from contextlib import suppress

import numpy as np
import pytest

import minergy as mg
from minergy._run import Run
from minergy.solvers.auto import searches
from minergy.solvers.auto.portfolio import Portfolio
from minergy.solvers.base import Job, Step
from minergy.solvers.messages import trws
from minergy.solvers.messages.trws import TrwsMessages
from tests import constrained
from tests.brute_force import optima, random_model
from tests.promises.test_calls import peak_bytes, stop_after
from tests.solvers.test_promises import check_result


def methods(result):
    return result.solver.split("+")


def limit_elimination(monkeypatch, thorough=searches.THOROUGH):
    """Keep the quick elimination from solving small models, so that the later stages run."""
    find, instead = searches.find_order, {searches.QUICK: 0, searches.THOROUGH: thorough}
    monkeypatch.setattr(searches, "find_order", lambda model, most, run: find(model, instead.get(most, most), run))


def noisy(shape, count, pairwise, weight, seed=0):
    rng = np.random.default_rng(seed)
    truth = np.add.outer(np.arange(shape[0]), np.arange(shape[1])) * count // sum(shape)
    unary = np.minimum(12 * np.abs(rng.normal(truth, 1)[..., None] - np.arange(count)), 30) + rng.integers(
        0, 9, (*shape, count)
    )
    return mg.Model(mg.Grid(shape), unary.astype(np.int32), pairwise, weight)


@pytest.mark.parametrize("thorough", [0, 2**30])
def test_the_later_stages_keep_every_promise(thorough, monkeypatch):
    limit_elimination(monkeypatch, thorough)
    seen = set()
    for seed in range(150):
        model = random_model(np.random.default_rng(seed))
        try:
            check_result(model, result := mg.minimize(model))
            seen.update(methods(result))
        except mg.InfeasibleError:
            assert optima(model)[0] == np.inf
    assert seen >= {"cut", "qpbo", "trws", "layered"}


def test_dense_frustration_is_proven_by_search(monkeypatch):
    limit_elimination(monkeypatch)
    graph, seen = mg.Graph(6, np.transpose(np.triu_indices(6, 1))), set()
    for seed in range(20):
        rng = np.random.default_rng(seed)
        model = mg.Model(graph, rng.integers(0, 9, (6, 3)), rng.integers(0, 9, (15, 3, 3)))
        check_result(model, result := mg.minimize(model), exact=True)
        seen.update(methods(result))
    assert "combilp" in seen


def test_a_bound_that_closes_the_gap_does_not_vouch_for_the_labels_beside_it():
    model = mg.Model(mg.Grid(2), [[0, 1], [0, 1]])

    class Late(mg.Auto):
        def steps(self, model, job):
            yield from Portfolio(model, job).attempt("late", iter([Step(np.array([1, 1]), bound=0)]))

    result = mg.minimize(model, Late(), init=[0, 0])
    assert (result.status, result.energy) == ("optimal", 0)


@pytest.mark.parametrize("offset", [0, 2**52])
def test_a_proof_keeps_integer_energies_exact(offset, monkeypatch):
    limit_elimination(monkeypatch)
    graph = mg.Graph(6, np.transpose(np.triu_indices(6, 1)))
    for seed in range(8):
        rng = np.random.default_rng(seed)
        model = mg.Model(graph, rng.integers(0, 9, (6, 3)), rng.integers(0, 9, (15, 3, 3)))
        result = mg.minimize(model.replace(unary=model.unary + offset))
        assert (result.status, type(result.energy)) == ("optimal", int)
        assert result.energy == int(optima(model)[0]) + 6 * offset


def test_it_refuses_a_model_that_no_method_has_room_for():
    with pytest.raises(mg.TooLargeError, match="memory_limit"):
        mg.minimize(noisy((30, 30), 2, mg.Potts(), -5), memory_limit=100)


@pytest.mark.parametrize("solver", ["auto", "trws"])
def test_messages_go_on_if_wider_ones_do_not_fit(solver, monkeypatch):
    refusals = []

    def refuse(*_):
        refusals.append(True)
        assert len(refusals) == 1
        raise mg.TooLargeError("no room")

    monkeypatch.setattr(TrwsMessages, "widen", refuse)
    monkeypatch.setattr(trws, "NOISE", np.inf)
    model = noisy((90, 100), 4, mg.Potts(), 14)
    result = mg.minimize(model.replace(unary=model.unary / 7, weights=2), solver, tolerance=0)
    assert refusals
    assert result.gap < 0.01


def test_many_labels_are_not_written_out_for_annealing():
    model = mg.Model(mg.Grid((16, 16)), np.zeros((16, 16, 256), np.int8))
    portfolio = Portfolio(model, Job(np.zeros((16, 16), np.int32), 0, Run()))
    list(searches.anneal(portfolio, 1))
    assert "max_entries" in str(portfolio.refusals["anneal"])


@pytest.mark.parametrize(("count", "pairwise", "low"), [(2, None, -60), (4, None, -60), (4, np.eye(4, dtype=int), 0)])
def test_a_small_model_whose_edges_repel_is_solved_without_moves(count, pairwise, low, monkeypatch):
    monkeypatch.setattr(mg.Expansion, "steps", None)
    monkeypatch.setattr(mg.Fusion, "steps", None)
    rng, grid = np.random.default_rng(0), mg.Grid((32, 32))
    pairwise = mg.Potts() if pairwise is None else pairwise
    model = mg.Model(grid, rng.integers(0, 60, (32, 32, count)), pairwise, rng.integers(low, 60, grid.edge_shape))
    assert mg.minimize(model).gap <= 0.01


def test_a_puzzle_goes_straight_to_search():
    result = mg.minimize(constrained.sudoku(constrained.HARD_SUDOKU))
    assert (result.energy, result.status, result.solver) == (0, "optimal", "lns")
    result = mg.minimize(constrained.sudoku("82" + constrained.HARD_SUDOKU[2:]))
    assert (result.status, result.bound) == ("no_solution", np.inf)


@pytest.mark.parametrize("label_costs", [None, np.arange(8)])
def test_hard_constraints_that_defeat_messages_and_moves_are_met(label_costs):
    model = constrained.latin_square(np.random.default_rng(0), 8, 0.3, costs=1).replace(label_costs=label_costs)
    result = mg.minimize(model, callback=lambda progress: progress.energy < np.inf)
    assert result.energy < np.inf
    assert methods(result)[-1] == "lns"


@pytest.mark.parametrize(("name", "best"), [("linkage_16.uai", 143.66208), ("pedigree9.uai.xz", 282.997)])
def test_pedigrees_reach_their_optima(data, name, best):
    result = mg.minimize(mg.read(data / "uai" / name), callback=lambda progress: progress.energy < best + 1e-3)
    assert result.energy == pytest.approx(best, abs=1e-3)


def test_by_default_it_certifies_a_gap_and_beats_expansion():
    model = noisy((140, 150), 6, mg.Potts(), 14)
    result = mg.minimize(model)
    assert result.gap <= 0.01
    assert methods(result)[0] == "trws"
    assert result.energy <= mg.minimize(model, "expansion").energy
    assert np.array_equal(mg.minimize(model, threads=1).labels, result.labels)
    assert mg.minimize(model, tolerance=0).gap <= result.gap


def test_a_long_strip_is_eliminated_only_if_messages_leave_a_gap():
    easy = noisy((2000, 3), 4, mg.Potts(), 9)
    assert "elimination" not in methods(mg.minimize(easy))
    weights = np.random.default_rng(0).integers(-90, 90, easy.topology.edge_shape)
    result = mg.minimize(easy.replace(weights=weights), tolerance=1e-6)
    assert (result.status, methods(result)[0], methods(result)[-1]) == ("optimal", "trws", "elimination")


@pytest.mark.parametrize("kind", ["floats", "repelling", "mostly fixed", "huge integers"])
def test_a_large_tree_is_proven_by_default(kind):
    rng, n = np.random.default_rng(0), 3000 if kind == "huge integers" else 20_000
    tree = mg.Graph(n, np.column_stack([np.arange(1, n), rng.integers(np.arange(1, n))]))
    unary = rng.integers(0, 100, (n, 4)) * {"floats": 0.7, "huge integers": 10**11}.get(kind, 1)
    fixed = np.where(rng.random(n) < 0.6, rng.integers(0, 4, n), -1) if kind == "mostly fixed" else None
    model = mg.Model(tree, unary, weights={"repelling": -40, "huge integers": 4 * 10**12}.get(kind, 40), fixed=fixed)
    result = mg.minimize(model)
    assert (result.solver, result.status, result.proven.all()) == ("elimination", "optimal", True)
    assert result.energy == mg.minimize(model, "elimination").energy


def test_moves_get_only_the_memory_that_the_messages_leave(monkeypatch):
    model, limits = noisy((60, 70), 4, mg.Potts(), 30), []

    def note(self, model, job):
        limits.append(job.run.memory_left)
        return iter(())

    monkeypatch.setattr(mg.Expansion, "steps", note)
    mg.minimize(model, memory_limit=10**7, tolerance=0.5)
    assert limits == [10**7 - mg.solvers.Relaxation(model).state.footprint]


def test_convex_priors_are_solved_exactly_even_in_little_memory():
    model = noisy((60, 70), 8, mg.Linear(), 3)
    whole, small = mg.minimize(model), mg.minimize(model, memory_limit=1_500_000, tolerance=0)
    assert (whole.solver, whole.status, small.status, small.energy) == ("layered", "optimal", "optimal", whole.energy)


def test_a_cut_that_does_not_fit_goes_to_regions():
    model = noisy((300, 300), 2, mg.Potts(), 5)
    result = mg.minimize(model, memory_limit=1_200_000)
    assert (result.solver, result.status) == ("regions", "optimal")
    assert np.array_equal(result.labels, mg.minimize(model).labels)
    with pytest.raises(mg.TooLargeError):
        mg.minimize(model, memory_limit=100)


@pytest.mark.parametrize("count", [2, 3])
def test_a_constant_in_the_unaries_does_not_end_the_search_early(count):
    grid = mg.Grid((50, 50))
    weights = np.random.default_rng(0).choice([-1, 1], grid.edge_shape)
    plain, raised = (
        mg.minimize(mg.Model(grid, np.full((50, 50, count), offset), weights=weights), callback=stop_after(60))
        for offset in (0, 1000)
    )
    assert raised.energy - 1000 * grid.size == pytest.approx(plain.energy, rel=0.01)
    assert plain.energy < -1500


def test_what_is_nearly_free_to_prove_is_proven_by_default(data):
    result = mg.minimize(mg.read(data / "uai/Segmentation21_15.uai.xz"))
    assert (result.status, result.energy) == ("optimal", pytest.approx(380.393152, abs=1e-5))


@pytest.mark.parametrize(("count", "pairwise", "low"), [(2, mg.Potts(), -9), (6, mg.Potts(), 0), (8, mg.Linear(), 0)])
def test_methods_that_are_passed_over_take_no_memory(count, pairwise, low):
    rng = np.random.default_rng(0)
    unary, weights = rng.integers(0, 20, (500, 500, count), np.int16), rng.integers(low, 9, (2, 500, 500), np.int8)
    model = mg.Model(mg.Grid((500, 500)), unary, pairwise, weights)

    def solve():
        with suppress(mg.TooLargeError):
            mg.minimize(model, memory_limit=5e6, time_limit=1000, callback=stop_after(20))

    solve()  # compiling allocates too
    assert peak_bytes(solve) <= 5e6 + 4 * 500**2


def test_a_refusal_names_a_limit_that_is_enough():
    model = noisy((200, 200), 5, mg.Potts(), -5)
    with pytest.raises(mg.TooLargeError, match=r"but memory_limit is 0\.3 MB") as refusal:
        mg.minimize(model, memory_limit=300_000)
    named = float(re.search(r"needs about (\S+) MB", str(refusal.value))[1]) * 1e6
    assert mg.minimize(model, memory_limit=named).energy < model.energy(model.cheapest_labels())


def test_terms_choose_the_method_or_are_refused_together():
    base = noisy((3, 4), 2, mg.Potts(), 2)
    volume, clique = mg.Volume(4), mg.Factor([0, 5, 7], np.arange(8).reshape(2, 2, 2))
    for model, method in (
        (base.replace(terms=[volume]), "pseudo-bound"),
        (base.replace(terms=[mg.Perimeter(base.topology)], weights=0), "continuous"),
        (base.replace(terms=[clique]), "cut"),
        (base.replace(terms=[mg.Factor(clique.sites, clique.table**2)]), "elimination"),
        (base.replace(label_costs=[0, 40]), "expansion"),
    ):
        check_result(model, result := mg.minimize(model))
        assert methods(result)[0] == method
    with pytest.raises(mg.UnsupportedError, match="Factor together with Volume"):
        mg.minimize(base.replace(terms=[volume, clique]))


@pytest.mark.parametrize(
    ("path", "energy"),
    [
        ("uai/Grids_11.uai", -387.894789),
        ("uai/Segmentation21_17.uai.xz", 407.065088),
        ("uai/pedigree1.uai", 107.930754),
    ],
)
def test_reference_models_are_proven(data, path, energy):
    result = mg.minimize(mg.read(data / path), tolerance=0)
    assert (result.status, result.energy) == ("optimal", pytest.approx(energy, abs=1e-4))


def test_a_partition_is_proven(data):
    result = mg.minimize(mg.read(data / "opengm/image-seg-3096.h5"))
    assert (result.status, result.energy) == ("optimal", pytest.approx(396.897475, abs=1e-5))
