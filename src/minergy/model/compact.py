"""A model on a sparse mask, such as the vessels of a scan, as the same model on the graph of its sites."""

import numpy as np

from minergy.model.model import Model
from minergy.model.potentials import Distance
from minergy.topology.masked import MaskGraph, mask_graph

__all__ = ["MaskGraph", "compacted"]


def compacted(model: Model) -> Model | None:
    """The model on a `MaskGraph`, if its mask is sparse and its costs are in memory."""
    unary, pairwise, weights = model.unary, model.pairwise, model.weights
    if not (isinstance(unary, np.ndarray) and isinstance(weights, np.ndarray)):
        return None
    if model.terms or not isinstance(pairwise, (Distance, np.ndarray)):
        return None
    if (graph := mask_graph(model.topology)) is None:
        return None
    return model.replace(
        topology=graph,
        unary=graph.gather(unary),
        pairwise=graph.gather_edges(pairwise) if isinstance(pairwise, np.ndarray) and pairwise.ndim > 2 else pairwise,
        weights=graph.gather_edges(weights),
        fixed=None if model.fixed is None else graph.gather(model.fixed),
    )
