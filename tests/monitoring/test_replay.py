from benchmarks.outage import BREAKS_AT, REPAIRED_AT, simulate
from benchmarks.replay import evaluate


def test_a_tenth_of_the_outage():
    verdict = evaluate(simulate(scale=0.1, step=240, seed=1))
    assert min(first for first, _, _ in verdict.firing.values()) > BREAKS_AT
    first, last, count = verdict.firing["McpwatchCoverageDrop", "critical"]
    assert first <= BREAKS_AT + 3600
    assert REPAIRED_AT <= last <= REPAIRED_AT + 3600
    assert count == (last - first) / 240 + 1
    assert "The leading failure reason is protocol" in verdict.description
