import pytest

from tests.support.fault_simulation import FaultSimulation

ACTIONS = {"wind": "yaw", "power": "unflagged", "tide": "operate"}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", ACTIONS)
def test_invariants_hold_under_random_faults(tmp_path, kind, seed):
    simulation = FaultSimulation(kind, seed, tmp_path).run()
    assert simulation.violations == [], simulation.list_faults()
    assert simulation.counts[ACTIONS[kind]] > 5
    assert simulation.counts["flagged"] > 0
