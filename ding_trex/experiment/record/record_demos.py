"""Recording of ranked demos from the checkpoints of a training run."""

import math
import sys
import tempfile
from contextlib import chdir, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from ding_trex import runs
from ding_trex.clips import convert_to_gif
from ding_trex.compat.configs import Configs
from ding_trex.console import logger
from ding_trex.demos import Demos, load_demos
from ding_trex.errors import TrexError
from ding_trex.experiment.evaluate.scoring import compute_episode_statistics
from ding_trex.plugin.configs import get_step_budget, launch, resolve_policy_config, with_true_reward
from ding_trex.rollout import Episode, convert_to_demos
from ding_trex.subsampling import subsample_indices
from ding_trex.training.rollout_runner import RolloutRunner

_DEMONSTRATOR_STEP_FRACTION = 0.04  # of the config's `max_env_step`
_DEFAULT_MAX_ENV_STEP = 1_000_000  # for a config that sets none
_MAX_ATTEMPTS_PER_EPISODE = 8  # rollouts per requested episode, since those above `max_return` are rejected


@dataclass(frozen=True)
class DemoOptions:
    """The options of `record_demos`.

    Attributes:
        checkpoint_count: The maximum number of evenly spaced checkpoints to roll out.
        episodes_per_checkpoint: The maximum number of episodes to keep from each checkpoint.
        max_return: Episodes with a higher true return are rejected.
        rank_by: Rank by the true return, or by the training time of the episode's checkpoint.
        env_step: The demonstrator's environment steps. By default, the random warm-up plus 4% of the config's total.
        record_clips: Record a clip of every episode.
    """

    checkpoint_count: int = 9
    episodes_per_checkpoint: int = 12
    max_return: float = math.inf
    rank_by: Literal["return", "time"] = "return"
    env_step: int | None = None
    record_clips: bool = False


def record_demos(
    configs: Configs, options: DemoOptions, seed: int, checkpoint_directory: Path | None = None
) -> tuple[Demos, list[Episode]]:
    """Roll out the checkpoints of a demonstrator with exploration, and rank the episodes.

    Args:
        configs: The configs of the demonstrator's policy and environment.
        options: Which episodes to record, and how to rank them.
        seed: The seed of the demonstrator's training and of the episodes.
        checkpoint_directory: An existing run, or its `ckpt` directory. By default a demonstrator is trained on the
            true reward, in a temporary directory.

    Returns:
        The ranked demos, and the same episodes with their clips.

    Raises:
        TrexError: There are no checkpoints, every episode exceeds `max_return`, or the episodes cannot be ranked.
    """
    configs = with_true_reward(*configs)
    episodes: list[Episode] = []
    checkpoint_indices: list[int] = []
    with tempfile.TemporaryDirectory() as temporary_directory:
        run = checkpoint_directory or _train_demonstrator(configs, options, seed, Path(temporary_directory))
        checkpoints = runs.list_iteration_checkpoints(run)
        if not checkpoints:
            raise TrexError(f"{run}: there are no checkpoints named iteration_N.pth.tar. Pass a run's directory.")
        runner = RolloutRunner(*configs, seed)
        for index in subsample_indices(len(checkpoints), options.checkpoint_count, nearest=True):
            accepted = _roll_out_checkpoint(runner, checkpoints[index], options)
            episodes += accepted
            checkpoint_indices += [index] * len(accepted)
    if not episodes:
        raise TrexError(f"no episode has a return of at most {options.max_return:g}. Raise --max-return.")
    demos = convert_to_demos(episodes, checkpoints=np.array(checkpoint_indices))
    if (returns := compute_episode_statistics(episodes)["returns"]) is not None:
        demos = demos.with_returns(returns)
    elif not (checkpoint_directory and options.rank_by == "time"):
        raise TrexError(
            "the environment gave no true reward in these episodes, so they cannot be ranked. Record your own episodes "
            "and rank them with `ding-trex rank`, or set reward_model.judge, which needs no demos."
        )
    demos = load_demos(demos, "time" if options.rank_by == "time" else None)
    best_episode = episodes[demos.require_ranking().rank_scores.argmax()]
    return demos.replace(clip=best_episode.clip and convert_to_gif(best_episode.clip)), episodes


def _train_demonstrator(configs: Configs, options: DemoOptions, seed: int, directory: Path) -> Path:
    """Train on the true reward, with evenly spaced checkpoints, and return the run's directory."""
    main, create = with_true_reward(*configs)
    warm_up_steps = resolve_policy_config(main, create).get("random_collect_size", 0)
    min_steps = options.checkpoint_count * main.policy.collect.get("n_sample", 1)  # one update per checkpoint
    default_steps = math.ceil(_DEMONSTRATOR_STEP_FRACTION * (get_step_budget(main) or _DEFAULT_MAX_ENV_STEP))
    total_steps = options.env_step or warm_up_steps + max(default_steps, min_steps)
    checkpoint_steps = np.linspace(warm_up_steps, total_steps, options.checkpoint_count + 1)[1:]
    main.exp_name = "demonstrator"
    main.policy.collect.collector.snapshots = checkpoint_steps.astype(int).tolist()
    logger.info(f"training a demonstrator for {total_steps:,} steps")
    with chdir(directory), redirect_stdout(sys.stderr):
        launch(main, create, seed, total_steps)
    run = directory / "demonstrator"
    # DI-engine's first checkpoint duplicates the first snapshot: both follow the first update.
    (run / "ckpt/iteration_0.pth.tar").unlink(missing_ok=True)
    return run


def _roll_out_checkpoint(runner: RolloutRunner, checkpoint: Path, options: DemoOptions) -> list[Episode]:
    """Sample episodes until enough are at or below `max_return`, or the attempts run out."""
    runner.load_checkpoint(checkpoint)
    episode_count = options.episodes_per_checkpoint
    batch_size = 1 if options.record_clips else episode_count  # rendering is slow, so no surplus episode is recorded
    accepted: list[Episode] = []
    for _ in range(_MAX_ATTEMPTS_PER_EPISODE * episode_count // batch_size):
        batch = runner.run(batch_size, explore=True, record=options.record_clips)
        accepted += [episode for episode in batch if not episode.true_return > options.max_return]  # accepts NaN
        if len(accepted) >= episode_count:
            break
    accepted = accepted[:episode_count]
    suffix = f", mean return {np.mean([episode.true_return for episode in accepted]):.1f}" if accepted else ""
    logger.info(f"{checkpoint.name}: kept {len(accepted)} episodes{suffix}")
    return accepted
