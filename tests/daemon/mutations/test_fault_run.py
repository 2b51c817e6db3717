import pytest

from tests.support.fault_run import FAULTS, Run


@pytest.mark.timeout(1200)
def test_ten_thousand_edits_under_faults(sandbox):
    history = Run(sandbox, 10_000, 1).run()
    print(history.summary())
    assert history.violations() == []
    assert sum(outcome == "ok" for _, outcome in history.outcomes.values()) > 8000
    assert sum(outcome == "undone" for _, outcome in history.outcomes.values()) > 200
    assert {fault for fault, _ in history.faults} == set(FAULTS)
    assert {"mid-write data", "rename", "reply"} <= {step for _, step in history.faults}
    assert {("kill worker", "mid-patch"), ("kill worker", "mid-undo")} <= set(history.faults)


def test_the_checker_fails_without_locks(sandbox):
    history = Run(sandbox, 600, 1, "unlocked").run(faults=False)
    assert any("got ok" in violation for violation in history.violations())


@pytest.mark.parametrize("variants", [(), ("no-rollback",)], ids=["sound", "broken"])
def test_the_checker_fails_on_a_half_applied_patch(sandbox, variants):
    violations = Run(sandbox, 0, 1, *variants).kill_one_patch_midway().violations()
    assert any("half applied" in each for each in violations) if variants else violations == []
