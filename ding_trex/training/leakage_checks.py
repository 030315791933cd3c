"""Checks that reject any set-up in which the true reward would reach the policy."""

import math
from typing import Any

import numpy as np

from ding_trex.collect.buffers import REWARD_DERIVED_KEYS, RolloutBuffer
from ding_trex.collect.collector import BatchedCollector
from ding_trex.compat.pipeline import Pipeline
from ding_trex.compat.policy import PolicyMode, get_config, get_type_name
from ding_trex.errors import TrexError

# With `nstep=1`, each sample of these policies is one transition, and nothing in it is derived from the reward.
_ONE_STEP_POLICIES = {
    "sac",
    "discrete_sac",
    "ddpg",
    "td3",
    "dqn",
    "c51",
    "qrdqn",
    "iqn",
    "fqf",
    "rainbow",
    "sql",
    "mdqn",
}
_WITH_TREX_HINT = (
    "Add this at the end of the config:\n\n"
    "    import ding_trex\n"
    "    main_config, create_config = ding_trex.with_trex(main_config, create_config)"
)


def relabels_rewards(collector: Any) -> bool:
    """Return whether `collector` replaces the reward before the policy sees a step, as the `trex` collector does."""
    return isinstance(collector, BatchedCollector)


def check_pipeline(pipeline: Pipeline, *, uses_learned_reward: bool) -> None:
    """Check a serial pipeline before it collects.

    Args:
        pipeline: The pipeline, with all its components built.
        uses_learned_reward: Whether the pipeline has built a `trex` reward model.

    Raises:
        TrexError: The config asks for T-REX, but the policy would train on the true reward or on invalid targets.
    """
    if not uses_learned_reward:
        if pipeline.config.get("reward_model", {}).get("type") == "trex":
            raise TrexError(
                "this pipeline ignores `reward_model`. Launch the config with `ding -m serial_reward_model`."
            )
        return
    policy, name = pipeline.policy, get_type_name(pipeline.policy)
    if pipeline.config.get("env", {}).get("obs_plus_prev_action_reward"):
        raise TrexError("env.obs_plus_prev_action_reward puts the true reward into observations. Set it to False.")
    if get_config(policy).on_policy and pipeline.buffer is not None and not isinstance(pipeline.buffer, RolloutBuffer):
        raise TrexError(
            f"`{name}` is on-policy, but this pipeline would train it on shuffled samples from a replay buffer, "
            f"with advantages or returns that are wrong or that come from the true reward. {_WITH_TREX_HINT}"
        )
    if not (relabels_rewards(pipeline.collector) or _uses_one_step_samples(policy) or _recomputes_advantages(policy)):
        raise TrexError(
            f"`{name}` builds its targets from the environment's true reward while it collects. {_WITH_TREX_HINT}"
        )


def check_feedback_rounds(pipeline: Pipeline, step_budget: float, requirer: str = "a `judge`") -> None:
    """Check that a pipeline supports rounds.

    Args:
        pipeline: The pipeline, with all its components built.
        step_budget: The run's total number of environment steps.
        requirer: The setting that needs rounds, for the message.

    Raises:
        TrexError: The collector is not `trex`, or `step_budget` is infinite.
    """
    if not relabels_rewards(pipeline.collector):
        raise TrexError(f"{requirer} needs the `trex` collector. {_WITH_TREX_HINT}")
    if math.isinf(step_budget):
        raise TrexError(
            f"{requirer} schedules its rounds over the step budget, and this run has none. Set one with `--env-step`."
        )


def check_transition(transition: Any) -> None:
    """Check the data of a caller that is not a serial pipeline, whose components cannot be inspected.

    Args:
        transition: One of the transitions that were passed to `estimate`.

    Raises:
        TrexError: It contains an advantage, a return or an n-step reward, or lacks an observation.
    """
    derived_keys = [key for key in REWARD_DERIVED_KEYS if key in transition]
    if derived_keys or np.prod(np.shape(transition.get("reward", 0))) != 1:
        raise TrexError(
            f"these transitions contain `{derived_keys[0] if derived_keys else 'reward'}`, computed from several steps "
            "of the true reward, which estimate() cannot undo. Use a one-step policy such as SAC, or launch with "
            f"`ding -m serial_reward_model`. {_WITH_TREX_HINT}"
        )
    if "next_obs" not in transition or "obs" not in transition:
        raise TrexError(f"these transitions lack `obs` or `next_obs`, which the reward reads. {_WITH_TREX_HINT}")


def _uses_one_step_samples(policy: PolicyMode) -> bool:
    config = get_config(policy)
    is_listed = get_type_name(policy) in _ONE_STEP_POLICIES
    return is_listed and config.get("nstep", 1) == 1 and config.collect.get("unroll_len", 1) == 1


def _recomputes_advantages(policy: PolicyMode) -> bool:
    config = get_config(policy)
    return get_type_name(policy) == "ppo" and config.recompute_adv and config.collect.unroll_len == 1
