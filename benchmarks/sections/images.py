"""Rewards from images: correlations on Atari, and policies on Catch, MinAtar and rendered frames."""

import shutil
from collections.abc import Iterator
from functools import partial
from statistics import fmean

import numpy as np

from benchmarks import atari, image_envs
from benchmarks.arms import make_condition, train_and_evaluate
from benchmarks.baselines import prepare_demos
from benchmarks.jobs import Condition, Job
from benchmarks.protocol import BASELINE_ARM, IMAGE_TASKS, TASKS, TREX_ARM, ConfigPair
from benchmarks.records import Record, select_records
from benchmarks.scores import format_returns, get_reference_returns
from benchmarks.tables import TableRow, format_number, format_numbers, format_table
from ding_trex import Demos, Reward, fit, with_trex

_SECTION = "images"
_CONSTANT_ARM = "constant"
_FRAMES_ARM = "frames"
_NOISY_FRAMES_ARM = "noisy_frames"
_POLICY_ARM_SUFFIXES = {TREX_ARM: "", _FRAMES_ARM: ", rendered", _NOISY_FRAMES_ARM: ", rendered with noise"}
_RENDERING_SECONDS = 60  # the approximate CPU time of a run's frames and of their rewards
_ATARI_SECONDS = 20
# The title, the options of the fit and the number of seeds. The network needs a GPU.
_ATARI_ARMS = {"features": ("Default fit", {}, 1), "network": ("The paper's network", atari.NETWORK_OPTIONS, 0)}


def list_conditions() -> Iterator[Condition]:
    """Yield the conditions on images. The baselines of the rendered tasks are in the section `main`."""
    for name, task in IMAGE_TASKS.items():
        yield make_condition(_SECTION, name, BASELINE_ARM, 1)
        yield make_condition(_SECTION, name, TREX_ARM, 1)
        if name.startswith("minatar"):
            yield Condition(_SECTION, name, _CONSTANT_ARM, 1, task.cpu_seconds, _measure_constant_reward)
    for name in image_envs.CAMERA_TASKS:
        for arm in (_FRAMES_ARM, _NOISY_FRAMES_ARM):
            cpu_seconds = TASKS[name].cpu_seconds + _RENDERING_SECONDS
            yield Condition(_SECTION, name, arm, 1, cpu_seconds, _measure_rendered_task)
    for arm, (_, options, seed_count) in _ATARI_ARMS.items():
        for game in atari.SCORE_ROWS:
            yield Condition(_SECTION, game, arm, seed_count, _ATARI_SECONDS, partial(_measure_atari_game, options))


def _measure_atari_game(options: dict, job: Job) -> Record:
    return atari.measure_correlation(job.condition.task, job.seed, options)


def _measure_constant_reward(job: Job) -> Record:
    demos = prepare_demos(job.condition.task, job.seed, job.settings.work_directory)
    return _train_on_reward(job, TASKS[job.condition.task].make_configs(), Reward.from_constant(demos, 1))


def _measure_rendered_task(job: Job) -> Record:
    """The reward reads only the frames, and the policy only the state."""
    camera_arguments = dict(task_name=job.condition.task, is_distracted=job.condition.arm == _NOISY_FRAMES_ARM)
    demos = prepare_demos(job.condition.task, job.seed, job.settings.work_directory)
    main_config, create_config = TASKS[job.condition.task].make_configs()
    main_config.env.update(env_id=f"{image_envs.__name__}:Camera-v0", library="gymnasium", make_kwargs=camera_arguments)
    main_config.policy.model.obs_shape = [["state", [main_config.policy.model.obs_shape]]]
    discount = main_config.policy.collect.discount_factor
    reward = fit(_render_demos(demos, camera_arguments, job.seed), job.seed, discount=discount)
    return _train_on_reward(job, (main_config, create_config), reward)


def _render_demos(demos: Demos, camera_arguments: dict, seed: int) -> Demos:
    rng, frames = np.random.default_rng(seed), []
    for index in range(len(demos)):
        frames += map(image_envs.Camera(**camera_arguments, rng=rng).draw_frame, demos.episode(index))
    return demos.replace(observations={"pixels": np.array(frames)}, feature_names=None)


def _train_on_reward(job: Job, configs: ConfigPair, reward: Reward) -> Record:
    reward_directory = job.directory / "reward"
    shutil.rmtree(reward_directory, ignore_errors=True)  # of an interrupted attempt
    reward.save(reward_directory)
    return train_and_evaluate(job, with_trex(*configs, pretrained=str(reward_directory)))


def format_blocks(records: list[Record]) -> dict[str, str]:
    """Return the tables of the Atari correlations and of the policies."""
    atari_rows = _build_atari_rows(select_records(records, section=_SECTION))
    return {"atari": format_table(atari_rows), _SECTION: format_table(_build_policy_rows(records))}


def _build_atari_rows(records: list[Record]) -> Iterator[TableRow]:
    runs_by_title = {title: select_records(records, arm=arm) for arm, (title, _, _) in _ATARI_ARMS.items()}
    correlations = {title: [run["correlation"] for run in runs] for title, runs in runs_by_title.items() if runs}
    for game in atari.SCORE_ROWS:
        cells = {
            title: format_numbers([run["correlation"] for run in select_records(runs, task=game)], ".2f")
            for title, runs in runs_by_title.items()
        }
        if any(cells.values()):
            yield {"Correlation": game, **cells}
    if correlations:
        yield {"Correlation": "Mean", **{title: f"{fmean(values):z.2f}" for title, values in correlations.items()}}


def _build_policy_rows(records: list[Record]) -> Iterator[TableRow]:
    for name in (*IMAGE_TASKS, *image_envs.CAMERA_TASKS):
        references = get_reference_returns(records, name)
        for arm, suffix in _POLICY_ARM_SUFFIXES.items():
            if runs := select_records(records, section=_SECTION, task=name, arm=arm):
                yield {
                    "Return of each run": TASKS[name].title + suffix,
                    "Untrained": format_number(references.untrained),
                    "Best demo": format_number(references.best_demo),
                    "True reward": format_number(references.baseline),
                    "Constant reward": format_returns(select_records(records, task=name, arm=_CONSTANT_ARM)),
                    "ding-trex": format_returns(runs),
                    "Normalised score": format_numbers(references.compute_scores(runs), ".2f"),
                }
