from tests.support.load_run import Run


def test_a_short_load_gives_right_answers_and_leaves_nothing(sandbox):
    run = Run(sandbox, hosts=3, pause=0.1)
    before, after = run.run(clients=20, seconds=10)
    assert run.wrong() == []
    assert run.outcomes.count("right") > 50
    assert after.megabytes < before.megabytes + 25
    assert " fault " not in sandbox.daemon_log()
