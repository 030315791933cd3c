"""Speed cases of imitation and Stable-Baselines3. `measure.run_case` runs them in the peers' environment.

Each case imports its own library, so that the other does not count towards its peak memory.
"""

import time
from typing import Any

import numpy as np
import torch

from benchmarks import fit_task
from benchmarks.measure import Metrics, dispatch_case


def measure_fit(pairs_path: str, held_out_path: str, seed: int) -> Metrics:
    """Fit imitation's reward network on one thread.

    Args:
        pairs_path: The training pairs, for `fit_task.load_snippet_pairs`.
        held_out_path: The demos file on which the reward is evaluated.
        seed: The seed of the network's weights and of the trainer.

    Returns:
        `seconds` of the fit, and the held-out ranking `accuracy`.
    """
    from gymnasium.spaces import Box, Discrete
    from imitation.algorithms import preference_comparisons
    from imitation.data.types import TrajectoryWithRew
    from imitation.rewards.reward_nets import BasicRewardNet
    from imitation.util.networks import RunningNorm

    def make_fragment(observations: np.ndarray) -> TrajectoryWithRew:
        """Wrap a snippet. The final observation, the actions and the rewards are unused placeholders."""
        return TrajectoryWithRew(
            obs=np.concatenate([observations, observations[-1:]]),
            acts=np.zeros(len(observations), int),
            infos=None,
            terminal=False,
            rews=np.zeros(len(observations), observations.dtype),
        )

    torch.set_num_threads(1)
    torch.manual_seed(seed)
    network = BasicRewardNet(
        Box(-9, 9, (fit_task.FEATURE_COUNT,)),
        Discrete(4),
        use_action=False,
        hid_sizes=fit_task.HIDDEN_SIZES,
        normalize_input_layer=RunningNorm,
    )
    snippet_pairs = fit_task.load_snippet_pairs(pairs_path)
    fragment_pairs = [(make_fragment(better), make_fragment(worse)) for worse, better in snippet_pairs]
    dataset = preference_comparisons.PreferenceDataset()
    dataset.push(fragment_pairs, np.ones(len(fragment_pairs), np.float32))
    trainer = preference_comparisons.BasicRewardTrainer(
        preference_comparisons.PreferenceModel(network),
        preference_comparisons.CrossEntropyRewardLoss(),
        np.random.default_rng(seed),
        epochs=fit_task.EPOCH_COUNT,
    )
    start_time = time.perf_counter()
    trainer.train(dataset)
    seconds = time.perf_counter() - start_time

    def predict_return(observations: np.ndarray) -> float:
        actions, dones = np.zeros(len(observations), int), np.zeros(len(observations), bool)
        return network.predict(observations, actions, observations, dones).sum()

    return {"seconds": seconds, "accuracy": fit_task.compute_ranking_accuracy(predict_return, held_out_path)}


def measure_ppo(step_count: int, env_count: int, ppo_settings: dict[str, Any]) -> Metrics:
    """Train Stable-Baselines3's PPO on LunarLander, on one thread.

    Args:
        step_count: The number of environment steps.
        env_count: The number of training environments.
        ppo_settings: Keyword arguments of `PPO`.

    Returns:
        `steps_per_second` without start-up.
    """
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env

    torch.set_num_threads(1)
    env = make_vec_env("LunarLander-v2", env_count, seed=0)
    policy_kwargs = dict(activation_fn=torch.nn.ReLU)
    model = PPO("MlpPolicy", env, policy_kwargs=policy_kwargs, seed=0, device="cpu", **ppo_settings)
    start_time = time.perf_counter()
    model.learn(step_count)
    return {"steps_per_second": model.num_timesteps / (time.perf_counter() - start_time)}


def main() -> None:
    """Run the case that the command line names."""
    dispatch_case(measure_fit, measure_ppo)


if __name__ == "__main__":
    main()
