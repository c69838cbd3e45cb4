"""Tightening with all faces at once, for pieces of pictures.

Where many labels are nearly tied, few cycles are frustrated on their own, and explicit triangles are too large. Yet
the relaxation in which every face agrees on a joint labelling is then mostly tight.
"""

import math

import numpy as np

from minergy.solvers.combilp.merging import restricted
from minergy.solvers.combilp.piece import CALL, ROUND, Piece, Work
from minergy.solvers.messages.faces import Faces, find_faces

FEW_FACES = 64
"""With fewer, the other stages are as quick."""


def tighten_all_faces(piece: Piece) -> Work:
    """Pass messages on the living labels, until the later half of all rounds closes less than a tenth of the gap."""
    alive = piece.alive.copy()
    if piece.cost == math.inf or len(piece.sizes) < FEW_FACES or not piece.counts(alive).all():
        return
    with piece.run.reserve(40 * piece.entries, "message passing on faces"):
        tables, constant, variables = restricted(piece.tables, alive)
        piece.work += 4 * CALL + piece.entries + 1000 * len(variables)
        if constant >= piece.cost or len(variables) < FEW_FACES:
            return
        cycles = yield from find_faces(len(variables), tables.scopes)
        if cycles is None or len(cycles.first) <= FEW_FACES:
            return
        faces, gaps = Faces(tables, cycles, piece.run), [piece.gap]
        yield from faces.load(piece.cost - constant + 1)
        labels = np.flatnonzero(alive & np.repeat(piece.counts(alive) > 1, piece.sizes))
        beliefs = np.where(alive, constant, np.inf)
        while not piece.finished and (len(gaps) < 4 or gaps[len(gaps) // 2] - gaps[-1] > gaps[-1] / 10):
            for _ in range(ROUND):
                yield from faces.iterate()
                piece.raise_bound(constant + faces.bound)
                piece.work += faces.effort + CALL // 10
                if faces.effort > 20 * CALL:
                    yield
            piece.offer_ranks(alive, variables, (yield from faces.choose()))
            beliefs[labels] = constant + faces.beliefs()
            piece.alive &= beliefs <= piece.cost
            yield from piece.eliminate()
            if not piece.finished:
                yield from piece._search_near(beliefs)
            gaps.append(piece.gap)
