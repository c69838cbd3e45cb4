"""The exact solver for one piece: elimination and message passing, and then several searches in turns.

AND/OR search suits graphs of moderate width, and soft consistency suits many labels. The last suits a relaxation that
is nearly tight: it adds cycles, confines the search once more, and then branches with messages at every node.
"""

import math
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from minergy.solvers.combilp.all_faces import tighten_all_faces
from minergy.solvers.combilp.best_first import BestFirst
from minergy.solvers.combilp.confinement import Confinement, TooLoose
from minergy.solvers.combilp.deepening import PairSearch, TreeSearch
from minergy.solvers.combilp.persistency import remove_labels
from minergy.solvers.combilp.piece import CALL, Piece, Work
from minergy.solvers.combilp.slack import TableSlack

HEAD_START = 400 * CALL
"""On a whole model, a compiled search gets so much work before the stages go on, since it mostly needs no more."""
MANY_LABELS = 4
"""With fewer to a variable, AND/OR search is faster than soft consistency."""


def solve(piece: Piece, is_whole: bool = False) -> Work:
    """Work until the piece is finished. One that `is_whole` has not come from a confined search."""
    yield from _in_order(piece, Piece.eliminate, Piece.relax, tighten_all_faces)
    if not piece.finished:
        stages = *[_confine] * is_whole, Piece.tighten, remove_labels, Piece.eliminate, _confine, _branch
        yield from _in_turns(piece, _compiled_searches(piece, is_whole) | {_in_order(piece, *stages): 0})


def _compiled_searches(piece: Piece, is_whole: bool) -> dict[Work, float]:
    """Those that suit the piece, each with its head start. They have taken their copies of the relaxation."""
    searches: dict[Work, float] = {TreeSearch(piece, is_whole).steps(): HEAD_START * is_whole}
    counts, is_pairwise = piece.counts(piece.alive), np.diff(piece.clusters.scopes.lists.first).max() <= 2
    if is_pairwise and counts[counts > 1].sum() > MANY_LABELS * np.count_nonzero(counts > 1):
        searches[PairSearch(piece, is_whole).steps()] = HEAD_START * is_whole
    for search in searches:
        next(search, None)
    return searches


def _in_order(piece: Piece, *stages: Callable[[Piece], Work]) -> Work:
    for stage in stages:
        if not piece.finished:
            yield from stage(piece)


def _in_turns(piece: Piece, head_starts: dict[Work, float]) -> Work:
    """Share the work equally. Which search suits a piece cannot be told beforehand."""
    spent = {search: -work for search, work in head_starts.items()}
    while spent and not piece.finished:
        search, before = min(spent, key=spent.__getitem__), piece.work
        if next(search, True):
            del spent[search]
        else:
            spent[search] += piece.work - before + CALL / 100
        yield


def _confine(piece: Piece) -> Work:
    """Split off the parts where the relaxation is still loose, unless one of them is over half of the whole."""
    if piece.cost == math.inf:
        return
    slack, work = TableSlack(), 0.0
    with piece.run.reserve(40 * len(piece.clusters.g.entries), "the confined search"), suppress(TooLoose):
        yield from slack.load(piece.clusters)
        most = len(piece.clusters.g.entries) / 2
        search = Confinement(slack, piece.choices, piece.tolerance / 2, solve, piece.run, most)
        for news in search.rounds():
            piece.work, work = piece.work + search.work - work, search.work
            if news:
                piece.offer(search.labels)
                piece.raise_bound(slack.total + search.bound)
            if piece.finished:
                return
            yield


def _branch(piece: Piece) -> Work:
    return BestFirst(piece).steps()
