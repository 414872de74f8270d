from vuleval.cli import progress


def test_results_that_come_in_batches_give_the_true_estimate(monkeypatch, capsys):
    now = 0
    monkeypatch.setattr(progress.time, "monotonic", lambda: now)
    with progress.TerminalProgress().task("scan", 1000) as advance:
        for _ in range(4):
            now += 30
            for _ in range(250):
                advance(1)
    assert capsys.readouterr().err.splitlines() == [
        "scan: 250 of 1,000, about 90 s left",
        "scan: 500 of 1,000, about 60 s left",
        "scan: 750 of 1,000, about 30 s left",
    ]
