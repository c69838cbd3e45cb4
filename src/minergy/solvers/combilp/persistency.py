"""Removal of labels by maximum persistency (Shekhovtsov, Swoboda and Savchynskyy, 2015).

Problem: find labels that an optimum does without, although the gap is too wide to rule them out.

Let f replace each *suspect* label by the best labelling's, and leave the others alone. If E(x) - E(f(x)) is never
negative, some optimum has no suspect. That difference is an energy on the same tables, so message passing can bound it.
At first all labels are suspects. While the bound is negative, those that keep it down are cleared.

Invariant: nothing is removed before the bound has reached zero, less a part of the tolerance that the piece then owes.
"""

import numpy as np

from minergy._arrays import Array
from minergy.model.factor_graph.tables import owners
from minergy.solvers.combilp.piece import CALL, Piece, Work
from minergy.solvers.messages.cluster_tables import ClusterTables
from minergy.solvers.messages.srmp import CEILING, FORBIDDEN, TOTAL

ITERATIONS = 5
"""Iterations between two clearings."""
SHARE, LEAST_WORK = 0.25, 200 * CALL
"""It gives up when it has added this share to the piece's work, and has done the least."""
MOST_ENTRIES = 2**19
"""Larger pieces need more clearings than that work allows, and keep nine in ten of their labels in the end."""


def remove_labels(piece: Piece) -> Work:
    """Take labels out of `piece.alive`, and forbid them in its clusters. The piece must have been relaxed."""
    if len(piece.clusters.g.entries) > MOST_ENTRIES:
        return
    if (piece.cost - piece.clusters.total + 1) * len(piece.clusters.scopes) >= 2**59:  # the sums could overflow
        return
    g, count, choices = piece.clusters.g, len(piece.alive), piece.choices
    with piece.run.reserve(12 * g.entries.nbytes, "the removal of labels"):
        saved = g.entries.copy(), g.tally.copy()
        # Capping the entries just above the gap changes no optimum, and keeps the differences finite.
        costs = np.minimum(g.entries, int(piece.cost) - piece.clusters.total + 1)
        suspects = piece.alive.copy()
        suspects[piece.first[:-1] + choices] = False
        g.entries[:], g.tally[TOTAL], g.tally[CEILING] = costs, 0, FORBIDDEN // 2
        g.entries[:count][~piece.alive] = FORBIDDEN
        subtracted = np.zeros_like(costs)
        stop = piece.work + max(SHARE * piece.work, LEAST_WORK)
        while piece.work < stop and suspects.any():
            mapped = costs[_mapped_entries(piece.clusters, suspects, choices)]
            _add(piece.clusters, subtracted - mapped)
            subtracted, piece.work = mapped, piece.work + 4 * CALL + 20 * len(costs)
            yield
            beliefs = yield from piece.iterate(piece.clusters, ITERATIONS)
            if -piece.clusters.total <= piece.tolerance / 4:
                piece.forbid(suspects, max(-piece.clusters.total, 0))
                break
            suspects &= piece.excess(beliefs) > 0
        g.entries[:], g.tally[:] = saved
        g.entries[:count][~piece.alive] = FORBIDDEN


def _mapped_entries(clusters: ClusterTables, suspects: Array, choices: Array) -> Array:
    """For each entry, the one that it becomes when its suspect labels are replaced by `choices`."""
    (first, members), starts, sizes = clusters.scopes.lists, clusters.g.starts, clusters.sizes
    places, tables = np.arange(starts[-1]), owners(starts)
    at, rest, strides, axis = places.copy(), places - starts[tables], np.ones_like(places), first[tables + 1] - 1
    while len(at):
        variables = members[axis]
        rest, labels = np.divmod(rest, sizes[variables])
        places[at] += suspects[starts[variables] + labels] * (choices[variables] - labels) * strides
        more = axis > first[tables]
        at, rest, strides, axis, tables = (x[more] for x in (at, rest, strides * sizes[variables], axis - 1, tables))
    return places


def _add(clusters: ClusterTables, change: Array) -> None:
    """Add to the entries, which keeps what the messages have done, and make each table's minimum 0 again."""
    g = clusters.g
    is_allowed = g.entries < FORBIDDEN
    g.entries[is_allowed] += change[is_allowed]
    lows = np.minimum.reduceat(g.entries, g.starts[:-1])
    g.entries[is_allowed] -= np.repeat(lows, np.diff(g.starts))[is_allowed]
    g.tally[TOTAL] += lows.sum()
