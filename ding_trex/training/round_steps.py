"""The steps that all rounds share: converting the policy's episodes, and installing a refitted reward."""

from collections.abc import Sequence

import numpy as np

from ding_trex.collect.buffers import relabel_buffer
from ding_trex.compat.policy import get_config, get_model
from ding_trex.demos import Demos
from ding_trex.feedback.reward_rescaling import match_reward_scale
from ding_trex.reward.model import Reward
from ding_trex.rollout import Episode, convert_to_demos, split_into_episodes
from ding_trex.training.context import RunContext
from ding_trex.training.current_reward import CurrentReward
from ding_trex.training.exploration import ExplorationNoise

_RESCALING_ROUNDS = 2  # a refitted reward is rescaled on the episodes of this many rounds


class RoundSteps:
    """The access of rounds to a run's policy and reward.

    Args:
        context: The run's context. Its policy must not be restored from a checkpoint yet.
        current_reward: The reward to replace.
    """

    def __init__(self, context: RunContext, current_reward: CurrentReward) -> None:
        self._context = context
        self._current_reward = current_reward
        self._exploration_noise = ExplorationNoise(get_model(context.pipeline.policy))

    def convert_episodes(self, episodes: Sequence[Episode]) -> Demos:
        """Convert recorded episodes to demos.

        Args:
            episodes: Episodes of the run's environment.

        Returns:
            Unranked demos without true returns.
        """
        demos = convert_to_demos(episodes)
        observation_space = getattr(self._context.pipeline.env_manager, "observation_space", None)
        if type(observation_space).__name__ == "Discrete":  # gym's or gymnasium's
            # An integer dtype marks the observations as categorical.
            return demos.replace(observations=demos.observations.astype(np.int64))
        return demos

    def install_reward(self, reward: Reward, episodes_by_round: Sequence[Demos]) -> Reward:
        """Rescale a refitted reward to the previous one, make it current, and relabel the replay buffer.

        Args:
            reward: The refitted reward.
            episodes_by_round: The episodes of all rounds so far.

        Returns:
            The rescaled reward.
        """
        pipeline, previous = self._context.pipeline, self._current_reward.reward
        discount = self._current_reward.get_discount()
        if previous is not None:
            recent_rounds = episodes_by_round[-_RESCALING_ROUNDS:]
            episodes = [episode for demos in recent_rounds for episode in split_into_episodes(demos)]
            may_shift = not any(demos.get_terminated().any() for demos in episodes_by_round)
            reward, change = match_reward_scale(reward, previous, episodes, discount, may_shift=may_shift)
            self._exploration_noise.restore(get_model(pipeline.policy), change)
        self._current_reward.replace(reward)
        if previous is not None and not get_config(pipeline.policy).on_policy:
            assert pipeline.env_manager is not None
            relabel_buffer(pipeline.buffer, reward, pipeline.env_manager.env_num, discount)
            pipeline.collector.reset_policy()  # discards steps with old rewards that have not reached the buffer
        return reward
