"""`minimize`, its result, and the solvers with their options."""

from minergy.solvers.auto import Auto
from minergy.solvers.base import Solver
from minergy.solvers.batch import minimize_many
from minergy.solvers.bounds.bound import Bound
from minergy.solvers.bounds.parallel_icm import ParallelIcm
from minergy.solvers.bounds.pseudo_bound import PseudoBound
from minergy.solvers.bounds.trust_region import TrustRegion
from minergy.solvers.continuous.mincut import Continuous, continuous_cut
from minergy.solvers.driver import minimize
from minergy.solvers.duals.bp import Bp
from minergy.solvers.duals.dag import AugmentingDag
from minergy.solvers.duals.diffusion import Diffusion
from minergy.solvers.duals.relaxation import Relaxation
from minergy.solvers.duals.trw import Trw
from minergy.solvers.duals.trws import Trws
from minergy.solvers.exact.bit_codes import BitCodes
from minergy.solvers.exact.coarse import CoarseToFine
from minergy.solvers.exact.codes import canonical_form, project_onto_codes
from minergy.solvers.exact.cut import MinCut
from minergy.solvers.exact.infimum import PartialInfimum
from minergy.solvers.exact.layered import Layered
from minergy.solvers.exact.range_moves import RangeMoves
from minergy.solvers.exact.real_labels import minimize_real_labels
from minergy.solvers.exact.recognition import recognise_codes
from minergy.solvers.exact.regions import Regions
from minergy.solvers.exact.windows import Windows
from minergy.solvers.moves.methods import Expansion, ExpansionShrink, Icm, Swap
from minergy.solvers.result import Result
from minergy.solvers.roof.fusion import Fusion
from minergy.solvers.roof.kovtun import Kovtun
from minergy.solvers.roof.qpbo import Qpbo
from minergy.solvers.search.anneal import Anneal
from minergy.solvers.search.elimination import Elimination
from minergy.solvers.search.lns import Lns
from minergy.solvers.semidefinite import Semidefinite
from minergy.solvers.submodular import lovasz_extension, minimize_submodular
from minergy.solvers.table import SOLVERS, applicable

__all__ = [
    "SOLVERS",
    "Anneal",
    "AugmentingDag",
    "Auto",
    "BitCodes",
    "Bound",
    "Bp",
    "CoarseToFine",
    "Continuous",
    "Diffusion",
    "Elimination",
    "Expansion",
    "ExpansionShrink",
    "Fusion",
    "Icm",
    "Kovtun",
    "Layered",
    "Lns",
    "MinCut",
    "ParallelIcm",
    "PartialInfimum",
    "PseudoBound",
    "Qpbo",
    "RangeMoves",
    "Regions",
    "Relaxation",
    "Result",
    "Semidefinite",
    "Solver",
    "Swap",
    "TrustRegion",
    "Trw",
    "Trws",
    "Windows",
    "applicable",
    "canonical_form",
    "continuous_cut",
    "lovasz_extension",
    "minimize",
    "minimize_many",
    "minimize_real_labels",
    "minimize_submodular",
    "project_onto_codes",
    "recognise_codes",
]
