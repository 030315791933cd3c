"""Speed cases of stock DI-engine. `measure.run_case` runs them.

This module must not import `ding_trex`, which would replace the built-in `trex` in DI-engine's registry.
"""

import runpy
import timeit
from importlib import import_module
from typing import Any

import numpy as np
import torch
from ding.entry import serial_pipeline_onpolicy
from ding.reward_model import TrexRewardModel
from easydict import EasyDict

from benchmarks import REPOSITORY_ROOT, fit_task
from benchmarks.measure import Metrics, dispatch_case
from benchmarks.timing import time_estimate, time_to_stop_value

# gym 0.25 needs this adapter on NumPy 2. It is run by path, since an import would import `ding_trex`.
GYM_ADAPTER_PATH = REPOSITORY_ROOT / "ding_trex/compat/gym_numpy.py"


class _BuiltInRewardModel(TrexRewardModel):
    """DI-engine's T-REX reward model, without its data loading. The caller assigns the training pairs."""

    def __init__(self) -> None:
        options = dict(self.config, update_per_collect=fit_task.EPOCH_COUNT, min_snippet_length=0, max_snippet_length=0)
        policy_config = dict(model=dict(obs_shape=fit_task.FEATURE_COUNT))
        super().__init__(EasyDict(exp_name="stock", reward_model=options, policy=policy_config), "cpu", None)

    def load_expert_data(self) -> None:
        """Skip the base class's loading of pickled episodes."""


def measure_fit(pairs_path: str, held_out_path: str, seed: int) -> Metrics:
    """Fit the built-in T-REX network on one thread.

    Args:
        pairs_path: The training pairs, for `fit_task.load_snippet_pairs`.
        held_out_path: The demos file on which the reward is evaluated.
        seed: The seed of the global torch and NumPy generators.

    Returns:
        `seconds` of the fit, and the held-out ranking `accuracy`.
    """
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    np.random.seed(seed)
    model = _BuiltInRewardModel()
    model.training_obs = fit_task.load_snippet_pairs(pairs_path)
    model.training_labels = [1] * len(model.training_obs)  # the index of the better snippet
    model._logger.disabled = True
    seconds = timeit.timeit(model._train, number=1)

    def predict_return(observations: np.ndarray) -> float:
        return model.predict_traj_return(model.reward_model, observations)

    return {"seconds": seconds, "accuracy": fit_task.compute_ranking_accuracy(predict_return, held_out_path)}


def measure_estimate(transition_count: int) -> Metrics:
    """Relabel random transitions with the built-in T-REX network.

    Args:
        transition_count: The number of transitions in one call.

    Returns:
        `seconds` of `estimate`.
    """
    return {"seconds": time_estimate(_BuiltInRewardModel(), transition_count)}


def measure_ppo(step_count: int) -> Metrics:
    """Train dizoo's LunarLander PPO config.

    Args:
        step_count: The number of environment steps.

    Returns:
        `steps_per_second`. The time of a one-step run is subtracted, to exclude start-up.
    """
    startup_seconds = _time_ppo_run(1)
    total_seconds = _time_ppo_run(step_count)
    return {"steps_per_second": step_count / (total_seconds - startup_seconds)}


def measure_sac(seed: int, timeout_seconds: float) -> Metrics:
    """Train dizoo's continuous LunarLander SAC config until it reaches its stop value, a return of 200.

    Args:
        seed: The seed of the run.
        timeout_seconds: The run stops at the first evaluation after this time.

    Returns:
        The metrics of `timing.time_to_stop_value`.
    """
    return time_to_stop_value(_load_dizoo_configs("lunarlander_cont_sac_config"), seed, timeout_seconds)


def _time_ppo_run(step_count: int) -> float:
    def train_ppo() -> None:
        serial_pipeline_onpolicy(_load_dizoo_configs("lunarlander_ppo_config"), max_env_step=step_count)

    return timeit.timeit(train_ppo, number=1)


def _load_dizoo_configs(module_name: str) -> tuple[Any, Any]:
    module = import_module(f"dizoo.box2d.lunarlander.config.{module_name}")
    return module.main_config, module.create_config


def main() -> None:
    """Run the case that the command line names."""
    runpy.run_path(str(GYM_ADAPTER_PATH))["adapt_gym"]()
    dispatch_case(measure_fit, measure_estimate, measure_ppo, measure_sac)


if __name__ == "__main__":
    main()
