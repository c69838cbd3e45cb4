"""Tightening with all faces at once, for pieces of pictures.

Where many labels are nearly tied, few cycles are frustrated on their own, and explicit triangles are too large. Yet
the relaxation in which every face agrees on a joint labelling is then mostly tight.
"""

import math
from contextlib import suppress

import numpy as np

from minergy.errors import TooLargeError
from minergy.solvers.combilp.merging import restricted
from minergy.solvers.combilp.piece import CALL, ROUND, Piece, Work
from minergy.solvers.messages.faces import Faces, find_faces

FEW_FACES = 64
"""With fewer, the other stages are as quick."""


def tighten_all_faces(piece: Piece) -> Work:
    """Pass messages on the living labels, until the bound is still."""
    alive = piece.alive.copy()
    if piece.cost == math.inf or len(piece.sizes) < FEW_FACES or not piece.counts(alive).all():
        return
    with suppress(TooLargeError), piece.run.reserve(40 * piece.entries, "message passing on faces"):
        tables, constant, variables = restricted(piece.tables, alive)
        piece.work += 4 * CALL + piece.entries + 1000 * len(variables)
        if constant >= piece.cost or len(variables) < FEW_FACES:
            return
        cycles = yield from find_faces(len(variables), tables.scopes)
        if cycles is None or len(cycles.first) <= FEW_FACES:
            return
        faces, bounds = Faces(tables, cycles, piece.run), [piece.bound]
        yield from faces.load(piece.cost - constant + 1)
        labels = np.flatnonzero(alive & np.repeat(piece.counts(alive) > 1, piece.sizes))
        beliefs = np.where(alive, constant, np.inf)
        while not piece.finished and _is_rising(bounds, piece.gap):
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
                yield from piece.search_near(beliefs)
            bounds.append(piece.bound)
        piece.support = piece.excess(beliefs) <= piece.gap / len(variables)
        yield  # a confined search may now prefer to grow the piece


def _is_rising(bounds: list[float], gap: float) -> bool:
    """Whether the last round, and the later half of all, have both closed a fair share of the gap."""
    return len(bounds) < 3 or (
        bounds[-1] - bounds[-2] > gap / 1000 and bounds[-1] - bounds[len(bounds) // 2] > gap / 50
    )
