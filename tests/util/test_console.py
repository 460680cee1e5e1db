"""Progress lines, where there is no terminal."""

from types import SimpleNamespace

from batch_rl.util import console


def test_the_time_left_does_not_count_a_slow_first_step(capsys, monkeypatch):
    seconds = iter([0, 100, 140])  # At the start, and after each of two steps.
    monkeypatch.setattr(console, "time", SimpleNamespace(monotonic=lambda: next(seconds)))
    with console.progress("Training", 1000, "updates") as advance:
        advance(200)
        advance(400)
    assert capsys.readouterr().err.splitlines() == [
        "Training: 200/1,000, ? updates/s, ? left",
        "Training: 600/1,000, 10.00 updates/s, 00:40 left",
    ]
