"""The steps that prepare a pipeline's config and derive a run's context from it."""

import math
import os
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ding_trex import runs, trees
from ding_trex.compat.configs import require_config_writer
from ding_trex.compat.pipeline import Pipeline
from ding_trex.compat.policy import collects_episodes, get_collection_size
from ding_trex.runs.directory import DirectoryReservation
from ding_trex.runs.lock import lock_run
from ding_trex.training.checkpoints import Checkpointer
from ding_trex.training.context import RunContext
from ding_trex.training.leakage_checks import relabels_rewards
from ding_trex.training.monitor import Monitor


def prepare_config(pipeline: Pipeline, cleanup: ExitStack) -> DirectoryReservation | None:
    """Adjust the config that a pipeline is compiling, and reserve its run directory.

    Args:
        pipeline: The pipeline. Nothing is done if it has already compiled its config.
        cleanup: The stack that releases the reservation.

    Returns:
        The reservation, or None if the pipeline creates no new directory.

    Raises:
        TrexError: The config cannot be saved, or the directory cannot be created.
    """
    config = pipeline.uncompiled_config
    if config is None:
        return None
    require_config_writer()
    if config.get("env", {}).get("manager", {}).get("reset_inplace"):
        config.env.manager.reset_inplace = False  # it discards each episode's final observation
    exp_name = os.fspath(config.get("exp_name", "default_experiment"))
    # DI-engine prefixes "./" for only some of its files, which would split an absolute path over two directories.
    config.exp_name = os.path.relpath(exp_name) if os.path.isabs(exp_name) else exp_name
    if not pipeline.creates_directory:
        return None
    reservation = cleanup.enter_context(DirectoryReservation(Path(config.exp_name)))
    config.exp_name = str(reservation.path)
    return reservation


def create_context(pipeline: Pipeline, directory: Path, cleanup: ExitStack) -> RunContext:
    """Read a run's seed, budget and predecessor from the compiled config, and create its writers.

    Args:
        pipeline: The pipeline, with all its components built.
        directory: The run directory.
        cleanup: The stack that releases the locks of this run and its predecessor.

    Returns:
        The context.

    Raises:
        TrexError: The config's `resume` names a run that cannot be resumed, or another process uses either run.
    """
    cleanup.enter_context(lock_run(directory))
    previous_run = None
    if resume := pipeline.config.get("resume"):
        previous_run = runs.require_resumable(pipeline.launch_directory / Path(resume).expanduser())
        if not previous_run.samefile(directory):
            cleanup.enter_context(lock_run(previous_run))
    step_budget = pipeline.requested_steps or get_configured_budget(pipeline) or math.inf
    snapshot_steps = _get_collector_config(pipeline).get("snapshots", ())
    return RunContext(
        pipeline=pipeline,
        directory=directory,
        seed=pipeline.config.get("seed", 0),
        step_budget=step_budget,
        previous_run=previous_run,
        monitor=Monitor(directory, pipeline.learner.tb_logger),
        checkpointer=Checkpointer(pipeline.learner, directory, step_budget, snapshot_steps),
    )


def limit_warm_up(pipeline: Pipeline, remaining_steps: float) -> None:
    """Shorten the warm-up that refills a resumed run's replay buffer, so that it and one collection fit the budget.

    Args:
        pipeline: The pipeline, whose `random_collect_size` is modified.
        remaining_steps: The number of environment steps that are left of the budget, or infinity.
    """
    policy_config = pipeline.config.get("policy", {})
    if policy_config.get("random_collect_size"):
        collection_steps = 0 if collects_episodes(pipeline.policy) else get_collection_size(pipeline.policy)
        available_steps = max(0, remaining_steps - collection_steps)
        policy_config.random_collect_size = int(min(policy_config.random_collect_size, available_steps))


def get_configured_budget(pipeline: Pipeline) -> int:
    """Return the step budget in the pipeline's config, which the launch may override, or 0 if there is none."""
    return _get_collector_config(pipeline).get("max_env_step") or 0


def get_initial_observations(pipeline: Pipeline) -> trees.Tree:
    """Return the observations that the pipeline's collector acts on first, with one row for each environment."""
    if relabels_rewards(pipeline.collector):
        return pipeline.collector.ready_obs
    assert pipeline.env_manager is not None
    return trees.stack(list(pipeline.env_manager.ready_obs.values()))


def _get_collector_config(pipeline: Pipeline) -> Mapping[str, Any]:
    """Return the `trex` collector's config. DI-engine's collectors have none of its keys."""
    return pipeline.collector.cfg if relabels_rewards(pipeline.collector) else {}
