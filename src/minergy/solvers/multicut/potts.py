"""A Potts model whose labels are all alike is a multicut, as long as there are labels enough for its clusters.

Clusters that do not touch may share a label, so a few are often enough. The bound holds however few there are.
"""

import numpy as np

from minergy._arrays import Array, exact_sum
from minergy._jit import kernel
from minergy.model import Model, Potts
from minergy.model.blocks import site_parts
from minergy.model.costs import read
from minergy.model.structure import scaled_distance
from minergy.solvers.base import Job, Step, Steps
from minergy.solvers.multicut.problem import Problem
from minergy.solvers.multicut.signed_graph import NODE, Groups, SignedGraph, arcs, contracted, labels_of_groups
from minergy.solvers.multicut.solver import multicut_steps

PLENTY = 6
"""Fewer labels seldom tell the clusters apart, unless there is one for each site."""
FEW_EDGES = 2048
"""Up to here a proof is worth a brief try, whatever the tolerance."""


def is_multicut(model: Model) -> bool:
    """Whether only equality of labels matters, and the labels are plentiful."""
    if model.n_labels < max(3, min(PLENTY, model.topology.size)) or model.terms or model.label_costs:
        return False
    if model.pins is not None or model.unary_extent.infinite or model.weights_extent.low >= 0:
        return False
    if (scaled := scaled_distance(model)) is None or not isinstance(scaled[0], Potts):
        return False
    for window, real in site_parts(model):
        block = read(model.unary, window)
        if (block != block[..., :1])[... if real is None else real].any():
            return False
    return True


def potts_steps(model: Model, job: Job, patient: bool) -> Steps:
    """Solve a model for which `is_multicut` holds."""
    topology, factor = model.topology, model.pairs.costs(0, 1).item()
    weights = read(model.weights)
    is_whole = model.integral and model.weights_extent.magnitude * factor < 2**53 and not model.weights_extent.infinite
    with np.errstate(invalid="ignore"):  # slots that are no edge may hold anything
        costs = weights.astype(np.int64) * int(factor) if is_whole else weights.astype(np.float64) * factor
    problem = Problem(topology, costs, None, None, job.run)
    constant = sum(
        exact_sum(read(model.unary, window)[..., 0][... if real is None else real])
        for window, real in site_parts(model)
    )
    is_exact = is_whole and isinstance(constant, int)
    rounded = -problem.negative if model.integral and not is_whole else 0  # integers beyond 2^53 have become floats
    for step in multicut_steps(problem, job.run, job.tolerance * (len(problem.edges) > FEW_EDGES), patient):
        if step is None:
            yield None
            continue
        labels = step.labels
        if labels is not None and labels.max(initial=0) >= model.n_labels:
            labels = _coloured(problem, labels)
        fits = labels is not None and labels.max(initial=0) < model.n_labels
        optimal = step.optimal and fits and (is_whole or not model.integral)
        slack = 0 if is_exact else 1e-13 * (abs(constant) + abs(step.bound) + rounded)  # a sum of floats may round up
        yield Step(labels if fits else None, bound=constant + step.bound - slack, optimal=optimal)


@kernel
def _colour(graph: SignedGraph, order: Array, colours: Array, seen_from: Array) -> None:
    """Give each node in turn the lowest colour that no neighbour has."""
    for u in order:
        for arc in arcs(graph, u):
            seen_from[colours[graph.others[arc]]] = u
        colours[u] = 0
        while seen_from[colours[u]] == u:
            colours[u] += 1


def _coloured(problem: Problem, clusters: Array) -> Array:
    """Few labels that differ between clusters that touch. Those with most neighbours choose first."""
    count = int(clusters.max()) + 1
    of_nodes = labels_of_groups(clusters.ravel().clip(0), problem.groups)  # sites outside a mask have no edges
    graph, colours = contracted(problem.graph, Groups(of_nodes, count)), np.full(count, count, NODE)
    _colour(graph, np.argsort(~np.diff(graph.first), kind="stable"), colours, np.full(count + 1, -1, np.int64))
    return colours.astype(np.int32)[clusters]
