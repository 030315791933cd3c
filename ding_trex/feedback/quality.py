"""The quality of the reward that the labels so far support, as the page displays it.

It is a function of the labels and of their fit's report, so it agrees with `ding-trex fit` and survives a restart.
"""

from collections.abc import Sequence
from typing import Literal, TypedDict

from ding_trex.feedback.config import DEFAULT_FEEDBACK_CONFIG, FeedbackConfig
from ding_trex.feedback.preference_log import PreferenceLabel
from ding_trex.reward.formatting import COLUMN_NAMES, format_row
from ding_trex.reward.legend import FORMULA_LEGEND
from ding_trex.reward.model import Reward
from ding_trex.reward.report import TARGET_ACCURACY

type QualityStatus = Literal[
    "too_few_labels", "mostly_undecided", "chance", "below_target", "plateau", "target_reached"
]

_OMITTED_COLUMN = "inclusion"  # `fit` estimates it by cross-validation, which the fits between queries skip
DISPLAYED_LEGEND = {word: text for word, text in FORMULA_LEGEND.items() if not word.startswith(_OMITTED_COLUMN)}
"""The definitions of the words in `RewardQuality.formula`."""


class RewardQuality(TypedDict):
    """A summary of one fit, as JSON values.

    Attributes:
        status: The first three values mean that the fit is not significant: it is too early to tell, most labels are
            ties or skips, or there are enough preferences and they look random. The others compare `accuracy` with
            the target. `plateau` is below it after many preferences.
        accuracy: The estimated fraction of random pairs that the reward orders as the judge would.
        target_accuracy: The accuracy from which more labels add little.
        preference_count: The number of strict preferences in the fit. Ties and skips are not counted.
        formula: The cells of the reward's table, starting with its header. None unless the fit is significant.
        illustrations: The result of `Illustration.to_json` for each image feature that `formula` illustrates.
    """

    status: QualityStatus
    accuracy: float
    target_accuracy: float
    preference_count: int
    formula: list[list[str]] | None
    illustrations: list[dict[str, str]]


def assess_reward_quality(
    reward: Reward, labels: Sequence[PreferenceLabel], config: FeedbackConfig = DEFAULT_FEEDBACK_CONFIG
) -> RewardQuality:
    """Summarise a fit for the judge.

    Args:
        reward: The reward that was fitted to `labels`.
        labels: All labels, skips included.
        config: The label counts at which the status changes.

    Returns:
        The summary.
    """
    report = reward.report
    preference_count = sum(label.outcome in (0, 1) for label in labels)
    undecided_count = len(labels) - preference_count
    is_significant = report.beats_chance and report.p_value is not None  # older versions stored no test's result
    status: QualityStatus
    if is_significant and report.accuracy >= TARGET_ACCURACY:
        status = "target_reached"
    elif is_significant:
        status = "plateau" if preference_count >= config.plateau_preference_count else "below_target"
    elif preference_count >= config.chance_preference_count:
        status = "chance"
    elif undecided_count >= max(config.min_undecided_count, preference_count):
        status = "mostly_undecided"
    else:
        status = "too_few_labels"
    return RewardQuality(
        status=status,
        accuracy=0.5 if report.p_value is None else report.accuracy,
        target_accuracy=TARGET_ACCURACY,
        preference_count=preference_count,
        formula=format_formula_cells(reward) if is_significant else None,
        illustrations=[entry.to_json() for entry in reward.feature_map.illustrations if is_significant],
    )


def format_formula_cells(reward: Reward) -> list[list[str]]:
    """Format the table of `Reward.explain`, without its inclusion probabilities.

    Args:
        reward: A fitted reward.

    Returns:
        The cells of the header, and those of each row.
    """
    return [
        [cell for name, cell in zip(COLUMN_NAMES, cells, strict=True) if name != _OMITTED_COLUMN]
        for cells in (COLUMN_NAMES, *map(format_row, reward.rows))
    ]
