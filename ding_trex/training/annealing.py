"""Linear learning rate decay over the step budget: lr(t) = lr(0) * (1 - (1 - f) * min(t / T, 1)).

DI-engine has no schedule for SAC, and its schedule for PPO counts updates and not environment steps.
"""

import math

from ding_trex.compat.policy import PPO_OPTIMIZERS, SAC_OPTIMIZERS, PolicyMode, get_config, get_optimizers
from ding_trex.errors import TrexError


class LearningRateSchedule:
    """A schedule that depends only on the step count, so that a checkpoint needs no state for it.

    The final fraction f is `policy.learn.final_lr_share` for SAC. For PPO it is `lr_scheduler.min_lr_lambda`, if
    `lr_scheduler.epoch_num` is infinite.

    Args:
        policy: The policy's `learn_mode`.
        total_steps: The number of environment steps T over which the rates decay.

    Raises:
        TrexError: f is not a number from 0 to 1, or `final_lr_share` is set for a policy other than SAC.
    """

    def __init__(self, policy: PolicyMode, total_steps: float) -> None:
        learn = get_config(policy).learn
        key, final_fraction = "final_lr_share", learn.get("final_lr_share", 1)
        optimizer_names: tuple[str, ...] = SAC_OPTIMIZERS
        # With infinitely many epochs, DI-engine's own scheduler keeps the rate constant.
        if final_fraction == 1 and (learn.get("lr_scheduler") or {}).get("epoch_num") == math.inf:
            key, final_fraction = "lr_scheduler.min_lr_lambda", learn.lr_scheduler.min_lr_lambda
            optimizer_names = PPO_OPTIMIZERS
        if not (isinstance(final_fraction, int | float) and 0 <= final_fraction <= 1):
            raise TrexError(f"policy.learn.{key} cannot be {final_fraction!r}. Give a number from 0 to 1.")
        self._final_fraction = final_fraction
        self._total_steps = total_steps
        self._optimizers = get_optimizers(policy, optimizer_names) if final_fraction < 1 else []
        if final_fraction < 1 and len(self._optimizers) < len(optimizer_names):
            raise TrexError("policy.learn.final_lr_share is for SAC. Remove it. PPO has policy.learn.lr_scheduler.")

    def set_step(self, env_step: int) -> None:
        """Set the optimizers' learning rates to their values after `env_step` environment steps."""
        fraction = 1 - (1 - self._final_fraction) * min(env_step / self._total_steps, 1)
        for optimizer in self._optimizers:
            for group in optimizer.param_groups:
                group["lr"] = fraction * optimizer.defaults["lr"]
