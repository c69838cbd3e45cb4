"""The plan of `auto` for two labels, where some edges are not submodular."""

from minergy.solvers.auto.portfolio import FEW_SITES, WIDE_GAP, Plan, Portfolio
from minergy.solvers.auto.proofs import Prover
from minergy.solvers.auto.searches import QUICK, THOROUGH, eliminate, lns, search_early
from minergy.solvers.qpbo.solver import Qpbo
from minergy.solvers.search.anneal import Anneal
from minergy.solvers.semidefinite import Semidefinite


def two_labels(portfolio: Portfolio, prover: Prover) -> Plan:
    """QPBO settles what it can, and its bound is the local relaxation's. The other methods work on the sites left."""
    topology = portfolio.model.topology
    portfolio.seeks_proof = topology.size <= FEW_SITES
    yield portfolio.run(Qpbo())
    yield eliminate(portfolio, QUICK)
    portfolio.seeks_proof = False
    yield portfolio.run(Anneal(effort=0.05, bounded=False))
    yield from search_early(portfolio, prover)

    may_prove = prover.is_sparse and portfolio.is_patient

    def prove_if_near() -> Plan:
        """A narrow gap means that the labels are good and the bound lags."""
        if may_prove and portfolio.job.tolerance and portfolio.is_near(WIDE_GAP):
            yield prover.turn(0.3)

    yield from prove_if_near()
    yield eliminate(portfolio, THOROUGH)
    yield lns(portfolio, 0.5)
    yield portfolio.run(Semidefinite(sweeps=512), until_done=True)
    yield from prove_if_near()
    yield portfolio.run(Anneal(bounded=False), until_done=True)
    if may_prove and (not (portfolio.is_hopeless or prover.lags) or topology.size <= FEW_SITES // 16):
        yield prover.turn(0.6)
