"""Comparison of T-REX with its true-reward baseline and the controls, all derived from one config."""

import hashlib
import json
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from easydict import EasyDict

from ding_trex.callable_import import import_callable
from ding_trex.compat.configs import Configs
from ding_trex.console import logger
from ding_trex.demos import save_demos
from ding_trex.errors import TrexError, add_error_context
from ding_trex.experiment import arms
from ding_trex.experiment.compare.cluster import connect_to_cluster
from ding_trex.experiment.compare.job import (
    SPEC_FILE,
    Job,
    find_job_files,
    get_job_directory,
    prepare_job_directory,
    require_same_experiment,
    require_unused_job_directory,
)
from ding_trex.experiment.compare.runner import run_jobs, run_local_job
from ding_trex.experiment.evaluate.scoring import compute_episode_statistics
from ding_trex.files import write_atomically
from ding_trex.plugin.configs import get_step_budget, load_configs, with_true_reward
from ding_trex.reward.storage import MANIFEST_FILE
from ding_trex.training.reward_source import RewardSource
from ding_trex.training.rollout_runner import RolloutRunner
from ding_trex.training.settings import RewardModelConfig

# The fingerprint covers the content at these `reward_model` paths, and not the paths themselves.
_PATH_KEYS = ("demos", "ranking", "pretrained", "data_path")
_INPUT_DIRECTORY = "inputs"
_PROBE_EPISODE_COUNT = 2


def run_comparison(
    config_path: Path,
    seeds: Sequence[int],
    output_directory: Path,
    *,
    env_step: int | None = None,
    episode_count: int = 100,
    include_controls: bool = False,
    max_parallel_jobs: int | None = None,
    scheduler_address: str | None = None,
) -> list[dict[str, Any]]:
    """Train and assess each arm with each seed. Finished jobs are reused, and unfinished ones are resumed.

    If an untrained policy receives no true reward, the baseline runs last, and only if another arm received one.

    Args:
        config_path: A T-REX config file.
        seeds: Distinct seeds, each of which is used for one run of every arm.
        output_directory: The comparison's directory, which may hold earlier jobs of the same experiment.
        env_step: The environment steps of each run. By default, the config's `max_env_step`.
        episode_count: The number of evaluation episodes per run.
        include_controls: Also run the arms in `arms.CONTROLS`.
        max_parallel_jobs: The number of local jobs that run at a time. By default, one per core.
        scheduler_address: A Dask scheduler whose workers run the jobs. By default they run on this machine.

    Returns:
        One result per job: its `arm` and the run's assessment or, if it failed, its `arm`, `seed` and `error`.

    Raises:
        TrexError: The config or its inputs are invalid, `output_directory` holds another experiment or other files
            in a job's directory, or the scheduler cannot be reached.
    """
    configs = load_configs(config_path)
    controls = arms.CONTROLS if include_controls else ()
    for arm, seed in product((arms.TREX, arms.BASELINE, *controls), seeds):
        require_unused_job_directory(get_job_directory(output_directory, arm, seed), config_path)
    with add_error_context(config_path):
        _require_unattended_trex_config(configs[0])
        has_true_reward, time_limit = _probe_environment(configs)
        source = _load_reward_source(configs[0], time_limit, include_controls)
        env_step = env_step or get_step_budget(configs[0])
        if not env_step:
            raise TrexError("the config sets no `max_env_step`. Pass the number of steps with --env-step.")
    with ExitStack() as stack:
        staging_directory = Path(stack.enter_context(tempfile.TemporaryDirectory()), _INPUT_DIRECTORY)
        _write_inputs(source, staging_directory)
        fingerprint = _compute_fingerprint(configs, staging_directory)
        base_job = Job(arms.TREX, 0, env_step, fingerprint, episode_count, launch_directory=str(Path.cwd()))
        for spec_path in find_job_files(output_directory, SPEC_FILE):
            require_same_experiment(spec_path.parent, base_job)
        executor = (
            stack.enter_context(connect_to_cluster(scheduler_address, staging_directory))
            if scheduler_address
            else run_local_job
        )
        inputs = _store_inputs(staging_directory, output_directory / _INPUT_DIRECTORY / fingerprint[:12])

        def run_arms(*arm_names: str) -> list[dict[str, Any]]:
            directories = []
            for arm, seed in product(arm_names, seeds):
                directory = get_job_directory(output_directory, arm, seed)
                job = replace(base_job, arm=arm, seed=seed, clip=arm == arms.TREX)
                prepare_job_directory(directory, job, config_path, inputs)
                directories.append(directory)
            return run_jobs(directories, len(directories) if scheduler_address else max_parallel_jobs, executor)

        if has_true_reward:
            return run_arms(arms.TREX, arms.BASELINE, *controls)
        results = run_arms(arms.TREX, *controls)
        if any(result.get("mean_return") is not None for result in results):
            return results + run_arms(arms.BASELINE)
        if not any("error" in result for result in results):
            logger.info("the environment gave no true reward in any run, so no baseline is trained")
        return results


def _require_unattended_trex_config(main: EasyDict) -> None:
    if main.get("reward_model", {}).get("type") != "trex":
        raise TrexError("this is not a T-REX config. Set reward_model.type='trex', or use ding_trex.with_trex.")
    judge = main.reward_model.get("judge")
    if judge == "page":
        raise TrexError(
            "compare runs unattended, and judge='page' waits for a person. Launch this config with `ding`, and "
            "then use `ding-trex report`. Or name a function as the judge, or use a finished run as the demos."
        )
    if ":" in str(judge):
        import_callable(judge)


def _probe_environment(configs: Configs) -> tuple[bool, int | None]:
    """Return whether an untrained policy receives any true reward, and the episode time limit in steps."""
    try:
        runner = RolloutRunner(*with_true_reward(*configs), seed=0)
        episodes = runner.run(_PROBE_EPISODE_COUNT, explore=True)
    except TrexError:  # the environment may be installed only on a cluster's workers
        return False, None
    return compute_episode_statistics(episodes)["returns"] is not None, runner.get_time_limit()


def _load_reward_source(main: EasyDict, time_limit: int | None, include_controls: bool) -> RewardSource:
    source = RewardSource(RewardModelConfig.from_config(main.reward_model), main.get("exp_name"), step_limit=time_limit)
    source.get_layout()  # validates the inputs before any job starts
    if include_controls and not (source.demos and source.demos.ranking and source.demos.ranking.pair_count):
        raise TrexError("the controls need ranked demos, and this config has none. Remove --controls.")
    return source


def _write_inputs(source: RewardSource, directory: Path) -> None:
    """Write the demos as one file with their final ranking, or else the pretrained reward, and any file of terms."""
    directory.mkdir()
    if source.terms_path:
        shutil.copyfile(source.terms_path, directory / arms.TERMS_FILE)
    if source.demos is not None:
        save_demos(source.demos, directory / arms.DEMOS_FILE)
    elif source.saved_reward and source.paths[0].is_file():
        source.saved_reward.save(directory / arms.PRETRAINED_DIRECTORY)
    elif source.paths:
        shutil.copytree(source.paths[0], directory / arms.PRETRAINED_DIRECTORY)


def _compute_fingerprint(configs: Configs, input_directory: Path) -> str:
    """Return the SHA-256 digest of the configs' values and of the demos, the terms or the pretrained reward."""
    main, create = configs
    reward_model = {key: value for key, value in main.get("reward_model", {}).items() if key not in _PATH_KEYS}
    digest = hashlib.sha256(repr(({**main, "exp_name": None, "reward_model": reward_model}, create)).encode())
    for path in [*input_directory.glob("*.npz"), *input_directory.glob("*/*.npz")]:
        with np.load(path) as arrays:
            for name in sorted(arrays):
                digest.update(name.encode() + arrays[name].tobytes())
    for path in input_directory.glob(arms.TERMS_FILE):
        digest.update(path.read_bytes())
    for path in input_directory.glob(f"*/{MANIFEST_FILE}"):
        if (manifest := json.loads(path.read_bytes()))["format_version"] > 2:  # older ones have no weights in this file
            digest.update(repr(manifest["terms"]).encode())
    return digest.hexdigest()


def _store_inputs(staging_directory: Path, directory: Path) -> dict[str, Path]:
    """Copy the inputs to `directory` unless it exists, and return their paths by name."""
    if not directory.exists():
        with write_atomically(directory) as temporary_path:
            shutil.copytree(staging_directory, temporary_path)
    return {path.name: path for path in directory.iterdir()}
