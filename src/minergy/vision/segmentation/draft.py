"""A Potts model of the part of an image, and of the classes, that a hint leaves in doubt."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from minergy._arrays import Array, integer_type
from minergy._memory import require_memory
from minergy.model import Model
from minergy.model.costs import read
from minergy.solvers import Result
from minergy.topology.base import Window
from minergy.vision.segmentation.domain import Domain
from minergy.vision.task import relabelled


class Draft(NamedTuple):
    """A model, and what further terms need to know about it. `whole()` gives that of all sites and classes.

    Attributes
    ----------
    model : covers `window`. Beyond that all sites have label 0, as have the window's sites next to them.
    nat : what one nat at one site costs.
    values : the value in the result that each of the model's labels stands for.
    classes : all values that the hint names, in rising order. Those not among `values` are ruled out.
    channels : the whole image as (channels, *shape).
    members, place : of a batch that needs them, the draft of each image and the axis along which they lie.
    """

    model: Model
    nat: float
    values: Array
    classes: Array
    channels: Array | None
    domain: Domain
    window: Window
    members: tuple["Draft", ...] = ()
    place: int = 0

    def whole(self) -> "Draft":
        """The same energy on all sites, with label i for `classes[i]`."""
        return self.on_all_sites().with_classes(self.classes)

    def on_all_sites(self) -> "Draft":
        """The same energy, with the sites beyond the window fixed."""
        grid, model, window = self.domain.grid, self.model, self.window
        if window == self.domain.whole:
            return self
        unary, weights = read(model.unary), read(model.weights)
        per_site = unary.itemsize * model.n_labels + weights.itemsize * len(grid.offsets) + 4
        require_memory(grid.size * per_site, f"a model of shape {grid.shape}")
        all_unary = np.zeros((*grid.shape, model.n_labels), unary.dtype)
        all_weights, fixed = np.zeros(grid.edge_shape, weights.dtype), np.zeros(grid.shape, np.int16)
        all_unary[window], fixed[window] = unary, -1 if model.fixed is None else model.fixed
        all_weights[:, *window] = weights * model.topology.edge_mask()
        return self._replace(model=Model(grid, all_unary, weights=all_weights, fixed=fixed), window=self.domain.whole)

    def with_classes(self, classes: Array) -> "Draft":
        """The same energy with a label for each of some rising values. A new one costs more than it could save."""
        if np.array_equal(classes, self.values):
            return self
        model, labels = self.model, np.searchsorted(classes, self.values)
        dear = int(model.unary_extent.magnitude + self.domain.grid.degree * model.weights_extent.magnitude) + 1
        dtype = integer_type(dear) if len(classes) > len(labels) else model.unary.dtype
        require_memory(math.prod(model.topology.shape) * len(classes) * dtype.itemsize, f"{len(classes)} classes")
        unary = np.full((*model.topology.shape, len(classes)), min(dear, np.iinfo(dtype).max), dtype)
        unary[..., labels] = read(model.unary)
        fixed = None if model.fixed is None else np.append(labels, -1).astype(np.int32)[model.fixed]
        return self._replace(model=model.replace(unary=unary, fixed=fixed), values=classes, classes=classes)

    def finished(self, result: Result) -> Result:
        """A result of `model` in the hint's values, for all sites."""
        if not np.array_equal(self.values, np.arange(len(self.values))):
            result = relabelled(result, self.values)
        if self.window == self.domain.whole:
            return result
        grid = self.domain.grid
        require_memory(grid.size * (result.labels.itemsize + 1), f"labels of shape {grid.shape}")
        labels = np.full(grid.shape, self.values[0], result.labels.dtype)
        proven = np.ones(grid.shape, bool) if grid.mask is None else grid.mask.copy()
        if grid.mask is not None:
            labels[~grid.mask] = -1
        labels[self.window], proven[self.window] = result.labels, result.proven
        return replace(result, labels=labels, proven=proven)
