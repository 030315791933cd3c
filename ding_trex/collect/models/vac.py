"""The `trex_vac` model for DI-engine's `ppo`: a categorical or Gaussian actor and a state-value function."""

from collections.abc import Sequence
from typing import Any

import torch
from ding.utils import MODEL_REGISTRY
from torch import Tensor, nn

from ding_trex import trees
from ding_trex.collect.models.encoders import ObservationEncoder, ObservationShape
from ding_trex.collect.models.mlp import StackedMLP

_INITIAL_LOG_SIGMA = -0.5
_ACTOR_OUTPUT_GAIN = 0.01  # makes the initial policy nearly independent of the state
_TANH_GAIN = 2**0.5  # with smaller weights, a tanh network is nearly linear at initialisation
_MASKED_LOGIT = -1e4


@MODEL_REGISTRY.register("trex_vac")
class ValueActorCritic(nn.Module):
    """An actor and a critic that share only the observation encoder.

    Args:
        obs_shape: The shape of one observation.
        action_shape: The number of continuous dimensions or of discrete choices. For multi-discrete actions, the
            number of choices of each component.
        action_space: "discrete" or "continuous".
        hidden_sizes: The widths of the hidden layers of the actor and of the critic.
        categories: The features to one-hot encode, as in `ObservationEncoder`.

    Attributes:
        inputs: The observation encoder.
        networks: The actor (index 0) and the critic (index 1).
        return_scale: The mean square of recent discounted returns, and the number of steps in that mean.
        action_penalty: The coefficient c of the term c * |mean action|**2 / 2 in each continuous step's loss.
    """

    logit_mask: Tensor
    return_scale: Tensor
    action_penalty = 0.0

    def __init__(
        self,
        obs_shape: ObservationShape,
        action_shape: int | Sequence[int],
        action_space: str = "discrete",
        hidden_sizes: Sequence[int] = (64, 64),
        categories: Sequence[Sequence[int]] = (),
    ) -> None:
        super().__init__()
        self._is_continuous = action_space == "continuous"
        self._is_multi_discrete = not isinstance(action_shape, int)
        # The logits of a multi-discrete action are padded to its largest component.
        choice_counts = torch.tensor(action_shape)
        is_padding = torch.arange(int(choice_counts.max())) >= choice_counts[..., None]
        self.register_buffer("logit_mask", _MASKED_LOGIT * is_padding, persistent=False)
        self.register_buffer("return_scale", torch.zeros(2, dtype=torch.float64))
        self.inputs = ObservationEncoder(obs_shape, categories)
        # With tanh, a discrete policy's entropy falls too slowly.
        activation = _compute_tanh if self._is_continuous else torch.relu_
        self.networks = StackedMLP([self.inputs.output_size, *hidden_sizes, is_padding.numel()], 2, activation)
        self.networks.weights[-1].data[0] *= _ACTOR_OUTPUT_GAIN
        self.networks.biases[-1].data[0] = 0
        if self._is_continuous:
            self.log_sigma = nn.Parameter(torch.full(is_padding.shape, _INITIAL_LOG_SIGMA))
            self.networks.initialise_orthogonal(_TANH_GAIN)

    def forward(self, obs: trees.Tree, mode: str) -> dict[str, Any]:
        """Evaluate the actor and the critic.

        Args:
            obs: A batch of n observations.
            mode: Ignored, since both networks are evaluated in one pass.

        Returns:
            `value` of shape (n,), and `logit`: the logits of the choices, or a dict with `mu` and `sigma`.
        """
        actor_output, critic_output = self.networks(self.inputs(obs)).unbind()
        logit: Any = actor_output.transpose(0, 1)
        if self._is_continuous:
            if self.action_penalty and logit.requires_grad:
                # DI-engine's loss takes no extra term, so the penalty's gradient is added in the backward pass.
                logit.register_hook((self.action_penalty / len(logit) * logit.detach()).add)
            logit = {"mu": logit, "sigma": self.log_sigma.exp().expand_as(logit)}
        elif self._is_multi_discrete:
            logit = logit.reshape(-1, *self.logit_mask.shape) + self.logit_mask
        return {"logit": logit, "value": critic_output[0]}


def _compute_tanh(x: Tensor) -> Tensor:
    """Compute tanh(x) as 2 * sigmoid(2x) - 1, which is five times as fast as `torch.tanh` on some CPUs."""
    return (x + x).sigmoid_().mul(2).sub_(1)
