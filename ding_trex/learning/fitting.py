"""The entry points of a fit, which select a learner by `reward_form`."""

import dataclasses
from typing import Any

from ding_trex.demos import Demos, load_demos
from ding_trex.learning.cross_validation import MIN_CROSS_VALIDATED_EPISODES
from ding_trex.learning.learner import Posterior
from ding_trex.learning.presets import create_learner
from ding_trex.reward.model import Reward
from ding_trex.reward.options import FitOptions

__all__ = ["Posterior", "fit", "fit_posterior"]


def fit(demos: Any, seed: int = 0, *, ranking: Any = None, allow_chance: bool = False, **options: Any) -> Reward:
    """Learn a reward from ranked demos, or from demos that all do the task well.

    The same demos, seed and options give the same reward. No global random state is read or changed.

    Args:
        demos: `Demos`, or anything that `load_demos` accepts.
        seed: A non-negative integer.
        ranking: Overrides the demos' own ranking, as in `load_demos`. For example, `"expert"`.
        allow_chance: Whether to keep the formula of fewer than 20 episodes whatever its p-value. The test misses many
            real signals in so few. Otherwise a formula that is far from significant is replaced by 0.
        **options: The `reward_model` keys in `FitOptions`.

    Returns:
        The reward, with its accuracy and p-value in `report`.

    Raises:
        TrexError: The demos are invalid or unranked, an option is invalid, or training diverged.
    """
    fit_options = FitOptions.parse(options)
    learner, demos = create_learner(fit_options), load_demos(demos, ranking)
    if allow_chance and len(demos) < MIN_CROSS_VALIDATED_EPISODES:
        learner = dataclasses.replace(learner, rejects_chance_fits=False)
    return learner.fit(demos, seed, fit_options)


def fit_posterior(demos: Demos, seed: int = 0, **options: Any) -> Posterior:
    """Fit a reward with its uncertainty and without cross-validation, for choosing preference queries.

    Args:
        demos: Episodes, which need no ranking.
        seed: A non-negative integer.
        **options: The `reward_model` keys in `FitOptions`.

    Returns:
        The provisional reward, and posterior samples of the episodes' scores.

    Raises:
        TrexError: An option is invalid, or training diverged.
    """
    fit_options = FitOptions.parse(options)
    return create_learner(fit_options).fit_posterior(demos, seed, fit_options)
