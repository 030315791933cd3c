import math
import sys
from types import SimpleNamespace

import pytest

from ding_trex.training import progress


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(seconds=0)
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: clock.seconds))
    return clock


def test_log_intervals_double_up_to_a_minute(clock, capsys):
    display = progress.ProgressDisplay(0, math.inf)
    for clock.seconds in range(1, 200):
        display.update(clock.seconds, ["true return 1.0"])
    expected = [f"[trex] step {step} | 1 steps/s | true return 1.0" for step in (6, 13, 27, 55, 111, 172)]
    assert capsys.readouterr().err.splitlines() == expected


def test_pause_is_excluded_from_speed(clock, capsys):
    display = progress.ProgressDisplay(100, 400)
    with display.pause():
        clock.seconds = 1000
    clock.seconds += 10
    display.update(200, [])
    assert capsys.readouterr().err == "[trex] step 200 of 400 | 10 steps/s | 20 s left\n"


def test_terminal_shows_bar_again_after_hide(clock, capsys, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    display = progress.ProgressDisplay(0, 400)
    for clock.seconds in (1, 2):
        display.update(100 * clock.seconds, ["true return 1.0"])
        display.hide()
        output = capsys.readouterr().err
        assert all(text in output for text in ("━", f"step {100 * clock.seconds} of 400", "true return 1.0"))
