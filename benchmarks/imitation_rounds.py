"""imitation's `PreferenceComparisons`, configured as in its documentation. It runs in the peers' environment."""

import sys
import time
from typing import Any

import numpy as np
import torch
from imitation.algorithms import preference_comparisons
from imitation.policies.base import NormalizeFeaturesExtractor
from imitation.rewards.reward_nets import BasicRewardNet, NormalizedRewardNet
from imitation.util.logger import configure
from imitation.util.networks import RunningNorm
from imitation.util.util import make_vec_env
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy

from benchmarks import REPOSITORY_ROOT
from benchmarks.measure import Metrics, dispatch_case

ROUND_COUNT = 12
FRAGMENT_LENGTH = 50  # steps
_FINAL_LEARNING_RATE_FRACTION = 0.02
_EVALUATION_ENV_COUNT = 12


class _NoisyGatherer(preference_comparisons.SyntheticGatherer):
    """A simulated judge that prefers the higher true return, and flips each label with `label_noise_rate`."""

    def __init__(self, label_noise_rate: float, rng: np.random.Generator, logger: Any) -> None:
        super().__init__(temperature=0, sample=False, custom_logger=logger)
        self._label_noise_rate = label_noise_rate
        self._noise_rng = rng

    def __call__(self, fragment_pairs: Any) -> np.ndarray:
        labels = super().__call__(fragment_pairs)
        return np.where(self._noise_rng.random(len(labels)) < self._label_noise_rate, 1 - labels, labels)


def measure_rounds(
    env_id: str,
    env_count: int,
    step_count: int,
    ppo_settings: dict[str, Any],
    comparison_count: int,
    label_noise_rate: float,
    evaluation_episode_count: int,
    seed: int,
) -> Metrics:
    """Train PPO from simulated preferences with no demos, and evaluate the final policy on fresh episodes.

    Args:
        env_id: A Gymnasium environment id.
        env_count: The number of training environments.
        step_count: The total number of environment steps.
        ppo_settings: Keyword arguments of Stable-Baselines3's `PPO`. Its `learning_rate` decays linearly, as in
            ding-trex's configs.
        comparison_count: The total number of preference queries.
        label_noise_rate: The probability that a preference label is flipped.
        evaluation_episode_count: The number of episodes that score the final policy.
        seed: The seed of the run.

    Returns:
        `env_step`, the true `mean_return`, and `cpu_seconds` without the evaluation.
    """
    # Courier's package imports DI-engine, which this environment lacks. Its module `env` can be imported alone.
    sys.path.append(str(REPOSITORY_ROOT / "configs/courier"))
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    start_time = time.process_time()
    rng = np.random.default_rng(seed)
    logger = configure(format_strs=[])
    env = make_vec_env(env_id, rng=rng, n_envs=env_count)
    base_network = BasicRewardNet(env.observation_space, env.action_space, normalize_input_layer=RunningNorm)
    reward_network = NormalizedRewardNet(base_network, RunningNorm)
    policy_kwargs = dict(features_extractor_class=NormalizeFeaturesExtractor)
    agent = PPO("MlpPolicy", env, policy_kwargs=policy_kwargs, seed=seed, device="cpu", **ppo_settings)

    def get_learning_rate(_progress_remaining: float) -> float:
        # Stable-Baselines3's own progress restarts in each round.
        return ppo_settings["learning_rate"] * max(1 - agent.num_timesteps / step_count, _FINAL_LEARNING_RATE_FRACTION)

    agent.lr_schedule = get_learning_rate
    algorithm = preference_comparisons.PreferenceComparisons(
        preference_comparisons.AgentTrainer(
            agent, reward_network, env, rng, exploration_frac=0.05, custom_logger=logger
        ),
        reward_network,
        num_iterations=ROUND_COUNT,
        fragmenter=preference_comparisons.RandomFragmenter(rng, warning_threshold=0, custom_logger=logger),
        preference_gatherer=_NoisyGatherer(label_noise_rate, rng, logger),
        reward_trainer=preference_comparisons.BasicRewardTrainer(
            preference_comparisons.PreferenceModel(reward_network),
            preference_comparisons.CrossEntropyRewardLoss(),
            rng,
            epochs=3,
            custom_logger=logger,
        ),
        fragment_length=FRAGMENT_LENGTH,
        initial_epoch_multiplier=4,
        allow_variable_horizon=True,
        custom_logger=logger,
    )
    # It trains the agent `ROUND_COUNT + 1` times, each for 1 / `ROUND_COUNT` of the requested steps.
    algorithm.train(step_count * ROUND_COUNT // (ROUND_COUNT + 1), comparison_count)
    cpu_seconds = time.process_time() - start_time
    evaluation_env = make_vec_env(env_id, rng=rng, n_envs=_EVALUATION_ENV_COUNT)
    mean_return, _ = evaluate_policy(agent, evaluation_env, evaluation_episode_count)
    return {"env_step": agent.num_timesteps, "mean_return": float(mean_return), "cpu_seconds": cpu_seconds}


def main() -> None:
    """Run the case that the command line names."""
    dispatch_case(measure_rounds)


if __name__ == "__main__":
    main()
