"""The shapes of anatomy as terms: gaps between heights, nested and separate classes, stars, and connected classes.

Li, Wu, Chen and Sonka, "Optimal surface segmentation in volumetric images", 2006; Delong and Boykov, "Globally optimal
segmentation of multi-region objects", 2009; Veksler, "Star shape prior for graph-cut image segmentation", 2008.
"""

import math
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from minergy._arrays import Array, Number, as_indices, as_numbers, check_shape, frozen, refuse
from minergy.errors import InfeasibleError, InputError, TooLargeError
from minergy.model.terms.implications import Implications, Link, Rise, Rule, Sets, Shape, is_among
from minergy.topology import Grid, Topology

MOST_LINKS = 20_000
"""The most sites within a margin of one site."""
_LARGEST = 2**31


def _classes(labels: ArrayLike, name: str) -> Array:
    given = list(labels) if isinstance(labels, (set, frozenset)) else labels
    classes = np.unique(as_indices(given, name, 0, _LARGEST)).astype(np.int64)
    if not classes.size:
        raise InputError(f"{name} is empty; give a label, or several that count as one class")
    return frozen(classes)


def _check_classes(term: Shape, n_labels: int, *classes: Array) -> None:
    if (highest := max(int(labels[-1]) for labels in classes)) >= n_labels:
        raise InputError(f"a {type(term).__name__} term names label {highest}; the model has only {n_labels} labels")


def _check_grid(grid: Grid) -> None:
    if not isinstance(grid, Grid):
        raise InputError(f"grid is a {type(grid).__name__}; pass the model's Grid")


def _check_same_grid(term: Shape, own: Grid, topology: Topology) -> None:
    if not (isinstance(topology, Grid) and (topology.shape, topology.spacing) == (own.shape, own.spacing)):
        raise InputError(
            f"a {type(term).__name__} term is for shape {own.shape} and spacing {own.spacing}; "
            "make it from the model's own grid"
        )


def members(classes: Array, n_labels: int) -> Array:
    """A set of labels as one boolean per label."""
    return np.isin(np.arange(n_labels), classes)


class Gap(Implications):
    """Bounds on the label at p + offset minus the label at p, for labels that are heights.

    Parameters
    ----------
    offset : one whole number for each axis of the grid.
    least, most : the bounds, both included. Either may be infinite.
    where : true at the sites p to which this applies; all by default. An axis of length 1 stands for the whole axis.

    Examples
    --------
    >>> step = Gap([1], -1, 1)
    >>> step.value(np.array([3, 4, 4, 3])), step.value(np.array([3, 5, 4, 3]))
    (0, inf)
    """

    def __init__(
        self, offset: ArrayLike, least: float = -math.inf, most: float = math.inf, where: ArrayLike | None = None
    ) -> None:
        steps = as_indices(offset, "offset", -_LARGEST, _LARGEST)
        if steps.ndim != 1 or not steps.any():
            raise InputError(f"offset is {steps.tolist()}; it must be one number for each axis, and not all 0")
        for name, bound in (("least", least), ("most", most)):
            if not isinstance(bound, Real) or math.isnan(bound):
                raise InputError(f"{name} is {bound!r}; it must be a number of labels")
        self.offset, self.least, self.most = tuple(steps.tolist()), float(np.ceil(least)), float(np.floor(most))
        if self.least > self.most or self.least == math.inf or self.most == -math.inf:
            raise InfeasibleError(f"infeasible: no whole number lies from least = {least} to most = {most}")
        self.where = None if where is None else frozen(as_numbers(where, "where") != 0)

    def check(self, topology: Topology, n_labels: int) -> None:
        super().check(topology, n_labels)
        shape = topology.shape
        if len(self.offset) != len(shape):
            raise InputError(f"a Gap has offset {self.offset}; the grid has {len(shape)} axes")
        if self.where is not None and (
            self.where.ndim != len(shape) or any(m not in (1, n) for m, n in zip(self.where.shape, shape, strict=True))
        ):
            raise InputError(f"a Gap's where has shape {self.where.shape}; expected {shape}, or 1 along some axes")

    def rules(self, n_labels: int) -> list[Rule]:
        where = self.where
        for axis, step in enumerate(self.offset):
            if where is not None and where.shape[axis] > 1:
                where = np.roll(where, step, axis)  # what wraps around has no link anyway
        links = Link(self.offset, self.where), Link(tuple(-o for o in self.offset), where)
        return [
            Rule(Rise(int(min(rise, n_labels))), [link], f"the gap of {self.least:g} to {self.most:g}")
            for rise, link in zip((self.least, -self.most), links, strict=True)
            if rise > 1 - n_labels
        ]

    def __repr__(self) -> str:
        return f"Gap({self.offset}, {self.least:g}, {self.most:g})"


class _Margin(Implications):
    """A relation between two classes that holds between all sites within a distance of each other."""

    grid: Grid
    margin: float
    _links: list[Link]

    def __init__(self, grid: Grid, classes: dict[str, ArrayLike], margin: float) -> None:
        _check_grid(grid)
        self.classes = tuple(_classes(labels, name) for name, labels in classes.items())
        if (shared := np.intersect1d(self.classes[0], self.classes[1])).size:
            raise InputError(f"label {shared[0]} is in both {' and '.join(classes)}; they must be different classes")
        if not (isinstance(margin, Real) and 0 <= margin < math.inf):
            raise InputError(f"margin is {margin!r}; it must be a length in the units of spacing, 0 or more")
        self.grid, self.margin = grid, float(margin)
        self._links = [Link(tuple(offset)) for offset in _ball(grid, self.margin).tolist()]

    def check(self, topology: Topology, n_labels: int) -> None:
        _check_same_grid(self, self.grid, topology)
        _check_classes(self, n_labels, *self.classes)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.classes[0].tolist()}, {self.classes[1].tolist()}, margin={self.margin:g})"


def _ball(grid: Grid, radius: float) -> Array:
    """The offsets other than 0 that are no longer than `radius`, the longest first."""
    radius *= 1 + 1e-6  # spacings often come from float32
    reach = np.minimum(radius / np.array(grid.spacing), np.maximum(np.array(grid.shape) - 1, 0)).astype(np.int64)
    if math.prod((2 * reach + 1).tolist()) <= 8 * MOST_LINKS:
        offsets = np.indices(2 * reach + 1).reshape(grid.ndim, -1).T - reach
        lengths = np.linalg.norm(offsets * grid.spacing, axis=1)
        order = np.argsort(-lengths, kind="stable")[:-1]
        if len(ball := offsets[order[lengths[order] <= radius]]) <= MOST_LINKS:
            return np.asarray(ball)
    raise TooLargeError(
        f"a margin of {radius:.4g} at spacing {grid.spacing} covers over {MOST_LINKS:,} sites; it is a length in the "
        "units of spacing, so check that, or coarsen the image"
    )


class Nested(_Margin):
    """Every site within `margin` of the class `inner` belongs to it or to `outer`.

    The border of the grid or of its mask may cut through both.

    Parameters
    ----------
    grid : the model's grid.
    inner, outer : a label each, or several that count as one class.
    margin : a distance between the centres of sites, in the units of the grid's spacing.

    Examples
    --------
    >>> wall = Nested(Grid(5), inner=2, outer=1, margin=2)
    >>> wall.value(np.array([0, 1, 1, 2, 2])), wall.value(np.array([0, 0, 1, 2, 2]))
    (0, inf)
    """

    def __init__(self, grid: Grid, inner: ArrayLike, outer: ArrayLike, margin: float) -> None:
        super().__init__(grid, {"inner": inner, "outer": outer}, margin)

    def rules(self, n_labels: int) -> list[Rule]:
        inner, outer = (members(classes, n_labels) for classes in self.classes)
        return [Rule(Sets(inner, inner | outer), self._links, f"nesting with a margin of {self.margin:g}")]


class Apart(_Margin):
    """No site of the class `first` lies within `margin` of a site of the class `second`.

    Parameters
    ----------
    grid : the model's grid.
    first, second : a label each, or several that count as one class.
    margin : a distance between the centres of sites, in the units of the grid's spacing.

    Examples
    --------
    >>> Apart(Grid(4), 1, 2, margin=2).value(np.array([1, 0, 2, 2]))
    inf
    """

    def __init__(self, grid: Grid, first: ArrayLike, second: ArrayLike, margin: float) -> None:
        super().__init__(grid, {"first": first, "second": second}, margin)

    def rules(self, n_labels: int) -> list[Rule]:
        first, second = (members(classes, n_labels) for classes in self.classes)
        return [Rule(Sets(first, ~second), self._links, f"keeping {self.margin:g} apart")]


class Star(Implications):
    """If a site is in a class, so is its parent. `with_shapes` grows such a forest from strokes.

    Parameters
    ----------
    offsets : (K, ndim), the steps that lead to a parent.
    parents : for each site, the row of `offsets` that leads to its parent; -1 at a root.
    labels : the class: a label, or several.

    Examples
    --------
    >>> star = Star([[1], [-1]], [0, 0, -1, 1])
    >>> star.value(np.array([0, 1, 1, 1])), star.value(np.array([1, 0, 1, 1]))
    (0, inf)
    """

    def __init__(self, offsets: ArrayLike, parents: ArrayLike, labels: ArrayLike = 1) -> None:
        self.offsets = frozen(as_indices(offsets, "offsets", -_LARGEST, _LARGEST).astype(np.int64))
        if self.offsets.ndim != 2:
            raise InputError(f"offsets has shape {self.offsets.shape}; expected shape (K, ndim)")
        refuse(~self.offsets.any(axis=1), self.offsets, "offsets", "a site is not its own parent; mark a root with -1")
        self.parents = frozen(np.array(as_indices(parents, "parents", -1, len(self.offsets) - 1), order="C"))
        self.labels = _classes(labels, "labels")

    def check(self, topology: Topology, n_labels: int) -> None:
        super().check(topology, n_labels)
        check_shape(self.parents, "a Star's parents", topology.shape)
        check_shape(self.offsets, "a Star's offsets", (len(self.offsets), len(topology.shape)))
        _check_classes(self, n_labels, self.labels)

    def rules(self, n_labels: int) -> list[Rule]:
        inside = members(self.labels, n_labels)
        links = [Link(tuple(offset), self.parents == k) for k, offset in enumerate(self.offsets.tolist())]
        return [Rule(Sets(inside, inside), links, "the star")]

    def __repr__(self) -> str:
        return f"Star(labels {self.labels.tolist()}, {np.count_nonzero(self.parents < 0)} roots)"


class Connected(Shape):
    """Every connected part of a class holds one of the `roots`.

    Parameters
    ----------
    grid : the model's grid, whose edges say which sites touch.
    roots : true at the sites, such as strokes, from which the class may grow.
    labels : the class: a label, or several.

    Examples
    --------
    >>> rooted = Connected(Grid(4), [1, 0, 0, 0])
    >>> rooted.value(np.array([1, 1, 0, 0])), rooted.value(np.array([1, 1, 0, 1]))
    (0, inf)
    """

    def __init__(self, grid: Grid, roots: ArrayLike, labels: ArrayLike = 1) -> None:
        _check_grid(grid)
        marks = as_numbers(roots, "roots")
        check_shape(marks, "roots", grid.shape)
        refuse(marks != marks, marks, "roots", "it must be true or false")
        self.grid, self.roots, self.labels = grid, frozen(marks != 0), _classes(labels, "labels")

    def check(self, topology: Topology, n_labels: int) -> None:
        _check_same_grid(self, self.grid, topology)
        assert isinstance(topology, Grid)
        if not np.array_equal(topology.offsets, self.grid.offsets):
            raise InputError("a Connected term has other neighbours than the model; make it from the model's own grid")
        _check_classes(self, n_labels, self.labels)

    def inside(self, labels: Array) -> Array:
        """The sites of the class."""
        return is_among(labels, members(self.labels, int(labels.max(initial=0)) + 1))

    def strays(self, inside: Array) -> Array:
        """The sites of the parts of `inside` that hold no root."""
        parts = connected_parts(self.grid, inside)
        is_stray = np.ones(parts.max(initial=0) + 1, bool)
        is_stray[parts[self.roots]] = False
        return np.asarray(is_stray[parts] & inside)

    def value(self, labels: Array) -> Number:
        return math.inf if self.strays(self.inside(labels)).any() else 0

    def __repr__(self) -> str:
        return f"Connected(labels {self.labels.tolist()}, {np.count_nonzero(self.roots)} roots)"


def connected_parts(grid: Grid, inside: Array) -> Array:
    """A number from 1 for each connected part of `inside`, and 0 elsewhere."""
    from scipy import ndimage, sparse

    if abs(grid.offsets).max(initial=0) <= 1:
        structure = np.zeros((3,) * grid.ndim, bool)
        structure[*(1 + grid.offsets.T)] = structure[*(1 - grid.offsets.T)] = True
        return np.asarray(ndimage.label(inside, structure)[0])
    _, tails, heads = Grid(grid.shape, offsets=grid.offsets, mask=inside).edge_list()
    edges = sparse.coo_matrix((np.ones(len(tails), bool), (tails, heads)), (grid.size, grid.size))
    return np.where(inside, 1 + sparse.csgraph.connected_components(edges, False)[1].reshape(grid.shape), 0)
