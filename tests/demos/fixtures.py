"""Reference episodes that the tests write in each format, and the assertion that they load correctly."""

from pathlib import Path

import numpy as np
import pytest

from ding_trex.demos import load_demos, summarize_demos

RNG = np.random.default_rng(0)
STEPS = [3, 5, 2, 5] + [4] * 8  # more than ten, so that lexicographic and numeric order differ
OBS = [RNG.normal(size=(steps + 1, 2)).round(2).astype(np.float32) for steps in STEPS]
REWARDS = [RNG.normal(size=steps).round(2) for steps in STEPS]
RETURNS = [rewards.sum() for rewards in REWARDS]
TERMINATED = [steps < 5 for steps in STEPS]


def make_end_flags(flags):
    return [(np.arange(steps) == steps - 1) & flag for steps, flag in zip(STEPS, flags, strict=True)]


EPISODES = [
    dict(
        obs=o[:-1],
        next_obs=o[1:],
        rewards=r,
        terminals=end,
        timeouts=truncated,
        done=end | truncated,
        step=np.arange(len(r)),
    )
    for o, r, end, truncated in zip(
        OBS, REWARDS, make_end_flags(TERMINATED), make_end_flags(np.logical_not(TERMINATED)), strict=True
    )
]
CONCATENATED = {key: np.concatenate([episode[key] for episode in EPISODES]) for key in EPISODES[0]}
CONCATENATED["episode"] = np.repeat(np.arange(len(STEPS)), STEPS)


def assert_loads_episodes(source, *, final=True, terminated=TERMINATED, **options):
    demos = load_demos(source, **options)
    np.testing.assert_allclose(demos.observations, np.concatenate([o if final else o[:-1] for o in OBS]), atol=1e-6)
    np.testing.assert_allclose(demos.returns, RETURNS, atol=1e-6)
    assert demos.steps.tolist() == STEPS
    assert demos.get_terminated().tolist() == terminated
    assert summarize_demos(demos)["steps"] == sum(STEPS)
    return demos


def _format_plain_csv(frame):
    return frame.to_csv(index=False)


def _format_european_csv(frame):
    text = frame.rename(columns=str.upper).to_csv(sep=";", decimal=",", index=False, lineterminator="\r\n")
    return "\ufeffEpisode log, done on 2 January\r\n\r\n" + text + ";" * (frame.shape[1] - 1) + "\r\n"


def _format_tsv_with_blank_lines(frame):
    return frame.rename(columns=str.title).to_csv(sep="\t", index=False).replace("\n", "\n\n")


@pytest.fixture(params=[_format_plain_csv, _format_european_csv, _format_tsv_with_blank_lines])
def write_csv(request):
    """Return a function that writes a data frame in one of three CSV dialects."""

    def save(frame, name="log.csv"):
        Path(name).write_text(request.param(frame), encoding="utf-8", newline="")
        return name

    return save
