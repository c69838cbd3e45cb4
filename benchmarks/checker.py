"""A second opinion on a proof: the bound that follows from its shifts and pieces, by plain NumPy and HiGHS.

The solver only supplies numbers. Whatever its shifts, pieces, classes and shares are, the result is a bound.
"""

import functools
import math
from fractions import Fraction

import numpy as np
from scipy import optimize, sparse

from minergy._finish import finish
from minergy._run import Run
from minergy.model.factor_graph.tables import FactorGraph, Lists, starts
from minergy.solvers.combilp.message_slack import MessageSlack
from minergy.solvers.combilp.solver import Proof
from minergy.solvers.messages.face_sweep import GROUP
from minergy.solvers.messages.faces import Faces, find_faces
from minergy.solvers.messages.trws import Relaxation

UNIT = 2**24


def certified_bound(model):
    """Let `combilp` prove a model, and return the bound that its certificate gives."""
    proof = Proof(relaxation := Relaxation(model, Run(1), spare=math.inf), None)
    next(None for _ in proof.steps() if proof.best.optimal)
    if model.rounded_up(relaxation.bound) >= proof.best.energy:
        slack, patches = MessageSlack(relaxation.state), []
        finish(slack.load(proof.best.labels.ravel().astype(np.int64), proof.best.energy))
    else:
        slack, patches = proof.search.slack, proof.search.patches
    return math.ceil(checked_bound(model, proof.best.energy, *certificate(slack, patches)) - 1e-6)


def certificate(slack, patches):
    """From a confined search: the scale, each edge's slot, ends and shifts, and each piece's classes by site."""
    edges, terms = slack._edges, slack._shifts
    early, late = (np.floor(x[edges.numbers] * np.float64(slack._shift_unit * slack.scale)) for x in terms)
    flipped = edges.flipped[:, None]
    shifts = np.where(flipped, late, early).astype(np.int64), np.where(flipped, early, late).astype(np.int64)
    pieces = []
    for patch in patches:
        classes = dict(zip(patch.variables.tolist(), patch.classes.items.reshape(-1, early.shape[1]), strict=True))
        pieces.append({p: classes.get(p, np.zeros(early.shape[1], int)) for p in patch.sites.tolist()})
    return int(slack.scale), edges.slots, shifts, pieces


def checked_bound(model, energy, scale, slots, shifts, pieces, most_entries=200_000):
    """For finite integer costs without masks, fixed labels or self-loops. `energy` is that of some labelling.

    HiGHS takes the pieces of up to `most_entries`.
    """
    tails, heads = model.topology.edge_ends(slots)
    assert sorted(slots) == sorted(model.topology.edge_list()[0])
    weights = np.broadcast_to(model.weights, model.topology.edge_shape).ravel()[slots].astype(np.int64)

    def tables(edges):
        own = scale * weights[edges, None, None] * model.pairs.tables_at(slots[edges]).astype(np.int64)
        return own + shifts[0][edges, :, None] + shifts[1][edges, None, :]

    unary = scale * model.unary.reshape(-1, model.n_labels).astype(np.int64)
    np.subtract.at(unary, tails, shifts[0])
    np.subtract.at(unary, heads, shifts[1])
    total = sum(unary.min(axis=1).tolist())
    unary -= unary.min(axis=1, keepdims=True)
    lows, beliefs = np.zeros(len(slots), np.int64), unary.copy()
    for edges in np.array_split(np.arange(len(slots)), len(slots) * model.n_labels**2 // 2**20 + 1):
        lows[edges] = (some := tables(edges)).min(axis=(1, 2))
        np.add.at(beliefs, tails[edges], some.min(axis=2) - lows[edges, None])
        np.add.at(beliefs, heads[edges], some.min(axis=1) - lows[edges, None])
    total += sum(lows.tolist())
    dear = beliefs > energy * scale - total  # no optimum has these labels

    bound, used = Fraction(total, scale), np.zeros(len(slots), bool)
    for piece in pieces:
        edges = np.flatnonzero(np.isin(tails, [*piece]) | np.isin(heads, [*piece]))
        assert not used[edges].any(), "two pieces share an edge"
        used[edges] = True

        def groups(site, piece=piece):
            classes = np.where(dear[site], -1, np.maximum(piece.get(site, 0), 0) + 0 * dear[site])
            classes[(piece.get(site, 0) < 0) & ~dear[site]] = classes.max() + 1
            return [np.flatnonzero(classes == k) for k in np.unique(classes[classes >= 0])]

        members = {p: groups(p) for p in {*piece, *tails[edges].tolist(), *heads[edges].tolist()}}
        own = {p: [unary[p, g].min() / scale * (p in piece) for g in each] for p, each in members.items()}
        joint = []
        for e in edges:
            table = tables(np.array([e]))[0] - lows[e]
            rows = np.array([table[g].min(axis=0) for g in members[tails[e]]])
            joint.append((tails[e], heads[e], np.array([rows[:, h].min(axis=1) for h in members[heads[e]]]).T / scale))
        if sum(table.size for *_, table in joint) > most_entries:
            bound += bound_by_faces(own, joint, energy - total // scale)
        else:
            bound += Fraction(integer_programme(own, joint).mip_dual_bound)
    assert len({p for piece in pieces for p in piece}) == sum(map(len, pieces)), "two pieces share a site"
    return bound


def _shares(own, joint, ceiling):
    """Ask the solver how much of each table goes to each of its sites and faces. Any answer will do."""
    parts = own, [np.array([p, q]) for p, q, _ in joint], [table for *_, table in joint]
    tables = FactorGraph(*(Lists(starts([x.size for x in part]), np.concatenate(part, axis=None)) for part in parts))
    cycles = finish(find_faces(len(own), tables.scopes))
    finish((faces := Faces(tables, cycles, Run(1))).load(ceiling))
    bounds = [-math.inf] * 20
    while len(bounds) < 1000 and not 0 <= faces.bound - bounds[-20] < UNIT / 1000:
        bounds.append(faces.bound)
        finish(faces.iterate())
    shares = np.split(faces.g.shares * faces.unit, faces.g.starts[1:-1])
    return shares, [cycle.tolist() for cycle in np.split(cycles.items, cycles.first[1:-1])]


def bound_by_faces(own, joint, ceiling):
    """For pieces too large for HiGHS: the sum of the minima of all sites, tables and faces, after moving shares."""

    def whole(costs):
        return np.floor(np.minimum(costs, ceiling) * UNIT)

    number = {site: k for k, site in enumerate(sorted(own))}
    own, joint = [whole(own[site]) for site in number], [(number[p], number[q], whole(x)) for p, q, x in joint]
    joint = sorted(((p, q, x) if p < q else (q, p, x.T) for p, q, x in joint), key=lambda edge: edge[:2])
    shares, cycles = _shares(own, joint, ceiling * UNIT)
    shares, table_of, total = iter(shares), {(p, q): table for p, q, table in joint}, 0
    for p, q, table in joint:
        for site, axis in ((p, 1), (q, 0)):
            own[site] += (share := next(shares)[: len(own[site])])
            table -= np.expand_dims(share, axis)
    for cycle in cycles:
        sides = []
        for p, q in zip(cycle, cycle[1:] + cycle[:1], strict=True):
            height, width = (table := table_of[min(p, q), max(p, q)]).shape
            table -= (share := next(shares).reshape(-1, -(-width // GROUP) * GROUP)[:height, :width])
            sides.append(share if p < q else share.T)
        path = functools.reduce(lambda a, b: (a[:, :, None] + b).min(axis=1), sides[:-1])
        total += int((path + sides[-1].T).min())
    return Fraction(total + sum(int(costs.min()) for costs in [*own, *(table for *_, table in joint)]), UNIT)


def integer_programme(own, joint):
    """HiGHS's minimum of costs per site, given by site, and of tables given as (site, site, table). inf forbids."""
    first = dict(zip(own, np.cumsum([0, *map(len, own.values())]), strict=False))
    costs = [cost for row in own.values() for cost in row]
    rows = [(first[p] + np.arange(len(row)), None) for p, row in own.items()]
    whole = len(costs)
    for p, q, table in joint:
        places = len(costs) + np.arange(table.size).reshape(table.shape)
        costs += table.ravel().tolist()
        rows += [(row, first[p] + a) for a, row in enumerate(places)]
        rows += [(column, first[q] + b) for b, column in enumerate(places.T)]
    cells = [(i, j, 1) for i, (row, _) in enumerate(rows) for j in row]
    cells += [(i, j, -1) for i, (_, j) in enumerate(rows) if j is not None]
    i, j, values = np.array(cells, np.int32).T
    sums, costs = [j is None for _, j in rows], np.array(costs, float)
    return optimize.milp(
        np.where(costs < np.inf, costs, 0),
        constraints=optimize.LinearConstraint(sparse.csr_array((values, (i, j))), sums, sums),
        integrality=np.arange(len(costs)) < whole,
        bounds=optimize.Bounds(0, costs < np.inf),
        options={"mip_rel_gap": 0, "time_limit": 300},
    )
