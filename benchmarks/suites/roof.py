"""Roof duality beside thinqpbo, and local and exact search on frustrated models."""

import json
import time

import numpy as np

import minergy as mg
from benchmarks import frustrated_problems as problems
from benchmarks.harness import DATA, Table, duration, mean_times, race, times
from minergy.solvers.qpbo.solver import Qpbo
from minergy.solvers.search.anneal import Anneal
from minergy.solvers.search.elimination import Elimination

ROOF_MODELS = {
    "Tsukuba, fusion of two maps": lambda: problems.stereo_fusion("tsukuba"),
    "Venus, fusion of two maps": lambda: problems.stereo_fusion("venus"),
    "Curvature 19": lambda: problems.rounded(problems.stenosis(19), 10),
    "Curvature 22": lambda: problems.rounded(problems.stenosis(22), 10),
    "Curvature 30": lambda: problems.rounded(problems.stenosis(30), 10),
    "Curvature 22, floats": lambda: problems.stenosis(22),
    "Deconvolution": lambda: problems.rounded(problems.deconvolution(0.1), 81 * 255 / 9),
    "Spin glass 512², 2% negative": lambda: problems.spin_glass((512, 512), 200, 0.02),
    "Spin glass 512², 50% negative": lambda: problems.spin_glass((512, 512), 300, 0.5),
    "Spin glass 48³, 10% negative": lambda: problems.spin_glass((48, 48, 48), 400, 0.1),
    "Curvature 22, as a graph": lambda: problems.as_graph(problems.rounded(problems.stenosis(22), 10)),
    "Curvature 22, as a shuffled graph": lambda: problems.shuffled(ROOF_MODELS["Curvature 22, as a graph"]()),
}


def thinqpbo_solve(model):
    """The peer's time to solve and find weak persistencies, its construction left out, and its labelled set."""
    import thinqpbo

    slots, tails, heads = model.topology.edge_list()
    tables = (np.array([0, 1, 1, 0]) if isinstance(model.pairwise, mg.Potts) else model.pairwise).reshape(-1, 4)
    tables = (model.weights.reshape(-1, 1) * tables)[slots]
    graph = (thinqpbo.QPBOInt if model.integral else thinqpbo.QPBODouble)(model.topology.size, len(slots))
    graph.add_node(model.topology.size)
    for p, costs in enumerate(model.unary.reshape(-1, 2).tolist()):
        graph.add_unary_term(p, *costs)
    for row in zip(tails.tolist(), heads.tolist(), *tables.T.tolist(), strict=True):
        graph.add_pairwise_term(*row)
    start = time.perf_counter()
    graph.solve()
    graph.compute_weak_persistencies()
    seconds = time.perf_counter() - start
    return seconds, np.array([graph.get_label(p) >= 0 for p in range(model.topology.size)])


def beside_thinqpbo(model):
    """Both times, and the sites that are proven."""
    ((ours, result),) = race(lambda: mg.minimize(model.replace(), Qpbo(), threads=1), seconds=0.5)
    theirs, labelled = min((thinqpbo_solve(model) for _ in range(3)), key=lambda pair: pair[0])
    assert not model.integral or np.array_equal(result.proven.ravel(), labelled)
    return ours, theirs, result.proven


def roof_table():
    table = Table(
        "Roof duality on one thread: minergy from arrays to scored labels, thinqpbo without its construction",
        ["Model", "Sites", "Proven", "minergy", "thinqpbo", "Speed-up"],
    )
    ratios = []
    for name, build in ROOF_MODELS.items():
        ours, theirs, proven = beside_thinqpbo(build())
        ratios.append(theirs / ours)
        table.add(name, f"{proven.size:,}", f"{proven.mean():.1%}", *map(duration, (ours, theirs)), times(ratios[-1]))
    table.add("Geometric mean", "", "", "", "", mean_times(ratios))
    return table


def references(*folders):
    """The name, model and lowest known energy of each file in these folders."""
    for name, known in json.loads((DATA / "reference.json").read_text()).items():
        if name.startswith(folders):
            kind = {"txt": "maxcut", "sparse": "biqmac"}.get(name.rpartition(".")[2])
            model = mg.read(DATA / name, kind, maximize=".qubo" in name)
            yield name.split("/")[1], model, -known["value"] if known["kind"].startswith("max") else known["value"]


def anneal_table():
    table = Table(
        "Annealing with the default effort, on one thread",
        ["Model", "Sites", "Best known", "Energy", "Excess", "Within 0.5% after", "Ends after"],
    )
    curvature = ((f"Curvature {k}", problems.stenosis(k), best) for k, best in problems.STENOSIS_BEST.items())
    for name, model, best in (*references("qubo", "maxcut"), *curvature):
        start, result = time.perf_counter(), mg.minimize(model, Anneal())
        seconds, excess = time.perf_counter() - start, (result.energy - best) / abs(best)
        near = next((duration(p.seconds) for p in result.history if p.energy <= best + 0.005 * abs(best)), "never")
        table.add(
            name, f"{model.topology.size:,}", best, round(result.energy, 2), f"{excess:.2%}", near, duration(seconds)
        )
    return table


def elimination_table():
    table = Table("Elimination, on one thread", ["Model", "Sites", "Labels", "Optimum", "Time"])
    for name, model, best in references("uai"):
        ((seconds, obstacle),) = race(lambda model=model: Elimination().obstacle(model), rounds=2)
        if obstacle:
            table.add(name, model.topology.size, model.n_labels, "too wide", duration(seconds))
            continue
        ((seconds, result),) = race(lambda model=model: mg.minimize(model, Elimination()), rounds=2)
        assert abs(result.energy - best) < 1e-3, name
        table.add(name, model.topology.size, model.n_labels, round(result.energy, 4), duration(seconds))
    return table


def tables():
    yield roof_table()
    yield anneal_table()
    yield elimination_table()
