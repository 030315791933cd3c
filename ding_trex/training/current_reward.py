"""The learned reward that a run currently trains on."""

from ding_trex.compat.policy import get_device, get_discount, get_model, get_type_name
from ding_trex.demos import Demos
from ding_trex.errors import TrexError
from ding_trex.reward.model import Reward
from ding_trex.runs.rewards import save_reward
from ding_trex.training.action_penalty import set_action_penalty
from ding_trex.training.context import RunContext
from ding_trex.training.settings import RewardModelConfig
from ding_trex.training.summary import write_demo_summary


class CurrentReward:
    """The single reference to a run's reward, so that a replacement takes effect everywhere.

    Args:
        context: The run's context.
        settings: The run's `reward_model` section.
        demos: The run's demos, if any, which each new reward scores for reports.

    Attributes:
        reward: The reward, or None until `replace` is first called.
        device: The torch device of the reward and of its fits.
    """

    def __init__(self, context: RunContext, settings: RewardModelConfig, demos: Demos | None) -> None:
        self._context = context
        self._settings = settings
        self._demos = demos
        self.reward: Reward | None = None
        self.device = settings.select_device(get_device(context.pipeline.policy))

    def get_discount(self) -> float:
        """Return the discount that the policy applies to the reward.

        Returns:
            The policy's `discount_factor`, or `reward_model.discount` for a policy that has none.

        Raises:
            TrexError: Neither is set.
        """
        policy = self._context.pipeline.policy
        if (discount := get_discount(policy)) is not None:
            return discount
        if "discount" not in self._settings.fit.model_fields_set:
            raise TrexError(
                f"the config of policy `{get_type_name(policy)}` has no `discount_factor`, and fitting a reward "
                "requires the discount. Set reward_model.discount to the one that the policy uses."
            )
        return self._settings.fit.discount

    def replace(self, reward: Reward) -> None:
        """Make `reward` the current one: save it, set the policy's action penalty from it, and log its fit."""
        context = self._context
        save_reward(context.directory, reward, replace=self.reward is not None)
        self.reward = reward.to(self.device)
        set_action_penalty(get_model(context.pipeline.policy), reward, self._settings.action_penalty)
        context.monitor.log_fit(reward)
        if self._demos:
            write_demo_summary(context.directory, reward, self._demos)
