"""Energies: the model, its potentials and its higher-order terms."""

from minergy.model.binary_terms import BinaryTerm, Surrogate
from minergy.model.check_term import check_term
from minergy.model.convexity import Convexity
from minergy.model.costs import Computed
from minergy.model.histograms import Bhattacharyya, Entropy, KullbackLeibler
from minergy.model.model import Model
from minergy.model.perimeter import Perimeter
from minergy.model.potentials import Distance, Linear, Potts, Quadratic
from minergy.model.robust_pn import RobustPn
from minergy.model.spread import Spread
from minergy.model.structure import submodular_order
from minergy.model.tables import is_submodular
from minergy.model.terms import Factor, Term
from minergy.model.volume import Volume

__all__ = [
    "Bhattacharyya",
    "BinaryTerm",
    "Computed",
    "Convexity",
    "Distance",
    "Entropy",
    "Factor",
    "KullbackLeibler",
    "Linear",
    "Model",
    "Perimeter",
    "Potts",
    "Quadratic",
    "RobustPn",
    "Spread",
    "Surrogate",
    "Term",
    "Volume",
    "check_term",
    "is_submodular",
    "submodular_order",
]
