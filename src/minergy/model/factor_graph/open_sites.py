"""The open sites of a model, counted before `Domains` lists them, so that their memory can be reserved first."""

import numpy as np

from minergy.model import Model
from minergy.model.blocks import site_parts
from minergy.model.costs import BLOCK, read
from minergy.model.factor_graph.domains import term_bytes
from minergy.topology.windows import shape_of


class OpenSites:
    """The sites that are neither fixed nor masked, and have two or more labels of finite unary cost.

    Attributes
    ----------
    count, labels : how many there are, and how many such labels they have in all.
    domain_bytes, building_bytes : about what `Domains` keeps of them, and the most that it takes while it is built.
    term_bytes : about what it takes to find their edges and factors.
    """

    def __init__(self, model: Model) -> None:
        topology, self.count, self.labels = model.topology, 0, 0
        for window, real in site_parts(model, 1 / 4):
            is_open = np.ones(shape_of(window), bool) if real is None else real
            is_open = is_open if model.fixed is None else is_open & (model.fixed[window] < 0)
            sizes = np.broadcast_to(model.n_labels, int(np.count_nonzero(is_open)))
            if model.unary_extent.infinite:
                sizes = np.count_nonzero(read(model.unary, window) < np.inf, axis=-1)[is_open]
            self.count += int(np.count_nonzero(sizes > 1))
            self.labels += int(sizes.sum(where=sizes > 1))
        width = np.dtype(model.unary.dtype).itemsize
        one_block = (width + 4) * min(BLOCK, topology.size * model.n_labels)
        self.domain_bytes = 8 * topology.size + 24 * self.count + (8 + width) * self.labels
        self.building_bytes = self.domain_bytes + 32 * topology.size + 8 * self.labels + one_block
        self.term_bytes = term_bytes(topology, self.count)
