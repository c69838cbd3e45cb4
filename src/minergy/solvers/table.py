"""Every solver by name. A new one needs a line here, and the shared tests then cover it."""

from minergy.model import Model
from minergy.solvers.auto import Auto
from minergy.solvers.base import Solver
from minergy.solvers.bounds.bound import Bound
from minergy.solvers.bounds.parallel_icm import ParallelIcm
from minergy.solvers.bounds.pseudo_bound import PseudoBound
from minergy.solvers.bounds.trust_region import TrustRegion
from minergy.solvers.continuous.mincut import Continuous
from minergy.solvers.duals.bp import Bp
from minergy.solvers.duals.dag import AugmentingDag
from minergy.solvers.duals.diffusion import Diffusion
from minergy.solvers.duals.trw import Trw
from minergy.solvers.duals.trws import Trws
from minergy.solvers.exact.bit_codes import BitCodes
from minergy.solvers.exact.coarse import CoarseToFine
from minergy.solvers.exact.cut import MinCut
from minergy.solvers.exact.layered import Layered
from minergy.solvers.exact.range_moves import RangeMoves
from minergy.solvers.exact.regions import Regions
from minergy.solvers.exact.windows import Windows
from minergy.solvers.moves.methods import Expansion, ExpansionShrink, Icm, Swap
from minergy.solvers.roof.fusion import Fusion
from minergy.solvers.roof.kovtun import Kovtun
from minergy.solvers.roof.qpbo import Qpbo
from minergy.solvers.search.anneal import Anneal
from minergy.solvers.search.elimination import Elimination
from minergy.solvers.search.lns import Lns
from minergy.solvers.semidefinite import Semidefinite

SOLVERS: dict[str, type[Solver]] = {
    solver.name: solver
    for solver in (
        Auto,
        MinCut,
        Icm,
        Swap,
        Expansion,
        ExpansionShrink,
        Qpbo,
        Fusion,
        Kovtun,
        Trws,
        Trw,
        Bp,
        Diffusion,
        AugmentingDag,
        Anneal,
        Elimination,
        Lns,
        Semidefinite,
        Bound,
        PseudoBound,
        TrustRegion,
        ParallelIcm,
        Continuous,
        Layered,
        RangeMoves,
        Windows,
        CoarseToFine,
        BitCodes,
        Regions,
    )
}


def applicable(model: Model) -> list[str]:
    """The names of the solvers that can take this model."""
    return [name for name, solver in SOLVERS.items() if solver().obstacle(model) is None]
