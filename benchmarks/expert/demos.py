"""The demos of each task and seed."""

import json
from contextlib import closing
from pathlib import Path

import numpy as np

from benchmarks.expert.relabelling import replace_true_reward
from benchmarks.expert.scripted import record_scripted_successes
from benchmarks.expert.tasks import TASKS
from benchmarks.protocol import MAX_DEMO_NORMALISED_RETURN
from benchmarks.records import Record
from benchmarks.training import BatchRollout, compute_mean_return, train_policy
from ding_trex import Demos, runs, save_demos
from ding_trex.compat.configs import split_config
from ding_trex.rollout import Episode, convert_to_demos
from ding_trex.training.rollout_runner import RolloutRunner

_DEMONSTRATOR_SEED = 1999
_DEMO_SEED_OFFSET = 1_000_000  # separates the demos' episodes from the evaluation episodes
_MIN_SUCCESS_RETURN_FRACTION = 0.7  # of the best return
_REFERENCE_BATCH_COUNT = 3  # of the episodes that give the returns of the demonstrator and of the untrained policy


def prepare_demos(task_name: str, seed: int, work_directory: Path) -> tuple[Path, Record]:
    """Generate the demos of a task and seed, unless they are cached.

    Args:
        task_name: A key of `TASKS`, whose demos are not from a file.
        seed: The seed of the episodes. All seeds of a task share one demonstrator.
        work_directory: The directory of the cache.

    Returns:
        The path of the demos. For a trained demonstrator, also `expert_return` and `random_return`: the mean returns
        of its final and its untrained policy.
    """
    task = TASKS[task_name]
    path = work_directory / task_name / f"demos-{seed}.npz"
    record_path = path.with_suffix(".json")
    if not record_path.exists():
        if task.demo_source == "scripted":
            demos, record = convert_to_demos(record_scripted_successes(task, seed + _DEMO_SEED_OFFSET)), {}
        else:
            demos, record = _record_trained_demos(task_name, seed, work_directory)
        path.parent.mkdir(parents=True, exist_ok=True)
        save_demos(demos, path)
        record_path.write_text(json.dumps(record))
    return path, json.loads(record_path.read_text())


def _record_trained_demos(task_name: str, seed: int, work_directory: Path) -> tuple[Demos, Record]:
    task, run_directory = TASKS[task_name], work_directory / task_name / "demonstrator"
    configs = task.build_configs(is_demonstrator=True)
    if not (run_directory / runs.SUMMARY).exists():
        with replace_true_reward(task.demonstrator_reward):
            train_policy(configs, _DEMONSTRATOR_SEED, run_directory)
    runner = RolloutRunner(*split_config(runs.read_config(run_directory)), _DEMONSTRATOR_SEED)
    with closing(BatchRollout(configs[0].env, seed + _DEMO_SEED_OFFSET)) as rollout:
        batches = range(_REFERENCE_BATCH_COUNT)
        untrained = [episode for _ in batches for episode in rollout.run_batch(runner.policy.collect_mode)]
        runner.load_checkpoint(runs.get_final_checkpoint(run_directory))
        trained = [episode for _ in batches for episode in rollout.run_batch(runner.policy.eval_mode)]
    record = {"expert_return": compute_mean_return(trained), "random_return": compute_mean_return(untrained)}
    if task.demo_source == "mixed":
        return _mix_demos(untrained, trained, task.demo_count, record["random_return"])
    # A demonstrator's occasional failures are not expert demos.
    minimum_return = np.quantile([episode.true_return for episode in trained], 0.25)
    successes = [episode for episode in trained if episode.true_return >= minimum_return][: task.demo_count]
    return convert_to_demos(successes), record


def _mix_demos(
    untrained: list[Episode], trained: list[Episode], success_count: int, random_return: float
) -> tuple[Demos, Record]:
    """Rank some trained successes and the weak untrained episodes by return. The former give `expert_return`."""
    # The very best episodes are those with the easiest initial states.
    min_return = _MIN_SUCCESS_RETURN_FRACTION * max(episode.true_return for episode in trained)
    successes = [episode for episode in trained if episode.true_return >= min_return][:success_count]
    expert_return = compute_mean_return(successes)
    max_weak_return = random_return + MAX_DEMO_NORMALISED_RETURN * (expert_return - random_return)
    episodes = [episode for episode in untrained if episode.true_return <= max_weak_return] + successes
    demos = convert_to_demos(episodes).with_returns([episode.true_return for episode in episodes])
    return demos, {"expert_return": expert_return, "random_return": random_return}
