"""The base class of the vectorised PPO and SAC samplers."""

import math
from typing import Any

import numpy as np
import torch

from ding_trex import trees
from ding_trex.collect.batch import to_tensors
from ding_trex.collect.models.vac import ValueActorCritic
from ding_trex.collect.sampling.base import Rollout
from ding_trex.collect.sampling.normalisation import RolloutNormaliser
from ding_trex.compat.collection import CollectMode, get_collect_model, get_unroll_length, is_random_policy
from ding_trex.compat.policy import get_config, get_device, get_model, get_type_name


class ColumnarSampler:
    """Produce the samples of `SegmentSampler` with array operations, without Python code per environment and step.

    A collection is one rollout of all environments, in which row i + env_count is the step after row i.

    Args:
        policy: The policy's `collect_mode`.
        env_count: The number of collector environments.
    """

    def __init__(self, policy: CollectMode, env_count: int) -> None:
        self._policy = policy
        self._env_count = env_count
        self._config = get_config(policy)
        self._device = get_device(policy)
        self._actor = get_collect_model(policy)
        self._normaliser = RolloutNormaliser(policy, env_count)

    @staticmethod
    def _is_standard_policy(policy: CollectMode, type_name: str) -> bool:
        """Return whether this is DI-engine's policy `type_name`, with one agent and one transition per sample."""
        config = get_config(policy)
        return (
            get_type_name(policy) == type_name
            and not is_random_policy(policy)
            and (isinstance(config.model.get("action_shape"), int) or isinstance(get_model(policy), ValueActorCritic))
            and get_unroll_length(policy) == 1
            and not (config.multi_agent or config.traj_len_inf)
        )

    def begin_collection(self, size: int, train_iter: int) -> None:
        """Start a collection of `size` samples, rounded up to a multiple of the number of environments."""
        self._steps_per_env = math.ceil(size / self._env_count)
        self._step_outputs: list[trees.Tree] = []
        self._actor.eval()
        self._normaliser.apply_pending_updates()

    def plan_rollout(self) -> tuple[np.ndarray, int]:
        """Return all environments, and the number of steps that remain."""
        return np.arange(self._env_count), self._steps_per_env - len(self._step_outputs)

    @torch.no_grad()
    def compute_actions(self, env_ids: np.ndarray, obs: trees.Tree, **policy_kwargs: Any) -> np.ndarray:
        """Compute all environments' actions in one forward pass."""
        output = self._select_outputs(self._actor.forward(self._to_model_input(obs), mode="compute_actor"))
        self._step_outputs.append(output)
        return output["action"].cpu().numpy().reshape(len(env_ids), -1)

    def add_rollout(self, rollout: Rollout) -> None:
        """Store the collection's rollout."""
        self._rollout = self._normaliser.process_rollout(rollout)

    def _select_outputs(self, actor_output: dict[str, Any]) -> dict[str, Any]:
        """Return `action`, and any other column that the learner needs from the actor."""
        raise NotImplementedError

    def _concatenate_outputs(self) -> dict[str, Any]:
        return trees.map_tree(lambda *rows: torch.cat(rows).cpu(), *self._step_outputs)

    def _find_segment_ends(self) -> torch.Tensor:
        """Return a mask of the rows that end an episode or the rollout, and so have no successor row."""
        is_segment_end = to_tensors(self._rollout.done.copy())
        is_segment_end[-self._env_count :] = True
        return is_segment_end

    def _to_model_input(self, obs: trees.Tree) -> trees.Tree:
        """Cast on the device, so that images are transferred as bytes."""
        return trees.map_tree(lambda leaf: torch.as_tensor(leaf).to(self._device).float(), self._select_inputs(obs))

    def _select_inputs(self, obs: trees.Tree) -> trees.Tree:
        model = get_model(self._policy)
        return model.inputs.select_inputs(obs) if isinstance(model, ValueActorCritic) else obs
