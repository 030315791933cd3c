"""Speed cases of ding-trex, measured through its public interfaces. `measure.run_case` runs them."""

import time
import timeit
from pathlib import Path

import numpy as np
from ding.reward_model import create_reward_model
from easydict import EasyDict

from benchmarks import fit_task
from benchmarks.measure import Metrics, dispatch_case, get_peak_megabytes, time_command
from benchmarks.timing import time_estimate, time_fastest_call, time_to_stop_value
from ding_trex import fit, load_demos, runs
from ding_trex.configs import lunarlander, shipped
from ding_trex.learning.network.snippets import sample_snippets
from ding_trex.reward.options import FitOptions

_DEMOS_PATH = shipped("lunarlander/demos.npz")
_FIT_OPTIONS = dict(
    reward_form="state",
    ensemble_size=1,
    hidden_sizes=fit_task.HIDDEN_SIZES,
    update_per_collect=fit_task.EPOCH_COUNT,
    num_snippets=fit_task.PAIR_COUNT,
    min_snippet_length=fit_task.MIN_SNIPPET_LENGTH,
    max_snippet_length=fit_task.MAX_SNIPPET_LENGTH,
)


def write_snippet_pairs(path: str, seed: int) -> None:
    """Sample training pairs for the peers from the LunarLander demos, with ding-trex's sampler.

    Args:
        path: The `.npz` file to write, for `fit_task.load_snippet_pairs`.
        seed: The seed of the sampler.
    """
    demos = load_demos(_DEMOS_PATH)
    snippets = sample_snippets(demos.steps, demos.ranking, FitOptions(**_FIT_OPTIONS), np.random.default_rng(seed))
    offsets = demos.starts[snippets.episodes] + 1  # the reward of a step is a function of its next observation
    np.savez(path, observations=demos.observations, starts=offsets + snippets.start, stops=offsets + snippets.stop)


def measure_fit(held_out_path: str, seed: int) -> Metrics:
    """Fit one reward network to the LunarLander demos.

    Args:
        held_out_path: The demos file on which the reward is evaluated.
        seed: The seed of the fit.

    Returns:
        `seconds` of the fit, and the held-out ranking `accuracy`.
    """
    fit(_DEMOS_PATH, **{**_FIT_OPTIONS, "num_snippets": 1})  # warm-up: torch's optimisers have lazy imports
    start_time = time.perf_counter()
    reward = fit(_DEMOS_PATH, seed, **_FIT_OPTIONS)
    seconds = time.perf_counter() - start_time
    accuracy = fit_task.compute_ranking_accuracy(lambda obs: reward(obs, obs, False).sum(), held_out_path)
    return {"seconds": seconds, "accuracy": accuracy}


def measure_fit_command(reward_form: str) -> Metrics:
    """Run `ding-trex fit` on the LunarLander demos.

    Args:
        reward_form: The only option that differs from the defaults.

    Returns:
        `seconds` of the command, start-up included.
    """
    arguments = ["fit", _DEMOS_PATH, "--out", "reward", "--set", f"reward_form={reward_form}"]
    return {"seconds": time_command("ding-trex", *arguments)}


def measure_estimate(transition_count: int, reward_form: str) -> Metrics:
    """Relabel random transitions with a reward that is fitted to the LunarLander demos.

    Args:
        transition_count: The number of transitions in one call.
        reward_form: The `reward_form` of the reward model.

    Returns:
        `seconds` of `estimate` on a list of dicts, and `array_seconds` of the reward on arrays.
    """
    config = EasyDict(type="trex", demos=_DEMOS_PATH, reward_form=reward_form, update_per_collect=1, allow_chance=True)
    model = create_reward_model(config, "cpu", None)
    seconds = time_estimate(model, transition_count)
    obs, next_obs = np.random.default_rng(0).standard_normal((2, transition_count, fit_task.FEATURE_COUNT), np.float32)
    terminated = np.zeros(transition_count, bool)
    return {"seconds": seconds, "array_seconds": time_fastest_call(lambda: model.reward(obs, next_obs, terminated))}


def measure_training(step_count: int, config_name: str, overrides: list[str]) -> Metrics:
    """Train a packaged LunarLander config through the `ding` command.

    Args:
        step_count: The number of environment steps.
        config_name: A file name in `configs/lunarlander`.
        overrides: Python statements to append to that file.

    Returns:
        `steps_per_second` without start-up and the reward fit, and `seconds` of the whole command.
    """
    config_source = Path(shipped(f"lunarlander/{config_name}")).read_text()
    Path("config.py").write_text("\n".join([config_source, "main_config.exp_name = 'run'", *overrides]))
    seconds = time_command("ding", "-m", "serial_reward_model", "-c", "config.py", "--env-step", step_count)
    final_progress = runs.read_progress(Path("run"))[-1]
    return {"steps_per_second": final_progress["env_step"] / final_progress["seconds"], "seconds": seconds}


def measure_sac(seed: int, timeout_seconds: float) -> Metrics:
    """Train the true-reward SAC baseline on LunarLander until it reaches a return of 200.

    Args:
        seed: The seed of the run.
        timeout_seconds: The run stops at the first evaluation after this time.

    Returns:
        The metrics of `timing.time_to_stop_value`.
    """
    main_config, create_config = lunarlander.sac()
    main_config.exp_name = "run"
    main_config.env.update(stop_value=200, evaluator_env_num=8, n_evaluator_episode=8)
    main_config.policy.eval.evaluator.eval_freq = 1000
    return time_to_stop_value((main_config, create_config), seed, timeout_seconds)


def measure_scaling(episode_count: int, observation_count: int, feature_count: int) -> Metrics:
    """Load and fit random episodes whose return is linear in their first three features.

    Args:
        episode_count: The number of episodes.
        observation_count: The number of observations in each episode.
        feature_count: The number of features in each observation.

    Returns:
        `seconds` of loading and fitting, `interpreter_megabytes` (the peak memory before both) and `data_megabytes`.
    """
    rng = np.random.default_rng(0)
    episode_shape = (observation_count, feature_count)
    observations = np.lib.format.open_memmap("obs.npy", "w+", np.float32, (episode_count, *episode_shape))
    returns = np.zeros(episode_count)
    for index in range(episode_count):
        episode = rng.standard_normal(episode_shape, np.float32) + rng.normal(size=feature_count)
        observations[index] = episode
        returns[index] = episode[:, :3].sum()
        # A new mapping releases the written pages, which would otherwise count towards the peak memory.
        observations = np.load("obs.npy", mmap_mode="r+")
    fit(load_demos(np.eye(3)[:, :, None], range(3)))  # warm-up, for the lazy imports
    interpreter_megabytes = get_peak_megabytes()
    return {
        "seconds": timeit.timeit(lambda: fit(load_demos("obs.npy", returns)), number=1),
        "interpreter_megabytes": interpreter_megabytes,
        "data_megabytes": observations.nbytes / 2**20,
    }


def main() -> None:
    """Run the case that the command line names."""
    dispatch_case(measure_fit, measure_fit_command, measure_estimate, measure_training, measure_sac, measure_scaling)


if __name__ == "__main__":
    main()
