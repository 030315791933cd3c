"""The Bradley-Terry ranking loss: -log(exp(s_better) / (exp(s_worse) + exp(s_better)))."""

from torch import Tensor
from torch.nn.functional import softplus


def compute_ranking_loss(scores: Tensor, weights: Tensor) -> Tensor:
    """Compute each member's weighted mean loss.

    Args:
        scores: (members, pairs, 2), with the worse snippet first.
        weights: (members, pairs): 1 for a member's training pairs, and otherwise 0.

    Returns:
        (members,), in nats.
    """
    losses = softplus(scores[..., 0] - scores[..., 1])
    return (losses * weights).sum(dim=1) / weights.sum(dim=1).clamp(min=1)
