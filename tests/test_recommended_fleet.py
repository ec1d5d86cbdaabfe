"""A recommended fleet is large enough, and no larger, when it is simulated independently."""

import pytest

from tests.advice import KINDS, decide, follow, generated


@pytest.mark.compiled_only
@pytest.mark.parametrize("kind", KINDS)
def test_the_fleet_is_the_smallest_that_meets_the_slo_in_longer_runs_on_other_seeds(tmp_path, kind):
    decision = decide(generated(kind, 0, tmp_path))

    assert decision["without_tiers"]["replicas"] > 1
    for option in (decision["recommended"], decision["without_tiers"]):
        followed = follow(option, decision["margin"])
        assert followed.holds
        # One replica fewer misses the SLO at 1 or 1.1 times the traffic. The value is 0 if the
        # fleet has only one replica.
        assert followed.fewer_fails_at in (0, 1, 1.1)
