"""The `trex_qac` model for DI-engine's `sac`: a Gaussian actor and one or two Q-functions."""

from collections.abc import Sequence
from typing import Any

import torch
from ding.utils import MODEL_REGISTRY
from torch import nn

from ding_trex import trees
from ding_trex.collect.models.encoders import ObservationEncoder, ObservationShape, contains_image, get_leaf_shapes
from ding_trex.collect.models.mlp import StackedMLP
from ding_trex.errors import TrexError

_LOG_SIGMA_RANGE = (-20, 2)  # as in DI-engine's own model


@MODEL_REGISTRY.register("trex_qac")
class QActorCritic(nn.Module):
    """Compute the same function as DI-engine's `continuous_qac`, with optional normalisation.

    Args:
        obs_shape: The shape of one observation. Without `normalise` it must be an integer.
        action_shape: The number of action dimensions.
        action_space: Must be "reparameterization".
        twin_critic: Use two Q-functions.
        actor_head_hidden_size: The width of the actor's hidden layers.
        actor_head_layer_num: The number of the actor's hidden layers after the first.
        critic_head_hidden_size: The width of each critic's hidden layers.
        critic_head_layer_num: The number of each critic's hidden layers after the first.
        obs_scale: A factor on the encoded observations.
        normalise: Standardise observations, and scale the critics' outputs to the rewards.
        categories: The features to one-hot encode, as in `ObservationEncoder`. It requires `normalise`.

    Attributes:
        inputs: The observation encoder, or None without `normalise`.
        reward_unit: The factor on the critics' outputs, or None without `normalise`. It is 0, and is not applied,
            until a non-zero reward has been collected.

    Raises:
        TrexError: The observation or action space is unsupported.
    """

    def __init__(
        self,
        obs_shape: ObservationShape,
        action_shape: int,
        action_space: str = "reparameterization",
        twin_critic: bool = True,
        actor_head_hidden_size: int = 64,
        actor_head_layer_num: int = 1,
        critic_head_hidden_size: int = 64,
        critic_head_layer_num: int = 1,
        obs_scale: float = 1.0,
        normalise: bool = False,
        categories: Sequence[Sequence[int]] = (),
    ) -> None:
        super().__init__()
        supports_observations = not contains_image(obs_shape) if normalise else isinstance(obs_shape, int)
        if not (supports_observations and isinstance(action_shape, int) and action_space == "reparameterization"):
            raise TrexError(
                "the model `trex_qac` is for `sac`, with an integer action_shape and no image observations. "
                "For anything else, remove policy.model.type to get DI-engine's model, or use PPO."
            )
        self._has_twin_critic = twin_critic
        self._obs_scale = obs_scale
        self.inputs = ObservationEncoder(obs_shape, categories) if normalise else None
        self.reward_unit = nn.Parameter(torch.zeros(()), requires_grad=False) if normalise else None
        input_size = self.inputs.output_size if self.inputs else get_leaf_shapes(obs_shape)[""][0]
        actor_sizes = [actor_head_hidden_size] * (1 + actor_head_layer_num)
        critic_sizes = [critic_head_hidden_size] * (1 + critic_head_layer_num)
        self.actor = StackedMLP([input_size, *actor_sizes, 2 * action_shape], 1)
        self.critic = StackedMLP([input_size + action_shape, *critic_sizes, 1], 2 if twin_critic else 1)

    def forward(self, inputs: Any, mode: str) -> dict[str, Any]:
        """Evaluate the actor or the critics.

        Args:
            inputs: A batch of observations for the actor, or a dict with `obs` and `action` for the critics.
            mode: "compute_actor" or "compute_critic".

        Returns:
            For the actor, `logit`: the mean and standard deviation before the tanh, each of shape (n, action_shape).
            For the critics, `q_value` of shape (n,), or a pair of them with `twin_critic`.
        """
        if mode == "compute_actor":
            mu, log_sigma = self.actor(self._encode_observations(inputs)).squeeze(0).transpose(0, 1).chunk(2, dim=1)
            return {"logit": [mu, log_sigma.clamp(*_LOG_SIGMA_RANGE).exp()]}
        values = self.critic(torch.column_stack([self._encode_observations(inputs["obs"]), inputs["action"]]))
        values = values.squeeze(1)
        if self.reward_unit:
            values = values * self.reward_unit
        return {"q_value": values.unbind() if self._has_twin_critic else values[0]}

    def _encode_observations(self, obs: trees.Tree) -> torch.Tensor:
        return (self.inputs(obs) if self.inputs else obs) * self._obs_scale
