"""Exact search confined to where the relaxation is loose (Dense-CombiLP: Haller, Swoboda and Savchynskyy, 2018).

Problem: minimise the slack of an energy, given a labelling that has none in most terms.

The sites of the terms that do have slack are *open*, and each connected set of them is a *piece*. A piece has all
terms that touch it. In those, its neighbours take whichever label is cheapest, and each of its own sites has one
class for all of its unlikely labels. That can only make labellings cheaper, and no term is negative or in two pieces.

Invariant: the pieces' bounds add up to a bound on the slack.

Where a piece finds something cheaper than the labelling, either that holds in the whole energy and is kept, or the
piece grows there. It also grows where its converged relaxation mixes in merged labels or border sites. When no piece
can undercut the labelling, it is optimal.
"""

import math
from collections.abc import Callable, Generator

import numpy as np

from minergy._arrays import Array
from minergy._memory import Reservation
from minergy._run import Run
from minergy.model.factor_graph.crossover import absorb
from minergy.model.factor_graph.scopes import grouped
from minergy.model.factor_graph.tables import Lists, cost_of, group, owners, picked
from minergy.solvers.combilp.merging import assemble, class_counts, merged_unary, table_sizes
from minergy.solvers.combilp.piece import CALL, Piece, Work
from minergy.solvers.combilp.slack import Slack

SHORTLIST = 3
"""The labels that an open site has at first, beside its present one and the class of all others."""
TURN = 500
"""The work that a piece gets in one round, per entry of its tables."""
LEAK = 0.05
"""A piece grows unsolved if this share of what its relaxation mixes are merged labels, or sites at its border."""
SLICE, BATCH = 40 * CALL, 8
"""The work of one piece between two pauses, and the least number of pieces that take turns in that time."""


class TooLoose(Exception):
    """The pieces have outgrown the limit that they were given."""


class Patch:
    """A piece and its place in the whole.

    Attributes
    ----------
    sites : its open sites, in rising order.
    variables : those that the piece has a variable for.
    classes : the class of each label of each of those.
    labels, mixed : for each class of the piece, its most likely label, and whether it has others too.
    constant : what every labelling pays beside the piece's tables.
    is_stale : whether it has to be made anew.
    """

    def __init__(self, sites: Array, variables: Array, classes: Lists, beliefs: Array, constant: float) -> None:
        self.sites, self.variables, self.classes, self.constant = sites, variables, classes, constant
        owner, kept = owners(classes.first), np.flatnonzero(classes.items >= 0)
        kept = kept[np.lexsort((beliefs[kept], classes.items[kept], owner[kept]))]
        keys = owner[kept] * len(owner) + classes.items[kept]
        _, leaders, members = np.unique(keys, return_index=True, return_counts=True)
        self.labels, self.mixed = (kept - classes.first[owner[kept]])[leaders], members > 1
        self.is_stale = False

    def start(self, piece: Piece, search: Work, memory: Reservation) -> None:
        """Give it its piece, the work that solves that, and the reservation for both."""
        self.piece, self._search, self._memory, self.allowed, self._has_ended = piece, search, memory, 0.0, False

    def choices(self, labels: Array) -> Array:
        """A labelling of the whole as one of the piece."""
        choices: Array = self.classes.items[self.classes.first[:-1] + labels[self.variables]]
        return choices

    @property
    def is_busy(self) -> bool:
        """Whether it has work left in this round. A new `support` ends its turn, since it may have to grow."""
        return not self._has_ended and self.piece.work < self.allowed and self.piece.support is None

    def advance(self) -> None:
        """Work until the next pause."""
        stop = self.piece.work + SLICE
        for _ in range(4):
            if self.is_busy and self.piece.work < stop:
                self._has_ended = next(self._search, True) is not None


class Confinement:
    """Minimises a `Slack` to within `tolerance`, starting from `labels`, which must be feasible.

    `solve` gives the work that finishes a piece. With more than `most_entries` in the pieces, `TooLoose` is raised.

    Attributes
    ----------
    labels, cost : the best labelling so far, and its slack. The array is replaced, never changed.
    bound : a lower bound on the slack. It never falls.
    work : about how many table entries have been visited.
    """

    def __init__(
        self,
        slack: Slack,
        labels: Array,
        tolerance: float,
        solve: Callable[[Piece], Work],
        run: Run,
        most_entries: float = math.inf,
    ) -> None:
        self.slack, self.labels, self.tolerance, self.solve, self.run = slack, labels, tolerance, solve, run
        self.most_entries, self.bound, self.cost, self.work = most_entries, 0.0, math.inf, 0.0
        self.patches: list[Patch] = []
        self._open, self._shortlist = np.zeros(len(labels), bool), np.full(len(labels), SHORTLIST)

    @property
    def finished(self) -> bool:
        """Whether the labelling is optimal, to the tolerance."""
        return self.cost - self.bound <= self.tolerance

    def rounds(self) -> Generator[bool | None, None, None]:
        """Search until the labelling is optimal. Yields None as a pause, and True at the end of each round."""
        yield from self._load()
        if self.finished:
            yield True
        while not self.finished and self.cost < 2**52:
            self._open_what_has_slack()
            yield from self._make_pieces()
            yield from self._advance_pieces()
            self.bound = max(self.bound, self._present_bound())
            yield from self._take_answers()
            yield True

    @property
    def gap_outside(self) -> float:
        """The most that a labelling as good as the best can pay in the terms that are in no piece."""
        return self.cost - self._present_bound()

    def untouched(self) -> Array:
        """True at the sites that have no term in a piece."""
        untouched = np.ones(len(self.labels), bool)
        untouched[self._around(np.flatnonzero(self._open))] = False
        return untouched

    def _present_bound(self) -> float:
        return sum(patch.constant + patch.piece.bound for patch in self.patches)

    def _load(self) -> Work:
        scopes = self.slack.scopes
        first, places = yield from grouped(scopes.items, len(self.labels))
        self._terms_at = Lists(first, owners(scopes.first)[places])
        self._term_slack = np.empty(len(scopes.first) - 1)
        for terms in np.array_split(np.arange(len(self._term_slack)), len(self._term_slack) // 2**17 + 1):
            self._term_slack[terms] = self.slack.costs(terms, self.labels)
            yield
        self._site_slack = self._own_costs(np.arange(len(self.labels)), self.labels)
        self.cost = float(self._site_slack.sum() + self._term_slack.sum())

    def _own_costs(self, sites: Array, labels: Array) -> Array:
        costs: Array = self.slack.unary.items[self.slack.unary.first[sites] + labels[sites]]
        return costs

    def _terms_of(self, sites: Array) -> Array:
        return np.unique(picked(self._terms_at, sites).items)

    def _around(self, sites: Array) -> Array:
        """These sites and all that share a term with them."""
        return np.union1d(sites, picked(self.slack.scopes, self._terms_of(sites)).items)

    def _open_what_has_slack(self) -> None:
        """Open sites until the labelling's slack outside the pieces is at most a quarter of the tolerance."""
        sites, terms = np.flatnonzero((self._site_slack > 0) & ~self._open), np.flatnonzero(self._term_slack > 0)
        scopes = picked(self.slack.scopes, terms)
        terms = terms[~np.logical_and.reduceat(self._open[scopes.items], scopes.first[:-1])]
        amounts = np.append(self._site_slack[sites], self._term_slack[terms])
        order = np.argsort(amounts, kind="stable")
        loose = order[np.cumsum(amounts[order]) > self.tolerance / 4]
        self._open[sites[loose[loose < len(sites)]]] = True
        self._open[picked(self.slack.scopes, terms[loose[loose >= len(sites)] - len(sites)]).items] = True

    def _components(self, sites: Array) -> tuple[int, Array, Array, Array]:
        """How many connected sets these sites form, the set of each, their terms, and the set of each of those."""
        from scipy.sparse import csr_array
        from scipy.sparse.csgraph import connected_components

        first, touched = picked(self._terms_at, sites)
        terms, places = np.unique(touched, return_inverse=True)
        size, ends = len(sites) + len(terms), np.append(first, np.full(len(terms), first[-1]))
        links = np.ones(len(places)), (len(sites) + places).astype(np.int32), ends.astype(np.int32)
        count, component = connected_components(csr_array(links, (size, size)), directed=False)
        return count, component[: len(sites)], terms, component[len(sites) :]

    def _make_pieces(self) -> Work:
        """Give each connected set of open sites a piece. It keeps its old ones while any of them is still at work."""
        sites = np.flatnonzero(self._open)
        count, component, _, _ = self._components(sites)
        inside: list[list[Patch]] = [[] for _ in range(count)]
        for patch in self.patches:
            inside[component[np.searchsorted(sites, patch.sites[0])]].append(patch)
        first, members = group(component, count)
        self.patches = []
        self.work += 4 * CALL + 200 * len(sites) + len(self._term_slack)
        for k in range(count):
            own, old, inside[k] = sites[members[first[k] : first[k + 1]]], inside[k], []
            is_unchanged = len(old) == 1 and len(old[0].sites) == len(own) and not old[0].is_stale
            if is_unchanged or not all(patch.is_stale or patch.piece.finished for patch in old):
                self.patches += old
            else:
                self.patches.append((yield from self._new_patch(own)))
                yield

    def _new_patch(self, sites: Array) -> Generator[None, None, Patch]:
        slack, terms = self.slack, self._terms_of(sites)
        first, items = picked(slack.scopes, terms)
        members = np.union1d(sites, items)
        scopes, is_own = Lists(first, np.searchsorted(members, items)), np.isin(members, sites, assume_unique=True)
        beliefs = picked(Lists(slack.unary.first, slack.beliefs), members)
        classes = self._classes(members, is_own, beliefs)
        entries = int(table_sizes(scopes, class_counts(classes)).sum())
        if entries > self.most_entries:
            raise TooLoose
        memory = self.run.reserve(48 * entries + 80 * len(beliefs.items) + 200 * len(items), "the confined search")
        own = np.where(np.repeat(is_own, np.diff(beliefs.first)), picked(slack.unary, members).items, 0)
        merged = assemble(merged_unary(own, classes), scopes, (yield from slack.merged(terms, scopes, classes)))
        kept = merged.variables
        patch = Patch(sites, members[kept], picked(classes, kept), picked(beliefs, kept).items, merged.constant)
        share = 0.75 * self.tolerance * len(sites) / len(self.labels)
        piece = Piece(merged.tables, patch.choices(self.labels), share, self.run.on_one_thread())
        patch.start(piece, self.solve(piece), memory)
        memory.resize(8 * entries + 16 * len(beliefs.items) + 40 * len(items))
        self.work += 6 * CALL + 30 * len(beliefs.items) + 4 * entries
        return patch

    def _classes(self, members: Array, is_own: Array, beliefs: Lists) -> Lists:
        """The present label and the shortlist of an open site stay apart. Labels dearer than the best are left out."""
        first, owner = beliefs.first, owners(beliefs.first)
        values = beliefs.items.copy()
        values[first[:-1] + self.labels[members]] = -np.inf
        classes = np.where(values <= self.cost, 0, -1)
        apart = np.flatnonzero((classes == 0) & is_own[owner])
        apart = apart[np.lexsort((values[apart], owner[apart]))]
        ranks = np.arange(len(apart)) - np.searchsorted(owner[apart], owner[apart])
        classes[apart] = np.minimum(ranks, self._shortlist[members][owner[apart]])
        return Lists(first, classes)

    def _advance_pieces(self) -> Work:
        """One turn for each piece, side by side."""
        for patch in self.patches:
            patch.allowed = patch.piece.work + max(TURN * patch.piece.entries, 200 * CALL) * (not patch.is_stale)
        while busy := [patch for patch in self.patches if patch.is_busy]:
            for start in range(0, len(busy), step := max(self.run.threads, BATCH)):
                some = busy[start : start + step]
                self.work -= sum(patch.piece.work for patch in some)
                self.run.map(Patch.advance, some, 100 * min(patch.piece.entries for patch in some))
                self.work += sum(patch.piece.work for patch in some)
                yield

    def _take_answers(self) -> Work:
        """Keep what the pieces have gained in truth, and grow those that are held back by what they leave out."""
        trial, ripe, doubts = self.labels.copy(), [], []
        for patch in self.patches:
            piece, present = patch.piece, patch.choices(self.labels)
            if piece.support is not None and not piece.finished:
                piece.support[piece.first[:-1] + present] = False
                variables = patch.variables[owners(piece.first)]
                doubts.append((patch, np.unique(variables[piece.support]), variables[piece.support & patch.mixed]))
            piece.support = None
            if patch.is_stale or (gain := cost_of(piece.tables, present) - piece.cost) <= 0:
                continue
            choices = piece.choices.copy()
            absorb(piece.tables, choices, present)  # ties are no reason to grow
            changed = np.flatnonzero(choices != present)
            chosen = piece.first[changed] + choices[changed]
            trial[patch.variables[changed]] = patch.labels[chosen]
            # Growing starts the piece afresh, which is worth it once that stands for most of its gap.
            if piece.finished or gain >= piece.gap:
                ripe.append((patch, patch.variables[changed], patch.mixed[chosen]))
            yield
        self.keep_gains(trial)
        for patch, changed, mixed in ripe:
            failed = self.labels[changed] != trial[changed]
            if failed.any() or mixed.any():
                self._grow(patch, changed[failed], changed[mixed])
                yield
        for patch, doubtful, mixed in doubts:
            if not patch.is_stale and len(mixed) + len(self._at_border(patch, doubtful)) > LEAK * len(doubtful):
                self._grow(patch, doubtful, mixed)
                yield

    def keep_gains(self, trial: Array) -> None:
        """Take each connected set of changes that lowers the slack."""
        if not len(changed := np.flatnonzero(trial != self.labels)):
            return
        count, of_site, terms, of_term = self._components(changed)
        own, joint = self._own_costs(changed, trial), self.slack.costs(terms, trial)
        change = np.bincount(of_site, own - self._site_slack[changed], count)
        gains = change + np.bincount(of_term, joint - self._term_slack[terms], count) < 0
        if not len(sites := changed[gains[of_site]]):
            return
        self.labels = self.labels.copy()
        self.labels[sites], self._site_slack[sites] = trial[sites], own[gains[of_site]]
        self._term_slack[terms[gains[of_term]]] = joint[gains[of_term]]
        self.cost = float(self._site_slack.sum() + self._term_slack.sum())

    def _at_border(self, patch: Patch, sites: Array) -> Array:
        """Those of these sites that share a term with one outside the patch."""
        outside = np.setdiff1d(self._around(sites), patch.sites, assume_unique=True)
        return np.intersect1d(sites, self._around(outside), assume_unique=True)

    def _grow(self, patch: Patch, failed: Array, mixed: Array) -> None:
        """Lengthen the shortlists around classes that were chosen, and open rings of sites around failed changes."""
        patch.is_stale = True
        near = self._around(self._around(mixed))
        self._shortlist[near] = np.minimum(2 * self._shortlist[near], np.diff(self.slack.unary.first)[near])
        reached, opened, before = self._at_border(patch, failed), 0, -1
        wanted = min(len(failed), 4 * len(reached))
        while opened < wanted and len(reached) > before and len(reached) < 8 * len(failed):
            before, reached = len(reached), self._around(reached)
            opened = int(np.count_nonzero(~self._open[reached]))
        self._open[reached] = True
