"""The assessment of a finished run: all the data that a report shows about it."""

import base64
import json
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ding_trex import runs
from ding_trex.clips import convert_to_gif
from ding_trex.compat.configs import split_config
from ding_trex.console import logger
from ding_trex.demos import Demos, select_features
from ding_trex.errors import TrexError
from ding_trex.experiment.evaluate.scoring import Scorer, compute_episode_statistics
from ding_trex.experiment.evaluate.sensitivity import compute_sensitivity
from ding_trex.feedback.history import read_round_records
from ding_trex.files import write_text
from ding_trex.reward.model import Reward
from ding_trex.rollout import Episode, convert_to_demos, split_into_episodes
from ding_trex.runs.rewards import load_run_reward
from ding_trex.subsampling import subsample_indices
from ding_trex.training.reward_source import RewardSource
from ding_trex.training.rollout_runner import RolloutRunner
from ding_trex.training.settings import RewardModelConfig

ASSESSMENT_FILE = "assessment.json"
_FORMAT_VERSION = 3
_UNTRAINED_EPISODE_COUNT = 20
_MAX_PLOTTED_DEMOS = 500


def assess_run(
    run: Path, episode_count: int, *, record_clip: bool = True, scorer: Scorer | None = None
) -> dict[str, Any]:
    """Evaluate a run's final policy and its learned reward on new episodes.

    The result is cached in the run's `assessment.json`. With a scorer the cache is neither read nor written, because
    the user can edit the function without renaming it.

    Args:
        run: The directory of a finished run.
        episode_count: The number of evaluation episodes.
        record_clip: Include GIFs of the median episode and of the best demonstration.
        scorer: Replaces the true return as an episode's score.

    Returns:
        A JSON-serialisable dict with the episode statistics, the run's summary, its learning `curve` and its `clips`.
        A run with a learned reward also has `fit`, `formula`, `predicted_returns`, `explanation`, `rounds`,
        `has_demos` and, if its episodes have scores, `untrained_returns`.

    Raises:
        TrexError: `run` is not a finished run, or `scorer` failed on an episode of the policy.
    """
    if scorer:
        return _compute_assessment(run, episode_count, record_clip, scorer)
    cache_path = run / ASSESSMENT_FILE
    cached = json.loads(cache_path.read_bytes()) if cache_path.is_file() else {}
    if cached.pop("format_version", None) == _FORMAT_VERSION and cached.get("episodes") == episode_count:
        return cached
    assessment = _compute_assessment(run, episode_count, record_clip, None)
    write_text(cache_path, json.dumps({"format_version": _FORMAT_VERSION, **assessment}))
    return assessment


def _compute_assessment(run: Path, episode_count: int, record_clip: bool, scorer: Scorer | None) -> dict[str, Any]:
    seed, learning_curve = runs.read_config(run).seed, runs.read_progress(run)
    runner = RolloutRunner.from_run(run, seed)
    episodes = runner.run(episode_count)
    summary = runs.read_summary(run) if (run / runs.SUMMARY).exists() else {}
    assessment = {
        "seed": seed,
        **{key: summary.get(key) for key in ("env_step", "seconds", "best_demo", "demos", "warnings")},
        **compute_episode_statistics(episodes, learning_curve, scorer),
        "curve": learning_curve,
    }
    if scorer or assessment["returns"] is None:
        assessment |= {"best_demo": None, "demos": None}  # the demos' true returns are on another scale
    if (run / runs.REWARD).is_dir():
        reward = load_run_reward(run)
        assessment |= _describe_reward(reward, convert_to_demos(episodes))
        assessment["rounds"] = read_round_records(run)
        assessment["has_demos"] = summary.get("demos") is not None or (run / runs.DEMOS).exists()
        if assessment["returns"] is not None:
            assessment["untrained_returns"] = _score_untrained_policy(run, seed, scorer)
        if scorer:
            assessment |= _score_demos(run, runner, reward, scorer)
    scores = assessment["returns"] or assessment.get("predicted_returns") or [0] * episode_count
    median_episode = episodes[np.argsort(scores)[episode_count // 2]]
    assessment["clips"] = _encode_clips(run, runner, median_episode) if record_clip else {}
    return assessment


def _describe_reward(reward: Reward, episodes: Demos) -> dict[str, Any]:
    return {
        "fit": {key: getattr(reward.report, key) for key in ("form", "accuracy", "held_out", "beats_chance")},
        "formula": reward.explain(),
        "predicted_returns": reward.score(episodes, impute=False).tolist(),
        "explanation": compute_sensitivity(reward, episodes),
    }


def _score_untrained_policy(run: Path, seed: int, scorer: Scorer | None) -> list[float] | None:
    """Score a newly initialised policy that samples its actions. The result is None if that fails."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        runner = RolloutRunner(*split_config(runs.read_config(run)), seed)
    try:
        episodes = runner.run(_UNTRAINED_EPISODE_COUNT, explore=True)
        return compute_episode_statistics(episodes, runs.read_progress(run), scorer)["returns"]
    except TrexError as error:
        logger.info(f"{run}: the untrained policy is omitted from the report: {error}")
        return None


def _score_demos(run: Path, runner: RolloutRunner, reward: Reward, scorer: Scorer) -> dict[str, Any]:
    """Apply `scorer` to the run's demos. The result is empty if they cannot be loaded or scored."""
    try:
        demos = _load_run_demos(run, runner)
        if demos is None:
            return {}
        demos = select_features(demos, reward.feature_names)  # the feature order of the policy's episodes
        scores = np.array([scorer(episode) for episode in split_into_episodes(demos)])
    except TrexError as error:
        logger.info(f"{run}: its demos are omitted from the report: {error}")
        return {}
    indices = subsample_indices(len(demos), _MAX_PLOTTED_DEMOS)
    points = {"returns": scores[indices].tolist(), "predicted": reward.score(demos)[indices].tolist()}
    return {"best_demo": float(scores.max()), "demos": points}


def _load_run_demos(run: Path, runner: RolloutRunner) -> Demos | None:
    config = RewardModelConfig.from_config(runner.cfg.reward_model)
    return RewardSource(config, launch_directory=run.parent, step_limit=runner.get_time_limit()).demos


def _encode_clips(run: Path, runner: RolloutRunner, episode: Episode) -> dict[str, str | None]:
    """Replay `episode` with rendering, and return its clip and that of the best demonstration as base64 GIFs."""
    (replay,) = runner.run_seeds([episode.seed or 0], record=True)
    gifs = {
        "policy": replay.clip and convert_to_gif(replay.clip),
        "demo": (run / runs.DEMO_CLIP).read_bytes() if (run / runs.DEMO_CLIP).exists() else None,
    }
    return {name: base64.b64encode(gif).decode() if gif else None for name, gif in gifs.items()}
