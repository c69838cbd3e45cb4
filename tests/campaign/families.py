"""The families of cases, and each one's share of a campaign.

A family is a function of a random generator. It fails by raising, and returns "refused" if the library rightly
declined the case, or "skipped" if a peer is missing or gave no answer.
"""

import warnings
import zlib
from functools import partial

import numpy as np

from minergy.solvers import SOLVERS
from tests.campaign import kinds, multicuts, networks, parametric, proofs, rivals, set_functions, solvers

FAMILIES = {
    **{f"small/{name}": (partial(solvers.small, name), 240) for name in SOLVERS},
    **{f"larger/{name}": (partial(solvers.larger, name), 7) for name in SOLVERS},
    **{f"kind/{kind}": (partial(kinds.small, kind), 100 if "swamped-" in kind else 300) for kind in kinds.KINDS},
    **{f"proof/{name}": (partial(proofs.stopped_and_not, name), 20) for name in ("auto", "combilp")},
    "mixed-sizes": (kinds.mixed_sizes, 60),
    "decoys": (kinds.decoys, 30),
    "near-ties": (partial(kinds.mixed_sizes, is_tied=True), 60),
    "near-ties/decoys": (partial(kinds.decoys, is_tied=True), 60),
    "surfaces": (kinds.surfaces, 100),
    "min-marginals": (kinds.min_marginals, 200),
    "multicut": (multicuts.small, 300),
    "threads": (solvers.threaded, 2),
    "many": (solvers.many, 100),
    "network/small": (networks.small, 1200),
    "network/grid": (partial(networks.larger, False), 150),
    "network/graph": (partial(networks.larger, True), 250),
    "network/threads": (networks.threaded, 2),
    "parametric/small": (parametric.small, 500),
    "parametric/larger": (parametric.larger, 40),
    "total-variation": (parametric.total_variation, 300),
    "submodular": (set_functions.small, 340),
    "peer/pymaxflow": (partial(rivals.max_flow, "maxflow"), 50),
    "peer/ortools": (partial(rivals.max_flow, "ortools"), 50),
    "peer/scipy": (partial(rivals.max_flow, "scipy"), 50),
    "peer/thinqpbo": (rivals.roof_duality, 30),
    "peer/toulbar2": (rivals.optimum, 20),
}


def schedule(names, cases, first_seed):
    """(family, seed) for so many cases, interleaved so that a run cut short has seen all families."""
    shares = np.cumsum([0] + [FAMILIES[name][1] for name in names])
    counts = np.diff(cases * shares // shares[-1]).tolist()
    turns = sorted((k / count, name, k) for name, count in zip(names, counts, strict=True) for k in range(count))
    return [(name, first_seed + k) for _, name, k in turns]


def run_case(name, seed):
    """Run one case. A warning from the library is a failure."""
    with warnings.catch_warnings():
        warnings.filterwarnings("error", module="minergy")
        return FAMILIES[name][0](np.random.default_rng([seed, zlib.crc32(name.encode())]))
