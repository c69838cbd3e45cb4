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


def test_a_set_function_whose_vertices_become_dependent():
    assert run_case("submodular", 490) is None
