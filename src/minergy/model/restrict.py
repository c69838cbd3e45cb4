"""Submodels: some sites of a model as a model of their own, read without touching the rest.

With a halo, a submodel has every cost that depends on its inner sites. While the halo keeps its labels, the energies
of the submodel and of the whole therefore differ by a constant.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from minergy._arrays import Array
from minergy.errors import UnsupportedError
from minergy.model.base import arguments_on
from minergy.model.costs import read
from minergy.model.model import Model
from minergy.topology import Grid
from minergy.topology.base import Window
from minergy.topology.parts import SitesPart, WindowPart
from minergy.topology.windows import SideBySide


class Submodel(NamedTuple):
    """A model on part of another's sites. `place` finds them in the whole, and `inner` is false in the halo."""

    model: Model
    place: tuple[Any, ...]
    inner: Array


def restrict(model: Model, where: Window | Array, *, halo: bool = False, held: Array | None = None) -> Submodel:
    """The model on some sites, with their fixed labels. By default the edges and cliques that leave them are dropped.

    Label costs and terms that depend on all sites are refused; take them off first with `replace`.

    Parameters
    ----------
    where : a window of a grid, which gives a grid; or rising flat indices within the mask, which give a graph.
        A window of a model with terms gives a graph too.
    halo : keep the edges and cliques that leave, and their other sites.
    held : a labelling of the whole. It implies a halo, which is fixed at these labels.
    """
    if model.label_costs:
        raise UnsupportedError("label costs depend on all sites, so a part of the model cannot have them")
    halo, topology = halo or held is not None, model.topology
    part: WindowPart | SitesPart
    if isinstance(where, tuple) and isinstance(topology, Grid) and not model.terms:
        part, terms = WindowPart(topology, where, halo), []
    else:
        sites = _sites_in(model, where) if isinstance(where, tuple) else where
        partners = np.concatenate([sites[:0], *(term.partners(sites) for term in model.terms)])
        part = SitesPart(topology, sites, halo, partners)
        terms = [kept for term in model.terms if (kept := term.restricted(sites, part.sites)) is not None]
    arguments, inner = arguments_on(model, part), part.inner
    if held is not None:
        own = np.int8(-1) if model.pins is None else arguments["fixed"]
        arguments["fixed"] = np.where(inner, own, part.of_sites(held))
    return Submodel(model.replace(**arguments, terms=terms), part.place, inner)


def _sites_in(model: Model, window: Window) -> Array:
    sites = np.asarray(np.ravel_multi_index(tuple(np.mgrid[window]), model.topology.shape))
    return sites.ravel() if model.topology.mask is None else sites[model.topology.mask[window]]


def side_by_side(models: Sequence[Model], axis: int = 0) -> tuple[Model, SideBySide]:
    """One model whose energy is the sum of theirs, and the layout that splits its labels again.

    They must have no terms or label costs, equal `pairs.key`, and topologies that `SideBySide` takes.
    """
    layout = SideBySide([model.topology for model in models], axis)
    joined = models[0].replace(
        topology=layout.topology,
        unary=layout.join_sites([read(model.unary) for model in models]),
        weights=layout.join_edges([read(model.weights) for model in models]),
        fixed=layout.join_optional([model.fixed for model in models], -1),
    )
    return joined, layout
