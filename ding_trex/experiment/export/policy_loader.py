"""Loading of a run's final policy as a callable."""

from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from ding_trex import trees
from ding_trex.collect.envs.gym_env import GymEnv
from ding_trex.demos import format_shapes
from ding_trex.errors import TrexError
from ding_trex.files import PathLike
from ding_trex.observations import convert_observation
from ding_trex.rollout import compute_actions
from ding_trex.training.rollout_runner import RolloutRunner


class TrainedPolicy:
    """A policy in evaluation mode, which maps one observation to the action that the environment's `step` takes.

    For the env type `trex_gym` that is the gym or gymnasium environment. Otherwise it is the config's DI-engine
    environment.

    Args:
        runner: Holds the policy with its weights loaded, and creates the environment.

    Attributes:
        action_converter: Maps the policy's actions to the action space. None unless the env type is `trex_gym`.
    """

    def __init__(self, runner: RolloutRunner) -> None:
        self._policy = runner.policy.eval_mode
        with closing(runner.make_env()) as env:
            self._expected_shapes = _get_shapes(convert_observation(env.reset()))
            self.action_converter = env.action_map if isinstance(env, GymEnv) else None
        self.reset()

    def __call__(self, obs: Any) -> Any:
        """Compute the action for one observation.

        Args:
            obs: An observation as the environment returns it, without a batch dimension.

        Returns:
            An action in the environment's action space.

        Raises:
            TrexError: `obs` has the wrong shape, or is not finite.
        """
        obs = convert_observation(obs)
        if _get_shapes(obs) != self._expected_shapes:
            raise TrexError(
                f"this policy takes one observation of shape {format_shapes(self._expected_shapes)}, but `obs` has "
                f"shape {format_shapes(_get_shapes(obs))}. Pass only the observation, and a batch one row at a time."
            )
        if not all(np.isfinite(leaf).all() for leaf in trees.get_leaves(obs).values()):
            raise TrexError("`obs` contains NaN or infinity. Pass an observation with finite values.")
        action = compute_actions(self._policy, {0: obs})[0]
        return self.action_converter.to_env_actions(action)[0] if self.action_converter else action

    def reset(self) -> None:
        """Reset the hidden state for a new episode. Only a recurrent policy needs this."""
        self._policy.reset()


def load_policy(run: PathLike) -> TrainedPolicy:
    """Load the final policy of a finished run.

    Args:
        run: The run's directory.

    Returns:
        A callable from one observation to an action, which includes normalisation and action scaling.

    Raises:
        TrexError: `run` is not a finished run, or its policy or environment cannot be built.
    """
    return TrainedPolicy(RolloutRunner.from_run(Path(run)))


def _get_shapes(obs: trees.Tree) -> dict[str, tuple[int, ...]]:
    return {path: leaf.shape for path, leaf in trees.get_leaves(obs).items()}
