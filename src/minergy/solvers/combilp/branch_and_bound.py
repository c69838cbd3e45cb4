"""The exact solver for one piece: elimination and message passing, and then two searches in turns.

One is AND/OR search, which suits graphs of moderate width. The other suits a relaxation that is nearly tight: it adds
cycles, confines the search once more, and then branches with messages at every node.
"""

import math
from collections.abc import Callable
from contextlib import suppress

from minergy.solvers.combilp.all_faces import tighten_all_faces
from minergy.solvers.combilp.best_first import BestFirst
from minergy.solvers.combilp.confinement import Confinement, TooLoose
from minergy.solvers.combilp.persistency import remove_labels
from minergy.solvers.combilp.piece import CALL, Piece, Work
from minergy.solvers.combilp.slack import TableSlack
from minergy.solvers.combilp.tree_search import TreeSearch

HEAD_START = 400 * CALL
"""AND/OR search gets so much work on a whole model before the other begins, since it mostly needs no more."""


def solve(piece: Piece, is_whole: bool = False) -> Work:
    """Work until the piece is finished. One that `is_whole` has not come from a confined search."""
    yield from _in_order(piece, Piece.eliminate, Piece.relax, tighten_all_faces)
    if not piece.finished:
        stages = *[_confine] * is_whole, Piece.tighten, remove_labels, Piece.eliminate, _confine, _branch
        yield from _in_turns(
            piece, TreeSearch(piece, is_whole).steps(), _in_order(piece, *stages), HEAD_START * is_whole
        )


def _in_order(piece: Piece, *stages: Callable[[Piece], Work]) -> Work:
    for stage in stages:
        if not piece.finished:
            yield from stage(piece)


def _in_turns(piece: Piece, first: Work, second: Work, head_start: float) -> Work:
    """Share the work equally. Which search suits a piece cannot be told beforehand."""
    spent = {first: -head_start, second: 0.0}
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
