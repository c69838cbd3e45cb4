"""The first few cases of every family."""

import pytest

from tests.campaign import peers
from tests.campaign.families import FAMILIES, run_case

CASES = 2500
SLOW = "threads", "network/threads"


@pytest.fixture(autouse=True)
def _dismiss_peers():
    yield
    peers.dismiss()


@pytest.mark.parametrize("name", [name for name in FAMILIES if name not in SLOW])
def test_family(name):
    count = max(CASES * FAMILIES[name][1] // sum(share for _, share in FAMILIES.values()), 2)
    if {run_case(name, seed) for seed in range(count)} == {"skipped"}:
        pytest.skip("the peer is not installed")


@pytest.mark.parametrize(
    ("name", "seed"),
    [
        pytest.param("submodular", 490, id="a set function whose vertices become dependent"),
        pytest.param("network/small", 6457, id="no flow but through single nodes, beside huge edges"),
        pytest.param("network/small", 9243, id="a cycle of rounded flow"),
        pytest.param("parametric/larger", 362, id="nodes without slope among costs of all sizes"),
        pytest.param("parametric/larger", 370, id="a node without slope beside a huge flow"),
        pytest.param("parametric/larger", 917, id="a tiny balance without slope"),
        pytest.param("small/cut", 1595, id="a huge edge with a small parallel one"),
        pytest.param("small/cut", 100158, id="tables too large for the test of submodularity"),
        pytest.param("small/regions", 1944, id="a fractional cap that no label reaches"),
        pytest.param("small/windows", 100431, id="heavy spreads across a border, beside tiny costs"),
        pytest.param("small/layered", 1000247, id="a self-loop beside unaries in Fortran order"),
        pytest.param("small/bit-codes", 1000476, id="only self-loops, and unaries in Fortran order"),
        pytest.param("small/icm", 2000882, id="cliques of one site, whose caps dwarf all else"),
        pytest.param("larger/cut", 2000000, id="whole floats whose sum is rounded"),
        pytest.param("kind/hard-tables", 10012, id="a huge penalty on edges without weight"),
        pytest.param("proof/auto", 30018, id="huge whole floats beside factors, which roof duality rounds"),
        pytest.param("surfaces", 60063, id="huge integer constants under a quadratic prior"),
        pytest.param("kind/swamped", 70011, id="a roof dual that huge entries drag far below any energy"),
        pytest.param("min-marginals", 90065, id="a swamped flow beside labels that pay nothing"),
        pytest.param("min-marginals", 90249, id="whole floats whose differences are rounded in the layers"),
        pytest.param("min-marginals", 100608, id="a fixed site in a run that stops without a bound"),
        pytest.param("kind/swamped-layers", 100157, id="a coarse bound that climbs back from a huge negative cost"),
        pytest.param("kind/swamped-layers", 100304, id="the same in whole floats"),
        pytest.param("small/coarse-to-fine", 90327, id="a penalty that suits a light edge, on a heavy one"),
        pytest.param("kind/hard-tables", 70409, id="the same with a table for each edge"),
        pytest.param("decoys", 20060, id="paid costs that cancel, beside a huge gain"),
        pytest.param("decoys", 20266, id="the same in the cuts of kovtun"),
        pytest.param("mixed-sizes", 20438, id="a whole factor that rounds a bound upwards"),
        pytest.param("mixed-sizes", 20650, id="an energy below the trivial bound, on which closure never ended"),
        pytest.param("kind/swamped", 7001961, id="a penalty so steep that its first step was rounded away"),
        pytest.param("small/layered", 7000255, id="tables beyond 64 bits in the search for an order"),
        pytest.param("many", 8000402, id="huge weights in slots that are no edge"),
        pytest.param("min-marginals", 8001402, id="a tiny margin beside a huge one, without edges"),
        pytest.param("submodular", 4000001, id="a set function on which the method cycles"),
    ],
)
def test_a_rare_case(name, seed):
    assert run_case(name, seed) is None
